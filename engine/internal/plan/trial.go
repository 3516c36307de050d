package plan

import (
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// A new revision is on trial until it has been Healthy. This file follows the trial, and
// rollback.go says what happens to a revision that has not passed it by the deadline.

const (
	// healthyKept is how many Healthy renders are kept: the present one, the one
	// before it, and one more in case the health of the present one does not last.
	healthyKept = 3
	// statusGrace is how long a trial waits for a status that may never come.
	statusGrace = 2 * time.Minute
	// longestTrialStep is the most time between two comparisons of a revision on trial.
	// It is also the most that a restart can take from the time that has been counted.
	longestTrialStep = 10 * time.Second
	// With automatic rollback, a revision that has passed is on probation for a while. A container with no readiness
	// probe restarts without its workload showing it, so the pods get a checkup every checkupInterval.
	probation       = 2 * time.Minute
	checkupInterval = 20 * time.Second
)

// RevisionHealth is how the cluster is doing with the applied revision.
type RevisionHealth int

// These run from best to worst.
const (
	// RevisionUnseen is for a cluster that cannot be read.
	RevisionUnseen RevisionHealth = iota
	RevisionHealthy
	// RevisionUnreported is for one that is Healthy but for objects on which no controller has reported.
	RevisionUnreported
	RevisionUnhealthy
	// RevisionBroken has an object that crashes or is Degraded, though it is just as the revision has it.
	RevisionBroken
)

// ObjectHealth is what one of the applied revision's objects says about that revision.
type ObjectHealth struct {
	// Health is Missing for an absent object. Unread is set for one that could not be read.
	Health model.Health
	Unread bool
	// Unreported is set if no controller has given it a status that reckon understands.
	Unreported bool
	// Crashing is set if one of its containers is, and Drifted if it differs from the revision.
	Crashing, Drifted bool
	// Ignored is set if it is annotated to be left out of its application's health.
	Ignored bool
	// HasOwnRollback is set for a child application, a canary and a canary's target.
	HasOwnRollback bool
	// Excused is set if it was unwell before the revision came, and the revision has not changed it.
	Excused bool
}

// Verdict is how the object alone would have its revision doing.
func (o ObjectHealth) Verdict() RevisionHealth {
	switch {
	case o.Unread:
		return RevisionUnseen
	case o.Ignored || o.isWell() || o.HasOwnRollback || o.Excused || o.Health == model.Missing:
		// An absent object is the business of a sync or a heal.
		return RevisionHealthy
	case o.Unreported:
		return RevisionUnreported
	case !o.Drifted && (o.Crashing || o.Health == model.Degraded):
		return RevisionBroken
	}
	return RevisionUnhealthy
}

func (o ObjectHealth) isWell() bool { return o.Health == model.Healthy || o.Health == model.Suspended }

// vouches reports whether the object gives no reason against going back to its revision. One that is paused,
// or has been changed by hand, may never have run what the revision says.
func (o ObjectHealth) vouches() bool {
	return o.Ignored || !o.Drifted && (o.Health == model.Healthy || o.Unreported)
}

// JudgeRevision sums up the objects. allHealthy is set if nothing is amiss, even with the canaries and children.
func JudgeRevision(objects []ObjectHealth) (health RevisionHealth, allHealthy bool) {
	health, allHealthy = RevisionHealthy, true
	for _, o := range objects {
		health = max(health, o.Verdict())
		allHealthy = allHealthy && o.vouches()
	}
	// One object that fails is enough to know, but a pass needs all of them.
	if health < RevisionUnhealthy && slices.ContainsFunc(objects, func(o ObjectHealth) bool { return o.Unread }) {
		return RevisionUnseen, false
	}
	return health, allHealthy
}

// TrialFacts is what the trial of a revision rests on, besides the other facts.
type TrialFacts struct {
	// Deadline is zero if automatic rollback is off.
	Deadline time.Duration
	// AfterHooks allows a rollback though hooks have run.
	AfterHooks bool

	// Health and AllHealthy come from JudgeRevision.
	Health     RevisionHealth
	AllHealthy bool
	// Trouble says in a few words what is wrong.
	Trouble string
	// SinceLast is how long the cluster has been in sight since the last comparison.
	SinceLast time.Duration
	// SteadyAfter is how long health must last in order to count.
	SteadyAfter time.Duration

	// Fallback compares the cluster with the last Healthy render. It is made only once the deadline has passed.
	Fallback *Comparison
	// FallbackError is why it could not be made.
	FallbackError string
}

// LastHealthy returns the last render that was Healthy, other than the applied one. Its ID is empty if there is none.
func LastHealthy(state model.AppState) model.Rendered {
	for _, render := range slices.Backward(state.Healthy) {
		if render.ID != state.AppliedRevision.ID {
			return render
		}
	}
	return model.Rendered{}
}

// isNewestHealthy reports whether a render is the last that has been Healthy.
func isNewestHealthy(state model.AppState, render string) bool {
	return len(state.Healthy) > 0 && state.Healthy[len(state.Healthy)-1].ID == render
}

// beginTrial returns the state as a sync of a whole revision begins, before that revision is the applied one.
func beginTrial(state model.AppState, d Decision) model.AppState {
	if d.Trigger.IsRollback() {
		state.Trial, state.Rejected = model.Trial{}, d.Reject
		if d.Trigger == model.AutoRollback {
			state.HooksPending = false
		}
		return state
	}

	state.Rejected = model.Rejected{}
	excused := stillExcused(state.Trial, d)
	switch trial := state.Trial; {
	case trial.Open() && trial.Render == d.Revision.ID:
		// This is another attempt.
	case d.Revision.ID == state.AppliedRevision.ID:
		return state
	case trial.Open() || !isNewestHealthy(state, trial.Render):
		// A rollback would undo the revisions between as well. A sync that was cut off may have started a hook.
		ranHooks := trial.RanHooks || state.HooksRunning
		state.Trial = model.Trial{Render: d.Revision.ID, RanHooks: ranHooks, Created: trial.Created}
	default:
		state.Trial = model.Trial{Render: d.Revision.ID}
	}

	if len(state.Healthy) == 0 {
		// A first install is never rolled back, so what it creates need not be remembered.
		return state
	}
	state.Trial.Excused = excused
	for _, step := range d.Steps {
		if step.Action == model.Create && !slices.Contains(state.Trial.Created, step.ResourceKey) {
			state.Trial.Created = append(slices.Clip(state.Trial.Created), step.ResourceKey)
		}
	}
	return state
}

// stillExcused lists the objects whose trouble a new revision is not to blame for. While the trial before is open,
// that one's revision may have caused it, so only the objects that it had excused stay so.
func stillExcused(before model.Trial, d Decision) []model.ResourceKey {
	return slices.DeleteFunc(slices.Clone(d.UnwellBefore), func(key model.ResourceKey) bool {
		return before.Open() && !slices.Contains(before.Excused, key)
	})
}

// unwellAndUnchanged lists the objects that are not Healthy, and that a sync has nothing to change in.
func unwellAndUnchanged(c *Comparison) (keys []model.ResourceKey) {
	for _, o := range c.Objects {
		if o.Unwell && !o.drifted() && !o.Unknown {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// AfterHookStarted notes that a hook has run, which may have changed data that a rollback cannot change back.
func AfterHookStarted(state model.AppState) model.AppState {
	state.Trial.RanHooks = state.Trial.Render != ""
	return state
}

// RevokesHealth reports whether a revision that has just passed its trial read Healthy only because
// its containers had not crashed yet, or its objects' controllers had not looked at them.
func RevokesHealth(f Facts) bool {
	passedAt := f.State.Trial.PassedAt
	age := model.TimeOf(f.Now).Sub(passedAt)
	limit := f.Trial.SteadyAfter
	if f.Trial.Deadline > 0 {
		limit = probation
	}
	return f.Trial.Health == RevisionBroken && passedAt != 0 && age >= 0 && age < limit
}

// NextCheckup says how long it is until the pods of a revision on probation are to be looked at again.
func NextCheckup(
	state model.AppState, deadline time.Duration, last, now time.Time,
) (wait time.Duration, onProbation bool) {
	passedAt := state.Trial.PassedAt.Std()
	age := now.Sub(passedAt)
	if deadline == 0 || state.Trial.PassedAt == 0 || LastHealthy(state).ID == "" || age < 0 || age >= probation {
		return 0, false
	}
	return checkupInterval - min(age, now.Sub(last)), true
}

// settleTrial brings the trial, and the list of Healthy renders, up to date with a comparison.
func settleTrial(state model.AppState, f Facts) model.AppState {
	if f.IsCountingDown() {
		state.Trial.Waited = min(state.Trial.Waited+f.Trial.SinceLast, f.Trial.Deadline)
	}
	graceIsOver := !OnTrial(state, f.Trial.Deadline) || state.Trial.Waited >= min(statusGrace, f.Trial.Deadline)
	works := f.Trial.Health == RevisionHealthy || f.Trial.Health == RevisionUnreported && graceIsOver

	applied := state.AppliedRevision
	isApplied := func(r model.Rendered) bool { return r.ID == applied.ID }
	switch {
	case works && state.Complete:
		if state.Trial.Open() {
			state.Trial.PassedAt = model.TimeOf(f.Now)
		}
		if last := len(state.Healthy) - 1; f.Trial.AllHealthy && (last < 0 || state.Healthy[last] != applied) {
			state.Healthy = append(slices.DeleteFunc(slices.Clone(state.Healthy), isApplied), applied)
			state.Healthy = state.Healthy[max(0, len(state.Healthy)-healthyKept):]
		}
	case RevokesHealth(f):
		state.Trial.PassedAt = 0
		state.Healthy = slices.DeleteFunc(slices.Clone(state.Healthy), isApplied)
	}
	return state
}

// OnTrial reports whether the applied revision is to be rolled back unless it becomes Healthy.
// One that git has gone back to is not: it is itself the last that was Healthy.
func OnTrial(state model.AppState, deadline time.Duration) bool {
	hasFallback := len(state.Healthy) > 0 && !isNewestHealthy(state, state.AppliedRevision.ID)
	return deadline > 0 && state.Trial.Open() && hasFallback
}

// IsPastDeadline reports whether the applied revision has not been Healthy within its deadline.
func IsPastDeadline(state model.AppState, deadline time.Duration) bool {
	return OnTrial(state, deadline) && state.Trial.Waited >= deadline
}

// IsCountingDown reports whether time counts against the deadline. A revision that cannot be applied in full is no
// better than one that crashes. While automation is held, a person may be at work on it.
func (f Facts) IsCountingDown() bool {
	failing := f.Trial.Health > RevisionHealthy || f.Trial.Health == RevisionHealthy && !f.State.Complete
	held, _ := Hold(f)
	return f.Active && failing && held == "" && OnTrial(f.State, f.Trial.Deadline)
}

// TrialStep is the time between two comparisons of a revision on trial.
func TrialStep(deadline time.Duration) time.Duration {
	return min(max(deadline/4, time.Second), longestTrialStep)
}

// TrialWake is when to compare a revision on trial again, or zero for no need.
func TrialWake(f Facts) time.Duration {
	left := f.Trial.Deadline - f.State.Trial.Waited
	switch {
	case f.Trial.Health == RevisionUnseen && f.Active && OnTrial(f.State, f.Trial.Deadline):
		return TrialStep(f.Trial.Deadline)
	case !f.IsCountingDown():
		return 0
	case left > 0:
		return min(left, TrialStep(f.Trial.Deadline))
	case f.Trial.Fallback == nil && RollbackHeld(f) == "":
		// The deadline has only just passed, and the next comparison includes the fallback.
		return time.Millisecond
	}
	return 0
}

// DepartsFromApplied reports whether the cluster is known not to have the objects of the applied revision.
func DepartsFromApplied(f Facts) bool {
	return f.Applied != nil && slices.ContainsFunc(f.Applied.Objects, Object.drifted)
}
