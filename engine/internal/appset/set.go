// Package appset runs ApplicationSets: it makes, changes and removes their
// children, and lets those of a rollout sync step by step.
//
// Any error of a generator or template freezes all children. The decisions
// are in generate and rollout; this package does the reading and writing.
package appset

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// mostRounds bounds the rounds of one Reconcile while commits keep coming. The next poll goes on.
const mostRounds = 3

// Dependencies is what all sets share. Each part is safe for concurrent use.
type Dependencies struct {
	Store    *store.Store
	Pipeline *desired.Pipeline
	Home     *cluster.Target
	Children children.Tree
	Claims   *claims.Registry
	Preview  claims.Previewer
	Activity *schedule.Activity
	Log      *slog.Logger

	// Refresh has some applications compared, and returns once they have been. A failure shows in their status.
	Refresh func(ctx context.Context, names []string, req schedule.Request)
	// Granted is told of the children that a reconcile allows to sync. It must not block.
	Granted func(names []string)
}

// Set is one ApplicationSet. It is safe for concurrent use.
type Set struct {
	deps       Dependencies
	generator  *Generator
	definition atomic.Pointer[definition]
	queue      *schedule.Queue
	// due is set while a change waits for a reconcile.
	due atomic.Bool
	// awaitsChild is set while a child that it generates belongs to another parent.
	awaitsChild atomic.Bool

	// turn is held for the length of a reconcile, and guards the rest.
	turn  schedule.Lock
	state model.SetState
	// lastConfig and passedVersion are the configuration and the generation that the last reconcile had.
	lastConfig  *Config
	lastVersion int64
}

// definition is a configuration, with the claimant that speaks for it.
type definition struct {
	config   *Config
	claimant *claims.Claimant
}

// New returns a set with what the store remembers of it. It reconciles only on request until Start.
func New(ctx context.Context, deps Dependencies, config *Config) (*Set, error) {
	state, err := deps.Store.LoadSet(ctx, config.Name())
	if err != nil {
		return nil, err
	}
	s := &Set{
		deps: deps, generator: NewGenerator(deps.Pipeline, deps.Home), state: state,
		queue: schedule.NewQueue(deps.Activity), turn: schedule.NewLock(),
	}
	s.Configure(config)
	s.grant()
	return s, nil
}

// Config returns the configuration in force.
func (s *Set) Config() *Config { return s.definition.Load().config }

// Configure replaces the configuration from the next reconcile on. Calls must not overlap.
func (s *Set) Configure(config *Config) {
	def := &definition{config: config, claimant: s.claims(config).Claimant()}
	s.definition.Store(def)
	s.deps.Claims.Register(def.claimant, claims.Claim{})
	s.deps.Children.Board.Join(config.ID(), children.Member{Parent: config.Parent, ChildChanged: s.childChanged})
}

func (s *Set) claims(config *Config) Claims {
	return Claims{Config: config, Generator: s.generator, Children: s.deps.Children.Store, Preview: s.deps.Preview}
}

func (s *Set) childChanged(old, now *api.ChildStatus) {
	if rollout.NeedsReconcile(old, now, s.Config().rolling()) {
		s.Wake()
	}
}

// Start serves requests and the children's changes, until ctx ends or Stop. A second call does nothing.
func (s *Set) Start(ctx context.Context) {
	trouble := logonce.New(s.deps.Log.With("appset", s.Config().Name()), slog.LevelError, "reconcile failed")
	s.queue.Start(ctx, func(ctx context.Context, req schedule.Request) error {
		_, err := s.Reconcile(ctx, req, false)
		return err
	}, trouble)
}

// Stop returns once no request is being served.
func (s *Set) Stop() { s.queue.Stop() }

// Forget tells the others that a stopped set is no longer managed.
func (s *Set) Forget() {
	s.deps.Claims.Unregister(s.Config().ID())
	s.deps.Children.Board.Leave(s.Config().ID())
}

// Request asks for a look at the generators' inputs, once the set has been started.
func (s *Set) Request(req schedule.Request) { s.queue.Add(req) }

// Wake asks for a reconcile, whether the generators' inputs have changed or not.
func (s *Set) Wake() {
	s.due.Store(true)
	s.Request(schedule.Wake())
}

// ChildrenChanged tells the set that any parent's children may have, since one of them may now be free for it.
func (s *Set) ChildrenChanged() {
	if s.awaitsChild.Load() {
		s.Wake()
	}
}

// Reconcile runs a reconcile if there is a reason for one. At the level latest it looks
// for one in the generators' inputs. approved lifts the hold on removals.
func (s *Set) Reconcile(ctx context.Context, req schedule.Request, approved bool) (model.Sync, error) {
	if err := s.turn.LockContext(ctx); err != nil {
		return model.Sync{}, err
	}
	defer s.turn.Unlock()

	began := model.TimeOf(time.Now())
	steps, err := s.reconcileUntilDone(ctx, req, approved)
	done := model.Sync{
		App: s.Config().ID(), Trigger: model.Manual, Phase: model.Succeeded,
		StartedAt: began, FinishedAt: model.TimeOf(time.Now()), Resources: append([]model.Step{}, steps...),
	}
	for _, c := range s.state.Conditions {
		if needsOperator(c) {
			done.Phase, done.Message = model.Failed, c.Message
			break
		}
	}
	return done, err
}

func needsOperator(c model.Condition) bool {
	return c.Type == model.ErrorOccurred || c.Type == model.PruneHeld
}

// reconcileUntilDone makes another whenever a rollout needs its children to look at git again before a step can open.
func (s *Set) reconcileUntilDone(
	ctx context.Context, req schedule.Request, approved bool,
) (steps []model.Step, err error) {
	var asked []string
	for round := 1; ; round++ {
		config, generation := s.generate(ctx, req)
		if ctx.Err() != nil {
			return steps, context.Cause(ctx)
		}
		changed := config != s.lastConfig || generation.version != s.lastVersion
		if due := s.due.Swap(false); !due && !changed && !approved {
			return steps, nil
		}

		p := newReconcile(s.deps, config, generation, s.state)
		p.approved, p.polled = approved, asked
		err := s.run(ctx, p)
		steps = append(steps, p.steps...)
		if err == nil && len(p.mustPoll) == 0 {
			return steps, nil
		}
		s.due.Store(true)
		if err != nil || round == mostRounds {
			return steps, err
		}
		req, asked = schedule.Request{Level: model.Latest, At: time.Now()}, p.mustPoll
		s.deps.Refresh(ctx, asked, req)
	}
}

// Reads lists what the generators read. known is false until they have run in this process.
func (s *Set) Reads() (reads []source.Read, known bool) {
	return s.generator.reads.All(), s.generator.hasRun.Load() || s.Config().Removal != nil
}

// generate runs the generators, unless the set is being removed.
func (s *Set) generate(ctx context.Context, req schedule.Request) (*Config, Generation) {
	def := s.definition.Load()
	if def.config.Removal != nil {
		return def.config, Generation{}
	}
	generation := s.generator.Generate(ctx, def.config, req)
	if req.Level == model.Latest && ctx.Err() == nil {
		s.deps.Claims.Publish(def.claimant, s.claims(def.config).claim(generation, req.At))
	}
	return def.config, generation
}

// run stores a reconcile, and only then lets any child sync.
func (s *Set) run(ctx context.Context, p *reconcile) error {
	// It is set beforehand, so that no change in the meantime is missed.
	s.awaitsChild.Store(true)
	reconcileErr := p.run(ctx)
	s.awaitsChild.Store(p.awaitsChild)
	events := p.events(s.state)
	if err := s.deps.Store.SaveSet(p.config.Name(), p.state, events); err != nil {
		return errors.Join(reconcileErr, err)
	}
	for _, event := range events {
		s.deps.Log.Info(string(event.Type), "appset", event.Subject, "event", event.Message)
	}

	s.state, s.lastConfig, s.lastVersion = p.state, p.config, p.generation.version
	s.deps.Granted(s.grant())
	s.deps.Children.Board.Publish(p.config.Parent, p.config.ID(), p.status())
	if p.again {
		s.Wake()
	}
	return reconcileErr
}

// grant lets the children that are under way take up the render that they were started for, and names them.
func (s *Set) grant() (granted []string) {
	for _, e := range s.state.Entries {
		var grant children.Grant
		if e.Status == model.StepPending {
			grant = children.Grant{Render: e.Render, After: e.After}
			granted = append(granted, e.Name)
		}
		s.deps.Children.Board.Grant(e.Name, grant)
	}
	return granted
}
