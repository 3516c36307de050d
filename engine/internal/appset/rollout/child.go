package rollout

import "github.com/reckon-cd/reckon/engine/internal/api"

// NeedsReconcile reports whether a change in a child's status calls for a reconcile of its set. A nil status means
// that the child does not exist. rolling is set if the set has a RollingSync strategy.
func NeedsReconcile(old, now *api.ChildStatus, rolling bool) bool {
	switch {
	case now == nil:
		return old != nil
	case old == nil:
		// The set created the child itself, so only a rollout needs its first status.
		return rolling
	case old.Digest != now.Digest, old.Deleting != now.Deleting:
		return true
	}

	// A child that stays OutOfSync but wants other objects counts as having another sync status.
	syncChanged := old.Sync != now.Sync || old.Render != now.Render || old.Applied != now.Applied
	operationChanged := old.Phase != now.Phase || old.Attempts != now.Attempts
	return rolling && (syncChanged || operationChanged || old.Health != now.Health)
}
