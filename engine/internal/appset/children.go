package appset

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// writeChildren makes and changes the children. It returns them as members
// of a rollout, and says why any of them could not be written.
func (r *reconcile) writeChildren() (members []rollout.Member, problems []string, err error) {
	for _, w := range r.generation.Wanted {
		member := rollout.Member{Name: w.Name(), Labels: w.Object.GetLabels()}
		if problem := r.problemOf(w); problem != "" {
			// It is a member all the same, and so holds up the steps after its own.
			problems = append(problems, w.From+": "+problem)
			member.Unplaced = w.Unplaced
		} else {
			child, err := r.writeChild(w)
			if err != nil {
				return nil, nil, err
			}
			member.Digest, member.Child = r.children.Store.Digest(child), r.children.Board.Status(child.ID)
		}
		members = append(members, member)
	}
	return members, problems, nil
}

func (r *reconcile) problemOf(w Wanted) string {
	if why := r.children.WhyRefused(r.config.ID(), w.Name()); why != "" && w.Problem == "" {
		return w.Name() + " is skipped, since " + why
	}
	stored, exists := r.children.Store.Get(w.Name())
	owner := stored.Lineage.Parent
	if exists && owner != r.config.ID() && stored.Removal == nil && r.children.Board.Has(owner) {
		r.awaitsChild = true
		return fmt.Sprintf("%s belongs to %s; rename one of the two", w.Name(), owner)
	}
	return w.Problem
}

func (r *reconcile) writeChild(w Wanted) (children.Child, error) {
	stored, exists := r.children.Store.Get(w.Name())
	definition, err := r.config.definitionOf(w, stored)
	if err != nil {
		return children.Child{}, err
	}
	child := children.Child{
		ID: w.Name(), UID: cmp.Or(stored.UID, rand.Text()), Object: definition,
		Lineage: r.config.Lineage, Staged: r.config.rolling(),
	}
	if reflect.DeepEqual(child, stored) {
		return child, nil
	}

	if err := r.children.Store.Put(child); err != nil {
		return children.Child{}, err
	}
	if exists {
		r.addStep(child.ID, model.Update)
	} else {
		r.addStep(child.ID, model.Create)
	}
	return child, nil
}

// pruneChildren removes the children that are no longer generated, unless they are too many.
func (r *reconcile) pruneChildren(ctx context.Context) error {
	wanted := r.generation.Wanted
	// A child whose name could not be made may be any of them.
	if !r.config.Spec.Deletes() || slices.ContainsFunc(wanted, func(w Wanted) bool { return w.App == nil }) {
		return nil
	}

	var extras []string
	var extraWeight, totalWeight int
	for _, child := range r.children.Store.Of(r.config.ID()) {
		if child.Removal != nil {
			continue
		}
		weight, err := r.children.Weight(ctx, child.ID)
		if err != nil {
			return err
		}
		totalWeight += weight
		if !slices.ContainsFunc(wanted, func(w Wanted) bool { return w.Name() == child.ID }) {
			extras = append(extras, child.ID)
			extraWeight += weight
		}
	}

	created := model.Sync{Resources: r.steps}.Count(model.Create)
	r.state.PruneBase = plan.SetPrune{
		Extra: extraWeight, Existing: totalWeight - created, Wanted: len(wanted),
		Base: r.state.PruneBase, Approved: r.approved,
	}.Held()
	if r.state.PruneBase > 0 {
		const format = "the generators no longer give %s, too much to remove unattended; " +
			"check 'reckon render %s', then run 'reckon sync %[2]s --prune'"
		r.addCondition(model.PruneHeld, format, abridge(extras), r.config.ID())
		return nil
	}
	return r.prune(extras, api.Removal{Confirmed: r.approved, Commit: r.generation.commit()})
}

func (r *reconcile) prune(names []string, removal api.Removal) error {
	for _, name := range names {
		if err := r.children.Store.Prune(name, removal); err != nil {
			return err
		}
		r.addStep(name, model.Prune)
	}
	return nil
}

// removeAll takes the children of a set that has been pruned with it, in the order that it asks for.
func (r *reconcile) removeAll() error {
	remaining := r.children.Store.Of(r.config.ID())
	if !r.config.Spec.Deletes() {
		for _, child := range remaining {
			child.Orphan = true
			if err := r.children.Store.Put(child); err != nil {
				return err
			}
		}
		remaining = nil
	}
	if len(remaining) == 0 {
		r.state.Entries = nil
		return r.children.Store.EndRemoval(r.config.ID())
	}

	names := r.state.LastFirst(children.IDs(remaining))
	const format = "it has been pruned from %s, and waits for %s to go"
	r.addCondition(model.Deleting, format, r.config.Parent, abridge(names))
	if r.config.rolling() && strings.EqualFold(r.config.Spec.Strategy.DeletionOrder, "reverse") {
		names = names[:1]
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		child, _ := r.children.Store.Get(name)
		return child.Removal != nil
	})
	// One without a finalizer goes at once.
	r.again = len(names) > 0
	return r.prune(names, *r.config.Removal)
}

// abridge lists the first few of some names.
func abridge(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
