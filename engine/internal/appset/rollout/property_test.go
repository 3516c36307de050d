package rollout

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// release is a commit under one version of the set's spec.
type release struct{ commit, spec int }

// fakeSet is a set whose children each learn of commits and specs in their own time.
type fakeSet struct {
	Facts
	latest   release
	children []*fakeChild
}

type fakeChild struct {
	step              int
	loaded, running   release
	attempts          int64
	healthy, compared bool
}

func newFakeSet(t *rapid.T) *fakeSet {
	const stepCount = 3
	s := &fakeSet{latest: release{commit: 1}}
	limits := rapid.SliceOfN(rapid.SampledFrom([]string{"", "1", "50%"}), stepCount, stepCount)
	s.Steps = steps(limits.Draw(t, "limits")...)
	for i := range rapid.IntRange(1, 6).Draw(t, "children") {
		c := &fakeChild{step: rapid.IntRange(1, stepCount).Draw(t, "step")}
		labels := map[string]string{"step": strconv.Itoa(c.step)}
		s.children = append(s.children, c)
		s.Members = append(s.Members, Member{Name: strconv.Itoa(i), Labels: labels})
	}
	return s
}

func (c *fakeChild) status() *api.ChildStatus {
	if !c.compared {
		return nil
	}
	status := &api.ChildStatus{
		Digest:    strconv.Itoa(c.loaded.spec),
		Render:    fmt.Sprint(c.loaded),
		Revisions: map[string]string{"repo": strconv.Itoa(c.loaded.commit)},
		Applied:   c.running == c.loaded,
		Attempts:  c.attempts,
		Sync:      model.OutOfSync,
		Health:    model.Degraded,
	}
	if status.Applied {
		status.Sync = model.Synced
	}
	if c.healthy {
		status.Health = model.Healthy
	}
	return status
}

func (s *fakeSet) poll(i int) {
	s.children[i].loaded = s.latest
	s.children[i].compared = true
}

// sync syncs a child if the rollout lets it.
func (s *fakeSet) sync(i int) {
	if i >= len(s.Entries) {
		return
	}
	c, entry := s.children[i], s.Entries[i]
	if entry.Status == model.StepPending && entry.Render == fmt.Sprint(c.loaded) && c.attempts <= entry.After {
		c.running = c.loaded
		c.healthy = false
		c.attempts++
	}
}

func (s *fakeSet) restart() {
	for _, c := range s.children {
		c.compared = false
	}
}

// reconcile calls Advance, and checks each child that it lets sync.
func (s *fakeSet) reconcile(t *rapid.T) Decision {
	for i, c := range s.children {
		s.Members[i].Digest = strconv.Itoa(s.latest.spec)
		s.Members[i].Child = c.status()
	}

	d := Advance(s.Facts)
	for i, entry := range d.Entries {
		unchanged := i < len(s.Entries) && s.Entries[i].Status == entry.Status && s.Entries[i].Render == entry.Render
		if entry.Status == model.StepPending && !unchanged {
			s.checkMayStart(t, s.children[i], d)
		}
	}
	s.Entries = d.Entries
	return d
}

func (s *fakeSet) checkMayStart(t *rapid.T, c *fakeChild, d Decision) {
	if c.loaded.spec != s.latest.spec {
		t.Fatalf("%+v may sync an outdated spec", c)
	}

	started, size := 0, 0
	for i, other := range s.children {
		if other.step < c.step && (other.running != c.loaded || !other.healthy) {
			t.Fatalf("%+v may sync before %+v is healthy at the same release", c, other)
		}
		if other.step != c.step {
			continue
		}
		size++
		if d.Entries[i].Started() {
			started++
		}
	}
	if limit, _ := s.Steps[c.step-1].Limit(size); started > limit {
		t.Fatalf("%d children of step %d are under way, over the limit of %d", started, c.step, limit)
	}
}

// round lets each child poll, sync and become healthy.
func (s *fakeSet) round(t *rapid.T) Decision {
	var d Decision
	for i, c := range s.children {
		s.poll(i)
		s.sync(i)
		c.healthy = true
		d = s.reconcile(t)
	}
	return d
}

func TestNoStepOpensEarlyAndEveryRolloutEnds(t *testing.T) {
	check.OK(t, flag.Set("rapid.seed", "1"))
	check.OK(t, flag.Set("rapid.checks", "500"))
	check.OK(t, flag.Set("rapid.steps", "120"))

	rapid.Check(t, func(t *rapid.T) {
		s := newFakeSet(t)
		anyChild := func(t *rapid.T) int { return rapid.IntRange(0, len(s.children)-1).Draw(t, "child") }
		t.Repeat(map[string]func(*rapid.T){
			"commit":    func(*rapid.T) { s.latest.commit++ },
			"edit":      func(*rapid.T) { s.latest.spec++ },
			"restart":   func(*rapid.T) { s.restart() },
			"poll":      func(t *rapid.T) { s.poll(anyChild(t)) },
			"sync":      func(t *rapid.T) { s.sync(anyChild(t)) },
			"health":    func(t *rapid.T) { s.children[anyChild(t)].healthy = rapid.Bool().Draw(t, "healthy") },
			"reconcile": func(t *rapid.T) { s.reconcile(t) },
			"round":     func(t *rapid.T) { s.round(t) },
		})

		for range len(s.children) + 1 {
			s.round(t)
		}
		check.Equal(t, "what the rollout waits for", s.round(t).Waiting, "")
		for _, c := range s.children {
			check.Equal(t, "what a child runs", fmt.Sprint(c.running), fmt.Sprint(s.latest))
		}
	})
}
