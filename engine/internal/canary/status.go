package canary

import (
	"cmp"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/store/model"
)

// status is what others see of a canary. A sync or a new configuration may come at any
// point of a tick, and what that tick has found is then out of date. It is safe for concurrent use.
type status struct {
	board *children.Board

	mu     sync.Mutex
	config *Config
	// revisions counts the syncs that may have changed the workload.
	revisions int
	published api.ChildStatus
	settled   bool
}

// tickStart is what a tick began with.
type tickStart struct {
	config    *Config
	revisions int
}

func (s *status) begin() tickStart {
	s.mu.Lock()
	defer s.mu.Unlock()
	return tickStart{config: s.config, revisions: s.revisions}
}

func (s *status) configure(config *Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config, s.settled = config, false
}

// outdate keeps the canary's last health from opening a wave or a step until it has looked again.
func (s *status) outdate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revisions++
	s.settled = false
	s.published.Health, s.published.Message = model.Progressing, "looking at the new revision"
	s.board.Publish(s.config.App, s.config.ID, s.published)
}

// publish tells the application what a tick has found, unless a sync has come since it began.
func (s *status) publish(began tickStart, now api.ChildStatus, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revisions != began.revisions {
		return
	}
	s.published = now
	s.board.Publish(began.config.App, began.config.ID, now)
	s.settled = settled && s.config == began.config
}

func (s *status) isSettled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settled
}

// statusOf is what a canary's application is to make of a state.
func statusOf(config *Config, state model.CanaryState, primaryReady bool) api.ChildStatus {
	status := api.ChildStatus{
		Digest: config.Digest, Sync: model.Synced, Health: model.Progressing,
		Message:        string(cmp.Or(state.Phase, model.Initializing)),
		HoldsRevisions: state.Phase == model.Promoting || state.Phase == model.Finalising,
		HoldsHeals:     config.Removed,
	}
	if state.Message != "" {
		status.Message += ": " + state.Message
	}

	fault := slices.IndexFunc(state.Conditions, func(c model.Condition) bool { return c.Type != model.ConfigWarning })
	switch {
	case fault >= 0:
		c := state.Conditions[fault]
		status.Alarm = model.Condition{Type: c.Type, Message: "the Canary " + config.Canary.Name + ": " + c.Message}
		status.Message, status.HoldsRevisions = c.Message, false
		if c.Type != model.CanaryError {
			status.Health = model.Degraded
		}
	case config.Canary.Suspend:
		// Only a new revision can end this.
		status.Health, status.HoldsRevisions = model.Suspended, false
	case state.Pending || !state.Phase.Idle():
	case state.Phase == model.RolledBack && (state.Candidate != state.Primary || state.ScaledUp):
		status.Health = model.Degraded
	case primaryReady:
		status.Health = model.Healthy
	default:
		status.Message = "the primary is not ready"
	}
	return status
}
