package plan

import (
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Decide picks the next sync that needs no operator, if there is to be one.
func Decide(f Facts) Decision {
	if f.Removal != nil {
		return decideRemoval(f)
	}
	if d, decided := decideRollback(f); decided {
		return d
	}
	if !f.Active || !f.Policy.Automated {
		return skip("automation is off")
	}
	if reason, wake := Hold(f); reason != "" {
		return Decision{Reason: reason, Wake: wake}
	}

	switch {
	case f.Target == nil:
		return skip("nothing to compare")
	case f.CanaryHoldsHeals && !f.hasNewRevision():
		return skip("a canary is handing its target back")
	case f.OperatorReady:
		return skip("an operator's sync goes first")
	case f.Running != nil || f.Healing:
		return whileSyncing(f)
	case f.OperatorWaiting:
		return healWhileWaiting(f)
	case f.isRefused() && !f.RefusalRecorded && !f.AwaitsProof():
		return Decision{Trigger: model.Auto, Revision: f.State.TargetRevision, Refusal: f.Target.Refusal}
	case f.hasNewRevision() && !f.isRefused():
		return takeUp(f)
	}
	return maintain(f)
}

// Hold says why all automation must wait, and when to look again. It returns "" if nothing holds it.
func Hold(f Facts) (reason string, wake time.Duration) {
	// A timer runs on the steady clock, and these times are the wall clock's.
	until := func(t time.Time) time.Duration { return min(max(t.Sub(f.Now), 10*time.Millisecond), time.Hour) }

	switch suspension := f.State.Suspension; {
	case suspension.Since != 0 && suspension.Until != 0:
		return "suspended", until(suspension.Until.Std())
	case suspension.Since != 0 || f.Suspended:
		return "suspended", 0
	case f.Window.Until.IsZero():
		return f.Window.Reason, 0
	}
	return f.Window.Reason, until(f.Window.Until)
}

// mayFollowTarget reports whether the target revision is known to be what the source
// says, and nothing keeps the application at the applied one.
func (f Facts) mayFollowTarget() bool {
	moved := f.State.TargetRevision.ID != f.State.AppliedRevision.ID
	switch {
	case !f.Loaded || f.State.LoadError != "" || f.State.Pinned || f.State.TargetIsRejected():
		return false
	case len(f.MissingImages) > 0, f.RevisionWaits && moved:
		return false
	case f.Staged && f.Granted:
		return !f.CanaryHoldsRevisions
	case f.Staged || f.CanaryHoldsRevisions:
		return !moved
	}
	return true
}

// hasNewRevision reports whether the target revision waits to be taken up. A child
// of a rollout syncs when its step opens, even if its render is unchanged.
func (f Facts) hasNewRevision() bool {
	moved := f.State.TargetRevision.ID != f.State.AppliedRevision.ID
	return f.mayFollowTarget() && (moved || f.Staged && f.Granted)
}

// isRefused reports whether the target revision is due to be synced, and may not be.
func (f Facts) isRefused() bool {
	due := f.hasNewRevision() || f.mayFollowTarget() && !f.State.Complete
	return due && f.Target.Refusal != ""
}

// GaveUp reports whether the failed syncs have reached the retry limit.
func (f Facts) GaveUp() bool {
	limit := f.Policy.Retry.Limit
	return limit >= 0 && f.State.Failure.Count > limit
}

// backingOff reports whether what has failed must be left alone for now.
func (f Facts) backingOff() bool {
	return f.State.Failure.Count > 0 && (f.GaveUp() || f.RetryIn > 0)
}

// takeUp syncs a new revision. It gives the other applications a moment to answer
// first, so that its prunes and hand-overs are part of the same sync.
func takeUp(f Facts) Decision {
	if !f.AwaitsProof() {
		return syncWhole(f, f.State.TargetRevision, f.Target, "new revision")
	}
	d := healWhileWaiting(f)
	d.Wake = soonest(d.Wake, f.Proof.Grace)
	return d
}

// healWhileWaiting heals until a sync that is due can begin. What an unfinished
// revision lacks is no drift, and must not be written without its hooks and waves.
func healWhileWaiting(f Facts) Decision {
	if !f.State.Complete {
		return skip("another sync is about to begin")
	}
	return healOnly(f)
}

// maintain looks after the revision that has been taken up.
func maintain(f Facts) Decision {
	c, revision := f.Applied, f.State.AppliedRevision
	if c == nil {
		return skip("the applied revision cannot be compared")
	}

	if f.backingOff() {
		d := healOnly(f)
		if !f.GaveUp() {
			d.Wake = soonest(d.Wake, f.RetryIn)
		}
		return d
	}
	if !f.State.Complete && c.Refusal == "" {
		if f.mayFollowTarget() && !f.isRefused() {
			// The render is the same, and the commit may be newer.
			revision = f.State.TargetRevision
		}
		return syncWhole(f, revision, c, "the revision has not been applied in full")
	}
	return repair(f, c.Objects, automatedPrunes(f))
}

// whileSyncing heals the objects that the running sync has no work left on, and has it make way for a newer revision.
func whileSyncing(f Facts) Decision {
	d := skip("a sync is running")
	if !f.Healing && !f.Running.Removal {
		d = healOnly(f)
	}
	if f.Running != nil && f.hasNewRevision() && !f.isRefused() && !f.OperatorWaiting {
		d.Supersede = ByRevision
	}
	return d
}

func syncWhole(f Facts, revision model.Rendered, c *Comparison, reason string) Decision {
	prunes := automatedPrunes(f)
	d := Decision{
		Trigger: model.Auto, Reason: reason, Revision: revision, FullSync: true, Consent: f.approval(),
		Steps: Steps(c.Objects, prunes, nil), Watch: watched(f, c.Objects, true),
		UnwellBefore: unwellAndUnchanged(c),
	}
	changes := slices.ContainsFunc(d.Steps, func(s model.Step) bool { return s.Action != model.Adopt })
	if changes || f.State.HooksPending {
		d.RunsHooks = true
		d.Steps = Steps(c.Objects, prunes, c.Hooks)
	}
	return d
}

// healOnly restores drifted objects to the applied revision, and does nothing else.
func healOnly(f Facts) Decision {
	if f.Applied == nil || f.CanaryHoldsHeals {
		return skip("nothing can be healed")
	}
	objects := slices.DeleteFunc(slices.Clone(f.Applied.Objects), func(o Object) bool {
		failed := f.backingOff() && slices.Contains(f.State.Failure.Objects, o.Key)
		return failed || o.Pending || !o.Owned || !o.drifted()
	})
	return repair(f, objects, nil)
}

// repair heals, adopts and prunes at the applied revision, without hooks.
func repair(f Facts, objects []Object, prunes []Extra) Decision {
	d := Decision{Reason: "up to date", Revision: f.State.AppliedRevision, Consent: f.approval()}
	var due []Object
	for _, o := range objects {
		switch {
		case o.Unknown, o.Contested:
		case !o.drifted() && o.Adopted:
		case o.drifted() && o.Owned && !f.Policy.SelfHeal:
		case o.HealIn > 0:
			d.Wake = soonest(d.Wake, o.HealIn)
		default:
			due = append(due, o)
		}
	}
	d.Steps = Steps(due, prunes, nil)
	d.Watch = watched(f, due, false)

	switch {
	case slices.ContainsFunc(due, func(o Object) bool { return o.Owned && o.drifted() }):
		d.Trigger, d.Reason = model.SelfHeal, "the cluster drifted"
	case len(prunes) > 0:
		d.Trigger, d.Reason = model.Auto, "objects wait to be pruned"
	case len(due) > 0:
		d.Trigger, d.Reason = model.Auto, "objects wait to be adopted"
	}
	return d
}

// watched picks the objects whose health gates their waves. In a whole sync the
// unchanged ones do too, so that a sync which is redone waits where the first did.
func watched(f Facts, objects []Object, whole bool) []Object {
	changedOnly := !whole || f.Policy.Options.ChangedOnly && f.State.Complete
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return changedOnly && !o.drifted() })
}

// NeedsFreshLists reports whether the decision may be carried out only after the whole application has
// been listed again. A heal of objects that have just been read need not wait for that.
func (d Decision) NeedsFreshLists(justRead func(model.ResourceKey) bool) bool {
	if d.Trigger != model.SelfHeal {
		return d.Trigger != ""
	}
	return slices.ContainsFunc(d.Steps, func(s model.Step) bool {
		return s.Action == model.Prune || !justRead(s.ResourceKey)
	})
}
