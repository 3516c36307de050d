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
	// keepUnusedFor is how many sweeps keep a revision that nobody asks for any more.
	keepUnusedFor = 10
)

// usedTip is what a revision meant, and how many sweeps there had been when it was last asked for.
type usedTip struct {
	tip
	sweeps int64
}

// markUsed records what a revision means, so that a sweep keeps its commit however old that is.
func (m *mirror) markUsed(revision string, t tip) {
	m.used.Store(revision, usedTip{tip: t, sweeps: m.sweeps.Load()})
}

func (m *mirror) sweepIfDue() {
	if m.tips.Fetches < sweepEvery {
		return
	}
	m.tips.Fetches = 0

	// What this sweep cannot delete is left to the next, and any damage shows when it is read.
	_ = m.sweep()
}

// sweep deletes the loose objects that no commit in use needs. Every fetch but
// the first adds only loose objects, so this bounds the size of the mirror.
func (m *mirror) sweep() error {
	defer m.reopen()
	needed, err := m.neededObjects()
	if err != nil {
		return err
	}

	// Commits go first, because a commit that is here is taken to have all its files.
	storage := newStorage(osfs.New(m.dir))
	err = storage.ForEachObjectHash(func(hash plumbing.Hash) error {
		if needed[hash] || !isLooseCommit(m.dir, hash) {
			return nil
		}
		return storage.DeleteLooseObject(hash)
	})
	if err != nil {
		return err
	}

	return storage.ForEachObjectHash(func(hash plumbing.Hash) error {
		if needed[hash] {
			return nil
		}
		return storage.DeleteLooseObject(hash)
	})
}

// neededObjects counts a sweep, forgets the revisions that have been unused for too long,
// and returns the objects of the other revisions and of the shallow tips.
func (m *mirror) neededObjects() (map[plumbing.Hash]bool, error) {
	needed := map[plumbing.Hash]bool{}
	commits := slices.Clone(m.tips.Shallow)
	sweeps := m.sweeps.Add(1)
	for revision, value := range m.used.Range {
		used, _ := value.(usedTip)
		expired := sweeps-used.sweeps > keepUnusedFor
		// The delete fails if the revision has just been asked for again.
		if expired && m.used.CompareAndDelete(revision, value) {
			continue
		}
		needed[used.object] = true
		commits = append(commits, used.commit)
	}

	o := m.objects()
	for _, hash := range commits {
		commit, err := o.commit(hash)
		if err != nil {
			// A revision can be resolved without ever being fetched.
			continue
		}
		needed[commit.Hash] = true
		if err := o.markTree(commit.TreeHash, needed); err != nil {
			return nil, err
		}
	}
	return needed, nil
}

// isLooseCommit reads only the header of an object, which may be large.
func isLooseCommit(dir string, hash plumbing.Hash) bool {
	name := hash.String()
	file, err := os.Open(filepath.Join(dir, "objects", name[:2], name[2:]))
	if err != nil {
		return false
	}
	defer file.Close()

	reader, err := objfile.NewReader(file)
	if err != nil {
		return false
	}
	defer reader.Close()

	kind, _, err := reader.Header()
	return err == nil && kind == plumbing.CommitObject
}

// markTree adds a folder and all below it to marked.
func (o *objects) markTree(tree plumbing.Hash, marked map[plumbing.Hash]bool) error {
	if marked[tree] {
		return nil
	}
	marked[tree] = true

	entries, err := o.tree(tree)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Mode != filemode.Dir {
			marked[entry.Hash] = true
			continue
		}
		if err := o.markTree(entry.Hash, marked); err != nil {
			return err
		}
	}
	return nil
}
