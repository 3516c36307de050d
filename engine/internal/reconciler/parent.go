package reconciler

import (
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// An application meets its parent, its children and its canaries only on the board.

// childChanged is called by the board. now is nil for a child that has gone.
func (r *Reconciler) childChanged(old, now *api.ChildStatus) {
	if old == nil || now == nil || shownOf(old) != shownOf(now) {
		r.Wake()
	}
}

// shownStatus is the part of a child's status that an application makes anything of.
type shownStatus struct {
	digest, message            string
	sync                       model.SyncStatus
	health                     model.Health
	alarm                      model.Condition
	holdsRevisions, holdsHeals bool
}

func shownOf(c *api.ChildStatus) shownStatus {
	return shownStatus{
		digest: c.Digest, message: c.Message, sync: c.Sync, health: c.Health, alarm: c.Alarm,
		holdsRevisions: c.HoldsRevisions, holdsHeals: c.HoldsHeals,
	}
}

// tellCanaries publishes what the application's canaries go by.
func (r *Reconciler) tellCanaries() {
	state := r.memory.state
	r.deps.Children.Board.SetParent(r.name, state.AppliedRevision.Commit.SHA, state.Suspension.Since != 0)
}

// tellParent publishes the status of a child, as of its last comparison.
func (r *Reconciler) tellParent() {
	if r.config.App.Parent != "" && r.history.last != nil {
		r.deps.Children.Board.Publish(r.config.App.Parent, r.name, r.childStatus(r.history.last.Outcome))
	}
}

func (r *Reconciler) childStatus(o model.Outcome) api.ChildStatus {
	state, app := r.memory.state, r.config.App
	status := api.ChildStatus{
		Digest: r.loads.digest, Deleting: r.config.Removal != nil,
		Sync: o.Sync, Health: o.Health, Message: o.Error,
		Applied:  state.TargetRevision.ID == state.AppliedRevision.ID && state.Complete,
		Attempts: state.Attempts, Phase: r.lastPhase(),
		ReconciledAt: r.history.reconciledAt, ObservedAt: model.TimeOf(time.Now()),
	}
	if loaded := r.loads.loadedFor; loaded != nil && loaded.Digest == status.Digest && state.LoadError == "" {
		status.Render = state.TargetRevision.ID
	}
	if r.config.Digest == status.Digest {
		status.Revisions = app.ByRef(o.Revisions)
	}
	for _, condition := range o.Conditions {
		if condition.Type == model.DeletionError {
			status.Alarm = condition
		}
		// In Flux a release whose upgrade has been undone is not ready, however well the old one runs.
		if condition.Type == model.AutoRolledBack && app.Flux != nil {
			status.Health, status.Message = model.Degraded, condition.Message
		}
	}

	// A parent's wave must not pass a child whose old objects are Healthy.
	followsTarget := app.Sync.Automated && !app.Suspended && !state.RolledBack() && !r.config.Staged
	aboutToSync := followsTarget && !status.Applied && o.Error == ""
	if (status.Phase == model.Running || aboutToSync) && o.Health != model.Degraded {
		status.Health, status.Message = model.Progressing, "not yet synced"
	}
	return status
}

// lastPhase is that of the newest sync of a whole revision.
func (r *Reconciler) lastPhase() model.Phase {
	switch running := r.syncs.main; {
	case running != nil && running.decision.FullSync:
		return model.Running
	case r.memory.state.Failure.Count > 0:
		return model.Failed
	}
	return model.Succeeded
}
