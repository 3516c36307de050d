package node

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/footprint"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store/model"
)

// runner is an application, a set, a target or a feed of mirrors.
type runner interface {
	Run(context.Context)
	Queue() *schedule.Queue
}

// daemon runs applications on their schedules. A nil one does nothing.
type daemon struct {
	// start runs an application until the function that it returns is called.
	start  func(runner) (stop func())
	ticker *schedule.Ticker

	mu      sync.Mutex
	running map[runner]func()
}

// Serve runs the applications and answers on the socket until ctx ends. It
// reloads when the configuration folder changes, and on each signal from hangups.
func (n *Node) Serve(ctx context.Context, hangups <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	edits := watchFolder(ctx, n.options.ConfigDir, n.shared.Log)
	d := &daemon{ticker: schedule.NewTicker(), running: map[runner]func(){}, start: func(r runner) func() { return runUntilStopped(ctx, r.Run) }}
	go d.ticker.Run(ctx)
	// This covers an edit made before the watch began.
	if err := n.Reload(ctx); err != nil {
		return err
	}
	n.reloading.Lock()
	n.announce()
	n.daemon = d
	n.follow(nil, nil)
	n.startCanaries()
	n.reloading.Unlock()

	stop, err := control.Serve(ctx, statedir.Dir(n.options.StateDir).Socket(), n)
	if err != nil {
		return err
	}
	defer stop()
	var duties sync.WaitGroup
	defer duties.Wait()
	for _, duty := range []func(context.Context){n.retain, n.keepBackups, n.publish, n.keepSmall, n.watchDrops} {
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
		case <-n.shared.Store.Suspect():
			cancel()
			return ErrSuspect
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
	if len(names)+len(n.sets)+len(n.mirrors.Feeds()) == 0 {
		n.shared.Log.Warn("no application is defined; add one with 'reckon app add'", "folder", config.Folder(n.options.ConfigDir))
	}
}

// follow schedules all that a daemon runs, and polls at once what is new or changed. reloading must be held.
func (n *Node) follow(changed []*app.App, changedSets []*appset.Set) {
	d := n.daemon
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n.followTargets()
	var entries []schedule.Entry
	now := schedule.Now(model.Latest)
	add := func(r runner, polls api.Schedules, changed bool) {
		if entries = append(entries, schedule.Entry{Git: polls.Git, Cluster: polls.Cluster, Queue: r.Queue()}); changed || d.running[r] == nil {
			r.Queue().Add(now)
		}
		if d.running[r] == nil {
			d.running[r] = d.start(r)
		}
	}
	for _, a := range n.shared.Roster.All() {
		add(a, a.Config().Polls(a.Config().Settings.Schedules), slices.Contains(changed, a))
		entries[len(entries)-1].Secrets, entries[len(entries)-1].HasSecrets = a.Config().Settings.Schedules.Secrets, a.HasSecrets
	}
	for _, set := range n.sets {
		poll := set.Config().Poll()
		add(set, api.Schedules{Git: poll, Cluster: poll}, slices.Contains(changedSets, set))
	}
	everyPoll := api.Schedules{Git: n.settings.Schedules.Cluster, Cluster: n.settings.Schedules.Cluster}
	for _, m := range n.shared.Fleet.All() {
		add(m, everyPoll, false)
	}
	for _, f := range n.mirrors.Feeds() {
		add(f, everyPoll, false)
	}
	d.ticker.Set(entries)
}

// pollAll has a daemon look at everything now.
func (n *Node) pollAll() {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	n.follow(n.shared.Roster.All(), slices.Collect(maps.Values(n.sets)))
}

func (d *daemon) stop(r runner) {
	if d == nil {
		return
	}
	d.mu.Lock()
	stop := d.running[r]
	delete(d.running, r)
	d.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// Once compares every application at the latest revision, runs the syncs that
// this calls for, and compares again. It reports whether the configuration was free of errors.
func (n *Node) Once(ctx context.Context, timeout time.Duration) (statuses []model.Status, sets []model.AppSet, valid bool, err error) {
	limited, cancel := withTimeout(ctx, timeout)
	defer cancel()
	if err := n.soundFor(limited, n.shared.Roster.All()...); err != nil {
		return nil, nil, false, err
	}
	err = n.withChildren(limited, func() error {
		n.reloading.Lock()
		defer n.reloading.Unlock()
		n.inBackground(func(ctx context.Context) error { return n.sound(ctx, n.opened) })
		// A set's children run once it has had its say, since it may be about to change them.
		n.runOnce(slices.DeleteFunc(n.shared.Roster.All(), func(a *app.App) bool {
			name, ofSet := strings.CutPrefix(a.Config().Parent, api.SetPrefix)
			return ofSet && n.sets[name] != nil
		}))
		for _, set := range n.sets {
			n.inBackground(func(ctx context.Context) error { return n.setOnce(ctx, set) })
		}
		return nil
	})
	if err == nil && limited.Err() == nil {
		// What the syncs have set off belongs in the mirrors too.
		err = n.pollMirrors(limited, time.Now())
	}
	if err != nil {
		return nil, nil, false, err
	}
	if err := n.shared.Store.Tidy(ctx, n.retention()); err != nil {
		n.shared.Log.Warn("retention", "error", err)
	}
	n.backUp(ctx, false)
	if statuses, err = n.statuses(ctx, ""); err == nil {
		sets, err = n.shared.Store.AppSets(ctx)
	}
	return statuses, sets, n.problems.Err() == nil, err
}

// keepSmall also empties the log that the start has filled, which would else be copied at some later poll.
func (n *Node) keepSmall(ctx context.Context) {
	footprint.Keep(ctx, func() {
		// A failure shows at the next write.
		_ = n.shared.Store.Checkpoint()
	})
}
