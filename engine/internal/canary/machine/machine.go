// Package machine decides what a canary does next. It is pure: where a tick needs
// the answer of a webhook or a metric, it says so, and is called again with that.
package machine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// Command is an operator's.
type Command string

// The commands.
const (
	Promote Command = "promote"
	Abort   Command = "abort"
	Retry   Command = "retry"
)

// Workload is how the target or the primary stands.
type Workload struct {
	// Version is what it holds; empty if it does not exist.
	Version string
	// Ready is never set for one with no pods. Stuck is set when its own controller has given up.
	Ready, Stuck bool
}

// Answer is what a gate's webhooks and metrics said.
type Answer struct {
	Yes bool
	Why string
}

// Facts is all that one tick rests on.
type Facts struct {
	Spec            *flagger.Canary
	Target, Primary Workload
	// Revision is the commit that the application last took up.
	Revision string
	// Incomplete is set while a sync is part of the way through the objects that make up the target's version.
	Incomplete bool
	// RouteRefused is why a gateway has not accepted the route.
	RouteRefused string
	// Due is set once an interval has passed since the last tick that was. Elapsed is the time since the last of any.
	Due     bool
	Elapsed time.Duration
	Leaving bool
	Command Command
	Answers map[flagger.Gate]Answer
}

// Decision is the outcome of a tick.
type Decision struct {
	// Ask, if set, is a gate whose answer the tick needs. Nothing else then counts.
	Ask   flagger.Gate
	State model.CanaryState
	Steps []model.CanaryStep
	// Ended is set when a run has, and Gone when all that the canary made is to be deleted.
	Ended, Gone bool
	// Refused is why a command does not apply.
	Refused string
}

type tick struct {
	Facts
	Decision
	s *model.CanaryState
}

// Step makes one tick.
func Step(state model.CanaryState, f Facts) Decision {
	t := &tick{Facts: f, Decision: Decision{State: state}}
	t.s = &t.State
	switch phase := state.Phase; {
	case f.Command != "":
		t.obey()
	case f.Leaving:
		t.terminate()
	case phase == "" || phase == model.Initializing || phase == model.Terminating:
		t.initialize()
	case phase.Idle() || phase == model.Waiting:
		t.rest()
	case phase == model.Promoting || phase == model.Finalising:
		t.finish()
	case f.Incomplete && IsPending(state, f.Target.Version):
		// Pods that nobody has analysed get no traffic.
		t.s.Traffic = model.Traffic{}
		t.say("a newer version is pending until its sync has written all of it")
	default:
		t.analyse()
	}
	t.s.Pending = IsPending(t.State, f.Target.Version) && !f.Leaving
	return t.Decision
}

// Withdraw is the tick of a canary that cannot see what its target holds. A run loses its
// traffic, and begins its steps again once the fault has gone. Of the commands only abort applies.
func Withdraw(state model.CanaryState, command Command) Decision {
	t := &tick{Facts: Facts{Command: command}, Decision: Decision{State: state}}
	switch t.s = &t.State; {
	case command == Abort:
		t.obey()
	case command != "":
		t.Refused = "it has a fault"
	case !state.Phase.Idle() && (state.Traffic != model.Traffic{} || state.Iterations > 0):
		t.s.Traffic, t.s.Iterations = model.Traffic{}, 0
		t.say("the primary has all the traffic until a fault is mended")
	}
	return t.Decision
}

// IsPending reports whether the target holds a version that waits to be taken up.
func IsPending(s model.CanaryState, version string) bool {
	return s.Switched && version != "" && version != s.Candidate && version != s.Primary
}

// say records a step, unless it only repeats the last.
func (t *tick) say(format string, values ...any) {
	if message := fmt.Sprintf(format, values...); message != t.s.Message {
		t.s.Message = message
		t.Steps = append(t.Steps, model.CanaryStep{Run: t.s.Run, Revision: t.s.Revision, Phase: t.s.Phase, Weight: t.s.Weight, Message: message})
	}
}

// ask returns a gate's answer. If it has not been given, the tick must end at once.
func (t *tick) ask(gate flagger.Gate) (a Answer, given bool) {
	if a, given = t.Answers[gate]; !given {
		t.Ask = gate
	}
	return a, given
}

// waitFor counts the wait for something to be ready, and reports whether that is over the deadline.
func (t *tick) waitFor(w Workload) (stuck bool) {
	t.s.Waited += t.Elapsed
	return w.Stuck || t.s.Waited > time.Duration(t.Spec.ProgressDeadlineSeconds)*time.Second
}

func (t *tick) primaryReady() bool { return t.Primary.Ready && t.Primary.Version == t.s.Primary }

func (t *tick) initialize() {
	s := t.s
	s.Adopted = s.Adopted || s.Phase != model.Initializing && t.Primary.Version != ""
	if s.Phase != model.Initializing && s.Adopted {
		s.Primary = cmp.Or(t.Primary.Version, s.Primary)
	} else if !s.Adopted {
		// The first version is not analysed, and one that never gets ready must be open to a fix.
		s.Primary = t.Target.Version
	}
	s.Phase, s.Candidate, s.Revision = model.Initializing, s.Primary, t.Revision
	if !t.primaryReady() && !t.Spec.SkipAnalysis && !s.Adopted {
		t.say("waiting for the primary to be ready")
		return
	}
	s.Phase, s.Switched, s.Awake, s.Traffic = model.Initialized, true, false, model.Traffic{}
	t.say("the primary serves, and the target is parked")
	if version := t.Target.Version; s.Doubted && s.Adopted && version != "" && version != s.Primary {
		s.Phase, s.Candidate = model.RolledBack, version
		t.say("held, since the target's version may have failed before the database was lost; 'reckon canaries retry' runs it")
	}
	s.Doubted = false
}

// rest looks for a new version. It compares before it records anything, so that none is lost.
func (t *tick) rest() {
	s, version := t.s, t.Target.Version
	failedPromotion := s.Phase == model.RolledBack && s.Awake
	switch {
	case failedPromotion && version == s.Primary && version == s.Candidate && t.primaryReady():
		s.Phase = model.Promoting
		t.say("the primary has become ready after all")
	case version == s.Primary && (!s.Awake || t.primaryReady()):
		// Noting this lets a version that has failed run again if it comes back.
		if s.Phase == model.Waiting || s.Candidate != version || s.Awake {
			s.Phase, s.Candidate, s.Awake, s.Traffic = cmp.Or(map[bool]model.CanaryPhase{true: s.Before}[s.Phase == model.Waiting], s.Phase), version, false, model.Traffic{}
			t.say("the target is back at the version that the primary holds")
		}
	case version == s.Candidate:
		if s.Phase == model.Waiting {
			s.Phase = s.Before
		}
	case t.Incomplete && version != s.Primary:
		// Half of a commit is no version that anyone has meant.
	case !t.primaryReady() && !t.Spec.SkipAnalysis:
		if failedPromotion && s.Former != "" {
			// It would never be ready, and so nothing could ever mend it.
			s.Primary = s.Former
		}
		t.say("a new version is pending until the primary is ready")
	case s.Phase == model.Waiting && !t.Due:
	default:
		if a, given := t.ask(flagger.ConfirmRollout); a.Yes {
			t.start("a new version")
		} else if given {
			t.remember()
			s.Phase = model.Waiting
			t.say("a new version is pending: %s", a.Why)
		}
	}
}

func (t *tick) remember() {
	if t.s.Phase.Idle() {
		t.s.Before = t.s.Phase
	}
}

// start takes the target's version up. Nothing else records a new one.
func (t *tick) start(why string) {
	t.remember()
	s := t.s
	s.Phase, s.Candidate, s.Run, s.Revision, s.Awake, s.Message = model.Analysing, t.Target.Version, s.Run+1, t.Revision, true, ""
	s.Traffic, s.Iterations, s.FailedChecks, s.Waited = model.Traffic{}, 0, 0, 0
	t.say("started, for %s", why)
}

// end closes a run with all traffic on the primary.
func (t *tick) end(phase model.CanaryPhase, format string, values ...any) {
	s := t.s
	s.Phase, s.Awake, s.Traffic, s.Iterations, s.Waited, t.Ended = phase, false, model.Traffic{}, 0, 0, true
	t.say(format, values...)
}

func (t *tick) promote(why string) {
	s := t.s
	if s.Primary != s.Candidate {
		s.Former, s.Primary = s.Primary, s.Candidate
	}
	s.Phase, s.Waited, s.Mirrored = model.Promoting, 0, false
	t.say("promoting, since %s", why)
}

func (t *tick) finish() {
	s := t.s
	if t.Target.Version != s.Candidate {
		// Pods that nobody has analysed get no traffic.
		s.Traffic = model.Traffic{}
	}
	switch step := t.Spec.Analysis.StepWeightPromotion; {
	case !t.primaryReady() && !t.Spec.SkipAnalysis:
		if t.waitFor(t.Primary) {
			// The canary's pods may be the only ones that work.
			s.Phase, s.Waited, t.Ended = model.RolledBack, 0, true
			if t.Target.Version == s.Candidate && t.Target.Ready && t.Spec.Provider != flagger.Kubernetes {
				s.Traffic = model.Traffic{Weight: 100}
			}
			t.say("the promotion failed: the primary did not become ready, so the canary stays up")
		}
	case !t.Due:
	case s.Phase == model.Finalising:
		t.end(model.Promoted, "promoted")
	case step > 0 && s.Weight > step:
		s.Weight -= step
		t.say("the canary's weight is down to %d", s.Weight)
	default:
		s.Phase, s.Traffic = model.Finalising, model.Traffic{}
		t.say("the primary has all the traffic again")
	}
}

// terminate hands the traffic back to the target before the primary goes.
func (t *tick) terminate() {
	s := t.s
	handed := !s.Switched
	if s.Phase == model.RolledBack && s.Awake {
		// What the primary could not run is not to be handed back.
		s.Primary = cmp.Or(s.Former, s.Primary)
	}
	s.Phase, s.Awake, s.Traffic = model.Terminating, true, model.Traffic{}
	switch {
	case handed || t.Target.Version == "":
		t.Gone = true
		t.say("removed")
	case t.Target.Ready && t.Target.Version == s.Primary:
		s.Switched = false
		t.say("the target serves again")
	default:
		t.say("waiting for the target to be ready with the promoted version")
	}
}

func (t *tick) obey() {
	s, version := t.s, t.Target.Version
	running := s.Phase == model.Analysing || s.Phase == model.WaitingPromotion
	switch {
	case t.Leaving || !s.Switched:
		t.Refused = "it is being set up or removed; wait for that"
	case t.Command == Abort && (s.Phase == model.Promoting || s.Phase == model.Finalising || s.Phase == model.RolledBack && s.Awake):
		s.Primary = cmp.Or(s.Former, s.Primary)
		fallthrough
	case t.Command == Abort && running:
		t.end(model.RolledBack, "aborted by an operator")
	case t.Command == Abort && IsPending(*s, version):
		t.start("an operator")
		t.end(model.RolledBack, "aborted by an operator")
	case t.Command == Abort:
		t.Refused = "no run is under way or pending; there is nothing to abort"
	case version == s.Primary:
		t.Refused = "the primary holds the target's version already; commit another"
	case t.Command == Retry && !s.Phase.Idle():
		t.Refused = "a run is under way; abort it first"
	case t.Command == Retry:
		t.start("an operator's retry")
	case running && version == s.Candidate:
		t.promote("an operator asked")
	default:
		t.start("an operator")
		t.promote("an operator asked")
	}
}
