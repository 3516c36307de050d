package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// A new revision is on trial until it has been Healthy. If that takes longer than the deadline, automation goes back
// to the last revision that was, and rejects the new render for as long as the source gives it.

// healthyKept is how many Healthy renders are kept: the present one, the one
// before it, and one more in case the health of the present one does not last.
const healthyKept = 3

// Wellness is how the cluster is doing with the applied revision.
type Wellness int

// The degrees of wellness.
const (
	// Undecided is for a cluster that cannot be read.
	Undecided Wellness = iota
	// Well leaves out canaries and child applications, each of which has a rollback of its own.
	Well
	Unwell
	// Crashing is Unwell with a container that crashes, though the cluster is as the revision has it.
	Crashing
)

// TrialFacts is what the trial of a revision rests on, besides the other facts.
type TrialFacts struct {
	// Deadline is zero if automatic rollback is off.
	Deadline time.Duration
	// AfterHooks allows a rollback though hooks have run.
	AfterHooks bool

	Wellness Wellness
	// AllHealthy is set if nothing is amiss, with canaries and children neither.
	AllHealthy bool
	// Trouble says in a few words what is wrong.
	Trouble string
	// Watched is how long the cluster has been in sight since the last comparison.
	Watched time.Duration
	// SteadyAfter is how long a container must stay up for its health to count.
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
	switch trial := state.Trial; {
	case trial.Open() && trial.Render == d.Revision.ID:
		// This is another attempt.
	case d.Revision.ID == state.AppliedRevision.ID:
		return state
	case trial.Open():
		// A rollback would undo the revisions between as well.
		state.Trial = model.Trial{Render: d.Revision.ID, RanHooks: trial.RanHooks, Created: trial.Created}
	default:
		state.Trial = model.Trial{Render: d.Revision.ID}
	}

	// A first install is never rolled back, so what it creates need not be remembered.
	for _, step := range d.Steps {
		if step.Action == model.Create && len(state.Healthy) > 0 && !slices.Contains(state.Trial.Created, step.ResourceKey) {
			state.Trial.Created = append(slices.Clip(state.Trial.Created), step.ResourceKey)
		}
	}
	return state
}

// AfterHookStarted notes that a hook has run, which may have changed data that a rollback cannot change back.
func AfterHookStarted(state model.AppState) model.AppState {
	state.Trial.RanHooks = state.Trial.Open()
	return state
}

// HasRelapsed reports whether a revision that has just passed its trial read Healthy only because
// its containers had not crashed yet.
func HasRelapsed(f Facts) bool {
	passedAt := f.State.Trial.PassedAt
	age := model.TimeOf(f.Now).Sub(passedAt)
	return f.Trial.Wellness == Crashing && passedAt != 0 && age >= 0 && age < f.Trial.SteadyAfter
}

// settleTrial brings the trial, and the list of Healthy renders, up to date with a comparison.
func settleTrial(state model.AppState, f Facts) model.AppState {
	applied := state.AppliedRevision
	isApplied := func(r model.Rendered) bool { return r.ID == applied.ID }
	switch {
	case f.Trial.Wellness == Well && state.Complete:
		if state.Trial.Open() {
			state.Trial.PassedAt = model.TimeOf(f.Now)
		}
		if last := len(state.Healthy) - 1; f.Trial.AllHealthy && (last < 0 || state.Healthy[last] != applied) {
			state.Healthy = append(slices.DeleteFunc(slices.Clone(state.Healthy), isApplied), applied)
			state.Healthy = state.Healthy[max(0, len(state.Healthy)-healthyKept):]
		}
	case HasRelapsed(f):
		state.Trial.PassedAt = 0
		state.Healthy = slices.DeleteFunc(slices.Clone(state.Healthy), isApplied)
	case f.IsCountingDown():
		state.Trial.Waited = min(state.Trial.Waited+f.Trial.Watched, f.Trial.Deadline)
	}
	return state
}

// OnTrial reports whether the applied revision is to be rolled back unless it becomes Healthy.
func OnTrial(state model.AppState, deadline time.Duration) bool {
	return deadline > 0 && state.Trial.Open() && LastHealthy(state).ID != ""
}

// IsOverdue reports whether the applied revision has not been Healthy within its deadline.
func IsOverdue(state model.AppState, deadline time.Duration) bool {
	return OnTrial(state, deadline) && state.Trial.Waited >= deadline
}

// IsCountingDown reports whether time counts against the deadline. A revision that cannot be applied in full is no
// better than one that crashes. While automation is held, a person may be at work on it.
func (f Facts) IsCountingDown() bool {
	failing := f.Trial.Wellness >= Unwell || f.Trial.Wellness == Well && !f.State.Complete
	held, _ := Hold(f)
	return f.Active && failing && held == "" && OnTrial(f.State, f.Trial.Deadline)
}

// longestTrialStep is the most time between two looks at a revision on trial.
// It is also the most that a restart can take from the time that has been counted.
const longestTrialStep = 10 * time.Second

// TrialStep is the time between two looks at a revision on trial.
func TrialStep(deadline time.Duration) time.Duration {
	return min(max(deadline/4, time.Second), longestTrialStep)
}

// TrialWake is when to look at a revision on trial again, or zero for no need.
func TrialWake(f Facts) time.Duration {
	left := f.Trial.Deadline - f.State.Trial.Waited
	switch {
	case f.Trial.Wellness == Undecided && f.Active && OnTrial(f.State, f.Trial.Deadline):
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

// RollbackHeld says why a revision that is overdue is not rolled back, or returns "".
func RollbackHeld(f Facts) string {
	if !f.IsCountingDown() || !IsOverdue(f.State, f.Trial.Deadline) {
		return ""
	}
	fallback := cmp.Or(f.Trial.Fallback, &Comparison{})
	changesCanary := func(o Object) bool { return o.OfCanary && o.drifted() }
	switch {
	case f.State.Trial.RanHooks && !f.Trial.AfterHooks:
		return "its hooks have run, and may have migrated data"
	case slices.ContainsFunc(fallback.Objects, changesCanary):
		return "that would change a canary or its target"
	case slices.ContainsFunc(fallback.Extras, func(e Extra) bool { return e.OfCanary }):
		return "that would remove a canary or its target"
	}
	return cmp.Or(f.Trial.FallbackError, fallback.Refusal)
}

// decideRollback starts an automatic rollback, or sees one through. decided is false if there is nothing to do about one.
func decideRollback(f Facts) (d Decision, decided bool) {
	if held, _ := Hold(f); held != "" || !f.Active || f.Target == nil || f.OperatorReady || f.OperatorWaiting {
		return d, false
	}
	if rejected := f.State.Rejected; rejected.ID != "" {
		mayRetry := f.Applied != nil && f.Running == nil && !f.Healing && !f.backingOff()
		if f.State.Complete || !mayRetry {
			return d, false
		}
		return rollBackTo(f, f.State.AppliedRevision, f.Applied, rejected), true
	}

	due := f.IsCountingDown() && IsOverdue(f.State, f.Trial.Deadline) && RollbackHeld(f) == ""
	// A newer revision may be the fix, and an interrupted sync has yet to say whether its hooks have run.
	superseded := f.Policy.Automated && f.hasNewRevision() && !f.isRefused()
	resuming := f.Policy.Automated && f.State.HooksRunning && f.Running == nil && !f.Trial.AfterHooks
	switch {
	case !due || superseded || resuming || f.Trial.Fallback == nil || f.Trial.Fallback.Incomplete:
		return d, false
	case f.Running != nil:
		return Decision{Reason: "a sync is running", Supersede: ByRollback}, true
	case f.Healing:
		return skip("a sync is running"), true
	}
	return rollBackTo(f, LastHealthy(f.State), f.Trial.Fallback, model.Rejected{
		Rendered: f.State.AppliedRevision, Created: f.State.Trial.Created,
		Why: fmt.Sprintf("was not Healthy within %s (%s)", Span(f.Trial.Deadline), f.Trial.Trouble),
	}), true
}

// rollBackTo runs no hooks: those of an old revision were not written to follow a newer one, and one that failed
// would leave the bad revision in place. It deletes only what the rejected revision created, since an
// object that it took over from another application ran before it, and git still wants that one.
func rollBackTo(f Facts, revision model.Rendered, c *Comparison, rejected model.Rejected) Decision {
	var prunes []Extra
	if f.Policy.Prune {
		prunes = slices.DeleteFunc(Prunable(f, c, Unattended), func(e Extra) bool {
			return !slices.Contains(rejected.Created, e.Key)
		})
	}
	return Decision{
		Trigger: model.AutoRollback, Reason: "the revision " + rejected.Why, Revision: revision,
		FullSync: true, Reject: rejected, Steps: Steps(c.Objects, prunes, nil),
	}
}

// stillRejected returns what is left of a rejection once a render has been loaded. A chart that reads the cluster may
// render otherwise because of the rollback itself, which is no fix. A secret that has been rotated may be one.
func stillRejected(rejected model.Rejected, loaded model.Rendered, rotated bool) model.Rejected {
	if loaded.ID != rejected.ID && (rotated || !loaded.SameSource(rejected.Rendered)) || rejected.ID == "" {
		return model.Rejected{}
	}
	rejected.ID, rejected.Source = loaded.ID, loaded.Source
	return rejected
}

// Span words a deadline as people write one: 10m, and not 10m0s.
func Span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
