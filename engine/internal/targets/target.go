package targets

import (
	"cmp"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets/placement"
	"github.com/reckon-cd/reckon/store/model"
)

// defaultThreshold is how long a target may go without a heartbeat, unless it says otherwise.
const defaultThreshold = time.Minute

// Target is one cluster with its heartbeat. It is safe for concurrent use.
type Target struct {
	Cluster *cluster.Target
	options Options
	queue   *schedule.Queue

	mu sync.Mutex
	// definition is nil before the target has been configured, and once it has been removed.
	definition  *api.Target
	credentials kubeconfig.Source
	state       model.TargetState
	readiness   placement.Readiness
	// failure is why the last heartbeat failed, and server the address that last answered one.
	failure, server string
	// heardAt is its last heartbeat on the steady clock, or the start of a daemon's watch if that is later.
	heardAt  time.Time
	onChange func(first bool)
	// again asks for a heartbeat between those of the schedule. It is nil until Start.
	again *time.Timer
}

func newTarget(name string, options Options) *Target {
	c := cluster.NewTarget(name, options.Store.Instance(), options.Store)
	c.SetKubeconfigRequest(options.KubeconfigRequest)
	c.SetTransport(options.Transport)
	return &Target{Cluster: c, options: options, queue: schedule.NewQueue(nil), readiness: placement.Unprobed}
}

// Name is the target's ID.
func (t *Target) Name() string { return t.Cluster.Name() }

func (t *Target) threshold() time.Duration { return cmp.Or(t.definition.Threshold, defaultThreshold) }

func (t *Target) event(message string) model.Notice {
	return model.Notice{Type: model.TargetMoved, Subject: t.Name(), Message: message}
}

// configure reports whether the target's credentials have changed.
func (t *Target) configure(definition *api.Target, nodeKubeconfig string) (changed bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	credentials := definition.Credentials(nodeKubeconfig)
	changed = t.definition != nil && credentials != t.credentials
	if changed {
		// What was heard over other credentials says nothing of these.
		t.readiness, t.heardAt = placement.Unprobed, time.Now()
	}
	t.definition, t.credentials = definition, credentials
	t.Cluster.SetKubeconfig(credentials)
	return changed, t.save(t.state)
}

func (t *Target) remove() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	event := t.event("has been removed; what reckon deployed there stays")
	if err := t.options.Store.RemoveTarget(t.Name(), event); err != nil {
		return err
	}
	t.options.Log.Info("no longer managed", "target", t.Name())
	t.definition = nil
	t.Cluster.Close()
	return nil
}

// OnChange has a function called when the target is first probed, and
// when it begins or ceases to answer. The function must not block.
func (t *Target) OnChange(do func(first bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.onChange = do
}

func (t *Target) facts() placement.Target {
	t.mu.Lock()
	defer t.mu.Unlock()
	return placement.Target{
		Name: t.Name(), Readiness: t.readiness, Broken: t.credentials.Problem != "",
		Unschedulable: t.state.Unschedulable, Evicted: t.state.Evicted,
	}
}

// Cordon sets or lifts an operator's cordon or drain.
func (t *Target) Cordon(cordon model.Cordon) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := t.state
	if next.Cordon == cordon || cordon == model.Cordoned && next.Cordon == model.Drained {
		return nil
	}
	next.Cordon = cordon
	return t.save(next, t.event("has been "+string(cmp.Or(cordon, "uncordoned"))))
}

// save completes a state from the definition, and stores it if it is new. The lock must be held.
func (t *Target) save(next model.TargetState, events ...model.Notice) error {
	if t.definition == nil {
		return nil
	}
	next = t.complete(next)
	if next.Evicted && !t.state.Evicted && next.Cordon != model.Drained {
		events = append(events, t.event("is past its evictAfter"))
	}
	if err := t.write(next, events); err != nil {
		return err
	}

	log := t.options.Log.Warn
	if next.Ready {
		log = t.options.Log.Info
	}
	for _, event := range events {
		log("target", "target", t.Name(), "event", event.Message)
	}
	if next.Evicted != t.state.Evicted {
		t.options.Changed()
	}
	t.state = next
	return nil
}

func (t *Target) complete(state model.TargetState) model.TargetState {
	definition := t.definition
	state.Server = definition.Server
	state.ThresholdSeconds = t.threshold().Seconds()
	state.Labels = map[string]string{}
	maps.Copy(state.Labels, definition.Labels)

	expired := !definition.EvictAfter.IsZero() && time.Now().After(definition.EvictAfter)
	state.Evicted = state.Cordon == model.Drained || expired
	state.Unschedulable = state.Evicted || state.Cordon != model.Uncordoned || definition.Unschedulable

	failure := t.failure
	for _, c := range t.state.Conditions {
		if c.Type == model.HeartbeatError && t.readiness == placement.Unprobed {
			// The failure on record stands until the target has been asked.
			failure = c.Message
		}
	}
	state.Conditions = definition.Problems.Conditions()
	if failure != "" && t.credentials.Problem == "" {
		state.Conditions = append(state.Conditions, model.Condition{Type: model.HeartbeatError, Message: failure})
	}
	return state
}

// write spares the disk where only the time of the last heartbeat is new.
func (t *Target) write(next model.TargetState, events []model.Notice) error {
	beaten := t.state
	beaten.LastHeartbeatAt = next.LastHeartbeatAt
	switch {
	case !reflect.DeepEqual(beaten, next):
		return t.options.Store.SaveTarget(t.Name(), next, events...)
	case next.LastHeartbeatAt != t.state.LastHeartbeatAt:
		return t.options.Store.SaveHeartbeat(t.Name(), next)
	}
	return nil
}
