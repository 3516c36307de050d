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
	if s.applied == nil || s.applied.facts.Incomplete || r.config.Removal != nil {
		return t
	}
	r.judgeApplied(s.applied, &t)
	if !r.countingSince.IsZero() {
		// After a longer time reckon itself must have been stopped, as on a machine that was put to sleep.
		t.Watched = min(time.Since(r.countingSince), 2*plan.TrialStep(t.Deadline))
	}

	switch fallback := s.observation.fallback; {
	case fallback.err != nil:
		t.FallbackError = "the last Healthy revision cannot be compared: " + model.Clip(fallback.err.Error())
	case fallback.result != nil:
		s.fallback = s.builder.build(fallback.result, syncHooksOf(fallback.result, r.memory.state, model.Rendered{}))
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
	t.Wellness, t.AllHealthy = plan.Well, true
	for i, it := range applied.live.Wanted {
		if !it.Exists() {
			t.AllHealthy = false
			continue
		}
		health, message := healthOf(it, &r.causes.tracker)
		// An object that is paused, or that no controller reports on, says nothing against the revision.
		if it.Live.IgnoreHealth || it.Live.HealthMayLast || health == model.Healthy || health == model.Suspended {
			continue
		}
		t.AllHealthy = false
		if live.IsInternal(it.Ref()) || applied.live.IsOfCanary(it) {
			continue
		}

		t.Wellness = max(t.Wellness, plan.Unwell)
		if r.causes.tracker.IsCrashing(it.Key) && !applied.facts.Objects[i].Differs {
			t.Wellness = plan.Crashing
		}
		t.Trouble = cmp.Or(t.Trouble, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", it.Key, health, message), ": "))
	}

	causes := r.causes.tracker.Causes()
	explains := func(c model.Cause) bool { return c.Reason != model.ReasonUnexamined }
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
		const format = "revision %s %s, so reckon went back to %s; commit a fix, or try it again with 'reckon %s %s'"
		command := "resume"
		if !f.Policy.Automated {
			command = "sync"
		}
		c.add(model.AutoRolledBack, format,
			short(rejected.Rendered), rejected.Why, short(f.State.AppliedRevision), command, d.name)
	}
	if reason := plan.RollbackHeld(f); reason != "" {
		const format = "revision %s was not Healthy within %s, and is not rolled back, since %s; " +
			"commit a fix, or run 'reckon rollback %s'"
		c.add(model.RollbackHeld, format, short(f.State.AppliedRevision), plan.Span(f.Trial.Deadline), reason, d.name)
	}
}
