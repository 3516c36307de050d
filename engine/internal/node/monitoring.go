package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
)

// settingsUntilChanged returns the settings, and a channel that is closed when they are replaced.
func (n *Node) settingsUntilChanged() (api.Settings, <-chan struct{}) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	return n.settings, n.resettled
}

func (n *Node) monitored() monitor.Node {
	return monitor.Node{
		Version: n.options.Version, Gauges: n.shared.Store.Gauges, Fetched: n.shared.Sources.Fetched, Alive: n.alive, Failure: n.shared.Store.Failure,
		DatabaseSize: func() int64 { return store.DiskUse(statedir.Dir(n.options.StateDir).Database()) },
	}
}

// longestComparison is far more than its calls' deadlines add up to, outage or not.
const longestComparison = time.Hour

// alive checks that the loop makes progress. Git or the cluster may be away, and
// the disk full: each of those ends in an error, and is no hang.
func (n *Node) alive(ctx context.Context) error {
	answered := make(chan error, 1)
	go func() {
		n.reloading.Lock()
		ticker := n.daemon.ticker
		n.reloading.Unlock()
		_ = n.shared.Store.Ping()
		answered <- ticker.Check()
	}()
	select {
	case <-ctx.Done():
		return errors.New("a reload or the database's writer is stuck")
	case err := <-answered:
		for _, a := range n.shared.Roster.All() {
			if err == nil && a.Busy() > longestComparison {
				err = fmt.Errorf("a comparison of %s is stuck", a.Name())
			}
		}
		return err
	}
}

// publish serves the metrics and runs the webhooks, as the settings have them, until ctx ends.
func (n *Node) publish(ctx context.Context) {
	for complaint := ""; ctx.Err() == nil; {
		settings, changed := n.settingsUntilChanged()
		var retry <-chan time.Time
		stop := func() {}
		if address := settings.Metrics.Listen; address != "" {
			started, err := n.shared.Metrics.Serve(ctx, address, n.monitored())
			if err == nil {
				stop = started
			} else if retry = time.After(10 * time.Second); err.Error() != complaint {
				// The address may come with the network.
				n.shared.Log.Error("metrics", "error", err)
			}
			complaint = fmt.Sprint(err)
		}
		n.deliver(ctx, settings, changed, retry)
		stop()
	}
}

func (n *Node) deliver(ctx context.Context, settings api.Settings, changed <-chan struct{}, retry <-chan time.Time) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	receivers := n.shared.Receivers(settings)
	if err := n.shared.Store.KeepReceivers(receivers); err != nil {
		n.shared.Log.Warn("notifications", "error", err)
	}
	couriers := make([]monitor.Courier, len(receivers))
	for i, webhook := range settings.Notifications {
		couriers[i] = monitor.Courier{
			Webhook: webhook, Receiver: receivers[i], Instance: n.shared.Store.Instance(), Outbox: n.shared.Store, Log: n.shared.Log, Wake: make(chan struct{}, 1),
		}
		running.Go(func() { couriers[i].Run(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			return
		case <-retry:
			return
		case <-n.shared.Store.Queued():
			for _, c := range couriers {
				schedule.Signal(c.Wake)
			}
		}
	}
}
