package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/disk"
)

// errUnusablePack means that a pack arrived whole, but the mirror could not take it.
var errUnusablePack = errors.New("store what was fetched")

// remoteRepo is a repository across the network, and its git mirror on this node.
// The methods whose names start with fetch need mirror.mu to be held.
type remoteRepo struct {
	origin
	deadlines Deadlines
	offline   bool
	mirror    *mirror
	fullDisk  *fullDisk
	client    gitClient
	// clientErr is why there is no client, as when its SSH key is missing.
	clientErr error
	// polled is the listing of the refs in use. complete is that of all refs, for the few questions that need it.
	polled, complete schedule.Shared[*listing]
	inUse            prefixesInUse

	// oversized is the object whose pack was last refused for being over a limit, and oversizedErr
	// the refusal. They keep the same pack from being downloaded at every poll. mirror.mu guards them.
	oversized    plumbing.Hash
	oversizedErr error
}

// everyRef stands where prefixes are asked for, and means that no ref is to be left out.
var everyRef []string

// listInUse returns a listing of the refs that are in use, after it has added some prefixes to those.
func (r *remoteRepo) listInUse(ctx context.Context, asked time.Time, prefixes ...string) (*listing, error) {
	if r.offline {
		return nil, errOffline
	}
	progress.Report(ctx, "asking %s", r.url)
	r.inUse.add(prefixes)
	added := time.Now()
	request := func(ctx context.Context) (*listing, error) { return r.requestListing(ctx, r.inUse.all()) }

	l, _, err := r.polled.Get(ctx, schedule.After(asked), request)
	// A listing that began before the prefixes were added lacks them. Any that begins later has them, so this ends.
	for err == nil && !l.covers(prefixes) {
		r.polled.ForgetIf(func(last *listing) bool { return !last.covers(prefixes) })
		l, _, err = r.polled.Get(ctx, schedule.Since{Asked: added, Oldest: asked}, request)
	}
	return l, err
}

// listAll returns a listing of every ref.
func (r *remoteRepo) listAll(ctx context.Context, asked time.Time) (*listing, error) {
	l, err := r.listInUse(ctx, asked)
	if err != nil || l.prefixes == nil {
		return l, err
	}
	request := func(ctx context.Context) (*listing, error) { return r.requestListing(ctx, everyRef) }
	// A failure is not kept, since asked may be long ago.
	l, _, err = r.complete.Get(ctx, schedule.Since{Asked: time.Now(), Oldest: asked}, request)
	return l, err
}

func (r *remoteRepo) requestListing(ctx context.Context, prefixes []string) (l *listing, err error) {
	err = r.call(ctx, r.deadlines.List, func(ctx context.Context) (err error) {
		l, err = r.client.list(ctx, prefixes)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.failed = map[plumbing.Hash]error{}
	return l, nil
}

// call uses the client under a deadline, and explains its error.
func (r *remoteRepo) call(ctx context.Context, deadline time.Duration, use func(context.Context) error) error {
	if r.clientErr != nil {
		return explain(r.clientErr, r.origin)
	}
	if err := r.deadlines.run(ctx, deadline, use); err != nil {
		return explain(err, r.origin)
	}
	return nil
}

func (r *remoteRepo) refs(ctx context.Context, asked time.Time, prefixes []string) (_ refs, err error) {
	var l *listing
	if prefixes == nil {
		l, err = r.listAll(ctx, asked)
	} else {
		l, err = r.listInUse(ctx, asked, prefixes...)
	}
	if err != nil {
		return nil, err
	}
	return l.refs, nil
}

// peel has nothing to do, since a server's listing has its tags peeled.
func (r *remoteRepo) peel(t tip) (plumbing.Hash, error) { return t.commit, nil }

func (r *remoteRepo) expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error) {
	if found, err := r.mirror.objects().expand(prefix); err == nil && !found.IsZero() {
		return found, nil
	}
	if err := r.ensureHistory(ctx, asked); err != nil {
		return plumbing.ZeroHash, err
	}
	return r.mirror.objects().expand(prefix)
}

// ensureHistory makes sure that the mirror has the history of every branch and tag.
func (r *remoteRepo) ensureHistory(ctx context.Context, asked time.Time) error {
	r.mirror.mu.Lock()
	defer r.mirror.mu.Unlock()
	return r.fetchHistory(ctx, asked)
}

func (r *remoteRepo) objectsWith(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error) {
	if held := r.mirror.objects(); held.has(commit) {
		return held, nil
	}
	l, err := r.listInUse(ctx, asked)
	if err != nil {
		return nil, err
	}

	r.mirror.mu.Lock()
	defer r.mirror.mu.Unlock()

	// Another application may have tried while this one waited for the lock.
	if err := l.failed[commit]; err != nil {
		return nil, err
	}
	if held := r.mirror.objects(); held.has(commit) {
		return held, nil
	}

	err = r.fetchCommit(ctx, l, commit, asked)
	if ctx.Err() != nil {
		// The caller gave up, which says nothing about the commit.
		return nil, context.Cause(ctx)
	}
	if err != nil {
		l.failed[commit] = err
		return nil, err
	}
	return r.mirror.objects(), nil
}

func (r *remoteRepo) discard(damaged *objects) (bool, error) {
	r.mirror.mu.Lock()
	defer r.mirror.mu.Unlock()

	if damaged != r.mirror.objects() {
		// The mirror has changed since, so it gets another chance.
		return true, nil
	}
	return true, r.mirror.setAside()
}

func (r *remoteRepo) fetchCommit(ctx context.Context, l *listing, commit plumbing.Hash, asked time.Time) error {
	if want, advertised := l.refs.leadingTo(commit); advertised {
		return r.fetchShallow(ctx, l, want, commit)
	}

	// A server may refuse a commit in spite of this capability. The full history is the fallback.
	if l.supports(capability.AllowReachableSHA1InWant) {
		if err := r.fetchShallow(ctx, l, commit, commit); err == nil {
			return nil
		}
	}

	if err := r.fetchHistory(ctx, asked); err != nil {
		return err
	}
	if !r.mirror.objects().has(commit) {
		return noSuchRevisionf("no branch or tag has the commit %s; check targetRevision, or push the commit", commit)
	}
	return nil
}

// fetchShallow gets a commit with its files, and the commits since the last fetch, which say
// who changed what. Older history stays on the server. want is the commit, or a tag of it.
func (r *remoteRepo) fetchShallow(ctx context.Context, l *listing, want, commit plumbing.Hash) error {
	r.mirror.sweepIfDue()

	fromScratch := fetchSpec{wants: []plumbing.Hash{want}, depth: packp.DepthCommits(1)}
	incremental := fromScratch
	incremental.haves = r.mirror.presentShallowTips()

	if !r.fetchSinceLast(ctx, l, incremental, commit) {
		if err := r.fetchOrRebuild(ctx, l, incremental, fromScratch); err != nil {
			return err
		}
	}
	r.mirror.addShallowTip(commit)
	return nil
}

// fetchSinceLast asks for the commits since the last one fetched, and reports whether that brought the commit.
// It does not if the commit is the older one, as after a force push. The caller then fetches it alone.
func (r *remoteRepo) fetchSinceLast(ctx context.Context, l *listing, spec fetchSpec, commit plumbing.Hash) bool {
	if len(spec.haves) == 0 || !l.supports(capability.DeepenSince) {
		return false
	}
	last, err := r.mirror.objects().commit(spec.haves[0])
	if err != nil {
		return false
	}

	spec.depth = packp.DepthSince(last.Committer.When)
	err = r.fetch(ctx, l, spec)
	return err == nil && r.mirror.objects().has(commit)
}

// fetchHistory gets all branches and tags with their history, for a commit that no ref names.
func (r *remoteRepo) fetchHistory(ctx context.Context, asked time.Time) error {
	l, err := r.listAll(ctx, asked)
	if err != nil {
		return err
	}
	published := l.refs.published()
	deep := r.mirror.tips.Deep
	missing := slices.DeleteFunc(slices.Clone(published), func(h plumbing.Hash) bool {
		return slices.Contains(deep, h)
	})
	if len(missing) == 0 {
		return nil
	}

	incremental := fetchSpec{wants: missing, haves: deep}
	if err := r.fetchOrRebuild(ctx, l, incremental, fetchSpec{wants: published}); err != nil {
		return err
	}
	r.mirror.setDeepTips(published)
	return nil
}

// fetchOrRebuild starts an empty mirror if the present one cannot take the incremental fetch,
// as when a power cut has emptied an index, or an object that the pack builds on.
func (r *remoteRepo) fetchOrRebuild(ctx context.Context, l *listing, incremental, fromScratch fetchSpec) error {
	err := r.fetch(ctx, l, incremental)
	if !errors.Is(err, errUnusablePack) {
		return err
	}
	if err := r.mirror.setAside(); err != nil {
		return err
	}
	return r.fetch(ctx, l, fromScratch)
}

func (r *remoteRepo) fetch(ctx context.Context, l *listing, spec fetchSpec) error {
	if r.oversizedErr != nil && r.oversized == spec.wants[0] {
		return r.oversizedErr
	}
	return r.fullDisk.try(r.mirror.dir, spec.wants[0].String(), func() error { return r.fetchAndStore(ctx, l, spec) })
}

func (r *remoteRepo) fetchAndStore(ctx context.Context, l *listing, spec fetchSpec) error {
	progress.Report(ctx, "fetching %s", r.url)
	defer os.Remove(r.mirror.spoolFile())
	err := r.call(ctx, r.deadlines.Fetch, func(ctx context.Context) error {
		spool := func(pack io.Reader) error { return r.mirror.spool(ctx, r.url.String(), pack) }
		return l.fetch(ctx, r.client, spec, spool)
	})
	if err != nil {
		return err
	}

	err = r.mirror.storeSpooled(spec.thin())
	switch {
	case err == nil:
		return nil
	case isExplained(err):
		r.oversized = spec.wants[0]
		r.oversizedErr = err
		return err
	case disk.IsFull(err):
		// The mirror is not at fault, so it must not be set aside.
		return errDiskFull
	default:
		return fmt.Errorf("%w: %w; check the link and the state folder's disk", errUnusablePack, err)
	}
}
