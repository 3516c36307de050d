// Package rollout decides when an ApplicationSet runs a pass, and which of its
// children may sync. It is pure.
package rollout

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// Member is one of a set's children.
type Member struct {
	Name   string
	Labels map[string]string
	// Origin is the digest of its definition as the set now has it.
	Origin string
	// Child is nil until it has been compared.
	Child *Child
}

// Facts is all that a pass of a rollout rests on.
type Facts struct {
	Steps []spec.Step
	// Members are in the order of their names.
	Members []Member
	Entries []model.SetEntry
	// Inputs holds the revisions that the generators read, keyed as a child's are.
	Inputs map[string]string
}

// Decision is the rollout after a pass.
type Decision struct {
	Entries []model.SetEntry
	// Waiting says what the first unfinished step waits for, and Mistakes what is amiss with the steps.
	Waiting  string
	Mistakes []string
	// Unsure names the children whose revisions disagree, so that a step could not be opened. They,
	// and the generators, must ask git again.
	Unsure []string
}

// Advance moves each child on as far as it may go.
func Advance(f Facts) (d Decision) {
	known := map[string]model.SetEntry{}
	for _, e := range f.Entries {
		known[e.Name] = e
	}
	for i, m := range f.Members {
		if m.Child != nil && m.Child.Origin != m.Origin {
			// What was found under an earlier spec says nothing about this one.
			f.Members = slices.Clone(f.Members)
			f.Members[i].Child = nil
		}
		d.Entries = append(d.Entries, follow(known[m.Name], f.Members[i]))
	}
	var earlier []int
	for n, members := range d.assign(f) {
		if d.Waiting == "" {
			d.start(f, n, members, earlier)
			d.Waiting = d.waitsFor(f, n, members)
		}
		earlier = append(earlier, members...)
	}
	return d
}

// follow applies the transitions that a child makes by itself.
func follow(e model.SetEntry, m Member) model.SetEntry {
	c := m.Child
	if e.Status == "" || e.Origin != m.Origin {
		e = model.SetEntry{Name: m.Name, Status: model.StepWaiting, Origin: m.Origin}
	}
	if c == nil {
		return e
	}
	// While git is away a child has no revision, which is no new one.
	if c.Render != "" && c.Render != e.Render || len(c.Revisions) > 0 && !maps.Equal(c.Revisions, e.Revisions) {
		e.Status, e.Render, e.Revisions = model.StepWaiting, c.Render, c.Revisions
	}
	if e.Status == model.StepWaiting && c.synced() || e.Status == model.StepPending && c.Attempts > e.After {
		e.Status = model.StepProgressing
	}
	if e.Status == model.StepProgressing && c.Good() {
		e.Status = model.StepHealthy
	}
	return e
}

// assign numbers each child by its first step, and returns the members of every step.
func (d *Decision) assign(f Facts) [][]int {
	steps := make([][]int, len(f.Steps))
	for i, m := range f.Members {
		e := &d.Entries[i]
		e.Step = -1
		for n, step := range f.Steps {
			if !(spec.Selector{MatchExpressions: step.MatchExpressions}).Matches(m.Labels) {
				continue
			}
			if steps[n] = append(steps[n], i); e.Step < 0 {
				e.Step = n + 1
			} else if len(step.MatchExpressions) > 0 {
				d.Mistakes = append(d.Mistakes, fmt.Sprintf("%s is in steps %d and %d, and is synced in the first", m.Name, e.Step, n+1))
			}
		}
		if e.Step < 0 {
			d.Mistakes = append(d.Mistakes, m.Name+" is in no step, and so is never synced")
		}
	}
	for n, step := range f.Steps {
		if _, valid := step.Limit(1); !valid {
			d.Mistakes = append(d.Mistakes, fmt.Sprintf("the maxUpdate of step %d is neither a number nor a percentage, and counts as 1", n+1))
		}
		if len(steps[n]) == 0 {
			d.Mistakes = append(d.Mistakes, fmt.Sprintf("step %d has no application", n+1))
		}
	}
	return steps
}

// start gives the free places of an open step to its waiting children.
func (d *Decision) start(f Facts, n int, members, earlier []int) {
	own := slices.DeleteFunc(slices.Clone(members), func(i int) bool { return d.Entries[i].Step != n+1 })
	free, _ := f.Steps[n].Limit(len(own))
	for _, i := range own {
		if d.Entries[i].Started() {
			free--
		}
	}
	for _, i := range own {
		e, c := &d.Entries[i], f.Members[i].Child
		if e.Status != model.StepWaiting || c == nil || c.Render == "" || free <= 0 {
			continue
		}
		// Children learn of a commit one by one. A success at another revision vouches for nothing.
		agreed := !disagree(c.Revisions, f.Inputs)
		for _, j := range earlier {
			if other := f.Members[j]; disagree(c.Revisions, other.Child.Revisions) {
				agreed, d.Unsure = false, append(d.Unsure, other.Name)
			}
		}
		if free--; agreed {
			e.Status, e.After = model.StepPending, c.Attempts
		} else {
			d.Unsure = append(d.Unsure, e.Name)
		}
	}
	d.Unsure = slices.Compact(slices.Sorted(slices.Values(d.Unsure)))
}

func disagree(a, b map[string]string) bool {
	for source, revision := range a {
		if other, shared := b[source]; shared && other != revision {
			return true
		}
	}
	return false
}

func (d *Decision) waitsFor(f Facts, n int, members []int) string {
	var causes []string
	for _, i := range members {
		e, c := d.Entries[i], f.Members[i].Child
		switch {
		case e.Status == model.StepHealthy && c.Good():
		case c == nil:
			causes = append(causes, e.Name+" to be compared")
		case e.Status == model.StepWaiting && c.Render != "" && f.Steps[n].MaxUpdate != "":
			causes = append(causes, e.Name+", which maxUpdate holds back")
		default:
			cause := fmt.Sprintf("%s, which is %s and %s", e.Name, c.Sync, c.Health)
			if c.Phase == model.Failed {
				cause += " after a failed sync"
			}
			causes = slices.Insert(causes, 0, cause)
		}
	}
	switch len(causes) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("step %d waits for %s", n+1, causes[0])
	}
	return fmt.Sprintf("step %d waits for %s, and %d more", n+1, causes[0], len(causes)-1)
}
