package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/reckon-cd/reckon/store/disk"
)

// A split bundle is the same bytes, cut into the files NAME, NAME.002, NAME.003 and so on.

// pieceName returns the file of a piece. They are numbered from 1.
func pieceName(path string, number int) string {
	if number == 1 {
		return path
	}
	return fmt.Sprintf("%s.%03d", path, number)
}

// Pieces lists the files of the bundle at path, up to the first that is missing.
func Pieces(path string) []string {
	names := []string{path}
	for {
		next := pieceName(path, len(names)+1)
		if _, err := os.Lstat(next); err != nil {
			return names
		}
		names = append(names, next)
	}
}

// File is an open bundle, whole or in pieces. It may also be git's own bundle, or no bundle at all.
type File struct {
	path   string
	pieces []*os.File
	sizes  []int64
}

// OpenFile opens a bundle, with all its pieces.
func OpenFile(path string) (*File, error) {
	f := &File{path: path}
	for _, name := range Pieces(path) {
		if err := f.addPiece(name); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

func (f *File) addPiece(name string) error {
	piece, err := os.Open(name)
	if err != nil {
		return err
	}
	f.pieces = append(f.pieces, piece)
	info, err := piece.Stat()
	if err != nil {
		return err
	}
	f.sizes = append(f.sizes, info.Size())
	return nil
}

// Close closes all pieces.
func (f *File) Close() (err error) {
	for _, piece := range f.pieces {
		err = errors.Join(err, piece.Close())
	}
	return err
}

// Size adds up the pieces.
func (f *File) Size() (total int64) {
	for _, size := range f.sizes {
		total += size
	}
	return total
}

// Content reads the pieces one after the other. It may be called once. Unlike Peek, it also reads a pipe.
func (f *File) Content() io.Reader {
	readers := make([]io.Reader, len(f.pieces))
	for i, piece := range f.pieces {
		readers[i] = piece
	}
	return io.MultiReader(readers...)
}

// Peek returns the start of the bundle, and leaves Content where it is.
func (f *File) Peek() io.Reader {
	readers := make([]io.Reader, len(f.pieces))
	for i, piece := range f.pieces {
		readers[i] = io.NewSectionReader(piece, 0, f.sizes[i])
	}
	return io.MultiReader(readers...)
}

var laterPiece = regexp.MustCompile(`^(.+)\.\d{3,}$`)

// CheckWhole tells from the sizes alone that a copy is unfinished or lacks a piece, so that nobody
// waits for gigabytes to be read first. All other faults are left to the reader.
func (f *File) CheckWhole() error {
	b, err := Open(f.Peek())
	if match := laterPiece.FindStringSubmatch(f.path); match != nil && errors.Is(err, ErrNotBundle) {
		if _, err := os.Stat(match[1]); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("it is a later piece of a bundle; name the first, %s", filepath.Base(match[1]))
		}
	}
	if err != nil {
		return nil //nolint:nilerr // Whoever reads it meets the same fault.
	}

	needed := b.leastSize()
	if b.PieceSize == 0 || f.sizes[0] > b.PieceSize {
		// It was never split, or its pieces have been joined.
		if f.Size() < needed {
			const format = "it is truncated: it has %s of %s; copy it again"
			return fmt.Errorf(format, disk.Size(f.Size()), disk.Size(needed))
		}
		return nil
	}
	for i := 0; needed > 0; i++ {
		name := filepath.Base(pieceName(f.path, i+1))
		if i == len(f.sizes) {
			return fmt.Errorf("it is truncated: its piece %s is missing; copy all pieces into one folder", name)
		}
		if f.sizes[i] < min(needed, b.PieceSize) {
			return fmt.Errorf("its piece %s is truncated; copy that again", name)
		}
		needed -= b.PieceSize
	}
	return nil
}
