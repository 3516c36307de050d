package bundle

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// bufferSize is how much of a part is read or written at once.
const bufferSize = 256 << 10

// Parts is a folder of files, each named by its digest.
type Parts string

// Digest returns the name that data has as a part.
func Digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// digestOf returns the name that the rest of a reader has as a part.
func digestOf(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := bufio.NewReaderSize(r, bufferSize).WriteTo(sum)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Path returns the file of a part.
func (p Parts) Path(digest string) string { return filepath.Join(string(p), digest) }

// Has reports whether a part is here with the right size. One that cannot be examined has to be brought again.
func (p Parts) Has(digest string, size int64) bool {
	info, err := os.Stat(p.Path(digest))
	return err == nil && info.Size() == size
}

// HasIntact is like Has, but reads the part and checks it against its digest. It copies what it reads to meter.
func (p Parts) HasIntact(digest string, meter io.Writer) bool {
	file, err := os.Open(p.Path(digest))
	if err != nil {
		return false
	}
	defer file.Close()
	found, err := digestOf(io.TeeReader(file, meter))
	return err == nil && found == digest
}

// Add stores what write writes as a part, and returns its digest and size.
func (p Parts) Add(write func(io.Writer) error) (digest string, size int64, err error) {
	file, err := os.CreateTemp(string(p), ".part-*")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(file.Name())

	sum := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(durable.Streaming(file), sum), bufferSize)
	if err := cmp.Or(write(buffered), buffered.Flush(), file.Sync(), file.Close()); err != nil {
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
