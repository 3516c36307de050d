package app

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Roster is the applications that are being managed. The zero value is empty.
type Roster struct {
	mu   sync.RWMutex
	apps map[string]*App
}

// Add puts an application on the roster.
func (r *Roster) Add(a *App) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.apps == nil {
		r.apps = map[string]*App{}
	}
	r.apps[a.name] = a
}

// Remove takes an application off the roster.
func (r *Roster) Remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.apps, name)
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

func (r *Roster) wants(name string, key model.ResourceKey) bool {
	a := r.Get(name)
	return a != nil && a.loader.latest.Load().wants(key)
}

// claimant names an application other than self that wants an object.
func (r *Roster) claimant(self string, key model.ResourceKey) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, a := range r.apps {
		if name != self && a.loader.latest.Load().wants(key) {
			return name
		}
	}
	return ""
}

// catchUp renders the other applications of self's repository at the listing
// that self has just seen. One commit can move an object between two of them,
// and their own schedules may not have shown it to them yet.
func (r *Roster) catchUp(ctx context.Context, self *App, asked time.Time) {
	repository := self.Config().Spec.Source.RepoURL.Identity()
	for _, a := range r.All() {
		if config := a.Config(); a != self && config.Problems.Err() == nil && config.Spec.Source.RepoURL.Identity() == repository {
			// A failure is that application's own to report.
			a.loader.load(ctx, config, schedule.Request{Level: model.Latest, At: asked})
		}
	}
}
