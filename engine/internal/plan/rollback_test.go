package plan

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var (
	healthyRender = model.Rendered{ID: "good", Source: "1"}
	added         = Extra{Key: key("ConfigMap", "added"), Weight: 1}
)

// onTrial has applied a revision that created one object and is unwell, after one that was Healthy.
func onTrial(f *Facts) {
	f.State.Healthy = []model.Rendered{healthyRender}
	f.State.Trial = model.Trial{Render: "a", Created: []model.ResourceKey{added.Key}}
	f.Trial = TrialFacts{Deadline: 10 * time.Minute, Wellness: Unwell, Trouble: "it crashes", SteadyAfter: time.Minute}
}

func overdue(f *Facts) {
	onTrial(f)
	f.State.Trial.Waited = f.Trial.Deadline
	f.Trial.Fallback = &Comparison{Objects: []Object{edited}, Extras: []Extra{added, old}, Hooks: []Hook{migrate}}
}

// rolledBack has the Healthy revision applied again, while the source still gives the bad one.
func rolledBack(f *Facts) {
	newRevision(f)
	f.Target.Objects = []Object{edited}
	f.State.Rejected = model.Rejected{Rendered: f.State.TargetRevision, Created: []model.ResourceKey{added.Key}}
}

func firstInstall(f *Facts)    { f.State.Healthy = nil }
func noDeadline(f *Facts)      { f.Trial.Deadline = 0 }
func ranHooks(f *Facts)        { f.State.Trial.RanHooks = true }
func hooksAllowed(f *Facts)    { f.Trial.AfterHooks = true }
func hooksCutOff(f *Facts)     { f.State.HooksRunning = true }
func well(f *Facts)            { f.Trial.Wellness, f.Trial.AllHealthy = Well, true }
func crashing(f *Facts)        { f.Trial.Wellness = Crashing }
func outOfSight(f *Facts)      { f.Trial.Wellness = Undecided }
func canaryChanged(f *Facts)   { f.Trial.Fallback.Objects[0].OfCanary = true }
func canaryAdded(f *Facts)     { f.Trial.Fallback.Extras[0].OfCanary = true }
func fallbackUnread(f *Facts)  { f.Trial.Fallback.Incomplete = true }
func watchedASecond(f *Facts)  { f.Trial.Watched = time.Second }
func appliedHasExtra(f *Facts) { f.Applied.Extras = []Extra{added} }

func TestWhenToRollBack(t *testing.T) {
	const rollback = "auto-rollback prune:added update:edited"
	checkRules(t, []rule{
		{"not before the deadline", factsOf(onTrial), ""},
		{"after it, without hooks, and deleting only what the revision created", factsOf(overdue), rollback},
		{"and nothing at all without prune", factsOf(overdue, noPrune), "auto-rollback update:edited"},
		{"also a revision that cannot be applied", factsOf(overdue, well, failed(), retryInASecond), rollback},
		{"also one that was synced by hand", factsOf(overdue, manual), rollback},
		{"not with the setting off", factsOf(overdue, noDeadline), ""},
		{"not a first install", factsOf(overdue, firstInstall), ""},
		{"not one that has become Healthy", factsOf(overdue, well), ""},
		{"not after hooks", factsOf(overdue, ranHooks), ""},
		{"unless that is allowed", factsOf(overdue, ranHooks, hooksAllowed), rollback},
		{"nor before a sync that was cut off has resumed", factsOf(overdue, unfinished, hooksCutOff), "auto"},
		{"not a canary's target", factsOf(overdue, canaryChanged), ""},
		{"nor a new canary", factsOf(overdue, canaryAdded), ""},
		{"not from a partial read", factsOf(overdue, fallbackUnread), ""},
		{"not while suspended", factsOf(overdue, suspendedFor(0)), ""},
		{"not in a process that only compares", factsOf(overdue, passive), ""},
		{"a newer revision goes first", factsOf(overdue, newRevision, has(edited)), "auto update:edited"},
		{"a sync that waits makes way", factsOf(overdue, unfinished, syncWaits), "supersede"},
		{"the rejected render is not applied again", factsOf(rolledBack), ""},
		{"nor is anything pruned for it", factsOf(rolledBack, leftover(old)), ""},
		{"heals go on, to the applied one", factsOf(has(deleted), rolledBack), "self-heal create:deleted"},
		{
			"a rollback that was cut off is finished",
			factsOf(has(edited), withHook, appliedHasExtra, rolledBack, unfinished), rollback,
		},
	})
}

func TestWhyARollbackIsHeld(t *testing.T) {
	check.Equal(t, "with nothing against it", RollbackHeld(factsOf(overdue)), "")
	check.Equal(t, "before the deadline", RollbackHeld(factsOf(onTrial, ranHooks)), "")
	check.Contains(t, RollbackHeld(factsOf(overdue, ranHooks)), "hooks")
	check.Contains(t, RollbackHeld(factsOf(overdue, canaryChanged)), "canary")
}

func TestWhichTimeCountsAgainstTheDeadline(t *testing.T) {
	tests := map[string]struct {
		facts  Facts
		counts bool
	}{
		"that in which it is unwell":     {factsOf(onTrial), true},
		"or is not applied in full":      {factsOf(onTrial, well, unfinished), true},
		"not with the cluster unseen":    {factsOf(onTrial, outOfSight), false},
		"nor while it is suspended":      {factsOf(onTrial, suspendedFor(0)), false},
		"nor while a window is closed":   {factsOf(onTrial, windowClosed), false},
		"nor with nothing to go back to": {factsOf(onTrial, firstInstall), false},
	}
	for name, tt := range tests {
		watchedASecond(&tt.facts)
		check.Equal(t, name, UpdateState(tt.facts).Trial.Waited == time.Second, tt.counts)
	}
}

func TestHealthThatDoesNotLastIsTakenBack(t *testing.T) {
	passed := UpdateState(factsOf(onTrial, well))
	check.Equal(t, "whether the trial is open", passed.Trial.Open(), false)
	check.Equal(t, "the Healthy renders", len(passed.Healthy), 2)

	after := func(d time.Duration, g given) model.AppState {
		f := factsOf(onTrial, g)
		f.State, f.Now = passed, now.Add(d)
		return UpdateState(f)
	}
	relapsed := after(time.Second, crashing)
	check.Equal(t, "after a crash at once", relapsed.Trial.Open(), true)
	check.Equal(t, "the Healthy renders then", relapsed.Healthy, []model.Rendered{healthyRender})
	check.Equal(t, "after a crash much later", after(time.Hour, crashing).Trial.Open(), false)
	check.Equal(t, "after another trouble at once", after(time.Second, onTrial).Trial.Open(), false)
}

func TestATrialRemembersTheRevisionsThatWereNeverHealthy(t *testing.T) {
	state := AfterHookStarted(factsOf(onTrial).State)
	next := Decision{
		Trigger: model.Auto, FullSync: true, Revision: model.Rendered{ID: "b"}, Steps: Steps([]Object{deleted}, nil, nil),
	}
	want := model.Trial{Render: "b", RanHooks: true, Created: []model.ResourceKey{added.Key, deleted.Key}}
	check.Equal(t, "after an unwell one", BeginSync(state, next, 0).Trial, want)

	state.Trial.PassedAt = model.TimeOf(now)
	want = model.Trial{Render: "b", Created: []model.ResourceKey{deleted.Key}}
	check.Equal(t, "after a Healthy one", BeginSync(state, next, 0).Trial, want)
}

func TestWhatEndsARejection(t *testing.T) {
	bad := model.Rendered{ID: "bad", Source: "2"}
	tests := map[string]struct {
		loaded  model.Rendered
		rotated bool
		stays   bool
	}{
		"not a commit that leaves the render alone":   {loaded: model.Rendered{ID: "bad", Source: "3"}, stays: true},
		"nor a chart that has read the cluster again": {loaded: model.Rendered{ID: "other", Source: "2"}, stays: true},
		"a commit that changes the render":            {loaded: model.Rendered{ID: "fix", Source: "3"}},
		"or a secret that has been rotated":           {loaded: model.Rendered{ID: "fix", Source: "2"}, rotated: true},
	}
	for name, tt := range tests {
		state := model.AppState{TargetRevision: bad, Rejected: model.Rejected{Rendered: bad}}
		check.Equal(t, name, AfterLoad(state, tt.loaded, nil, tt.rotated).RolledBack(), tt.stays)
	}
}

func TestSpan(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"10s": 10 * time.Second, "10m": 10 * time.Minute, "1m30s": 90 * time.Second, "2h": 2 * time.Hour,
	} {
		check.Equal(t, "the words", Span(d), want)
	}
}
