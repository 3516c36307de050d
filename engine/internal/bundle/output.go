package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/store/disk"
)

// MaxFATFileSize is the largest file that a stick with the FAT32 file system can hold.
const MaxFATFileSize = 4<<30 - 1

// CheckRoom says why a bundle of some size cannot be written to path. pieceSize is zero if it is not to be split.
func CheckRoom(path string, size, pieceSize int64) error {
	dir := filepath.Dir(path)
	var system unix.Statfs_t
	if err := unix.Statfs(dir, &system); err != nil {
		return fmt.Errorf("write to %s: %w", dir, err)
	}
	largestFile := min(size, cmp.Or(pieceSize, size))
	if system.Type == unix.MSDOS_SUPER_MAGIC && largestFile > MaxFATFileSize {
		return fmt.Errorf("it has %s, and a FAT disk holds no file of 4 GiB; add --split 4Gi", disk.Size(size))
	}
	return disk.CheckRoom(dir, size)
}

// WriteFile puts what write writes at path, in pieces of at most pieceSize unless that is zero.
// Nothing has its real name until all of it is on disk.
func WriteFile(path string, pieceSize int64, write func(io.Writer) error) error {
	w := &pieceWriter{path: path, pieceSize: cmp.Or(pieceSize, math.MaxInt64)}
	defer w.removeUnfinished()
	if err := cmp.Or(write(w), w.closePiece()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}

	// The first piece comes last, since a drop folder looks for that one.
	old := Pieces(path)
	for _, name := range slices.Backward(w.names) {
		if err := os.Rename(unfinishedName(name), name); err != nil {
			return err
		}
	}
	var err error
	for _, name := range old[min(len(old), len(w.names)):] {
		err = errors.Join(err, os.Remove(name))
	}
	return errors.Join(err, durable.SyncDir(filepath.Dir(path)))
}

// unfinishedName is always the same, so that what a killed run has left is overwritten by the next.
func unfinishedName(name string) string {
	return filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".unfinished")
}

type pieceWriter struct {
	path      string
	pieceSize int64
	names     []string
	// file is the open piece, which out writes to and which has room for left more bytes.
	file *os.File
	out  io.Writer
	left int64
}

func (w *pieceWriter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if w.left == 0 {
			if err := w.nextPiece(); err != nil {
				return written, err
			}
		}
		rest := p[written:]
		n, err := w.out.Write(rest[:min(int64(len(rest)), w.left)])
		written += n
		w.left -= int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *pieceWriter) nextPiece() (err error) {
	if err := w.closePiece(); err != nil {
		return err
	}
	name := pieceName(w.path, len(w.names)+1)
	w.names = append(w.names, name)
	// The name is predictable, so a link that someone has put there must not be followed.
	w.file, err = os.OpenFile(unfinishedName(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return err
	}
	// The service must be able to read it, whatever the umask is. A stick may have no modes at all.
	_ = w.file.Chmod(0o644)
	w.out, w.left = durable.Streaming(w.file), w.pieceSize
	return nil
}

func (w *pieceWriter) closePiece() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	return cmp.Or(file.Sync(), file.Close())
}

// removeUnfinished ignores errors, since after a success there is nothing to remove.
func (w *pieceWriter) removeUnfinished() {
	for _, name := range w.names {
		_ = os.Remove(unfinishedName(name))
	}
}
