package bundle

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// smallBundle returns a manifest with one chart, and the bundle that Write makes of it.
func smallBundle(t testing.TB) (Manifest, []byte) {
	t.Helper()
	parts := Parts(t.TempDir())
	digest, size, err := parts.addFrom(strings.NewReader("a chart"))
	check.OK(t, err)

	m := Manifest{
		Format:       sourcesFormat,
		Applications: []string{"shop"},
		Charts:       []Chart{{Name: "door", Digest: digest}},
		Parts:        map[string]int64{digest: size},
	}
	var file bytes.Buffer
	check.OK(t, Write(&file, m, parts.Path, func([]byte) ([]byte, error) { return []byte("a signature"), nil }))
	return m, file.Bytes()
}

func everyPart(string) bool { return true }

// handMade returns a bundle with any text as its manifest, a valid checksum, and one more entry.
func handMade(t *testing.T, manifest, entry string) []byte {
	t.Helper()
	var file bytes.Buffer
	w := writer{archive: tar.NewWriter(&file)}
	check.OK(t, w.addBytes(manifestName, []byte(manifest)))
	check.OK(t, w.addBytes(sumName, []byte(Digest([]byte(manifest)))))
	if err := w.addBytes(entry, []byte("part")); err != nil {
		t.Skip("tar cannot hold the name")
	}
	check.OK(t, w.archive.Close())
	return file.Bytes()
}

func TestABundleGivesWhatWasWritten(t *testing.T) {
	want, file := smallBundle(t)
	r := check.Must(Open(bytes.NewReader(file)))(t)
	check.Equal(t, "the manifest", r.Manifest, want)

	into := folder(t)
	check.OK(t, r.Extract(into, everyPart, io.Discard))
	checkHasParts(t, want, into)

	r = check.Must(Open(bytes.NewReader(file)))(t)
	check.Equal(t, "the chart", string(check.Must(r.Part(want.Charts[0].Digest))(t)), "a chart")
}

func TestADamagedBundleIsRefused(t *testing.T) {
	_, good := smallBundle(t)
	edited := func(old, replacement string) []byte { return bytes.Replace(good, []byte(old), []byte(replacement), 1) }
	tests := map[string]struct {
		file []byte
		want string
	}{
		"another kind of file":   {[]byte("hello"), "it is not a bundle"},
		"no end marker":          {good[:len(good)-1024], "it is truncated"},
		"a changed manifest":     {edited("shop", "till"), "its manifest does not match its checksum"},
		"a changed part":         {edited("a chart", "a cheat"), "does not match its checksum"},
		"a newer format":         {handMade(t, `{"format": 3, "parts": []}`, "a"), "upgrade reckon first"},
		"a path for a digest":    {handMade(t, `{"config": "../a"}`, "a"), "its manifest is malformed"},
		"a path for a layer":     {handMade(t, `{"carried": [{"digest": "../a"}]}`, "a"), "its manifest is malformed"},
		"an entry that escapes":  {handMade(t, `{}`, "../a"), "a path that escapes"},
		"an entry that is extra": {handMade(t, `{}`, "a"), "its manifest does not list"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			r, err := Open(bytes.NewReader(tt.file))
			if err == nil {
				err = r.Extract(folder(t), everyPart, io.Discard)
			}
			check.Fails(t, err, tt.want)
		})
	}
}
