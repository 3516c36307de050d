package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha1"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// folder returns an empty folder of parts, and checks at the end that all in and beside it is a part under its own digest.
func folder(t *testing.T) Parts {
	t.Helper()
	parts := Parts(filepath.Join(t.TempDir(), "parts"))
	check.OK(t, os.Mkdir(string(parts), 0o700))
	t.Cleanup(func() {
		check.Equal(t, "entries around the folder", len(check.Must(os.ReadDir(filepath.Dir(string(parts))))(t)), 1)
		for _, entry := range check.Must(os.ReadDir(string(parts)))(t) {
			check.Equal(t, "a part's name", entry.Name(), Digest(check.Must(os.ReadFile(parts.Path(entry.Name())))(t)))
		}
	})
	return parts
}

func hasItsParts(t *testing.T, m Manifest, parts Parts) {
	t.Helper()
	for digest, size := range m.Parts {
		check.Equal(t, "the size of a part", check.Must(os.Stat(parts.Path(digest)))(t).Size(), size)
	}
}

// FuzzRead checks that a damaged bundle is refused, or else gives exactly what was written.
func FuzzRead(f *testing.F) {
	parts := Parts(f.TempDir())
	digest, size, err := parts.Add(func(w io.Writer) error {
		_, err := io.WriteString(w, "a chart")
		return err
	})
	check.OK(f, err)
	want := Manifest{Format: Format, Applications: []string{"shop"}, Charts: []Chart{{Name: "door", Digest: digest}}, Parts: map[string]int64{digest: size}}
	var good bytes.Buffer
	check.OK(f, Write(&good, want, parts, func([]byte) ([]byte, error) { return []byte("a signature"), nil }))
	f.Add(good.Bytes())
	f.Add(good.Bytes()[:good.Len()-1024])
	f.Add(bytes.Replace(good.Bytes(), []byte("a chart"), []byte("a cheat"), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Open(bytes.NewReader(data))
		if err != nil {
			return
		}
		check.Equal(t, "the manifest", r.Manifest, want)
		if into := folder(t); r.Extract(into) == nil {
			hasItsParts(t, want, into)
		}
	})
}

// FuzzManifest gets past the checksum, and checks that a manifest that is accepted names no file but by a digest.
func FuzzManifest(f *testing.F) {
	digest := Digest([]byte("part"))
	f.Add(`{"format": 1, "createdAt": "2026-01-01T00:00:00Z", "config": "`+digest+`", "parts": {"`+digest+`": 4}}`, blobs+digest)
	f.Add(`{"format": 1, "repositories": [{"pack": "../a"}], "charts": [{"digest": ""}], "downloads": {"a": "/b"}}`, "../a")
	f.Add(`{"format": 2}`, "a")
	f.Fuzz(func(t *testing.T, text, entry string) {
		var file bytes.Buffer
		archive := tar.NewWriter(&file)
		for _, e := range [][2]string{{manifestName, text}, {sumName, Digest([]byte(text))}, {entry, "part"}} {
			err := archive.WriteHeader(&tar.Header{Name: e[0], Size: int64(len(e[1]))})
			if _, writeErr := io.WriteString(archive, e[1]); errors.Join(err, writeErr) != nil {
				t.Skip("tar cannot hold the name")
			}
		}
		check.OK(t, archive.Close())
		r, err := Open(&file)
		if err != nil {
			return
		}
		for _, name := range r.digests() {
			check.Equal(t, "what is not hex in a part's name", strings.Trim(name, "0123456789abcdef"), "")
		}
		if into := folder(t); r.Extract(into) == nil {
			hasItsParts(t, r.Manifest, into)
		}
	})
}

// FuzzReadGit checks that a git bundle is accepted only with whole hashes and the very pack that it came with.
func FuzzReadGit(f *testing.F) {
	hash := strings.Repeat("a", 40)
	f.Add("# v2 git bundle\n-"+hash+" base\n"+hash+" refs/heads/main\n\n", []byte("PACK"), uint8(0))
	f.Add("# v3 git bundle\n@object-format=sha1\n"+hash+" HEAD\n\n", []byte("PACK"), uint8(1))
	f.Add("# v3 git bundle\n@object-format=sha256\n\n", []byte{}, uint8(0))
	f.Fuzz(func(t *testing.T, header string, body []byte, cut uint8) {
		sum := sha1.Sum(body)
		pack := string(body) + string(sum[:])
		file, into := header+pack[:max(0, len(pack)-int(cut))], folder(t)
		m, err := ReadGit(bufio.NewReader(strings.NewReader(file)), "https://git.example/a", into)
		if err != nil {
			check.Contains(t, err.Error(), "; ")
			check.Equal(t, "the manifest of a refused bundle", m, Manifest{})
			return
		}
		hasItsParts(t, m, into)
		repo := m.Repositories[0]
		check.Equal(t, "the pack", repo.Pack, Digest([]byte(pack)))
		for name, ref := range repo.Refs {
			check.Contains(t, file, strings.TrimSpace(ref.Object+" "+name))
			check.Equal(t, "the length of a hash", len(ref.Object), len(hash))
		}
	})
}
