package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const (
	oneStep = `"stepWeight": 50, "maxWeight": 50`
	// wholeRun is what settle returns for a run of oneStep that passes.
	wholeRun = "0, 50, Promoting 50, Finalising 0, Succeeded 0"
)

// fakeCluster does what the state says, and its workloads become ready when a test says so.
type fakeCluster struct {
	Facts
	t     check.T
	state model.CanaryState
	// checksPass is the answer of every gate but rollback.
	checksPass bool
	// passedChecks counts the rollout checks that each version has passed.
	passedChecks map[string]int
}

// newCluster returns a cluster whose primary serves the version A.
func newCluster(t check.T, analysis string) *fakeCluster {
	const format = `{"spec": {
		"provider": "gatewayapi:v1",
		"targetRef": {"kind": "Deployment", "name": "web"},
		"service": {"port": 80, "gatewayRefs": [{}]},
		"progressDeadlineSeconds": 3,
		"analysis": {"threshold": 2, %s}}}`
	spec := flagger.ReadCanary(fmt.Appendf(nil, format, analysis), "shop")
	check.OK(t, spec.Problems.Err())

	c := &fakeCluster{
		Facts:        Facts{Spec: spec, Target: Workload{Version: "A"}, Due: true, Elapsed: time.Second},
		t:            t,
		checksPass:   true,
		passedChecks: map[string]int{},
	}
	for !c.state.Switched {
		c.tick()
		c.Primary.Ready = true
	}
	return c
}

func (c *fakeCluster) tick() Decision {
	c.Answers = map[flagger.Gate]Answer{}
	d := Step(c.state, c.Facts)
	for d.Ask != "" {
		c.Answers[d.Ask] = Answer{Yes: c.checksPass && d.Ask != flagger.Rollback}
		if d.Ask == flagger.Rollout && c.checksPass && c.Target.Ready {
			c.passedChecks[c.Target.Version]++
		}
		d = Step(c.state, c.Facts)
	}
	c.Command = ""

	// The state goes through JSON, as it does in a restart.
	data := check.Must(json.Marshal(d.State))(c.t)
	c.state = model.CanaryState{}
	check.OK(c.t, json.Unmarshal(data, &c.state))

	if c.Primary.Version != c.state.Primary {
		c.Primary = Workload{Version: c.state.Primary}
	}
	c.Target.Ready = c.Target.Ready && c.state.ScaledUp
	return d
}

func (c *fakeCluster) push(version string) { c.Target = Workload{Version: version} }

// makeReady makes every workload ready that is meant to have pods.
func (c *fakeCluster) makeReady() {
	c.Primary = Workload{Version: c.Primary.Version, Ready: true}
	c.Target = Workload{Version: c.Target.Version, Ready: c.state.ScaledUp}
}

// settle ticks with ready workloads until nothing changes, and lists the phase and weight after each tick. It leaves
// out the phase Progressing, and adds an m if requests are matched or mirrored.
func (c *fakeCluster) settle() string {
	var states []string
	for range 20 {
		c.makeReady()
		c.tick()
		state := fmt.Sprint(c.state.Phase, " ", c.state.Weight)
		if c.state.Matched || c.state.Mirrored {
			state += "m"
		}
		states = append(states, state)
	}

	last := len(states) - 1
	for last > 0 && states[last-1] == states[last] {
		last--
	}
	return strings.ReplaceAll(strings.Join(states[:last+1], ", "), "Progressing ", "")
}

// runUntil pushes the version B, and ticks until its run is in a phase with half of the traffic.
func (c *fakeCluster) runUntil(phase model.CanaryPhase) {
	c.push("B")
	for c.state.Phase != phase || c.state.Weight != 50 {
		c.Target.Ready = c.state.ScaledUp
		c.tick()
	}
}

// These functions bring a new cluster into the state that they name. The version under test is B.

func idle(*fakeCluster) {}

func inAnalysis(c *fakeCluster) { c.runUntil(model.Analysing) }

func inPromotion(c *fakeCluster) { c.runUntil(model.Promoting) }

func afterFailure(c *fakeCluster) {
	inAnalysis(c)
	c.checksPass = false
	c.settle()
	c.checksPass = true
}

func afterFailedPromotion(c *fakeCluster) {
	inPromotion(c)
	c.Primary.Stuck = true
	c.tick()
}

func heldByGate(c *fakeCluster) {
	c.push("B")
	c.checksPass = false
	c.tick()
	c.checksPass = true
}

func TestStrategies(t *testing.T) {
	tests := map[string]struct{ analysis, want string }{
		"even steps": {
			`"stepWeight": 20, "maxWeight": 50`,
			"0, 20, 40, 60, Promoting 60, Finalising 0, Succeeded 0",
		},
		"listed steps and a gradual promotion": {
			`"stepWeights": [5, 70], "stepWeightPromotion": 30`,
			"0, 5, 70, Promoting 70, Promoting 40, Promoting 10, Finalising 0, Succeeded 0",
		},
		"blue/green with mirroring": {
			`"iterations": 2, "mirror": true`,
			"0, 0m, 0m, 100, Promoting 100, Finalising 0, Succeeded 0",
		},
		"A/B testing": {
			`"iterations": 2, "match": [{"headers": {"a": {}}}]`,
			"0, 0m, 0m, Promoting 0m, Finalising 0, Succeeded 0",
		},
	}
	for name, tt := range tests {
		c := newCluster(t, tt.analysis)
		c.push("B")
		check.Equal(t, name, c.settle(), tt.want)
	}
}

func TestRevisions(t *testing.T) {
	afterFailureAndRevert := func(c *fakeCluster) {
		afterFailure(c)
		c.push("A")
		c.tick()
	}
	underStuckPrimary := func(c *fakeCluster) {
		inAnalysis(c)
		c.push("C")
		c.Primary = Workload{Version: "A", Stuck: true}
		c.tick()
		check.Equal(t, "the phase", c.state.Phase, model.RolledBack)
		check.Equal(t, "the candidate", c.state.Candidate, "B")
		check.Equal(t, "pending", c.state.Pending, true)
	}
	tests := map[string]struct {
		before     func(*fakeCluster)
		push, want string
	}{
		"C in mid-analysis restarts":          {inAnalysis, "C", wholeRun},
		"C while promoting waits its turn":    {inPromotion, "C", "Finalising 0, Succeeded 0, " + wholeRun},
		"A after a failure is no run":         {afterFailure, "A", "Failed 0"},
		"B after a failure is not retried":    {afterFailure, "B", "Failed 0"},
		"B after A after a failure runs":      {afterFailureAndRevert, "B", wholeRun},
		"A in mid-analysis ends the run":      {inAnalysis, "A", "Initialized 0"},
		"A after a failed promotion runs":     {afterFailedPromotion, "A", wholeRun},
		"C under a stuck primary is not lost": {underStuckPrimary, "C", wholeRun},
	}
	for name, tt := range tests {
		c := newCluster(t, oneStep)
		tt.before(c)
		c.push(tt.push)
		check.Equal(t, name, c.settle(), tt.want)
	}
}

func TestAnIncompleteVersionGetsNoRun(t *testing.T) {
	tests := map[string]struct {
		before func(*fakeCluster)
		// during is what settle returns while the target holds half of the version C.
		during string
	}{
		"an idle canary starts no run":             {idle, "Initialized 0"},
		"a failed canary starts no run":            {afterFailure, "Failed 0"},
		"a canary held by a gate starts no run":    {heldByGate, "Waiting 0"},
		"a run loses its traffic and stays":        {inAnalysis, "0"},
		"a promotion ends, and no new run follows": {inPromotion, "Finalising 0, Succeeded 0"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneStep)
			tt.before(c)
			before := c.state

			c.Incomplete = true
			c.push("half of C")
			check.Equal(t, "during the sync", c.settle(), tt.during)
			check.Equal(t, "the run", c.state.Run, before.Run)
			check.Equal(t, "the candidate", c.state.Candidate, before.Candidate)
			check.Equal(t, "pending", c.state.Pending, true)

			c.Incomplete = false
			c.push("C")
			check.Equal(t, "after the sync", c.settle(), wholeRun)
			check.Equal(t, "the run", c.state.Run, before.Run+1)
			check.Equal(t, "the primary", c.state.Primary, "C")
		})
	}
}

func TestAnIncompleteSyncDoesNotDelayAKnownVersion(t *testing.T) {
	tests := map[string]struct{ version, want string }{
		"the candidate's run goes on":        {"B", "Promoting 50, Finalising 0, Succeeded 0"},
		"the primary's version ends the run": {"A", "Initialized 0"},
	}
	for name, tt := range tests {
		c := newCluster(t, oneStep)
		inAnalysis(c)
		c.Incomplete = true
		c.push(tt.version)
		check.Equal(t, name, c.settle(), tt.want)
	}
}

func TestCommands(t *testing.T) {
	tests := map[string]struct {
		before  func(*fakeCluster)
		command Command
		// want is the refusal, or else the phase and the primary's version.
		want string
	}{
		"abort ends a run":                  {inAnalysis, Abort, "Failed A"},
		"abort undoes a promotion":          {inPromotion, Abort, "Failed A"},
		"abort undoes a failed promotion":   {afterFailedPromotion, Abort, "Failed A"},
		"abort fails a pending version":     {heldByGate, Abort, "Failed A"},
		"abort needs a run":                 {idle, Abort, "there is nothing to abort"},
		"promote skips the rest of a run":   {inAnalysis, Promote, "Promoting B"},
		"promote overrides a failure":       {afterFailure, Promote, "Promoting B"},
		"promote needs a new version":       {idle, Promote, "holds the target's version already"},
		"retry runs a failed version again": {afterFailure, Retry, "Progressing A"},
		"retry does not interrupt a run":    {inAnalysis, Retry, "abort it first"},
		"no command applies during removal": {func(c *fakeCluster) { c.Removing = true }, Abort, "set up or removed"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oneStep)
			tt.before(c)
			c.Command = tt.command
			d := c.tick()
			check.Contains(t, cmp.Or(d.Refused, fmt.Sprintf("%s %s", d.State.Phase, d.State.Primary)), tt.want)
		})
	}
}

func TestHalfAVersionIsNotPromoted(t *testing.T) {
	c := newCluster(t, oneStep)
	heldByGate(c)
	c.Command, c.Incomplete = Promote, true
	check.Contains(t, c.tick().Refused, "only a part of the target's version")
}

func TestWithdraw(t *testing.T) {
	c := newCluster(t, oneStep)
	inAnalysis(c)

	d := Withdraw(c.state, "")
	check.Equal(t, "the phase", d.State.Phase, model.Analysing)
	check.Equal(t, "the weight", d.State.Weight, 0)
	check.Equal(t, "the phase after an abort", Withdraw(c.state, Abort).State.Phase, model.RolledBack)
	check.Equal(t, "the answer to promote", Withdraw(c.state, Promote).Refused, "it has a fault")
}
