package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
	"github.com/reckon-cd/reckon/store/model"
)

// maxDirectorySize bounds the total size of one folder's manifests.
const maxDirectorySize = 64 << 20

var (
	manifestExtensions = []string{".yaml", ".yml", ".json", ".jsonnet"}
	// kindKey matches the kind of an object in YAML or in indented JSON.
	kindKey = regexp.MustCompile(`(?m)^(kind|\s*"kind"):`)
	// identityKey matches the top-level keys that every manifest has.
	identityKey = regexp.MustCompile(`(?im)^(apiVersion|kind|metadata):`)
)

// directory renders a folder of plain manifests and Jsonnet files.
type directory struct {
	task  task
	files *files
	out   *collector
	// include and exclude are nil if the source has no such pattern.
	include, exclude glob.Glob
	// size is the number of bytes read so far.
	size int
}

func renderDirectory(t task, files *files, out *collector) error {
	include, err := compileGlob(t.Directory.Include)
	if err != nil {
		return err
	}
	exclude, err := compileGlob(t.Directory.Exclude)
	if err != nil {
		return err
	}

	d := &directory{task: t, files: files, out: out, include: include, exclude: exclude}
	return d.addFolder("")
}

// compileGlob names no separator, so * crosses folders as it does in Argo CD.
func compileGlob(pattern string) (glob.Glob, error) {
	if pattern == "" {
		return nil, nil
	}
	return glob.Compile(pattern)
}

// addFolder takes a path from the source's folder.
func (d *directory) addFolder(folder string) error {
	names, err := d.files.list(path.Join(d.task.Path, folder))
	if err != nil {
		return err
	}

	for _, name := range slices.Sorted(maps.Keys(names)) {
		relative := path.Join(folder, name)
		mode := names[name]
		switch {
		case mode.IsDir() && d.task.Directory.Recurse:
			err = d.addFolder(relative)
		case !mode.IsDir() && d.selects(relative):
			err = d.addFile(path.Join(d.task.Path, relative), mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) selects(name string) bool {
	switch {
	case strings.HasPrefix(name, ".argocd-source"):
		return false
	case !d.task.Directory.DisableExtensionFilter && !slices.Contains(manifestExtensions, path.Ext(name)):
		return false
	case d.exclude != nil && d.exclude.Match(name):
		return false
	default:
		return d.include == nil || d.include.Match(name)
	}
}

func (d *directory) addFile(name string, mode fs.FileMode) error {
	if mode&fs.ModeSymlink != 0 {
		isFile, err := d.linksToFile(name)
		if err != nil || !isFile {
			return err
		}
	}

	data, err := d.files.read(name)
	if err != nil {
		return err
	}
	if sops.Encrypted(data) && !kindKey.Match(data) {
		// An encrypted file of values is not a manifest, and may be for another node's key.
		return nil
	}
	data, err = d.files.readDecrypted(name)
	if err != nil {
		return err
	}

	d.size += len(data)
	if d.size > maxDirectorySize {
		return fmt.Errorf("the manifests are over %d MiB in all; split the application", maxDirectorySize>>20)
	}

	text, err := manifest.Text(data)
	switch {
	case err != nil:
		return d.skipUnlessManifest(name, data, err)
	case bytes.Contains(text, []byte("+argocd:skip-file-rendering")):
		return nil
	case path.Ext(name) == ".jsonnet":
		return renderJsonnet(d.task, name, d.files, d.out)
	default:
		return d.addDocuments(name, text)
	}
}

// linksToFile reports whether a symbolic link leads to a file. One that leads nowhere is
// an error only if it held objects in the previous render.
func (d *directory) linksToFile(name string) (bool, error) {
	_, mode, err := d.files.stat(name)
	dangling := errors.Is(err, fs.ErrNotExist)
	switch {
	case dangling && d.heldObjects(name):
		return false, fmt.Errorf("%s is a link to a file that has gone; restore the file, or remove the link", name)
	case dangling:
		return false, nil
	default:
		return !mode.IsDir(), err
	}
}

func (d *directory) heldObjects(name string) bool { return slices.Contains(d.task.Manifests, name) }

func (d *directory) addDocuments(name string, text []byte) error {
	docs, err := manifest.Split(name, text)
	if err != nil {
		return fmt.Errorf("%s:%w", name, err)
	}

	hasObjects := false
	for _, doc := range docs {
		value, err := objectIn(doc)
		switch {
		case err != nil && !hasObjects && path.Ext(name) != ".json":
			return d.skipUnlessManifest(name, text, err)
		case err != nil:
			return fmt.Errorf("%s:%w", name, err)
		case value == nil:
			continue
		}

		if err := d.out.add(fmt.Sprintf("%s:%d", name, doc.Line), value); err != nil {
			return err
		}
		hasObjects = true
	}

	if hasObjects {
		d.out.Manifests = append(d.out.Manifests, name)
	}
	return nil
}

// objectIn returns the object in a document, or nil if the document is empty.
func objectIn(doc manifest.Document) (any, error) {
	value, err := doc.Value()
	if err != nil || value == nil {
		return nil, err
	}
	if !isObject(value) {
		return nil, &manifest.Error{Line: doc.Line, Message: notAnObject}
	}
	return value, nil
}

// skipUnlessManifest skips a file that was never a manifest, such as a tool's settings. A file that looks
// like a manifest, or was one, is broken. That is an error, because skipping it would prune its objects.
func (d *directory) skipUnlessManifest(name string, data []byte, cause error) error {
	// Without its zero bytes, even damaged UTF-16 can be searched.
	text := bytes.ReplaceAll(data, []byte{0}, nil)
	if looksLikeManifest(text) || d.heldObjects(name) {
		return fmt.Errorf("%s:%w", name, cause)
	}

	// Valid YAML that has nothing of a manifest is common, and gets no warning.
	parseErr, ok := errors.AsType[*manifest.Error](cause)
	isOtherYAML := ok && parseErr.Message == notAnObject && !bytes.Contains(text, []byte("apiVersion:"))
	if !isOtherYAML {
		d.out.warn(model.RenderWarning, "skipped %s:%v", name, cause)
	}
	return nil
}

// looksLikeManifest reports whether text has all three keys of a manifest anywhere, or two at the top level.
func looksLikeManifest(text []byte) bool {
	const enough = 2
	has := func(key string) bool { return bytes.Contains(text, []byte(key)) }
	hasAll := has("apiVersion:") && has("kind:") && has("metadata:")
	return hasAll || len(identityKey.FindAll(text, enough)) == enough
}
