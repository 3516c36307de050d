package reconciler

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Suspend stops automation for a while, or with zero until Resume. Comparisons go on.
func (r *Reconciler) Suspend(ctx context.Context, length time.Duration) error {
	suspension := model.Period{Since: model.TimeOf(time.Now())}
	if length > 0 {
		suspension.Until = suspension.Since.Add(length)
	}
	return r.changeState(ctx, func(state *model.AppState) { state.Suspension = suspension })
}

// Resume ends a suspension and a pin, and lets a revision that was rolled back be tried again.
func (r *Reconciler) Resume(ctx context.Context) error {
	// The fix may have been pushed a moment ago. Without this, the bad revision would be applied until the next poll.
	if err := r.Refresh(ctx, schedule.Now(model.Latest)); err != nil {
		return err
	}
	return r.changeState(ctx, func(state *model.AppState) {
		state.Suspension, state.Pinned, state.Rejected = model.Period{}, false, model.Rejected{}
	})
}

// changeState stores a change, and returns once a comparison that shows it has been recorded.
func (r *Reconciler) changeState(ctx context.Context, change func(*model.AppState)) error {
	w, outcome := newWaiter(ctx)
	r.inbox.post(stateChanged{change: change, waiters: []waiter{w}})
	return awaitError(ctx, r, outcome)
}

type stateChanged struct {
	change  func(*model.AppState)
	waiters []waiter
}

func (m stateChanged) deliver(r *Reconciler) {
	state := r.memory.state
	m.change(&state)
	err := r.save(state, func(change model.AppChange) error { return r.deps.Store.SaveApp(r.name, change) })
	if err != nil {
		r.answer(m.waiters, err)
		return
	}
	r.invalidateObservation()
	r.compares.due = merge(r.compares.due, &request{Request: schedule.Now(model.Recent), waiters: m.waiters})
}

// waitInterval is the time between two comparisons while someone waits for an application.
const waitInterval = 2 * time.Second

// Wait returns once the application is Synced and Healthy, with no sync running.
func (r *Reconciler) Wait(ctx context.Context) error {
	r.Raise(Observing)
	for {
		// A daemon keeps git's schedule. Without one, nobody else will ask.
		req := schedule.Now(model.Recent)
		if now := r.published.Load(); now.loadFailed && now.mode != Continuous {
			req.Level = model.Latest
		}
		r.deps.RefreshChildren(r.name)
		if err := r.Refresh(ctx, req); err != nil {
			return err
		}
		if good, err := r.waitUntilGood(ctx, waitInterval); good || err != nil {
			return err
		}
	}
}

func (r *Reconciler) waitUntilGood(ctx context.Context, limit time.Duration) (good bool, err error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		now := r.published.Load()
		if o := now.outcome; o != nil {
			if o.Good() && !now.syncing {
				return true, nil
			}
			progress.Report(ctx, "waiting for %s: %s, %s", r.name, o.Sync, o.Health)
		}
		if _, err := await(limited, r, now.replaced); limited.Err() != nil {
			return false, context.Cause(ctx)
		} else if err != nil {
			return false, err
		}
	}
}
