// Package disk measures the room on a disk, and puts sizes into words.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"syscall"
)

// Free returns the bytes that can still be written in a folder, and whether its disk is read-only.
// If the system cannot tell, it reports no limit, so that the write is tried and gives the real error.
func Free(dir string) (free int64, readOnly bool) {
	const readOnlyFlag = 1
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return math.MaxInt64, false
	}
	free = int64(disk.Bavail) * int64(disk.Bsize) //nolint:gosec,unconvert // The types differ between processors.
	return free, disk.Flags&readOnlyFlag != 0
}

// NoticeableRoom is by how much the free space must have grown for a write that did not fit to be worth another try.
const NoticeableRoom = 1 << 20

// Writable is like Free, but gives zero for a disk that is read-only.
func Writable(dir string) int64 {
	free, readOnly := Free(dir)
	if readOnly {
		return 0
	}
	return free
}

// IsFull reports whether an error means that a disk is full or read-only.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS)
}

// NoRoomError means that a write was not tried, because it would not fit. IsFull is true of it.
type NoRoomError struct {
	Dir          string
	Needed, Free int64
}

func (e *NoRoomError) Error() string {
	const format = "it needs %s in %s, and %s are free; make room on that disk"
	return fmt.Sprintf(format, Size(e.Needed), e.Dir, Size(e.Free))
}

func (e *NoRoomError) Unwrap() error { return syscall.ENOSPC }

// CheckRoom returns a NoRoomError unless a folder's disk can take some bytes.
func CheckRoom(dir string, needed int64) error {
	if free, _ := Free(dir); free < needed {
		return &NoRoomError{Dir: dir, Needed: needed, Free: free}
	}
	return nil
}

// Used adds up the sizes of the files at and under a path. What is not there, or goes meanwhile, counts as nothing.
func Used(path string) (size int64, err error) {
	err = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return size, err
}

// Size shows a number of bytes as people read one.
func Size(n int64) string {
	switch {
	case n < 1<<20:
		return fmt.Sprintf("%d KiB", n>>10)
	case n < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	default:
		return fmt.Sprintf("%.2f GiB", float64(n)/(1<<30))
	}
}

// Same reports whether two paths are on one disk. It is false if either cannot be examined.
func Same(a, b string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(a, &first) == nil && syscall.Stat(b, &second) == nil && first.Dev == second.Dev
}
