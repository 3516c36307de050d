package rollout

import "github.com/reckon-cd/reckon/engine/internal/api"

// Matters reports whether a change of a child calls for a pass of its set. A nil
// child does not exist. rolling is set if the set has a RollingSync strategy.
func Matters(old, now *api.ChildStatus, rolling bool) bool {
	switch {
	case now == nil:
		return old != nil
	case old == nil:
		// The set has made it, but only now learns how it stands.
		return rolling
	case old.Digest != now.Digest, old.Deleting != now.Deleting:
		return true
	}
	// OutOfSync with other objects is another sync status.
	sameSync := old.Sync == now.Sync && old.Render == now.Render && old.Applied == now.Applied
	return rolling && (!sameSync || old.Health != now.Health || old.Phase != now.Phase || old.Attempts != now.Attempts)
}
