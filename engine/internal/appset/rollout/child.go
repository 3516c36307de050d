package rollout

import "github.com/reckon-cd/reckon/store/model"

// Child is what a parent, an application or a set, sees of one of its children.
type Child struct {
	// Origin is a digest of the spec, labels, annotations and finalizers that the rest speaks of.
	Origin   string
	Deleting bool

	Sync   model.SyncStatus
	Health model.Health
	// Render identifies the objects that it wants. It is empty unless they have been loaded under Origin.
	Render string
	// Applied is set once Render has been synced in full.
	Applied bool
	// Attempts is the sequence number of its last sync of a whole revision, and Phase that sync's.
	Attempts int64
	Phase    model.Phase

	// Revisions holds, by repository and targetRevision, the revision that it has seen.
	Revisions                map[string]string
	ReconciledAt, ObservedAt model.Time
	Message                  string
	// Alarm is a condition that its parent is to show too, and Size how many objects it has, its children's included.
	Alarm model.Condition
	Size  int
	// These are set while a canary keeps its application from applying new revisions, or from healing.
	HoldsRevisions, HoldsHeals bool
}

// Good reports whether the child is Synced and Healthy with what it now wants.
func (c *Child) Good() bool { return c.synced() && c.Health == model.Healthy }

func (c *Child) synced() bool {
	return c != nil && c.Render != "" && c.Applied && c.Sync == model.Synced
}

// Matters reports whether a change of a child calls for a pass of its set. A nil
// child does not exist. rolling is set if the set has a RollingSync strategy.
func Matters(old, now *Child, rolling bool) bool {
	switch {
	case now == nil:
		return old != nil
	case old == nil:
		// The set has made it, but only now learns how it stands.
		return rolling
	case old.Origin != now.Origin, old.Deleting != now.Deleting:
		return true
	}
	// OutOfSync with other objects is another sync status.
	sameSync := old.Sync == now.Sync && old.Render == now.Render && old.Applied == now.Applied
	return rolling && (!sameSync || old.Health != now.Health || old.Phase != now.Phase || old.Attempts != now.Attempts)
}
