// Package durable writes files that a power cut leaves either whole or as they were.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// WriteFile replaces the file at path, and returns once that is on disk. The
// temporary file is hidden, so a folder's readers never take it for content.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return Write(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write is WriteFile for content that is too large to hold in memory.
func Write(path string, mode fs.FileMode, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, ".tmp-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, unwrapPath(err))
	}

	if err := fillAndRename(file, path, mode, write); err != nil {
		_ = os.Remove(file.Name()) // The first error is the one to report, and a leftover file is hidden.
		return fmt.Errorf("write %s: %w", path, unwrapPath(err))
	}
	return SyncDir(dir)
}

func fillAndRename(file *os.File, path string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := errors.Join(write(file), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Mkdir creates a folder whose parent exists, unless it is there already.
func Mkdir(path string, mode fs.FileMode) error {
	err := os.Mkdir(path, mode)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// MkdirAll is like Mkdir, and also creates the parents that are missing.
func MkdirAll(path string, mode fs.FileMode) error {
	if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) {
		if err := MkdirAll(filepath.Dir(path), mode); err != nil {
			return err
		}
	}
	return Mkdir(path, mode)
}

// Move renames a file. Its content is on disk before its new name is.
func Move(from, to string) error {
	if err := SyncDir(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// SyncDir puts a folder's list of names on disk. Given a file, it does so for the file's content.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// unwrapPath drops the temporary file's random name from an error.
func unwrapPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// streamingStep is how many bytes of a large file are handed to the disk at once.
const streamingStep = 8 << 20

// Streaming returns a writer for a large file that is going to be synced. The disk gets the bytes while more are being
// written, so that the sync has little left to wait for.
func Streaming(file *os.File) io.Writer { return &streamingWriter{file: file} }

type streamingWriter struct {
	file    *os.File
	pending int
}

func (w *streamingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.pending += n
	if w.pending >= streamingStep {
		w.pending = 0
		// This only starts the write of the whole file's dirty pages. Any error comes back from the sync.
		_ = unix.SyncFileRange(int(w.file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	}
	return n, err
}

// RemoveExcept removes every file and folder in dir whose name is not to be kept. dir need not exist.
func RemoveExcept(dir string, keep func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !keep(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
