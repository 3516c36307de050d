package model

import (
	"slices"
)

// Category is what a list of many sites needs to know of an outcome.
type Category string

// The categories. A hub stores these words.
const (
	// CategoryOK is Synced and Healthy, with no condition that needs an operator.
	CategoryOK Category = "ok"
	// CategoryUnknown means that nothing is known to be wrong, but the source or the cluster could not be read.
	CategoryUnknown Category = "unknown"
	// CategoryAttention is all the rest.
	CategoryAttention Category = "attention"
)

// Category sums up an outcome in one word.
func (o Outcome) Category() Category {
	switch {
	case o.Good() && o.Summary().Alarms == "":
		return CategoryOK
	case o.Sync == SyncUnknown && (o.Health == Healthy || o.Health == HealthUnknown) && !o.IsBroken():
		return CategoryUnknown
	}
	return CategoryAttention
}

// IsBroken reports whether the definition has a mistake, or a revision has been fetched and does not render.
func (o Outcome) IsBroken() bool {
	rendered := o.LastGood != nil && o.LastGood.Revision == o.Revision
	invalid := slices.ContainsFunc(o.Conditions, func(c Condition) bool { return c.Type == InvalidSpecError })
	return invalid || o.Sync == SyncUnknown && o.Revision != "" && !o.Unobserved && !rendered
}

// HasProblem reports whether a resource is not Healthy, or differs from git. It does not go by the sync status,
// since an error of the whole application makes that Unknown for every resource.
func (r Resource) HasProblem() bool { return r.Health != Healthy || r.Difference != NoDifference }
