package bundle

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// folder returns an empty folder of parts. When the test ends, it checks that nothing was written beside the folder,
// and that each file in it is named by its digest.
func folder(t *testing.T) Parts {
	t.Helper()
	parts := Parts(filepath.Join(t.TempDir(), "parts"))
	check.OK(t, os.Mkdir(string(parts), 0o700))
	t.Cleanup(func() {
		siblings := check.Must(os.ReadDir(filepath.Dir(string(parts))))(t)
		check.Equal(t, "entries around the folder", len(siblings), 1)
		for _, entry := range check.Must(os.ReadDir(string(parts)))(t) {
			content := check.Must(os.ReadFile(parts.Path(entry.Name())))(t)
			check.Equal(t, "a part's name", entry.Name(), Digest(content))
		}
	})
	return parts
}

// checkExtract checks that Extract either fails or gives every part.
func checkExtract(t *testing.T, r *Reader) {
	t.Helper()
	into := folder(t)
	if err := r.Extract(into, everyPart, io.Discard); err == nil {
		checkHasParts(t, r.Manifest, into)
	}
}

func checkHasParts(t *testing.T, m Manifest, parts Parts) {
	t.Helper()
	for digest, size := range m.Parts {
		check.Equal(t, "the size of a part", check.Must(os.Stat(parts.Path(digest)))(t).Size(), size)
	}
}

// FuzzRead checks that a damaged bundle is refused, or else gives exactly what was written.
func FuzzRead(f *testing.F) {
	want, good := smallBundle(f)
	f.Add(good)
	f.Add(good[:len(good)-1024])
	f.Add(bytes.Replace(good, []byte("a chart"), []byte("a cheat"), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Open(bytes.NewReader(data))
		if err != nil {
			return
		}
		check.Equal(t, "the manifest", r.Manifest, want)
		checkExtract(t, r)
	})
}

// FuzzManifest gives each manifest a valid checksum, and checks that an accepted one names files only by digest.
func FuzzManifest(f *testing.F) {
	digest := Digest([]byte("part"))
	f.Add(`{"format": 1, "createdAt": "2026-01-01T00:00:00Z",
		"config": "`+digest+`", "parts": {"`+digest+`": 4}}`, blobPrefix+digest)
	f.Add(`{"format": 1, "repositories": [{"pack": "../a"}], "charts": [{"digest": ""}],
		"downloads": {"a": "/b"}}`, "../a")
	f.Add(`{"format": 2}`, "a")
	f.Fuzz(func(t *testing.T, text, entry string) {
		r, err := Open(bytes.NewReader(handMade(t, text, entry)))
		if err != nil {
			return
		}
		for _, name := range r.digests() {
			check.Equal(t, "what is not hex in a part's name", strings.Trim(name, "0123456789abcdef"), "")
		}
		checkExtract(t, r)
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
		file := header + pack[:max(0, len(pack)-int(cut))]
		into := folder(t)
		m, err := ReadGit(bufio.NewReader(strings.NewReader(file)), "https://git.example/a", into)
		if err != nil {
			check.Contains(t, err.Error(), "; ")
			check.Equal(t, "the manifest of a refused bundle", m, Manifest{})
			return
		}
		checkHasParts(t, m, into)
		repo := m.Repositories[0]
		check.Equal(t, "the pack", repo.Pack, Digest([]byte(pack)))
		for name, ref := range repo.Refs {
			check.Contains(t, file, strings.TrimSpace(ref.Object+" "+name))
			check.Equal(t, "the length of a hash", len(ref.Object), len(hash))
		}
	})
}
