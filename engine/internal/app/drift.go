package app

import (
	"context"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// trace brings an object's drift up to date after a dry run. earlier may be nil.
func (o *observer) trace(ctx context.Context, it *item, want, live *manifest.Object, earlier *sighting) error {
	if inside(it.ref()) {
		// Only its parent writes it.
		return nil
	} else if earlier == nil {
		earlier = &sighting{}
	}
	s := compare.Observation{
		Owners: compare.OwnersOf(live, o.Key.Mask), Desired: compare.Content(want, o.Key.Mask), Now: it.verdict().Fields,
		First: !earlier.Exists() && len(earlier.Open) == 0, Moved: earlier.Content != it.live.Content,
	}
	if at := live.GetDeletionTimestamp(); at != nil && !s.First && earlier.Ended != model.Dropped {
		s.Deleting = model.TimeOf(at.Time)
	}
	if !s.First && earlier.UID != it.live.UID {
		if pristine := o.conn.Pristine(ctx, it.ref(), want); pristine != nil {
			s.Pristine = compare.Content(pristine, o.Key.Mask)
		} else {
			s.First = true
		}
	}
	rejected := it.verdict().Rejection != ""
	if s.Former = s.Desired; rejected {
		s.Now = s.Owners.Declared(s.Desired)
	}
	before, judged := earlier.Verdicts[it.hash]
	switch {
	case !s.Moved || s.First && !earlier.Exists():
	case rejected || before.Rejection != "":
		s.Before, s.After = before.Fields, s.Owners.Latest(s.Now)
	case judged || !earlier.Exists():
		s.Before, s.After = before.Fields, s.Now
	default:
		if err := o.compareWithFormer(ctx, it, live, earlier, &s); err != nil {
			return err
		}
	}
	ending := model.Accepted
	if s.Moved {
		ending = model.Reverted
	}
	it.live.DriftState = compare.Follow(earlier.DriftState, s, ending)
	it.live.Replaced = earlier.Replaced || earlier.Exists() && earlier.UID != it.live.UID && !earlier.Deleting
	return nil
}

// compareWithFormer is for an object that moved while git did. It asks the
// server about the version of git that the object was last compared with.
func (o *observer) compareWithFormer(ctx context.Context, it *item, live *manifest.Object, earlier *sighting, s *compare.Observation) error {
	s.After = s.Owners.Latest(s.Now)
	for _, data := range o.former() {
		before, judged := earlier.Verdicts[o.Key.Hash(data)]
		if !judged || before.Rejection != "" {
			continue
		}
		want, err := parse(data)
		if err != nil || want.GroupVersionKind() != it.kind() {
			return err
		}
		after, _, err := o.judge(ctx, it, want, live)
		if err == nil && after.Rejection == "" {
			s.Former, s.Before, s.After = compare.Content(want, o.Key.Mask), before.Fields, after.Fields
		}
		return err
	}
	return nil
}

// formerObjects returns the objects of the renders that were in use before this pass, as far as they are still kept.
func (a *App) formerObjects() (objects [][]byte) {
	for _, id := range slices.Compact([]string{a.state.TargetRevision.ID, a.state.AppliedRevision.ID}) {
		if kept, err := a.loader.shelf.Get(id); err == nil {
			objects = append(objects, kept.Objects...)
		}
	}
	return objects
}

// vanished returns the trail of a wanted object that is absent.
func vanished(earlier *sighting) model.DriftState {
	switch {
	case earlier == nil:
		return model.DriftState{}
	case !earlier.Exists():
		return earlier.DriftState
	case earlier.Ended == model.Dropped && len(earlier.Open) == 0:
		// It went while git did not have it.
		return model.DriftState{}
	}
	return model.DriftState{Open: []model.Deviation{{Type: model.DriftDeleted}}, Ended: model.Overtaken}
}

// traceWrite returns the trail that an apply leaves.
func (w *applier) traceWrite(earlier *sighting, want, live *manifest.Object) model.DriftState {
	if earlier == nil || !earlier.Exists() && len(earlier.Open) == 0 {
		return model.DriftState{}
	}
	ending := model.Overwritten
	if w.op.Trigger == model.SelfHeal {
		ending = model.Healed
	}
	desired := compare.Content(want, w.Key.Mask)
	return compare.Follow(earlier.DriftState, compare.Observation{Owners: compare.OwnersOf(live, w.Key.Mask), Desired: desired, Former: desired, Moved: true}, ending)
}

// settleDrift ends the drift that a commit has made moot, where no dry run was needed to see that.
func (p *pass) settleDrift() {
	for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
		if it.live == nil || p.writing(it.key) {
			continue
		}
		settled := *it.live
		switch changed := func(d model.Deviation) bool { return d.Type == model.DriftChanged }; {
		case it.hash == "" && settled.Ended != model.Dropped:
			settled.DriftState = model.DriftState{Foreign: settled.Foreign, Ended: model.Dropped}
		case it.hash != "" && settled.Ended == model.Dropped:
			settled.Ended = ""
		case it.exists() && it.verdict().Matches() && slices.ContainsFunc(settled.Open, changed):
			settled.Open, settled.Pending, settled.Ended = slices.DeleteFunc(slices.Clone(settled.Open), changed), nil, model.Accepted
		default:
			continue
		}
		it.live = &settled
		p.sightings.note(it.key, it.live)
	}
}

// writing reports whether a running sync has an object among its steps.
func (a *App) writing(key model.ResourceKey) bool {
	if a.running == nil || a.running.resting {
		return false
	}
	_, has := a.running.lines[key]
	return has
}

func (a *App) logDrift(key model.ResourceKey, earlier, now *sighting) {
	for _, d := range now.Open {
		if earlier == nil || !slices.ContainsFunc(earlier.Open, func(old model.Deviation) bool { return old.Type == d.Type && reflect.DeepEqual(old.Fields, d.Fields) }) {
			a.Metrics.Drifted(a.name, d.Type)
			a.log.Info("drift", "object", key.String(), "type", d.Type, "manager", d.Manager, "fields", len(d.Fields))
		}
	}
}

// culprit names the manager that changed an object, if that is known.
func culprit(s *sighting) string {
	for i := 0; s != nil && i < len(s.Open); i++ {
		if s.Open[i].Type == model.DriftChanged && s.Open[i].Manager != "" {
			return s.Open[i].Manager
		}
	}
	return ""
}
