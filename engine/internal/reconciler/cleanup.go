package reconciler

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// cleanupState is where the deletion of the application's objects on targets that it has left stands.
type cleanupState struct {
	pending []model.Cleanup
	// failures holds, by target, why the last attempt failed.
	failures map[string]string
	running  bool
	// attempts counts those that have failed in a row, and retryAt is when the next may start.
	attempts int
	retryAt  time.Time
	// waiters have asked for an attempt now.
	waiters []waiter
}

// CleanUp reads the pending cleanups from the store again, and returns once those
// that are due have been tried. A failure shows in the application's conditions.
func (r *Reconciler) CleanUp(ctx context.Context) error {
	w, outcome := newWaiter(ctx)
	r.inbox.post(cleanupsChanged{waiters: []waiter{w}})
	return awaitError(ctx, r, outcome)
}

// RereadCleanups tells the reconciler that its pending cleanups in the store have changed.
func (r *Reconciler) RereadCleanups() { r.inbox.post(cleanupsChanged{}) }

type cleanupsChanged struct{ waiters []waiter }

func (m cleanupsChanged) deliver(r *Reconciler) {
	if err := r.readCleanups(); err != nil {
		r.noteOutcome(err)
		r.answer(m.waiters, err)
		return
	}
	r.cleanups.waiters = append(r.cleanups.waiters, m.waiters...)
	r.startCleanup()
	r.wake()
}

func (r *Reconciler) readCleanups() error {
	pending, err := r.deps.Store.Cleanups(r.loop.jobContext, r.name)
	if err == nil {
		r.cleanups.pending = pending
	}
	return err
}

// cleanupWaits says why a cleanup must wait if the application has some health, or returns "".
func (r *Reconciler) cleanupWaits(cleanup model.Cleanup, health model.Health) string {
	state := r.memory.state
	return plan.CleanupWaits(plan.CleanupFacts{
		App: r.name, Target: r.target.Name(),
		NeedsConsent: cleanup.Held,
		Reachable:    r.deps.Targets.Answers(cleanup.Target),
		Removed:      r.config.Removal != nil,
		Settled:      health == model.Healthy && state.Complete && r.syncs.idle() && r.config.Unplaced == "",
		Suspended:    state.Suspension.Since != 0,
		WindowClosed: r.config.Project.Block(r.config.App, time.Now()).Reason != "",
	})
}

// dueCleanups lists the targets on which an attempt may start now.
func (r *Reconciler) dueCleanups() (targets []string) {
	c := &r.cleanups
	if len(c.waiters) == 0 {
		// A one-shot run makes one attempt.
		paused := time.Now().Before(c.retryAt) || r.loop.mode == OneShot && c.attempts > 0
		if r.loop.mode < OneShot || paused {
			r.wakeIn(time.Until(c.retryAt))
			return nil
		}
	}
	for _, cleanup := range c.pending {
		if last := r.history.last; last != nil && r.cleanupWaits(cleanup, last.Outcome.Health) == "" {
			targets = append(targets, cleanup.Target)
		}
	}
	return targets
}

// startCleanup begins the cleanups that are due. They run as a job, since a former target may be slow.
func (r *Reconciler) startCleanup() {
	c := &r.cleanups
	if c.running || r.loop.halted() {
		return
	}
	due, waiters := r.dueCleanups(), c.waiters
	c.waiters = nil
	if len(due) == 0 {
		r.answer(waiters, nil)
		return
	}

	c.running = true
	ctx := r.loop.jobContext
	job := cleanup{
		deps: r.deps, config: r.config, current: r.target,
		removal: api.Removal{Commit: r.memory.state.AppliedRevision.Commit},
	}
	r.startJob(Lane{}, func() message {
		ended := cleanupEnded{failures: map[string]string{}, waiters: waiters}
		for _, target := range due {
			if err := panics.Call(func() error { return job.run(ctx, target) }); err != nil {
				ended.failures[target] = model.Clip(err.Error())
			}
		}
		return ended
	})
}

type cleanupEnded struct {
	failures map[string]string
	waiters  []waiter
}

func (m cleanupEnded) deliver(r *Reconciler) {
	c := &r.cleanups
	c.running, c.failures = false, m.failures
	if r.loop.halted() {
		return
	}
	err := r.readCleanups()
	if err != nil {
		r.noteOutcome(err)
	}
	if err == nil && len(m.failures) == 0 {
		c.attempts, c.retryAt = 0, time.Time{}
	} else {
		c.attempts++
		c.retryAt = time.Now().Add(backoff.Jitter(plan.RetryPause(api.Retry{}, c.attempts)))
	}
	r.compares.due = merge(r.compares.due, &request{Request: schedule.Wake(), waiters: m.waiters})
}
