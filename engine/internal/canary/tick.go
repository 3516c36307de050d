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
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// tick is one look at a canary: observe, decide, record, and only then write to the cluster.
type tick struct {
	deps     Dependencies
	versions versions
	config   *Config
	// spec is the configuration's, but for a removed canary it names the workload on record.
	spec *flagger.Canary
	// state is always the one in the store.
	state   model.CanaryState
	command machine.Command
	due     bool
	elapsed time.Duration

	conn *cluster.Conn
	// These are nil if they do not exist, or are not used.
	target, primary, ingress, route *manifest.Object
	version                         shape.Version
	primaryReady                    bool
	// checks are the results of this tick's webhooks and metrics.
	checks []model.CanaryStep

	// outdated is set if the workload changed under the tick, and gone once the canary has been removed.
	paused, outdated, gone bool
}

// faultError is a reason, with a condition of its own, why a canary cannot go on.
type faultError struct {
	error
	kind model.ConditionType
}

func faultf(kind model.ConditionType, format string, values ...any) error {
	return faultError{kind: kind, error: fmt.Errorf(format, values...)}
}

// refusalError is why a command does not apply.
type refusalError string

func (e refusalError) Error() string { return string(e) }

func (t *tick) run(ctx context.Context) error {
	parent := t.deps.Children.Board.Parent(t.config.App)
	switch justRemoved := t.config.Removed && t.state.Phase != model.Terminating; {
	case t.command != "":
	case t.awaitsRival() && !t.config.Removed:
		return nil
	case justRemoved && parent.Writing:
		// The wave may yet bring a successor.
		return nil
	case justRemoved && t.deps.Children.Store.HasSuccessor(t.config.ID, t.state.Target):
		// It has only been renamed, and its successor takes over the primary as it stands.
		return t.forget()
	}

	facts, err := t.observe(ctx)
	if _, isFault := errors.AsType[faultError](err); isFault && t.state.Switched {
		return t.withdraw(ctx, err)
	}
	if err != nil {
		return err
	}
	parent = t.addParentFacts(&facts, parent)

	t.paused = t.command == "" && (t.spec.Suspend && !t.config.Removed || parent.Suspended)
	if t.paused {
		next := t.state
		next.Pending = machine.IsPending(next, facts.Target.Version)
		return t.save(next, nil)
	}

	d, err := t.decide(ctx, facts)
	if err != nil || t.outdated {
		return err
	}
	return t.carryOut(ctx, d, facts.Target.Version)
}

// addParentFacts says what the application has been doing since before the observation, and returns its status now.
func (t *tick) addParentFacts(facts *machine.Facts, before children.ParentStatus) children.ParentStatus {
	now := t.deps.Children.Board.Parent(t.config.App)
	own, parts := t.spec.Key(api.CanaryGroup, "Canary", t.spec.Name), shape.Parts(t.spec, t.version)
	facts.Revision = now.Revision
	facts.Incomplete = before.Syncs != now.Syncs || before.MayStillWrite(own, parts) || now.MayStillWrite(own, parts)
	return now
}

// decide steps the machine, and gets it the answers that it asks for.
func (t *tick) decide(ctx context.Context, facts machine.Facts) (machine.Decision, error) {
	d := machine.Step(t.state, facts)
	for d.Ask != "" && ctx.Err() == nil {
		facts.Answers[d.Ask] = t.answer(ctx, d.Ask)
		d = machine.Step(t.state, facts)
	}
	if ctx.Err() != nil {
		// A call that was cut short is no failed check.
		return d, context.Cause(ctx)
	}
	if d.Refused != "" {
		return d, refusalError(d.Refused)
	}

	promotes := d.State.Primary != t.state.Primary && d.State.Phase == model.Promoting
	if !promotes || len(t.checks) == 0 {
		return d, nil
	}
	// Checks take time, and may have measured a newer version's pods.
	again, err := t.observe(ctx)
	t.outdated = err != nil || again.Target.Version != facts.Target.Version
	return d, err
}

// withdraw takes the traffic from pods that cannot be analysed because of a fault, and returns the fault.
func (t *tick) withdraw(ctx context.Context, fault error) error {
	d := machine.Withdraw(t.state, t.command)
	if d.Refused != "" {
		return fault
	}
	if err := t.save(d.State, d.Steps); err != nil {
		return err
	}
	if t.command != "" {
		fault = nil
	}

	// The fault may be in the definition, so the route is the last that has run.
	child, _ := t.deps.Children.Store.Get(t.config.ID)
	proven := &tick{deps: t.deps, config: t.config, spec: flagger.ReadCanary(child.Proven, t.spec.Namespace)}
	return cmp.Or(fault, proven.writeRoute(ctx, d.State.Traffic))
}

func (t *tick) writeRoute(ctx context.Context, traffic model.Traffic) error {
	if key, _ := t.spec.Route(); key.Kind == "" {
		return nil
	}
	if err := t.connect(ctx); err != nil {
		return err
	}
	if err := t.readRoute(ctx); err != nil {
		return err
	}
	route, err := shape.Route(t.spec, traffic, false, t.ingress)
	if err != nil {
		return err
	}
	return t.put(ctx, route, false)
}

func (t *tick) carryOut(ctx context.Context, d machine.Decision, version string) error {
	newCandidate := d.State.Candidate == version && t.state.Candidate != version
	newPrimary := d.State.Primary == version && t.state.Primary != version
	if version != "" && (newCandidate || newPrimary) {
		if err := t.versions.put(t.version); err != nil {
			return err
		}
	}
	w, err := t.plan(ctx, d)
	if err != nil {
		return err
	}
	if err := t.saveIntent(d, w); err != nil {
		return err
	}

	err = t.write(ctx, w)
	t.announce(ctx, d)
	if err != nil {
		return err
	}
	if d.Gone {
		return t.forget()
	}
	t.versions.sweep(t.state.Candidate, t.state.Primary, t.state.Former)
	return nil
}

func (t *tick) saveIntent(d machine.Decision, w work) error {
	if !t.config.Removed {
		if err := t.deps.Children.Store.MarkLastGood(t.config.ID, t.config.Digest); err != nil {
			return err
		}
	}
	d.State.Target, d.State.Created = t.spec.Target(), w.addTo(d.State.Created)
	if err := t.save(d.State, slices.Concat(t.checks, d.Steps)); err != nil {
		return err
	}
	return t.deps.Store.Writable()
}

// forget ends a removal, unless the canary has been brought back meanwhile.
func (t *tick) forget() error {
	if err := t.save(model.CanaryState{Run: t.state.Run}, nil); err != nil {
		return err
	}
	t.versions.sweep()
	if err := t.deps.Children.Store.EndRemoval(t.config.ID); err != nil {
		return err
	}
	_, stays := t.deps.Children.Store.Get(t.config.ID)
	t.gone = !stays
	return nil
}

// save stores a state, unless nothing has changed.
func (t *tick) save(next model.CanaryState, steps []model.CanaryStep) error {
	if len(steps) == 0 && reflect.DeepEqual(next, t.state) {
		return nil
	}
	if err := t.deps.Store.SaveCanary(t.config.Key(), t.config.App, next, steps); err != nil {
		return err
	}
	t.state = next
	for _, step := range steps {
		if step.Check == "" {
			revision := model.ShortSHA(step.Revision)
			log := t.deps.Log.With("canary", t.spec.Name)
			log.Info("canary", "phase", step.Phase, "revision", revision, "event", step.Message)
		}
	}
	return nil
}

// saveConditions makes the conditions those of a tick that has ended with err, which may be nil.
func (t *tick) saveConditions(err error) error {
	next := t.state
	next.Conditions = nil
	if err != nil {
		fault, _ := errors.AsType[faultError](err)
		message := model.Clip(secrets.Redact(err.Error(), secrets.Values(t.target)))
		next.Conditions = []model.Condition{{Type: cmp.Or(fault.kind, model.CanaryError), Message: message}}
	}
	for _, problem := range t.spec.Problems.Of(api.Warning) {
		next.Conditions = append(next.Conditions, model.Condition{Type: model.ConfigWarning, Message: problem.String()})
	}
	return t.save(next, nil)
}

func (t *tick) interval() time.Duration {
	return max(time.Duration(t.spec.Analysis.Interval), time.Second)
}

// awaitsRival reports whether a new canary waits for the one that it replaces to go.
func (t *tick) awaitsRival() bool { return t.state.Phase == "" && t.config.RivalRemoved }

// inTransition reports whether the canary is being set up or removed.
func (t *tick) inTransition() bool {
	phase := t.state.Phase
	return t.awaitsRival() || t.config.Removed && !t.gone || phase == model.Initializing || phase == model.Terminating
}

// waitAfter is the time to the next tick, after one that has ended with err.
func (t *tick) waitAfter(err error, untilDue time.Duration) time.Duration {
	const soon = 5 * time.Second
	switch {
	case t.outdated:
		return 0
	case t.inTransition() && !t.paused:
		// The longer that has taken, the less often it is looked at.
		return min(t.interval(), time.Second/2+t.state.Waited/10)
	case err != nil && !t.primaryReady, t.state.Phase.Idle() && (!t.primaryReady || t.state.Pending):
		return min(untilDue, soon)
	}
	return untilDue
}
