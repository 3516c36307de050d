package reconciler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// stuckAfter is how long a sync waits before that is a condition of its own.
const stuckAfter = 10 * time.Minute

// syncState is where the application's syncs stand. Its pauses are on the steady
// clock and in memory alone, so a restart tries again at once.
type syncState struct {
	// main is the sync in progress, and heal one that runs beside it. Either may be nil.
	main, heal *runningSync
	// unsaved holds the syncs whose end the store has yet to take. Nothing else is stored before them.
	unsaved []*runningSync
	// operators counts the syncs that people have asked for, and that wait their turn.
	operators int
	// progressed is closed, and replaced, whenever one of those could get further.
	progressed chan struct{}

	retryAt time.Time
	heals   healStreaks
	refused refusal
	// removalHooks is the render with whose hooks a removal was last tried.
	removalHooks string
	// These are the configurations under which the application's objects
	// on this target were deleted, and under which it was then forgotten.
	removalSucceededUnder, removedUnder *api.AppConfig
}

// refusal is a render that automation may not sync, which is recorded only once.
type refusal struct{ render, why string }

func (st *syncState) add(s *runningSync) {
	if st.main != nil {
		st.heal = s
		return
	}
	st.main = s
	if s.decision.FullSync {
		clear(st.heals)
	}
	if s.decision.Removal {
		st.removalHooks = s.input.live.Render
	}
}

func (st *syncState) remove(s *runningSync) {
	if st.main == s {
		st.main = nil
	} else {
		st.heal = nil
	}
}

func (st *syncState) markOldestSaved() {
	// Slicing would leave the sync, and all its objects, in the array behind the slice.
	st.unsaved = slices.Delete(st.unsaved, 0, 1)
}

func (st *syncState) running() []*runningSync {
	return slices.DeleteFunc([]*runningSync{st.main, st.heal}, func(s *runningSync) bool { return s == nil })
}

func (st *syncState) idle() bool { return st.main == nil && st.heal == nil }

func (st *syncState) describeMain() *plan.Running {
	s := st.main
	if s == nil {
		return nil
	}
	return &plan.Running{
		Render: s.input.live.Render, Removal: s.decision.Removal,
		Waiting: s.wait != nil, OnHook: s.wait != nil && len(s.wait.Hooks) > 0,
	}
}

// writingSince says whether a sync is writing, as opposed to waiting, and since when.
func (st *syncState) writingSince() (since time.Time, writing bool) {
	for _, s := range st.running() {
		if s.wait == nil {
			since, writing = s.writingSince, true
		}
	}
	return since, writing
}

// pending holds the objects that a running sync has work left on.
func (st *syncState) pending() map[model.ResourceKey]bool { return pendingIn(st.running()) }

// beingWritten holds the objects that a running sync may write at any moment.
func (st *syncState) beingWritten() map[model.ResourceKey]bool {
	return pendingIn(slices.DeleteFunc(st.running(), func(s *runningSync) bool { return s.wait != nil }))
}

func pendingIn(syncs []*runningSync) map[model.ResourceKey]bool {
	keys := map[model.ResourceKey]bool{}
	for _, s := range syncs {
		for _, step := range s.record.Resources {
			if step.Result == model.Pending {
				keys[step.ResourceKey] = true
			}
		}
	}
	return keys
}

// waitedFor is how long the main sync has waited, or zero if it does not wait.
func (st *syncState) waitedFor() time.Duration {
	if st.main == nil || st.main.wait == nil {
		return 0
	}
	return max(time.Since(st.main.waitingSince), time.Nanosecond)
}

// stuckIn is the time until the main sync counts as stuck. It is not positive if that time is not coming.
func (st *syncState) stuckIn() time.Duration {
	if waited := st.waitedFor(); waited > 0 {
		return stuckAfter - waited
	}
	return 0
}

// announceProgress has the operators who wait their turn try again.
func (r *Reconciler) announceProgress() {
	close(r.syncs.progressed)
	r.syncs.progressed = make(chan struct{})
}

// healStreaks holds the objects that have been healed lately.
type healStreaks map[model.ResourceKey]healStreak

type healStreak struct {
	plan.Streak
	// manager is the last that is known to have changed the object.
	manager string
}

func (st *syncState) noteHeal(key model.ResourceKey, manager string) {
	now := time.Now()
	if st.heals == nil {
		st.heals = healStreaks{}
	}
	maps.DeleteFunc(st.heals, func(_ model.ResourceKey, s healStreak) bool { return plan.Heals.Over(s.Streak, now) })
	last := st.heals[key]
	st.heals[key] = healStreak{Streak: plan.Heals.Next(last.Streak, now), manager: cmp.Or(manager, last.manager)}
}
