package machine

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// world is a cluster that does what the state says, and becomes ready when told.
type world struct {
	Facts
	state   model.CanaryState
	verdict bool
	// passed holds the versions whose analysis has run to its end.
	passed map[string]bool
	checks map[string]int
}

func newWorld(t check.T, analysis string) *world {
	c := flagger.ReadCanary([]byte(`{"spec": {"provider": "gatewayapi:v1", "targetRef": {"kind": "Deployment", "name": "web"}, "service": {"port": 80, "gatewayRefs": [{}]},
		"progressDeadlineSeconds": 3, "analysis": {"threshold": 2, `+analysis+`}}}`), "shop")
	check.OK(t, c.Problems.Err())
	w := &world{Facts: Facts{Spec: c, Target: Workload{Version: "A"}, Due: true, Elapsed: time.Second}, verdict: true, passed: map[string]bool{"A": true}, checks: map[string]int{}}
	for !w.state.Switched {
		w.tick()
		w.Primary.Ready = true
	}
	return w
}

func (w *world) tick() Decision {
	w.Answers = map[flagger.Gate]Answer{}
	d := Step(w.state, w.Facts)
	for ; d.Ask != ""; d = Step(w.state, w.Facts) {
		if w.Answers[d.Ask] = (Answer{Yes: w.verdict && d.Ask != flagger.Rollback}); d.Ask == flagger.Rollout && w.verdict && w.Target.Ready {
			w.checks[w.Target.Version]++
		}
	}
	// Through JSON, as in a restart.
	data, _ := json.Marshal(d.State)
	w.state, w.Command = model.CanaryState{}, ""
	_ = json.Unmarshal(data, &w.state)
	if w.Primary.Version != w.state.Primary {
		w.Primary = Workload{Version: w.state.Primary}
	}
	w.Target.Ready = w.Target.Ready && w.state.Awake
	return d
}

func (w *world) push(version string) { w.Target = Workload{Version: version} }

// settle ticks with all that should be ready being so, and tells how it went.
func (w *world) settle() string {
	var story []string
	for range 20 {
		w.Primary.Ready, w.Primary.Stuck, w.Target.Ready, w.Target.Stuck = true, false, w.state.Awake, false
		w.tick()
		s := w.state
		story = append(story, fmt.Sprint(s.Phase, " ", s.Weight, map[bool]string{true: "m"}[s.Matched || s.Mirrored]))
	}
	last := len(story) - 1
	for last > 0 && story[last-1] == story[last] {
		last--
	}
	return strings.ReplaceAll(strings.Join(story[:last+1], ", "), "Progressing ", "")
}

func TestStrategies(t *testing.T) {
	for analysis, want := range map[string]string{
		`"stepWeight": 20, "maxWeight": 50`:                  "0, 20, 40, 60, Promoting 60, Finalising 0, Succeeded 0",
		`"stepWeights": [5, 70], "stepWeightPromotion": 30`:  "0, 5, 70, Promoting 70, Promoting 40, Promoting 10, Finalising 0, Succeeded 0",
		`"iterations": 2, "mirror": true`:                    "0, 0m, 0m, 100, Promoting 100, Finalising 0, Succeeded 0",
		`"iterations": 2, "match": [{"headers": {"a": {}}}]`: "0, 0m, 0m, Promoting 0m, Finalising 0, Succeeded 0",
	} {
		w := newWorld(t, analysis)
		w.push("B")
		check.Equal(t, analysis, w.settle(), want)
	}
}

func TestRevisions(t *testing.T) {
	until := func(w *world, phase model.CanaryPhase, weight int) {
		for w.push("B"); w.state.Phase != phase || w.state.Weight != weight; w.tick() {
			w.Target.Ready = w.state.Awake
		}
	}
	failed := func(w *world) {
		until(w, model.Analysing, 50)
		w.verdict = false
		w.settle()
		w.verdict = true
	}
	failedPromotion := func(w *world) {
		until(w, model.Promoting, 50)
		w.Primary.Stuck = true
		w.tick()
	}
	const whole = "0, 50, Promoting 50, Finalising 0, Succeeded 0"
	for name, tt := range map[string]struct {
		before     func(*world)
		push, want string
	}{
		"C in mid-analysis restarts":       {func(w *world) { until(w, model.Analysing, 50) }, "C", whole},
		"C while promoting waits its turn": {func(w *world) { until(w, model.Promoting, 50) }, "C", "Finalising 0, Succeeded 0, " + whole},
		"A after a failure is no run":      {failed, "A", "Failed 0"},
		"B after a failure is not retried": {failed, "B", "Failed 0"},
		"B after A after a failure runs":   {func(w *world) { failed(w); w.push("A"); w.tick() }, "B", whole},
		"A in mid-analysis ends the run":   {func(w *world) { until(w, model.Analysing, 50) }, "A", "Initialized 0"},
		"A after a failed promotion runs":  {failedPromotion, "A", whole},
		"C under a stuck primary is not lost": {func(w *world) {
			until(w, model.Analysing, 50)
			w.push("C")
			w.Primary = Workload{Version: "A", Stuck: true}
			w.tick()
			check.Equal(t, "the state", fmt.Sprint(w.state.Phase, " ", w.state.Candidate, w.state.Pending), "Failed Btrue")
		}, "C", whole},
	} {
		w := newWorld(t, `"stepWeight": 50, "maxWeight": 50`)
		tt.before(w)
		w.push(tt.push)
		check.Equal(t, name, w.settle(), tt.want)
	}
}

func TestRule6NoRevisionIsLostAndNoneIsPromotedUnanalysed(t *testing.T) {
	check.OK(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.steps", "100")))
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.SampledFrom([]string{`"stepWeight": 50`, `"iterations": 1`}).Draw(t, "strategy"))
		// tried is set once a run has begun with what the target now holds.
		tried := true
		tick := func(t *rapid.T) {
			before := w.state
			w.tick()
			if w.state.Run != before.Run {
				tried, w.checks[w.Target.Version] = true, 0
			}
			if w.state.Primary != before.Primary && w.state.Phase == model.Promoting {
				w.passed[w.state.Primary] = w.checks[w.state.Primary] >= 2
			}
			if !w.passed[w.state.Primary] {
				t.Fatalf("%s has reached the primary after %d checks", w.state.Primary, w.checks[w.state.Primary])
			}
			if unknown := w.Target.Version != w.state.Candidate && w.Target.Version != w.state.Primary; unknown != w.state.Pending {
				t.Fatalf("pending is %t in %+v, with %s in the target", w.state.Pending, w.state, w.Target.Version)
			}
		}
		ready := func(t *rapid.T) {
			w.Primary.Ready, w.Primary.Stuck, w.Target.Ready, w.Target.Stuck, w.Due = true, false, w.state.Awake, false, true
			tick(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				if version := rapid.SampledFrom([]string{"A", "B", "C", "D"}).Draw(t, "version"); version != w.Target.Version {
					w.push(version)
					// One that comes back before its going was seen has had its run.
					tried = version == w.state.Candidate
				}
			},
			"primary": func(t *rapid.T) { w.Primary.Ready, w.Primary.Stuck = false, rapid.Bool().Draw(t, "stuck") },
			"target":  func(t *rapid.T) { w.Target.Ready, w.Target.Stuck = false, rapid.Bool().Draw(t, "stuck") },
			"verdict": func(t *rapid.T) { w.verdict = rapid.IntRange(0, 3).Draw(t, "verdict") > 0 },
			"tick":    func(t *rapid.T) { w.Due = rapid.Bool().Draw(t, "due"); tick(t) },
			"ready":   ready, "ready again": ready, "and again": ready,
		})
		w.verdict = true
		for range 20 {
			ready(t)
		}
		if promoted := w.state.Primary == w.Target.Version; !w.state.Phase.Idle() || w.state.Awake || w.state.Pending || !promoted && (!tried || w.state.Phase != model.RolledBack) {
			t.Fatalf("with %s in the target it has come to rest as %+v", w.Target.Version, w.state)
		}
	})
}
