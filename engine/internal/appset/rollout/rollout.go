// Package rollout decides when an ApplicationSet is reconciled, and which of its children may sync. It is pure.
//
// Under the RollingSync strategy, a step opens only when every child of the earlier steps is synced and healthy at
// the same commit.
package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/store/model"
)

// Member is one of a set's children.
type Member struct {
	Name   string
	Labels map[string]string
	// Digest identifies the child's definition as the set generates it. It is empty if the definition has a mistake.
	Digest string
	// Unplaced is set if such a mistake leaves the child's step unknown.
	Unplaced bool
	// Child is nil until the child has been compared with its cluster.
	Child *api.ChildStatus
}

// Facts is everything that Advance looks at.
type Facts struct {
	Steps []argocd.Step
	// Members is sorted by name.
	Members []Member
	// Entries is the result of the previous call.
	Entries []model.SetEntry
	// Inputs holds the revisions that the generators read, with the same keys as a child's Revisions.
	Inputs map[string]string
	// Polled names the children that have just polled git, at the same time as the generators.
	Polled []string
}

// Decision is the next state of a rollout.
type Decision struct {
	// Entries has one entry for each member, in the same order.
	Entries []model.SetEntry
	// Waiting says what the first unfinished step waits for.
	Waiting string
	// Mistakes says what is wrong with the steps.
	Mistakes []string
	// MustPoll names the children whose revisions disagree, so that a step could not be opened. These children and the
	// generators must poll git again.
	MustPoll []string
}

// noStep is the step number of a child that no step selects. Real steps are numbered from 1.
const noStep = -1

// child is a member together with its entry in the Decision.
type child struct {
	Member
	entry *model.SetEntry
}

// rendered reports whether the child has loaded its objects under its current definition.
func (c child) rendered() bool { return c.Child != nil && c.Child.Render != "" }

// step is a step of the strategy together with the children that it selects.
type step struct {
	argocd.Step
	number   int
	children []child
}

// Advance moves each child on as far as it may go.
func Advance(f Facts) Decision {
	previous := map[string]model.SetEntry{}
	for _, entry := range f.Entries {
		previous[entry.Name] = entry
	}

	var d Decision
	if len(f.Members) > 0 {
		// A set with no children stores its entries as null.
		d.Entries = make([]model.SetEntry, len(f.Members))
	}
	children := make([]child, len(f.Members))
	for i, m := range f.Members {
		if m.Child != nil && m.Child.Digest != m.Digest {
			// A status from an earlier definition says nothing about this one.
			m.Child = nil
		}
		d.Entries[i] = updateEntry(previous[m.Name], m)
		children[i] = child{Member: m, entry: &d.Entries[i]}
	}

	steps := d.assignSteps(f.Steps, children)
	d.checkSteps(steps)

	var earlier []child
	for _, s := range steps {
		d.startChildren(f, s, earlier)
		d.Waiting = s.waitsFor()
		if d.Waiting != "" {
			break
		}
		earlier = append(earlier, s.children...)
	}
	d.MustPoll = slices.Compact(slices.Sorted(slices.Values(d.MustPoll)))
	return d
}

// updateEntry applies the transitions that follow from the child's own status.
func updateEntry(e model.SetEntry, m Member) model.SetEntry {
	if e.Status == "" || e.Origin != m.Digest {
		e = model.SetEntry{Name: m.Name, Status: model.StepWaiting, Origin: m.Digest, Again: e.Again || e.Started()}
	}
	status := m.Child
	if status == nil {
		return e
	}

	// While git is unreachable a child has no render and no revisions. That does not count as a change.
	newRender := status.Render != "" && status.Render != e.Render
	newRevisions := len(status.Revisions) > 0 && !maps.Equal(status.Revisions, e.Revisions)
	if newRender || newRevisions {
		// A child that has started keeps its place through a commit that changes none of its objects.
		if !e.Started() || status.Render != e.Render {
			e.Again = e.Again || e.Started()
			e.Status = model.StepWaiting
		}
		e.Render = status.Render
		e.Revisions = status.Revisions
	}

	needsNoSync := e.Status == model.StepWaiting && status.Synced()
	syncStarted := e.Status == model.StepPending && status.Attempts > e.After
	if needsNoSync || syncStarted {
		e.Status = model.StepProgressing
	}
	if e.Status == model.StepProgressing && status.Good() {
		e.Status = model.StepHealthy
		e.Again = false
	}
	return e
}

// assignSteps finds the children of each step, and gives each child the number of the first step that selects it.
func (d *Decision) assignSteps(specs []argocd.Step, children []child) []step {
	steps := make([]step, len(specs))
	for i, spec := range specs {
		steps[i] = step{Step: spec, number: i + 1}
	}

	for _, c := range children {
		c.entry.Step = noStep
		for i, s := range steps {
			if !s.selects(c) {
				continue
			}
			steps[i].children = append(s.children, c)
			switch {
			case c.entry.Step == noStep:
				c.entry.Step = s.number
			case len(s.MatchExpressions) > 0:
				d.addMistake("%s is in steps %d and %d, and is synced in the first", c.Name, c.entry.Step, s.number)
			}
		}
		if c.entry.Step == noStep {
			d.addMistake("%s is in no step, and so is never synced", c.Name)
		}
	}
	return steps
}

// selects puts a child whose step is unknown into the first step, so that it holds back all later ones.
func (s step) selects(c child) bool {
	if c.Unplaced {
		return s.number == 1
	}
	return api.Selector{MatchExpressions: s.MatchExpressions}.Matches(c.Labels)
}

func (d *Decision) checkSteps(steps []step) {
	for _, s := range steps {
		if _, valid := s.Limit(1); !valid {
			d.addMistake("the maxUpdate of step %d is neither a number nor a percentage, and counts as 1", s.number)
		}
		if len(s.children) == 0 {
			d.addMistake("step %d has no application", s.number)
		}
	}
}

func (d *Decision) addMistake(format string, values ...any) {
	d.Mistakes = append(d.Mistakes, fmt.Sprintf(format, values...))
}

// startChildren gives the free places of an open step to its waiting children. earlier holds the children of the
// steps before it.
func (d *Decision) startChildren(f Facts, s step, earlier []child) {
	own := slices.DeleteFunc(slices.Clone(s.children), func(c child) bool { return c.entry.Step != s.number })
	free, _ := s.Limit(len(own))
	mustAgree := earlier
	if free < len(own) {
		// Which child goes first must not depend on which one learns of a commit first.
		mustAgree = slices.Concat(earlier, own)
	}

	// Children that were interrupted go first, so that a fix reaches the one that is stuck.
	var interrupted, others []child
	for _, c := range own {
		waiting := c.entry.Status == model.StepWaiting && c.entry.Origin != ""
		switch {
		case c.entry.Started():
			free--
		case waiting && c.entry.Again:
			interrupted = append(interrupted, c)
		case waiting:
			others = append(others, c)
		}
	}

	// A child that cannot start yet still takes up its place.
	queue := slices.Concat(interrupted, others)
	for _, c := range queue[:min(max(free, 0), len(queue))] {
		if !c.rendered() {
			continue
		}
		if unsure := disagreements(f, c, mustAgree); len(unsure) > 0 {
			d.MustPoll = append(d.MustPoll, unsure...)
			continue
		}
		c.entry.Status = model.StepPending
		c.entry.After = c.Child.Attempts
	}
}

// disagreements returns the names of the children that must poll again before c may start. It returns none if c, the
// others and the generators are all at the same commit. Children learn of a commit one by one, and a success at
// another commit proves nothing.
func disagreements(f Facts, c child, others []child) []string {
	var names []string
	compareWith := func(name string, revisions map[string]string) {
		conflict, suspect := compareRevisions(c.Child.Revisions, revisions)
		bothPolled := slices.Contains(f.Polled, c.Name) && slices.Contains(f.Polled, name)
		if conflict || suspect && !bothPolled {
			names = append(names, c.Name, name)
		}
	}

	compareWith(c.Name, f.Inputs)
	for _, other := range others {
		if other.rendered() {
			compareWith(other.Name, other.Child.Revisions)
		}
	}
	return names
}

// compareRevisions compares two sets of revisions, whose keys are a repository and a ref on two lines. conflict is
// set if one ref has two revisions. suspect is set if two refs of one repository differ, since they may be two names
// for one branch.
func compareRevisions(a, b map[string]string) (conflict, suspect bool) {
	for source, revision := range a {
		repository, _, _ := strings.Cut(source, "\n")
		for otherSource, otherRevision := range b {
			if revision == otherRevision {
				continue
			}
			switch {
			case source == otherSource:
				conflict = true
			case strings.HasPrefix(otherSource, repository+"\n"):
				suspect = true
			}
		}
	}
	return conflict, suspect
}

// waitsFor says what keeps the step from being finished. It returns "" if the step is finished.
func (s step) waitsFor() string {
	var causes []string
	for _, c := range s.children {
		if c.entry.Status == model.StepHealthy && c.Child.Good() {
			continue
		}
		switch {
		case c.Digest == "":
			causes = append(causes, c.Name+", which has a mistake")
		case c.Child == nil:
			causes = append(causes, c.Name+" to be compared")
		case c.entry.Status == model.StepWaiting && c.rendered() && s.MaxUpdate != "":
			causes = append(causes, c.Name+", which maxUpdate holds back")
		default:
			// Only the first cause is shown, and this kind is the most useful.
			causes = slices.Insert(causes, 0, c.describe())
		}
	}

	switch len(causes) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("step %d waits for %s", s.number, causes[0])
	}
	return fmt.Sprintf("step %d waits for %s, and %d more", s.number, causes[0], len(causes)-1)
}

// describe words the status of a child that has been compared.
func (c child) describe() string {
	status := c.Child
	text := fmt.Sprintf("%s, which is %s and %s", c.Name, status.Sync, status.Health)
	switch {
	case status.Phase == model.Failed:
		return text + " after a failed sync"
	case status.Applied && status.Sync == model.OutOfSync && c.entry.Status != model.StepPending:
		return text + " until 'reckon sync " + c.Name + " --prune'"
	}
	return text
}
