package canary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// tick is one look at a canary. It lives while the canary's lock is held.
type tick struct {
	*Canary
	config  *Config
	command machine.Command
	due     bool
	elapsed time.Duration

	conn *cluster.Conn
	// These are nil if they do not exist, or are not used.
	target, primary, ingress, route *manifest.Object
	version                         shape.Version
	primaryReady, paused            bool
	// checks are the results of this tick's webhooks and metrics.
	checks []model.CanaryStep
}

// fault is a reason, which has a name, why a canary cannot go on.
type fault struct {
	kind model.ConditionType
	error
}

func faultf(kind model.ConditionType, format string, values ...any) error {
	return fault{kind, fmt.Errorf(format, values...)}
}

// refusal is why a command does not apply.
type refusal struct{ error }

func (t *tick) run(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	facts, err := t.observe(ctx)
	if err != nil {
		return err
	}
	owner := t.Roster.Get(t.config.App)
	if owner != nil {
		facts.Revision = owner.TakenRevision()
	}
	if t.paused = t.command == "" && (t.config.Suspend && !t.config.Leaving || owner != nil && owner.Suspended()); t.paused {
		next := t.state
		next.Pending = machine.IsPending(next, facts.Target.Version)
		return t.save(next, nil)
	}
	d := machine.Step(t.state, facts)
	for ; d.Ask != "" && ctx.Err() == nil; d = machine.Step(t.state, facts) {
		facts.Answers[d.Ask] = t.answer(ctx, d.Ask, t.state)
	}
	switch {
	case ctx.Err() != nil:
		// A call that was cut short is no failed check.
		return context.Cause(ctx)
	case d.Refused != "":
		return refusal{errors.New(d.Refused)}
	}
	if promotes := d.State.Primary != t.state.Primary && d.State.Phase == model.Promoting; promotes && len(t.checks) > 0 {
		// Checks take time, and may have measured a newer version's pods.
		if again, err := t.observe(ctx); err != nil || again.Target.Version != facts.Target.Version {
			schedule.Signal(t.wake)
			return err
		}
	}
	return t.carryOut(ctx, d, facts.Target.Version)
}

func (t *tick) carryOut(ctx context.Context, d machine.Decision, version string) error {
	if before := t.state; version != "" && (d.State.Candidate == version && before.Candidate != version || d.State.Primary == version && before.Primary != version) {
		if err := t.versions.put(t.version); err != nil {
			return err
		}
	}
	w, err := t.plan(ctx, d)
	if err != nil {
		return err
	}
	d.State.Target, d.State.Made = t.config.Canary.Target(), w.made(d.State.Made)
	if err := t.save(d.State, slices.Concat(t.checks, d.Steps)); err != nil {
		return err
	}
	err = t.write(ctx, w)
	t.announce(ctx, d)
	if err != nil {
		return err
	} else if d.Gone {
		return t.vanish()
	}
	t.versions.sweep(t.state.Candidate, t.state.Primary, t.state.Former)
	return nil
}

func (t *tick) vanish() error {
	if err := t.save(model.CanaryState{Run: t.state.Run}, nil); err != nil {
		return err
	}
	t.versions.sweep()
	defer t.Roster.Wake(t.config.App)
	err := t.Children.Forget(t.config.ID)
	if _, stays := t.Children.Get(t.config.ID); !stays {
		t.gone = true
	}
	return err
}

// save stores a state, unless nothing has changed.
func (t *tick) save(next model.CanaryState, steps []model.CanaryStep) error {
	if len(steps) == 0 && reflect.DeepEqual(next, t.state) {
		return nil
	}
	if err := t.Store.SaveCanary(t.config.Key(), t.config.App, next, steps); err != nil {
		return err
	}
	for _, step := range steps {
		if step.Check == "" {
			t.Log.Info("canary", "canary", t.config.Name, "phase", step.Phase, "revision", model.ShortSHA(step.Revision), "event", step.Message)
		}
	}
	t.state = next
	return nil
}

// noteFault makes the conditions those of this tick.
func (t *tick) noteFault(err error) error {
	next := t.state
	next.Conditions = nil
	if err != nil {
		f, _ := errors.AsType[fault](err)
		message := secrets.Redact(err.Error(), secrets.Values(t.target))
		next.Conditions = []model.Condition{{Type: cmp.Or(f.kind, model.CanaryError), Message: app.Clip(message)}}
	}
	for _, problem := range t.config.Problems.Of(spec.Warning) {
		next.Conditions = append(next.Conditions, model.Condition{Type: model.ConfigWarning, Message: problem.String()})
	}
	if t.gone {
		return nil
	}
	return t.save(next, nil)
}
