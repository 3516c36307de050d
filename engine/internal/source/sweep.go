package source

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
)

const (
	// sweepEvery is how many fetches pass between two sweeps.
	sweepEvery = 50
	// sparedFor is how many sweeps spare a revision that nobody asks for any more.
	sparedFor = 10
)

type usedTip struct {
	tip
	sweep int64
}

// use notes what a revision now means, so that a sweep spares it however old it is.
func (m *mirror) use(revision string, t tip) { m.used.Store(revision, usedTip{t, m.sweeps.Load()}) }

// sweep deletes the loose objects that no commit in use needs. Every fetch but the
// first adds only such, so this bounds the mirror.
func (m *mirror) sweep() error {
	defer m.reopen()
	o, needed := m.objects(), map[plumbing.Hash]bool{}
	commits := slices.Clone(m.tips.Shallow)
	sweep := m.sweeps.Add(1)
	for revision, value := range m.used.Range {
		t, _ := value.(usedTip)
		if sweep-t.sweep > sparedFor && m.used.CompareAndDelete(revision, value) {
			continue
		}
		commits, needed[t.object] = append(commits, t.commit), true
	}
	for _, hash := range commits {
		if commit, err := o.commit(hash); err == nil {
			needed[commit.Hash] = true
			if err := o.reach(commit.TreeHash, needed); err != nil {
				return err
			}
		}
	}
	storage := newStorage(osfs.New(m.dir), 0)
	// Commits go first: one that is here is taken to have its files.
	for _, kind := range []plumbing.ObjectType{plumbing.CommitObject, plumbing.AnyObject} {
		err := storage.ForEachObjectHash(func(hash plumbing.Hash) error {
			if needed[hash] || kind != plumbing.AnyObject && !isLoose(m.dir, hash, kind) {
				return nil
			}
			return storage.DeleteLooseObject(hash)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// isLoose reads only the head of an object, which may be large.
func isLoose(dir string, hash plumbing.Hash, kind plumbing.ObjectType) bool {
	file, err := os.Open(filepath.Join(dir, "objects", hash.String()[:2], hash.String()[2:]))
	if err != nil {
		return false
	}
	defer file.Close()
	reader, err := objfile.NewReader(file)
	if err != nil {
		return false
	}
	defer reader.Close()
	found, _, _ := reader.Header()
	return found == kind
}

// reach adds a folder and all below it.
func (o *objects) reach(tree plumbing.Hash, seen map[plumbing.Hash]bool) error {
	if seen[tree] {
		return nil
	}
	seen[tree] = true
	entries, err := o.tree(tree)
	for _, entry := range entries {
		if entry.Mode != filemode.Dir {
			seen[entry.Hash] = true
		} else if err == nil {
			err = o.reach(entry.Hash, seen)
		}
	}
	return err
}
