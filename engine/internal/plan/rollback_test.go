package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var (
	healthyRender = model.Rendered{ID: "good", Source: "1"}
	added         = Extra{Key: key("ConfigMap", "added"), Weight: 1}
)

// onTrial has applied a revision that created one object and is unhealthy, after one that was Healthy.
func onTrial(f *Facts) {
	f.State.Healthy = []model.Rendered{healthyRender}
	f.State.Trial = model.Trial{Render: "a", Created: []model.ResourceKey{added.Key}}
	f.Trial = TrialFacts{Deadline: 10 * time.Minute, Health: RevisionUnhealthy, SteadyAfter: time.Minute}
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
func well(f *Facts)            { f.Trial.Health, f.Trial.AllHealthy = RevisionHealthy, true }
func crashing(f *Facts)        { f.Trial.Health = RevisionBroken }
func outOfSight(f *Facts)      { f.Trial.Health = RevisionUnseen }
func canaryChanged(f *Facts)   { f.Trial.Fallback.Objects[0].OfCanary = true }
func canaryAdded(f *Facts)     { f.Trial.Fallback.Extras[0].OfCanary = true }
func fallbackUnread(f *Facts)  { f.Trial.Fallback.Incomplete = true }
func watchedASecond(f *Facts)  { f.Trial.SinceLast = time.Second }
func appliedUnread(f *Facts)   { f.Applied.Incomplete = true }
func fixed(f *Facts)           { f.State.TargetRevision.ID = "fix" }
func unreported(f *Facts)      { f.Trial.Health, f.Trial.AllHealthy = RevisionUnreported, true }
func reverted(f *Facts)        { f.State.Healthy = append(f.State.Healthy, f.State.AppliedRevision) }
func appliedHasExtra(f *Facts) { f.Applied.Extras = []Extra{added} }

func jobPruned(f *Facts) {
	job := Object{Key: model.ResourceKey{Group: "batch", Kind: "Job", Name: "migrate-1"}, Absent: true}
	f.Trial.Fallback.Objects = append(f.Trial.Fallback.Objects, job)
}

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
		{"nor if that one is not to be resumed", factsOf(overdue, manual, unfinished, hooksCutOff), ""},
		{"not a revert to the last Healthy revision", factsOf(overdue, reverted), ""},
		{"not if an old Job would run again", factsOf(overdue, jobPruned), ""},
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
		{"but not from a partial read", factsOf(appliedHasExtra, rolledBack, unfinished, appliedUnread), ""},
		{"a fix needs no resume", factsOf(rolledBack, fixed), "auto update:edited"},
	})
}

func TestWhyARollbackIsHeld(t *testing.T) {
	check.Equal(t, "with nothing against it", RollbackHeld(factsOf(overdue)), "")
	check.Equal(t, "before the deadline", RollbackHeld(factsOf(onTrial, ranHooks)), "")
	check.Contains(t, RollbackHeld(factsOf(overdue, ranHooks)), "hooks")
	check.Contains(t, RollbackHeld(factsOf(overdue, canaryChanged)), "canary")
	check.Contains(t, RollbackHeld(factsOf(overdue, fallbackUnread)), "cannot be read")
}

func TestWhichTimeCountsAgainstTheDeadline(t *testing.T) {
	tests := map[string]struct {
		facts  Facts
		counts bool
	}{
		"that in which it is unhealthy":  {factsOf(onTrial), true},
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

func TestWhatObjectsSayOfTheirRevision(t *testing.T) {
	var (
		healthy  = ObjectHealth{Health: model.Healthy}
		starting = ObjectHealth{Health: model.Progressing}
		unread   = ObjectHealth{Unread: true}
	)
	tests := map[string]struct {
		objects    []ObjectHealth
		want       RevisionHealth
		allHealthy bool
	}{
		"all are Healthy":    {[]ObjectHealth{healthy}, RevisionHealthy, true},
		"one is paused":      {[]ObjectHealth{{Health: model.Suspended}}, RevisionHealthy, false},
		"an edit mended one": {[]ObjectHealth{{Health: model.Healthy, Drifted: true}}, RevisionHealthy, false},
		"one was ill before": {[]ObjectHealth{{Health: model.Degraded, Excused: true}}, RevisionHealthy, false},
		"one is ignored":     {[]ObjectHealth{{Health: model.Degraded, Ignored: true}}, RevisionHealthy, true},
		"one is absent":      {[]ObjectHealth{{Health: model.Missing}}, RevisionHealthy, false},
		"a child fails":      {[]ObjectHealth{{Health: model.Degraded, HasOwnRollback: true}}, RevisionHealthy, false},
		"one has no status": {
			[]ObjectHealth{{Health: model.Progressing, Unreported: true}}, RevisionUnreported, true,
		},
		"one is starting":     {[]ObjectHealth{healthy, starting}, RevisionUnhealthy, false},
		"one crashes":         {[]ObjectHealth{{Health: model.Progressing, Crashing: true}}, RevisionBroken, false},
		"one is Degraded":     {[]ObjectHealth{{Health: model.Degraded}}, RevisionBroken, false},
		"an edit broke one":   {[]ObjectHealth{{Health: model.Degraded, Drifted: true}}, RevisionUnhealthy, false},
		"one cannot be read":  {[]ObjectHealth{healthy, unread}, RevisionUnseen, false},
		"and another is down": {[]ObjectHealth{starting, unread}, RevisionUnhealthy, false},
	}
	for name, tt := range tests {
		health, allHealthy := JudgeRevision(tt.objects)
		check.Equal(t, name, health, tt.want)
		check.Equal(t, name+": whether all is Healthy", allHealthy, tt.allHealthy)
	}
}

func TestATrialWaitsAWhileForAStatus(t *testing.T) {
	f := factsOf(onTrial, unreported, watchedASecond)
	check.Equal(t, "whether it is open at first", UpdateState(f).Trial.Open(), true)
	f.State.Trial.Waited = statusGrace - time.Second
	check.Equal(t, "whether it is open in the end", UpdateState(f).Trial.Open(), false)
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
	revoked := after(time.Second, crashing)
	check.Equal(t, "after a crash at once", revoked.Trial.Open(), true)
	check.Equal(t, "the Healthy renders then", revoked.Healthy, []model.Rendered{healthyRender})
	check.Equal(t, "after a crash much later", after(time.Hour, crashing).Trial.Open(), false)
	check.Equal(t, "after another trouble at once", after(time.Second, onTrial).Trial.Open(), false)
}

func TestATrialRemembersTheRevisionsThatWereNeverHealthy(t *testing.T) {
	state := AfterHookStarted(factsOf(onTrial).State)
	next := Decision{Trigger: model.Auto, FullSync: true, Revision: model.Rendered{ID: "b"}}
	next.Steps = Steps([]Object{deleted}, nil, nil)
	want := model.Trial{Render: "b", RanHooks: true, Created: []model.ResourceKey{added.Key, deleted.Key}}
	check.Equal(t, "after an unhealthy one", BeginSync(state, next, 0).Trial, want)

	state.Trial.PassedAt = model.TimeOf(now)
	check.Equal(t, "after one that passed beside a failing child", BeginSync(state, next, 0).Trial, want)
	cutOff := factsOf(onTrial, hooksCutOff).State
	check.Equal(t, "after one whose hooks were cut off", BeginSync(cutOff, next, 0).Trial, want)

	state.Healthy = append(state.Healthy, state.AppliedRevision)
	want = model.Trial{Render: "b", Created: []model.ResourceKey{deleted.Key}}
	check.Equal(t, "after a Healthy one", BeginSync(state, next, 0).Trial, want)
}

func TestARevisionOnProbationGetsCheckups(t *testing.T) {
	passed := UpdateState(factsOf(onTrial, well))
	var checkups []time.Duration
	var last time.Time
	for at := now; ; last = at {
		wait, _ := NextCheckup(passed, time.Minute, last, at)
		at = at.Add(wait)
		if _, onProbation := NextCheckup(passed, time.Minute, last, at); !onProbation {
			break
		}
		checkups = append(checkups, at.Sub(now))
	}
	check.Equal(t, "the checkups", fmt.Sprint(checkups), "[20s 40s 1m0s 1m20s 1m40s]")
	_, onProbation := NextCheckup(passed, 0, time.Time{}, now)
	check.Equal(t, "with automatic rollback off", onProbation, false)
}

func TestARevisionIsNotBlamedForWhatWasUnwellBefore(t *testing.T) {
	backup, till := fine, edited
	backup.Unwell, till.Unwell = true, true
	f := factsOf(onTrial, newRevision)
	f.Target.Objects = []Object{backup, till}
	check.Equal(t, "during another trial", len(BeginSync(f.State, Decide(f), 0).Trial.Excused), 0)
	f.State.Trial.PassedAt = model.TimeOf(now)
	check.Equal(t, "after one", BeginSync(f.State, Decide(f), 0).Trial.Excused, []model.ResourceKey{backup.Key})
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
		state = AfterLoad(state, tt.loaded, nil, tt.rotated)
		check.Equal(t, name, AfterLoad(state, tt.loaded, nil, false).TargetIsRejected(), tt.stays)
		check.Equal(t, "whether the rollback is still known", state.RolledBack(), true)
	}
	state := model.AppState{
		AppliedRevision: healthyRender,
		TargetRevision:  bad,
		Rejected:        model.Rejected{Rendered: bad},
	}
	check.Equal(t, "after a revert in git", AfterLoad(state, healthyRender, nil, false).RolledBack(), false)
}

func TestSpan(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"10s": 10 * time.Second, "10m": 10 * time.Minute, "1m30s": 90 * time.Second, "2h": 2 * time.Hour,
	} {
		check.Equal(t, "the words", Span(d), want)
	}
}
