package machine

import (
	"cmp"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// initialize sets up the primary, or adopts one that exists, and switches the traffic to it.
func (t *tick) initialize() {
	s := &t.State
	firstTick := s.Phase != model.Initializing
	if firstTick && t.Primary.Version != "" {
		s.Adopted = true
	}
	switch {
	case !s.Adopted:
		// The first version is not analysed. The primary follows the target, so that a commit can fix a first version
		// that never becomes ready.
		s.Primary = t.Target.Version
	case firstTick:
		s.Primary = cmp.Or(t.Primary.Version, s.Primary)
	}

	s.Phase = model.Initializing
	s.Candidate = s.Primary
	s.Revision = t.Revision
	if t.mustWaitForPrimary() && !s.Adopted {
		t.record("waiting for the primary to be ready")
		return
	}

	s.Phase = model.Initialized
	s.Switched = true
	s.ScaledUp = false
	s.Traffic = noTraffic
	t.record("the primary serves, and the target is parked")

	version := t.Target.Version
	if s.Unverified && s.Adopted && version != "" && version != s.Primary {
		s.Phase = model.RolledBack
		s.Candidate = version
		t.record("held, since the target's version may have failed before the database was lost; " +
			"'reckon canaries retry' runs it")
	}
	s.Unverified = false
}

// checkForNewVersion is the tick of a canary with no run. A version becomes the candidate only when its run starts,
// so a version that has to wait is found again by the next tick.
func (t *tick) checkForNewVersion() {
	s := &t.State
	version := t.Target.Version
	switch {
	case t.promotionFailed() && version == s.Primary && version == s.Candidate && t.primaryReady():
		s.Phase = model.Promoting
		t.record("the primary has become ready after all")
	case version == s.Primary && (!s.ScaledUp || t.primaryReady()):
		t.returnToPrimary()
	case version == s.Candidate:
		// This version has had its run.
		if s.Phase == model.Waiting {
			s.Phase = s.Before
		}
	case t.Incomplete && version != s.Primary:
		// The target holds part of a commit, which is not a version that anyone meant to run.
	case t.mustWaitForPrimary():
		if t.promotionFailed() {
			// The primary will never be ready with the version that failed, so no fix could ever start.
			t.revertPrimary()
		}
		t.record("a new version is pending until the primary is ready")
	case s.Phase == model.Waiting && !t.Due:
		// A gate that has said no is asked only once in each interval.
	default:
		t.startIfConfirmed()
	}
}

// returnToPrimary notes that the target holds the primary's version. It forgets the last candidate, so that a version
// that has failed runs again if it comes back.
func (t *tick) returnToPrimary() {
	s := &t.State
	if s.Phase != model.Waiting && s.Candidate == s.Primary && !s.ScaledUp {
		return
	}
	if s.Phase == model.Waiting {
		s.Phase = cmp.Or(s.Before, s.Phase)
	}
	s.Candidate = s.Primary
	s.ScaledUp = false
	s.Traffic = noTraffic
	t.record("the target is back at the version that the primary holds")
}

func (t *tick) startIfConfirmed() {
	answer, given := t.ask(flagger.ConfirmRollout)
	switch {
	case answer.Yes:
		t.startRun("a new version")
	case given:
		t.saveIdlePhase()
		t.State.Phase = model.Waiting
		t.record("a new version is pending: %s", answer.Why)
	}
}

// saveIdlePhase keeps the phase to go back to if the next run is given up.
func (t *tick) saveIdlePhase() {
	if t.State.Phase.Idle() {
		t.State.Before = t.State.Phase
	}
}

// startRun makes the target's version the candidate.
func (t *tick) startRun(why string) {
	t.saveIdlePhase()
	t.resetProgress()

	s := &t.State
	s.Run++
	s.Phase = model.Analysing
	s.Candidate = t.Target.Version
	s.Revision = t.Revision
	s.ScaledUp = true
	s.FailedChecks = 0
	s.Waited = 0
	// The start of a run is recorded even if the last step had the same words.
	s.Message = ""
	t.record("started, for %s", why)
}

// resetProgress takes a run back to before its first step.
func (t *tick) resetProgress() {
	t.State.Traffic = noTraffic
	t.State.Iterations = 0
}

// endRun closes a run with all traffic on the primary.
func (t *tick) endRun(phase model.CanaryPhase, format string, values ...any) {
	t.resetProgress()
	t.State.Phase = phase
	t.State.ScaledUp = false
	t.State.Waited = 0
	t.Ended = true
	t.record(format, values...)
}

// promote gives the candidate to the primary.
func (t *tick) promote(why string) {
	s := &t.State
	if s.Primary != s.Candidate {
		s.Former = s.Primary
		s.Primary = s.Candidate
	}
	s.Phase = model.Promoting
	s.Waited = 0
	s.Mirrored = false
	t.record("promoting, since %s", why)
}

// revertPrimary gives the primary the version that it held before the last promotion.
func (t *tick) revertPrimary() { t.State.Primary = cmp.Or(t.State.Former, t.State.Primary) }

// continuePromotion waits for the primary to be ready, and then moves the traffic back to it.
func (t *tick) continuePromotion() {
	s := &t.State
	if t.Target.Version != s.Candidate {
		// Pods that have not been analysed get no traffic.
		s.Traffic = noTraffic
	}
	if t.mustWaitForPrimary() {
		if t.waitFor(t.Primary) {
			t.failPromotion()
		}
		return
	}
	if !t.Due {
		return
	}

	switch step := t.Spec.Analysis.StepWeightPromotion; {
	case s.Phase == model.Finalising:
		t.endRun(model.Promoted, "promoted")
	case step > 0 && s.Weight > step:
		s.Weight -= step
		t.record("the canary's weight is down to %d", s.Weight)
	default:
		s.Phase = model.Finalising
		s.Traffic = noTraffic
		t.record("the primary has all the traffic again")
	}
}

// failPromotion ends a run but leaves the canary's pods running, since they may be the only ones that work.
func (t *tick) failPromotion() {
	s := &t.State
	s.Phase = model.RolledBack
	s.Waited = 0
	t.Ended = true
	if t.Target.Version == s.Candidate && t.Target.Ready && t.Spec.Provider != flagger.Kubernetes {
		s.Traffic = model.Traffic{Weight: allTraffic}
	}
	t.record("the promotion failed: the primary did not become ready, so the canary stays up")
}

// terminate hands the traffic back to the target before the primary is deleted.
func (t *tick) terminate() {
	s := &t.State
	if t.promotionFailed() {
		// The target must not be given a version that the primary could not run.
		t.revertPrimary()
	}
	s.Phase = model.Terminating
	s.ScaledUp = true
	s.Traffic = noTraffic

	switch {
	case !s.Switched || t.Target.Version == "":
		t.Gone = true
		t.record("removed")
	case t.Target.Ready && t.Target.Version == s.Primary:
		s.Switched = false
		t.record("the target serves again")
	default:
		t.record("waiting for the target to be ready with the promoted version")
	}
}
