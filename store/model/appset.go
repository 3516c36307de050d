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

// SetEntry is the stored state of one child of a set.
type SetEntry struct {
	Name   string     `json:"name"`
	Step   int        `json:"step"`
	Status StepStatus `json:"status,omitempty"`
	// Origin, Render and Revisions identify the version of the child that Status is about.
	Origin    string            `json:"origin,omitempty"`
	Render    string            `json:"render,omitempty"`
	Revisions map[string]string `json:"revisions,omitempty"`
	// After is the sequence number of the child's last sync before it became Pending.
	After int64 `json:"after,omitempty"`
	// Again is set if the child was rolling out when its revision changed, so that it gets the fix first.
	Again bool `json:"again,omitempty"`
}

// Started reports whether the child counts against its step's limit on concurrent updates.
func (e SetEntry) Started() bool { return e.Status == StepPending || e.Status == StepProgressing }

// SetState is what an ApplicationSet must remember across a restart.
type SetState struct {
	Reconciles int64       `json:"passes"`
	Conditions []Condition `json:"conditions"`
	Entries    []SetEntry  `json:"entries"`
	// PruneBase is the set's size when the children now waiting to be removed left it.
	PruneBase int `json:"pruneBase,omitempty"`
}

// AppSet is the state of an ApplicationSet.
type AppSet struct {
	Name         string      `json:"name"`
	Reconciles   int64       `json:"passes"`
	Conditions   []Condition `json:"conditions"`
	Applications []SetChild  `json:"applications"`
}

// Of returns the part of the state that users see.
func (s SetState) Of(name string) AppSet {
	children := make([]SetChild, len(s.Entries))
	for i, e := range s.Entries {
		children[i] = SetChild{Name: e.Name, Step: e.Step, Status: e.Status}
	}
	slices.SortStableFunc(children, func(a, b SetChild) int { return cmp.Compare(a.Step, b.Step) })

	return AppSet{
		Name:         name,
		Reconciles:   s.Reconciles,
		Conditions:   append([]Condition{}, s.Conditions...),
		Applications: children,
	}
}

// The conditions of an ApplicationSet, which may also have PruneHeld, Deleting and ConfigWarning.
const (
	ErrorOccurred        ConditionType = "ErrorOccurred"
	RolloutProgressing   ConditionType = "RolloutProgressing"
	InvalidRolloutConfig ConditionType = "InvalidRolloutConfig"
)

// OK reports whether the set's last reconcile had no error and held back no prune.
func (s AppSet) OK() bool {
	return !slices.ContainsFunc(s.Conditions, func(c Condition) bool {
		return c.Type == ErrorOccurred || c.Type == PruneHeld
	})
}

// LastFirst orders children by descending step. Those in no step come first.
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
