package app

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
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
		m := model.Memory{State: p.next}
		if err := p.Store.Remember(p.name, m); err != nil {
			return err
		}
		p.commit(m)
		p.mayWrite = act && p.config.Spec.SyncPolicy.Automated.On()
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
		if err != nil || op != nil || other == nil {
			return err
		}
		// That one is of an earlier definition.
		if _, err := other.Await(ctx); err != nil {
			return err
		}
	}
}

// Cascade deletes the objects of an application that is no longer managed, between
// its PreDelete and PostDelete hooks. confirmed lifts Delete=confirm.
func Cascade(ctx context.Context, node *Node, name string, settings spec.Settings, confirmed bool) (model.Sync, error) {
	config := &Config{Application: &spec.Application{Metadata: spec.Metadata{Name: name}}, Settings: settings}
	a, err := New(ctx, node, config)
	if err != nil {
		return model.Sync{}, err
	}
	config.Spec.SyncPolicy.SyncOptions = strings.Fields(a.state.Removal)
	sync, err := a.operate(ctx, model.Recent, false, func(p *pass) (m move, err error) {
		last := &desired{}
		if taken, err := p.desired(p.next.Taken.ID); err == nil {
			last.id, last.hooks, last.defines = taken.id, taken.hooks, taken.defines
		}
		p.removing = true
		if m.survey, err = p.survey(ctx, last, schedule.After(p.req.At)); err == nil {
			err = m.survey.err()
		}
		if err != nil {
			return m, err
		}
		var extras []plan.Extra
		m.hookRun = p.nextHookRun(p.next.Taken)
		m.hooks = hookRuns(m.survey, p.next.Taken.Commit.SHA, m.hookRun, model.PreDelete, model.PostDelete)
		for _, it := range m.survey.extras {
			if !slices.ContainsFunc(m.hooks, func(r hookRun) bool { return r.key == it.key }) {
				extras = append(extras, p.extra(it))
			}
		}
		m.Decision = plan.Decision{Trigger: model.Manual, Steps: plan.Steps(nil, extras, planned(m.hooks, false)), Reason: "the application was removed"}
		if m.removal = true; confirmed {
			m.consent = plan.Asked
		}
		return m, nil
	})
	return sync, errors.Join(err, a.Close(ctx))
}

// Wait returns once the application is Synced and Healthy with no sync running.
func (a *App) Wait(ctx context.Context) error {
	const glance, look = 50 * time.Millisecond, 2 * time.Second
	var looked time.Time
	for {
		if err := a.comparing.enter(ctx); err != nil {
			return err
		}
		last, busy, untried := a.recorded, a.running != nil, a.state.Head.ID == "" || a.state.LoadError != ""
		a.comparing.leave()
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
