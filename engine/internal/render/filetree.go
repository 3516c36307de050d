package render

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
)

// fileTree is a Tree whose paths are all known, and whose files are read when they are asked for.
type fileTree struct {
	folders map[string]map[string]fs.FileMode
	readers map[string]func() ([]byte, error)
}

func newFileTree() *fileTree {
	return &fileTree{
		folders: map[string]map[string]fs.FileMode{".": {}}, readers: map[string]func() ([]byte, error){},
	}
}

// add replaces the file at a clean path, and makes the folders above it.
func (t *fileTree) add(name string, read func() ([]byte, error)) {
	t.readers[name] = read
	for mode := regularFile; name != "."; name, mode = path.Dir(name), fs.ModeDir {
		if t.folders[path.Dir(name)] == nil {
			t.folders[path.Dir(name)] = map[string]fs.FileMode{}
		}
		t.folders[path.Dir(name)][path.Base(name)] = mode
	}
}

// addBytes is add for a file that is in memory.
func (t *fileTree) addBytes(name string, content []byte) {
	t.add(name, func() ([]byte, error) { return content, nil })
}

func (t *fileTree) Stat(name string) (fs.FileMode, string, error) {
	switch {
	case t.folders[name] != nil:
		return fs.ModeDir, "", nil
	case t.readers[name] != nil:
		return regularFile, "", nil
	}
	return 0, "", fs.ErrNotExist
}

func (t *fileTree) List(name string) (map[string]fs.FileMode, error) {
	if t.folders[name] == nil {
		return nil, fs.ErrNotExist
	}
	return maps.Clone(t.folders[name]), nil
}

func (t *fileTree) Read(name string) ([]byte, error) {
	if t.readers[name] == nil {
		return nil, fmt.Errorf("%s is a folder", name)
	}
	return t.readers[name]()
}
