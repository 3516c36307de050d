package reconciler

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// runningSync is a sync from its intent to its record.
type runningSync struct {
	sync     *syncer.Sync
	decision plan.Decision
	input    *syncInput
	config   *api.AppConfig
	cancel   context.CancelCauseFunc
	began    time.Time
	// outcome gets the sync once it, and the comparison after it, have been recorded.
	outcome chan syncOutcome

	// record is its row in the history, and updates are the steps' reports that are not in it yet.
	record  model.Sync
	updates []syncer.Update
	// written holds the objects that it has written or deleted, and whose manifests are not in memory yet.
	written map[model.ResourceKey]bool
	// wait is set while it only waits. writingSince and waitingSince are when it last began to do each.
	wait                       *syncer.Wait
	writingSince, waitingSince time.Time
}

type syncOutcome struct {
	sync model.Sync
	err  error
}

func (s *runningSync) runsHooks() bool { return s.decision.RunsHooks && s.input.hooks.Any() }

// newSync prepares the sync that a decision calls for, and touches nothing.
func newSync(deps Dependencies, job syncer.Job, b *syncInput, config *api.AppConfig) *runningSync {
	d := job.Decision
	job.Comparison, job.Store, job.Board = b.live, deps.Store, deps.Children.Board
	job.Log = deps.Log.With("app", config.App.Name)
	if d.RunsHooks {
		job.Hooks = b.hooks
	}
	return &runningSync{
		sync: syncer.New(job), decision: d, input: b, config: config,
		began: time.Now(), writingSince: time.Now(), outcome: make(chan syncOutcome, 1),
		written: map[model.ResourceKey]bool{},
		record: model.Sync{
			App: config.App.Name, Trigger: d.Trigger, Revision: d.Revision.Commit.SHA,
			Images: append([]string{}, b.live.Images...),
		},
	}
}

// stateAtStart returns the state that is stored with the sync's intent.
func (s *runningSync) stateAtStart(state model.AppState) model.AppState {
	var hookRun int64
	if s.runsHooks() {
		hookRun = s.input.hooks.Run
	}
	takingOver := slices.Concat(state.TakingOver, s.sync.TakesOver())
	slices.SortFunc(takingOver, model.ResourceKey.Compare)
	state.TakingOver = slices.Compact(takingOver)
	return plan.BeginSync(state, s.decision, hookRun)
}

// saveIntent stores the sync's steps, and the objects that it may write, together with a change.
func (s *runningSync) saveIntent(deps Dependencies, change model.AppChange) error {
	steps, entries := s.sync.Intent()
	s.record.Resources = steps
	change.Own = append(change.Own, entries...)
	return deps.Store.BeginSync(&s.record, s.decision.Revision.Commit, change)
}

// absorbUpdates takes the steps' reports into the sync's record and into memory. each sees every one first.
func (s *runningSync) absorbUpdates(m *memory, each func(syncer.Update)) {
	for _, u := range s.updates {
		s.record.Resources[u.Position] = u.Step
		if u.Step.Result == model.Done && u.Step.Action != model.RunHook {
			s.written[u.Step.ResourceKey] = true
		}
		each(u)
		m.absorb(u)
	}
	s.updates = nil
}

// end takes the sync's result into its record and into memory. An error means only that its manifests are not kept.
func (s *runningSync) end(m *memory, result syncer.Result) error {
	s.record.Phase, s.record.Message, s.record.Resources = result.Phase, result.Message, result.Steps
	m.release = append(m.release, result.GoneHooks...)
	m.state = plan.EndSync(m.state, plan.Ended{
		Decision: s.decision, Sync: s.record, RanHooks: s.runsHooks(), HistoryLimit: s.config.App.HistoryLimit,
	})
	if s.decision.FullSync && result.Phase == model.Succeeded {
		return m.noteDeployed(s.input.live)
	}
	return m.noteWritten(s)
}

// saveEnd stores how the sync has ended, together with a change.
func (s *runningSync) saveEnd(deps Dependencies, change model.AppChange) error {
	// A removal with no revision leaves the application with none synced.
	removedAll := s.decision.Removal && s.record.Revision == "" && !change.FormerTarget
	synced := s.record.Phase == model.Succeeded && (s.decision.FullSync || removedAll)
	if err := deps.Store.FinishSync(&s.record, synced, change); err != nil {
		return err
	}
	deps.Metrics.Synced(s.record, time.Since(s.began))
	logSync(deps.Log, s.record, s.decision.Reason)
	return nil
}

func logSync(log *slog.Logger, s model.Sync, reason string) {
	log = log.With("app", s.App, "id", s.ID, "trigger", s.Trigger)
	log = log.With("revision", model.ShortSHA(s.Revision), "phase", s.Phase)
	for _, action := range model.Actions {
		if n := s.Count(action); n > 0 {
			log = log.With(string(action), n)
		}
	}
	if s.Phase == model.Succeeded {
		log.Info("sync", "reason", reason)
	} else {
		log.Warn("sync", "error", s.Message)
	}
}

func (r *Reconciler) prepareSync(d plan.Decision, b *syncInput) *runningSync {
	return newSync(r.deps, syncer.Job{Decision: d, Inventory: r.memory.known.Inventory, Target: r.target}, b, r.config)
}

// startSync makes the intent durable, and only then lets the sync touch the cluster.
// The revision is taken up in the same transaction. The sync outlives ctx.
func (r *Reconciler) startSync(ctx context.Context, d plan.Decision, b *syncInput) (*runningSync, error) {
	s, former := r.prepareSync(d, b), r.memory.state.AppliedRevision.ID
	err := r.save(s.stateAtStart(r.memory.state), func(change model.AppChange) error {
		return s.saveIntent(r.deps, change)
	})
	if err != nil {
		return nil, err
	}
	r.syncs.add(s)
	if r.memory.state.AppliedRevision.ID != former {
		r.causes.tracker.End(time.Now(), func(c model.Cause) bool { return c.Hook })
	}
	if d.Trigger == model.AutoRollback {
		r.deps.BackUpSoon()
	}

	ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	id, owner := s.record.ID, syncOwner{reconciler: r, sync: s, claims: r.otherClaims(), examiner: r.examiner()}
	var lane Lane
	if d.Trigger == model.Auto && d.FullSync {
		// One commit may set off a sync of every application. A heal, or an operator, never waits behind those.
		lane = Lane{kind: syncJob, server: r.target.Name()}
	}
	r.startJob(lane, func() message {
		defer s.cancel(nil)
		result := s.sync.Run(ctx, id, owner)
		return syncEnded{sync: s, result: result, cancelled: ctx.Err() != nil}
	})
	return s, nil
}

type syncEnded struct {
	sync   *runningSync
	result syncer.Result
	// cancelled is set if it was cut off from outside.
	cancelled bool
}

func (m syncEnded) deliver(r *Reconciler) {
	s := m.sync
	r.syncs.remove(s)
	r.absorbUpdates(s)
	if err := s.end(&r.memory, m.result); err != nil {
		r.log.Warn(manifestsNotKept, "id", s.record.ID, "error", err)
	}
	r.announceProgress()
	if s.record.Phase == model.Failed {
		pause := plan.RetryPause(s.config.App.Sync.Retry, r.memory.state.Failure.Count)
		r.syncs.retryAt = time.Now().Add(backoff.Jitter(pause))
	}

	r.syncs.unsaved = append(r.syncs.unsaved, s)
	err := r.saveEndedSyncs()
	r.tellReaders(s.record)
	for _, owner := range s.input.live.Owners() {
		// It may be waiting for its objects to be taken over.
		r.deps.Claims.Notify(owner)
	}
	if err == nil && s.decision.Removal && s.record.Phase == model.Succeeded {
		err = r.afterRemoval(s)
	}
	if err != nil {
		r.log.Error("sync not recorded", "id", s.record.ID, "error", err)
	}

	record := s.record
	done := waiter{report: func(string) {}, reply: func(err error) { s.outcome <- syncOutcome{record, err} }}
	if err != nil || m.cancelled || r.loop.halted() {
		r.answer([]waiter{done}, err)
		r.wake()
		return
	}
	// The answers to the writes are the freshest observation there is, unless the sync then waited.
	after := schedule.Request{Level: model.Recent, At: time.Now(), Fresh: m.result.Waited}
	r.compares.due = merge(r.compares.due, &request{Request: after, waiters: []waiter{done}})
}

// saveEndedSyncs stores the end of each sync that has ended, and is not on record as such.
func (r *Reconciler) saveEndedSyncs() error {
	for len(r.syncs.unsaved) > 0 {
		if err := r.saveOldestEndedSync(); err != nil {
			return err
		}
	}
	return nil
}

// saveOldestEndedSync has a large stack frame. As a function of its own, it does not grow the stack at a quiet poll.
func (r *Reconciler) saveOldestEndedSync() error {
	change := r.memory.change(r.memory.state)
	if err := r.syncs.unsaved[0].saveEnd(r.deps, change); err != nil {
		return err
	}
	r.syncs.markOldestSaved()
	r.saved(change)
	return nil
}

func (r *Reconciler) absorbUpdates(s *runningSync) {
	isRepair := s.decision.Trigger != model.Manual && !s.decision.FullSync
	s.absorbUpdates(&r.memory, func(u syncer.Update) {
		if key := u.Step.ResourceKey; isRepair && u.Live != nil && u.Step.Action != model.Prune {
			r.syncs.noteHeal(key, r.memory.known.Cache.Get(key).ChangedBy())
		}
	})
	r.invalidateObservation()
}

// saveSyncProgress stores what the running syncs have done, so that an observation starts from it.
func (r *Reconciler) saveSyncProgress() error {
	for _, s := range r.syncs.running() {
		if len(s.updates) == 0 {
			continue
		}
		if err := r.saveProgress(s); err != nil {
			return err
		}
	}
	return r.saveEndedSyncs()
}

func (r *Reconciler) saveProgress(s *runningSync) error {
	r.absorbUpdates(s)
	if err := r.memory.noteWritten(s); err != nil {
		r.log.Warn(manifestsNotKept, "id", s.record.ID, "error", err)
	}
	return r.save(r.memory.state, func(change model.AppChange) error {
		return r.deps.Store.UpdateSync(&s.record, change)
	})
}

// retryIn is what is left of the pause after a failed sync.
func (r *Reconciler) retryIn() time.Duration {
	if r.loop.mode == OneShot && !r.syncs.retryAt.IsZero() {
		// A one-shot run makes one attempt, so its pause never ends.
		return time.Hour
	}
	return time.Until(r.syncs.retryAt)
}
