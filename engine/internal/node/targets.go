package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/fleet"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/upsync"
	"github.com/reckon-cd/reckon/store/model"
)

// enrolTargets makes the fleet and the mirrors match the configuration. It returns
// the targets whose credentials have changed, and those that are to be removed.
func (n *Node) enrolTargets(ctx context.Context, objects *config.Objects, settings api.Settings) (changed, undefined []*fleet.Member, err error) {
	if changed, undefined, err = n.shared.Fleet.Configure(objects.Targets, cmp.Or(n.options.Kubeconfig, settings.Kubeconfig)); err == nil {
		err = n.mirrors.Configure(ctx, objects, n.shared.Fleet, settings.Watch)
	}
	return changed, undefined, err
}

// dropTargets removes targets that nothing runs on any more.
func (n *Node) dropTargets(undefined []*fleet.Member) (err error) {
	for _, m := range undefined {
		n.daemon.stop(m)
		err = errors.Join(err, n.shared.Fleet.Remove(m))
	}
	for _, a := range n.shared.Roster.All() {
		if len(undefined) > 0 && a.Owes() {
			n.inBackground(a.ReadDebts)
		}
	}
	return err
}

// followTargets has a target that comes or goes wake what it concerns. reloading must be held.
func (n *Node) followTargets() {
	for _, m := range n.shared.Fleet.All() {
		feeds := slices.DeleteFunc(n.mirrors.Feeds(), func(f *upsync.Feed) bool { return f.Target() != m.Name() })
		m.OnChange(func(first bool) {
			now := schedule.Now(model.Recent)
			for _, a := range n.shared.Roster.All() {
				if a.Target == m.Target && !first {
					a.Queue().Add(now)
				} else if a.Owes() {
					n.shared.Roster.Wake(a.Name())
				}
			}
			for i := 0; i < len(feeds) && !first; i++ {
				feeds[i].Queue().Add(now)
			}
		})
	}
}

// sound takes every target's heartbeat, and moves what that calls for.
func (n *Node) sound(ctx context.Context, asked time.Time) error {
	if err := fleet.Probe(ctx, n.shared.Fleet.All(), asked); err != nil {
		return err
	}
	return n.Reload(ctx)
}

// soundFor is sound for a command that runs by itself. It waits for no target that cannot matter to its applications.
func (n *Node) soundFor(ctx context.Context, apps ...*app.App) error {
	apps = slices.DeleteFunc(apps, func(a *app.App) bool { return a == nil || a.Config().Placement == nil && !a.Owes() })
	if n.serving() || len(apps) == 0 {
		return nil
	}
	theirs := slices.DeleteFunc(n.shared.Fleet.All(), func(m *fleet.Member) bool {
		return !slices.ContainsFunc(apps, func(a *app.App) bool { return a.Target == m.Target || a.Owes() })
	})
	if err := errors.Join(fleet.Probe(ctx, theirs, n.opened), n.Reload(ctx)); err != nil {
		return err
	}
	for _, before := range apps {
		if a := n.shared.Roster.Get(before.Name()); a != nil && a.Config().Unplaced != "" {
			return n.sound(ctx, n.opened)
		}
	}
	return nil
}

func (n *Node) pollMirrors(ctx context.Context, asked time.Time) error {
	n.reloading.Lock()
	feeds := n.mirrors.Feeds()
	n.reloading.Unlock()
	var all errgroup.Group
	for _, f := range feeds {
		all.Go(func() error { return f.Poll(ctx, schedule.Request{At: asked}) })
	}
	return all.Wait()
}

func (n *Node) member(ctx context.Context, name string) (*fleet.Member, error) {
	if err := n.Reload(ctx); err != nil {
		return nil, err
	}
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if t := n.objects.Targets.Get(name); t != nil {
		return n.shared.Fleet.Get(t.ID), nil
	}
	return nil, n.objects.Targets.NoSuch(name)
}

// Cordon keeps placed applications from a target, moves them off it, or ends that.
func (n *Node) Cordon(ctx context.Context, r control.Cordon) ([]model.Target, error) {
	defer n.backUpSoon()
	m, err := n.member(ctx, r.Target)
	if err == nil && !slices.Contains([]model.Cordon{model.Uncordoned, model.Cordoned, model.Drained}, r.Cordon) {
		err = fmt.Errorf("%q is not known; choose from cordoned and drained, or leave it empty", r.Cordon)
	}
	if err == nil {
		err = m.Cordon(r.Cordon)
	}
	if err == nil {
		err = errors.Join(n.soundFor(ctx, n.shared.Roster.All()...), n.Reload(ctx))
	}
	if err != nil {
		return nil, err
	}
	all, err := n.shared.Store.Targets(ctx)
	return slices.DeleteFunc(all, func(t model.Target) bool { return t.Name != m.Name() }), err
}

// Accept binds a target to the cluster that its kubeconfig now leads to.
func (n *Node) Accept(ctx context.Context, r control.Accept) (bool, error) {
	defer n.backUpSoon()
	m, err := n.member(ctx, r.Target)
	if err != nil {
		return false, err
	}
	changed, err := m.Accept(ctx)
	if changed {
		n.shared.Log.Info("accepted another cluster", "target", r.Target)
		err = m.Probe(ctx, schedule.After(time.Now()))
		n.pollAll()
	}
	return changed, err
}
