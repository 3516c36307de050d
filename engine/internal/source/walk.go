package source

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

// deltaWindow is how many objects are tried as the base of each delta. It is git's default.
const deltaWindow = 10

func writePack(w io.Writer, from storer.EncodedObjectStorer, hashes []plumbing.Hash) error {
	_, err := packfile.NewEncoder(w, from, false).Encode(hashes, deltaWindow)
	return err
}

// ancestors lists a commit and those before it, nearest first, as far as the storage has them.
// It does not go past a commit in stop, and ends once it has about limit.
func ancestors(storage storer.EncodedObjectStorer, start string, stop []string, limit int) []string {
	first := plumbing.NewHash(start)
	found := []string{first.String()}
	seen := map[plumbing.Hash]bool{first: true}
	for i := 0; i < len(found) && len(found) < limit; i++ {
		commit, err := object.GetCommit(storage, plumbing.NewHash(found[i]))
		if err != nil || slices.Contains(stop, found[i]) {
			continue
		}

		for _, parent := range commit.ParentHashes {
			if !seen[parent] && hasCommit(storage, parent) {
				seen[parent] = true
				found = append(found, parent.String())
			}
		}
	}
	return found
}

// objectWalk finds the objects that make up commits, without their parents.
type objectWalk struct {
	storage storer.EncodedObjectStorer
	seen    map[plumbing.Hash]bool
	found   []plumbing.Hash
}

func newObjectWalk(storage storer.EncodedObjectStorer) *objectWalk {
	return &objectWalk{storage: storage, seen: map[plumbing.Hash]bool{}}
}

// exclude keeps a commit's objects out of what is found later. If one cannot be read, it excludes none.
func (w *objectWalk) exclude(commit plumbing.Hash) error {
	other := newObjectWalk(w.storage)
	if err := other.add(commit); err != nil {
		return err
	}
	maps.Copy(w.seen, other.seen)
	return nil
}

func (w *objectWalk) add(hash plumbing.Hash) error {
	if w.seen[hash] {
		return nil
	}
	w.seen[hash] = true
	w.found = append(w.found, hash)

	found, err := object.GetObject(w.storage, hash)
	if err != nil {
		return err
	}
	switch found := found.(type) {
	case *object.Tag:
		return w.add(found.Target)
	case *object.Commit:
		return w.add(found.TreeHash)
	case *object.Tree:
		return w.addEntries(found)
	default:
		return nil
	}
}

func (w *objectWalk) addEntries(tree *object.Tree) error {
	for _, entry := range tree.Entries {
		if entry.Mode == filemode.Submodule {
			continue
		}
		if err := w.add(entry.Hash); err != nil {
			return err
		}
	}
	return nil
}

// addIfWhole is like add, but adds nothing if one of the objects is absent.
func (w *objectWalk) addIfWhole(hash plumbing.Hash) error {
	before := len(w.found)
	err := w.add(hash)
	if !errors.Is(err, plumbing.ErrObjectNotFound) {
		return err
	}
	for _, added := range w.found[before:] {
		delete(w.seen, added)
	}
	w.found = w.found[:before]
	return nil
}
