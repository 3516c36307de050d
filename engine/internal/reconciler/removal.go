package reconciler

import (
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// A child that has been pruned stays an application like any other, to be seen, suspended
// or brought back, until its objects have gone. It is compared with a render that has only hooks.

// removalHooks returns that render.
func (r *Reconciler) removalHooks() *desired.Manifests {
	state := r.memory.state
	if state.AppliedRevision.ID == "" {
		return &desired.Manifests{}
	}
	newest, err := r.manifests(state.TargetRevision.ID)
	if err == nil && plan.RemovalUsesNewestHooks(state, newest.HasHookIn(syncer.RemovalStages)) {
		return newest.OnlyHooks()
	}
	applied, err := r.manifests(state.AppliedRevision.ID)
	if err != nil {
		r.log.Warn("the removal runs no hooks", "error", err)
		return &desired.Manifests{}
	}
	return applied.OnlyHooks()
}

func (r *Reconciler) removalFacts(o *observation) *plan.RemovalFacts {
	hooksOf := ""
	if o.target.manifests != nil {
		hooksOf = o.target.manifests.ID
	}
	return &plan.RemovalFacts{
		Removal: *r.config.Removal,
		HooksOf: hooksOf, HooksTried: r.syncs.removalHooks == hooksOf,
		AwaitsHandOver: r.loop.mode == Continuous,
		CleanupPending: len(r.cleanups.pending) > 0,
		Succeeded:      r.syncs.removalSucceededUnder == r.config,
	}
}

// afterRemoval forgets a child whose objects have gone, unless it has been brought back meanwhile.
func (r *Reconciler) afterRemoval(s *runningSync) error {
	store := r.deps.Children.Store
	if child, exists := store.Get(r.name); exists && child.Removal == nil {
		(&request{Request: schedule.Now(model.Latest)}).deliver(r)
		return nil
	}
	r.syncs.removalSucceededUnder = s.config
	if len(r.cleanups.pending) > 0 {
		// It stays until its objects on former targets have gone too.
		return nil
	}
	if err := store.EndRemoval(r.name); err != nil {
		return err
	}
	r.syncs.removedUnder = s.config
	return nil
}
