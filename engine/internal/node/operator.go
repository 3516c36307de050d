package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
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
	if err := errors.Join(n.Reload(ctx), n.soundFor(ctx, n.shared.Roster.Get(name))); err != nil {
		return nil, err
	}
	if a := n.shared.Roster.Get(name); a != nil {
		return a, nil
	}
	if n.setNamed(name) != nil {
		return nil, fmt.Errorf("%s is an ApplicationSet; name one of the applications that 'reckon appsets %s' lists", name, api.SetName(name))
	}
	return nil, config.NoSuchApp(n.options.ConfigDir, name, n.shared.Roster.Names())
}

func (n *Node) statuses(ctx context.Context, name string) ([]model.Status, error) {
	if err := n.shared.Store.Flush(); err != nil {
		return nil, err
	}
	return n.shared.Store.Statuses(ctx, name)
}

func (n *Node) currentSettings() api.Settings {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	return n.settings
}

func (n *Node) serving() bool {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	return n.daemon != nil
}

// Refresh compares now. Only a daemon goes on to sync: a command that has run
// by itself would not be there to see the sync through.
func (n *Node) Refresh(ctx context.Context, r control.Refresh) ([]model.Status, error) {
	if err := n.Reload(ctx); err != nil {
		return nil, err
	}
	req := schedule.Now(model.Latest)
	if req.Hard = r.Hard; r.Level == model.Recent {
		req.Level = model.Recent
	}
	apps, err := n.chosen(ctx, r.App, req)
	if err != nil {
		return nil, err
	}
	act := n.serving()
	var rest errgroup.Group
	if r.App == "" {
		rest.Go(func() error { return n.sound(ctx, req.At) })
		rest.Go(func() error { return n.pollMirrors(ctx, req.At) })
	}
	err = each(apps, func(a *app.App) error {
		if _, err := a.Compare(ctx, req, act); !errors.Is(err, app.ErrUnmanaged) {
			return err
		}
		return nil
	})
	if err = errors.Join(err, rest.Wait()); err == nil && !act {
		err = n.compareParents(ctx)
	}
	if err != nil {
		return nil, err
	}
	statuses, err := n.statuses(ctx, "")
	return slices.DeleteFunc(statuses, func(s model.Status) bool {
		return r.App != "" && !slices.ContainsFunc(apps, func(a *app.App) bool { return a.Name() == s.Name })
	}), err
}

// chosen returns the applications that a name means: itself, a set's children, or with "" all.
// The sets look at their inputs first.
func (n *Node) chosen(ctx context.Context, name string, req schedule.Request) ([]*app.App, error) {
	if name == "" {
		err := errors.Join(n.refreshSets(ctx, n.allSets(), req), n.soundFor(ctx, n.shared.Roster.All()...))
		return n.shared.Roster.All(), err
	} else if set := n.setNamed(name); set != nil {
		err := n.refreshSets(ctx, []*appset.Set{set}, req)
		return n.childrenOf(set), err
	}
	a, err := n.find(ctx, name)
	return []*app.App{a}, err
}

// Sync makes one attempt to sync an application, or to roll it back.
func (n *Node) Sync(ctx context.Context, r control.Sync) (sync model.Sync, err error) {
	if r.RollbackTo != 0 {
		defer n.backUpSoon()
	}
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	a, err := n.find(ctx, r.App)
	if set := n.setNamed(r.App); set != nil {
		return n.syncSet(ctx, set, r)
	} else if err != nil {
		return sync, err
	}
	request := app.SyncRequest{DryRun: r.DryRun, Only: r.Resources}
	if r.Prune && r.Force {
		request.Consent = plan.Forced
	} else if r.Prune {
		request.Consent = plan.Asked
	}
	err = n.withChildren(ctx, func() (err error) {
		if r.RollbackTo != 0 {
			sync, err = a.Rollback(ctx, r.RollbackTo, request)
		} else {
			sync, err = a.Sync(ctx, request)
		}
		if err == nil && sync.Phase == model.Succeeded && !r.DryRun && a.Owes() {
			if r.Prune && len(r.Resources) == 0 {
				err = errors.Join(n.shared.Store.AllowRemovals(a.Name()), a.ReadDebts(ctx))
			}
			// A failure shows in the conditions.
			_ = a.Vacate(ctx)
		}
		return err
	})
	return sync, errors.Join(err, n.shared.Store.Flush())
}

// Suspend stops an application's automation, or lets it go on.
func (n *Node) Suspend(ctx context.Context, r control.Suspend) ([]model.Status, error) {
	defer n.backUpSoon()
	a, err := n.find(ctx, r.App)
	if err == nil && r.Resume {
		err = a.Resume(ctx, n.serving())
	} else if err == nil {
		err = a.Suspend(ctx, r.For)
	}
	if err != nil {
		return nil, err
	}
	return n.statuses(ctx, r.App)
}

// Wait returns an application's state once it is Synced and Healthy, or the time is up.
func (n *Node) Wait(ctx context.Context, r control.Wait) (model.Status, error) {
	a, err := n.find(ctx, r.App)
	if err != nil {
		return model.Status{}, err
	}
	limited, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	for err = a.Wait(limited); errors.Is(err, app.ErrUnmanaged); {
		// It may have moved.
		if a, err = n.find(limited, r.App); err == nil {
			err = a.Wait(limited)
		}
	}
	if err != nil && !errors.Is(limited.Err(), context.DeadlineExceeded) {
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
	child, isChild := n.shared.Children.Get(r.App)
	if parent := child.Lineage.Parent; isChild && child.Leaving == nil && !child.Orphan && n.shared.Roster.Has(parent) {
		return nil, fmt.Errorf("%s is rendered by %s; remove it from git, or remove %[2]s", r.App, parent)
	} else if isChild {
		if err := errors.Join(n.shared.Children.Remove(r.App), n.Reload(ctx)); err != nil {
			return nil, err
		}
	}
	if a := n.shared.Roster.Get(r.App); a != nil {
		return nil, fmt.Errorf("%s is still defined at %s:%d; remove it there", r.App, a.Config().File, a.Config().Line)
	}
	names, err := n.shared.Store.Names(ctx)
	if err != nil {
		return nil, err
	}
	isSet := !slices.Contains(names, r.App) && len(n.shared.Children.Of(api.SetPrefix+api.SetName(r.App))) > 0
	if set := n.setNamed(r.App); set != nil && !slices.Contains(names, r.App) {
		return nil, fmt.Errorf("%s is still defined (%s); remove it there", r.App, set.Config().File)
	} else if known := isSet || slices.Contains(names, r.App); !known && r.Defined {
		return nil, nil
	} else if !known {
		return nil, config.NoSuchApp(n.options.ConfigDir, r.App, names)
	}
	if !r.Cascade {
		return nil, nil
	}
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	var sync model.Sync
	err = n.withChildren(ctx, func() (err error) {
		if isSet {
			sync, err = n.removeSet(ctx, api.SetName(r.App), r.Force)
		} else {
			sync, err = app.Cascade(ctx, n.shared, r.App, n.currentSettings(), r.Force)
		}
		return err
	})
	return &sync, err
}
