package app

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Suspend stops automation for a while, or with zero until Resume. Comparisons go on.
func (a *App) Suspend(ctx context.Context, length time.Duration) error {
	return a.steer(ctx, false, func(state *model.AppState) {
		if state.Suspension = (model.Period{Since: model.TimeOf(time.Now())}); length > 0 {
			state.Suspension.Until = state.Suspension.Since.Add(length)
		}
	})
}

// Resume ends a suspension and a pin. With act set, automation goes on at once.
func (a *App) Resume(ctx context.Context, act bool) error {
	return a.steer(ctx, act, func(state *model.AppState) { state.Suspension, state.Pinned = model.Period{}, false })
}

// steer changes the state, and records a comparison that shows it.
func (a *App) steer(ctx context.Context, act bool, change func(*model.AppState)) error {
	return a.withPass(ctx, schedule.Now(model.Recent), func(p *pass) error {
		change(&p.next)
		m := model.AppChange{State: p.next}
		if err := p.Store.SaveApp(p.name, m); err != nil {
			return err
		}
		p.commit(m)
		p.mayWrite = act && p.config.automated()
		_, err := p.run(ctx)
		p.wake()
		return err
	})
}

// Once compares at the latest revision, and sees the sync that this calls for through.
func (a *App) Once(ctx context.Context, req schedule.Request) error {
	for {
		op, err := a.Compare(ctx, req, true)
		if err == nil && op != nil {
			_, err = op.Await(ctx)
		}
		a.comparing.lock()
		other := a.running
		a.comparing.leave()
		if err == nil && (op != nil || other == nil) {
			// A failure shows in the conditions.
			_ = a.Vacate(ctx)
		}
		if err != nil || op != nil || other == nil {
			return err
		}
		// That one is of an earlier definition.
		if _, err := other.Await(ctx); err != nil {
			return err
		}
	}
}

// Wait returns once the application is Synced and Healthy with no sync running.
func (a *App) Wait(ctx context.Context) error {
	const glance, look = 50 * time.Millisecond, 2 * time.Second
	var looked time.Time
	for {
		if err := a.comparing.enter(ctx); err != nil {
			return err
		}
		last, busy, untried, closed := a.recorded, a.running != nil, a.state.TargetRevision.ID == "" || a.state.LoadError != "", a.closed
		if a.comparing.leave(); closed {
			return ErrUnmanaged
		}
		if last != nil && !looked.IsZero() {
			if last.Outcome.Good() && !busy {
				return nil
			}
			progress.Report(ctx, "waiting for %s: %s, %s", a.name, last.Outcome.Sync, last.Outcome.Health)
		}
		if time.Since(looked) < look {
			if err := pause(ctx, glance); err != nil {
				return err
			}
			continue
		}
		// A daemon keeps git's schedule; without one, nobody else will ask.
		req, served := schedule.Now(model.Recent), a.served.Load()
		if untried && !served {
			req.Level = model.Latest
		}
		a.refreshChildren(ctx)
		if _, err := a.Compare(ctx, req, served); err != nil {
			return err
		}
		looked = time.Now()
	}
}
