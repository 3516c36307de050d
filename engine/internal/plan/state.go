package plan

import (
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// The functions here say how an application's stored state follows from what has happened to it.

// OnTarget forgets what held only for a target that the application has left.
func OnTarget(state model.AppState, target string) model.AppState {
	if target == "" || target == state.Target {
		return state
	}
	state.Target = target
	state.Complete, state.HooksRunning = false, false
	state.Failure, state.Trial = model.Failure{}, model.Trial{}
	state.PruneBase, state.PruneSince = 0, 0
	return state
}

// AfterRestore keeps what still holds of a state from a backup. If anything has rendered
// since, the revision applied then may not be what runs now, and a heal must not go back to it.
func AfterRestore(state model.AppState, lastRender string, now time.Time) model.AppState {
	state.Restored = false
	if state.TargetRevision.ID == lastRender && state.AppliedRevision.ID == lastRender {
		return state
	}
	if state.RolledBack() {
		state.Suspension = model.Period{Since: model.TimeOf(now)}
	}
	state.TargetRevision, state.AppliedRevision = model.Rendered{}, model.Rendered{}
	state.Complete, state.Pinned = false, false
	state.Trial, state.Rejected = model.Trial{}, model.Rejected{}
	state.LoadError = ""
	state.Failure = model.Failure{}
	return state
}

// AfterLoad makes a render the target revision. dropped lists the application's objects
// that the last target had and this one lacks. Only the source and the configuration may
// take an object away, so if they are unchanged those objects are retained.
// rotated is set if the render differs only in the values of secrets.
func AfterLoad(state model.AppState, loaded model.Rendered, dropped []model.ResourceKey, rotated bool) model.AppState {
	state.Rejected = stillRejected(state, loaded, rotated)
	if loaded.SameSource(state.TargetRevision) {
		all := slices.Concat(state.Retained, dropped)
		slices.SortFunc(all, model.ResourceKey.Compare)
		state.Retained = slices.Compact(all)
	} else {
		state.Retained = nil
	}
	state.TargetRevision, state.Collected = loaded, false
	state.LoadError, state.LoadCommit = "", model.Commit{}
	return state
}

// UpdateState updates the state for what a comparison shows to have begun or ended.
func UpdateState(f Facts) model.AppState {
	state := f.State
	state.Suspension = settleSuspension(state.Suspension, model.TimeOf(f.Now))
	if f.Target == nil || f.Removal != nil {
		return state
	}
	state = settleFailure(state, f.Target)
	state = settleTrial(state, f)

	// The size is noted when objects first wait to be pruned, so that later additions cannot lift a hold.
	waiting := weigh(Prunable(f, f.Target, Asked))
	// Those that another application may want can come to be pruned after all.
	undecided := slices.ContainsFunc(f.Target.Extras, func(e Extra) bool { return e.Claim.Kind == Possible })
	switch {
	case waiting == 0 && !undecided && !f.Target.Incomplete:
		state.PruneBase, state.PruneSince = 0, 0
	case waiting > 0 && state.PruneBase == 0:
		owned, _ := f.Target.size()
		state.PruneBase, state.PruneSince = waiting+owned, model.TimeOf(f.Now)
	case waiting > 0 && !isPlausible(state.PruneSince) && isPlausible(model.TimeOf(f.Now)):
		state.PruneSince = model.TimeOf(f.Now)
	}
	if len(PruneCandidates(f, f.Target, Asked)) == 0 && !f.Target.Incomplete {
		state.PrunedTo = state.TargetRevision.Commit.Revisions()
	}
	return state
}

// settleSuspension ends one that has run out. If the clock has gone back, it lasts as long again at most.
func settleSuspension(s model.Period, now model.Time) model.Period {
	switch {
	case s.Until == 0:
		return s
	case now >= s.Until:
		return model.Period{}
	case now < s.Since:
		return model.Period{Since: now, Until: now.Add(s.Length())}
	}
	return s
}

// settleFailure forgets a failed heal or prune once it has nothing left to do,
// and a failed removal once the application has come back.
func settleFailure(state model.AppState, c *Comparison) model.AppState {
	failed := state.Failure.Objects
	unsynced := slices.ContainsFunc(c.Objects, func(o Object) bool {
		return (o.drifted() || o.Unknown) && slices.Contains(failed, o.Key)
	})
	unpruned := slices.ContainsFunc(c.Extras, func(e Extra) bool {
		return e.Claim.Kind != HandOver && slices.Contains(failed, e.Key)
	})
	if state.Failure.Removal || state.Complete && !unsynced && !unpruned {
		state.Failure = model.Failure{}
	}
	return state
}

// NextHookRun returns the number of the run of hooks that was interrupted, or else a new one.
func NextHookRun(state model.AppState, render string, now time.Time) int64 {
	if state.HooksRunning && render == state.AppliedRevision.ID {
		return state.HookRun
	}
	return max(now.Unix(), state.HookRun+1)
}

// BeginSync returns the state that is stored with a sync's intent. This is the one
// place where a revision is taken up. hookRun is zero for a sync that runs no hooks.
func BeginSync(state model.AppState, d Decision, hookRun int64) model.AppState {
	if d.FullSync {
		state = beginTrial(state, d)
		if d.Revision.ID != state.AppliedRevision.ID {
			state.Failure = model.Failure{}
		}
		state.AppliedRevision = d.Revision
		state.Complete, state.HooksRunning = false, false
		state.Pinned = state.Pinned || d.Pin
		state.Attempts++
	}
	if hookRun != 0 {
		state.HookRun = hookRun
		state.HooksRunning = true
		state.HooksPending = !d.Removal
	}
	return state
}

// Ended is a sync that has ended, with the decision that started it.
type Ended struct {
	Decision Decision
	Sync     model.Sync
	RanHooks bool
	// HistoryLimit is how many renders are kept for a rollback.
	HistoryLimit int
}

// EndSync returns the state that a sync leaves.
func EndSync(state model.AppState, e Ended) model.AppState {
	d, phase := e.Decision, e.Sync.Phase
	if d.Removal && phase == model.Failed {
		state.Failure = model.Failure{Count: state.Failure.Count + 1, Message: e.Sync.Message, Removal: true}
	}
	if phase == model.Interrupted || d.Refusal != "" {
		return state
	}
	if e.RanHooks {
		state.HooksRunning = false
	}

	switch {
	case d.Removal && phase == model.Succeeded:
		// Should the application come back, it starts afresh.
		return model.AppState{Removal: state.Removal, HookRun: state.HookRun, Attempts: state.Attempts}
	case d.Removal || phase == model.Superseded:
		return state
	case phase == model.Succeeded:
		return afterSuccess(state, e)
	}

	failed := stillFailing(state, e)
	for _, step := range e.Sync.Resources {
		if step.Result != model.Done && step.Action != model.RunHook {
			failed = append(failed, step.ResourceKey)
		}
	}
	state.Failure = model.Failure{Count: state.Failure.Count + 1, Message: e.Sync.Message, Objects: failed}
	return state
}

func afterSuccess(state model.AppState, e Ended) model.AppState {
	if e.Decision.FullSync {
		state.Complete = true
		state.HooksPending = false
		state.Synced = addSynced(state.Synced, model.SyncedRender{Sync: e.Sync.ID, Rendered: e.Decision.Revision})
		state.Synced = state.Synced[max(0, len(state.Synced)-e.HistoryLimit):]
	}
	state.Failure.Objects = stillFailing(state, e)
	if len(state.Failure.Objects) == 0 && state.Complete {
		state.Failure = model.Failure{}
	}
	return state
}

// stillFailing lists the objects that failed before, and that this sync did not attempt.
func stillFailing(state model.AppState, e Ended) []model.ResourceKey {
	return slices.DeleteFunc(slices.Clone(state.Failure.Objects), func(key model.ResourceKey) bool {
		attempted := slices.ContainsFunc(e.Sync.Resources, func(s model.Step) bool { return s.ResourceKey == key })
		return attempted || e.Decision.FullSync
	})
}

// addSynced adds a render to those that a rollback can go to, unless it is the last already.
func addSynced(synced []model.SyncedRender, now model.SyncedRender) []model.SyncedRender {
	if n := len(synced); n > 0 && synced[n-1].ID == now.ID && synced[n-1].Commit == now.Commit {
		return synced
	}
	return append(slices.Clone(synced), now)
}
