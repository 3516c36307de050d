package inputs

import (
	"errors"
	"io/fs"

	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
)

// fetchingTree tells its Set of a submodule that could not be fetched, so that the render is tried again.
type fetchingTree struct {
	tree render.Tree
	set  *Set
}

func (t fetchingTree) Stat(name string) (fs.FileMode, string, error) {
	mode, id, err := t.tree.Stat(name)
	return mode, id, t.note(err)
}

func (t fetchingTree) List(name string) (map[string]fs.FileMode, error) {
	names, err := t.tree.List(name)
	return names, t.note(err)
}

func (t fetchingTree) Read(name string) ([]byte, error) {
	data, err := t.tree.Read(name)
	return data, t.note(err)
}

func (t fetchingTree) note(err error) error {
	if _, inSubmodule := errors.AsType[source.SubmoduleError](err); inSubmodule {
		return t.set.noteFailure(err)
	}
	return err
}
