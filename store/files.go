package store

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

// rename moves a file, and returns once the new name is on disk.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// DiskUse is the size of the database at path together with its log.
func DiskUse(path string) (size int64) {
	for _, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return size
}

// FreeSpace returns the bytes that can still be written in a folder, and whether its disk is read-only.
// If the system cannot tell, it reports no limit, so that the write is tried and gives the real error.
func FreeSpace(dir string) (free int64, readOnly bool) {
	const readOnlyFlag = 1
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return math.MaxInt64, false
	}
	free = int64(disk.Bavail) * int64(disk.Bsize) //nolint:gosec,unconvert // The types differ between processors.
	return free, disk.Flags&readOnlyFlag != 0
}

// exists tells a missing file from one that cannot be examined.
func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
