// Package rollout decides when an ApplicationSet runs a pass, and which of its
// children may sync. It is pure.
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
	// Digest is the digest of its definition as the set now has it.
	// It is empty if that has a mistake, and Unplaced is set if that leaves its step unknown.
	Digest   string
	Unplaced bool
	// Child is nil until it has been compared.
	Child *api.ChildStatus
}

// Facts is all that a pass of a rollout rests on.
type Facts struct {
	Steps []argocd.Step
	// Members are in the order of their names.
	Members []Member
	Entries []model.SetEntry
	// Inputs holds the revisions that the generators read, keyed as a child's are.
	Inputs map[string]string
	// Asked names the children that have just asked git, together with the generators.
	Asked []string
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
		if m.Child != nil && m.Child.Digest != m.Digest {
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
	if e.Status == "" || e.Origin != m.Digest {
		e = model.SetEntry{Name: m.Name, Status: model.StepWaiting, Origin: m.Digest, Again: e.Started() || e.Again}
	}
	if c == nil {
		return e
	}
	// While git is away a child has no revision, which is no new one.
	if c.Render != "" && c.Render != e.Render || len(c.Revisions) > 0 && !maps.Equal(c.Revisions, e.Revisions) {
		// One that is stuck keeps its place through a commit that changes nothing for it.
		if !e.Started() || c.Render != e.Render {
			e.Status, e.Again = model.StepWaiting, e.Again || e.Started()
		}
		e.Render, e.Revisions = c.Render, c.Revisions
	}
	if e.Status == model.StepWaiting && c.Synced() || e.Status == model.StepPending && c.Attempts > e.After {
		e.Status = model.StepProgressing
	}
	if e.Status == model.StepProgressing && c.Good() {
		e.Status, e.Again = model.StepHealthy, false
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
			if m.Unplaced && n > 0 || !m.Unplaced && !(api.Selector{MatchExpressions: step.MatchExpressions}).Matches(m.Labels) {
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
	if free < len(own) {
		// Who is first must not depend on who hears of a commit first.
		earlier = slices.Concat(earlier, own)
	}
	var again, others []int
	for _, i := range own {
		switch e := d.Entries[i]; {
		case e.Started():
			free--
		case e.Status != model.StepWaiting || e.Origin == "":
		case e.Again:
			again = append(again, i)
		default:
			others = append(others, i)
		}
	}
	for _, i := range slices.Concat(again, others) {
		// One that cannot start yet keeps its turn.
		e, c := &d.Entries[i], f.Members[i].Child
		if free--; free >= 0 && c != nil && c.Render != "" && d.sure(f, i, earlier) {
			e.Status, e.After = model.StepPending, c.Attempts
		}
	}
	d.Unsure = slices.Compact(slices.Sorted(slices.Values(d.Unsure)))
}

// sure reports whether a child, some others and the generators all speak of one commit.
// Children learn of a commit one by one, and a success at another vouches for nothing.
func (d *Decision) sure(f Facts, i int, others []int) bool {
	m, before := f.Members[i], len(d.Unsure)
	doubt := func(name string, revisions map[string]string) {
		same, related := agreement(m.Child.Revisions, revisions)
		if !same || related && (!slices.Contains(f.Asked, m.Name) || !slices.Contains(f.Asked, name)) {
			d.Unsure = append(d.Unsure, m.Name, name)
		}
	}
	doubt(m.Name, f.Inputs)
	for _, j := range others {
		if other := f.Members[j]; other.Child != nil && other.Child.Render != "" {
			doubt(other.Name, other.Child.Revisions)
		}
	}
	return len(d.Unsure) == before
}

// agreement compares the revisions of the sources that two have in common. related is set
// if they differ in a repository that they name by different refs, which may be one branch.
func agreement(a, b map[string]string) (same, related bool) {
	same = true
	for source, revision := range a {
		for other, theirs := range b {
			repository, _, _ := strings.Cut(source, "\n")
			same = same && (source != other || revision == theirs)
			related = related || source != other && revision != theirs && strings.HasPrefix(other, repository+"\n")
		}
	}
	return same, related
}

func (d *Decision) waitsFor(f Facts, n int, members []int) string {
	var causes []string
	for _, i := range members {
		e, c := d.Entries[i], f.Members[i].Child
		switch {
		case e.Status == model.StepHealthy && c.Good():
		case f.Members[i].Digest == "":
			causes = append(causes, e.Name+", which has a mistake")
		case c == nil:
			causes = append(causes, e.Name+" to be compared")
		case e.Status == model.StepWaiting && c.Render != "" && f.Steps[n].MaxUpdate != "":
			causes = append(causes, e.Name+", which maxUpdate holds back")
		default:
			cause := fmt.Sprintf("%s, which is %s and %s", e.Name, c.Sync, c.Health)
			if c.Phase == model.Failed {
				cause += " after a failed sync"
			} else if c.Applied && c.Sync == model.OutOfSync && e.Status != model.StepPending {
				cause += " until 'reckon sync " + e.Name + " --prune'"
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
