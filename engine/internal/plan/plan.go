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
	Key model.ResourceKey
	// At most one of these is set. With none, the object matches.
	Absent, Differs, Unknown bool
	// Owned is set when the object is in the application's inventory, and Adopted
	// when the live one is the very object that reckon wrote, marks and all.
	Owned, Adopted bool
	// Contested is set when another application owns it and still wants it.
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
	Prunable []model.ResourceKey
}

// Decision is the next move for one application.
type Decision struct {
	// Trigger is empty when no sync is to start.
	Trigger model.Trigger
	// Whole is set when success means that the revision has been applied in full.
	Whole  bool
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
	var prune []model.ResourceKey
	if f.Policy.Prune && !f.Doubtful {
		prune = f.Prunable
	}
	ours := slices.DeleteFunc(slices.Clone(f.Objects), func(o Object) bool { return o.Contested })
	waiting := f.Failing && (f.GaveUp || f.RetryIn > 0)
	switch {
	case f.New:
		return Decision{Trigger: model.Auto, Whole: true, Steps: Steps(ours, prune), Reason: "new revision"}
	case f.Unfinished && !waiting:
		return Decision{Trigger: model.Auto, Whole: true, Steps: Steps(ours, prune), Reason: "the last sync did not finish"}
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

// mend looks after a revision that has been applied already.
func mend(policy Policy, objects []Object, prune []model.ResourceKey) Decision {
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
	switch d.Steps = Steps(due, prune); {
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

// Steps lists, in order, what makes the cluster match: changed objects only, and
// the prunes last, so that a failed replacement never costs the original.
func Steps(objects []Object, prune []model.ResourceKey) []model.Step {
	steps := []model.Step{}
	add := func(key model.ResourceKey, action model.Action) {
		steps = append(steps, model.Step{ResourceKey: key, Action: action, Result: model.Pending})
	}
	for _, o := range objects {
		switch {
		case o.Contested:
		case o.Absent:
			add(o.Key, model.Create)
		case o.Differs || o.Unknown:
			add(o.Key, model.Update)
		case !o.Adopted:
			add(o.Key, model.Adopt)
		}
	}
	for _, key := range prune {
		add(key, model.Prune)
	}
	slices.SortFunc(steps, compareSteps)
	return steps
}
