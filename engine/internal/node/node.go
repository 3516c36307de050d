// Package node holds a state folder, and runs the applications that the
// configuration defines: for good as a daemon, or for the length of one command.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/fleet"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/engine/internal/upsync"
)

// stopGrace is how long a running sync may go on once it is told to stop.
const stopGrace = 5 * time.Second

// Options says where a node keeps its things.
type Options struct {
	// ConfigDir and StateDir are absolute.
	ConfigDir, StateDir string
	// Kubeconfig overrides the setting.
	Kubeconfig string
	Version    string
	Log        *slog.Logger
}

// Node is an open state folder with its applications.
type Node struct {
	options Options
	lock    io.Closer
	shared  *app.Node
	opened  time.Time
	// life ends as the node closes, and with it the work in background.
	life       context.Context //nolint:containedctx // It is the node's lifetime, not a call's.
	end        context.CancelFunc
	background sync.WaitGroup

	// unfinished is signalled when a reload has failed part of the way.
	unfinished chan struct{}
	// commanded is signalled while the automatic backup lacks what an operator has done.
	commanded chan struct{}

	// reloading guards the rest.
	reloading sync.Mutex
	settings  api.Settings
	// resettled is closed when the settings are replaced.
	resettled chan struct{}
	objects   *config.Objects
	problems  api.Problems
	// unsaved is set while the copy of the last good configuration lags.
	unsaved bool
	// daemon is nil unless the applications run on their schedules.
	daemon *daemon
	errand *errand
	// names are the applications that the store knows to be managed.
	names    []string
	sets     map[string]*appset.Set
	canaries map[string]*runningCanary
	mirrors  *upsync.Mirrors
}

// Open takes the state folder and loads the configuration. The error wraps
// statedir.ErrBusy if another process has the folder.
func Open(ctx context.Context, options Options) (_ *Node, err error) {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	dir := statedir.Dir(options.StateDir)
	n := &Node{options: options, opened: time.Now(), settings: settings, resettled: make(chan struct{}), unfinished: make(chan struct{}, 1), commanded: make(chan struct{}, 1)}
	if n.lock, err = dir.Lock(); err != nil {
		return nil, err
	}
	if n.shared, err = share(ctx, dir, options); err != nil {
		return nil, errors.Join(err, n.lock.Close())
	}
	n.mirrors = &upsync.Mirrors{Store: n.shared.Store, Key: n.shared.Key, Log: options.Log, Stop: func(f *upsync.Feed) { n.daemon.stop(f) }}
	n.life, n.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := n.Reload(ctx); err != nil {
		return nil, errors.Join(err, n.Close(ctx))
	}
	n.background.Go(func() { n.followChanges(n.life) })
	return n, nil
}

func share(ctx context.Context, dir statedir.Dir, options Options) (*app.Node, error) {
	key, err := secrets.LoadKey(dir.Private("key"))
	if err != nil {
		return nil, err
	}
	children, err := app.OpenChildren(dir.Private("children"), key)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(ctx, dir, options.Log)
	if err != nil {
		return nil, err
	}
	dir.Sweep()
	targets, err := fleet.Open(ctx, db, options.Log, dir.Doorbell())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &app.Node{
		Metrics: monitor.NewMetrics(), Changed: make(chan struct{}, 1),
		Store: db, Key: key, Log: options.Log, Roster: app.NewRoster(), Children: children, Renders: dir.Renders(),
		Sources:  source.New(dir.Private(""), source.DefaultDeadlines),
		Renderer: render.New(options.Version, render.DefaultLimits),
		Fleet:    targets, Plugins: plugin.NewHost(dir.Scratch()), Secrets: resolve.New(targets.Home()),
	}, nil
}

// Close stops the applications and releases the state folder.
func (n *Node) Close(ctx context.Context) error {
	n.end()
	n.background.Wait()
	n.reloading.Lock()
	defer n.reloading.Unlock()
	for _, c := range n.canaries {
		c.halt()
	}
	for _, set := range n.sets {
		n.daemon.stop(set)
	}
	for _, f := range n.mirrors.Feeds() {
		n.daemon.stop(f)
	}
	for _, m := range n.shared.Fleet.All() {
		n.daemon.stop(m)
	}
	err := n.retire(ctx, n.shared.Roster.All(), stopGrace)
	n.shared.Secrets.Close()
	n.shared.Fleet.Close()
	n.shared.Renderer.Close()
	n.shared.Sources.Close()
	if len(n.commanded) > 0 {
		n.backUp(context.WithoutCancel(ctx), true)
	}
	return errors.Join(err, n.shared.Store.Close(), n.lock.Close())
}

// retire stops applications, and gives their running syncs a moment to end.
func (n *Node) retire(ctx context.Context, apps []*app.App, moment time.Duration) error {
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), moment)
	defer cancel()
	return each(apps, func(a *app.App) error {
		n.daemon.stop(a)
		return a.Close(grace)
	})
}

// runUntilStopped runs something in the background. stop returns once it has ended.
func runUntilStopped(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// each works on all applications at once, so that a slow one holds up no other.
func each(apps []*app.App, do func(*app.App) error) error {
	errs := make([]error, len(apps))
	var all sync.WaitGroup
	for i, a := range apps {
		all.Go(func() {
			if err := do(a); err != nil {
				errs[i] = fmt.Errorf("%s: %w", a.Name(), err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
