package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// The manager is the control.Operator. Each command reloads first, so that it sees an edit made the moment before.
var _ control.Operator = (*Manager)(nil)

// DefaultTimeout bounds an operator's request that names no timeout.
const DefaultTimeout = 10 * time.Minute

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	cause := fmt.Errorf("not finished after %s; see 'reckon explain', or allow longer with --timeout", timeout)
	return context.WithTimeoutCause(ctx, timeout, cause)
}

// findApp reloads, and returns the application that a command names.
func (m *Manager) findApp(ctx context.Context, name string) (*reconciler.Reconciler, error) {
	if err := m.Reload(ctx); err != nil {
		return nil, err
	}
	if err := m.probeTargetsOf(ctx, m.current.Load().appsNamed([]string{name})); err != nil {
		return nil, err
	}

	now := m.current.Load()
	if app := now.apps[name]; app != nil {
		return app, nil
	}
	if now.setNamed(name) != nil {
		const format = "%s is an ApplicationSet; name one of the applications that 'reckon appsets %s' lists"
		return nil, fmt.Errorf(format, name, api.SetName(name))
	}
	return nil, config.NoSuchApp(m.options.ConfigDir, name, now.appNames())
}

// statuses returns that of one application, or with "" those of all.
func (m *Manager) statuses(ctx context.Context, name string) ([]model.Status, error) {
	if err := m.store.Flush(); err != nil {
		return nil, err
	}
	return m.store.Statuses(ctx, name)
}

// Refresh compares now. Only a daemon goes on to sync.
func (m *Manager) Refresh(ctx context.Context, r control.Refresh) ([]model.Status, error) {
	if err := m.Reload(ctx); err != nil {
		return nil, err
	}
	req := schedule.Now(model.Latest)
	req.Hard = r.Hard
	if r.Level == model.Recent {
		req.Level = model.Recent
	}
	apps, err := m.appsToRefresh(ctx, r.App, req)
	if err != nil {
		return nil, err
	}

	var rest errgroup.Group
	if r.App == "" {
		rest.Go(func() error { return m.probeAllTargets(ctx, req.At) })
		rest.Go(func() error { return m.pollFeeds(ctx, req.At) })
	}
	err = errors.Join(refreshApps(ctx, apps, req), rest.Wait())
	if err == nil && !m.isDaemon() {
		err = m.compareParents(ctx)
	}
	if err != nil {
		return nil, err
	}

	statuses, err := m.statuses(ctx, "")
	return slices.DeleteFunc(statuses, func(s model.Status) bool {
		refreshed := slices.ContainsFunc(apps, func(app *reconciler.Reconciler) bool { return app.Name() == s.Name })
		return r.App != "" && !refreshed
	}), err
}

// appsToRefresh returns the applications that a name means: itself, a set's
// children, or with "" all. The sets look at their inputs first.
func (m *Manager) appsToRefresh(
	ctx context.Context, name string, req schedule.Request,
) ([]*reconciler.Reconciler, error) {
	if name == "" {
		err := m.refreshSets(ctx, m.current.Load().allSets(), req)
		err = errors.Join(err, m.probeTargetsOf(ctx, m.current.Load().allApps()))
		return m.current.Load().allApps(), err
	}
	if set := m.current.Load().setNamed(name); set != nil {
		err := m.refreshSets(ctx, []*appset.Set{set}, req)
		return m.current.Load().childrenOf(set), err
	}
	app, err := m.findApp(ctx, name)
	return []*reconciler.Reconciler{app}, err
}

func refreshApps(ctx context.Context, apps []*reconciler.Reconciler, req schedule.Request) error {
	return forEach(apps, func(app *reconciler.Reconciler) error {
		if err := app.Refresh(ctx, req); !errors.Is(err, reconciler.ErrUnmanaged) {
			return err
		}
		return nil
	})
}

// refreshSets has sets look at their inputs, and starts the children that this gives.
func (m *Manager) refreshSets(ctx context.Context, sets []*appset.Set, req schedule.Request) (err error) {
	if len(sets) == 0 {
		return nil
	}
	for _, set := range sets {
		_, problem := set.Reconcile(ctx, req, false)
		err = errors.Join(err, problem)
	}
	return errors.Join(err, m.Reload(ctx))
}

// Sync makes one attempt to sync an application, or to roll it back.
func (m *Manager) Sync(ctx context.Context, r control.Sync) (sync model.Sync, err error) {
	if requestOf(r).IsRollback() {
		defer m.backUpSoon()
	}
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	app, err := m.findApp(ctx, r.App)
	if set := m.current.Load().setNamed(r.App); set != nil {
		return m.syncSet(ctx, set, r)
	}
	if err != nil {
		return sync, err
	}

	err = m.runToCompletion(ctx, func() (err error) {
		if sync, err = app.Sync(ctx, requestOf(r)); err != nil || sync.Phase != model.Succeeded || r.DryRun {
			return err
		}
		return m.cleanUp(ctx, app, r.Prune && len(r.Resources) == 0)
	})
	return sync, errors.Join(err, m.store.Flush())
}

func requestOf(r control.Sync) plan.Request {
	req := plan.Request{
		DryRun: r.DryRun, Only: r.Resources, RollbackTo: r.RollbackTo, RollbackToHealthy: r.RollbackToHealthy,
		WithoutImages: r.WithoutImages,
	}
	switch {
	case r.Prune && r.Force:
		req.Consent = plan.Forced
	case r.Prune:
		req.Consent = plan.Asked
	}
	return req
}

// cleanUp deletes what an application has left on other targets, as far as that is due or has the operator's consent.
func (m *Manager) cleanUp(ctx context.Context, app *reconciler.Reconciler, consent bool) error {
	if !app.HasCleanups() {
		return nil
	}
	if consent {
		if err := m.store.AllowCleanups(app.Name()); err != nil {
			return err
		}
	}
	return app.CleanUp(ctx)
}

// syncSet runs a reconcile for an operator, who may approve the removal of many children.
func (m *Manager) syncSet(ctx context.Context, set *appset.Set, r control.Sync) (sync model.Sync, err error) {
	if r.DryRun || requestOf(r).IsRollback() || len(r.Resources) > 0 {
		const format = "%s is an ApplicationSet; " +
			"name one of its applications, or preview them with 'reckon render %[1]s'"
		return sync, fmt.Errorf(format, r.App)
	}
	err = m.runToCompletion(ctx, func() (err error) {
		set.Wake()
		sync, err = set.Reconcile(ctx, schedule.Now(model.Latest), r.Prune)
		return errors.Join(err, m.Reload(ctx))
	})
	return sync, err
}

// Suspend stops an application's automation, or lets it go on.
func (m *Manager) Suspend(ctx context.Context, r control.Suspend) ([]model.Status, error) {
	defer m.backUpSoon()
	app, err := m.findApp(ctx, r.App)
	if err != nil {
		return nil, err
	}
	if r.Resume {
		err = app.Resume(ctx)
	} else {
		err = app.Suspend(ctx, r.For)
	}
	if err != nil {
		return nil, err
	}
	return m.statuses(ctx, r.App)
}

// Wait returns an application's status once it is Synced and Healthy, or the time is up.
func (m *Manager) Wait(ctx context.Context, r control.Wait) (model.Status, error) {
	limited, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	app, err := m.findApp(ctx, r.App)
	if err != nil {
		return model.Status{}, err
	}
	for err = app.Wait(limited); errors.Is(err, reconciler.ErrUnmanaged); {
		// It may have moved.
		if app, err = m.findApp(limited, r.App); err == nil {
			err = app.Wait(limited)
		}
	}
	if err != nil && !errors.Is(limited.Err(), context.DeadlineExceeded) {
		return model.Status{}, err
	}

	statuses, err := m.statuses(ctx, r.App)
	if err != nil || len(statuses) == 0 {
		return model.Status{}, errors.Join(err, fmt.Errorf("the state of %s is not known", r.App))
	}
	return statuses[0], nil
}

// Canary carries out an operator's command for one.
func (m *Manager) Canary(ctx context.Context, r control.Canary) (model.Canary, error) {
	defer m.backUpSoon()
	if err := m.Reload(ctx); err != nil {
		return model.Canary{}, err
	}
	byKey := map[model.CanaryKey]*canary.Canary{}
	for _, c := range m.current.Load().canaries {
		byKey[c.Config().Key()] = c
	}
	key, err := api.FindCanary(slices.Collect(maps.Keys(byKey)), r.CanaryKey)
	if err != nil {
		return model.Canary{}, err
	}

	command := machine.Command(r.Command)
	if !slices.Contains([]machine.Command{machine.Promote, machine.Abort, machine.Retry}, command) {
		return model.Canary{}, fmt.Errorf("%q is not a command; choose from promote, abort, retry", command)
	}
	return byKey[key].Command(ctx, command)
}
