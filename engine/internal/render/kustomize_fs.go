package render

import (
	"errors"
	"fmt"
	"io/fs"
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

// kustomizeFS shows Kustomize the repository with the Application's overrides, and each remote base beside it.
// Its maps are keyed by the absolute paths that Kustomize sees.
type kustomizeFS struct {
	task  task
	files *files
	out   *collector
	// edited holds the kustomization with the Application's overrides.
	edited map[string][]byte
	// generated holds the files that stand in for charts and downloads.
	generated map[string][]byte
	// listed has an entry for each resource, component or other path that a kustomization lists.
	// Its value is the namespace that charts inherit if the path is a folder.
	listed map[string]string
	// remotes are the remote bases, each of which is mounted at remoteMount of its position.
	remotes []Place
	// customSchema is set once a kustomization has an OpenAPI schema of its own.
	customSchema bool
	// flux is set for the build of a Flux object.
	flux *fluxReader
}

var _ filesys.FileSystem = (*kustomizeFS)(nil)

func newKustomizeFS(t task, files *files, out *collector) *kustomizeFS {
	return &kustomizeFS{
		task:      t,
		files:     files,
		out:       out,
		edited:    map[string][]byte{},
		generated: map[string][]byte{},
		listed:    map[string]string{},
	}
}

func remoteMount(i int) string { return fmt.Sprintf("/.remote-%d", i) }

// location is an absolute path of a kustomizeFS, split at its mount point.
type location struct {
	files    *files
	mount    string
	relative string
}

func (k *kustomizeFS) locate(name string) (location, error) {
	if relative, ok := cutMount(name, mountPoint); ok {
		return location{files: k.files, mount: mountPoint, relative: relative}, nil
	}
	for i, remote := range k.remotes {
		if relative, ok := cutMount(name, remoteMount(i)); ok {
			return location{files: k.files.at(remote), mount: remoteMount(i), relative: relative}, nil
		}
	}

	const format = "a kustomization names %s, outside the repository; keep all that it reads inside"
	return location{}, k.files.fail(fmt.Errorf(format, path.Base(name)))
}

func cutMount(name, mount string) (relative string, inside bool) {
	relative, inside = strings.CutPrefix(path.Clean(name)+"/", mount+"/")
	return path.Clean(relative), inside
}

func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	if k.generated[name] != nil {
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}

	at, err := k.locate(name)
	if err != nil {
		return "", "", err
	}
	target, mode, err := at.files.stat(at.relative)
	if err != nil {
		return "", "", err
	}

	target = path.Join(at.mount, target)
	if mode.IsDir() {
		return filesys.ConfirmedDir(target), "", nil
	}
	return filesys.ConfirmedDir(path.Dir(target)), path.Base(target), nil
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
	name = path.Clean(name)
	if data := k.generated[name]; data != nil {
		return data, nil
	}

	at, err := k.locate(name)
	if err != nil {
		return nil, err
	}
	// Without load restrictions, Kustomize learns that a resource is a folder by failing to read it.
	if k.task.LoadAnywhere && k.IsDir(name) {
		return nil, fmt.Errorf("%s is a folder", at.relative)
	}
	data, isEdited := k.edited[name]
	if !isEdited {
		data, err = k.read(name, at)
		if !errors.Is(err, fs.ErrNotExist) {
			delete(k.files.unreadPaths, name)
		}
		if err != nil {
			return nil, err
		}
	}

	// Kustomize would drop the later documents of some encodings. A generator's files must stay as they are.
	if _, isListed := k.listed[name]; isListed {
		data, err = manifest.Text(data)
		if err != nil {
			return nil, k.files.fail(fmt.Errorf("%s:%w", at.relative, err))
		}
	}

	if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		data, err = k.localize(path.Dir(name), manifest.OnlyDocument(data))
		if err != nil {
			return nil, k.files.fail(fmt.Errorf("%s: %w", at.relative, err))
		}
	}
	return data, nil
}

func (k *kustomizeFS) read(name string, at location) ([]byte, error) {
	if k.flux != nil {
		return k.flux.read(name, at)
	}
	return at.files.readDecrypted(at.relative)
}

func (k *kustomizeFS) ReadDir(name string) ([]string, error) {
	at, err := k.locate(name)
	if err != nil {
		return nil, err
	}
	names, err := at.files.list(at.relative)
	return slices.Sorted(maps.Keys(names)), err
}

// A build calls none of the remaining methods.

func (*kustomizeFS) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }
func (*kustomizeFS) Create(string) (filesys.File, error)  { return nil, errReadOnly }
func (*kustomizeFS) Mkdir(string) error                   { return errReadOnly }
func (*kustomizeFS) MkdirAll(string) error                { return errReadOnly }
func (*kustomizeFS) RemoveAll(string) error               { return errReadOnly }
func (*kustomizeFS) WriteFile(string, []byte) error       { return errReadOnly }
