// Package app is one application's loop: load, observe, compare, record, plan,
// apply, record. It alone calls those steps, and in that order.
//
// Loads, comparisons and syncs of one application each run one at a time. A slow
// load or a long sync does not stop comparisons.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/fleet"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Node is what all applications share.
type Node struct {
	Store    *store.Store
	Sources  *source.Sources
	Renderer *render.Renderer
	Fleet    *fleet.Fleet
	Plugins  *plugin.Host
	Secrets  *resolve.Resolver
	Key      *secrets.Key
	Roster   *Roster
	Children *Children
	Log      *slog.Logger
	Metrics  *monitor.Metrics
	// Changed is signalled when an application's state changes.
	Changed chan struct{}
	// Renders is the folder of kept renders.
	Renders string
}

// Receivers names the webhooks in the outbox.
func (n *Node) Receivers(settings api.Settings) (names []string) {
	for _, webhook := range settings.Notifications {
		names = append(names, n.Key.Hash([]byte(webhook.URL)))
	}
	return names
}

// Config is an application's definition, with the settings that it runs under.
// It is never changed, only replaced.
type Config struct {
	*api.App
	Settings api.Settings
	Project  *api.Project
	Custom   api.Custom
	// Target is nil if it has none, and Unplaced says why no target is eligible.
	Target   *cluster.Target
	Unplaced string
	// Origin is a digest of a child's definition.
	Origin  string
	Leaving *Departure
	// Staged is set when a rollout says which revision it may take up.
	Staged bool
}

func (c *Config) automated() bool { return c.Sync.Automated || c.Leaving != nil }

// Lineage is what the application's children inherit.
func (c *Config) Lineage() api.Lineage { return c.App.Lineage(c.Project) }

// App is one application on one target. When it moves, another App takes its place. It is safe for concurrent use.
type App struct {
	*Node
	Target *cluster.Target
	// elsewhere is set for one that only deletes what the application has left on a target.
	elsewhere bool
	debts     debts
	name      string
	log       *slog.Logger
	queue     *schedule.Queue
	config    atomic.Pointer[Config]
	loader    *loader
	news      news
	// shown is a copy of state for those who do not hold the gate.
	shown atomic.Pointer[model.AppState]
	// nudge tells a sync that waits to look again.
	nudge chan struct{}
	// busySince is when the comparison in progress began.
	busySince atomic.Pointer[time.Time]
	// operators counts the syncs that people have asked for and that wait their turn.
	operators atomic.Int32
	// served is set while Run runs: only then is there anyone to wake.
	served, inWave atomic.Bool
	// loading is held from the start of a load until its comparison is recorded.
	loading gate

	// comparing guards all that follows.
	comparing gate
	state     model.AppState
	// loadedFor is the configuration under which this process last loaded state.TargetRevision.
	loadedFor *Config
	// peersAt is the commit at which the other applications were last asked what they want.
	peersAt   string
	renders   map[string]*desired
	sightings sightings
	inventory inventory
	recorded  *model.Finding
	running   *Operation
	// unfinished stores the end of a sync, if that failed at the time. Nothing else is stored before it.
	unfinished func() error
	pace       pace
	refused    refused
	lensFor    *Config
	lensSum    string
	// comparedFor is the origin of the definition that was last loaded, or failed to.
	comparedFor string
	closed      bool
}

// gate is a mutex that a caller can give up waiting for.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g gate) lock()  { g <- struct{}{} }
func (g gate) leave() { <-g }

// New returns an application with what the store remembers of it.
func New(ctx context.Context, node *Node, config *Config) (*App, error) {
	memory, err := node.Store.LoadApp(ctx, config.Name)
	if err != nil {
		return nil, err
	}
	a := newApp(node, config, memory)
	return a, a.ReadDebts(ctx)
}

func newApp(node *Node, config *Config, memory model.AppChange) *App {
	name, target := config.Name, config.Target
	if target == nil {
		target = cluster.Nowhere(cmp.Or(config.Unplaced, "its target is no longer defined; add it to conf.d"))
	}
	memory.State = arrive(memory.State, target.Name())
	shelf := render.NewShelf(filepath.Join(node.Renders, name), node.Key)
	if memory.State.Restored {
		last, _ := shelf.Last()
		memory.State = doubt(memory.State, last.ID)
	}
	a := &App{
		debts: debts{due: make(chan struct{}, 1), paying: make(gate, 1), failures: map[string]string{}},
		Node:  node, Target: target, name: name, log: node.Log.With("app", name), queue: schedule.NewQueue(),
		loading: make(gate, 1), comparing: make(gate, 1), nudge: make(chan struct{}, 1),
		loader: &loader{node: node, target: target, shelf: shelf, busy: make(gate, 1)},
		state:  memory.State, renders: map[string]*desired{}, sightings: recall(memory.Observed),
		inventory: inventory{version: -1}, pace: pace{heals: map[model.ResourceKey]streak{}},
	}
	a.config.Store(config)
	a.shown.Store(&memory.State)
	if a.state.TargetRevision.ID != "" {
		a.comparedFor = config.Origin
	}
	a.loader.protect(a.state)
	// The other applications must know what this one wants before any of them prunes.
	if head, err := a.desired(a.state.TargetRevision.ID); err == nil {
		a.loader.latest.Store(head)
	}
	return a
}

// doubt keeps of a backup's state what still holds. If anything has rendered since, what was
// taken up then may not be what runs now, and a heal must not go back to it.
func doubt(state model.AppState, lastRender string) model.AppState {
	if state.Restored = false; state.TargetRevision.ID == lastRender && state.AppliedRevision.ID == lastRender {
		return state
	}
	if state.Pinned {
		state.Suspension = model.Period{Since: model.TimeOf(time.Now())}
	}
	state.TargetRevision, state.AppliedRevision, state.Complete, state.Pinned, state.LoadError, state.Failure = model.Rendered{}, model.Rendered{}, false, false, "", model.Failure{}
	return state
}

// Name is the application's name.
func (a *App) Name() string { return a.name }

// Config returns the configuration in force.
func (a *App) Config() *Config { return a.config.Load() }

// Suits reports whether a configuration is for the same target.
func (a *App) Suits(config *Config) bool {
	return config.Target == a.Config().Target && (config.Target != nil || config.Unplaced == a.Config().Unplaced)
}

// Configure replaces the configuration from the next comparison on.
func (a *App) Configure(config *Config) { a.config.Store(config) }

// Busy is how long the comparison in progress has taken so far.
func (a *App) Busy() time.Duration {
	if since := a.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Positions says where each git source was last read.
func (a *App) Positions() (positions []source.Position) {
	revisions := a.loader.head.Load().Commit.Revisions()
	for i, src := range a.Config().Sources {
		if i < len(revisions) && src.Chart == "" {
			positions = append(positions, source.Position{Source: src, Commit: revisions[i]})
		}
	}
	return positions
}

// HasSecrets reports whether the last render read any.
func (a *App) HasSecrets() bool { return a.loader.hasSecrets.Load() }

// Queue is where to ask for comparisons while Run runs.
func (a *App) Queue() *schedule.Queue { return a.queue }

// Run serves the queue until ctx ends.
func (a *App) Run(ctx context.Context) {
	a.served.Store(true)
	var paying sync.WaitGroup
	defer paying.Wait()
	paying.Go(func() { a.payDebts(ctx) })
	a.queue.ServeAll(ctx, func(req schedule.Request) error {
		_, err := a.Compare(ctx, req, true)
		return err
	}, func(err error) { a.log.Error("comparison failed", "error", err) })
}

// ErrUnmanaged means that an application has left the configuration.
var ErrUnmanaged = errors.New("the application is no longer managed")

var errStopped = errors.New("reckon stopped before this sync ended")

// Close lets a running sync go on until ctx ends, interrupts it if it must, and
// saves what is only in memory. No sync starts after it.
func (a *App) Close(ctx context.Context) error {
	a.comparing.lock()
	a.closed = true
	a.served.Store(false)
	op := a.running
	a.pace.wakeIn(0, nil)
	if a.debts.abort != nil {
		a.debts.abort(errStopped)
	}
	a.comparing.leave()
	a.debts.paying.lock()
	a.debts.paying.leave()
	if op != nil {
		defer context.AfterFunc(ctx, func() { op.cancel(errStopped) })()
		<-op.done
	}

	a.comparing.lock()
	defer a.comparing.leave()
	a.Target.Watch(a.name, nil, nil)
	if a.unfinished != nil {
		return a.unfinished()
	}
	if m := (model.AppChange{State: a.state, Observed: a.sightings.unsaved(moved)}); len(m.Observed) > 0 {
		return a.Store.SaveApp(a.name, m)
	}
	return nil
}

// contain turns a panic into an error, so that it stops no other application.
func (a *App) contain(err *error) {
	if cause := recover(); cause != nil {
		a.log.Debug("panic", "stack", string(debug.Stack()))
		*err = fmt.Errorf("internal error: %v", cause)
	}
}

// pause waits, and returns an error if ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
