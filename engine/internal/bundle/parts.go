package bundle

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Parts is a folder of files, each named by its digest.
type Parts string

// Digest returns the name that data has as a part.
func Digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Path returns the file of a part.
func (p Parts) Path(digest string) string { return filepath.Join(string(p), digest) }

// Add stores what write writes as a part, and returns its digest and size.
func (p Parts) Add(write func(io.Writer) error) (digest string, size int64, err error) {
	file, err := os.CreateTemp(string(p), ".part-*")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(file.Name())

	sum := sha256.New()
	buffered := bufio.NewWriter(io.MultiWriter(file, sum))
	if err := errors.Join(write(buffered), buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return "", 0, err
	}
	info, err := os.Stat(file.Name())
	if err != nil {
		return "", 0, err
	}

	digest = hex.EncodeToString(sum.Sum(nil))
	return digest, info.Size(), os.Rename(file.Name(), p.Path(digest))
}

// addFrom stores the rest of a reader as a part.
func (p Parts) addFrom(r io.Reader) (digest string, size int64, err error) {
	return p.Add(func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}
