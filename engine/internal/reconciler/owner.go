package reconciler

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// syncOwner is the syncer.Owner through which a running sync sends its reconciler messages.
// The reconciler answers for as long as any job runs, so none of its methods waits for long.
type syncOwner struct {
	reconciler *Reconciler
	sync       *runningSync
	claims     otherClaims
	examiner   diagnose.Examiner
}

func (o syncOwner) Config() *api.AppConfig { return o.reconciler.Config() }

func (o syncOwner) ClaimOn(key model.ResourceKey) plan.Claim {
	if o.sync.decision.Trigger.IsRollback() {
		return o.claims.forRollback().on(key)
	}
	return o.claims.on(key)
}

func (o syncOwner) Wants(key model.ResourceKey) bool {
	return o.claims.registry.Wants(o.reconciler.name, o.claims.self, key)
}

func (o syncOwner) RefreshChildren() { o.reconciler.deps.RefreshChildren(o.reconciler.name) }

func (o syncOwner) StepChanged(u syncer.Update) { o.reconciler.inbox.post(stepChanged{o.sync, u}) }

type stepChanged struct {
	sync   *runningSync
	update syncer.Update
}

func (m stepChanged) deliver(*Reconciler) { m.sync.updates = append(m.sync.updates, m.update) }

// HookEnded examines a hook that has failed. It does so on the sync's goroutine, which may be about to delete the hook.
func (o syncOwner) HookEnded(ctx context.Context, hook diagnose.Subject) {
	ended := hookEnded{hook: hook}
	if hook.Degraded != nil {
		ended.reports = withComparisons(o.examiner, o.sync.input.live).Examine(ctx, []diagnose.Subject{hook})
	}
	o.reconciler.inbox.post(ended)
}

// hookEnded has no report if the hook has succeeded.
type hookEnded struct {
	hook    diagnose.Subject
	reports []diagnose.Report
}

func (m hookEnded) deliver(r *Reconciler) {
	// A running observation may have examined the hook before it ended.
	r.invalidateObservation()
	if len(m.reports) == 0 {
		r.causes.tracker.EndOf(m.hook, time.Now())
	}
	for _, report := range m.reports {
		r.noteReport(report)
	}
}

func (o syncOwner) AddSteps(ctx context.Context, steps []model.Step, entries []model.InventoryEntry) error {
	reply := make(chan error, 1)
	o.reconciler.inbox.post(stepsAdded{sync: o.sync, steps: steps, entries: entries, reply: reply})
	return awaitError(ctx, o.reconciler, reply)
}

type stepsAdded struct {
	sync    *runningSync
	steps   []model.Step
	entries []model.InventoryEntry
	reply   chan<- error
}

func (m stepsAdded) deliver(r *Reconciler) {
	m.sync.record.Resources = append(m.sync.record.Resources, m.steps...)
	r.absorbUpdates(m.sync)
	r.memory.own = append(r.memory.own, m.entries...)
	m.reply <- r.saveProgress(m.sync)
}

func (o syncOwner) Waiting(w syncer.Wait) {
	o.reconciler.inbox.post(syncWaits{sync: o.sync, wait: w})
}

type syncWaits struct {
	sync *runningSync
	wait syncer.Wait
}

func (m syncWaits) deliver(r *Reconciler) {
	s := m.sync
	if s.wait == nil {
		s.waitingSince = time.Now()
	}
	s.wait, s.record.Message = &m.wait, "waiting for "+m.wait.For
	if err := r.saveProgress(s); err != nil {
		// The sync goes on waiting, perhaps for this very disk. The next write takes along what is unsaved.
		r.noteOutcome(err)
	}
	r.wake()
	r.announceProgress()
}

func (o syncOwner) Resumed(ctx context.Context) *live.Cache {
	reply := make(chan *live.Cache, 1)
	o.reconciler.inbox.post(syncResumed{sync: o.sync, reply: reply})
	// A sync whose context has ended writes nothing more, and so needs no cache.
	cache, _ := await(ctx, o.reconciler, reply)
	return cache
}

type syncResumed struct {
	sync  *runningSync
	reply chan<- *live.Cache
}

func (m syncResumed) deliver(r *Reconciler) {
	m.sync.wait, m.sync.writingSince = nil, time.Now()
	// A running observation would take the sync's next writes for drift.
	r.invalidateObservation()
	m.reply <- r.memory.known.Cache.Clone()
}
