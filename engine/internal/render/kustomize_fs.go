package render

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// mountPoint is where Kustomize sees the repository. It is not "/", where ".."
// would quietly stay put instead of being refused.
const mountPoint = "/.repository"

var errReadOnly = errors.New("a render may only read files")

// kustomizeFS shows Kustomize the tree, with the Application's edits laid over it.
type kustomizeFS struct {
	files        *files
	edited       map[string][]byte
	customSchema bool
}

var _ filesys.FileSystem = (*kustomizeFS)(nil)

func (k *kustomizeFS) inTree(name string) (string, error) {
	relative, inside := strings.CutPrefix(path.Clean(name)+"/", mountPoint+"/")
	if !inside {
		return "", k.files.refuse(fmt.Errorf("a kustomization names %s, outside the repository; keep all that it reads inside", path.Base(name)))
	}
	return path.Clean(relative), nil
}

func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name, err := k.inTree(name)
	if err != nil {
		return "", "", err
	}
	name, mode, err := k.files.stat(name)
	if err != nil {
		return "", "", err
	}
	if name = path.Join(mountPoint, name); mode.IsDir() {
		return filesys.ConfirmedDir(name), "", nil
	}
	return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
}

func (k *kustomizeFS) Exists(name string) bool {
	_, _, err := k.CleanedAbs(name)
	return err == nil
}

func (k *kustomizeFS) IsDir(name string) bool {
	_, file, err := k.CleanedAbs(name)
	return err == nil && file == ""
}

func (k *kustomizeFS) ReadFile(name string) ([]byte, error) {
	name, err := k.inTree(name)
	if err != nil {
		return nil, err
	}
	data, edited := k.edited[name]
	if !edited {
		if data, err = k.files.read(name); err != nil {
			return nil, err
		}
	}
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		if err := k.inspect(name, data); err != nil {
			return nil, k.files.refuse(err)
		}
	}
	return data, nil
}

func (k *kustomizeFS) ReadDir(name string) ([]string, error) {
	name, err := k.inTree(name)
	if err != nil {
		return nil, err
	}
	names, err := k.files.list(name)
	return slices.Sorted(maps.Keys(names)), err
}

// A build calls none of the rest.

func (*kustomizeFS) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }
func (*kustomizeFS) Create(string) (filesys.File, error)  { return nil, errReadOnly }
func (*kustomizeFS) Mkdir(string) error                   { return errReadOnly }
func (*kustomizeFS) MkdirAll(string) error                { return errReadOnly }
func (*kustomizeFS) RemoveAll(string) error               { return errReadOnly }
func (*kustomizeFS) WriteFile(string, []byte) error       { return errReadOnly }
