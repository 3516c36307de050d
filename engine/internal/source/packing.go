package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/progress"
)

const (
	// maxAncestors bounds the history that a manifest lists for a ref.
	maxAncestors = 2000
	// maxIntermediateCommits bounds the commits since the earlier bundle that come with their files, for blame.
	maxIntermediateCommits = 200
)

// packer builds the manifest and the parts of one bundle.
type packer struct {
	sources  *Sources
	earlier  bundle.Manifest
	parts    bundle.Parts
	manifest bundle.Manifest
}

// Pack describes all that has been read since RecordUsage, and adds to parts what an earlier bundle, if any, lacks.
func (s *Sources) Pack(ctx context.Context, earlier bundle.Manifest, parts bundle.Parts) (bundle.Manifest, error) {
	p := &packer{
		sources:  s,
		earlier:  earlier,
		parts:    parts,
		manifest: bundle.Manifest{Parts: map[string]int64{}, Downloads: map[string]string{}},
	}
	if err := p.addCharts(); err != nil {
		return bundle.Manifest{}, err
	}
	if err := p.addDownloads(); err != nil {
		return bundle.Manifest{}, err
	}

	for _, identity := range slices.Sorted(maps.Keys(s.usage.repos)) {
		used := s.usage.repos[identity]
		progress.Report(ctx, "packing %s", used.url)
		if err := p.addRepository(ctx, used); err != nil {
			return bundle.Manifest{}, fmt.Errorf("pack %s: %w", used.url, err)
		}
	}
	return p.manifest, nil
}

func (p *packer) addPart(write func(io.Writer) error) (digest string, err error) {
	digest, size, err := p.parts.Add(write)
	if err != nil {
		return "", err
	}
	p.manifest.Parts[digest] = size
	return digest, nil
}

func (p *packer) addFile(data []byte) error {
	_, err := p.addPart(func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	return err
}

func (p *packer) addCharts() error {
	charts := p.sources.usage.charts
	inOrder := func(a, b bundle.Chart) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
	p.manifest.Charts = slices.SortedFunc(maps.Keys(charts), inOrder)

	for c, data := range charts {
		if slices.Contains(p.earlier.Charts, c) {
			continue
		}
		if err := p.addFile(data); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addDownloads() error {
	for key, data := range p.sources.usage.downloads {
		digest := bundle.Digest(data)
		p.manifest.Downloads[key] = digest
		if p.earlier.Downloads[key] == digest {
			continue
		}
		if err := p.addFile(data); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addRepository(ctx context.Context, used *usedRepo) error {
	repo := bundle.Repository{
		URL:       used.url.String(),
		Refs:      used.refs,
		Commits:   slices.Compact(slices.Sorted(slices.Values(used.commits))),
		Ancestors: map[string][]string{},
	}
	storage, err := p.storageFor(ctx, used.origin, repo)
	if err != nil {
		return err
	}

	walk := newObjectWalk(storage)
	for _, commit := range p.earlierCommits(used.url) {
		// The bundle cannot build on a commit that a force push has taken away.
		if err := walk.exclude(plumbing.NewHash(commit)); err == nil {
			repo.Requires = append(repo.Requires, commit)
		}
	}

	starts := slices.Clone(repo.Commits)
	for _, name := range slices.Sorted(maps.Keys(repo.Refs)) {
		ref := repo.Refs[name]
		repo.Ancestors[ref.Commit] = cutAfterOldest(ancestors(storage, ref.Commit, nil, maxAncestors), repo.Requires)
		starts = append(starts, ref.Object)
		starts = append(starts, intermediateCommits(storage, ref.Commit, repo.Requires)...)
	}
	for _, start := range starts {
		if err := walk.add(plumbing.NewHash(start)); err != nil {
			return err
		}
	}

	if len(walk.found) > 0 {
		repo.Pack, err = p.addPart(func(w io.Writer) error { return writePack(w, storage, walk.found) })
		if err != nil {
			return err
		}
	}
	p.manifest.Repositories = append(p.manifest.Repositories, repo)
	return nil
}

// earlierCommits returns the commits of a repository that the earlier bundle carried.
func (p *packer) earlierCommits(u api.RepoURL) []string {
	for _, repo := range slices.Backward(p.earlier.Repositories) {
		if other, err := api.ParseRepoURL(repo.URL); err == nil && other.Identity() == u.Identity() {
			return repo.Commits
		}
	}
	return nil
}

// storageFor returns a repository's objects, with its history if the bundle has refs to list that for.
func (p *packer) storageFor(
	ctx context.Context, from origin, repo bundle.Repository,
) (storer.EncodedObjectStorer, error) {
	// The listing by which the refs were resolved will do.
	var anyListing time.Time

	upstream := p.sources.upstream(from)
	if remote, ok := upstream.(*remoteRepo); ok && len(repo.Refs) > 0 {
		if err := remote.ensureHistory(ctx, anyListing); err != nil {
			return nil, err
		}
	}
	o, err := upstream.objectsWith(ctx, plumbing.NewHash(repo.Commits[0]), anyListing)
	if err != nil {
		return nil, err
	}
	return o.storage, nil
}

// intermediateCommits returns the history from a commit back to the earlier bundle,
// or nothing if that is long or does not lead there.
func intermediateCommits(storage storer.EncodedObjectStorer, commit string, earlier []string) []string {
	history := ancestors(storage, commit, earlier, maxAncestors)
	leadsThere := slices.ContainsFunc(earlier, func(old string) bool { return slices.Contains(history, old) })
	if !leadsThere || len(history) > maxIntermediateCommits {
		return nil
	}
	return history
}

// cutAfterOldest cuts a history after the oldest of some commits. The node may have any
// of them on this branch, as when one branch is fast-forwarded to another.
func cutAfterOldest(history, commits []string) []string {
	for i, commit := range slices.Backward(history) {
		if slices.Contains(commits, commit) {
			return history[:i+1]
		}
	}
	return history
}
