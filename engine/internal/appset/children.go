package appset

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Wanted is a generated child that has been checked.
type Wanted struct {
	*api.App
	Object *manifest.Object
	From   string
	// Problem is why it is neither made nor changed.
	Problem  string
	Unplaced bool
}

// Check completes generated children, and finds those that cannot be used. They come
// in the order of their names. One with no usable name has no App.
func (c *Config) Check(children []generate.Child) (all []Wanted) {
	from := map[string][]string{}
	for _, child := range children {
		w := Wanted{Object: &manifest.Object{}, From: child.From, Problem: child.Problem, Unplaced: child.Unplaced}
		_ = kjson.Unmarshal(child.Object, &w.Object.Object) // It is an object.
		if len(w.Object.GetFinalizers()) == 0 && !c.Spec.SyncPolicy.PreserveResourcesOnDeletion {
			w.Object.SetFinalizers([]string{argocd.CascadeFinalizer})
		}
		data, _ := json.Marshal(w.Object.Object)
		var problems api.Problems
		if w.App, problems = argocd.Child(data, c.Lineage, c.Projects, c.Targets); problems.Err() != nil {
			first := problems.Of(api.Error)[0]
			w.Problem = cmp.Or(w.Problem, first.Field+": "+first.Message)
		}
		all, from[w.Object.GetName()] = append(all, w), append(from[w.Object.GetName()], w.From)
	}
	slices.SortStableFunc(all, func(a, b Wanted) int { return cmp.Compare(a.Object.GetName(), b.Object.GetName()) })
	all = slices.CompactFunc(all, func(a, b Wanted) bool { return a.Object.GetName() == b.Object.GetName() })
	for i, w := range all {
		if others := from[w.Object.GetName()][1:]; len(others) > 0 && w.Problem == "" {
			all[i].Problem = fmt.Sprintf("the name %s is a duplicate, which %s gives too; make the names differ", w.Name, others[0])
		}
	}
	return all
}

// alwaysPreserved are the annotations that Argo CD's other parts write.
var alwaysPreserved = []string{"notified.notifications.argoproj.io", manifest.ArgoPrefix + "refresh", manifest.ArgoPrefix + "hydrate"}

// updated returns what an existing child is to become.
func (c *Config) updated(w Wanted, stored []byte) ([]byte, error) {
	if !c.Spec.Updates() {
		return stored, nil
	}
	var live manifest.Object
	if err := kjson.Unmarshal(stored, &live.Object); err != nil {
		return nil, err
	}
	want := w.Object.DeepCopy()
	for field, keys := range map[string][]string{"labels": c.Spec.PreservedFields.Labels, "annotations": slices.Concat(c.Spec.PreservedFields.Annotations, alwaysPreserved)} {
		for _, key := range keys {
			if value, has, _ := unstructured.NestedString(live.Object, "metadata", field, key); has {
				manifest.Mark(want, field, key, value)
			}
		}
	}
	rules := slices.DeleteFunc(slices.Clone(c.Spec.IgnoreApplicationDifferences), func(rule api.Ignore) bool { return rule.Name != "" && rule.Name != w.Name })
	if err := compare.Respect(want, &live, rules); err != nil {
		return nil, fmt.Errorf("ignoreApplicationDifferences: %w", err)
	}
	return json.Marshal(want.Object)
}

// write makes and changes the children, and returns them as members of a rollout.
func (p *pass) write(all []Wanted) (members []rollout.Member, err error) {
	for _, w := range all {
		name := w.Object.GetName()
		old, exists := p.Children.Get(name)
		if why := p.Barred(p.config.ID(), name); why != "" && w.Problem == "" {
			w.Problem = name + " is skipped, since " + why
		} else if exists && old.Lineage.Parent != p.config.ID() && old.Leaving == nil && p.Roster.Has(old.Lineage.Parent) {
			w.Problem = fmt.Sprintf("%s belongs to %s; rename one of the two", name, old.Lineage.Parent)
		}
		if w.Problem != "" {
			// It holds up the steps after its own.
			p.problems, members = append(p.problems, w.From+": "+w.Problem), append(members, rollout.Member{Name: name, Labels: w.Object.GetLabels(), Unplaced: w.Unplaced})
			continue
		}
		child := app.Child{Name: name, UID: cmp.Or(old.UID, rand.Text()), Lineage: p.config.Lineage, Staged: p.config.rolling()}
		if child.Object, err = json.Marshal(w.Object.Object); exists && old.Leaving == nil && err == nil {
			child.Object, err = p.config.updated(w, old.Object)
		}
		if err == nil && !reflect.DeepEqual(child, old) {
			err = p.Children.Put(child)
			p.did(name, map[bool]model.Action{false: model.Create, true: model.Update}[exists])
		}
		if err != nil {
			return nil, err
		}
		members = append(members, rollout.Member{Name: name, Labels: w.Object.GetLabels(), Origin: p.Key.Hash(child.Object), Child: p.Roster.Standing(name)})
	}
	return members, nil
}

// prune removes the children that are no longer generated, unless they are too many.
func (p *pass) prune(all []Wanted) error {
	// A child whose name could not be made may be any of them.
	if !p.config.Spec.Deletes() || slices.ContainsFunc(all, func(w Wanted) bool { return w.App == nil }) {
		return nil
	}
	var extras []string
	going, size := 0, 0
	for _, child := range p.Children.Of(p.config.ID()) {
		if child.Leaving != nil {
			continue
		}
		weight := p.Weight(child.Name)
		if size += weight; !slices.ContainsFunc(all, func(w Wanted) bool { return w.Name == child.Name }) {
			extras, going = append(extras, child.Name), going+weight
		}
	}
	if p.next.PruneBase = cmp.Or(p.next.PruneBase, size-p.count(model.Create)); !p.approved && plan.Held(going, p.next.PruneBase, len(all)) {
		p.condition(model.PruneHeld, "the generators no longer give %s, too much to remove unattended; check 'reckon render %s', then run 'reckon sync %[2]s --prune'",
			some(extras), p.config.ID())
		return nil
	}
	p.next.PruneBase = 0
	return p.remove(extras, app.Departure{Confirmed: p.approved, Commit: p.commit()})
}

// commit is the revision that the generators read, if there is just one.
func (p *pass) commit() (c model.Commit) {
	if commits := slices.Compact(slices.Sorted(maps.Values(p.generation.places))); len(commits) == 1 {
		c.SHA = commits[0]
	}
	return c
}

func (p *pass) remove(names []string, d app.Departure) error {
	for _, name := range names {
		if err := p.Children.Dismiss(name, d); err != nil {
			return err
		}
		p.did(name, model.Prune)
	}
	return nil
}

// leave takes the children of a set that has been pruned with it, in the order that it asks for.
func (p *pass) leave() error {
	left := p.Children.Of(p.config.ID())
	if !p.config.Spec.Deletes() {
		for _, child := range left {
			child.Orphan = true
			if err := p.Children.Put(child); err != nil {
				return err
			}
		}
		left = nil
	}
	if len(left) == 0 {
		p.next.Entries = nil
		defer p.Roster.Wake(p.config.Parent)
		return p.Children.Forget(p.config.ID())
	}
	names := p.next.LastFirst(app.Names(left))
	p.condition(model.Deleting, "it has been pruned from %s, and waits for %s to go", p.config.Parent, some(names))
	if p.config.rolling() && strings.EqualFold(p.config.Spec.Strategy.DeletionOrder, "reverse") {
		names = names[:1]
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		child, _ := p.Children.Get(name)
		return child.Leaving != nil
	})
	if len(names) > 0 {
		// One without a finalizer has gone already.
		defer p.Touch()
	}
	return p.remove(names, *p.config.Leaving)
}

func some(items []string) string {
	const most = 3
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
