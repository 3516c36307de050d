// Package bundle reads and writes the file that carries sources across an air gap.
//
// A bundle is a tar file: manifest.json, manifest.sum, manifest.sig if it is
// signed, and then each part under blobs/, named by its SHA-256. The manifest
// names every part, so its signature covers them all.
package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

// Format is the version that this release writes, and the newest that it reads.
const Format = 1

const (
	manifestName  = "manifest.json"
	sumName       = "manifest.sum"
	signatureName = "manifest.sig"
	blobs         = "blobs/"
	maxManifest   = 32 << 20
)

// Manifest says what a bundle holds.
type Manifest struct {
	Format       int          `json:"format"`
	CreatedAt    model.Time   `json:"createdAt"`
	Applications []string     `json:"applications"`
	Images       []string     `json:"images"`
	Repositories []Repository `json:"repositories"`
	Charts       []Chart      `json:"charts"`
	// Downloads holds the digest of each file by that of its URL, which may hold a token.
	Downloads map[string]string `json:"downloads"`
	// Config is the digest of conf.d's objects, less its Secrets.
	Config string `json:"config"`
	// Parts holds the size of each part by its digest. One that an earlier bundle had is left out.
	Parts map[string]int64 `json:"parts"`
}

// Repository is some commits of one git repository, with all their files.
type Repository struct {
	URL  string         `json:"url"`
	Refs map[string]Ref `json:"refs"`
	// Commits are those that applications need, and Requires those that the node must have already.
	Commits  []string `json:"commits"`
	Requires []string `json:"requires"`
	// Ancestors lists the history of the refs, back to Requires.
	Ancestors map[string][]string `json:"ancestors"`
	// Pack is the digest of a git pack, if anything is new.
	Pack string `json:"pack"`
}

// Ref points at Object, which is Commit or a tag of it.
type Ref struct {
	Object string `json:"object"`
	Commit string `json:"commit"`
}

// Chart is one version of a chart.
type Chart struct {
	Repo    string `json:"repo"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
}

// Parts is a folder of files, each named by its digest.
type Parts string

// Path is where a part is.
func (p Parts) Path(digest string) string { return filepath.Join(string(p), digest) }

// Add stores what write writes, and returns its digest and size.
func (p Parts) Add(write func(io.Writer) error) (digest string, size int64, err error) {
	file, err := os.CreateTemp(string(p), ".part-*")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(file.Name())
	sum := sha256.New()
	buffered := bufio.NewWriter(io.MultiWriter(file, sum))
	err = errors.Join(write(buffered), buffered.Flush(), file.Sync())
	size, _ = file.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", 0, err
	}
	digest = hex.EncodeToString(sum.Sum(nil))
	return digest, size, os.Rename(file.Name(), p.Path(digest))
}

// Digest is the name under which data is a part.
func Digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Write writes a bundle. sign may be nil.
func Write(out io.Writer, m Manifest, parts Parts, sign trust.Signer) error {
	m.Format = Format
	text, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: m.CreatedAt.Std().Truncate(time.Second)}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	small := func(name string, data []byte) error { return add(name, int64(len(data)), bytes.NewReader(data)) }
	if err = errors.Join(small(manifestName, text), small(sumName, []byte(Digest(text)+"\n"))); err == nil && sign != nil {
		var signature []byte
		if signature, err = sign(text); err == nil {
			err = small(signatureName, signature)
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(m.Parts)) {
		file, openErr := os.Open(parts.Path(digest))
		if err = cmp.Or(err, openErr); err != nil {
			return err
		}
		err = errors.Join(add(blobs+digest, m.Parts[digest], file), file.Close())
	}
	return errors.Join(err, archive.Close())
}

// Reader is a bundle whose manifest has been read.
type Reader struct {
	Manifest
	// ID is the manifest's digest.
	ID              string
	text, signature []byte
	archive         *tar.Reader
	next            *tar.Header
	source          *counter
}

type counter struct {
	io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}

// ErrNotBundle means that a file is none of reckon's bundles.
var ErrNotBundle = errors.New("it is not a bundle; make one with 'reckon bundle create' or 'git bundle create'")

var (
	errTruncated = errors.New("it is truncated; copy it again")
	isDigest     = regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString
)

func altered(what string) error {
	return fmt.Errorf("it has been altered or damaged: %s; copy it again", what)
}

// Open reads a bundle's manifest.
func Open(in io.Reader) (*Reader, error) {
	r := &Reader{source: &counter{Reader: in}}
	r.archive = tar.NewReader(r.source)
	if err := r.advance(); r.next == nil {
		return nil, ErrNotBundle
	} else if err != nil {
		return nil, err
	} else if r.next.Name != manifestName {
		return nil, ErrNotBundle
	}
	var sum []byte
	for _, file := range []struct {
		name string
		into *[]byte
	}{{manifestName, &r.text}, {sumName, &sum}, {signatureName, &r.signature}} {
		if r.next == nil || r.next.Name != file.name {
			continue
		}
		var err error
		if *file.into, err = io.ReadAll(io.LimitReader(r.archive, maxManifest)); err != nil {
			return nil, errTruncated
		}
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
	if r.ID = Digest(r.text); strings.TrimSpace(string(sum)) != r.ID {
		return nil, altered("its manifest does not match its checksum")
	}
	err := json.Unmarshal(r.text, &r.Manifest)
	if r.Format > Format {
		return nil, fmt.Errorf("it is from a newer release (format %d, this one reads %d); upgrade reckon first", r.Format, Format)
	} else if err != nil || slices.ContainsFunc(r.digests(), func(digest string) bool { return !isDigest(digest) }) {
		return nil, altered("its manifest is malformed")
	}
	return r, nil
}

// digests lists all that the manifest uses as the name of a file.
func (m Manifest) digests() []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(m.Parts)), maps.Values(m.Downloads))
	for _, c := range m.Charts {
		all = append(all, c.Digest)
	}
	for _, r := range m.Repositories {
		if r.Pack != "" {
			all = append(all, r.Pack)
		}
	}
	if m.Config != "" {
		all = append(all, m.Config)
	}
	return all
}

func (r *Reader) advance() (err error) {
	const endMarker = 1024
	before := r.source.n
	switch r.next, err = r.archive.Next(); {
	case errors.Is(err, io.EOF) && r.source.n-before >= endMarker:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	case err != nil && r.next == nil:
		return altered(err.Error())
	case !filepath.IsLocal(r.next.Name) || r.next.Typeflag != tar.TypeReg:
		return fmt.Errorf("its entry %q is a link, or a path that escapes; do not use it", r.next.Name)
	}
	return nil
}

// Signer returns the fingerprint of the key that signed the bundle.
func (r *Reader) Signer(keys trust.Keys) (string, error) {
	return keys.Verify(trust.Bundle, r.text, r.signature)
}

// Extract checks every part, and puts it in a folder.
func (r *Reader) Extract(into Parts) error {
	missing := maps.Clone(r.Parts)
	for r.next != nil {
		name := r.next.Name
		wanted := strings.TrimPrefix(name, blobs)
		if size, listed := missing[wanted]; !listed || size != r.next.Size {
			return altered(fmt.Sprintf("its manifest does not list %q", name))
		}
		digest, _, err := into.Add(func(w io.Writer) error {
			_, err := io.Copy(w, r.archive)
			return err
		})
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errTruncated
		case err != nil:
			return err
		case digest != wanted:
			return altered(name + " does not match its checksum")
		}
		delete(missing, wanted)
		if err := r.advance(); err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return errTruncated
	}
	return nil
}

// Part returns one small part, without checking the others. It uses the reader up.
func (r *Reader) Part(digest string) ([]byte, error) {
	for r.next != nil && r.next.Name != blobs+digest {
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(io.LimitReader(r.archive, maxManifest))
}
