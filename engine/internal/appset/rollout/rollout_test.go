package rollout

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhatMatters(t *testing.T) {
	tests := map[string]struct {
		change             func(*Child)
		allAtOnce, rolling bool
	}{
		"its spec, labels, annotations or finalizers": {func(c *Child) { c.Digest = "other" }, true, true},
		"its deletion":          {func(c *Child) { c.Deleting = true }, true, true},
		"its health":            {func(c *Child) { c.Health = model.Degraded }, false, true},
		"its sync status":       {func(c *Child) { c.Sync = model.OutOfSync }, false, true},
		"the objects it wants":  {func(c *Child) { c.Render = "other" }, false, true},
		"its operation's phase": {func(c *Child) { c.Phase = model.Failed }, false, true},
		"an operation's start":  {func(c *Child) { c.Attempts++ }, false, true},
		"reconciledAt":          {func(c *Child) { c.ReconciledAt++ }, false, false},
		"observedAt":            {func(c *Child) { c.ObservedAt++ }, false, false},
		"its revision alone":    {func(c *Child) { c.Revisions = map[string]string{"repo": "b"} }, false, false},
		"its message and size":  {func(c *Child) { c.Message, c.Size = "other", 3 }, false, false},
	}
	for name, tt := range tests {
		old := &Child{Digest: "spec", Sync: model.Synced, Health: model.Healthy}
		now := new(*old)
		tt.change(now)
		check.Equal(t, name, []bool{Matters(old, now, false), Matters(old, now, true)}, []bool{tt.allAtOnce, tt.rolling})
	}
	check.Equal(t, "gone, and made", []bool{Matters(&Child{}, nil, false), Matters(nil, &Child{}, false)}, []bool{true, false})
}

func steps(limits ...string) (all []argocd.Step) {
	for n, limit := range limits {
		all = append(all, argocd.Step{MaxUpdate: limit, MatchExpressions: []api.Expression{{Key: "step", Operator: "In", Values: []string{fmt.Sprint(n + 1)}}}})
	}
	return all
}

func TestMaxUpdate(t *testing.T) {
	for limit, want := range map[string]int{"": 7, "2": 2, "25%": 1, "50%": 3, "1%": 1, "0": 0, "0%": 0, "few": 1} {
		f := Facts{Steps: steps(limit)}
		for i := range 7 {
			f.Members = append(f.Members, Member{Name: fmt.Sprint(i), Labels: map[string]string{"step": "1"}, Digest: "o", Child: &Child{Digest: "o", Render: "new"}})
		}
		check.Equal(t, "started with "+limit, len(slices.DeleteFunc(Advance(f).Entries, func(e model.SetEntry) bool { return !e.Started() })), want)
	}
}

func TestASuccessFromBeforeDoesNotCount(t *testing.T) {
	good := &Child{Digest: "old", Render: "r", Applied: true, Sync: model.Synced, Health: model.Healthy, Attempts: 4}
	f := Facts{Steps: steps(""), Members: []Member{{Name: "a", Labels: map[string]string{"step": "1"}, Digest: "old", Child: good}}}
	advance := func(want model.StepStatus) {
		t.Helper()
		f.Entries = Advance(f).Entries
		check.Equal(t, "the status", f.Entries[0].Status, want)
	}
	advance(model.StepHealthy)
	f.Members[0].Digest = "new"
	advance(model.StepWaiting)
	good.Digest, good.Sync = "new", model.OutOfSync
	advance(model.StepPending)
	good.Sync = model.Synced
	advance(model.StepPending)
	good.Attempts++
	advance(model.StepHealthy)
}

func member(name, step, ref, revision, render string, applied bool) Member {
	return Member{Name: name, Digest: "o", Labels: map[string]string{"step": step}, Child: &Child{
		Digest: "o", Render: render, Applied: applied, Sync: model.Synced, Health: model.Healthy, Revisions: map[string]string{"repo\n" + ref: revision},
	}}
}

func TestOneBranchUnderTwoNamesIsAskedAgain(t *testing.T) {
	f := Facts{Steps: steps("", ""), Members: []Member{member("a", "1", "HEAD", "old", "1", true), member("b", "2", "main", "new", "2", false)}}
	d := Advance(f)
	check.Equal(t, "before", fmt.Sprint(d.Entries[1].Status, d.Unsure), "Waiting[a b]")
	f.Asked = d.Unsure
	check.Equal(t, "once they are known to be two branches", Advance(f).Entries[1].Status, model.StepPending)
}

func TestAFailedChildKeepsItsPlace(t *testing.T) {
	f := Facts{Steps: steps("1"), Entries: []model.SetEntry{{Name: "b", Digest: "o", Status: model.StepProgressing, Render: "bad"}}}
	for _, tt := range [][2]string{{"bad", "WaitingProgressing"}, {"fixed", "WaitingPending"}} {
		f.Members = []Member{member("a", "1", "main", tt[0], tt[0], false), member("b", "1", "main", tt[0], tt[0], false)}
		f.Entries = Advance(f).Entries
		check.Equal(t, "at "+tt[0], string(f.Entries[0].Status+f.Entries[1].Status), tt[1])
	}
}

func TestAChildWhoseStepIsUnknownHoldsAllLaterOnes(t *testing.T) {
	d := Advance(Facts{Steps: steps("", ""), Members: []Member{{Name: "a", Unplaced: true}, member("b", "2", "main", "new", "2", false)}})
	check.Equal(t, "the rollout", fmt.Sprint(d.Entries[1].Status, ": ", d.Waiting), "Waiting: step 1 waits for a, which has a mistake")
}

// site is a set with children that learn of commits and specs in their own time.
type site struct {
	Facts
	head, spec int
	// has is what each child runs, and seen what it has loaded.
	has, seen []release
	attempts  []int64
	healthy   []bool
	compared  []bool
}

type release struct{ commit, spec int }

func (s *site) step(i int) int { return int(s.Members[i].Labels["step"][0] - '0') }

func (s *site) poll(i int) { s.seen[i], s.compared[i] = release{s.head, s.spec}, true }

func (s *site) sync(i int) {
	if i < len(s.Entries) && s.Entries[i].Status == model.StepPending && s.Entries[i].Render == fmt.Sprint(s.seen[i]) && s.attempts[i] <= s.Entries[i].After {
		s.has[i], s.healthy[i] = s.seen[i], false
		s.attempts[i]++
	}
}

func (s *site) pass(t *rapid.T) Decision {
	for i := range s.Members {
		c := &Child{
			Digest: fmt.Sprint(s.seen[i].spec), Render: fmt.Sprint(s.seen[i]), Revisions: map[string]string{"repo": fmt.Sprint(s.seen[i].commit)},
			Applied: s.has[i] == s.seen[i], Attempts: s.attempts[i],
			Sync:   map[bool]model.SyncStatus{true: model.Synced, false: model.OutOfSync}[s.has[i] == s.seen[i]],
			Health: map[bool]model.Health{true: model.Healthy, false: model.Degraded}[s.healthy[i]],
		}
		if s.Members[i].Digest, s.Members[i].Child = fmt.Sprint(s.spec), c; !s.compared[i] {
			s.Members[i].Child = nil
		}
	}
	d := Advance(s.Facts)
	for i, e := range d.Entries {
		if e.Status != model.StepPending || i < len(s.Entries) && s.Entries[i].Status == e.Status && s.Entries[i].Render == e.Render {
			continue
		}
		started, size := 0, 0
		for j := range s.Members {
			if s.step(j) < s.step(i) && (s.has[j] != s.seen[i] || !s.healthy[j]) || s.seen[i].spec != s.spec {
				t.Fatalf("%s may sync %v, while %s has %v, healthy: %t", e.Name, s.seen[i], s.Members[j].Name, s.has[j], s.healthy[j])
			}
			if s.step(j) == s.step(i) {
				if size++; d.Entries[j].Started() {
					started++
				}
			}
		}
		if limit, _ := s.Steps[s.step(i)-1].Limit(size); started > limit {
			t.Fatalf("%d children of step %d are under way, over %d", started, s.step(i), limit)
		}
	}
	s.Entries = d.Entries
	return d
}

func TestNoStepOpensEarlyAndEveryRolloutEnds(t *testing.T) {
	check.OK(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500"), flag.Set("rapid.steps", "120")))
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 6).Draw(t, "children")
		s := &site{head: 1, has: make([]release, n), seen: make([]release, n), attempts: make([]int64, n), healthy: make([]bool, n), compared: make([]bool, n)}
		s.Steps = steps(rapid.SliceOfN(rapid.SampledFrom([]string{"", "1", "50%"}), 3, 3).Draw(t, "limits")...)
		for i := range n {
			s.Members = append(s.Members, Member{Name: fmt.Sprint(i), Labels: map[string]string{"step": fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "step"))}})
		}
		child := func(t *rapid.T) int { return rapid.IntRange(0, n-1).Draw(t, "child") }
		round := func(t *rapid.T) (d Decision) {
			for i := range n {
				s.poll(i)
				s.sync(i)
				s.healthy[i] = true
				d = s.pass(t)
			}
			return d
		}
		t.Repeat(map[string]func(*rapid.T){
			"commit":  func(*rapid.T) { s.head++ },
			"edit":    func(*rapid.T) { s.spec++ },
			"restart": func(*rapid.T) { clear(s.compared) },
			"poll":    func(t *rapid.T) { s.poll(child(t)) },
			"sync":    func(t *rapid.T) { s.sync(child(t)) },
			"health":  func(t *rapid.T) { s.healthy[child(t)] = rapid.Bool().Draw(t, "healthy") },
			"pass":    func(t *rapid.T) { s.pass(t) },
			"round":   func(t *rapid.T) { round(t) },
		})
		for range n + 1 {
			round(t)
		}
		check.Equal(t, "what the rollout waits for", round(t).Waiting, "")
		check.Equal(t, "what the children run", fmt.Sprint(slices.Compact(s.has)), fmt.Sprint([]release{{s.head, s.spec}}))
	})
}
