// Package daemon is what only the long-running service has around its manager: the socket,
// the watch on the configuration, monitoring, retention, backups, the drop folder, the registry of images,
// and the reports to a hub.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/footprint"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/manager"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
)

// errDamaged closes a database in which damage has been met, so that the next Open looks into it.
var errDamaged = errors.New("the database may be damaged")

// Run serves until ctx ends, and reloads on each signal from hangups. Nobody is on site,
// so it waits for a disk that is full or read-only, and starts again after damage.
func Run(ctx context.Context, options manager.Options, hangups <-chan os.Signal) error {
	footprint.LimitHeapGrowth()
	trouble := logonce.New(options.Log, slog.LevelError, "waiting to open the state folder again")
	registry := &registryServer{store: images.Store(statedir.Dir(options.StateDir).Images())}
	defer registry.stop()
	if settings, problems := config.LoadSettings(options.ConfigDir); problems.Err() == nil {
		// This is tried again, and any failure reported, once the manager is open.
		_ = registry.listen(ctx, settings.Registry.Listen)
	}

	// The watch begins before the configuration is first read, so that no edit falls between the two.
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	edits := watchFolder(watching, options.ConfigDir, options.Log)

	for {
		m, err := manager.Open(ctx, options)
		if err == nil {
			d := &daemon{
				manager: m, options: options, log: options.Log,
				registry: registry, registryTrouble: logonce.New(options.Log, slog.LevelError, "registry"),
			}
			err = errors.Join(d.serve(ctx, edits, hangups), m.Close(ctx))
			if ctx.Err() != nil {
				return err
			}
		}
		if !errors.Is(err, errDamaged) && !store.Unwritable(err) {
			return err
		}

		trouble.Report(ctx, err)
		monitor.Waiting(err)
		if backoff.Sleep(ctx, backoff.Jitter(time.Second)) != nil {
			return nil // It has been told to stop.
		}
	}
}

type daemon struct {
	manager *manager.Manager
	options manager.Options
	log     *slog.Logger

	registry        *registryServer
	registryTrouble *logonce.Logger
	// refusals says why each bundle that is in the drop folder was not imported. Only watchDropFolder uses it.
	refusals []string
}

func (d *daemon) serve(ctx context.Context, edits <-chan struct{}, hangups <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.announce()
	d.registry.sources.Store(d.manager.Pipeline().Sources)
	d.serveImages(ctx)
	d.manager.Store().ShareCommits()
	d.manager.Run()

	stopServing, err := control.Serve(ctx, statedir.Dir(d.options.StateDir).Socket(), d.manager)
	if err != nil {
		return err
	}
	defer stopServing()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	for _, task := range []func(context.Context){
		d.keepRetention, d.manager.KeepBackups, d.manager.KeepCollecting,
		d.publish, d.supervise, d.freeMemory, d.watchDropFolder, d.keepServingImages, d.reportToHub,
	} {
		tasks.Go(func() { task(ctx) })
	}
	return d.reloadOnChange(ctx, edits, hangups)
}

func (d *daemon) announce() {
	apps, sets, feeds := d.manager.Counts()
	o := d.options
	d.log.Info("started", "version", o.Version, "config", o.ConfigDir, "state", o.StateDir, "applications", apps)
	if apps+sets+feeds == 0 {
		d.log.Warn("no application is defined; add one with 'reckon app add'", "folder", config.Folder(o.ConfigDir))
	}
}

func (d *daemon) reloadOnChange(ctx context.Context, edits <-chan struct{}, hangups <-chan os.Signal) error {
	trouble := logonce.New(d.log, slog.LevelError, "reload failed")
	for {
		monitor.NotifySystemd("READY=1")
		select {
		case <-ctx.Done():
			monitor.NotifySystemd("STOPPING=1")
			d.log.Info("stopping")
			return nil
		case <-d.manager.Store().DamageFound():
			return errDamaged
		case <-hangups:
			monitor.NotifySystemd("RELOADING=1")
		case <-edits:
		}
		trouble.Report(ctx, d.manager.Reload(ctx))
	}
}

// keepRetention keeps the history within its settings.
func (d *daemon) keepRetention(ctx context.Context) {
	trouble := logonce.New(d.log, slog.LevelWarn, "retention")
	for {
		settings, replaced := d.manager.Settings()
		err := d.manager.ApplyRetention(ctx)
		trouble.Report(ctx, err)

		outgrown := d.manager.Store().OverSizeLimit()
		if err != nil {
			// The next write would only bring the same error.
			outgrown = nil
		}
		shortest := time.Duration(min(settings.History.Detail, settings.History.Keep))
		select {
		case <-ctx.Done():
			return
		case <-outgrown:
		case <-replaced:
		case <-time.After(min(max(shortest/4, time.Second), 10*time.Minute)):
		}
	}
}

// freeMemory also empties the write-ahead log that the start has filled, which would else be copied at some later poll.
func (d *daemon) freeMemory(ctx context.Context) {
	footprint.Keep(ctx, func() {
		// A failure shows at the next write.
		_ = d.manager.Store().Checkpoint()
	})
}
