package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/placement"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// debts are the removals that an application owes on targets that it has left.
type debts struct {
	// due is signalled when one may be paid, and paying is held while one is.
	due    chan struct{}
	paying gate
	any    atomic.Bool

	// The comparing gate guards the rest.
	owed []model.Removal
	// failures holds, by target, why the last attempt failed.
	failures map[string]string
	abort    context.CancelCauseFunc
}

// arrive forgets what held only for the target that the application has left.
func arrive(state model.AppState, target string) model.AppState {
	if target != "" && target != state.Target {
		state.Target, state.Complete, state.HooksRunning, state.Failure, state.PruneBase, state.PruneSince = target, false, false, model.Failure{}, 0, 0
	}
	return state
}

// detains says why a removal must wait, or returns "". The comparing gate must be held.
func (a *App) detains(r model.Removal, health model.Health) string {
	config, old := a.Config(), a.Fleet.Get(r.Target)
	switch {
	case r.Held && config.Leaving == nil:
		return "its destination was changed, so delete them with 'reckon sync " + a.name + " --prune', or leave them"
	case old == nil || old.Facts().Pulse != placement.Answering:
		return "they are deleted when it is Ready again"
	case a.state.Suspension.Since != 0:
		return "they are deleted when the suspension ends"
	case config.Project.Block(config.App, time.Now()).Reason != "":
		return "they are deleted when a sync window opens"
	case config.Leaving == nil && (health != model.Healthy || !a.state.Complete || a.running != nil || config.Unplaced != ""):
		return "they are deleted when the application is Healthy on " + cmp.Or(a.Target.Name(), "another")
	}
	return ""
}

func (p *pass) placementConditions(health model.Health) (conditions []model.Condition) {
	if p.config.Unplaced != "" && p.Target.Name() != "" {
		conditions = append(conditions, model.Condition{Type: model.NoValidTarget, Message: p.config.Unplaced})
	}
	for _, r := range p.debts.owed {
		why := cmp.Or(p.detains(r, health), p.debts.failures[r.Target], "they are being deleted")
		conditions = append(conditions, model.Condition{Type: model.RemovalOwed, Message: "it has left objects on " + r.Target + "; " + why})
	}
	return conditions
}

// payable lists the targets whose removal can be done now. The comparing gate must be held.
func (a *App) payable() (targets []string) {
	for _, r := range a.debts.owed {
		if a.recorded != nil && !a.closed && a.detains(r, a.recorded.Outcome.Health) == "" {
			targets = append(targets, r.Target)
		}
	}
	return targets
}

// payDebts does removals as they fall due, until ctx ends. It runs apart, since an old target may be slow.
func (a *App) payDebts(ctx context.Context) {
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-a.debts.due:
		}
		if a.Vacate(ctx) == nil {
			failures = 0
		} else if failures++; pause(ctx, schedule.Jitter(plan.Backoff{}.After(failures))) == nil {
			schedule.Signal(a.debts.due)
		}
	}
}

// Vacate does the removals that are due. A failure also shows in the application's conditions.
func (a *App) Vacate(ctx context.Context) (err error) {
	if err := a.debts.paying.enter(ctx); err != nil {
		return err
	}
	defer a.debts.paying.leave()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	a.comparing.lock()
	targets := a.payable()
	a.debts.abort = abort
	a.comparing.leave()
	for _, target := range targets {
		_, problem := a.vacate(ctx, target, false)
		err = errors.Join(err, problem)
		a.comparing.lock()
		if delete(a.debts.failures, target); problem != nil {
			a.debts.failures[target] = Clip(problem.Error())
		}
		a.comparing.leave()
	}
	if len(targets) > 0 {
		req := schedule.Request{Level: model.Recent, At: time.Now(), Woken: true}
		err = errors.Join(err, a.ReadDebts(ctx), a.withPass(ctx, req, func(p *pass) error {
			_, err := p.run(ctx)
			a.wake()
			return err
		}))
	}
	return err
}

// Owes reports whether the application has left objects on another target.
func (a *App) Owes() bool { return a.debts.any.Load() }

// ReadDebts takes in the removals that the store says are owed.
func (a *App) ReadDebts(ctx context.Context) error {
	if err := a.comparing.enter(ctx); err != nil {
		return err
	}
	defer a.comparing.leave()
	owed, err := a.Store.Removals(ctx, a.name)
	if err == nil {
		a.debts.owed = owed
		a.debts.any.Store(len(owed) > 0)
		a.wake()
	}
	return err
}

// vacate deletes what the application has on a target that it has left, in a sync of its own.
// No hook runs, since the application lives on.
func (a *App) vacate(ctx context.Context, target string, confirmed bool) (done model.Sync, err error) {
	old := a.Fleet.Get(target)
	if old == nil {
		return done, nil
	}
	if _, err := old.Connect(ctx, schedule.After(time.Now())); err != nil {
		return done, err
	}
	event := model.Notice{Type: model.AppMoved, Subject: a.name, Message: "has been removed from " + target}
	if old.UID() == a.Target.UID() {
		// Two names for one cluster: its objects are the ones in use.
		event.Message = "has nothing to remove from " + target + ", which is the same cluster as " + a.Target.Name()
		return done, a.Store.EndRemoval(a.name, target, event)
	}
	own := a.Config()
	ghost := newApp(a.Node, &Config{App: own.App, Settings: own.Settings, Custom: own.Custom, Target: old.Target}, model.AppChange{})
	ghost.elsewhere = true
	var op *Operation
	err = ghost.withPass(ctx, schedule.Now(model.Recent), func(p *pass) error {
		m, err := p.removal(ctx, Departure{Commit: a.shown.Load().AppliedRevision.Commit, Confirmed: confirmed}, model.Auto)
		if err == nil {
			err = p.Store.SaveApp(p.name, model.AppChange{FormerTarget: true, Target: target, Release: m.survey.released})
		}
		if m.Reason = "it has left " + target; err == nil && len(m.Steps) > 0 {
			op, err = p.begin(ctx, m)
		}
		return err
	})
	if op != nil {
		stop := context.AfterFunc(ctx, func() { op.cancel(errStopped) })
		<-op.done
		stop()
		if done, err = op.sync, op.err; err == nil && done.Phase != model.Succeeded {
			err = fmt.Errorf("sync %d did not delete them: %s", done.ID, done.Message)
		}
		if kept := len(done.Resources) - done.Count(model.Prune); kept > 0 {
			event.Message += fmt.Sprintf(", but for %d that sync %d kept", kept, done.ID)
		}
	}
	if err != nil {
		return done, err
	}
	return done, a.Store.EndRemoval(a.name, target, event)
}
