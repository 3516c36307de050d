package machine

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// analyse is the tick of a run that has not been decided.
func (t *tick) analyse() {
	s, version := t.s, t.Target.Version
	primaryReady := t.primaryReady() || t.Spec.SkipAnalysis
	if version != s.Candidate {
		// Pods that nobody has analysed get no traffic, and what was found of the others no longer counts.
		s.Traffic, s.Iterations = model.Traffic{}, 0
	}
	switch {
	case version == s.Primary:
		s.Candidate = version
		t.end(cmp.Or(s.Before, model.Initialized), "given up, since the target is back at the version that the primary holds")
		t.Ended = false
	case !primaryReady:
		// A rollback here leaves a newer version pending.
		if t.say("waiting for the primary to be ready"); t.waitFor(t.Primary) {
			t.end(model.RolledBack, "rolled back: the primary was not ready within the deadline")
		}
	case version != s.Candidate:
		t.say("given up for a newer version")
		t.start("a newer version")
	case !t.Target.Ready:
		if t.say("waiting for the canary's pods to be ready"); t.waitFor(t.Target) {
			t.end(model.RolledBack, "rolled back: the canary's pods were not ready within the deadline")
		}
	case t.Spec.SkipAnalysis:
		t.promote("skipAnalysis is set")
	case t.RouteRefused != "":
		if t.say("waiting for the route: %s", t.RouteRefused); t.waitFor(Workload{}) {
			t.end(model.RolledBack, "rolled back: the route was not accepted within the deadline: %s", t.RouteRefused)
		}
	case t.Due:
		if s.Waited = 0; t.check() {
			t.advance()
		}
	}
}

// check reports whether the run may take its next step.
func (t *tick) check() bool {
	s := t.s
	if a, given := t.ask(flagger.Rollback); !given {
		return false
	} else if a.Yes {
		t.end(model.RolledBack, "rolled back: %s", a.Why)
		return false
	}
	gate := flagger.Rollout
	if s.Traffic == (model.Traffic{}) && s.Iterations == 0 {
		gate = flagger.PreRollout
	}
	a, given := t.ask(gate)
	if !given || a.Yes {
		return given
	}
	threshold := t.Spec.Analysis.Threshold
	if s.FailedChecks++; s.FailedChecks >= threshold {
		t.end(model.RolledBack, "rolled back after %d of %d failed checks: %s", s.FailedChecks, threshold, a.Why)
	} else {
		t.say("%d of %d checks have failed: %s", s.FailedChecks, threshold, a.Why)
	}
	return false
}

// confirmed reports whether a gate lets the run go on. A no is not a failed check.
func (t *tick) confirmed(gate flagger.Gate) bool {
	a, given := t.ask(gate)
	if given && !a.Yes {
		if gate == flagger.ConfirmPromotion {
			t.s.Phase = model.WaitingPromotion
		}
		t.say("held: %s", a.Why)
	}
	return a.Yes
}

func (t *tick) advance() {
	s, a := t.s, t.Spec.Analysis
	switch {
	case a.Weighted() && !t.confirmed(flagger.ConfirmIncrease):
	case a.Weighted() && a.Mirror && s.Traffic == (model.Traffic{}):
		s.Mirrored = true
		t.say("requests are mirrored to the canary")
	case a.Weighted() && s.Weight < a.MaxWeight:
		s.Traffic = model.Traffic{Weight: nextWeight(a, s.Weight)}
		t.say("the canary's weight is %d", s.Weight)
	case s.Iterations < a.Iterations:
		s.Iterations++
		s.Traffic = model.Traffic{Matched: len(a.Match) > 0, Mirrored: a.Mirror && len(a.Match) == 0}
		t.say("iteration %d of %d", s.Iterations, a.Iterations)
	case !t.confirmed(flagger.ConfirmPromotion):
	case !a.Weighted() && len(a.Match) == 0 && s.Iterations == a.Iterations:
		if s.Phase, s.Iterations = model.Analysing, s.Iterations+1; t.Spec.Provider == flagger.Kubernetes {
			t.say("one last check")
			return
		}
		s.Traffic = model.Traffic{Weight: 100}
		t.say("the canary has all the traffic")
	default:
		t.promote("the analysis has passed")
	}
}

func nextWeight(a flagger.Analysis, weight int) int {
	if i := slices.IndexFunc(a.StepWeights, func(listed int) bool { return listed > weight }); i >= 0 {
		return a.StepWeights[i]
	}
	return min(weight+a.StepWeight, 100)
}
