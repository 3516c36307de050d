package model

import (
	"cmp"
	"math"
	"slices"
)

// StepStatus is how far a child of an ApplicationSet has come in a rollout.
type StepStatus string

// The statuses. Pending means that its sync has been allowed, and has not begun.
const (
	StepWaiting     StepStatus = "Waiting"
	StepPending     StepStatus = "Pending"
	StepProgressing StepStatus = "Progressing"
	StepHealthy     StepStatus = "Healthy"
)

// SetChild is a child of an ApplicationSet. With no RollingSync it has neither step nor status.
type SetChild struct {
	Name string `json:"name"`
	// Step counts from 1, and is -1 for a child that no step selects.
	Step   int        `json:"step"`
	Status StepStatus `json:"status"`
}

// SetEntry is what a set remembers of a child.
type SetEntry struct {
	Name   string     `json:"name"`
	Step   int        `json:"step"`
	Status StepStatus `json:"status,omitempty"`
	// Origin, Render and Revisions are what Status speaks of.
	Origin    string            `json:"origin,omitempty"`
	Render    string            `json:"render,omitempty"`
	Revisions map[string]string `json:"revisions,omitempty"`
	// After is the sequence number of the child's last sync before it became Pending.
	After int64 `json:"after,omitempty"`
	// Again is set if it was under way when its revision changed, so that a fix goes to it first.
	Again bool `json:"again,omitempty"`
}

// Started reports whether the child takes up one of its step's places.
func (e SetEntry) Started() bool { return e.Status == StepPending || e.Status == StepProgressing }

// SetState is what an ApplicationSet must remember across a restart.
type SetState struct {
	Passes     int64       `json:"passes"`
	Conditions []Condition `json:"conditions"`
	Entries    []SetEntry  `json:"entries"`
	// PruneBase is the set's size when the children now waiting to be removed left it.
	PruneBase int `json:"pruneBase,omitempty"`
}

// AppSet is the state of an ApplicationSet.
type AppSet struct {
	Name         string      `json:"name"`
	Passes       int64       `json:"passes"`
	Conditions   []Condition `json:"conditions"`
	Applications []SetChild  `json:"applications"`
}

// Of is the part of the state that users see.
func (s SetState) Of(name string) AppSet {
	set := AppSet{Name: name, Passes: s.Passes, Conditions: append([]Condition{}, s.Conditions...), Applications: []SetChild{}}
	for _, e := range s.Entries {
		set.Applications = append(set.Applications, SetChild{e.Name, e.Step, e.Status})
	}
	slices.SortStableFunc(set.Applications, func(a, b SetChild) int { return a.Step - b.Step })
	return set
}

// The conditions of an ApplicationSet, which may have PruneHeld, Deleting and ConfigWarning too.
const (
	ErrorOccurred        ConditionType = "ErrorOccurred"
	RolloutProgressing   ConditionType = "RolloutProgressing"
	InvalidRolloutConfig ConditionType = "InvalidRolloutConfig"
)

// Sound reports whether the set's last pass did all that it should.
func (s AppSet) Sound() bool {
	return !slices.ContainsFunc(s.Conditions, func(c Condition) bool { return c.Type == ErrorOccurred || c.Type == PruneHeld })
}

// LastFirst orders children by descending step. Those in none come first.
func (s SetState) LastFirst(names []string) []string {
	steps := map[string]int{}
	for _, e := range s.Entries {
		steps[e.Name] = e.Step
	}
	rank := func(name string) int {
		if steps[name] <= 0 {
			return math.MaxInt
		}
		return steps[name]
	}
	return slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(rank(b), rank(a)) })
}
