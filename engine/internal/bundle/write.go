package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// Write writes a bundle. pathOf returns the file of a part. If sign is nil, the bundle is not signed.
func Write(out io.Writer, m Manifest, pathOf func(digest string) string, sign trust.Signer) error {
	buffered := bufio.NewWriterSize(out, bufferSize)
	w := writer{archive: tar.NewWriter(buffered), modTime: m.CreatedAt.Std().Truncate(time.Second)}
	m.Format = m.leastFormat()
	if err := w.addManifest(m, sign); err != nil {
		return err
	}
	for _, digest := range m.partsInOrder() {
		if err := w.addFile(blobPrefix+digest, m.Parts[digest], pathOf(digest)); err != nil {
			return err
		}
	}
	return cmp.Or(w.archive.Close(), buffered.Flush())
}

// partsInOrder puts the configuration first, so that it can be looked at without reading the images.
func (m Manifest) partsInOrder() []string {
	digests := slices.Sorted(maps.Keys(m.Parts))
	if i := slices.Index(digests, m.Config); i >= 0 {
		digests = slices.Insert(slices.Delete(digests, i, i+1), 0, m.Config)
	}
	return digests
}

type writer struct {
	archive *tar.Writer
	modTime time.Time
}

// addManifest adds the manifest, its checksum and its signature.
func (w writer) addManifest(m Manifest, sign trust.Signer) error {
	text, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	if err := w.addBytes(manifestName, text); err != nil {
		return err
	}
	if err := w.addBytes(sumName, []byte(Digest(text)+"\n")); err != nil {
		return err
	}

	if sign == nil {
		return nil
	}
	signature, err := sign(text)
	if err != nil {
		return err
	}
	return w.addBytes(signatureName, signature)
}

func (w writer) addBytes(name string, data []byte) error {
	return w.add(name, int64(len(data)), bytes.NewReader(data))
}

func (w writer) addFile(name string, size int64, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.add(name, size, file)
}

func (w writer) add(name string, size int64, content io.Reader) error {
	if err := w.archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: w.modTime}); err != nil {
		return err
	}
	_, err := io.Copy(w.archive, content)
	return err
}
