package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func revision(id, commit string) model.Rendered {
	return model.Rendered{ID: id, Commit: model.Commit{SHA: commit}, Source: "digest of " + commit}
}

func TestOnlyTheSourceTakesAnObjectAway(t *testing.T) {
	dropped := []model.ResourceKey{old.Key}
	state := model.AppState{TargetRevision: revision("a", "1")}

	state = AfterLoad(state, revision("b", "1"), dropped, false)
	check.Equal(t, "retained when the same commit renders less", state.Retained, dropped)

	state = AfterLoad(state, revision("c", "2"), nil, false)
	check.Equal(t, "retained after the next commit", len(state.Retained), 0)
}

func TestASyncFromItsIntentToItsEnd(t *testing.T) {
	d := Decision{FullSync: true, Revision: revision("b", "2")}
	begun := BeginSync(model.AppState{AppliedRevision: revision("a", "1"), Complete: true}, d, 7)
	check.Equal(t, "the applied revision from the intent on", begun.AppliedRevision, d.Revision)
	check.Equal(t, "the hook run after an interruption", NextHookRun(begun, "b", now), 7)

	steps := []model.Step{{ResourceKey: fine.Key, Result: model.Done}, {ResourceKey: edited.Key, Result: model.Refused}}
	end := func(phase model.Phase) model.AppState {
		sync := model.Sync{ID: 3, Phase: phase, Resources: steps}
		return EndSync(begun, Ended{Decision: d, Sync: sync, RanHooks: true, HistoryLimit: 10})
	}
	check.Equal(t, "after an interruption", end(model.Interrupted), begun)

	succeeded := end(model.Succeeded)
	check.Equal(t, "complete, and hooks owed", []bool{succeeded.Complete, succeeded.HooksPending}, []bool{true, false})
	check.Equal(t, "renders for a rollback", succeeded.Synced, []model.SyncedRender{{Sync: 3, Rendered: d.Revision}})

	failed := end(model.Failed)
	check.Equal(t, "complete, and hooks owed", []bool{failed.Complete, failed.HooksPending}, []bool{false, true})
	check.Equal(t, "failure", failed.Failure, model.Failure{Count: 1, Objects: []model.ResourceKey{edited.Key}})
	check.Equal(t, "the hook run after a failure", NextHookRun(failed, "b", now), now.Unix())
}

func TestAFailedHealIsForgottenOnceItsObjectMatches(t *testing.T) {
	for want, object := range map[int]Object{1: edited, 0: {Key: edited.Key}} {
		f := factsOf(has(object))
		f.State.Failure = model.Failure{Count: 1, Objects: []model.ResourceKey{edited.Key}}
		check.Equal(t, "failures", UpdateState(f).Failure.Count, want)
	}
}

func TestASuspensionEndsInTimeWhateverTheClockDoes(t *testing.T) {
	tests := map[string]struct {
		step time.Duration
		want time.Duration
	}{
		"it runs":             {10 * time.Minute, 50 * time.Minute},
		"the clock goes back": {-24 * time.Hour, time.Hour},
	}
	for name, tt := range tests {
		f := factsOf(suspendedFor(time.Hour))
		f.Now = now.Add(tt.step)
		check.Equal(t, name, UpdateState(f).Suspension.Until.Std().Sub(f.Now), tt.want)
	}

	f := factsOf(suspendedFor(time.Hour))
	f.Now = now.Add(time.Hour)
	check.Equal(t, "it has run out", UpdateState(f).Suspension, model.Period{})
}

func TestAStateFromABackupNeverHealsToAnOldRevision(t *testing.T) {
	state := model.AppState{TargetRevision: revision("a", "1"), AppliedRevision: revision("a", "1"), Pinned: true}
	check.Equal(t, "with no render since", AfterRestore(state, "a", now), state)

	want := model.AppState{Suspension: model.Period{Since: model.TimeOf(now)}}
	check.Equal(t, "with one, a pin becomes a suspension", AfterRestore(state, "b", now), want)
}

func TestPausesGrowToTheirCaps(t *testing.T) {
	retries := map[int]time.Duration{
		1: 5 * time.Second, 3: 20 * time.Second, 7: 3 * time.Minute, 100000: 3 * time.Minute,
	}
	for failures, want := range retries {
		check.Equal(t, fmt.Sprint("pause after failure ", failures), RetryPause(api.Retry{}, failures), want)
	}
	for count, want := range map[int]time.Duration{4: 0, 5: 2 * time.Second, 6: 6 * time.Second, 50: 5 * time.Minute} {
		check.Equal(t, fmt.Sprint("pause after heal ", count), Heals.Wait(Streak{Count: count, Last: now}, now), want)
	}

	streak := Streak{Count: 6, Last: now}
	check.Equal(t, "a streak after a minute", Heals.Next(streak, now.Add(time.Minute)).Count, 7)
	check.Equal(t, "a streak after an hour", Heals.Next(streak, now.Add(time.Hour)).Count, 1)
}
