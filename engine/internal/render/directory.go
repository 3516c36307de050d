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

// maxDirectorySize bounds the manifests of one folder, all told.
const maxDirectorySize = 64 << 20

type directory struct {
	job              task
	files            *files
	out              *collector
	include, exclude glob.Glob
	size             int
}

func renderDirectory(job task, files *files, out *collector) (err error) {
	d := &directory{job: job, files: files, out: out}
	if d.include, err = compileGlob(job.Directory.Include); err != nil {
		return err
	}
	if d.exclude, err = compileGlob(job.Directory.Exclude); err != nil {
		return err
	}
	return d.walk("")
}

// compileGlob names no separator, so * crosses folders as it does in Argo CD.
func compileGlob(pattern string) (glob.Glob, error) {
	if pattern == "" {
		return nil, nil
	}
	return glob.Compile(pattern)
}

func (d *directory) walk(folder string) error {
	names, err := d.files.list(path.Join(d.job.Path, folder))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		relative := path.Join(folder, name)
		if names[name].IsDir() && d.job.Directory.Recurse {
			err = d.walk(relative)
		} else if !names[name].IsDir() && d.selects(relative) {
			err = d.file(path.Join(d.job.Path, relative), names[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) selects(name string) bool {
	if strings.HasPrefix(name, ".argocd-source") {
		return false
	}
	known := slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, path.Ext(name))
	return (known || d.job.Directory.DisableExtensionFilter) &&
		(d.exclude == nil || !d.exclude.Match(name)) && (d.include == nil || d.include.Match(name))
}

func (d *directory) file(name string, mode fs.FileMode) error {
	if mode&fs.ModeSymlink != 0 {
		_, mode, err := d.files.stat(name)
		if dangling := errors.Is(err, fs.ErrNotExist); dangling && slices.Contains(d.job.Manifests, name) {
			return fmt.Errorf("%s is a link to a file that has gone; restore the file, or remove the link", name)
		} else if dangling || mode.IsDir() {
			return nil
		}
	}
	data, err := d.files.read(name)
	// An encrypted file of values, perhaps for another node's key, is no manifest.
	if err == nil && sops.Encrypted(data) && !hasKind.Match(data) {
		return nil
	} else if err == nil {
		data, err = d.files.readPlain(name)
	}
	if err != nil {
		return err
	}
	if d.size += len(data); d.size > maxDirectorySize {
		return fmt.Errorf("the manifests are over %d MiB in all; split the application", maxDirectorySize>>20)
	}
	text, err := manifest.Text(data)
	switch {
	case err != nil:
		return d.passOver(name, data, err)
	case bytes.Contains(text, []byte("+argocd:skip-file-rendering")):
		return nil
	case path.Ext(name) == ".jsonnet":
		return renderJsonnet(d.job, name, d.files, d.out)
	}
	return d.documents(name, text)
}

func (d *directory) documents(name string, text []byte) error {
	docs, err := manifest.Split(name, text)
	if err != nil {
		return fmt.Errorf("%s:%w", name, err)
	}
	first := true
	for _, doc := range docs {
		value, err := doc.Value()
		if err == nil && value == nil {
			continue
		}
		if err == nil && !isObject(value) {
			err = &manifest.Error{Line: doc.Line, Message: notAnObject}
		}
		if err != nil && first && path.Ext(name) != ".json" {
			return d.passOver(name, text, err)
		} else if err != nil {
			return fmt.Errorf("%s:%w", name, err)
		}
		if err := d.out.add(fmt.Sprintf("%s:%d", name, doc.Line), value); err != nil {
			return err
		}
		first = false
	}
	if !first {
		d.out.Manifests = append(d.out.Manifests, name)
	}
	return nil
}

var hasKind = regexp.MustCompile(`(?m)^(kind|\s*"kind"):`)

var identityKey = regexp.MustCompile(`(?im)^(apiVersion|kind|metadata):`)

// passOver skips a file that was never a manifest, such as a tool's settings.
// One that looks like a manifest, or was one, is broken: skipping it would prune
// its objects.
func (d *directory) passOver(name string, data []byte, cause error) error {
	plain := bytes.ReplaceAll(data, []byte{0}, nil)
	has := func(key string) bool { return bytes.Contains(plain, []byte(key)) }
	if has("apiVersion:") && has("kind:") && has("metadata:") || len(identityKey.FindAll(plain, 2)) == 2 || slices.Contains(d.job.Manifests, name) {
		return fmt.Errorf("%s:%w", name, cause)
	}
	if at, _ := errors.AsType[*manifest.Error](cause); at == nil || at.Message != notAnObject || has("apiVersion:") {
		d.out.warn(model.RenderWarning, "skipped %s:%v", name, cause)
	}
	return nil
}
