package daemon

import (
	"context"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/hub"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
)

// reportToHub runs a reporter while the settings name a hub, and starts another whenever they change.
func (d *daemon) reportToHub(ctx context.Context) {
	for ctx.Err() == nil {
		settings, replaced := d.manager.Settings()
		current, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		if settings.Hub.URL != "" {
			reporter := &hub.Reporter{
				Dir: statedir.Dir(d.options.StateDir), Settings: settings, Version: d.options.Version, Log: d.log,
			}
			running.Go(func() { reporter.Run(current) })
		}

		select {
		case <-ctx.Done():
		case <-replaced:
		}
		cancel()
		running.Wait()
	}
}
