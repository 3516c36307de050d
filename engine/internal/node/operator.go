package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// DefaultTimeout bounds an operator's request that names no timeout.
const DefaultTimeout = 10 * time.Minute

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not finished after %s; allow longer with --timeout", timeout))
}

// find reloads first, so that a command sees an edit made the moment before it.
func (n *Node) find(ctx context.Context, name string) (*app.App, error) {
	if err := n.Reload(ctx); err != nil {
		return nil, err
	}
	if a := n.shared.Roster.Get(name); a != nil {
		return a, nil
	}
	return nil, spec.NoSuchApp(n.options.ConfigDir, name, n.shared.Roster.Names())
}

func (n *Node) statuses(ctx context.Context, name string) ([]model.Status, error) {
	if err := n.shared.Store.Flush(); err != nil {
		return nil, err
	}
	return n.shared.Store.Statuses(ctx, name)
}

func (n *Node) serving() bool {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	return n.daemon != nil
}

// Refresh compares now. Only a daemon goes on to sync: a command that has run
// by itself would not be there to see the sync through.
func (n *Node) Refresh(ctx context.Context, r control.Refresh) ([]model.Status, error) {
	a, err := n.find(ctx, r.App)
	apps := []*app.App{a}
	if r.App == "" {
		apps, err = n.shared.Roster.All(), n.Reload(ctx)
	}
	if err != nil {
		return nil, err
	}
	req := schedule.Now(model.Latest)
	if req.Hard = r.Hard; r.Level == model.Recent {
		req.Level = model.Recent
	}
	act := n.serving()
	err = each(apps, func(a *app.App) error {
		_, err := a.Compare(ctx, req, act)
		return err
	})
	if err != nil {
		return nil, err
	}
	return n.statuses(ctx, r.App)
}

// Sync makes one attempt to sync an application.
func (n *Node) Sync(ctx context.Context, r control.Sync) (model.Sync, error) {
	a, err := n.find(ctx, r.App)
	if err != nil {
		return model.Sync{}, err
	}
	consent := plan.Unattended
	if r.Prune && r.Force {
		consent = plan.Forced
	} else if r.Prune {
		consent = plan.Asked
	}
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	sync, err := a.Sync(ctx, consent)
	return sync, errors.Join(err, n.shared.Store.Flush())
}

// Wait returns an application's state once it is Synced and Healthy, or the time is up.
func (n *Node) Wait(ctx context.Context, r control.Wait) (model.Status, error) {
	a, err := n.find(ctx, r.App)
	if err != nil {
		return model.Status{}, err
	}
	limited, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	if err := a.Wait(limited); err != nil && !errors.Is(limited.Err(), context.DeadlineExceeded) {
		return model.Status{}, err
	}
	statuses, err := n.statuses(ctx, r.App)
	if err != nil || len(statuses) == 0 {
		return model.Status{}, errors.Join(err, fmt.Errorf("the state of %s is not known", r.App))
	}
	return statuses[0], nil
}

// Remove takes note that an application has left the configuration.
func (n *Node) Remove(ctx context.Context, r control.Remove) (*model.Sync, error) {
	if err := n.Reload(ctx); err != nil {
		return nil, err
	}
	if a := n.shared.Roster.Get(r.App); a != nil {
		return nil, fmt.Errorf("%s is still defined at %s:%d; remove it there", r.App, a.Config().File, a.Config().Line)
	}
	if !r.Cascade {
		return nil, nil
	}
	names, err := n.shared.Store.Names(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, r.App) {
		return nil, spec.NoSuchApp(n.options.ConfigDir, r.App, names)
	}
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	sync, err := app.Cascade(ctx, n.shared, r.App)
	return &sync, err
}

// Accept binds a target to the cluster that its kubeconfig now leads to.
func (n *Node) Accept(ctx context.Context, r control.Accept) (bool, error) {
	target := n.shared.Target
	if r.Target != target.Name() {
		return false, fmt.Errorf("no target is called %q; %s", r.Target, suggest.Hint(r.Target, []string{target.Name()}))
	}
	if err := n.Reload(ctx); err != nil {
		return false, err
	}
	changed, err := target.Accept(ctx)
	if changed {
		n.shared.Log.Info("accepted another cluster", "target", r.Target)
		n.reloading.Lock()
		defer n.reloading.Unlock()
		n.daemon.follow(n.shared.Roster.All(), n.shared.Roster.All())
	}
	return changed, err
}
