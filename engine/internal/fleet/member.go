package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/placement"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// usualThreshold is how long a target may go without a heartbeat, unless it says otherwise.
const usualThreshold = time.Minute

// Member is one target with its heartbeat. It is safe for concurrent use.
type Member struct {
	*cluster.Target
	fleet *Fleet
	queue *schedule.Queue

	mu sync.Mutex
	// definition is nil before it has been configured, and once it has been removed.
	definition      *api.Target
	source          kubeconfig.Source
	state           model.TargetState
	pulse           placement.Pulse
	failure, server string
	// heardAt is its last heartbeat on the steady clock, or the start of a daemon's watch if that is later.
	heardAt  time.Time
	onChange func(first bool)
}

func (m *Member) threshold() time.Duration { return cmp.Or(m.definition.Threshold, usualThreshold) }

func (m *Member) event(message string) model.Notice {
	return model.Notice{Type: model.TargetMoved, Subject: m.Name(), Message: message}
}

func (m *Member) configure(t *api.Target, own string) (changed bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	source := t.Credentials(own)
	if changed = m.definition != nil && source != m.source; changed {
		// What was heard over other credentials says nothing of these.
		m.pulse, m.heardAt = placement.Unasked, time.Now()
	}
	m.definition, m.source = t, source
	m.SetKubeconfig(source)
	return changed, m.save(m.state)
}

// OnChange has a function called when the target is first probed, and when it begins or ceases to answer. It must not block.
func (m *Member) OnChange(do func(first bool)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onChange = do
}

// Facts is how the target stands, for a placement.
func (m *Member) Facts() placement.Target {
	m.mu.Lock()
	defer m.mu.Unlock()
	return placement.Target{Name: m.Name(), Pulse: m.pulse, Unschedulable: m.state.Unschedulable, Evicted: m.state.Evicted, Broken: m.source.Problem != ""}
}

// Cordon sets or lifts an operator's cordon or drain.
func (m *Member) Cordon(cordon model.Cordon) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.state
	if next.Cordon == cordon || cordon == model.Cordoned && next.Cordon == model.Drained {
		return nil
	}
	next.Cordon = cordon
	return m.save(next, m.event("has been "+string(cmp.Or(cordon, "uncordoned"))))
}

// save completes a state from the definition, and stores it if it is new. The lock must be held.
func (m *Member) save(next model.TargetState, events ...model.Notice) (err error) {
	t := m.definition
	if t == nil {
		return nil
	}
	next.Server, next.Labels, next.ThresholdSeconds, next.Conditions = t.Server, map[string]string{}, m.threshold().Seconds(), t.Problems.Conditions()
	maps.Copy(next.Labels, t.Labels)
	next.Evicted = next.Cordon == model.Drained || !t.EvictAfter.IsZero() && time.Now().After(t.EvictAfter)
	next.Unschedulable = next.Evicted || next.Cordon != model.Uncordoned || t.Unschedulable
	if i := slices.IndexFunc(m.state.Conditions, func(c model.Condition) bool { return c.Type == model.HeartbeatError }); i >= 0 && m.pulse == placement.Unasked {
		m.failure = m.state.Conditions[i].Message
	}
	if m.failure != "" && m.source.Problem == "" {
		next.Conditions = append(next.Conditions, model.Condition{Type: model.HeartbeatError, Message: m.failure})
	}
	if next.Evicted && !m.state.Evicted && next.Cordon != model.Drained {
		events = append(events, m.event("is past its evictAfter"))
	}
	same := m.state
	if same.LastHeartbeatAt = next.LastHeartbeatAt; !reflect.DeepEqual(same, next) {
		err = m.fleet.store.SaveTarget(m.Name(), next, events...)
	} else if next.LastHeartbeatAt != m.state.LastHeartbeatAt {
		err = m.fleet.store.Beat(m.Name(), next)
	}
	if err != nil {
		return err
	}
	for _, event := range events {
		m.fleet.log.Log(context.Background(), map[bool]slog.Level{false: slog.LevelWarn}[next.Ready], "target", "target", m.Name(), "event", event.Message)
	}
	if next.Evicted != m.state.Evicted {
		schedule.Signal(m.fleet.changed)
	}
	m.state = next
	return nil
}

// Probe takes a heartbeat, and records what it shows. The error is the store's.
func (m *Member) Probe(ctx context.Context, since schedule.Since) error {
	conn, failure := m.Connect(ctx, since)
	for until := time.Now().Add(m.benefit()); failure != nil && time.Now().Before(until) && ctx.Err() == nil; {
		time.Sleep(time.Second / 4)
		conn, failure = m.Connect(ctx, schedule.After(time.Now()))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || m.definition == nil {
		return context.Cause(ctx)
	}
	next, before := m.state, m.pulse
	if m.failure = ""; failure == nil {
		next.LastHeartbeatAt, m.heardAt = model.TimeOf(time.Now()), time.Now()
	} else {
		m.failure = failure.Error()
	}
	// A command that runs by itself has only the wall clock to go by.
	silent := time.Since(cmp.Or(m.heardAt, next.LastHeartbeatAt.Std()))
	m.pulse = placement.PulseAfter(failure == nil, next.Ready, silent, m.threshold())
	var events []model.Notice
	switch next.Ready = m.pulse != placement.Lost; {
	case next.Ready == m.state.Ready:
	case !next.Ready:
		events = append(events, m.event("is not Ready: "+m.failure))
	case m.state.LastHeartbeatAt != 0 || m.Name() != api.DefaultTarget:
		events = append(events, m.event("is Ready"))
	}
	if err := m.save(next, events...); err != nil {
		// Nothing moves for a reason that is not on record.
		m.pulse = before
		return err
	}
	// A kubeconfig that has changed may give the target another address.
	server := m.server
	if failure == nil {
		m.server = conn.Server()
	}
	if m.pulse != before || m.server != server {
		schedule.Signal(m.fleet.changed)
	}
	if m.onChange != nil && m.pulse != before {
		m.onChange(before == placement.Unasked)
	}
	return nil
}

// benefit is how long a command that runs by itself goes on asking before it gives a Ready
// target up. Its last heartbeat is old only because nobody has asked.
func (m *Member) benefit() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.definition == nil || !m.heardAt.IsZero() || !m.state.Ready || time.Since(m.state.LastHeartbeatAt.Std()) <= m.threshold() {
		return 0
	}
	return min(m.threshold(), 15*time.Second)
}

// Queue is where to ask for heartbeats while Run runs.
func (m *Member) Queue() *schedule.Queue { return m.queue }

// Run takes heartbeats until ctx ends: when asked, and in between if the target needs that.
func (m *Member) Run(ctx context.Context) {
	m.mu.Lock()
	// After a reboot the network may be slow to come up, so the threshold starts afresh.
	m.heardAt = time.Now()
	m.mu.Unlock()
	again := time.AfterFunc(time.Hour, func() { m.queue.Add(schedule.Now(model.Recent)) })
	defer again.Stop()
	m.queue.ServeAll(ctx, func(req schedule.Request) error {
		err := m.Probe(ctx, schedule.After(req.At))
		if wait := m.nextProbe(); wait > 0 {
			again.Reset(wait)
		} else {
			again.Stop()
		}
		return err
	}, func(err error) { m.fleet.log.Error("heartbeat not recorded", "target", m.Name(), "error", err) })
}

// nextProbe is the longest that the next may wait, or zero if the schedule will do.
func (m *Member) nextProbe() (wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.definition == nil {
		return 0
	}
	switch threshold := m.threshold(); {
	case m.pulse == placement.Faltering:
		wait = min(threshold/4, 5*time.Second)
	case m.pulse != placement.Answering:
		wait = min(max(time.Since(m.heardAt)/10, time.Second), threshold/2, time.Minute)
	case m.definition.Threshold > 0:
		// A little over half, so that a schedule which is often enough comes first.
		wait = threshold * 11 / 20
	}
	if m.pulse != placement.Answering {
		wait = schedule.Jitter(wait)
	}
	if left := time.Until(m.definition.EvictAfter); left > 0 {
		wait = min(cmp.Or(wait, time.Hour), left+time.Millisecond)
	}
	return wait
}
