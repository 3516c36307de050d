package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
)

// listenRetry is the pause after the metrics could not be served. Their address may come with the network.
const listenRetry = 10 * time.Second

func (d *daemon) monitored() monitor.Node {
	db := d.manager.Store()
	return monitor.Node{
		Version: d.options.Version, Gauges: db.Gauges, Failure: db.Failure,
		Fetched: d.manager.Pipeline().Sources.Fetched, Alive: d.manager.Alive,
		DatabaseSize: func() int64 { return store.DiskUse(statedir.Dir(d.options.StateDir).Database()) },
	}
}

// supervise keeps systemd's status line and watchdog up to date.
func (d *daemon) supervise(ctx context.Context) {
	monitor.Supervise(ctx, d.monitored(), d.manager.StatusChanged(), d.log)
}

// publish serves the metrics and runs the webhooks, and starts both again whenever the settings change.
func (d *daemon) publish(ctx context.Context) {
	trouble := logonce.New(d.log, slog.LevelError, "metrics")
	for ctx.Err() == nil {
		settings, replaced := d.manager.Settings()
		current, cancel := context.WithCancel(ctx)
		var tasks sync.WaitGroup
		tasks.Go(func() { d.serveMetrics(current, settings.Metrics.Listen, trouble) })
		tasks.Go(func() { d.deliver(current, settings.Notifications) })

		select {
		case <-ctx.Done():
		case <-replaced:
		}
		cancel()
		tasks.Wait()
	}
}

func (d *daemon) serveMetrics(ctx context.Context, address string, trouble *logonce.Logger) {
	for address != "" {
		stop, err := d.manager.Metrics().Serve(ctx, address, d.monitored())
		trouble.Report(ctx, err)
		if err == nil {
			<-ctx.Done()
			stop()
			return
		}
		if backoff.Sleep(ctx, listenRetry) != nil {
			return
		}
	}
}

func (d *daemon) deliver(ctx context.Context, webhooks []api.Webhook) {
	db := d.manager.Store()
	receivers := monitor.Receivers(d.manager.Pipeline().Key, webhooks)
	if err := db.KeepReceivers(receivers); err != nil {
		d.log.Warn("notifications", "error", err)
	}

	var running sync.WaitGroup
	defer running.Wait()
	senders := make([]monitor.WebhookSender, len(webhooks))
	for i, webhook := range webhooks {
		senders[i] = monitor.WebhookSender{
			Webhook: webhook, Receiver: receivers[i], Instance: db.Instance(), Outbox: db,
			Log: d.log, Wake: make(chan struct{}, 1),
		}
		running.Go(func() { senders[i].Run(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-db.Queued():
			for _, c := range senders {
				schedule.Signal(c.Wake)
			}
		}
	}
}
