package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/progress"
)

const (
	// mostAncestors bounds the history that a manifest lists for a ref.
	mostAncestors = 2000
	// mostBetween bounds the commits since the earlier bundle that come with their files, for blame.
	mostBetween = 200
)

// tally is all that has been read, for a bundle. A nil one notes nothing.
type tally struct {
	mu        sync.Mutex
	repos     map[string]*usedRepo
	charts    map[bundle.Chart][]byte
	downloads map[string][]byte
}

type usedRepo struct {
	origin
	refs    map[string]bundle.Ref
	commits []string
}

// Collect has the sources note from now on all that is read, for Pack. Call it before all else.
func (s *Sources) Collect() {
	s.tally = &tally{repos: map[string]*usedRepo{}, charts: map[bundle.Chart][]byte{}, downloads: map[string][]byte{}}
}

func (t *tally) note(do func()) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		do()
	}
}

func (t *tally) repo(from origin) *usedRepo {
	if t.repos[from.url.Identity()] == nil {
		t.repos[from.url.Identity()] = &usedRepo{origin: from, refs: map[string]bundle.Ref{}}
	}
	return t.repos[from.url.Identity()]
}

// Pack describes all that has been read, and adds to parts what an earlier bundle, if any, lacks.
func (s *Sources) Pack(ctx context.Context, earlier bundle.Manifest, parts bundle.Parts) (m bundle.Manifest, err error) {
	m = bundle.Manifest{Parts: map[string]int64{}, Downloads: map[string]string{}}
	add := func(write func(io.Writer) error) (string, error) {
		digest, size, err := parts.Add(write)
		m.Parts[digest] = size
		return digest, err
	}
	addNew := func(data []byte, had bool) {
		if !had && err == nil {
			_, err = add(func(w io.Writer) error {
				_, err := w.Write(data)
				return err
			})
		}
	}
	for c, data := range s.tally.charts {
		m.Charts = append(m.Charts, c)
		addNew(data, slices.Contains(earlier.Charts, c))
	}
	slices.SortFunc(m.Charts, func(a, b bundle.Chart) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	for address, data := range s.tally.downloads {
		m.Downloads[address] = bundle.Digest(data)
		addNew(data, earlier.Downloads[address] == m.Downloads[address])
	}
	for _, identity := range slices.Sorted(maps.Keys(s.tally.repos)) {
		used := s.tally.repos[identity]
		var had []string
		for _, repo := range earlier.Repositories {
			if u, _ := api.ParseRepoURL(repo.URL); u.Identity() == identity {
				had = repo.Commits
			}
		}
		progress.Report(ctx, "packing %s", used.url)
		repo, packErr := s.packRepo(ctx, used, had, add)
		if m.Repositories = append(m.Repositories, repo); packErr != nil {
			return m, fmt.Errorf("pack %s: %w", used.url, packErr)
		}
	}
	return m, err
}

func (s *Sources) packRepo(ctx context.Context, used *usedRepo, had []string, add func(func(io.Writer) error) (string, error)) (repo bundle.Repository, err error) {
	slices.Sort(used.commits)
	repo = bundle.Repository{URL: used.url.String(), Refs: used.refs, Commits: slices.Compact(used.commits), Ancestors: map[string][]string{}}
	all, err := s.withHistory(ctx, used)
	if err != nil {
		return repo, err
	}
	walk := newObjectWalk(all)
	for _, commit := range had {
		// One that a force push has taken away is not built on.
		if trial := newObjectWalk(all); trial.add(plumbing.NewHash(commit)) == nil {
			repo.Requires = append(repo.Requires, commit)
			maps.Copy(walk.seen, trial.seen)
		}
	}
	starts := slices.Clone(repo.Commits)
	for _, name := range slices.Sorted(maps.Keys(used.refs)) {
		ref := used.refs[name]
		history := ancestors(all, plumbing.NewHash(ref.Commit), repo.Requires, mostAncestors)
		repo.Ancestors[ref.Commit] = backTo(ancestors(all, plumbing.NewHash(ref.Commit), nil, mostAncestors), repo.Requires)
		if starts = append(starts, ref.Object); len(history) <= mostBetween && len(repo.Requires) > 0 &&
			slices.ContainsFunc(repo.Requires, func(commit string) bool { return slices.Contains(history, commit) }) {
			starts = append(starts, history...)
		}
	}
	for _, start := range starts {
		if err := walk.add(plumbing.NewHash(start)); err != nil {
			return repo, err
		}
	}
	if len(walk.found) > 0 {
		repo.Pack, err = add(func(w io.Writer) error { return writePack(w, all, walk.found) })
	}
	return repo, err
}

// backTo cuts a history after the oldest of some commits. The node may have any of
// them on this branch, as when one branch is fast-forwarded to another.
func backTo(history, commits []string) []string {
	for i, commit := range slices.Backward(history) {
		if slices.Contains(commits, commit) {
			return history[:i+1]
		}
	}
	return history
}

// withHistory returns a repository's objects, with its history if a ref needs one.
func (s *Sources) withHistory(ctx context.Context, used *usedRepo) (storer.EncodedObjectStorer, error) {
	actual := s.realRepository(used.url, used.access)
	if remote, ok := actual.(*mirrored); ok && len(used.refs) > 0 {
		l, err := remote.list(ctx, time.Time{})
		if err == nil {
			err = remote.fetchHistory(ctx, l)
		}
		if err != nil {
			return nil, err
		}
	}
	o, err := actual.obtain(ctx, plumbing.NewHash(used.commits[0]), time.Time{})
	if err != nil {
		return nil, err
	}
	return o.storage, nil
}

func writePack(w io.Writer, from storer.EncodedObjectStorer, hashes []plumbing.Hash) error {
	const window = 10
	_, err := packfile.NewEncoder(w, from, false).Encode(hashes, window)
	return err
}

// ancestors lists a commit and those before it, nearest first, as far as they are at hand, and not beyond stop.
func ancestors(all storer.EncodedObjectStorer, start plumbing.Hash, stop []string, most int) []string {
	found, seen := []string{start.String()}, map[plumbing.Hash]bool{start: true}
	for i := 0; i < len(found) && len(found) < most; i++ {
		commit, err := object.GetCommit(all, plumbing.NewHash(found[i]))
		if err != nil || slices.Contains(stop, found[i]) {
			continue
		}
		for _, parent := range commit.ParentHashes {
			if _, err := all.EncodedObject(plumbing.CommitObject, parent); err == nil && !seen[parent] {
				found, seen[parent] = append(found, parent.String()), true
			}
		}
	}
	return found
}

// objectWalk finds the objects that make up commits, without their parents.
type objectWalk struct {
	all   storer.EncodedObjectStorer
	seen  map[plumbing.Hash]bool
	found []plumbing.Hash
}

func newObjectWalk(all storer.EncodedObjectStorer) *objectWalk {
	return &objectWalk{all: all, seen: map[plumbing.Hash]bool{}}
}

func (w *objectWalk) add(hash plumbing.Hash) error {
	if w.seen[hash] {
		return nil
	}
	w.seen[hash], w.found = true, append(w.found, hash)
	found, err := object.GetObject(w.all, hash)
	switch found := found.(type) {
	case *object.Tag:
		return w.add(found.Target)
	case *object.Commit:
		return w.add(found.TreeHash)
	case *object.Tree:
		for i := 0; err == nil && i < len(found.Entries); i++ {
			if found.Entries[i].Mode != filemode.Submodule {
				err = w.add(found.Entries[i].Hash)
			}
		}
	}
	return err
}
