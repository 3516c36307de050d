package targets

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets/placement"
	"github.com/reckon-cd/reckon/store/model"
)

// Probe takes a heartbeat, and records what it shows. The error is the store's.
func (t *Target) Probe(ctx context.Context, since schedule.Since) error {
	conn, failure := t.Cluster.Connect(ctx, since)
	deadline := time.Now().Add(t.patience())
	for failure != nil && time.Now().Before(deadline) && backoff.Sleep(ctx, time.Second/4) == nil {
		conn, failure = t.Cluster.Connect(ctx, schedule.After(time.Now()))
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil || t.definition == nil {
		return context.Cause(ctx)
	}
	readinessBefore, serverBefore := t.readiness, t.server
	if err := t.recordHeartbeat(failure); err != nil {
		// Nothing moves for a reason that is not on record.
		t.readiness = readinessBefore
		return err
	}
	if failure == nil {
		// A kubeconfig that has changed may give the target another address.
		t.server = conn.Server()
	}

	if t.readiness != readinessBefore || t.server != serverBefore {
		t.options.Changed()
	}
	if t.readiness != readinessBefore && t.onChange != nil {
		t.onChange(readinessBefore == placement.Unprobed)
	}
	return nil
}

// recordHeartbeat takes in one that has failed, or with nil one that was answered. The lock must be held.
func (t *Target) recordHeartbeat(failure error) error {
	next := t.state
	if failure == nil {
		t.failure, t.heardAt = "", time.Now()
		next.LastHeartbeatAt = model.TimeOf(time.Now())
	} else {
		t.failure = failure.Error()
	}

	// A one-shot command has only the wall clock to go by.
	silent := time.Since(cmp.Or(t.heardAt, next.LastHeartbeatAt.Std()))
	t.readiness = placement.ReadinessAfter(failure == nil, next.Ready, silent, t.threshold())
	next.Ready = t.readiness != placement.NotReady

	// That the node's own cluster is Ready at the very first start is no news.
	isFirstOfHome := t.state.LastHeartbeatAt == 0 && t.Name() == api.DefaultTarget
	switch {
	case t.state.Ready && !next.Ready:
		return t.save(next, t.event("is not Ready: "+t.failure))
	case !t.state.Ready && next.Ready && !isFirstOfHome:
		return t.save(next, t.event("is Ready"))
	}
	return t.save(next)
}

// patience is how long a one-shot command goes on asking before it gives a
// Ready target up. Its last heartbeat is old only because nobody has asked.
func (t *Target) patience() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.definition == nil || !t.heardAt.IsZero() || !t.state.Ready {
		return 0
	}
	if time.Since(t.state.LastHeartbeatAt.Std()) <= t.threshold() {
		return 0
	}
	return min(t.threshold(), 15*time.Second)
}

// Request asks for a heartbeat, once the target has been started.
func (t *Target) Request(req schedule.Request) { t.queue.Add(req) }

// Start takes heartbeats until ctx ends or Stop: one now, then when asked,
// and in between if the target needs that. A second call does nothing.
func (t *Target) Start(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	trouble := logonce.New(t.options.Log.With("target", t.Name()), slog.LevelError, "heartbeat not recorded")
	if t.queue.Start(ctx, t.beat, trouble) {
		// After a reboot the network may be slow to come up, so the threshold starts afresh.
		t.heardAt = time.Now()
		t.again = time.AfterFunc(0, func() { t.Request(schedule.Now(model.Recent)) })
	}
}

// Stop returns once no heartbeat is being taken.
func (t *Target) Stop() { t.queue.Stop() }

func (t *Target) beat(ctx context.Context, req schedule.Request) error {
	err := t.Probe(ctx, schedule.After(req.At))
	t.mu.Lock()
	defer t.mu.Unlock()
	if wait := t.nextProbe(); wait > 0 {
		t.again.Reset(wait)
	} else {
		t.again.Stop()
	}
	return err
}

// nextProbe is the longest that the next heartbeat may wait, or zero if the schedule will do. The lock must be held.
func (t *Target) nextProbe() (wait time.Duration) {
	if t.definition == nil {
		return 0
	}
	switch threshold := t.threshold(); {
	case t.readiness == placement.Failing:
		wait = backoff.Jitter(min(threshold/4, 5*time.Second))
	case t.readiness != placement.Ready:
		// The longer it has been silent, the less often it is asked.
		wait = backoff.Jitter(min(max(time.Since(t.heardAt)/10, time.Second), threshold/2, time.Minute))
	case t.definition.Threshold > 0:
		// A little over half, so that a schedule which is often enough comes first.
		wait = threshold * 11 / 20
	}
	if left := time.Until(t.definition.EvictAfter); left > 0 {
		wait = min(cmp.Or(wait, time.Hour), left+time.Millisecond)
	}
	return wait
}
