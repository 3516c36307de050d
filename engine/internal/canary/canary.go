// Package canary runs Flagger's Canary objects, with nothing in the cluster but what they make.
//
// The decisions are in machine, and the objects in shape. This package does the reading and
// writing. A state is on disk before the cluster is made to match it, and every tick makes it
// match again, so a crash at any point is followed by a correct finish.
package canary

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Config is a Canary, with what it runs under. It is never changed, only replaced.
type Config struct {
	Canary *flagger.Canary
	// ID is its name among the children, App the application that renders it, and Digest identifies its definition.
	ID, App, Digest string
	Target          *cluster.Target
	Settings        api.Settings
	Project         *api.Project
	// Removed is set from its prune until it has handed its workload back.
	Removed bool
	// Rival is another Canary that has the same workload. With RivalRemoved set, that one is on its way out.
	Rival        string
	RivalRemoved bool
}

// Key names the canary in the store.
func (c *Config) Key() model.CanaryKey {
	return model.CanaryKey{Name: c.Canary.Name, Namespace: c.Canary.Namespace, Target: c.Target.Name()}
}

// Dependencies is what all canaries share. Each part is safe for concurrent use.
type Dependencies struct {
	Store    *store.Store
	Children children.Tree
	Key      *secrets.Key
	Log      *slog.Logger
	// Dir holds a folder of versions for each canary.
	Dir string
}

// Canary runs one Canary. It is safe for concurrent use.
type Canary struct {
	deps     Dependencies
	versions versions
	status   *status
	wake     chan struct{}
	// stop is nil until Start.
	stop    context.CancelFunc
	ticking sync.WaitGroup

	// mu is held for the length of a tick, and guards the rest.
	mu              sync.Mutex
	state           model.CanaryState
	lastTick, dueAt time.Time
	gone            bool
}

// New returns a canary with what the store remembers of it. It ticks only on request until Start.
func New(ctx context.Context, deps Dependencies, config *Config) (*Canary, error) {
	state, err := deps.Store.LoadCanary(ctx, config.Key())
	if err != nil {
		return nil, err
	}
	c := &Canary{
		deps: deps, state: state, wake: make(chan struct{}, 1),
		versions: versions{dir: filepath.Join(deps.Dir, url.PathEscape(config.ID)), key: deps.Key},
		status:   &status{board: deps.Children.Board, config: config},
	}
	if !state.Phase.Idle() {
		// Restarts must not hurry an analysis.
		c.dueAt = time.Now().Add(time.Duration(config.Canary.Analysis.Interval))
	}
	deps.Children.Board.Join(config.ID, children.Member{Parent: config.App, Synced: c.synced})
	c.status.publish(c.status.begin(), statusOf(config, state, true), false)
	return c, nil
}

// Config returns the configuration in force.
func (c *Canary) Config() *Config { return c.status.begin().config }

// Configure replaces the configuration, and has the canary look at once.
func (c *Canary) Configure(config *Config) {
	c.deps.Children.Board.Join(config.ID, children.Member{Parent: config.App, Synced: c.synced})
	c.status.configure(config)
	schedule.Signal(c.wake)
}

// synced is told of a sync that may have written the canary's workload.
func (c *Canary) synced(newRevision bool) {
	if newRevision {
		c.status.outdate()
	}
	schedule.Signal(c.wake)
}

// Settled reports whether the canary has looked, and is neither being set up nor removed.
func (c *Canary) Settled() bool { return c.status.isSettled() }

// Start ticks until ctx ends or Stop. A second call does nothing. Calls of Start and Stop must not overlap.
func (c *Canary) Start(ctx context.Context) {
	if c.stop != nil {
		return
	}
	ctx, c.stop = context.WithCancel(ctx)
	trouble := logonce.New(c.deps.Log.With("canary", c.Config().Canary.Name), slog.LevelWarn, "canary")
	c.ticking.Go(func() {
		for ctx.Err() == nil {
			wait, err := c.tick(ctx, "")
			trouble.Report(ctx, err)
			select {
			case <-ctx.Done():
			case <-c.wake:
			case <-time.After(wait):
			}
		}
	})
}

// Stop returns once the canary no longer ticks.
func (c *Canary) Stop() {
	if c.stop != nil {
		c.stop()
	}
	c.ticking.Wait()
}

// Forget tells its application that a stopped canary is no longer managed.
func (c *Canary) Forget() { c.deps.Children.Board.Leave(c.Config().ID) }

// Command carries out an operator's command, and returns the state after it.
func (c *Canary) Command(ctx context.Context, command machine.Command) (model.Canary, error) {
	defer schedule.Signal(c.wake)
	config := c.Config()
	_, err := c.tick(ctx, command)
	if err != nil {
		err = fmt.Errorf("%s %s: %w", command, config.Canary.Name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Of(config.Key(), config.App), err
}

// tick makes one, and returns the time to the next.
func (c *Canary) tick(ctx context.Context, command machine.Command) (wait time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone {
		return time.Hour, nil
	}
	began := c.status.begin()
	t := &tick{
		deps: c.deps, versions: c.versions, config: began.config, spec: began.config.Canary, state: c.state,
		command: command, due: command == "" && !time.Now().Before(c.dueAt),
	}
	if !c.lastTick.IsZero() {
		// Time in which the canary could not look is not held against the pods.
		t.elapsed = min(time.Since(c.lastTick), 2*t.interval())
	}

	err = panics.Call(func() error { return t.run(ctx) })
	if _, refused := errors.AsType[refusalError](err); ctx.Err() == nil && !refused && !t.gone {
		err = errors.Join(err, t.saveConditions(err))
	}

	c.state, c.gone, c.lastTick = t.state, t.gone, time.Now()
	if t.due {
		c.dueAt = c.lastTick.Add(t.interval())
	}
	settled := !t.inTransition() || err != nil || t.paused
	c.status.publish(began, statusOf(t.config, t.state, t.primaryReady), settled)
	return t.waitAfter(err, time.Until(c.dueAt)), err
}
