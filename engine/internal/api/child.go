package api

import (
	"fmt"
	"net/url"
	"path"

	"github.com/reckon-cd/reckon/store/model"
)

// IsCanaryKind reports whether an object is a Canary or a MetricTemplate.
func IsCanaryKind(key model.ResourceKey) bool {
	return key.Group == CanaryGroup && (key.Kind == "Canary" || key.Kind == "MetricTemplate")
}

// ChildID is the name under which reckon keeps a child. Only a Canary and its templates belong to a target.
func ChildID(key model.ResourceKey, target string) string {
	switch {
	case IsCanaryKind(key):
		return path.Join(key.Kind, url.PathEscape(target), key.Namespace, key.Name)
	case key.Kind == "ApplicationSet":
		return SetPrefix + key.Name
	case key.IsChildKind() && !key.IsApplication():
		return key.Kind + "/" + key.Name
	}
	return key.Name
}

// ChildStatus is what a parent, an application or a set, sees of one of its children.
type ChildStatus struct {
	// Digest identifies the definition that the rest speaks of.
	Digest   string
	Deleting bool

	Sync    model.SyncStatus
	Health  model.Health
	Message string
	// Render identifies the objects that it wants. It is empty unless they have been loaded under Digest.
	Render string
	// Applied is set once Render has been synced in full.
	Applied bool
	// Attempts is the sequence number of its last sync of a whole revision, and Phase that sync's.
	Attempts int64
	Phase    model.Phase
	// Revisions holds the revision that it has seen of each ref, by SourceRef.Follows.
	Revisions                map[string]string
	ReconciledAt, ObservedAt model.Time

	// Alarm is a condition that its parent is to show too.
	Alarm model.Condition
	// These are set while a canary keeps its application from applying new revisions, or from healing.
	HoldsRevisions, HoldsHeals bool
}

// Synced reports whether the child has what it now wants. c may be nil.
func (c *ChildStatus) Synced() bool {
	return c != nil && c.Render != "" && c.Applied && c.Sync == model.Synced
}

// Good reports whether the child is Synced and Healthy. c may be nil.
func (c *ChildStatus) Good() bool { return c.Synced() && c.Health == model.Healthy }

// Visible is the part of the status that a parent application makes anything of.
func (c *ChildStatus) Visible() string {
	return fmt.Sprintln(c.Digest, c.Sync, c.Health, c.Message, c.Alarm, c.HoldsRevisions, c.HoldsHeals)
}
