package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store/model"
)

// probeAllTargets takes every target's heartbeat, and moves what that calls for.
func (m *Manager) probeAllTargets(ctx context.Context, asked time.Time) error {
	if err := targets.Probe(ctx, m.targets.All(), asked); err != nil {
		return err
	}
	return m.Reload(ctx)
}

// probeTargetsOf takes the heartbeats that no daemon has taken. It
// waits for no target that cannot matter to some applications.
func (m *Manager) probeTargetsOf(ctx context.Context, apps []*reconciler.Reconciler) error {
	apps = slices.DeleteFunc(apps, func(app *reconciler.Reconciler) bool {
		return app.Config().App.Placement == nil && !app.HasCleanups()
	})
	if m.isDaemon() || len(apps) == 0 {
		return nil
	}

	theirs := slices.DeleteFunc(m.targets.All(), func(t *targets.Target) bool {
		return !slices.ContainsFunc(apps, func(app *reconciler.Reconciler) bool {
			return app.Target() == t.Cluster || app.HasCleanups()
		})
	})
	if err := errors.Join(targets.Probe(ctx, theirs, m.openedAt), m.Reload(ctx)); err != nil {
		return err
	}
	for _, before := range apps {
		if app := m.current.Load().apps[before.Name()]; app != nil && app.Config().Unplaced != "" {
			return m.probeAllTargets(ctx, m.openedAt)
		}
	}
	return nil
}

func (m *Manager) pollFeeds(ctx context.Context, asked time.Time) error {
	var all errgroup.Group
	for _, feed := range m.current.Load().feeds {
		all.Go(func() error { return feed.Poll(ctx, asked) })
	}
	return all.Wait()
}

// findTarget reloads, and returns the target that a command names.
func (m *Manager) findTarget(ctx context.Context, name string) (*targets.Target, error) {
	if err := m.Reload(ctx); err != nil {
		return nil, err
	}
	m.reloading.Lock()
	defer m.reloading.Unlock()
	defined := m.current.Load().objects.Targets
	if t := defined.Get(name); t != nil {
		return m.targets.Get(t.ID), nil
	}
	return nil, defined.NoSuch(name)
}

// Cordon keeps placed applications from a target, moves them off it, or ends that.
func (m *Manager) Cordon(ctx context.Context, r control.Cordon) ([]model.Target, error) {
	defer m.backUpSoon()
	t, err := m.findTarget(ctx, r.Target)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]model.Cordon{model.Uncordoned, model.Cordoned, model.Drained}, r.Cordon) {
		return nil, fmt.Errorf("%q is not known; choose from cordoned and drained, or leave it empty", r.Cordon)
	}
	if err := t.Cordon(r.Cordon); err != nil {
		return nil, err
	}
	if err := errors.Join(m.probeTargetsOf(ctx, m.current.Load().allApps()), m.Reload(ctx)); err != nil {
		return nil, err
	}
	all, err := m.store.Targets(ctx)
	return slices.DeleteFunc(all, func(other model.Target) bool { return other.Name != t.Name() }), err
}

// Accept binds a target to the cluster that its kubeconfig now leads to.
func (m *Manager) Accept(ctx context.Context, r control.Accept) (changed bool, err error) {
	defer m.backUpSoon()
	t, err := m.findTarget(ctx, r.Target)
	if err != nil {
		return false, err
	}
	if changed, err = t.Cluster.Accept(ctx); !changed {
		return false, err
	}
	m.log.Info("accepted another cluster", "target", r.Target)
	defer m.PollAll()
	return true, t.Probe(ctx, schedule.After(time.Now()))
}
