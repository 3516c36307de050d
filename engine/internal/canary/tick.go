package canary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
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
	owner := t.Roster.Get(t.config.App)
	switch leaves := t.config.Leaving && t.state.Phase != model.Terminating; {
	case t.command != "":
	case t.state.Phase == "" && t.config.Succeeds && !t.config.Leaving, leaves && owner != nil && owner.InWave():
		// Its namesake is about to go, or the wave may yet bring one.
		return nil
	case leaves && t.Children.Succeeded(t.config.ID, t.state.Target):
		// It has only been renamed, and its successor takes over the primary as it stands.
		return t.vanish()
	}
	facts, err := t.observe(ctx)
	if _, named := errors.AsType[fault](err); named && t.state.Switched {
		return t.withdraw(ctx, err)
	} else if err != nil {
		return err
	}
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

// withdraw takes the traffic from pods that cannot be analysed because of a fault, and returns that.
func (t *tick) withdraw(ctx context.Context, cause error) (err error) {
	d := machine.Withdraw(t.state, t.command)
	if d.Refused != "" {
		return cause
	}
	if err := t.save(d.State, d.Steps); err != nil {
		return err
	}
	if t.command != "" {
		cause = nil
	}
	child, _ := t.Children.Get(t.config.ID)
	proven := &tick{Canary: t.Canary, config: new(*t.config)}
	proven.config.Canary = flagger.ReadCanary(child.Proven, t.config.Namespace)
	if key, _ := proven.config.Route(); key.Kind == "" {
		return cause
	}
	if err = proven.connect(ctx); err == nil {
		err = proven.readRoute(ctx)
	}
	var route shape.Object
	if err == nil {
		route, err = shape.Route(proven.config.Canary, d.State.Traffic, false, proven.ingress)
	}
	if err == nil {
		err = proven.put(ctx, route, false)
	}
	return cmp.Or(cause, err)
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
	if !t.config.Leaving {
		err = t.Children.Prove(t.config.ID, t.config.Origin)
	}
	if err := cmp.Or(err, t.save(d.State, slices.Concat(t.checks, d.Steps)), t.Store.Writable()); err != nil {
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
	for _, problem := range t.config.Problems.Of(api.Warning) {
		next.Conditions = append(next.Conditions, model.Condition{Type: model.ConfigWarning, Message: problem.String()})
	}
	if t.gone {
		return nil
	}
	return t.save(next, nil)
}
