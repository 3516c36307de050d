// Package machine decides what a canary does next. It is pure. When a tick needs the answer of a webhook or a metric,
// it names the gate in Decision.Ask, and the caller repeats the tick with that answer.
//
// The target is the user's workload, and the primary is the copy of it that serves. A run analyses one version of the
// target, the candidate, and ends by promoting it to the primary or by rolling back.
package machine

import (
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// Command is an operator's request to a canary.
type Command string

// The commands.
const (
	Promote Command = "promote"
	Abort   Command = "abort"
	Retry   Command = "retry"
)

// Workload is the status of the target or of the primary.
type Workload struct {
	// Version is the version that the workload holds. It is empty if the workload does not exist.
	Version string
	// Ready is never set for a workload with no pods.
	Ready bool
	// Stuck is set when the workload's own controller has given up on the rollout.
	Stuck bool
}

// Answer is what a gate's webhooks and metrics said.
type Answer struct {
	Yes bool
	Why string
}

// Facts is everything that one tick looks at.
type Facts struct {
	Spec            *flagger.Canary
	Target, Primary Workload
	// Revision is the commit that the application last applied.
	Revision string
	// Incomplete is set while a sync is part of the way through the objects that make up the target's version.
	Incomplete bool
	// RouteRefused is why a gateway has not accepted the route.
	RouteRefused string
	// Due is set once the analysis interval has passed since the last tick that was due.
	Due bool
	// Elapsed is the time since the last tick, due or not.
	Elapsed time.Duration
	// Removing is set while the canary is being removed.
	Removing bool
	Command  Command
	Answers  map[flagger.Gate]Answer
}

// Decision is the outcome of a tick.
type Decision struct {
	// Ask is a gate whose answer the tick needs. If it is set, the other fields must be ignored.
	Ask   flagger.Gate
	State model.CanaryState
	// Steps are the new lines of the canary's history.
	Steps []model.CanaryStep
	// Ended is set when a run has ended.
	Ended bool
	// Gone is set when everything that the canary made is to be deleted.
	Gone bool
	// Refused is why a command does not apply.
	Refused string
}

// allTraffic is the weight at which the canary receives every request.
const allTraffic = 100

// noTraffic sends every request to the primary.
var noTraffic model.Traffic

// tick builds a Decision from Facts.
type tick struct {
	Facts
	Decision
}

// Step makes one tick.
func Step(state model.CanaryState, f Facts) Decision {
	t := &tick{Facts: f, Decision: Decision{State: state}}
	switch phase := state.Phase; {
	case f.Command != "":
		t.runCommand()
	case f.Removing:
		t.terminate()
	case phase == "" || phase == model.Initializing || phase == model.Terminating:
		t.initialize()
	case phase.Idle() || phase == model.Waiting:
		t.checkForNewVersion()
	case t.promoting():
		t.continuePromotion()
	case f.Incomplete && IsPending(state, f.Target.Version):
		// Pods that have not been analysed get no traffic.
		t.State.Traffic = noTraffic
		t.record("a newer version is pending until its sync has written all of it")
	default:
		t.analyse()
	}
	t.State.Pending = IsPending(t.State, f.Target.Version) && !f.Removing
	return t.Decision
}

// Withdraw is the tick of a canary that cannot read what its target holds. A run loses its traffic, and begins its
// steps again once the fault has gone. Abort is the only command that applies.
func Withdraw(state model.CanaryState, command Command) Decision {
	t := &tick{Facts: Facts{Command: command}, Decision: Decision{State: state}}
	switch {
	case command == Abort:
		t.runCommand()
	case command != "":
		t.Refused = "it has a fault"
	case !state.Phase.Idle() && (state.Traffic != noTraffic || state.Iterations > 0):
		t.resetProgress()
		t.record("the primary has all the traffic until a fault is mended")
	}
	return t.Decision
}

// IsPending reports whether the target holds a version for which no run has started yet.
func IsPending(s model.CanaryState, version string) bool {
	return s.Switched && version != "" && version != s.Candidate && version != s.Primary
}

// record adds a step to the history, unless it only repeats the last one.
func (t *tick) record(format string, values ...any) {
	s := &t.State
	message := fmt.Sprintf(format, values...)
	if message == s.Message {
		return
	}
	s.Message = message
	t.Steps = append(t.Steps, model.CanaryStep{
		Run: s.Run, Revision: s.Revision, Phase: s.Phase, Weight: s.Weight, Message: message,
	})
}

// ask returns a gate's answer. If the answer has not been given, the tick must end at once.
func (t *tick) ask(gate flagger.Gate) (answer Answer, given bool) {
	answer, given = t.Answers[gate]
	if !given {
		t.Ask = gate
	}
	return answer, given
}

// waitFor adds this tick to the time spent waiting for a workload, and reports whether the wait has failed.
func (t *tick) waitFor(w Workload) (failed bool) {
	t.State.Waited += t.Elapsed
	return w.Stuck || t.State.Waited > time.Duration(t.Spec.ProgressDeadlineSeconds)*time.Second
}

// primaryReady reports whether the primary is ready with the version that it is meant to hold.
func (t *tick) primaryReady() bool { return t.Primary.Ready && t.Primary.Version == t.State.Primary }

func (t *tick) mustWaitForPrimary() bool { return !t.primaryReady() && !t.Spec.SkipAnalysis }

func (t *tick) promoting() bool {
	return t.State.Phase == model.Promoting || t.State.Phase == model.Finalising
}

// promotionFailed reports whether the canary's pods were left running because the primary never became ready.
func (t *tick) promotionFailed() bool { return t.State.Phase == model.RolledBack && t.State.ScaledUp }
