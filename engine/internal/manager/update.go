package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store/model"
)

// The functions here make what runs match the definitions. reloading must be held.

func (m *Manager) reconcilerDependencies() reconciler.Dependencies {
	return reconciler.Dependencies{
		Store: m.store, Pipeline: m.pipeline, Claims: m.claims, Children: m.children, Targets: m.targets,
		Metrics: m.metrics, Activity: &m.activity, Log: m.log, Logs: m.logs(), Images: m.images,
		Lanes: &m.lanes, NodeConditions: m.conditions.all,
		Preview: m.preview, RefreshChildren: m.refreshDescendants, BackUpSoon: m.backUpSoon,
		StatusChanged: func() { schedule.Signal(m.statusChanged) },
	}
}

func (m *Manager) updateApps(ctx context.Context, configs []*api.AppConfig, changed *changes) error {
	apps := map[string]*reconciler.Reconciler{}
	maps.Copy(apps, m.current.Load().apps)
	defer m.update(func(r *running) { r.apps = apps })

	moved, err := m.stopApps(ctx, apps, configs)
	if err != nil {
		return err
	}
	names := []string{}
	for _, c := range configs {
		names = append(names, c.App.Name)
	}
	if err := storeIfChanged(&m.stored.apps, names, m.store.SetManaged); err != nil {
		return err
	}

	for _, c := range configs {
		if apps[c.App.Name] != nil {
			continue
		}
		app, err := reconciler.Start(ctx, m.reconcilerDependencies(), c, m.targets.Cluster(c.Target))
		if err != nil {
			return err
		}
		apps[app.Name()] = app
		changed.apps = append(changed.apps, app)
		if slices.Contains(moved, app.Name()) {
			changed.moved = append(changed.moved, app)
		}
	}

	// Only now, so that one which is told to remove its objects sees who may want them.
	for _, c := range configs {
		if app := apps[c.App.Name]; !reflect.DeepEqual(app.Config(), c) {
			app.Configure(c)
			changed.apps = append(changed.apps, app)
		}
	}
	return nil
}

// stopApps stops the applications that are no longer defined, or have another
// target, and deletes them from apps. It names those that have moved.
func (m *Manager) stopApps(
	ctx context.Context, apps map[string]*reconciler.Reconciler, configs []*api.AppConfig,
) (moved []string, err error) {
	undefined := maps.Clone(apps)
	var moving []*reconciler.Reconciler
	for _, c := range configs {
		name := c.App.Name
		delete(undefined, name)
		if app := apps[name]; app != nil && !sameTarget(app.Config(), c) {
			moving, moved = append(moving, app), append(moved, name)
			delete(apps, name)
		}
	}

	// A sync on a target that has been left is not worth waiting for. The claims of one that moves stay.
	err = errors.Join(
		stopReconcilers(ctx, moving, 0),
		stopReconcilers(ctx, slices.Collect(maps.Values(undefined)), stopGrace),
	)
	for name, app := range undefined {
		app.Forget()
		delete(apps, name)
		m.log.Info("no longer managed", "app", name)
		if app.Config().Removal == nil {
			m.departures[name] = time.Now()
		}
		m.collectSoon()
	}
	return moved, err
}

// sameTarget also compares why an application has none, since that is the error of its every comparison.
func sameTarget(a, b *api.AppConfig) bool {
	return a.Target == b.Target && (a.Target != "" || a.Unplaced == b.Unplaced)
}

// stopReconcilers gives the running syncs some time to end.
func stopReconcilers(ctx context.Context, apps []*reconciler.Reconciler, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	return forEach(apps, func(app *reconciler.Reconciler) error { return app.Stop(ctx) })
}

// forEach works on all applications at once, so that a slow one holds up no other.
func forEach(apps []*reconciler.Reconciler, do func(*reconciler.Reconciler) error) error {
	errs := make([]error, len(apps))
	var all sync.WaitGroup
	for i, app := range apps {
		all.Go(func() {
			if err := do(app); err != nil {
				errs[i] = fmt.Errorf("%s: %w", app.Name(), err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// storeIfChanged writes a list, which is not nil, unless the store is known to have it.
func storeIfChanged[T comparable](stored *[]T, now []T, write func([]T) error) error {
	if *stored != nil && slices.Equal(*stored, now) {
		return nil
	}
	if err := write(now); err != nil {
		return err
	}
	*stored = now
	return nil
}

func (m *Manager) setDependencies() appset.Dependencies {
	return appset.Dependencies{
		Store: m.store, Pipeline: m.pipeline, Home: m.targets.Home(), Children: m.children,
		Claims: m.claims, Preview: m.preview, Activity: &m.activity, Log: m.log,
		Refresh: func(ctx context.Context, names []string, req schedule.Request) {
			// Each logs its own failure.
			_ = refreshApps(ctx, m.current.Load().appsNamed(names), req)
		},
		Granted: func(names []string) { m.oneShot.Load().runApps(m.current.Load().appsNamed(names)) },
	}
}

func (m *Manager) updateSets(ctx context.Context, configs []*appset.Config, changed *changes) error {
	names := []string{}
	for _, c := range configs {
		names = append(names, c.Name())
	}
	slices.Sort(names)
	if err := storeIfChanged(&m.stored.sets, names, m.store.SetManagedSets); err != nil {
		return err
	}

	sets := map[string]*appset.Set{}
	defer m.update(func(r *running) { r.sets = sets })
	for name, set := range m.current.Load().sets {
		if slices.Contains(names, name) {
			sets[name] = set
			continue
		}
		set.Stop()
		set.Forget()
		m.log.Info("no longer managed", "appset", name)
	}

	for _, c := range configs {
		switch set := sets[c.Name()]; {
		case set == nil:
			set, err := appset.New(ctx, m.setDependencies(), c)
			if err != nil {
				return err
			}
			sets[c.Name()] = set
			changed.sets = append(changed.sets, set)
		case !reflect.DeepEqual(set.Config(), c):
			set.Configure(c)
			changed.sets = append(changed.sets, set)
		}
	}
	return nil
}

func (m *Manager) updateCanaries(ctx context.Context, configs []*canary.Config) error {
	before := m.current.Load().canaries
	markWorkloadConflicts(configs, before)

	canaries := map[string]*canary.Canary{}
	defer m.update(func(r *running) { r.canaries = canaries })
	for id, c := range before {
		if slices.ContainsFunc(configs, func(config *canary.Config) bool { return config.ID == id }) {
			canaries[id] = c
			continue
		}
		c.Stop()
		c.Forget()
	}

	deps := canary.Dependencies{
		Store: m.store, Children: m.children, Key: m.pipeline.Key, Log: m.log, Dir: m.dir.Private("canaries"),
	}
	keys := []model.CanaryKey{}
	for _, config := range configs {
		keys = append(keys, config.Key())
		switch c := canaries[config.ID]; {
		case c == nil:
			c, err := canary.New(ctx, deps, config)
			if err != nil {
				return err
			}
			canaries[config.ID] = c
		case !reflect.DeepEqual(c.Config(), config):
			c.Configure(config)
		}
	}
	return storeIfChanged(&m.stored.canaries, keys, m.store.SetManagedCanaries)
}

// markWorkloadConflicts marks the canaries whose workload is another's.
// One that runs goes ahead, and of two new ones the first.
func markWorkloadConflicts(configs []*canary.Config, running map[string]*canary.Canary) {
	for _, c := range configs {
		for _, other := range configs {
			sameWorkload := other != c && other.Target == c.Target && other.Canary.Target() == c.Canary.Target()
			otherRuns := running[other.ID] != nil && running[other.ID].Config().Rival == ""
			if sameWorkload && (otherRuns || other.ID < c.ID) {
				c.Rival, c.RivalRemoved = other.Canary.Name, other.Removed
			}
		}
	}
}

// removeTargets removes those that nothing runs on any more.
func (m *Manager) removeTargets(undefined []*targets.Target) (err error) {
	if len(undefined) == 0 {
		return nil
	}
	for _, t := range undefined {
		t.Stop()
		err = errors.Join(err, m.targets.Remove(t))
	}
	for _, app := range m.current.Load().appsWhere((*reconciler.Reconciler).HasCleanups) {
		app.RereadCleanups()
	}
	return err
}
