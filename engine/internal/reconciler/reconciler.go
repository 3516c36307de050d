// Package reconciler runs one application: load, observe, decide, record, sync.
//
// One goroutine owns the application's state, so that state needs no lock. Whatever may wait
// for the network runs beside it as a job and comes back as a message, as do commands, watch
// events and timers. Start reading at reconcile, in reconcile.go.
package reconciler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/podlogs"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// ErrUnmanaged means that an application has left the configuration, or has moved to another target.
var ErrUnmanaged = errors.New("the application is no longer managed")

// Dependencies is what all reconcilers share. Each part is safe for concurrent use.
type Dependencies struct {
	Store    *store.Store
	Pipeline *desired.Pipeline
	Claims   *claims.Registry
	Children children.Tree
	Targets  *targets.Registry
	Metrics  *monitor.Metrics
	Logs     podlogs.Folder
	Images   images.Store
	Activity *schedule.Activity
	Lanes    *schedule.Lanes[Lane]
	Log      *slog.Logger

	// Preview makes a claimant of a child that does not exist yet.
	Preview claims.Previewer
	// RefreshChildren has an application's descendants compared, if no schedule does that. It must not block.
	RefreshChildren func(parent string)
	// BackUpSoon is called after a decision that git does not hold, and which a recovery must not undo.
	BackUpSoon func()
	// StatusChanged is called when a comparison has found something new. It must not block.
	StatusChanged func()
	// NodeConditions returns those that concern the whole node.
	NodeConditions func() []model.Condition
}

func (d Dependencies) observer() live.Observer {
	return live.Observer{Store: d.Store, Children: d.Children, Key: d.Pipeline.Key}
}

// Mode says how much a reconciler does by itself. Each mode includes those before it.
type Mode int

// The modes.
const (
	// Passive compares and syncs only on request.
	Passive Mode = iota
	// Observing also compares when an event wakes it.
	Observing
	// OneShot also starts the syncs that automation calls for, but does not retry one that fails.
	OneShot
	// Continuous is the daemon's mode: it retries, and watches the cluster.
	Continuous
)

// Reconciler runs one application on one target. When the application moves, another
// takes its place. Its exported methods are safe for concurrent use.
type Reconciler struct {
	name   string
	target *cluster.Target
	deps   Dependencies
	log    *slog.Logger
	loader *desired.Loader
	inbox  *inbox
	// stopped is closed once the goroutine has ended.
	stopped chan struct{}
	// newest is the definition that Configure was last given, and published is what other goroutines may see.
	newest    atomic.Pointer[definition]
	published atomic.Pointer[snapshot]
	// keptRevisions lists those of the sources in every render that is kept.
	keptRevisions atomic.Pointer[[]string]

	// The rest belongs to the goroutine.
	definition
	loop     loopState
	memory   memory
	loads    loadState
	compares compareState
	quiet    quietState
	proof    *proof
	syncs    syncState
	history  historyState
	cleanups cleanupState
	causes   causeState
	// countingSince is when a revision on trial was last seen to fail, or zero if that time does not count.
	countingSince time.Time
	// awaitsDependency is set while a revision waits for a dependency that is on its way.
	awaitsDependency bool
	// hurriedFor is the last commit for which its dependencies have been asked to poll.
	hurriedFor model.Commit
}

// definition is a configuration, with the claimant that speaks for it.
type definition struct {
	config   *api.AppConfig
	claimant *claims.Claimant
}

// Start runs a passive reconciler, with what the store remembers of the application, until Stop.
// target is nil if the application has none. ctx gives its jobs their values, and does not end it.
func Start(ctx context.Context, deps Dependencies, config *api.AppConfig, target *cluster.Target) (*Reconciler, error) {
	name := config.App.Name
	remembered, err := deps.Store.LoadApp(ctx, name)
	if err != nil {
		return nil, err
	}
	pendingCleanups, err := deps.Store.Cleanups(ctx, name)
	if err != nil {
		return nil, err
	}
	openCauses, err := deps.Store.OpenCauses(ctx, name)
	if err != nil {
		return nil, err
	}

	r := &Reconciler{
		name: name, target: orUnreachable(target, config), deps: deps, log: deps.Log.With("app", name),
		inbox: newInbox(deps.Activity), stopped: make(chan struct{}), quiet: newQuietState(name),
	}
	r.loader = deps.Pipeline.NewLoader(name, r.target)
	r.loop.jobContext, r.loop.cancelJobs = context.WithCancelCause(context.WithoutCancel(ctx))
	r.loop.trouble = logonce.New(r.log, slog.LevelError, "comparison failed")
	r.history.manifestTrouble = logonce.New(r.log, slog.LevelWarn, manifestsNotKept)
	r.syncs.progressed = make(chan struct{})
	r.cleanups.pending = pendingCleanups
	r.causes.tracker = diagnose.NewTracker(openCauses)

	last := r.loader.Last()
	remembered.State = recall(remembered.State, r.target.Name(), last)
	r.memory = newMemory(remembered, r.target.Name())
	r.protectRenders()
	if r.memory.state.TargetRevision.ID != "" {
		r.loads.digest = config.Digest
	}

	// The other applications must know what this one wants before any of them prunes. If
	// the render is lost, they wait for the next load, which makes it again and reports the loss.
	cached, _ := r.manifests(cmp.Or(last.ID, r.memory.state.TargetRevision.ID))
	r.definition = r.register(config, cached)
	r.tellCanaries()
	r.publish()
	go r.run()
	return r, nil
}

func orUnreachable(target *cluster.Target, config *api.AppConfig) *cluster.Target {
	if target != nil {
		return target
	}
	return cluster.Unreachable(cmp.Or(config.Unplaced, "its target is no longer defined; add it to conf.d"))
}

// recall returns what still holds of a stored state. last is the application's last render.
func recall(state model.AppState, target string, last model.Rendered) model.AppState {
	state = plan.OnTarget(state, target)
	if state.Restored {
		state = plan.AfterRestore(state, last.ID, time.Now())
	}
	if state.TargetRevision.Source == "" && state.TargetRevision.ID == last.ID {
		// A state in format 1 lacks the digest, which the cache has.
		state.TargetRevision.Source = last.Source
	}
	return state
}

// register makes a configuration known to the claims and to the application's relatives.
func (r *Reconciler) register(config *api.AppConfig, cached *desired.Manifests) definition {
	var location claims.Cluster
	if r.target.Name() != "" {
		location = r.target
	}
	def := definition{config: config, claimant: r.claimsOf(config).Claimant(location)}
	def.claimant.Poll = func() { r.Request(schedule.Now(model.Latest)) }
	r.newest.Store(&def)
	var claim claims.Claim
	if cached != nil {
		claim = r.claimsOf(config).Claim(desired.Result{Manifests: cached}, time.Time{})
	}
	r.deps.Claims.Register(def.claimant, claim)
	r.deps.Children.Board.Join(r.name, children.Member{
		Parent: config.App.Parent, DefinedAt: config.App.Place(), Target: r.target.Name(),
		Config: config, ChildChanged: r.childChanged, Wake: r.Wake,
		ValuesWritten: func() { r.inbox.post(valuesWritten{}) },
	})
	return def
}

func (r *Reconciler) claimsOf(config *api.AppConfig) claims.App {
	return claims.App{Config: config, Loader: r.loader, Preview: r.deps.Preview}
}

// Name is the application's name.
func (r *Reconciler) Name() string { return r.name }

// Target is where the application runs. It has no name if the application has no target.
func (r *Reconciler) Target() *cluster.Target { return r.target }

// Config returns the newest configuration.
func (r *Reconciler) Config() *api.AppConfig { return r.newest.Load().config }

// Configure replaces the configuration, which must be for the same target. Calls must not overlap.
func (r *Reconciler) Configure(config *api.AppConfig) {
	r.inbox.post(configured(r.register(config, nil)))
}

type configured definition

func (m configured) deliver(r *Reconciler) {
	r.definition = definition(m)
	r.invalidateObservation()
	if running := r.syncs.main; running != nil && running.decision.Removal && m.config.Removal == nil {
		running.sync.Supersede(plan.ByReturn)
	}
}

// Raise moves the reconciler up to a mode. It never lowers it.
func (r *Reconciler) Raise(mode Mode) { r.inbox.post(modeRaised(mode)) }

type modeRaised Mode

func (m modeRaised) deliver(r *Reconciler) { r.loop.mode = max(r.loop.mode, Mode(m)) }
