// Package appset runs ApplicationSets: it makes, changes and removes their
// children, and lets those of a rollout sync step by step.
//
// Any error of a generator or template freezes all children.
package appset

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Set is one ApplicationSet. It is safe for concurrent use.
type Set struct {
	*app.Node
	tools  Tools
	queue  *schedule.Queue
	config atomic.Pointer[Config]
	// due is set while a child's change waits for a pass.
	due atomic.Bool

	// mu guards all that follows.
	mu    sync.Mutex
	state model.SetState
	// generation is what generatedFor last gave, unless it met failure.
	generation   Generation
	wanted       []Wanted
	failure      error
	generatedFor *Config
	generatedAt  time.Time
}

func (c *Config) rolling() bool { return len(c.Spec.Strategy.Steps()) > 0 }

// New returns a set with what the store remembers of it.
func New(ctx context.Context, node *app.Node, config *Config) (s *Set, err error) {
	s = &Set{Node: node, tools: Tools{node.Sources, node.Renderer, node.Fleet.Home()}, queue: schedule.NewQueue()}
	if s.state, err = node.Store.LoadSet(ctx, config.Name()); err != nil {
		return nil, err
	}
	s.Configure(config)
	s.grant()
	node.Roster.Listen(config.ID(), func(old, now *rollout.Child) {
		if rollout.Matters(old, now, s.Config().rolling()) {
			s.Touch()
		}
	})
	return s, nil
}

// Close takes the set off the roster.
func (s *Set) Close() { s.Roster.Listen(s.Config().ID(), nil) }

// Config returns the configuration in force.
func (s *Set) Config() *Config { return s.config.Load() }

// Configure replaces the configuration from the next pass on.
func (s *Set) Configure(config *Config) { s.config.Store(config) }

// Queue is where to ask for a look at the generators' inputs while Run runs.
func (s *Set) Queue() *schedule.Queue { return s.queue }

// Touch asks for a pass.
func (s *Set) Touch() {
	s.due.Store(true)
	s.queue.Add(schedule.Request{Level: model.Recent, At: time.Now(), Woken: true})
}

// Due reports whether a pass has been asked for.
func (s *Set) Due() bool { return s.due.Load() }

// Run serves the queue until ctx ends.
func (s *Set) Run(ctx context.Context) {
	s.queue.ServeAll(ctx, func(req schedule.Request) error {
		_, err := s.Reconcile(ctx, req, false)
		return err
	}, func(err error) { s.Log.Error("pass failed", "appset", s.Config().Name(), "error", err) })
}

// grant lets the children that are under way take up the render that they were started for.
func (s *Set) grant() {
	for _, e := range s.state.Entries {
		var grant app.Grant
		if e.Status == model.StepPending {
			grant = app.Grant{Render: e.Render, After: e.After}
		}
		s.Roster.Grant(e.Name, grant)
	}
}

// Pending lists the children whose sync has been allowed, and has not begun.
func (s *Set) Pending() (apps []*app.App) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.state.Entries {
		if a := s.Roster.Get(e.Name); a != nil && e.Status == model.StepPending {
			apps = append(apps, a)
		}
	}
	return apps
}

// Reconcile runs a pass if there is a reason for one. At the level latest it looks
// for one in the generators' inputs. approved lifts the hold on removals.
func (s *Set) Reconcile(ctx context.Context, req schedule.Request, approved bool) (done model.Sync, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	done = model.Sync{App: s.Config().ID(), Trigger: model.Manual, Phase: model.Succeeded, StartedAt: model.TimeOf(time.Now()), Resources: []model.Step{}}
	// If commits keep coming, the next poll goes on.
	const rounds = 3
	var asked []string
	for round := 1; ; round++ {
		config := s.Config()
		changed := s.regenerate(ctx, config, req)
		if ctx.Err() != nil {
			return done, context.Cause(ctx)
		} else if !s.due.Swap(false) && !changed && !approved {
			break
		}
		p := &pass{Set: s, config: config, approved: approved, next: s.state, asked: asked}
		if err := p.run(); err != nil {
			s.due.Store(true)
			return done, err
		}
		if done.Resources = append(done.Resources, p.steps...); len(p.unsure) == 0 {
			break
		}
		if s.due.Store(true); round == rounds {
			break
		}
		req = schedule.Request{Level: model.Latest, At: time.Now()}
		asked = p.unsure
		s.ask(ctx, asked, req)
	}
	if i := slices.IndexFunc(s.state.Conditions, func(c model.Condition) bool { return c.Type == model.ErrorOccurred || c.Type == model.PruneHeld }); i >= 0 {
		done.Phase, done.Message = model.Failed, s.state.Conditions[i].Message
	}
	done.FinishedAt = model.TimeOf(time.Now())
	return done, nil
}

// ask has children compare with one listing of refs.
func (s *Set) ask(ctx context.Context, names []string, req schedule.Request) {
	var all sync.WaitGroup
	for _, name := range names {
		if a := s.Roster.Get(name); a != nil {
			// A failure shows in the child's standing.
			all.Go(func() { _, _ = a.Compare(ctx, req, false) })
		}
	}
	all.Wait()
}

// regenerate runs the generators if their inputs may have changed, and reports whether they have.
func (s *Set) regenerate(ctx context.Context, config *Config, req schedule.Request) (changed bool) {
	if changed = config != s.generatedFor; !changed && req.Level != model.Latest || config.Leaving != nil {
		s.generatedFor = config
		return changed
	}
	every, age := config.pluginsEvery(), time.Since(s.generatedAt)+time.Second/2
	// A render may have failed only because the node was short of time or memory.
	retry := s.failure != nil && (s.generation.passing || age > 3*time.Minute)
	if !changed && !req.Hard && !retry && (every == 0 || age < every) && !s.tools.moved(ctx, s.generation, req.At) {
		return false
	}
	progress.Report(ctx, "generating %s", config.Name())
	before, failedBefore := s.generation, fmt.Sprint(s.failure)
	now, err := s.tools.Generate(ctx, config, req.At)
	if ctx.Err() != nil {
		return false
	}
	s.generation, s.failure, s.generatedFor, s.generatedAt, s.wanted = now, err, config, time.Now(), config.Check(now.Children)
	return changed || !reflect.DeepEqual(before, now) || failedBefore != fmt.Sprint(err)
}
