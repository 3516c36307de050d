// Package canary runs Flagger's Canary objects, with nothing in the cluster but what they make.
//
// A state is on disk before the cluster is made to match it, and every tick makes
// it match again. So a crash at any point is followed by a correct finish.
package canary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Config is a Canary, with what it runs under. It is never changed, only replaced.
type Config struct {
	*flagger.Canary
	// ID is its name among the children, App the application that renders it, and Origin a digest of its definition.
	ID, App, Origin string
	Target          *cluster.Target
	Settings        api.Settings
	Project         *api.Project
	Leaving         bool
	// Rival is another Canary that has the same target. With Succeeds set, that one is being removed.
	Rival    string
	Succeeds bool
}

// Key names the canary in the store.
func (c *Config) Key() model.CanaryKey {
	return model.CanaryKey{Name: c.Name, Namespace: c.Namespace, Target: c.Target.Name()}
}

// Canary runs one Canary. It is safe for concurrent use.
type Canary struct {
	*app.Node
	config   atomic.Pointer[Config]
	versions versions
	wake     chan struct{}
	settled  atomic.Bool

	// telling guards the next two. stirs counts the syncs that may have changed the target.
	telling  sync.Mutex
	stirs    int
	standing rollout.Child

	// mu guards the rest, and is held for a tick.
	mu              sync.Mutex
	state           model.CanaryState
	lastTick, dueAt time.Time
	gone            bool
}

// New returns a canary with what the store remembers of it. Its versions are kept under dir.
func New(ctx context.Context, node *app.Node, dir string, config *Config) (c *Canary, err error) {
	c = &Canary{Node: node, wake: make(chan struct{}, 1), versions: versions{filepath.Join(dir, url.PathEscape(config.ID)), node.Key}}
	if c.state, err = node.Store.LoadCanary(ctx, config.Key()); err != nil {
		return nil, err
	}
	if c.config.Store(config); !c.state.Phase.Idle() {
		// Restarts must not hurry an analysis.
		c.dueAt = time.Now().Add(time.Duration(config.Analysis.Interval))
	}
	c.publish(config, true, 0)
	node.Roster.OnSync(config.ID, c.stir)
	return c, nil
}

// Close takes the canary off the roster.
func (c *Canary) Close() { c.Roster.OnSync(c.Config().ID, nil) }

// Config returns the configuration in force.
func (c *Canary) Config() *Config { return c.config.Load() }

// Configure replaces the configuration, and has the canary look at once.
func (c *Canary) Configure(config *Config) {
	c.telling.Lock()
	defer c.telling.Unlock()
	c.config.Store(config)
	c.settled.Store(false)
	schedule.Signal(c.wake)
}

// Settled reports whether it has looked, and is neither being set up nor removed.
func (c *Canary) Settled() bool { return c.settled.Load() }

// stir is told of a sync. Until the canary has looked, its last health must open no wave or step.
func (c *Canary) stir(newRevision bool) {
	c.telling.Lock()
	defer c.telling.Unlock()
	if newRevision {
		c.stirs++
		c.settled.Store(false)
		c.standing.Health, c.standing.Message = model.Progressing, "looking at the new revision"
		c.Roster.Publish(c.Config().App, c.Config().ID, c.standing)
	}
	schedule.Signal(c.wake)
}

// publish tells the application how the canary stands, unless a sync has come since the tick began.
func (c *Canary) publish(config *Config, primaryReady bool, stirs int) {
	s := c.state
	now := rollout.Child{
		Origin: config.Origin, Sync: model.Synced, Health: model.Progressing, Message: strings.TrimSuffix(string(cmp.Or(s.Phase, model.Initializing))+": "+s.Message, ": "),
		HoldsRevisions: s.Phase == model.Promoting || s.Phase == model.Finalising, HoldsHeals: config.Leaving,
	}
	faults := slices.DeleteFunc(slices.Clone(s.Conditions), func(c model.Condition) bool { return c.Type == model.ConfigWarning })
	switch {
	case len(faults) > 0:
		now.Alarm, now.Message, now.HoldsRevisions = model.Condition{Type: faults[0].Type, Message: "the Canary " + config.Name + ": " + faults[0].Message}, faults[0].Message, false
		if faults[0].Type != model.CanaryError {
			now.Health = model.Degraded
		}
	case config.Suspend:
		// Only a new revision can end this.
		now.Health, now.HoldsRevisions = model.Suspended, false
	case s.Pending || !s.Phase.Idle():
	case s.Phase == model.RolledBack && (s.Candidate != s.Primary || s.Awake):
		now.Health = model.Degraded
	case primaryReady:
		now.Health = model.Healthy
	default:
		now.Message = "the primary is not ready"
	}
	c.telling.Lock()
	defer c.telling.Unlock()
	if c.stirs == stirs {
		c.standing = now
		c.Roster.Publish(config.App, config.ID, now)
	}
}

// Run ticks until ctx ends.
func (c *Canary) Run(ctx context.Context) {
	for complaint := ""; ; {
		wait, err := c.tick(ctx, "")
		if err != nil && ctx.Err() == nil && err.Error() != complaint {
			c.Log.Warn("canary", "canary", c.Config().Name, "error", err)
		}
		complaint = fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-time.After(wait):
		}
	}
}

// Obey carries out an operator's command, and returns the state after it.
func (c *Canary) Obey(ctx context.Context, command machine.Command) (model.Canary, error) {
	defer schedule.Signal(c.wake)
	_, err := c.tick(ctx, command)
	if err != nil {
		err = fmt.Errorf("%s %s: %w", command, c.Config().Name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Of(c.Config().Key(), c.Config().App), err
}

// tick observes, decides, records, and only then writes to the cluster. It returns the time to the next.
func (c *Canary) tick(ctx context.Context, command machine.Command) (wait time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.telling.Lock()
	stirs := c.stirs
	c.telling.Unlock()
	t := &tick{Canary: c, config: c.Config(), command: command}
	interval := max(time.Duration(t.config.Analysis.Interval), time.Second)
	if t.due = !time.Now().Before(c.dueAt) && command == ""; !c.lastTick.IsZero() {
		// Time in which it could not look is not held against the pods.
		t.elapsed = min(time.Since(c.lastTick), 2*interval)
	}
	if c.gone {
		return time.Hour, nil
	}
	err = t.run(ctx)
	if _, refused := errors.AsType[refusal](err); ctx.Err() == nil && !refused {
		err = errors.Join(err, t.noteFault(err))
	}
	if c.lastTick = time.Now(); t.due {
		c.dueAt = c.lastTick.Add(interval)
	}
	c.publish(t.config, t.primaryReady, stirs)
	hurried := c.state.Phase == "" && t.config.Succeeds || t.config.Leaving && !c.gone || c.state.Phase == model.Initializing || c.state.Phase == model.Terminating
	c.telling.Lock()
	// What has come during the tick has not been looked at.
	c.settled.Store((!hurried || err != nil || t.paused) && c.stirs == stirs && c.Config() == t.config)
	c.telling.Unlock()
	if hurried && !t.paused {
		return min(interval, time.Second/2+c.state.Waited/10), err
	}
	if err != nil && !t.primaryReady || c.state.Phase.Idle() && (!t.primaryReady || c.state.Pending) {
		return min(time.Until(c.dueAt), 5*time.Second), err
	}
	return time.Until(c.dueAt), err
}
