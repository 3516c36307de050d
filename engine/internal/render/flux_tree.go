package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/config"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Flux's source-controller packs a source into an archive, with some files left out and others copied in. These trees
// show the same files, but read only those that are asked for, so that a commit renders only what it touches.

// mount returns a view of a tree that the worker has made.
func (f *files) mount(tree Tree) *files {
	place := Place{Ref: fmt.Sprint("mounted-", len(f.mounted))}
	f.mounted[place] = tree
	return f.at(place)
}

// compose returns the tree that a definition describes.
func (r fluxRender) compose(described api.Files) (Tree, error) {
	tree, err := r.sourceTree(described)
	if err != nil {
		return nil, err
	}
	if len(described.Copies) > 0 {
		copies := newFileTree()
		for _, step := range described.Copies {
			from, err := r.compose(step.From)
			if err != nil {
				return nil, err
			}
			if err := (copier{Copy: step, from: from, to: copies}).run(); err != nil {
				return nil, fmt.Errorf("copy %s: %w", cmp.Or(step.Pattern, "."), err)
			}
		}
		tree = overlayTree{top: copies, base: tree}
	}
	if described.Filtered {
		tree = newFilteredTree(tree, described.Ignore)
	}
	return tree, nil
}

func (r fluxRender) sourceTree(described api.Files) (Tree, error) {
	if described.Source == api.NoSource {
		return newFileTree(), nil
	}
	source := r.inputs.at(Place{Source: described.Source})
	if r.out.job.Sources[described.Source].Chart == "" {
		return newGitTree(source, described)
	}
	archive, err := source.get(opArchive, "")
	if err != nil {
		return nil, err
	}
	tree := newFileTree()
	return tree, tree.unpack(archive.Data, ".")
}

// gitTree is a commit as Flux checks it out. It has no symbolic links.
type gitTree struct {
	files  *files
	sparse []string
	// unfetched lists the submodules that are left empty.
	unfetched []string
}

func newGitTree(source *files, described api.Files) (Tree, error) {
	tree := gitTree{files: source, sparse: described.Sparse}
	if described.Submodules {
		return tree, nil
	}
	data, err := source.read(".gitmodules")
	if errors.Is(err, fs.ErrNotExist) {
		return tree, nil
	}
	if err != nil {
		return nil, err
	}
	modules := gitconfig.NewModules()
	if err := modules.Unmarshal(data); err != nil {
		return nil, fmt.Errorf(".gitmodules: %w; correct it", err)
	}
	for _, module := range modules.Submodules {
		tree.unfetched = append(tree.unfetched, path.Clean(module.Path))
	}
	return tree, nil
}

func isWithin(name, folder string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

func (t gitTree) hides(name string) bool {
	inSubmodule := slices.ContainsFunc(t.unfetched, func(module string) bool { return isWithin(name, module) })
	checkedOut := len(t.sparse) == 0 || slices.ContainsFunc(t.sparse, func(folder string) bool {
		return isWithin(name, folder) || isWithin(folder, name)
	})
	return inSubmodule || !checkedOut
}

func (t gitTree) Stat(name string) (fs.FileMode, string, error) {
	if t.hides(name) {
		return 0, "", fs.ErrNotExist
	}
	// The daemon follows links, so a path that leads elsewhere has a link in it.
	target, mode, err := t.files.stat(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && target != name {
		return 0, "", fs.ErrNotExist
	}
	return mode, "", err
}

func (t gitTree) List(name string) (map[string]fs.FileMode, error) {
	all, err := t.files.list(name)
	names := maps.Clone(all)
	maps.DeleteFunc(names, func(entry string, mode fs.FileMode) bool {
		return mode&fs.ModeSymlink != 0 || t.hides(path.Join(name, entry))
	})
	return names, err
}

func (t gitTree) Read(name string) ([]byte, error) {
	a, err := t.files.get(opRead, name)
	return a.Data, err
}

// overlayTree shows the files of top in the place of those of base.
type overlayTree struct {
	top  *fileTree
	base Tree
}

func (t overlayTree) Stat(name string) (fs.FileMode, string, error) {
	if mode, id, err := t.top.Stat(name); err == nil {
		return mode, id, nil
	}
	return t.base.Stat(name)
}

func (t overlayTree) List(name string) (map[string]fs.FileMode, error) {
	names := map[string]fs.FileMode{}
	mode, _, err := t.base.Stat(name)
	if err == nil && mode.IsDir() {
		names, err = t.base.List(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	merged := map[string]fs.FileMode{}
	maps.Copy(merged, names)
	maps.Copy(merged, t.top.folders[name])
	return merged, nil
}

func (t overlayTree) Read(name string) ([]byte, error) {
	if t.top.readers[name] != nil {
		return t.top.Read(name)
	}
	return t.base.Read(name)
}

// withFile returns a tree with one more file.
func withFile(base Tree, name string, content []byte) Tree {
	top := newFileTree()
	top.addBytes(name, content)
	return overlayTree{top: top, base: base}
}
