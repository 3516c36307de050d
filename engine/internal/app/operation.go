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

// move is a decision, with the survey and the revision that it is about.
type move struct {
	plan.Decision
	survey   *survey
	rendered model.Rendered
	consent  plan.Consent
	// hooks are those of the run hookRun, and watch the objects whose health gates their waves.
	hooks   []hookRun
	hookRun int64
	watch   []plan.Object
	// refusal is why the sync fails before it begins.
	refusal string
	// removal is set when the application itself is going, and pin when automation is to stop at this revision.
	removal, pin bool
	// hooksOf is the render whose hooks a removal runs.
	hooksOf *desired
}

// Operation is a sync, from its intent to its record. Its results are to be read
// once done is closed.
type Operation struct {
	move
	config *Config
	// cluster is the UID of the one that it began in.
	cluster string
	sync    model.Sync
	// items has one for each step.
	items []*item
	// lines is the inventory as the intent left it.
	lines     map[model.ResourceKey]model.InventoryEntry
	goneHooks []model.ResourceKey
	// resting is set, under the comparing gate, while it only waits, and onHook if that is for a hook.
	resting, onHook, waited bool
	// superseded is closed once successor is set.
	superseded chan struct{}
	successor  successor
	cancel     context.CancelCauseFunc
	done       chan struct{}
	err        error
}

func (p *pass) newOperation(m move) *Operation {
	return &Operation{
		move: m, config: p.config, cluster: p.next.Cluster, done: make(chan struct{}), superseded: make(chan struct{}),
		sync:  model.Sync{App: p.name, Trigger: m.Trigger, Revision: m.rendered.Commit.SHA, Resources: []model.Step{}},
		lines: map[model.ResourceKey]model.InventoryEntry{},
	}
}

// successor is what a superseded sync made way for.
type successor string

const (
	byRevision successor = "a newer revision"
	byOperator successor = "an operator's sync"
	byReturn   successor = "the application's return to git"
)

// supersede ends the operation at its next wait. The comparing gate must be held.
func (op *Operation) supersede(by successor) {
	if op.successor == "" {
		op.successor = by
		close(op.superseded)
	}
}

// add gives the operation steps, and puts the objects that they will write in an intent.
func (op *Operation) add(steps []model.Step, owned map[model.ResourceKey]model.InventoryEntry, intent *model.AppChange) {
	known := map[model.ResourceKey]*item{}
	for _, it := range slices.Concat(op.survey.wanted, op.survey.extras) {
		known[it.key] = it
	}
	for _, step := range steps {
		it, line := known[step.ResourceKey], owned[step.ResourceKey]
		if step.Action == model.RunHook {
			it = op.hooks[slices.IndexFunc(op.hooks, func(r hookRun) bool { return r.key == step.ResourceKey && r.stage == step.Stage })].item
			line = model.InventoryEntry{Key: it.key, Version: it.version, Hook: true}
		} else if step.Action != model.Prune {
			line = intend(it, line)
		}
		if step.Action != model.Prune {
			intent.Own = append(intent.Own, line)
		}
		op.sync.Resources, op.items, op.lines[step.ResourceKey] = append(op.sync.Resources, step), append(op.items, new(*it)), line
	}
}

// begin makes the intent durable, and only then lets the sync touch the cluster.
// The revision is taken up in the same transaction.
func (p *pass) begin(ctx context.Context, m move) (*Operation, error) {
	if m.refusal != "" {
		m.Steps, m.hooks, m.Whole, m.pin = nil, nil, false, false
	}
	op, intent := p.newOperation(m), p.memory()
	if state := &intent.State; m.Whole {
		if m.rendered.ID != state.AppliedRevision.ID {
			state.Failure = model.Failure{}
		}
		state.AppliedRevision, state.Complete, state.Pinned, state.HooksRunning = m.rendered, false, state.Pinned || m.pin, false
		state.Attempts++
		clear(p.pace.heals)
	}
	if state := &intent.State; len(m.hooks) > 0 {
		state.HookRun, state.HooksRunning, state.HooksOwed = m.hookRun, true, !m.removal
	}
	op.add(m.Steps, p.inventory.owned, &intent)
	if err := p.Store.BeginSync(&op.sync, m.rendered.Commit, intent); err != nil {
		return nil, err
	}
	p.commit(intent)
	p.running = op
	p.tellParent()

	// The sync outlives the request that started it.
	ctx, op.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go p.carryOut(ctx, op)
	return op, nil
}

// intend returns an object's inventory line for the time of its write. It names
// a UID only if that object is certainly reckon's already.
func intend(it *item, line model.InventoryEntry) model.InventoryEntry {
	line.Key, line.Version, line.Hook = it.key, it.version, false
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
	began := time.Now()
	err := (&applier{App: a, op: op, site: op.survey.site}).run(ctx)
	defer func() { a.Metrics.Synced(op.sync, time.Since(began)) }()

	a.comparing.lock()
	defer a.comparing.leave()
	defer a.contain(&op.err)
	a.running = nil
	if op.err = a.finish(op, err); op.err == nil && op.config.Leaving != nil && op.sync.Phase == model.Succeeded && !a.Owes() {
		op.err = a.depart()
		return
	}
	if op.err == nil && ctx.Err() == nil && (!op.removal || op.config.Leaving != nil) {
		// The writes' own answers are the freshest observation there is, unless the sync then waited.
		p := a.newPass(schedule.Request{Level: model.Recent, At: time.Now(), Fresh: op.waited})
		_, op.err = p.run(ctx)
	}
	if op.err != nil && ctx.Err() == nil {
		a.log.Error("sync not recorded", "id", op.sync.ID, "error", op.err)
	}
	// A revision may have arrived meanwhile.
	a.wake()
}

// memory is a change of what is remembered that changes nothing yet.
func (a *App) memory() model.AppChange {
	return model.AppChange{State: a.state, Target: a.Target.Name(), FormerTarget: a.elsewhere}
}

// absorb takes in what the steps have done since it was last called.
func (a *App) absorb(op *Operation) model.AppChange {
	m := a.memory()
	m.Release = op.goneHooks
	for i, step := range op.sync.Resources {
		it := op.items[i]
		if !it.tried || it.absorbed || it.live == nil {
			continue
		}
		it.absorbed = true
		line := model.InventoryEntry{Key: it.key, Version: it.version, UID: it.live.UID, Hook: step.Action == model.RunHook}
		switch {
		case step.Action != model.Prune:
			m.Own = append(m.Own, line)
		case !it.exists():
			m.Release = append(m.Release, it.key)
		}
		if op.Trigger != model.Manual && !op.Whole && step.Action != model.Prune {
			a.pace.healed(it.key, culprit(a.sightings.last(it.key)))
		}
		if !line.Hook {
			a.sightings.note(it.key, new(*it.live))
		}
	}
	m.Observed = a.sightings.unsaved(altered)
	return m
}

// finish records how a sync ended. cut is why it stopped early, if it did.
func (a *App) finish(op *Operation, cut error) error {
	m := a.absorb(op)
	op.sync.Phase, op.sync.Message = conclude(op.sync.Resources, cut)
	if a.elsewhere && op.sync.Phase == model.Succeeded {
		op.sync.Message = "removed from " + a.Target.Name()
	}
	for i, it := range op.items {
		if step := &op.sync.Resources[i]; !it.tried && step.Result == model.Pending && op.sync.Phase != model.Interrupted {
			step.Result, step.Message = model.Skipped, "not reached"
		}
	}
	m.State = afterSync(m.State, op)
	if op.sync.Phase == model.Failed {
		b := op.config.Sync.Retry
		backoff := plan.Backoff{First: b.First, Longest: b.Longest, Factor: b.Factor}
		a.pace.retryAt = time.Now().Add(schedule.Jitter(max(time.Second, backoff.After(m.State.Failure.Count))))
	}
	ended := op.sync
	a.unfinished = func() error {
		if err := a.Store.FinishSync(&ended, (op.removal && op.sync.Revision == "" && !a.elsewhere || op.Whole) && op.sync.Phase == model.Succeeded, m); err != nil {
			return err
		}
		a.unfinished = nil
		a.commit(m)
		a.logSync(op)
		return nil
	}
	err := a.unfinished()
	op.sync = ended
	return err
}

func conclude(steps []model.Step, cut error) (model.Phase, string) {
	failed := slices.DeleteFunc(slices.Clone(steps), func(s model.Step) bool { return s.Result != model.Refused })
	switch {
	case errors.Is(cut, errStopped):
		return model.Interrupted, errStopped.Error()
	case errors.Is(cut, errSuperseded):
		return model.Superseded, cut.Error()
	case cut != nil:
		return model.Failed, Clip(cut.Error())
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
	phase := op.sync.Phase
	if op.removal && phase == model.Failed {
		state.Failure = model.Failure{Count: state.Failure.Count + 1, Message: op.sync.Message, Removal: true}
	}
	if phase == model.Interrupted || op.refusal != "" {
		return state
	}
	state.HooksRunning = state.HooksRunning && len(op.hooks) == 0
	if op.removal && phase == model.Succeeded {
		// Should the application come back, it starts afresh.
		return model.AppState{Removal: state.Removal, HookRun: state.HookRun, Attempts: state.Attempts}
	}
	if op.removal || phase == model.Superseded {
		return state
	}
	// What this sync did not attempt has still failed.
	failed := slices.DeleteFunc(slices.Clone(state.Failure.Objects), func(key model.ResourceKey) bool {
		_, attempted := op.lines[key]
		return attempted || op.Whole
	})
	if phase == model.Succeeded {
		if op.Whole {
			state.Complete, state.HooksOwed = true, false
			state.Synced = remember(state.Synced, model.SyncedRender{Sync: op.sync.ID, Rendered: op.rendered}, op.config.HistoryLimit)
		}
		if state.Failure.Objects = failed; len(failed) == 0 && state.Complete {
			state.Failure = model.Failure{}
		}
		return state
	}
	for _, step := range op.sync.Resources {
		if step.Result != model.Done && step.Action != model.RunHook {
			failed = append(failed, step.ResourceKey)
		}
	}
	state.Failure = model.Failure{Count: state.Failure.Count + 1, Message: op.sync.Message, Objects: failed}
	return state
}

// remember adds a render to those that a rollback can go to.
func remember(synced []model.SyncedRender, now model.SyncedRender, keep int) []model.SyncedRender {
	if n := len(synced); n == 0 || synced[n-1].Rendered != now.Rendered {
		synced = append(slices.Clone(synced), now)
	}
	return synced[max(0, len(synced)-keep):]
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
