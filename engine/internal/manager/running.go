package manager

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/upsync"
)

// running is the configuration in force, and what runs under it. A reload replaces it and
// never changes it, so whoever reads it takes no lock and cannot wait for a reload.
type running struct {
	settings api.Settings
	// settingsReplaced is closed when other settings come into force.
	settingsReplaced chan struct{}
	// objects is nil before the first reload.
	objects  *config.Objects
	problems api.Problems

	// apps and sets are by name, and canaries by id.
	apps     map[string]*reconciler.Reconciler
	sets     map[string]*appset.Set
	canaries map[string]*canary.Canary
	feeds    []*upsync.Feed
}

// update replaces what runs with a changed copy. reloading must be held.
func (m *Manager) update(change func(*running)) {
	next := *m.current.Load()
	change(&next)
	m.current.Store(&next)
}

// Settings returns those in force, and a channel that is closed when they are replaced.
func (m *Manager) Settings() (api.Settings, <-chan struct{}) {
	now := m.current.Load()
	return now.settings, now.settingsReplaced
}

// Counts says how many applications, sets and upsync feeds there are.
func (m *Manager) Counts() (apps, sets, feeds int) {
	now := m.current.Load()
	return len(now.apps), len(now.sets), len(now.feeds)
}

func (r *running) appNames() []string { return slices.Sorted(maps.Keys(r.apps)) }

func (r *running) allApps() []*reconciler.Reconciler {
	return slices.SortedFunc(maps.Values(r.apps), func(a, b *reconciler.Reconciler) int {
		return cmp.Compare(a.Name(), b.Name())
	})
}

// appsWhere lists the applications that pass a test.
func (r *running) appsWhere(test func(*reconciler.Reconciler) bool) []*reconciler.Reconciler {
	return slices.DeleteFunc(r.allApps(), func(app *reconciler.Reconciler) bool { return !test(app) })
}

// appsNamed leaves out the names that are not managed.
func (r *running) appsNamed(names []string) (apps []*reconciler.Reconciler) {
	for _, name := range names {
		if app := r.apps[name]; app != nil {
			apps = append(apps, app)
		}
	}
	return apps
}

func (r *running) childrenOf(set *appset.Set) []*reconciler.Reconciler {
	id := set.Config().ID()
	return r.appsWhere(func(app *reconciler.Reconciler) bool { return app.Config().App.Parent == id })
}

func (r *running) allSets() []*appset.Set { return slices.Collect(maps.Values(r.sets)) }

// setNamed returns the set that a command means, or nil. An application of that name goes first.
func (r *running) setNamed(name string) *appset.Set {
	if r.apps[name] != nil {
		return nil
	}
	return r.sets[api.SetName(name)]
}
