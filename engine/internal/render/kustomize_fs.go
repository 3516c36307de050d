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

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// mountPoint is where Kustomize sees the repository. It is not "/", where ".."
// would quietly stay put instead of being refused.
const mountPoint = "/.repository"

var errReadOnly = errors.New("a render may only read files")

// kustomizeFS shows Kustomize the tree, with the Application's edits laid over it,
// and each remote base beside it.
type kustomizeFS struct {
	job   task
	files *files
	out   *collector
	// edited holds the kustomization with the Application's edits, and made the
	// files that stand in for charts and downloads.
	edited, made map[string][]byte
	// inherited holds the namespace that a folder's charts get from the kustomization above it.
	inherited    map[string]string
	remotes      []Place
	customSchema bool
}

var _ filesys.FileSystem = (*kustomizeFS)(nil)

func remoteMount(i int) string { return fmt.Sprintf("/.remote-%d", i) }

// locate returns the files that a path is in, where those are mounted, and the path among them.
func (k *kustomizeFS) locate(name string) (in *files, mount, relative string, err error) {
	for i := -1; i < len(k.remotes); i++ {
		if in, mount = k.files, mountPoint; i >= 0 {
			in, mount = k.files.at(k.remotes[i]), remoteMount(i)
		}
		if relative, inside := strings.CutPrefix(path.Clean(name)+"/", mount+"/"); inside {
			return in, mount, path.Clean(relative), nil
		}
	}
	return nil, "", "", k.files.refuse(fmt.Errorf("a kustomization names %s, outside the repository; keep all that it reads inside", path.Base(name)))
}

func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if name = path.Clean(name); k.made[name] != nil {
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	in, mount, name, err := k.locate(name)
	if err != nil {
		return "", "", err
	}
	name, mode, err := in.stat(name)
	if err != nil {
		return "", "", err
	}
	if name = path.Join(mount, name); mode.IsDir() {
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
	if name = path.Clean(name); k.made[name] != nil {
		return k.made[name], nil
	}
	in, _, relative, err := k.locate(name)
	if err != nil {
		return nil, err
	}
	data, edited := k.edited[name]
	if !edited {
		if data, err = in.readPlain(relative); err != nil {
			return nil, err
		}
	}
	// Kustomize would drop the later documents of some encodings. A generator's files must stay as they are.
	if _, listed := k.inherited[name]; listed {
		if data, err = manifest.Text(data); err != nil {
			return nil, k.files.refuse(fmt.Errorf("%s:%w", relative, err))
		}
	}
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		if data, err = k.localize(path.Dir(name), manifest.Sole(data)); err != nil {
			return nil, k.files.refuse(fmt.Errorf("%s: %w", relative, err))
		}
	}
	return data, nil
}

func (k *kustomizeFS) ReadDir(name string) ([]string, error) {
	in, _, relative, err := k.locate(name)
	if err != nil {
		return nil, err
	}
	names, err := in.list(relative)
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
