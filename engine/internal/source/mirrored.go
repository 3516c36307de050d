package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// mirrored is a repository across the network, and its mirror on this node.
type mirrored struct {
	url       api.RepoURL
	access    api.Access
	deadlines Deadlines
	offline   bool
	remote    remote
	// unusable is why there is no remote, as when its key is missing.
	unusable error
	listing  schedule.Shared[*listing]
	// refused spares the link a fetch that is over a limit again. mu guards it.
	refused refusal
	*guardedMirror
}

type refusal struct {
	object plumbing.Hash
	cause  error
}

var errOffline = advise("offline is set in reckon.yaml, and no bundle has brought this; import one that has it, or unset offline")

// guardedMirror outlives a change of credentials. mu lets one fetch run at a time.
type guardedMirror struct {
	mu     sync.Mutex
	mirror *mirror
}

type listing struct {
	refs    refs
	offered *capability.List
	// failed holds the commits that could not be fetched under this listing, so
	// that the applications which share it do not each wait out the same failure.
	failed map[plumbing.Hash]error
}

func (r *mirrored) list(ctx context.Context, asked time.Time) (*listing, error) {
	if r.offline {
		return nil, errOffline
	}
	progress.Report(ctx, "asking %s", r.url)
	l, _, err := r.listing.Get(ctx, schedule.After(asked), func(ctx context.Context) (l *listing, err error) {
		err = r.call(ctx, r.deadlines.List, func(ctx context.Context) error {
			advertised, err := r.remote.list(ctx)
			if err == nil {
				l = &listing{refsOf(advertised), advertised.Capabilities, map[plumbing.Hash]error{}}
			}
			return err
		})
		return l, err
	})
	return l, err
}

func (r *mirrored) call(ctx context.Context, deadline time.Duration, do func(context.Context) error) error {
	err := r.unusable
	if err == nil {
		err = within(ctx, deadline, r.deadlines.Silence, do)
	}
	if err != nil {
		return explain(err, r.url, r.access)
	}
	return nil
}

func (r *mirrored) refs(ctx context.Context, asked time.Time) (refs, error) {
	l, err := r.list(ctx, asked)
	if err != nil {
		return nil, err
	}
	return l.refs, nil
}

func (r *mirrored) peel(t tip) (plumbing.Hash, error) { return t.commit, nil }

func (r *mirrored) expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error) {
	if found, err := r.mirror.objects().expand(prefix); err == nil && !found.IsZero() {
		return found, nil
	}
	l, err := r.list(ctx, asked)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.fetchHistory(ctx, l); err != nil {
		return plumbing.ZeroHash, err
	}
	return r.mirror.objects().expand(prefix)
}

func (r *mirrored) obtain(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error) {
	if held := r.mirror.objects(); held.has(commit) {
		return held, nil
	}
	l, err := r.list(ctx, asked)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.failed[commit] == nil && !r.mirror.objects().has(commit) {
		if err := r.fetchCommit(ctx, l, commit); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			l.failed[commit] = err
		}
	}
	return r.mirror.objects(), l.failed[commit]
}

func (r *mirrored) discard(damaged *objects) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if damaged != r.mirror.objects() {
		// The mirror has changed since, so it gets another chance.
		return true, nil
	}
	return true, r.mirror.setAside()
}

func (r *mirrored) fetchCommit(ctx context.Context, l *listing, commit plumbing.Hash) error {
	object, advertised := l.refs.leadingTo(commit)
	if advertised {
		return r.fetchShallow(ctx, l, object, commit)
	}
	if l.offered.Supports(capability.AllowReachableSHA1InWant) && r.fetchShallow(ctx, l, commit, commit) == nil {
		return nil
	}
	if err := r.fetchHistory(ctx, l); err != nil {
		return err
	}
	if !r.mirror.objects().has(commit) {
		return fmt.Errorf("no branch or tag has the commit %s; check targetRevision, or push the commit", commit)
	}
	return nil
}

// fetchShallow gets a commit with its files, and the commits since the last
// fetch, which say who changed what. Older history stays on the server.
func (r *mirrored) fetchShallow(ctx context.Context, l *listing, object, commit plumbing.Hash) error {
	if r.mirror.tips.Fetches >= sweepEvery {
		// What it could not delete waits for the next, and damage shows when it is read.
		r.mirror.tips.Fetches, _ = 0, r.mirror.sweep()
	}
	w := want{objects: []plumbing.Hash{object}, depth: packp.DepthCommits(1)}
	w.have = slices.DeleteFunc(slices.Clone(r.mirror.tips.Shallow), func(h plumbing.Hash) bool { return !r.mirror.objects().has(h) })

	if len(w.have) > 0 && l.offered.Supports(capability.DeepenSince) {
		if last, err := r.mirror.objects().commit(w.have[0]); err == nil {
			since := w
			since.depth = packp.DepthSince(last.Committer.When)
			// The server refuses this if the commit is the older one, as after a rewind.
			if r.fetch(ctx, l, since) == nil && r.mirror.objects().has(commit) {
				r.mirror.noteShallow(commit)
				return nil
			}
		}
	}
	err := r.fetchOrRebuild(ctx, l, w, want{objects: w.objects, depth: w.depth})
	if err == nil {
		r.mirror.noteShallow(commit)
	}
	return err
}

// fetchHistory gets everything, for a commit that no ref names.
func (r *mirrored) fetchHistory(ctx context.Context, l *listing) error {
	published, deep := l.refs.published(), r.mirror.tips.Deep
	missing := slices.DeleteFunc(slices.Clone(published), func(h plumbing.Hash) bool { return slices.Contains(deep, h) })
	if len(missing) == 0 {
		return nil
	}
	err := r.fetchOrRebuild(ctx, l, want{objects: missing, have: deep}, want{objects: published})
	if err == nil {
		r.mirror.noteDeep(published)
	}
	return err
}

var errUnusablePack = errors.New("store what was fetched")

// fetchOrRebuild starts afresh with all if the mirror cannot take more, as when
// a power cut has emptied an index, or an object that the pack builds on.
func (r *mirrored) fetchOrRebuild(ctx context.Context, l *listing, more, all want) error {
	err := r.fetch(ctx, l, more)
	if !errors.Is(err, errUnusablePack) {
		return err
	}
	if err := r.mirror.setAside(); err != nil {
		return err
	}
	return r.fetch(ctx, l, all)
}

func (r *mirrored) fetch(ctx context.Context, l *listing, w want) error {
	if r.refused.object == w.objects[0] {
		return r.refused.cause
	}
	w.have = slices.Clone(w.have) // go-git sorts it.
	req, err := w.request(l.offered)
	if err != nil {
		return err
	}
	progress.Report(ctx, "fetching %s", r.url)
	defer os.Remove(r.mirror.spoolFile())
	err = r.call(ctx, r.deadlines.Fetch, func(ctx context.Context) error {
		return r.remote.upload(ctx, req, func(response io.Reader) error {
			return r.mirror.spool(ctx, r.url.String(), packOf(req, response))
		})
	})
	if err != nil {
		return err
	}
	err = r.mirror.absorb(w.thin())
	if _, refused := errors.AsType[advice](err); refused {
		r.refused = refusal{w.objects[0], err}
		return err
	} else if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EROFS) {
		// The mirror is not at fault.
		return errors.New("the state folder's disk is full or read-only; make room there")
	} else if err != nil {
		return fmt.Errorf("%w: %w; check the link and the state folder's disk", errUnusablePack, err)
	}
	return nil
}
