package claims

import (
	"maps"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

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
