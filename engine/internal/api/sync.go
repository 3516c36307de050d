package api

import (
	"cmp"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// SyncPolicy says when and how an application is synced.
type SyncPolicy struct {
	// Automated turns on syncs that nobody asks for.
	Automated bool
	// Prune and SelfHeal let such syncs delete objects and repair drift. They are never set without Automated.
	Prune, SelfHeal bool
	// AllowEmpty accepts a render with no objects, and a prune of any size.
	AllowEmpty bool
	Retry      Retry
	Options    SyncOptions
	// NamespaceMetadata is for the destination namespace. It counts only with Options.CreateNamespace.
	NamespaceMetadata NamespaceMetadata
}

// RetryForever is the Limit of retries that never end.
const RetryForever = -1

// Retry bounds and spaces the attempts after a failed automated sync.
type Retry struct {
	// Limit is the number of retries, or RetryForever.
	Limit int
	// The pause starts at First and grows by Factor up to Longest. Each is zero for its default.
	First, Longest time.Duration
	Factor         int
}

// Guard says whether an object may be deleted. It is empty if nobody has said.
// A mistyped value is kept as written, so that it can be reported and taken for Refuse.
type Guard string

// The values of a Guard. They are stored.
const (
	Allow   Guard = "true"
	Refuse  Guard = "false"
	Confirm Guard = "confirm"
)

// SyncOptions says how objects are applied and deleted. The zero value holds the defaults.
type SyncOptions struct {
	// Prune guards an object that has left the source, and Delete one whose application is removed.
	Prune, Delete Guard
	// Propagation is foreground, background or orphan, or empty for the default.
	Propagation string

	// CreateNamespace creates the destination namespace if it is missing.
	CreateNamespace bool
	// PruneLast puts off a prune until everything else is applied and healthy.
	PruneLast bool
	// SkipValidation drops the fields that the server does not know, where it would refuse the object.
	SkipValidation bool
	// AllowMissingKind accepts an object whose kind the cluster does not serve yet.
	AllowMissingKind bool
	// ChangedOnly applies only the objects that differ, even at a new revision.
	ChangedOnly bool
	// KeepClientSideFields leaves with kubectl the fields that a client-side apply has set.
	KeepClientSideFields bool
	// Replace writes an object whole, in place of applying it.
	Replace bool
	// Force deletes an object and creates it again if a field that cannot change differs.
	Force bool
	// FailOnShared fails a sync that finds an object of another application.
	FailOnShared bool

	// Written holds the application's options as they were written. It is only for the key of stored comparisons.
	Written []string
}

// NamespaceMetadata is the labels and annotations that a namespace is to carry.
type NamespaceMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Ignore names fields whose live values stand, whatever the source says.
type Ignore struct {
	Group                 string   `json:"group"`
	Kind                  string   `json:"kind"`
	Name                  string   `json:"name"`
	Namespace             string   `json:"namespace"`
	JSONPointers          []string `json:"jsonPointers"`
	JQPathExpressions     []string `json:"jqPathExpressions"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers"`
}

// Selects reports whether the rule is for an object. Group and Kind are globs; an empty Name or Namespace means any.
func (i Ignore) Selects(key model.ResourceKey) bool {
	return matchGlob(i.Group, key.Group) &&
		matchGlob(i.Kind, key.Kind) &&
		cmp.Or(i.Name, key.Name) == key.Name &&
		cmp.Or(i.Namespace, key.Namespace) == key.Namespace
}
