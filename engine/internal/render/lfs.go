package render

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
)

// lfsPointerPrefix starts the stub that Git LFS commits in place of a file.
const lfsPointerPrefix = "version https://git-lfs.github.com/spec/"

var (
	// lfsObjectID matches the line of a pointer that tells it from all others.
	lfsObjectID = regexp.MustCompile(`oid sha256:[0-9a-f]{64}`)
	// parsedByHelm matches the files of a chart and its subcharts that Helm itself reads. Templates may read the rest.
	parsedByHelm = regexp.MustCompile(`^(charts/[^/]+/)*` +
		`((Chart|requirements)\.(yaml|lock)|values\.(yaml|schema\.json)|(templates|crds)/.*|charts/[^/]+\.tgz)$`)
)

func lfsError(name string) error {
	return fmt.Errorf("%s is stored with Git LFS, which is not supported; commit the file itself", name)
}

// readChartFile reads a file of the chart in a folder. Helm loads every file, used or not,
// so a Git LFS pointer is let through here, and is an error only if checkPointers finds it in an object.
func (f *files) readChartFile(folder, name string) ([]byte, error) {
	file := path.Join(folder, name)
	a, err := f.get(opRead, file)
	if !a.Pointer {
		return a.Data, err
	}

	id := lfsObjectID.Find(a.Data)
	if id == nil || parsedByHelm.MatchString(name) {
		return nil, f.fail(lfsError(a.Path))
	}
	cmp.Or(f.outer, f).pointers[a.Path] = id
	return a.Data, nil
}

// checkPointers fails if a template has put a Git LFS pointer into an object, as text or in base64.
func (f *files) checkPointers(objects [][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(f.pointers)) {
		for _, form := range encodedForms(f.pointers[name]) {
			if slices.ContainsFunc(objects, func(object []byte) bool { return bytes.Contains(object, form) }) {
				return lfsError(name)
			}
		}
	}
	return nil
}

// encodedForms returns a text, and what base64 makes of it at each offset in a longer one.
func encodedForms(text []byte) [][]byte {
	const group = 3
	forms := [][]byte{text}
	for offset := range group {
		aligned := text[offset:]
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, aligned[:len(aligned)/group*group]))
	}
	return forms
}
