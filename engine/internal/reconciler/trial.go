package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// trialFacts says how the applied revision is doing. It sets the input's fallback, if that has been compared.
func (r *Reconciler) trialFacts(s *decisionInput) plan.TrialFacts {
	t := plan.TrialFacts{
		Deadline: r.config.RollbackDeadline(), AfterHooks: r.config.App.RollBackAfterHooks,
		SteadyAfter: diagnose.SteadyAfter,
	}
	if s.applied == nil || r.config.Removal != nil {
		return t
	}
	r.judgeApplied(s.applied, &t)
	if !r.countingSince.IsZero() {
		// After a longer time reckon itself must have been stopped, as on a machine that was put to sleep.
		t.SinceLast = min(time.Since(r.countingSince), 2*plan.TrialStep(t.Deadline))
	}

	switch fallback := s.observation.fallback; {
	case fallback.err != nil:
		t.FallbackError = "the last Healthy revision cannot be compared: " + model.Clip(fallback.err.Error())
	case fallback.result != nil:
		hooks := syncHooksOf(fallback.result, r.memory.state, model.Rendered{})
		s.fallback = s.builder.forRollback().build(fallback.result, hooks)
		t.Fallback = s.fallback.facts
		for i, it := range fallback.result.Wanted {
			t.Fallback.Objects[i].OfCanary = fallback.result.IsOfCanary(it)
		}
		for i, it := range fallback.result.Extras {
			t.Fallback.Extras[i].OfCanary = fallback.result.IsOfCanary(it)
		}
	}
	return t
}

// judgeApplied fills in the facts that come from the health of the applied revision's objects.
func (r *Reconciler) judgeApplied(applied *syncInput, t *plan.TrialFacts) {
	objects := make([]plan.ObjectHealth, len(applied.live.Wanted))
	for i, it := range applied.live.Wanted {
		if !it.Exists() {
			objects[i] = plan.ObjectHealth{Health: model.Missing, Unread: it.Err != nil}
			continue
		}
		health, message := healthOf(it, &r.causes.tracker)
		objects[i] = plan.ObjectHealth{
			Health: health, Unreported: it.Live.HealthMayLast, Ignored: it.Live.IgnoreHealth,
			Crashing: r.causes.tracker.IsCrashing(it.Key), Drifted: applied.facts.Objects[i].Differs,
			HasOwnRollback: health != model.Healthy && (live.IsInternal(it.Ref()) || applied.live.IsOfCanary(it)),
			Excused:        slices.Contains(r.memory.state.Trial.Excused, it.Key),
		}
		if t.Trouble == "" && objects[i].Verdict() >= plan.RevisionUnhealthy {
			t.Trouble = strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", it.Key, health, message), ": ")
		}
	}
	t.Health, t.AllHealthy = plan.JudgeRevision(objects)

	causes := r.causes.tracker.Causes()
	explains := func(c model.Cause) bool {
		return c.Reason != model.ReasonUnexamined && !slices.Contains(r.memory.state.Trial.Excused, c.ResourceKey)
	}
	if i := slices.IndexFunc(causes, explains); i >= 0 {
		t.Trouble = causes[i].String()
	}
	t.Trouble = cmp.Or(t.Trouble, r.memory.state.Failure.Message, "its sync did not end")
}

// followTrial notes whether the time until the next comparison counts against the deadline.
func (r *Reconciler) followTrial(f plan.Facts) {
	r.countingSince = time.Time{}
	if f.IsCountingDown() {
		r.countingSince = time.Now()
	}
}

// addRollback says that a revision has been rolled back, or why one that is overdue has not.
func (d describer) addRollback(c *conditions) {
	f := d.input.facts
	if rejected := f.State.Rejected; rejected.ID != "" {
		const format = "revision %s %s, so reckon %s; %s"
		c.add(model.AutoRolledBack, format, short(rejected.Rendered), rejected.Why, d.wayBack(), d.wayForward())
	}
	if reason := plan.RollbackHeld(f); reason != "" {
		const format = "revision %s was not Healthy within %s, and is not rolled back, since %s; " +
			"commit a fix, or run 'reckon rollback %s'"
		c.add(model.RollbackHeld, format, short(f.State.AppliedRevision), plan.Span(f.Trial.Deadline), reason, d.name)
	}
}

func (r *Reconciler) wakeForCheckup() {
	if wait, onProbation := r.nextCheckup(); onProbation && r.loop.mode == Continuous {
		r.wakeIn(max(wait, time.Millisecond))
	}
}

// wayBack says what an automatic rollback has done.
func (d describer) wayBack() string {
	state := d.input.facts.State
	to := short(state.AppliedRevision)
	if to == short(state.Rejected.Rendered) {
		// It was the Application or a secret that changed, and not the commit.
		to = "its earlier render"
	}
	if !state.Complete && state.Failure.Count > 0 {
		return "is trying to go back to " + to
	}
	return "went back to " + to
}

// wayForward says what to do after an automatic rollback.
func (d describer) wayForward() string {
	switch f := d.input.facts; {
	case f.Policy.Automated:
		return fmt.Sprintf("commit a fix, or try it again with 'reckon resume %s'", d.name)
	case f.State.TargetIsRejected():
		return fmt.Sprintf("commit a fix, and apply that with 'reckon sync %s'", d.name)
	default:
		return fmt.Sprintf("apply the newer revision %s with 'reckon sync %s'", short(f.State.TargetRevision), d.name)
	}
}
