package machine

import (
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// simulation draws what happens to a cluster, and checks the state after each tick.
type simulation struct {
	*fakeCluster
	// analysed holds the versions whose analysis has run to its end.
	analysed map[string]bool
	// tried is set once a run has started with the version that the target holds.
	tried bool
}

func (s *simulation) checkedTick(t *rapid.T) {
	before := s.state
	s.tick()
	after, version := s.state, s.Target.Version

	if after.Run != before.Run {
		s.tried = true
		s.passedChecks[version] = 0
		if s.Incomplete && version != before.Primary {
			t.Fatalf("a run has started on the incomplete version %s", version)
		}
	}
	if after.Primary != before.Primary && after.Phase == model.Promoting {
		s.analysed[after.Primary] = s.passedChecks[after.Primary] >= 2
	}
	if !s.analysed[after.Primary] {
		t.Fatalf("%s has reached the primary after %d checks", after.Primary, s.passedChecks[after.Primary])
	}

	isNew := version != after.Candidate && version != after.Primary
	if isNew != after.Pending {
		t.Fatalf("pending is %t in %+v, with %s in the target", after.Pending, after, version)
	}
}

func (s *simulation) readyTick(t *rapid.T) {
	s.makeReady()
	s.Due = true
	s.checkedTick(t)
}

func (s *simulation) anyTick(t *rapid.T) {
	s.Due = rapid.Bool().Draw(t, "due")
	s.checkedTick(t)
}

func (s *simulation) commit(t *rapid.T) {
	version := rapid.SampledFrom([]string{"A", "B", "C", "D"}).Draw(t, "version")
	if version == s.Target.Version {
		return
	}
	s.push(version)
	// A candidate that comes back before any tick saw it leave has had its run.
	s.tried = version == s.state.Candidate
}

func makeUnready(t *rapid.T, w *Workload) {
	w.Ready = false
	w.Stuck = rapid.Bool().Draw(t, "stuck")
}

func TestRule6NoRevisionIsLostAndNoneIsPromotedUnanalysed(t *testing.T) {
	check.OK(t, flag.Set("rapid.seed", "1"))
	check.OK(t, flag.Set("rapid.checks", "1000"))
	check.OK(t, flag.Set("rapid.steps", "100"))

	rapid.Check(t, func(t *rapid.T) {
		strategy := rapid.SampledFrom([]string{`"stepWeight": 50`, `"iterations": 1`}).Draw(t, "strategy")
		s := &simulation{fakeCluster: newCluster(t, strategy), analysed: map[string]bool{"A": true}, tried: true}
		t.Repeat(map[string]func(*rapid.T){
			"commit":  s.commit,
			"sync":    func(t *rapid.T) { s.Incomplete = rapid.IntRange(0, 3).Draw(t, "sync") == 3 },
			"primary": func(t *rapid.T) { makeUnready(t, &s.Primary) },
			"target":  func(t *rapid.T) { makeUnready(t, &s.Target) },
			"checks":  func(t *rapid.T) { s.checksPass = rapid.IntRange(0, 3).Draw(t, "checks") > 0 },
			"tick":    s.anyTick,
			// This action is listed three times, so that runs often get to their end.
			"ready 1": s.readyTick,
			"ready 2": s.readyTick,
			"ready 3": s.readyTick,
		})

		s.checksPass = true
		s.Incomplete = false
		for range 20 {
			s.readyTick(t)
		}
		settled := s.state.Phase.Idle() && !s.state.ScaledUp && !s.state.Pending
		promoted := s.state.Primary == s.Target.Version
		rejected := s.tried && s.state.Phase == model.RolledBack
		if !settled || !promoted && !rejected {
			t.Fatalf("with %s in the target, the canary has settled as %+v", s.Target.Version, s.state)
		}
	})
}
