package app

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Roster is the applications that are being managed.
type Roster struct {
	mu   sync.RWMutex
	apps map[string]*App
	family
}

// NewRoster returns an empty roster.
func NewRoster() *Roster {
	return &Roster{apps: map[string]*App{}, family: family{
		standings: map[string]*rollout.Child{}, grants: map[string]Grant{}, stirs: map[string]func(bool){},
		listeners: map[string]func(old, now *rollout.Child){},
	}}
}

// Add puts an application on the roster.
func (r *Roster) Add(a *App) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.apps[a.name] = a
	// How it stood on another target says nothing of this one.
	delete(r.standings, a.name)
}

// Remove takes an application off the roster.
func (r *Roster) Remove(a *App) {
	r.mu.Lock()
	listener := r.listeners[a.Config().Parent]
	delete(r.apps, a.name)
	delete(r.standings, a.name)
	delete(r.grants, a.name)
	r.mu.Unlock()
	if listener != nil {
		listener(&rollout.Child{}, nil)
	}
}

// Get returns the named application, or nil.
func (r *Roster) Get(name string) *App {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.apps[name]
}

// Names lists the applications in order.
func (r *Roster) Names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.apps))
}

// All returns the applications in the order of their names.
func (r *Roster) All() (apps []*App) {
	for _, name := range r.Names() {
		if a := r.Get(name); a != nil {
			apps = append(apps, a)
		}
	}
	return apps
}

func (r *Roster) size() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.apps)
}

// Wake tells the named application that one of its children has changed.
func (r *Roster) Wake(name string) {
	if a := r.Get(name); a != nil {
		a.alert()
	}
}

// Compared reports whether this process has compared any child of the named application.
func (r *Roster) Compared(children *Children, parent string) bool {
	return slices.ContainsFunc(children.Of(parent), func(c Child) bool { return r.Standing(c.Name) != nil })
}

// meets reports whether a key means the same object to two applications.
func (a *App) meets(other *App, key model.ResourceKey) bool {
	return key.IsChild() || a.Target == other.Target || a.Target.UID() != "" && a.Target.UID() == other.Target.UID()
}

func (r *Roster) wants(name string, self *App, key model.ResourceKey) bool {
	a := r.Get(name)
	return a != nil && a.meets(self, key) && a.Config().Leaving == nil && a.loader.latest.Load().wants(key)
}

// claim is another application's wish for an object.
type claim struct {
	app string
	// imminent is set when automation will take the object over. doubtful is set
	// when the application does not render, and its changed files name the object.
	imminent, doubtful bool
}

// keeps says why the claim stops a prune, or returns "".
func (c claim) keeps(consent plan.Consent) string {
	switch {
	case c.imminent:
		return "handed over to the application " + c.app
	case c.app == "" || consent == plan.Forced:
		return ""
	case c.doubtful:
		return "kept, since it may have moved to the application " + c.app + ", which does not render; mend that, or run 'reckon sync --prune --force'"
	}
	return "kept, since the application " + c.app + " wants it; sync that one, or run 'reckon sync --prune --force'"
}

// claim finds an application other than self that wants an object.
func (r *Roster) claim(self *App, key model.ResourceKey) (found claim) {
	for _, a := range r.All() {
		switch wants := a.loader.latest.Load().wants(key); {
		case a.name == self.name, a.Config().Leaving != nil, !a.meets(self, key):
		case wants && a.Config().Sync.Automated:
			return claim{app: a.name, imminent: true}
		case wants, a.loader.mentions.Load().Name(key):
			found = claim{app: a.name, doubtful: !wants}
		}
	}
	return found
}

// catchUp renders the other applications of self's repository at the listing
// that self has just seen. One commit can move an object between two of them,
// and their own schedules may not have shown it to them yet.
func (r *Roster) catchUp(ctx context.Context, self *App, asked time.Time) {
	for _, a := range r.All() {
		if config := a.Config(); a != self && a.Target == self.Target && config.Problems.Err() == nil && config.sharesRepository(self.Config()) {
			// A failure is that application's own to report.
			a.loader.load(ctx, config, schedule.Request{Level: model.Latest, At: asked})
		}
	}
}

func (c *Config) sharesRepository(other *Config) bool {
	return slices.ContainsFunc(c.Sources, func(own api.SourceRef) bool {
		return slices.ContainsFunc(other.Sources, func(theirs api.SourceRef) bool { return own.RepoURL.Identity() == theirs.RepoURL.Identity() })
	})
}

// meetNewcomers renders the applications that never have, since one may be self
// under a new name. It says why self's objects must wait, or returns "".
func (r *Roster) meetNewcomers(ctx context.Context, self *App, asked time.Time) string {
	for _, a := range r.All() {
		config := a.Config()
		if config.Leaving != nil || config.Problems.Err() != nil || config.Target != nil && a.Target != self.Target || a.loader.latest.Load() != nil {
			continue
		}
		result := a.loader.load(ctx, config, schedule.Request{Level: model.Latest, At: asked})
		if result.err != nil && a.loader.mentions.Load() == nil && config.sharesRepository(self.Config()) {
			return "the new application " + a.name + " may want them, and cannot be loaded"
		}
	}
	return ""
}
