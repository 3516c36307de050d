package source

import (
	"context"
	"os"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// importedRepo is what bundles have brought of a repository, in front of the repository itself.
type importedRepo struct {
	upstream repository
	url      api.RepoURL
	imports  *imports
	entry    ledgerRepo
	// importOnly is set if upstream is not to be asked for its refs.
	importOnly bool
}

// repository returns a repository with whatever has been imported of it. With
// preferImport, an import answers for a remote that has not been reached since.
func (s *Sources) repository(from origin, preferImport bool) (repository, error) {
	l, err := s.imports.read()
	if err != nil {
		return nil, err
	}
	upstream := s.upstream(from)
	entry, isImported := l.Repositories[from.url.Identity()]
	if !isImported {
		return upstream, nil
	}

	repo := &importedRepo{upstream: upstream, url: from.url, imports: s.imports, entry: entry}
	if from.url.Local() {
		// A bundle of a local repository is for the nodes that cannot reach that folder.
		_, err := os.Stat(from.url.Path)
		repo.importOnly = err != nil
	} else {
		repo.importOnly = s.isOffline() || preferImport && !entry.Outdated
	}
	return repo, nil
}

func (r *importedRepo) refs(ctx context.Context, asked time.Time, prefixes []string) (refs, error) {
	if r.importOnly {
		return bundleRefs(r.entry.Refs), nil
	}

	all, err := r.upstream.refs(ctx, asked, prefixes)
	if err != nil {
		return nil, err
	}
	if !r.entry.Outdated {
		// The refs are good even if this fails, and the next listing tries again.
		_ = r.imports.markOutdated(r.url)
	}
	return all, nil
}

func (r *importedRepo) peel(t tip) (plumbing.Hash, error) { return r.upstream.peel(t) }

func (r *importedRepo) expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error) {
	found, err := r.imports.objectsOf(r.url).expand(prefix)
	if err != nil || !found.IsZero() || r.importOnly {
		return found, err
	}
	return r.upstream.expand(ctx, prefix, asked)
}

func (r *importedRepo) objectsWith(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error) {
	if held := r.imports.objectsOf(r.url); held.has(commit) {
		return held, nil
	}
	return r.upstream.objectsWith(ctx, commit, asked)
}

func (r *importedRepo) discard(damaged *objects) (bool, error) {
	if damaged == r.imports.objectsOf(r.url) {
		return false, r.imports.errDamaged()
	}
	if damaged.imported {
		// The packs have been replaced since, so they get another chance.
		return true, nil
	}
	return r.upstream.discard(damaged)
}
