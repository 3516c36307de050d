package bundle

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// ErrNotBundle means that a file is not one of reckon's bundles.
var ErrNotBundle = errors.New("it is not a bundle; make one with 'reckon bundle create' or 'git bundle create'")

const (
	// blockSize is the size of a header in a tar file, and what the size of each entry is rounded up to.
	blockSize = 512
	// A whole tar file ends with endMarkerSize zero bytes. The tar package reports io.EOF even if they are missing.
	endMarkerSize = 2 * blockSize
)

var errTruncated = errors.New("it is truncated; copy it again")

func altered(what string) error {
	return fmt.Errorf("it has been altered or damaged: %s; copy it again", what)
}

// Reader is a bundle whose manifest has been read.
type Reader struct {
	Manifest
	// ID is the manifest's digest.
	ID string

	manifestText, signature []byte
	source                  *countingReader
	archive                 *tar.Reader
	// entry is the header of the entry that archive is about to read. It is nil at the end.
	entry *tar.Header
}

type countingReader struct {
	io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

// Open reads a bundle's manifest, and checks it against its checksum.
func Open(in io.Reader) (*Reader, error) {
	source := &countingReader{Reader: in}
	r := &Reader{source: source, archive: tar.NewReader(source)}
	err := r.advance()
	switch {
	case r.entry == nil:
		return nil, ErrNotBundle
	case err != nil:
		return nil, err
	case r.entry.Name != manifestName:
		return nil, ErrNotBundle
	}

	if r.manifestText, err = r.readIfNext(manifestName); err != nil {
		return nil, err
	}
	sum, err := r.readIfNext(sumName)
	if err != nil {
		return nil, err
	}
	if r.signature, err = r.readIfNext(signatureName); err != nil {
		return nil, err
	}

	r.ID = Digest(r.manifestText)
	if strings.TrimSpace(string(sum)) != r.ID {
		return nil, altered("its manifest does not match its checksum")
	}
	if r.Manifest, err = parseManifest(r.manifestText); err != nil {
		return nil, err
	}
	return r, nil
}

var validDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func parseManifest(text []byte) (Manifest, error) {
	var m Manifest
	err := json.Unmarshal(text, &m)
	// The format is checked first, because a newer manifest may not decode.
	if m.Format > newestFormat {
		const format = "it is from a newer release (format %d, this one reads %d); upgrade reckon first"
		return Manifest{}, fmt.Errorf(format, m.Format, newestFormat)
	}
	// Digests become file names, so any other text could name a path outside the folder of parts.
	invalid := func(digest string) bool { return !validDigest.MatchString(digest) }
	if err != nil || slices.ContainsFunc(m.digests(), invalid) {
		return Manifest{}, altered("its manifest is malformed")
	}
	return m, nil
}

// readIfNext reads the next entry if it has a name. Otherwise it returns nil and stays where it is.
func (r *Reader) readIfNext(name string) ([]byte, error) {
	if r.entry == nil || r.entry.Name != name {
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(r.archive, maxInMemory))
	if err != nil {
		return nil, errTruncated
	}
	return data, r.advance()
}

// advance moves to the next entry.
func (r *Reader) advance() error {
	before := r.source.count
	entry, err := r.archive.Next()
	r.entry = entry
	switch {
	case errors.Is(err, io.EOF) && r.source.count-before >= endMarkerSize:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	case err != nil && entry == nil:
		return altered(err.Error())
	case !filepath.IsLocal(entry.Name) || entry.Typeflag != tar.TypeReg:
		return fmt.Errorf("its entry %q is a link, or a path that escapes; do not use it", entry.Name)
	}
	return nil
}

// Signer returns the fingerprint of the key that signed the bundle.
func (r *Reader) Signer(keys trust.Keys) (string, error) {
	return keys.Verify(trust.Bundle, r.manifestText, r.signature)
}

// leastSize is the size of the whole bundle, less what a tar file needs extra for an entry of 8 GiB or more.
// It must be called before any part is read.
func (r *Reader) leastSize() int64 {
	padded := func(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }
	if r.entry == nil {
		return r.source.count
	}
	// The header of the first part has been read already.
	total := r.source.count - blockSize + endMarkerSize
	for _, size := range r.Parts {
		total += blockSize + padded(size)
	}
	return total
}

// Extract checks every part, and puts those that are wanted in a folder. It copies what it reads to meter.
func (r *Reader) Extract(into Parts, wanted func(digest string) bool, meter io.Writer) error {
	missing := maps.Clone(r.Parts)
	for r.entry != nil {
		name := r.entry.Name
		expected := strings.TrimPrefix(name, blobPrefix)
		if size, listed := missing[expected]; !listed || size != r.entry.Size {
			return altered(fmt.Sprintf("its manifest does not list %q", name))
		}

		var digest string
		var err error
		if content := io.TeeReader(r.archive, meter); wanted(expected) {
			digest, _, err = into.addFrom(content)
		} else {
			digest, err = digestOf(content)
		}
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errTruncated
		case err != nil:
			return err
		case digest != expected:
			return altered(name + " does not match its checksum")
		}

		delete(missing, expected)
		if err := r.advance(); err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return errTruncated
	}
	return nil
}

// Part returns one small part without checking it, or nothing if the bundle lacks it. The Reader cannot be used
// afterwards.
func (r *Reader) Part(digest string) ([]byte, error) {
	for r.entry != nil && r.entry.Name != blobPrefix+digest {
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(io.LimitReader(r.archive, maxInMemory))
}
