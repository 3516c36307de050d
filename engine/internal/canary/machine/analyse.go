package machine

import (
	"cmp"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// analyse is the tick of a run that has been neither promoted nor rolled back.
func (t *tick) analyse() {
	s := &t.State
	version := t.Target.Version
	if version != s.Candidate {
		// Pods that have not been analysed get no traffic, and the results for the candidate do not count for them.
		t.resetProgress()
	}

	switch {
	case version == s.Primary:
		t.giveUp()
	case t.mustWaitForPrimary():
		// A rollback here leaves a newer version pending.
		t.record("waiting for the primary to be ready")
		t.rollBackIfLate(t.Primary, "the primary was not ready within the deadline")
	case version != s.Candidate:
		t.record("given up for a newer version")
		t.startRun("a newer version")
	case !t.Target.Ready:
		t.record("waiting for the canary's pods to be ready")
		t.rollBackIfLate(t.Target, "the canary's pods were not ready within the deadline")
	case t.Spec.SkipAnalysis:
		t.promote("skipAnalysis is set")
	case t.RouteRefused != "":
		t.record("waiting for the route: %s", t.RouteRefused)
		t.rollBackIfLate(Workload{}, "the route was not accepted within the deadline: "+t.RouteRefused)
	case t.Due:
		s.Waited = 0
		if t.runChecks() {
			t.advance()
		}
	}
}

// giveUp drops a run whose version has left the target. The run has no result, so it is not reported as ended.
func (t *tick) giveUp() {
	t.State.Candidate = t.Target.Version
	phase := cmp.Or(t.State.Before, model.Initialized)
	t.endRun(phase, "given up, since the target is back at the version that the primary holds")
	t.Ended = false
}

// rollBackIfLate waits for a workload, and ends the run if that wait has failed.
func (t *tick) rollBackIfLate(w Workload, why string) {
	if t.waitFor(w) {
		t.endRun(model.RolledBack, "rolled back: %s", why)
	}
}

// runChecks asks the webhooks and metrics, and reports whether the run may take its next step.
func (t *tick) runChecks() bool {
	rollback, given := t.ask(flagger.Rollback)
	if !given {
		return false
	}
	if rollback.Yes {
		t.endRun(model.RolledBack, "rolled back: %s", rollback.Why)
		return false
	}

	gate := flagger.Rollout
	if t.State.Traffic == noTraffic && t.State.Iterations == 0 {
		gate = flagger.PreRollout
	}
	answer, given := t.ask(gate)
	if given && !answer.Yes {
		t.countFailedCheck(answer.Why)
	}
	return answer.Yes
}

func (t *tick) countFailedCheck(why string) {
	t.State.FailedChecks++
	failed, threshold := t.State.FailedChecks, t.Spec.Analysis.Threshold
	if failed >= threshold {
		t.endRun(model.RolledBack, "rolled back after %d of %d failed checks: %s", failed, threshold, why)
		return
	}
	t.record("%d of %d checks have failed: %s", failed, threshold, why)
}

// confirm reports whether a gate lets the run go on. A refusal does not count as a failed check.
func (t *tick) confirm(gate flagger.Gate) bool {
	answer, given := t.ask(gate)
	if given && !answer.Yes {
		if gate == flagger.ConfirmPromotion {
			t.State.Phase = model.WaitingPromotion
		}
		t.record("held: %s", answer.Why)
	}
	return answer.Yes
}

// advance takes the next step of a run whose checks have passed.
func (t *tick) advance() {
	s := &t.State
	a := t.Spec.Analysis
	if a.Weighted() && !t.confirm(flagger.ConfirmIncrease) {
		return
	}

	switch {
	case a.Weighted() && a.Mirror && s.Traffic == noTraffic:
		s.Mirrored = true
		t.record("requests are mirrored to the canary")
	case a.Weighted() && s.Weight < a.MaxWeight:
		s.Traffic = model.Traffic{Weight: nextWeight(a, s.Weight)}
		t.record("the canary's weight is %d", s.Weight)
	case s.Iterations < a.Iterations:
		s.Iterations++
		s.Traffic = model.Traffic{Matched: len(a.Match) > 0, Mirrored: a.Mirror && len(a.Match) == 0}
		t.record("iteration %d of %d", s.Iterations, a.Iterations)
	default:
		t.finishAnalysis()
	}
}

// finishAnalysis promotes a run that has taken all its steps. A blue/green run first gets one more check, with all
// the traffic if the provider can route it.
func (t *tick) finishAnalysis() {
	if !t.confirm(flagger.ConfirmPromotion) {
		return
	}

	s := &t.State
	a := t.Spec.Analysis
	blueGreen := !a.Weighted() && len(a.Match) == 0
	if !blueGreen || s.Iterations != a.Iterations {
		t.promote("the analysis has passed")
		return
	}

	s.Phase = model.Analysing
	s.Iterations++
	if t.Spec.Provider == flagger.Kubernetes {
		t.record("one last check")
		return
	}
	s.Traffic = model.Traffic{Weight: allTraffic}
	t.record("the canary has all the traffic")
}

func nextWeight(a flagger.Analysis, weight int) int {
	for _, listed := range a.StepWeights {
		if listed > weight {
			return listed
		}
	}
	return min(weight+a.StepWeight, allTraffic)
}
