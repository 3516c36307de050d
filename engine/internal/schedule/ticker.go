package schedule

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// recheck bounds a sleep, so that a step of the wall clock is noticed in time.
const recheck = 30 * time.Second

// Entry is the schedules of one application, set, target or upsync feed.
type Entry struct {
	Git, Cluster Schedule
	// Request takes what falls due, and must not block.
	Request func(Request)
	// Secrets fires only while HasSecrets says so. Both may be unset.
	Secrets    Schedule
	HasSecrets func() bool
}

// Ticker fires every application's schedules from one clock. Applications that
// are due together get the same time in their requests, and so share the ref
// listings and cluster lists that answer them.
type Ticker struct {
	changed chan struct{}

	mu      sync.Mutex
	entries []Entry
	fired   time.Time
}

// Check returns an error if the ticker has stopped firing.
func (t *Ticker) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.fired) > 3*recheck {
		return errors.New("the schedules have stopped")
	}
	return nil
}

// NewTicker returns a ticker with no entries.
func NewTicker() *Ticker { return &Ticker{changed: make(chan struct{}, 1), fired: time.Now()} }

// Set replaces the entries.
func (t *Ticker) Set(entries []Entry) {
	t.mu.Lock()
	t.entries = entries
	t.mu.Unlock()
	Signal(t.changed)
}

// Run fires the entries until ctx ends.
func (t *Ticker) Run(ctx context.Context) {
	origin := time.Now()
	last := instant{wall: origin.Round(0)}
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			timer.Stop()
			return
		case <-t.changed:
		case <-timer.C:
		}
		at := time.Now()
		now := instant{wall: at.Round(0), steady: at.Sub(origin)}
		t.mu.Lock()
		entries := t.entries
		t.fired = at
		t.mu.Unlock()
		timer.Reset(fire(entries, last, now, at) - time.Since(at))
		last = now
	}
}

// fire queues what fell due since last, and returns the time to the next. After
// a step forward a schedule fires once; after a step back it follows the new time.
func fire(entries []Entry, last, now instant, at time.Time) time.Duration {
	sleep := recheck
	due := map[string]bool{}
	isDue := func(s Schedule) bool {
		if _, seen := due[s.text]; !seen {
			due[s.text] = s.due(last, now)
			sleep = min(sleep, s.until(now))
		}
		return due[s.text]
	}
	for _, e := range entries {
		switch git, cluster := isDue(e.Git), isDue(e.Cluster); {
		case e.HasSecrets != nil && isDue(e.Secrets) && e.HasSecrets():
			e.Request(Request{Level: model.Latest, At: at, Fresh: cluster, Secrets: true, Scheduled: true})
		case git:
			e.Request(Request{Level: model.Latest, At: at, Fresh: cluster, Scheduled: true})
		case cluster:
			e.Request(Request{Level: model.Recent, At: at, Fresh: true, Scheduled: true})
		}
	}
	return sleep
}
