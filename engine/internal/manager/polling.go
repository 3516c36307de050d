package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// longestObservation is far more than the deadlines of its calls add up to, outage or not.
const longestObservation = time.Hour

// Run puts all that the configuration defines, now and later, on its schedules until Close. It does not block.
func (m *Manager) Run() {
	m.reloading.Lock()
	defer m.reloading.Unlock()
	ticker := schedule.NewTicker()
	m.ticker.Store(ticker)
	m.background.Go(func() { ticker.Run(m.lifetime) })
	m.background.Go(m.pulse)
	m.pollAllLocked()
}

// pulse lets the store notice a time in which the process was frozen.
func (m *Manager) pulse() {
	m.store.Pulse()
	for backoff.Sleep(m.lifetime, store.PulseInterval) == nil {
		m.store.Pulse()
	}
}

// isDaemon reports whether Run has been called.
func (m *Manager) isDaemon() bool { return m.ticker.Load() != nil }

// PollAll has a daemon look at everything now.
func (m *Manager) PollAll() {
	m.reloading.Lock()
	defer m.reloading.Unlock()
	m.pollAllLocked()
}

func (m *Manager) pollAllLocked() {
	now := m.current.Load()
	m.poll(changes{apps: now.allApps(), sets: now.allSets()})
}

// poll renews a daemon's schedules, starts what is new, and polls at once what has changed. reloading must be held.
func (m *Manager) poll(changed changes) {
	if !m.isDaemon() || m.lifetime.Err() != nil {
		return
	}
	now, req := m.current.Load(), schedule.Poll(model.Latest)
	for _, t := range m.targets.All() {
		t.OnChange(func(first bool) { m.targetChanged(t, first) })
		t.Start(m.lifetime)
	}
	for _, feed := range now.feeds {
		feed.Start(m.lifetime)
	}
	for _, c := range now.canaries {
		c.Start(m.lifetime)
	}
	for _, app := range changed.apps {
		app.Raise(reconciler.Continuous)
		app.Request(req)
	}
	for _, set := range changed.sets {
		set.Start(m.lifetime)
		set.Request(req)
	}
	m.ticker.Load().Set(m.schedules(now))
}

func (m *Manager) schedules(now *running) (entries []schedule.Entry) {
	for _, app := range now.allApps() {
		config := app.Config()
		polls := config.App.Polls(config.Settings.Schedules)
		entries = append(entries, schedule.Entry{
			Git: polls.Git, Cluster: polls.Cluster, Request: app.Request,
			Secrets: config.Settings.Schedules.Secrets, HasSecrets: app.HasSecrets,
		})
	}
	for _, set := range now.sets {
		poll := set.Config().Poll()
		entries = append(entries, schedule.Entry{Git: poll, Cluster: poll, Request: set.Request})
	}

	poll := now.settings.Schedules.Cluster
	for _, t := range m.targets.All() {
		entries = append(entries, schedule.Entry{Git: poll, Cluster: poll, Request: t.Request})
	}
	for _, feed := range now.feeds {
		entries = append(entries, schedule.Entry{Git: poll, Cluster: poll, Request: feed.Request})
	}
	return entries
}

// targetChanged wakes what is concerned when a target begins or ceases to answer. After
// its first heartbeat, all that runs on it is being polled anyway.
func (m *Manager) targetChanged(t *targets.Target, first bool) {
	now, req := m.current.Load(), schedule.Poll(model.Recent)
	for _, app := range now.apps {
		if app.Target() == t.Cluster && !first {
			app.Request(req)
		} else if app.HasCleanups() {
			app.Wake()
		}
	}
	for _, feed := range now.feeds {
		if feed.Target() == t.Name() && !first {
			feed.Request(req)
		}
	}
}

// Alive checks that a daemon makes progress. Git or the cluster may be away,
// and the disk full: each of those ends in an error, and is no hang.
func (m *Manager) Alive(ctx context.Context) error {
	answered := make(chan error, 1)
	go func() {
		m.reloading.Lock()
		ticker := m.ticker.Load()
		m.reloading.Unlock()
		_ = m.store.Ping() // It is enough that the writer answers.
		answered <- ticker.Check()
	}()
	select {
	case <-ctx.Done():
		return errors.New("a reload or the database's writer is stuck")
	case err := <-answered:
		if err != nil {
			return err
		}
	}

	for _, app := range m.current.Load().allApps() {
		if app.Busy() > longestObservation {
			return fmt.Errorf("a comparison of %s is stuck", app.Name())
		}
	}
	return nil
}
