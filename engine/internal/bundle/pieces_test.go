package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func writeSplit(t *testing.T, path string, pieceSize int64) (whole []byte) {
	t.Helper()
	m, parts := Manifest{PieceSize: pieceSize}, Parts(t.TempDir())
	digest, size, err := parts.addFrom(bytes.NewReader(make([]byte, 10_000)))
	check.OK(t, err)
	m.Parts = map[string]int64{digest: size}

	var file bytes.Buffer
	check.OK(t, WriteFile(path, pieceSize, func(w io.Writer) error {
		return Write(io.MultiWriter(w, &file), m, parts.Path, nil)
	}))
	return file.Bytes()
}

func checkWhole(t *testing.T, path string) error {
	file := check.Must(OpenFile(path))(t)
	defer file.Close()
	return file.CheckWhole()
}

func TestPiecesAreTheSameBytesAndReplaceThoseBefore(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.bundle")
	for _, pieceSize := range []int64{3000, 4096, 1 << 20, 0} {
		whole := writeSplit(t, path, pieceSize)
		file := check.Must(OpenFile(path))(t)
		check.OK(t, file.CheckWhole())
		check.Equal(t, "the size that the manifest implies", check.Must(Open(file.Peek()))(t).leastSize(), file.Size())
		check.Equal(t, "the content", check.Must(io.ReadAll(file.Content()))(t), whole)
		check.OK(t, file.Close())

		pieces := (int64(len(whole))-1)/cmp.Or(pieceSize, 1<<20) + 1
		check.Equal(t, "files", int64(len(check.Must(os.ReadDir(dir))(t))), pieces)
	}
}

func TestAMissingOrShortPieceIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.bundle")
	whole := writeSplit(t, path, 4096)
	check.OK(t, os.Truncate(path+".003", 4095))
	check.Fails(t, checkWhole(t, path), "its piece a.bundle.003 is truncated")
	check.OK(t, os.Remove(path+".002"))
	check.Fails(t, checkWhole(t, path), "its piece a.bundle.002 is missing")

	// The pieces may be joined with cat.
	check.OK(t, os.WriteFile(path, whole, 0o600))
	check.OK(t, checkWhole(t, path))
}

func TestAFailedWriteLeavesTheOldBundle(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.bundle")
	old := writeSplit(t, path, 0)
	err := WriteFile(path, 10, func(w io.Writer) error {
		check.Must(w.Write(make([]byte, 25)))(t)
		return errors.New("interrupted")
	})
	check.Fails(t, err, "interrupted")
	check.Equal(t, "the bundle", check.Must(os.ReadFile(path))(t), old)
	check.Equal(t, "files", len(check.Must(os.ReadDir(dir))(t)), 1)
}
