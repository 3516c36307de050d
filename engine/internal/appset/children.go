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
func (p *pass) writeChildren() (members []rollout.Member, problems []string, err error) {
	for _, w := range p.generation.Wanted {
		member := rollout.Member{Name: w.Name(), Labels: w.Object.GetLabels()}
		if problem := p.problemOf(w); problem != "" {
			// It is a member all the same, and so holds up the steps after its own.
			problems = append(problems, w.From+": "+problem)
			member.Unplaced = w.Unplaced
		} else {
			child, err := p.writeChild(w)
			if err != nil {
				return nil, nil, err
			}
			member.Digest, member.Child = p.children.Store.Digest(child), p.children.Board.Status(child.ID)
		}
		members = append(members, member)
	}
	return members, problems, nil
}

func (p *pass) problemOf(w Wanted) string {
	if why := p.children.Barred(p.config.ID(), w.Name()); why != "" && w.Problem == "" {
		return w.Name() + " is skipped, since " + why
	}
	stored, exists := p.children.Store.Get(w.Name())
	owner := stored.Lineage.Parent
	if exists && owner != p.config.ID() && stored.Removal == nil && p.children.Board.Has(owner) {
		return fmt.Sprintf("%s belongs to %s; rename one of the two", w.Name(), owner)
	}
	return w.Problem
}

func (p *pass) writeChild(w Wanted) (children.Child, error) {
	stored, exists := p.children.Store.Get(w.Name())
	definition, err := p.config.definitionOf(w, stored)
	if err != nil {
		return children.Child{}, err
	}
	child := children.Child{
		ID: w.Name(), UID: cmp.Or(stored.UID, rand.Text()), Object: definition,
		Lineage: p.config.Lineage, Staged: p.config.rolling(),
	}
	if reflect.DeepEqual(child, stored) {
		return child, nil
	}

	if err := p.children.Store.Put(child); err != nil {
		return children.Child{}, err
	}
	if exists {
		p.addStep(child.ID, model.Update)
	} else {
		p.addStep(child.ID, model.Create)
	}
	return child, nil
}

// pruneChildren removes the children that are no longer generated, unless they are too many.
func (p *pass) pruneChildren(ctx context.Context) error {
	wanted := p.generation.Wanted
	// A child whose name could not be made may be any of them.
	if !p.config.Spec.Deletes() || slices.ContainsFunc(wanted, func(w Wanted) bool { return w.App == nil }) {
		return nil
	}

	var extras []string
	var extraWeight, totalWeight int
	for _, child := range p.children.Store.Of(p.config.ID()) {
		if child.Removal != nil {
			continue
		}
		weight, err := p.children.Weight(ctx, child.ID)
		if err != nil {
			return err
		}
		totalWeight += weight
		if !slices.ContainsFunc(wanted, func(w Wanted) bool { return w.Name() == child.ID }) {
			extras = append(extras, child.ID)
			extraWeight += weight
		}
	}

	created := model.Sync{Resources: p.steps}.Count(model.Create)
	p.state.PruneBase = plan.SetPrune{
		Extra: extraWeight, Existing: totalWeight - created, Wanted: len(wanted),
		Base: p.state.PruneBase, Approved: p.approved,
	}.Held()
	if p.state.PruneBase > 0 {
		const format = "the generators no longer give %s, too much to remove unattended; " +
			"check 'reckon render %s', then run 'reckon sync %[2]s --prune'"
		p.addCondition(model.PruneHeld, format, abridge(extras), p.config.ID())
		return nil
	}
	return p.prune(extras, api.Removal{Confirmed: p.approved, Commit: p.generation.commit()})
}

func (p *pass) prune(names []string, removal api.Removal) error {
	for _, name := range names {
		if err := p.children.Store.Prune(name, removal); err != nil {
			return err
		}
		p.addStep(name, model.Prune)
	}
	return nil
}

// removeAll takes the children of a set that has been pruned with it, in the order that it asks for.
func (p *pass) removeAll() error {
	remaining := p.children.Store.Of(p.config.ID())
	if !p.config.Spec.Deletes() {
		for _, child := range remaining {
			child.Orphan = true
			if err := p.children.Store.Put(child); err != nil {
				return err
			}
		}
		remaining = nil
	}
	if len(remaining) == 0 {
		p.state.Entries = nil
		return p.children.Store.EndRemoval(p.config.ID())
	}

	names := p.state.LastFirst(children.IDs(remaining))
	const format = "it has been pruned from %s, and waits for %s to go"
	p.addCondition(model.Deleting, format, p.config.Parent, abridge(names))
	if p.config.rolling() && strings.EqualFold(p.config.Spec.Strategy.DeletionOrder, "reverse") {
		names = names[:1]
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		child, _ := p.children.Store.Get(name)
		return child.Removal != nil
	})
	// One without a finalizer goes at once.
	p.again = len(names) > 0
	return p.prune(names, *p.config.Removal)
}

// abridge lists the first few of some names.
func abridge(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
