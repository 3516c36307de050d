package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	check.OK(t, MkdirAll(dir, 0o700))
	check.OK(t, MkdirAll(dir, 0o700))
	file := filepath.Join(dir, "file")
	check.OK(t, WriteFile(file, []byte("old"), 0o640))

	err := Write(file, 0o600, func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, errors.New("interrupted"))
	})
	check.Fails(t, err, "write "+file+": interrupted")
	check.Equal(t, "the content", string(check.Must(os.ReadFile(file))(t)), "old")
	check.Equal(t, "the mode", check.Must(os.Stat(file))(t).Mode(), 0o640)
	check.Equal(t, "the files in the folder", len(check.Must(os.ReadDir(dir))(t)), 1)
}
