package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// maxRefLength is far above the name of any real branch or tag.
const maxRefLength = 1024

// Query is a request for a source's revision.
type Query struct {
	api.SourceRef
	// Asked is when it was put. Any listing of refs that began since then is new enough.
	Asked time.Time
	// Imported lets a bundle answer for a remote that has not been reached since the import.
	Imported bool
	// PinnedBySigned is set if a signed commit names this one by its full SHA, which then needs no signature.
	PinnedBySigned bool
}

// Resolve returns the commit that a source's targetRevision means at present, if it is
// signed as the node demands. A full SHA means itself, and needs no network.
func (s *Sources) Resolve(ctx context.Context, q Query) (string, error) {
	from := s.originOf(q.RepoURL)
	noteReads(ctx, mirrorRead(q.RepoURL))
	ref, found, err := s.resolveVerified(ctx, from, q)
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", q.RepoURL, err)
	}

	if remote, ok := s.upstream(from).(*remoteRepo); ok {
		remote.mirror.markUsed(q.TagPrefix+"\x00"+q.TargetRevision, found)
	}
	noteReads(ctx, commitRead(q.RepoURL.Identity(), found.commit.String()))
	s.usage.addCommit(from, found.commit)
	if ref != "" {
		s.usage.addRef(from, ref, found)
	}
	return found.commit.String(), nil
}

func (s *Sources) resolveVerified(ctx context.Context, from origin, q Query) (ref string, found tip, err error) {
	repo, err := s.repository(from, q.Imported)
	if err != nil {
		return "", tip{}, err
	}
	ref, found, err = resolveRevision(ctx, repo, q)
	if err != nil {
		return "", tip{}, err
	}

	if err := s.verifySigners(ctx, repo, ref, found, q); err != nil {
		return "", tip{}, err
	}
	if q.PinnedBySigned && fullSHA.MatchString(q.TargetRevision) {
		return ref, found, nil
	}
	return ref, found, s.verify(ctx, repo, s.nodeSigners(), ref, found.object, q.Asked)
}

// resolveRevision returns no ref if the revision is a SHA. A ref wins over a short SHA that looks the same.
func resolveRevision(ctx context.Context, repo repository, q Query) (ref string, found tip, err error) {
	if fullSHA.MatchString(q.TargetRevision) {
		return "", tipAt(plumbing.NewHash(q.TargetRevision)), nil
	}

	// The names go into a request that all of the repository's applications share, so one must not spoil it.
	if len(q.TagPrefix)+len(q.TargetRevision) > maxRefLength {
		return "", tip{}, fmt.Errorf("targetRevision is over %d bytes long; give a branch, tag or commit", maxRefLength)
	}

	all, err := refsFor(ctx, repo, q)
	if err != nil {
		return "", tip{}, err
	}
	ref, found, noRef := all.pick(q.TargetRevision, q.TagPrefix)
	if noRef == nil {
		found.commit, err = repo.peel(found)
		return ref, found, err
	}
	if !shortSHA.MatchString(q.TargetRevision) {
		return "", tip{}, withHint(ctx, repo, q, noRef)
	}

	commit, err := repo.expand(ctx, q.TargetRevision, q.Asked)
	if err != nil {
		return "", tip{}, err
	}
	if commit.IsZero() {
		return "", tip{}, noRef
	}
	return "", tipAt(commit), nil
}

// refsFor lists the refs that a targetRevision may mean. It asks for the tags of a range only if no ref has that name.
func refsFor(ctx context.Context, repo repository, q Query) (refs, error) {
	all, err := repo.refs(ctx, q.Asked, exactNames(q.TargetRevision, q.TagPrefix))
	versions := strings.TrimPrefix(q.TargetRevision, q.TagPrefix)
	if _, isName := all.exact(q.TargetRevision, q.TagPrefix); err != nil || isName {
		return all, err
	}
	if _, isRange := parseRange(versions); !isRange {
		return all, nil
	}
	return repo.refs(ctx, q.Asked, rangePrefixes(versions, q.TagPrefix))
}

// withHint improves the error about a missing ref with the names of all the others. Those may be an hour old, so that
// a mistyped branch does not cost a whole listing at every poll.
func withHint(ctx context.Context, repo repository, q Query, noRef error) error {
	all, err := repo.refs(ctx, q.Asked.Add(-time.Hour), everyRef)
	switch {
	case errors.Is(err, errEmptyRepository):
		return err
	case err != nil:
		return fmt.Errorf("%w (the other refs could not be listed: %w)", noRef, err)
	}
	_, _, err = all.pick(q.TargetRevision, q.TagPrefix)
	return cmp.Or(err, noRef)
}
