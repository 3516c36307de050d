package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// configs returns every application's configuration: those of conf.d, then the children.
func (n *Node) configs(objects *spec.Objects, settings spec.Settings) (configs []*app.Config, err error) {
	byName := map[string]*app.Config{}
	add := func(definition *spec.Application, origin string) *app.Config {
		c := &app.Config{Application: definition, Settings: settings, Project: objects.Projects[definition.Spec.ProjectName()], Custom: objects.Custom, Origin: origin}
		configs, byName[c.Name()] = append(configs, c), c
		return c
	}
	for _, definition := range objects.Apps {
		add(definition, "")
	}
	for _, child := range n.shared.Children.All() {
		if parent := byName[child.Lineage.Parent]; parent != nil && parent.Problems.Err() == nil {
			child.Lineage = parent.Lineage()
		}
		if byName[child.Name] != nil {
			// conf.d has taken the name over, and with it the objects.
			err = errors.Join(err, n.shared.Children.Remove(child.Name))
		} else if definition, _ := spec.Child(child.Object, child.Lineage, objects.Projects); definition != nil {
			add(definition, n.shared.Key.Hash(child.Object)).Leaving = child.Leaving
		}
	}
	return configs, err
}

// followChildren reloads after each change of the children, until ctx ends.
func (n *Node) followChildren(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.shared.Children.Changed():
		}
		if err := n.Reload(ctx); err != nil && ctx.Err() == nil {
			n.shared.Log.Error("reload failed", "error", err)
		}
	}
}

// errand is a command that runs with no daemon, and so must itself run the children that it makes.
type errand struct {
	ctx context.Context //nolint:containedctx // It is the command's.
	// pending counts the work that has not ended. reloading guards it and errs.
	pending int
	errs    []error
}

// inBackground runs work for as long as the node is open, or the errand lasts. reloading must be held.
func (n *Node) inBackground(work func(context.Context) error) {
	ctx, e := n.life, n.errand
	if e != nil {
		ctx, e.pending = e.ctx, e.pending+1
	}
	n.background.Go(func() {
		if err := work(ctx); e != nil {
			n.reloading.Lock()
			defer n.reloading.Unlock()
			e.pending, e.errs = e.pending-1, append(e.errs, err)
		}
	})
}

// runOnce gives applications their one pass of an errand. reloading must be held.
func (n *Node) runOnce(apps []*app.App) {
	req := schedule.Now(model.Latest)
	for _, a := range apps {
		n.inBackground(func(ctx context.Context) error {
			if err := a.Once(ctx, req); err != nil && !errors.Is(err, app.ErrUnmanaged) {
				return fmt.Errorf("%s: %w", a.Name(), err)
			}
			return nil
		})
	}
}

// withChildren calls do, and with no daemon sees through all that it sets off.
func (n *Node) withChildren(ctx context.Context, do func() error) error {
	if n.serving() {
		return do()
	}
	e := &errand{ctx: ctx}
	n.reloading.Lock()
	n.errand = e
	n.reloading.Unlock()
	err := do()
	for idle := 0; idle < 2; time.Sleep(5 * time.Millisecond) {
		n.reloading.Lock()
		if idle++; e.pending > 0 {
			idle = 0
		}
		n.reloading.Unlock()
		if idle == 1 {
			// The last change of a child may not have been acted on yet.
			err = errors.Join(err, n.Reload(ctx))
		}
	}
	return errors.Join(err, n.compareParents(ctx), errors.Join(e.errs...))
}

// compareParents brings each parent's health up to date with its children's, deepest first.
func (n *Node) compareParents(ctx context.Context) (err error) {
	var parents []string
	for _, child := range slices.Backward(n.shared.Children.All()) {
		if !slices.Contains(parents, child.Lineage.Parent) {
			parents = append(parents, child.Lineage.Parent)
		}
	}
	for _, name := range parents {
		if a := n.shared.Roster.Get(name); a != nil && ctx.Err() == nil && n.shared.Roster.Compared(name) {
			_, problem := a.Compare(ctx, schedule.Now(model.Recent), false)
			err = errors.Join(err, problem)
		}
	}
	return err
}
