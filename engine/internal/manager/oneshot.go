package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// canaryWait is how long a one-shot command waits for a canary to be set up or removed.
const canaryWait = 30 * time.Second

// oneShot is a command that runs with no daemon, and so must itself see through all that
// it sets off: the children that it makes, a rollout, a canary's set-up. It raises those to
// the mode OneShot, and waits until nothing has work left. The methods of a nil one do nothing.
type oneShot struct {
	ctx     context.Context //nolint:containedctx // It is the command's.
	manager *Manager

	mu sync.Mutex
	// ran holds the configuration under which each application has had its turn.
	ran  map[*reconciler.Reconciler]*api.AppConfig
	errs []error
}

// runToCompletion calls do and, with no daemon, returns once all that it has set off has ended.
func (m *Manager) runToCompletion(ctx context.Context, do func() error) error {
	if m.isDaemon() {
		return do()
	}
	run := &oneShot{ctx: ctx, manager: m, ran: map[*reconciler.Reconciler]*api.AppConfig{}}
	m.reloading.Lock()
	m.oneShot.Store(run)
	run.runChanged(changes{})
	m.reloading.Unlock()
	defer m.oneShot.Store(nil)

	err := errors.Join(do(), run.wait())
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		// No daemon would see these syncs to their end.
		for _, app := range m.current.Load().apps {
			app.Abort(context.Cause(ctx))
		}
	}
	if ctx.Err() == nil {
		err = errors.Join(err, m.compareParents(ctx))
	}

	run.mu.Lock()
	defer run.mu.Unlock()
	return errors.Join(err, errors.Join(run.errs...))
}

// wait returns once nothing has work left, or the command's context has ended.
func (o *oneShot) wait() error {
	m := o.manager
	for deadline := time.Now().Add(canaryWait); ; {
		if !m.activity.Idle() {
			_ = m.activity.Wait(o.ctx) // It fails only if the context ends.
			deadline = time.Now().Add(canaryWait)
		}
		if o.ctx.Err() != nil {
			return nil //nolint:nilerr // Whatever is cut short says so itself.
		}
		if o.pollDependencies() {
			continue
		}
		if m.canariesSettled() || time.Now().After(deadline) {
			// A reload that has failed in the background must fail the command.
			if err := m.Reload(o.ctx); err != nil || m.activity.Idle() {
				return err
			}
		} else if backoff.Sleep(o.ctx, 20*time.Millisecond) != nil {
			return nil //nolint:nilerr // A canary goes on with the next run.
		}
	}
}

// pollDependencies reports whether a sync of the command's waits for a dependency that is on its way. If so, it
// pauses, and has every such dependency compared again, since no schedule or watch does that.
func (o *oneShot) pollDependencies() bool {
	const pause = 500 * time.Millisecond
	m := o.manager
	o.mu.Lock()
	waits := slices.ContainsFunc(slices.Collect(maps.Keys(o.ran)), (*reconciler.Reconciler).AwaitsDependency)
	o.mu.Unlock()
	if !waits || backoff.Sleep(o.ctx, pause) != nil {
		return false
	}
	for _, app := range m.current.Load().apps {
		if readiness, _ := m.children.Readiness(app.Name()); readiness.Pending {
			app.Request(schedule.Now(model.Recent))
		}
	}
	return true
}

func (m *Manager) canariesSettled() bool {
	for _, c := range m.current.Load().canaries {
		if !c.Settled() {
			return false
		}
	}
	return true
}

// start runs work beside the command, whose error it joins.
func (o *oneShot) start(work func() error) {
	o.manager.activity.Begin()
	o.manager.background.Go(func() {
		defer o.manager.activity.End()
		err := work()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.errs = append(o.errs, err)
	})
}

// runChanged gives a turn to the children that a reload has changed, and to what has moved.
// An edit of conf.d is not the command's doing. reloading must be held.
func (o *oneShot) runChanged(changed changes) {
	if o == nil {
		return
	}
	for _, c := range o.manager.current.Load().canaries {
		c.Start(o.manager.lifetime)
	}
	for _, set := range changed.sets {
		if set.Config().Parent != "" {
			set.Wake()
			set.Start(o.ctx)
		}
	}
	o.runApps(changed.moved)
	inConfig := func(app *reconciler.Reconciler) bool { return app.Config().App.Parent == "" }
	o.runApps(slices.DeleteFunc(changed.apps, inConfig))
}

// runApps compares applications at the latest revision, and lets them start the
// syncs that automation calls for. Each gets one turn under each configuration.
func (o *oneShot) runApps(apps []*reconciler.Reconciler) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	req := schedule.Now(model.Latest)
	for _, app := range apps {
		if o.ran[app] == app.Config() {
			continue
		}
		o.ran[app] = app.Config()
		o.start(func() error {
			if err := app.RunOnce(o.ctx, req); err != nil && !errors.Is(err, reconciler.ErrUnmanaged) {
				return fmt.Errorf("%s: %w", app.Name(), err)
			}
			return nil
		})
	}
}

// runSet gives a set its first reconcile, and only then its children their turn, since it may be about to change them.
func (o *oneShot) runSet(set *appset.Set) error {
	m := o.manager
	err := m.refreshSets(o.ctx, []*appset.Set{set}, schedule.Now(model.Latest))

	m.reloading.Lock()
	defer m.reloading.Unlock()
	if now := m.current.Load(); now.sets[set.Config().Name()] == set {
		set.Start(o.ctx)
		o.runApps(now.childrenOf(set))
	}
	return err
}

// refreshDescendants has an application's children compared, and theirs, where no schedule does that.
func (m *Manager) refreshDescendants(parent string) {
	if m.isDaemon() {
		return
	}
	for _, app := range m.current.Load().apps {
		if slices.Contains(m.children.Store.Ancestors(app.Name()), parent) {
			app.Raise(reconciler.Observing)
			app.Request(schedule.Now(model.Recent))
		}
	}
}

// compareParents brings each parent's health up to date with its children's, deepest first.
func (m *Manager) compareParents(ctx context.Context) (err error) {
	var parents []string
	for _, child := range slices.Backward(m.children.Store.All()) {
		if !slices.Contains(parents, child.Lineage.Parent) {
			parents = append(parents, child.Lineage.Parent)
		}
	}
	hasStatus := func(child children.Child) bool { return m.children.Board.Status(child.ID) != nil }
	for _, parent := range m.current.Load().appsNamed(parents) {
		if slices.ContainsFunc(m.children.Store.Of(parent.Name()), hasStatus) {
			err = errors.Join(err, parent.Refresh(ctx, schedule.Now(model.Recent)))
		}
	}
	return err
}

// Report is how a run of Once has left the node.
type Report struct {
	Statuses []model.Status
	Sets     []model.AppSet
	// Valid is set if the configuration is free of errors.
	Valid bool
}

// Once compares every application at the latest revision, runs the syncs that this calls for, and compares again.
func (m *Manager) Once(ctx context.Context, timeout time.Duration) (report Report, err error) {
	if err := m.syncAll(ctx, timeout); err != nil {
		return report, err
	}
	if err := m.ApplyRetention(ctx); err != nil {
		m.log.Warn("retention", "error", err)
	}
	_ = m.collect(ctx)
	m.backUp(ctx, false)

	if report.Statuses, err = m.statuses(ctx, ""); err != nil {
		return report, err
	}
	report.Sets, err = m.store.AppSets(ctx)
	report.Valid = m.current.Load().problems.Err() == nil
	return report, err
}

func (m *Manager) syncAll(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	if err := m.probeTargetsOf(ctx, m.current.Load().allApps()); err != nil {
		return err
	}

	err := m.runToCompletion(ctx, func() error {
		run, now := m.oneShot.Load(), m.current.Load()
		run.start(func() error { return m.probeAllTargets(ctx, m.openedAt) })
		run.runApps(now.appsWhere(func(app *reconciler.Reconciler) bool {
			name, ofSet := strings.CutPrefix(app.Config().App.Parent, api.SetPrefix)
			return !ofSet || now.sets[name] == nil
		}))
		for _, set := range now.sets {
			run.start(func() error { return run.runSet(set) })
		}
		return nil
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	// What the syncs have set off is to be upsynced too.
	return m.pollFeeds(ctx, time.Now())
}
