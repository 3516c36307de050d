package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// enrolSets makes the running sets match the configuration, and returns those that are new or changed.
func (n *Node) enrolSets(ctx context.Context, configs []*appset.Config) (changed []*appset.Set, err error) {
	names := []string{}
	for _, config := range configs {
		names = append(names, config.Name())
	}
	slices.Sort(names)
	if n.sets == nil || !slices.Equal(names, slices.Sorted(maps.Keys(n.sets))) {
		if err := n.shared.Store.SetManagedSets(names); err != nil {
			return nil, err
		}
	}
	sets := map[string]*appset.Set{}
	for _, config := range configs {
		set := n.sets[config.Name()]
		if set == nil {
			if set, err = appset.New(ctx, n.shared, config); err != nil {
				return nil, err
			}
			changed = append(changed, set)
		} else if !reflect.DeepEqual(set.Config(), config) {
			set.Configure(config)
			changed = append(changed, set)
		}
		sets[config.Name()] = set
	}
	for name, set := range n.sets {
		if sets[name] == nil {
			n.daemon.stop(set)
			set.Close()
			n.shared.Log.Info("no longer managed", "appset", name)
		}
	}
	n.sets = sets
	return changed, nil
}

func (n *Node) allSets() []*appset.Set {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	return slices.Collect(maps.Values(n.sets))
}

// setNamed returns the set that a command means, or nil. An application of that name goes first.
func (n *Node) setNamed(name string) *appset.Set {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.shared.Roster.Get(name) != nil {
		return nil
	}
	return n.sets[api.SetName(name)]
}

// refreshSets has sets look at their inputs, and enrols the children that this gives.
func (n *Node) refreshSets(ctx context.Context, sets []*appset.Set, req schedule.Request) (err error) {
	for _, set := range sets {
		_, problem := set.Reconcile(ctx, req, false)
		err = errors.Join(err, problem)
	}
	if len(sets) == 0 {
		return nil
	}
	return errors.Join(err, n.Reload(ctx))
}

// syncSet runs a pass for an operator, who may approve the removal of many children.
func (n *Node) syncSet(ctx context.Context, set *appset.Set, r control.Sync) (sync model.Sync, err error) {
	if r.DryRun || r.RollbackTo != 0 || len(r.Resources) > 0 {
		return sync, fmt.Errorf("%s is an ApplicationSet; name one of its applications, or preview them with 'reckon render %[1]s'", r.App)
	}
	err = n.withChildren(ctx, func() (err error) {
		set.Touch()
		sync, err = set.Reconcile(ctx, schedule.Now(model.Latest), r.Prune)
		return errors.Join(err, n.Reload(ctx))
	})
	return sync, err
}

// removeSet deletes, last step first, the children of a set that has left conf.d.
func (n *Node) removeSet(ctx context.Context, name string, confirmed bool) (all model.Sync, err error) {
	all = model.Sync{App: api.SetPrefix + name, Trigger: model.Manual, Phase: model.Succeeded, StartedAt: model.TimeOf(time.Now()), Resources: []model.Step{}}
	state, err := n.shared.Store.LoadSet(ctx, name)
	for _, name := range state.LastFirst(app.Names(n.shared.Children.Of(all.App))) {
		if child, _ := n.shared.Children.Get(name); err == nil && child.Cascades() {
			var one model.Sync
			if one, err = app.Cascade(ctx, n.shared, name, n.currentSettings(), confirmed); errors.Is(err, store.ErrNotFound) {
				one.Phase, err = model.Succeeded, nil
			}
			all.Resources, all.Phase, all.Message = append(all.Resources, one.Resources...), one.Phase, one.Message
		}
		if err != nil || all.Phase != model.Succeeded {
			break
		}
		err = n.shared.Children.Remove(name)
	}
	all.FinishedAt = model.TimeOf(time.Now())
	return all, err
}

func (n *Node) childrenOf(set *appset.Set) []*app.App {
	id := set.Config().ID()
	return slices.DeleteFunc(n.shared.Roster.All(), func(a *app.App) bool { return a.Config().Parent != id })
}
