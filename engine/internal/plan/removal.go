package plan

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// RemovalFacts is what the removal of a pruned child rests on, besides its other facts.
type RemovalFacts struct {
	Removal api.Removal
	// HooksOf is the render whose hooks the removal runs. HooksTried is set if the last attempt ran the same.
	HooksOf    string
	HooksTried bool
	// AwaitsHandOver is set where the other applications go on syncing by themselves, as under a daemon.
	AwaitsHandOver bool
	// CleanupPending is set while it has objects on a target that it has left.
	CleanupPending bool
	// Succeeded is set once all has been deleted here that may be.
	Succeeded bool
}

// Remove plans the deletion of all that an application has, between its hooks.
// The guards of each object are checked as it is deleted, so that the sync lists what it kept.
func Remove(c *Comparison, removal api.Removal, trigger model.Trigger) Decision {
	d := Decision{Trigger: trigger, Reason: "the application was removed", Removal: true, Refusal: c.Refusal}
	d.Revision.Commit = removal.Commit
	if removal.Confirmed {
		d.Consent = Asked
	}
	if c.Refusal != "" {
		return d
	}

	extras := slices.DeleteFunc(slices.Clone(c.Extras), func(e Extra) bool {
		isHook := slices.ContainsFunc(c.Hooks, func(h Hook) bool { return h.Key == e.Key })
		return isHook || e.Claim.Kind == HandOver
	})
	// A hook that cleans up after an application would do so under the feet of the one that has taken it over.
	var hooks []Hook
	if !c.LivesOn {
		hooks = c.Hooks
	}
	d.RunsHooks = !c.LivesOn
	d.Steps = Steps(nil, extras, hooks)
	return d
}

// decideRemoval says whether the removal of a pruned child is to start.
func decideRemoval(f Facts) Decision {
	r := f.Removal
	switch {
	case !f.Active || f.Target == nil || f.Target.Incomplete:
		return skip("its objects are not known")
	case f.OperatorWaiting:
		return skip("an operator's sync goes first")
	case f.Running != nil && (!f.Running.Removal || f.Running.Render != r.HooksOf):
		return Decision{Reason: "a sync is running", Supersede: ByRevision}
	case f.Running != nil || f.Healing:
		return skip("a sync is running")
	}
	if reason, wake := Hold(f); reason != "" {
		return Decision{Reason: reason, Wake: wake}
	}
	if reason := RemovalWaits(f); reason != "" {
		return skip(reason)
	}

	trigger := model.Auto
	if r.Removal.Confirmed {
		trigger = model.Manual
	}
	d := Remove(f.Target, r.Removal, trigger)
	switch {
	case r.CleanupPending && (r.Succeeded || len(d.Steps) == 0):
		return skip("it has objects on a target that it has left")
	case f.State.Failure.Removal && f.RetryIn > 0 && r.HooksTried:
		return Decision{Reason: "the last attempt has just failed", Wake: f.RetryIn}
	}
	return d
}

// RemovalWaits says which other application a removal waits for, or returns "".
func RemovalWaits(f Facts) string {
	if f.Target == nil {
		return ""
	}
	return HandOverWaits(f.Target, f.Proof, f.Removal.AwaitsHandOver)
}

// HandOverWaits says why an application may not yet let go of all its objects in a cluster, or returns "".
// If it did so before another had taken some over, and that never happened, they would be left to nobody.
func HandOverWaits(c *Comparison, proof Proof, awaitAutomated bool) string {
	if proof.Pending {
		return "the other applications have yet to say whether they want them"
	}
	for _, e := range c.Extras {
		switch {
		case e.Claim.Kind == Possible:
			return "the application " + e.Claim.App + " may want " + e.Key.String() + ", and cannot be loaded"
		case e.Claim.Kind == Expected, e.Claim.Kind == HandOver && awaitAutomated:
			return "the application " + e.Claim.App + " has yet to take " + e.Key.String() + " over"
		}
	}
	return ""
}

// RemovalUsesNewestHooks reports whether a removal runs the hooks of the target revision, and not those of the
// applied one. The commit that removes an application often empties its folder, so the target
// revision counts only if it has such hooks, or once the applied ones have failed.
func RemovalUsesNewestHooks(state model.AppState, newestHasHooks bool) bool {
	return newestHasHooks || state.Failure.Removal
}

// CleanupFacts is what the deletion of an application's objects on a target that it has left rests on.
type CleanupFacts struct {
	App string
	// Target is where it runs now. It is empty if it runs nowhere.
	Target string
	// NeedsConsent is set when its fixed destination was edited, which is no consent to delete anything.
	NeedsConsent bool
	// Reachable is set while the former target answers.
	Reachable bool
	// Removed is set when the application itself is going. Settled is set when
	// it is Healthy on its new target, with its revision applied in full.
	Removed, Settled        bool
	Suspended, WindowClosed bool
}

// CleanupWaits says why a cleanup must wait, or returns "".
func CleanupWaits(f CleanupFacts) string {
	switch {
	case f.NeedsConsent && !f.Removed:
		return "its destination was changed, so delete them with 'reckon sync " + f.App + " --prune', or leave them"
	case !f.Reachable:
		return "they are deleted when it is Ready again"
	case f.Suspended:
		return "they are deleted when the suspension ends"
	case f.WindowClosed:
		return "they are deleted when a sync window opens"
	case !f.Removed && !f.Settled:
		return "they are deleted when the application is Healthy on " + cmp.Or(f.Target, "another")
	}
	return ""
}
