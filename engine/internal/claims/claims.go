// Package claims knows which application wants which object, as of which revision.
//
// Every application and set publishes a claim each time that it loads. Before one of them
// prunes, Gather brings the claims of the others up to the same commit, children that the
// commit creates included. That is the proof that an object has been dropped and not moved.
//
// This package finds out who wants an object, or may. What follows from that is decided in plan.
package claims

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Cluster identifies a target. Two targets may lead to one cluster, and then have one UID.
type Cluster interface {
	Name() string
	UID() string
}

// Claimant is an application or a set, under one definition. It is never changed, only replaced.
type Claimant struct {
	ID string
	// Parent made it, and Digest identifies the definition that Parent gave it. Both are empty for one from conf.d.
	Parent, Digest string
	Sources        []api.SourceRef
	// Cluster is nil for one that could run anywhere.
	Cluster   Cluster
	Automated bool
	// Removed is set once its parent has pruned it, after which it wants nothing.
	Removed bool

	// Ask loads it, with listings begun at or after a time. That does not make it sync.
	Ask func(ctx context.Context, asked time.Time) Claim
	// Poll has it load and sync as at its next poll, if it is on a schedule. It may be nil, and must not block.
	Poll func()
	// Guess says what it may want while Ask fails.
	Guess func(ctx context.Context, change desired.Change) desired.Guess
}

// Claim is what a claimant wants, or why it cannot say.
type Claim struct {
	AskedAt time.Time
	// Sequence orders the claims of one claimant.
	Sequence int64
	// Revisions holds the revision of each ref that it follows, by SourceRef.Follows.
	Revisions map[string]string
	// Volatile is set if the claim rests on more than Revisions.
	Volatile bool
	// Manifests is nil for a set.
	Manifests *desired.Manifests
	Children  []Child
	Err       error
}

// Child is an application or a set that a claimant wants to exist.
type Child struct {
	ID, Digest string
	// Preview returns it as a claimant, for as long as it does not exist with this definition.
	// The result is nil if the definition has no usable name.
	Preview func() (*Claimant, error)
}

// entry is a claimant with what it has said.
type entry struct {
	claimant *Claimant
	// claim is the last without an error. It is current if it was made under this definition.
	claim   Claim
	current bool
	// failed is set while the last answer, which was asked for at failedAt, is an error.
	failed   bool
	failedAt time.Time
	sequence int64
	// preview is set for a child that does not exist yet.
	preview bool
}

// take notes an answer, and reports whether it says anything new.
func (e *entry) take(claim Claim) (changed bool) {
	if claim.Sequence < e.sequence {
		return false
	}
	e.sequence = claim.Sequence
	changed = e.failed != (claim.Err != nil)
	e.failed = claim.Err != nil
	if e.failed {
		e.failedAt = later(e.failedAt, claim.AskedAt)
		return changed
	}

	changed = changed || !e.current || !sameWants(e.claim, claim)
	if e.current {
		// A later load never sees an earlier listing.
		claim.AskedAt = later(e.claim.AskedAt, claim.AskedAt)
	}
	e.claim, e.current = claim, true
	return changed
}

func sameWants(a, b Claim) bool {
	bothRendered := a.Manifests != nil && b.Manifests != nil
	sameRender := a.Manifests == b.Manifests || bothRendered && a.Manifests.ID == b.Manifests.ID
	sameChildren := slices.EqualFunc(a.Children, b.Children, func(x, y Child) bool { return x.Digest == y.Digest })
	return sameRender && sameChildren && maps.Equal(a.Revisions, b.Revisions)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// claimOn is the entry's interest in an object of the asker's.
func (e entry) claimOn(asker *Claimant, key model.ResourceKey) plan.Claim {
	c := e.claimant
	switch {
	case c.Removed || !meet(c, asker, key) || !e.claim.Manifests.Wants(key):
		return plan.Claim{}
	case e.preview:
		return plan.Claim{App: c.ID, Kind: plan.Expected}
	case c.Automated && c.ID != asker.ID:
		return plan.Claim{App: c.ID, Kind: plan.HandOver}
	}
	return plan.Claim{App: c.ID, Kind: plan.Wanted}
}

// meet reports whether a key means the same object to two claimants.
func meet(a, b *Claimant, key model.ResourceKey) bool { return key.IsChild() || sameCluster(a, b) }

func sameCluster(a, b *Claimant) bool {
	if a.Cluster == nil || b.Cluster == nil {
		return true
	}
	return a.Cluster.Name() == b.Cluster.Name() || a.Cluster.UID() != "" && a.Cluster.UID() == b.Cluster.UID()
}

// Registry holds the last claim of every managed application and set. It is safe for concurrent use.
type Registry struct {
	mu      sync.Mutex
	entries map[string]*entry
	// version moves whenever a claim does.
	version  int64
	watchers map[string]func()
}

// NewRegistry returns an empty registry.
func NewRegistry() *Registry {
	return &Registry{entries: map[string]*entry{}, watchers: map[string]func(){}}
}

// Register adds a claimant, or gives it a new definition. What it wanted before still
// counts until it has loaded again. cached is that, for one that this process has not seen yet.
func (r *Registry) Register(c *Claimant, cached Claim) {
	r.update(func() bool {
		e := &entry{claimant: c, claim: cached}
		if old := r.entries[c.ID]; old != nil {
			e.claim = old.claim
		}
		r.entries[c.ID] = e
		return true
	})
}

// Unregister forgets one that is no longer managed.
func (r *Registry) Unregister(id string) {
	r.update(func() bool {
		delete(r.entries, id)
		delete(r.watchers, id)
		return true
	})
}

// Publish notes what a claimant has found in a load. It counts only if the claimant is still the registered one.
func (r *Registry) Publish(c *Claimant, claim Claim) {
	r.update(func() bool {
		e := r.entries[c.ID]
		return e != nil && e.claimant == c && e.take(claim)
	})
}

func (r *Registry) update(change func() (changed bool)) {
	r.mu.Lock()
	var watchers []func()
	if change() {
		r.version++
		watchers = slices.Collect(maps.Values(r.watchers))
	}
	r.mu.Unlock()

	for _, notify := range watchers {
		notify()
	}
}

// Watch has notify called after each change of a claim, until it is replaced by nil. It must not block.
func (r *Registry) Watch(id string, notify func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if notify == nil {
		delete(r.watchers, id)
	} else {
		r.watchers[id] = notify
	}
}

// Notify calls one claimant's watcher, if it has one.
func (r *Registry) Notify(id string) {
	r.mu.Lock()
	notify := r.watchers[id]
	r.mu.Unlock()
	if notify != nil {
		notify()
	}
}

// Poll asks an application not to wait for its schedule.
func (r *Registry) Poll(id string) {
	r.mu.Lock()
	e := r.entries[id]
	r.mu.Unlock()
	if e != nil && e.claimant.Poll != nil {
		e.claimant.Poll()
	}
}

// Version moves whenever a claim does.
func (r *Registry) Version() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version
}

// ClaimOn returns the surest claim that another application is known to have on an object of the asker's.
func (r *Registry) ClaimOn(asker *Claimant, key model.ResourceKey) (surest plan.Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.claimant.ID != asker.ID {
			surest = surest.Stronger(e.claimOn(asker, key))
		}
	}
	return surest
}

// WantedBesides reports whether an object of a child of the asker's is known to be wanted by any but that child.
func (r *Registry) WantedBesides(child string, asker *Claimant, key model.ResourceKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.wantsBesides(child, asker, key) {
			return true
		}
	}
	return false
}

func (e entry) wantsBesides(child string, asker *Claimant, key model.ResourceKey) bool {
	return e.claimant.ID != child && e.claimOn(asker, key).Kind != plan.Unclaimed
}

// Wants reports whether the named application is known to want an object that the asker wants too.
func (r *Registry) Wants(id string, asker *Claimant, key model.ResourceKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[id]
	return e != nil && e.claimOn(asker, key).Kind != plan.Unclaimed
}

// snapshot returns a copy of the entries, in the order of their ids.
func (r *Registry) snapshot() []entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := make([]entry, 0, len(r.entries))
	for _, id := range slices.Sorted(maps.Keys(r.entries)) {
		entries = append(entries, *r.entries[id])
	}
	return entries
}
