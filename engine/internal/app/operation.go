package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Operation is a sync, from its intent to its record. Its results are to be read
// once done is closed.
type Operation struct {
	move
	config *Config
	sync   model.Sync
	items  map[model.ResourceKey]*item
	// lines is the inventory as the intent left it.
	lines  map[model.ResourceKey]model.Owned
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error
}

// begin makes the intent durable, and only then lets the sync touch the cluster.
// The revision is taken up in the same transaction.
func (p *pass) begin(ctx context.Context, m move) (*Operation, error) {
	op := &Operation{
		move: m, config: p.config, done: make(chan struct{}),
		sync:  model.Sync{App: p.name, Trigger: m.Trigger, Revision: m.rendered.Commit.SHA, Resources: m.Steps},
		items: map[model.ResourceKey]*item{}, lines: map[model.ResourceKey]model.Owned{},
	}
	for _, it := range slices.Concat(m.survey.wanted, m.survey.extras) {
		op.items[it.key] = new(*it)
	}
	intent := model.Memory{State: p.state, Target: p.Target.Name()}
	if m.Whole {
		if m.rendered.ID != p.state.Taken.ID {
			intent.State.Failure = model.Failure{}
		}
		intent.State.Taken, intent.State.Complete = m.rendered, false
		clear(p.pace.heals)
	}
	for _, step := range m.Steps {
		line := p.inventory.owned[step.ResourceKey]
		if step.Action != model.Prune {
			line = intend(op.items[step.ResourceKey], line)
			intent.Own = append(intent.Own, line)
		}
		op.lines[step.ResourceKey] = line
	}
	if err := p.Store.BeginSync(&op.sync, m.rendered.Commit, intent); err != nil {
		return nil, err
	}
	p.commit(intent)
	p.running = op

	// The sync outlives the request that started it.
	ctx, op.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go p.carryOut(ctx, op)
	return op, nil
}

// intend returns an object's inventory line for the time of its write. It names
// a UID only if that object is certainly reckon's already.
func intend(it *item, line model.Owned) model.Owned {
	line.Key, line.Version = it.key, it.version
	switch {
	case it.err != nil:
	case it.exists() && it.live.MarkedFor != "" && line.UID == "":
		line.UID = it.live.UID
	case line.UID != it.live.UID:
		line.UID = ""
	}
	return line
}

func (a *App) carryOut(ctx context.Context, op *Operation) {
	defer close(op.done)
	defer op.cancel(nil)
	err := (&applier{App: a, op: op}).run(ctx)

	a.comparing.lock()
	defer a.comparing.leave()
	defer a.contain(&op.err)
	a.running = nil
	if op.err = a.finish(op, err); op.err == nil && ctx.Err() == nil && !op.removal {
		// The writes' own answers are the freshest observation there is.
		p := a.newPass(schedule.Request{Level: model.Recent, At: time.Now()})
		_, op.err = p.run(ctx)
	}
	if op.err != nil && ctx.Err() == nil {
		a.log.Error("sync not recorded", "id", op.sync.ID, "error", op.err)
	}
	if a.served {
		// A revision may have arrived meanwhile.
		a.wake()
	}
}

// finish records how a sync ended. cut is why it stopped early, if it did.
func (a *App) finish(op *Operation, cut error) error {
	m := model.Memory{State: a.state, Target: a.Target.Name()}
	for _, step := range op.sync.Resources {
		it := op.items[step.ResourceKey]
		rival := culprit(a.sightings.last(it.key))
		a.sightings.note(it.key, it.live)
		switch {
		case step.Action == model.Prune && it.live != nil && !it.live.Exists():
			m.Release = append(m.Release, it.key)
		case step.Action != model.Prune && step.Result == model.Done:
			m.Own = append(m.Own, model.Owned{Key: it.key, Version: it.version, UID: it.live.UID})
			if !op.Whole {
				a.pace.healed(it.key, rival)
			}
		}
	}
	op.sync.Phase, op.sync.Message = conclude(op.sync.Resources, cut)
	m.State = afterSync(m.State, op)
	if op.sync.Phase == model.Failed {
		b := op.config.Spec.SyncPolicy.Retry.Backoff
		backoff := plan.Backoff{First: time.Duration(b.Duration), Longest: time.Duration(b.MaxDuration), Factor: b.Factor}
		a.pace.retryAt = time.Now().Add(max(time.Second, backoff.After(m.State.Failure.Count)))
	}
	m.Observed = a.sightings.unsaved(altered)
	if err := a.Store.FinishSync(&op.sync, op.removal || op.Whole && op.sync.Phase == model.Succeeded, m); err != nil {
		return err
	}
	a.commit(m)
	a.logSync(op)
	return nil
}

func conclude(steps []model.Step, cut error) (model.Phase, string) {
	failed := slices.DeleteFunc(slices.Clone(steps), func(s model.Step) bool { return s.Result != model.Refused })
	switch {
	case errors.Is(cut, errStopped):
		return model.Interrupted, cut.Error()
	case cut != nil:
		return model.Failed, clip(cut.Error())
	case len(failed) == 0:
		return model.Succeeded, ""
	}
	message := fmt.Sprintf("%s %s: %s", failed[0].Action, failed[0].ResourceKey, failed[0].Message)
	if len(failed) > 1 {
		message += fmt.Sprintf(" (and %d more)", len(failed)-1)
	}
	return model.Failed, message
}

// afterSync returns the state that a finished sync leaves.
func afterSync(state model.AppState, op *Operation) model.AppState {
	if op.removal {
		// Should the application come back, it starts afresh.
		return model.AppState{DeleteOption: state.DeleteOption}
	}
	if op.sync.Phase == model.Interrupted {
		return state
	}
	// What this sync did not attempt has still failed.
	failed := slices.DeleteFunc(slices.Clone(state.Failure.Objects), func(key model.ResourceKey) bool {
		_, attempted := op.lines[key]
		return attempted || op.Whole
	})
	if op.sync.Phase == model.Succeeded {
		state.Complete = state.Complete || op.Whole
		if state.Failure.Objects = failed; len(failed) == 0 && state.Complete {
			state.Failure = model.Failure{}
		}
		return state
	}
	for _, step := range op.sync.Resources {
		if step.Result != model.Done {
			failed = append(failed, step.ResourceKey)
		}
	}
	state.Failure = model.Failure{Count: state.Failure.Count + 1, Message: op.sync.Message, Objects: failed}
	return state
}

func (a *App) logSync(op *Operation) {
	s := op.sync
	attributes := []any{"id", s.ID, "trigger", s.Trigger, "revision", model.ShortSHA(s.Revision), "phase", s.Phase}
	for _, action := range model.Actions {
		if n := s.Count(action); n > 0 {
			attributes = append(attributes, string(action), n)
		}
	}
	if s.Phase == model.Succeeded {
		a.log.Info("sync", append(attributes, "reason", op.Reason)...)
	} else {
		a.log.Warn("sync", append(attributes, "error", s.Message)...)
	}
}
