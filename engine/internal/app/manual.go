package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// Sync makes one attempt to apply the latest revision, and returns once that is
// recorded. It prunes only with consent.
func (a *App) Sync(ctx context.Context, consent plan.Consent) (model.Sync, error) {
	return a.operate(ctx, model.Latest, func(p *pass) (move, error) {
		p.look(ctx, true)
		if err := p.record(ctx); err != nil {
			return move{}, err
		}
		if cause := p.recorded.Outcome.Error; cause != "" {
			return move{}, errors.New(cause)
		}
		var prune []model.ResourceKey
		if consent > plan.Unattended {
			prune = p.prunable(p.head, consent)
		}
		steps := plan.Steps(p.facts(p.head), prune)
		return move{
			Decision: plan.Decision{Trigger: model.Manual, Whole: true, Steps: steps, Reason: "asked for"},
			survey:   p.head, rendered: p.next.Head, consent: consent,
		}, nil
	})
}

// operate runs an operator's sync as soon as no other is running.
func (a *App) operate(ctx context.Context, level model.Level, choose func(*pass) (move, error)) (model.Sync, error) {
	for {
		var op, other *Operation
		err := a.withPass(ctx, schedule.Now(level), func(p *pass) error {
			if other = p.running; other != nil {
				return nil
			}
			p.mayWrite = true
			m, err := choose(p)
			if err == nil {
				op, err = p.begin(ctx, m)
			}
			return err
		})
		if err != nil {
			return model.Sync{}, fmt.Errorf("sync %s: %w", a.name, err)
		}
		if op != nil {
			return op.Await(ctx)
		}
		progress.Report(ctx, "waiting for sync %d of %s to end", other.sync.ID, a.name)
		select {
		case <-other.done:
		case <-ctx.Done():
			return model.Sync{}, fmt.Errorf("sync %s: sync %d is still running: %w", a.name, other.sync.ID, context.Cause(ctx))
		}
	}
}

// Await returns the sync once it is recorded. If ctx runs out of time, the sync is
// stopped and fails. A caller who merely stops waiting leaves it running.
func (op *Operation) Await(ctx context.Context) (model.Sync, error) {
	select {
	case <-op.done:
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return model.Sync{}, context.Cause(ctx)
		}
		op.cancel(context.Cause(ctx))
		<-op.done
	}
	return op.sync, op.err
}

// Cascade deletes the objects of an application that is no longer managed.
func Cascade(ctx context.Context, node *Node, name string) (model.Sync, error) {
	config := &Config{Application: &spec.Application{Metadata: spec.Metadata{Name: name}}}
	a, err := New(ctx, node, config)
	if err != nil {
		return model.Sync{}, err
	}
	config.Spec.SyncPolicy.SyncOptions = spec.SyncOptions{"Delete=" + a.state.DeleteOption}
	sync, err := a.operate(ctx, model.Recent, func(p *pass) (move, error) {
		s, err := p.survey(ctx, &desired{}, schedule.After(p.req.At))
		if err == nil {
			err = s.err()
		}
		if err != nil {
			return move{}, err
		}
		var keys []model.ResourceKey
		for _, it := range s.extras {
			keys = append(keys, it.key)
		}
		decision := plan.Decision{Trigger: model.Manual, Steps: plan.Steps(nil, keys), Reason: "the application was removed"}
		return move{Decision: decision, survey: s, removal: true}, nil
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
		served := a.served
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
		req := schedule.Now(model.Recent)
		if untried && !served {
			req.Level = model.Latest
		}
		if _, err := a.Compare(ctx, req, served); err != nil {
			return err
		}
		looked = time.Now()
	}
}
