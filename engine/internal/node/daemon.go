package node

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store/model"
)

// daemon runs applications on their schedules. A nil one does nothing.
type daemon struct {
	// start runs an application until the function that it returns is called.
	start  func(*app.App) (stop func())
	ticker *schedule.Ticker

	mu      sync.Mutex
	running map[*app.App]func()
}

// Serve runs the applications and answers on the socket until ctx ends. It
// reloads when the configuration folder changes, and on each signal from hangups.
func (n *Node) Serve(ctx context.Context, hangups <-chan os.Signal) error {
	edits := watchFolder(ctx, n.options.ConfigDir, n.shared.Log)
	d := &daemon{ticker: schedule.NewTicker(), running: map[*app.App]func(){}, start: func(a *app.App) func() {
		ctx, cancel := context.WithCancel(ctx)
		var run sync.WaitGroup
		run.Go(func() { a.Run(ctx) })
		return func() {
			cancel()
			run.Wait()
		}
	}}
	go d.ticker.Run(ctx)
	// This covers an edit made before the watch began.
	if err := n.Reload(ctx); err != nil {
		return err
	}
	n.announce()
	n.reloading.Lock()
	n.daemon = d
	d.follow(n.shared.Roster.All(), nil)
	n.reloading.Unlock()

	stop, err := control.Serve(ctx, statedir.Dir(n.options.StateDir).Socket(), n)
	if err != nil {
		return err
	}
	defer stop()
	var duties sync.WaitGroup
	defer duties.Wait()
	for _, duty := range []func(context.Context){n.retain, n.publish, n.watchDrops} {
		duties.Go(func() { duty(ctx) })
	}
	duties.Go(func() { monitor.Supervise(ctx, n.monitored(), n.shared.Changed, n.shared.Log) })
	monitor.Tell("READY=1")
	for {
		select {
		case <-ctx.Done():
			monitor.Tell("STOPPING=1")
			n.shared.Log.Info("stopping")
			return nil
		case <-hangups:
			monitor.Tell("RELOADING=1")
		case <-edits:
		}
		if err := n.Reload(ctx); err != nil && ctx.Err() == nil {
			n.shared.Log.Error("reload failed", "error", err)
		}
		monitor.Tell("READY=1")
	}
}

func (n *Node) announce() {
	names := n.shared.Roster.Names()
	n.shared.Log.Info("started", "version", n.options.Version, "config", n.options.ConfigDir, "state", n.options.StateDir, "applications", len(names))
	if len(names) == 0 {
		n.shared.Log.Warn("no application is defined; add one with 'reckon app add'", "folder", spec.Folder(n.options.ConfigDir))
	}
}

// follow schedules the applications, and compares at once those that are new or changed.
func (d *daemon) follow(all, changed []*app.App) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	entries, now := make([]schedule.Entry, len(all)), schedule.Now(model.Latest)
	for i, a := range all {
		polls := a.Config().Polls(a.Config().Settings.Schedules)
		entries[i] = schedule.Entry{Git: polls.Git, Cluster: polls.Cluster, Queue: a.Queue()}
		if d.running[a] == nil {
			a.Queue().Add(now)
			d.running[a] = d.start(a)
		} else if slices.Contains(changed, a) {
			a.Queue().Add(now)
		}
	}
	d.ticker.Set(entries)
}

func (d *daemon) stop(a *app.App) {
	if d == nil {
		return
	}
	d.mu.Lock()
	stop := d.running[a]
	delete(d.running, a)
	d.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// Once compares every application at the latest revision, runs the syncs that
// this calls for, and compares again. It reports whether the configuration was free of errors.
func (n *Node) Once(ctx context.Context, timeout time.Duration) (statuses []model.Status, valid bool, err error) {
	limited, cancel := withTimeout(ctx, timeout)
	defer cancel()
	err = n.withChildren(limited, func() error {
		n.reloading.Lock()
		defer n.reloading.Unlock()
		n.runOnce(n.shared.Roster.All())
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	if err := n.shared.Store.Tidy(ctx, n.retention()); err != nil {
		n.shared.Log.Warn("retention", "error", err)
	}
	statuses, err = n.statuses(ctx, "")
	return statuses, n.problems.Err() == nil, err
}
