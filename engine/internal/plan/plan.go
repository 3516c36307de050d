// Package plan decides what a sync does, and whether one runs. It is pure: facts
// go in, times included, and a decision comes out with its reason.
package plan

import (
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Policy is an application's automation.
type Policy struct {
	Automated, Prune, SelfHeal bool
}

// Object is what is known of one desired object.
type Object struct {
	Key  model.ResourceKey
	Wave int
	// Defines is the group and kind that a CustomResourceDefinition brings.
	Defines model.ResourceKey
	// At most one of these is set. With none, the object matches.
	Absent, Differs, Unknown bool
	// Owned is set when the object is in the application's inventory, and Adopted
	// when the live one is the very object that reckon wrote, marks and all.
	Owned, Adopted bool
	// Contested is set when another application owns it and still wants it, or the project forbids it.
	Contested bool
	// Failed is set when the last sync could not apply it.
	Failed bool
	// HealIn is how long it must be left alone, because its drift keeps coming back.
	HealIn time.Duration
}

// Facts is all that a decision rests on.
type Facts struct {
	Policy Policy
	// New is set when Objects are of a render that has not been taken up, and
	// Unfinished when they are of one that was, but never applied in full.
	New, Unfinished bool
	// Doubtful is set after any error in loading or observing. An error is never absence.
	Doubtful bool
	// Failing is set while syncs fail. The next may start in RetryIn, unless GaveUp.
	Failing, GaveUp bool
	RetryIn         time.Duration
	Objects         []Object
	// Prunable is what the guards allow an automated sync to delete.
	Prunable []Extra
	// HooksOwed is set while the last run of Hooks has not ended well.
	Hooks     []Hook
	HooksOwed bool
}

// Decision is the next move for one application.
type Decision struct {
	// Trigger is empty when no sync is to start.
	Trigger model.Trigger
	// Whole is set when success means that the revision has been applied in full.
	Whole bool
	// Hooked is set when hooks run, as they do only around a change.
	Hooked bool
	Steps  []model.Step
	Reason string
	// Wake is when to decide again though nothing changes; zero for never.
	Wake time.Duration
}

// Decide picks the next move that needs no operator.
func Decide(f Facts) Decision {
	if !f.Policy.Automated {
		return Decision{Reason: "automation is off"}
	}
	var prune []Extra
	if f.Policy.Prune && !f.Doubtful {
		prune = f.Prunable
	}
	ours := slices.DeleteFunc(slices.Clone(f.Objects), func(o Object) bool { return o.Contested })
	waiting := f.Failing && (f.GaveUp || f.RetryIn > 0)
	switch {
	case f.New:
		return whole(f, ours, prune, "new revision")
	case f.Unfinished && !waiting:
		return whole(f, ours, prune, "the revision has not been applied in full")
	case waiting:
		// What failed waits its turn, but must not keep the rest from healing.
		d := mend(f.Policy, slices.DeleteFunc(ours, func(o Object) bool { return o.Failed || !o.Owned }), nil)
		if !f.GaveUp {
			d.Wake = soonest(d.Wake, f.RetryIn)
		}
		return d
	}
	return mend(f.Policy, ours, prune)
}

func whole(f Facts, objects []Object, prune []Extra, reason string) Decision {
	d := Decision{Trigger: model.Auto, Whole: true, Steps: Steps(objects, prune, nil), Reason: reason}
	if d.Hooked = f.HooksOwed || slices.ContainsFunc(d.Steps, func(s model.Step) bool { return s.Action != model.Adopt }); d.Hooked {
		d.Steps = Steps(objects, prune, f.Hooks)
	}
	return d
}

// mend looks after a revision that has been applied already.
func mend(policy Policy, objects []Object, prune []Extra) Decision {
	d := Decision{Reason: "up to date"}
	var due []Object
	drifted := false
	for _, o := range objects {
		matches := !o.Absent && !o.Differs
		switch {
		case o.Unknown, matches && o.Adopted, !matches && o.Owned && !policy.SelfHeal:
		case o.HealIn > 0:
			d.Wake = soonest(d.Wake, o.HealIn)
		default:
			due, drifted = append(due, o), drifted || o.Owned && !matches
		}
	}
	switch d.Steps = Steps(due, prune, nil); {
	case drifted:
		d.Trigger, d.Reason = model.SelfHeal, "the cluster drifted"
	case len(prune) > 0:
		d.Trigger, d.Reason = model.Auto, "objects wait to be pruned"
	case len(due) > 0:
		d.Trigger, d.Reason = model.Auto, "objects wait to be adopted"
	}
	return d
}

func soonest(a, b time.Duration) time.Duration {
	if a == 0 {
		return b
	}
	return min(a, b)
}
