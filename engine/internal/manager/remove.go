package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Remove takes note that an application or a set has left the configuration.
// With Cascade it deletes the objects, and returns that sync. With TransferTo it gives them to another tool.
func (m *Manager) Remove(ctx context.Context, r control.Remove) (*model.Sync, error) {
	sync, err := m.remove(ctx, r)
	if err == nil {
		m.endReturnGrace(func(name string) bool { return name == r.App })
		_ = m.collect(ctx)
	}
	return sync, err
}

func (m *Manager) remove(ctx context.Context, r control.Remove) (*model.Sync, error) {
	if err := m.Reload(ctx); err != nil {
		return nil, err
	}
	if err := m.forgetChild(ctx, r.App); err != nil {
		return nil, err
	}
	known, err := m.store.Names(ctx)
	if err != nil {
		return nil, err
	}

	now, setName := m.current.Load(), api.SetName(r.App)
	isApp := slices.Contains(known, r.App)
	isSet := !isApp && len(m.children.Store.Of(api.SetPrefix+setName)) > 0
	switch app, set := now.apps[r.App], now.setNamed(r.App); {
	case app != nil:
		return nil, fmt.Errorf("%s is still defined at %s; remove it there", r.App, app.Config().App.Place())
	case set != nil && !isApp:
		return nil, fmt.Errorf("%s is still defined (%s); remove it there", r.App, set.Config().File)
	case !isApp && !isSet && !r.Defined:
		return nil, config.NoSuchApp(m.options.ConfigDir, r.App, known)
	case !isApp && !isSet, !r.Cascade && r.TransferTo == "":
		return nil, nil
	}

	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	switch {
	case r.TransferTo != "" && isSet:
		return nil, m.transferSet(ctx, setName, r.TransferTo)
	case r.TransferTo != "":
		return nil, m.transferApp(ctx, r.App, r.TransferTo)
	}
	var sync model.Sync
	err = m.runToCompletion(ctx, func() (err error) {
		if isSet {
			sync, err = m.cascadeSet(ctx, setName, r.Force)
		} else {
			sync, err = m.cascadeApp(ctx, r.App, r.Force)
		}
		return err
	})
	return &sync, err
}

// forgetChild stops managing a child that no parent wants any more. It does nothing for another name.
func (m *Manager) forgetChild(ctx context.Context, name string) error {
	child, isChild := m.children.Store.Get(name)
	if !isChild && m.current.Load().setNamed(name) != nil {
		child, isChild = m.children.Store.Get(api.SetPrefix + api.SetName(name))
	}
	if !isChild {
		return nil
	}
	if parent := child.Lineage.Parent; child.Removal == nil && !child.Orphan && m.children.Board.Has(parent) {
		return fmt.Errorf("%s is rendered by %s; remove it from git, or remove %[2]s", name, parent)
	}
	return errors.Join(m.children.Store.Delete(child.ID), m.Reload(ctx))
}

// lastPlacement returns a configuration for an application that no longer has one, and the target where it last ran.
func (m *Manager) lastPlacement(ctx context.Context, name string) (*api.AppConfig, *cluster.Target, error) {
	placements, err := m.store.Placements(ctx)
	if err != nil {
		return nil, nil, err
	}
	target := m.targets.Home()
	for _, p := range placements {
		if p.App == name {
			target = m.targets.Cluster(p.Target)
		}
	}
	return &api.AppConfig{App: api.NewApp(name), Settings: m.current.Load().settings}, target, nil
}

func (m *Manager) transferApp(ctx context.Context, name, fieldManager string) error {
	config, target, err := m.lastPlacement(ctx, name)
	if err != nil {
		return err
	}
	return reconciler.Transfer(ctx, m.reconcilerDependencies(), config, target, fieldManager)
}

// transferSet transfers the objects of each child of a set that has left conf.d.
func (m *Manager) transferSet(ctx context.Context, name, fieldManager string) (err error) {
	for _, id := range children.IDs(m.children.Store.Of(api.SetPrefix + name)) {
		problem := m.transferApp(ctx, id, fieldManager)
		if neverRan := errors.Is(problem, store.ErrNotFound); !neverRan {
			err = errors.Join(err, problem)
		}
	}
	return err
}

func (m *Manager) cascadeApp(ctx context.Context, name string, confirmed bool) (model.Sync, error) {
	config, target, err := m.lastPlacement(ctx, name)
	if err != nil {
		return model.Sync{}, err
	}
	return reconciler.Cascade(ctx, m.reconcilerDependencies(), config, target, confirmed)
}

// cascadeSet deletes the children of a set that has left conf.d, last step first, up to the first that fails.
func (m *Manager) cascadeSet(ctx context.Context, name string, confirmed bool) (all model.Sync, err error) {
	all = model.Sync{
		App: api.SetPrefix + name, Trigger: model.Manual, Phase: model.Succeeded,
		StartedAt: model.TimeOf(time.Now()), Resources: []model.Step{},
	}
	defer func() { all.FinishedAt = model.TimeOf(time.Now()) }()
	state, err := m.store.LoadSet(ctx, name)
	if err != nil {
		return all, err
	}

	for _, id := range state.LastFirst(children.IDs(m.children.Store.Of(all.App))) {
		if child, _ := m.children.Store.Get(id); child.Cascades() {
			one, err := m.cascadeApp(ctx, id, confirmed)
			neverRan := errors.Is(err, store.ErrNotFound)
			all.Resources = append(all.Resources, one.Resources...)
			if !neverRan && (err != nil || one.Phase != model.Succeeded) {
				all.Phase, all.Message = one.Phase, one.Message
				return all, err
			}
		}
		if err := m.children.Store.Delete(id); err != nil {
			return all, err
		}
	}
	return all, nil
}
