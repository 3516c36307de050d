package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// settleWait is how long an errand waits for a canary to be set up or removed.
const settleWait = 30 * time.Second

// errand is a command that runs with no daemon, and so must itself run the children that it makes.
type errand struct {
	ctx context.Context //nolint:containedctx // It is the command's.
	// pending counts the work that has not ended. reloading guards it and errs.
	pending int
	errs    []error
	// sets are those that it has set off, and whether each is in a pass.
	sets  map[*appset.Set]bool
	tried map[attempt]bool
}

type attempt struct {
	config *app.Config
	grant  app.Grant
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
		// One attempt for each definition and each turn in a rollout.
		attempt := attempt{a.Config(), n.shared.Roster.Granted(a.Name())}
		if n.errand.tried[attempt] {
			continue
		}
		n.errand.tried[attempt] = true
		n.inBackground(func(ctx context.Context) error {
			if err := a.Once(ctx, req); err != nil && !errors.Is(err, app.ErrUnmanaged) {
				return fmt.Errorf("%s: %w", a.Name(), err)
			}
			return nil
		})
	}
}

// setOff has an errand look after some sets. reloading must be held.
func (e *errand) setOff(sets []*appset.Set) {
	for _, set := range sets {
		if set.Touch(); !e.sets[set] {
			e.sets[set] = false
		}
	}
}

// runSets starts the passes that are due, and after each the syncs that it allows. reloading must be held.
func (n *Node) runSets(e *errand) {
	for set, busy := range e.sets {
		if busy || !set.Due() || e.ctx.Err() != nil {
			continue
		}
		e.sets[set] = true
		n.inBackground(func(ctx context.Context) error {
			if _, err := set.Reconcile(ctx, schedule.Now(model.Recent), false); err != nil {
				return fmt.Errorf("%s: %w", set.Config().ID(), err)
			}
			pending := set.Pending()
			n.reloading.Lock()
			defer n.reloading.Unlock()
			e.sets[set] = false
			n.runOnce(pending)
			return nil
		})
	}
}

// withChildren calls do, and with no daemon sees through all that it sets off.
func (n *Node) withChildren(ctx context.Context, do func() error) error {
	if n.serving() {
		return do()
	}
	e := &errand{ctx: ctx, sets: map[*appset.Set]bool{}, tried: map[attempt]bool{}}
	n.reloading.Lock()
	n.errand = e
	n.startCanaries()
	n.inBackground(func(context.Context) error { return do() })
	n.reloading.Unlock()
	var err error
	lastWork := time.Now()
	for idle := 0; idle < 2; time.Sleep(5 * time.Millisecond) {
		n.reloading.Lock()
		n.runSets(e)
		if idle++; e.pending > 0 {
			idle, lastWork = 0, time.Now()
		} else if !n.canariesSettled() && time.Since(lastWork) < settleWait && ctx.Err() == nil {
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
		if a := n.shared.Roster.Get(name); a != nil && ctx.Err() == nil && n.shared.Roster.Compared(n.shared.Children, name) {
			_, problem := a.Compare(ctx, schedule.Now(model.Recent), false)
			err = errors.Join(err, problem)
		}
	}
	return err
}

// setOnce gives a set its first pass of an errand, and then its children theirs.
func (n *Node) setOnce(ctx context.Context, set *appset.Set) error {
	err := n.refreshSets(ctx, []*appset.Set{set}, schedule.Now(model.Latest))
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if !n.errand.sets[set] {
		n.errand.sets[set] = false
	}
	n.runOnce(n.childrenOf(set))
	return err
}
