package model

import (
	"encoding/json"
	"slices"
)

// UpsyncSpec says what an Upsync mirrors. With neither Targets nor TargetSelector it is for every target.
type UpsyncSpec struct {
	Targets        []string `json:"targets"`
	TargetSelector string   `json:"targetSelector"`
	Resources      []Scope  `json:"resources"`
}

// Scope is the objects of one kind that fit a label selector, in one namespace or in all.
type Scope struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Selector   string `json:"selector"`
}

// Upsync is the state of an Upsync, which mirrors live objects into the history.
type Upsync struct {
	Name string `json:"name"`
	// Spec is its last valid spec.
	Spec       UpsyncSpec  `json:"spec"`
	Targets    []string    `json:"targets"`
	Conditions []Condition `json:"conditions"`
}

// Feed names the mirrors of one kind in one target.
type Feed struct{ Target, Group, Kind string }

// FeedFault is why the mirrors of a feed, in one namespace or in all, are not being updated.
type FeedFault struct {
	Upsync    string `json:"upsync"`
	Namespace string `json:"namespace"`
	// Spared lists the namespaces, or "" for all, that another Upsync has listed in full.
	Spared []string `json:"spared,omitempty"`
	Condition
}

// Covers reports whether the fault may make the objects of a namespace stale. "" is for those with no namespace.
func (f FeedFault) Covers(namespace string) bool {
	affected := f.Namespace == "" || namespace == "" || f.Namespace == namespace
	spared := slices.Contains(f.Spared, "") || slices.Contains(f.Spared, namespace)
	return affected && !spared
}

// MirrorName names an object within a feed.
type MirrorName struct{ Namespace, Name string }

// MirrorMark tells whether a live object is as it was last mirrored.
type MirrorMark struct {
	ResourceVersion string
	// Digest is a keyed hash of all that is kept of it.
	Digest int64
}

// Copy is what is kept of a live object. Object has neither secret values nor bookkeeping.
type Copy struct {
	UID string `json:"uid"`
	// Owner is the kind and name of the object's controller.
	Owner    string          `json:"owner"`
	Deleting bool            `json:"deleting"`
	Object   json.RawMessage `json:"object"`
}

// MirrorChange is a new state of a mirror. With no Copy the mirror has ended.
type MirrorChange struct {
	MirrorName
	MirrorMark
	Copy *Copy
}

// Upsynced is the only state that a mirror ever has.
const Upsynced = "Upsync"

// Mirror is a mirrored object at some moment.
type Mirror struct {
	Target string `json:"target"`
	ResourceKey
	State string `json:"state"`
	// Stale is set if the object may have changed unseen.
	Stale bool `json:"stale"`
	// Since is when it was first seen like this. In a history, Gone marks its end.
	Since Time `json:"since"`
	Gone  bool `json:"gone"`
	Copy
}
