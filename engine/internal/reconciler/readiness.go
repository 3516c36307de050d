package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// An application learns from the board how ready its dependencies are, and says there how ready it is itself.

// checkPause is the time between two looks at the object of a health check that is on its way. No watch covers that.
const checkPause = 5 * time.Second

// addWaits finds the dependency and the health check that the application waits for, if any.
func (r *Reconciler) addWaits(s *decisionInput) {
	app, state := r.config.App, r.memory.state
	if len(app.DependsOn) > 0 || app.Flux != nil && app.Parent != "" {
		revisions, dependencies := r.targetRevisions(), r.dependencyFacts()
		parent := r.awaitedParent(revisions)
		s.dependency, s.awaitsParent = plan.AwaitedDependency(revisions, dependencies), parent.Reason != ""
		if state.TargetRevision.ID != state.AppliedRevision.ID {
			s.dependency = cmp.Or(parent, s.dependency)
		}
		r.hurryOthers(revisions, dependencies, s.awaitsParent)
	}
	sourceHasMoved := !slices.Equal(state.TargetRevision.Commit.Revisions(), state.AppliedRevision.Commit.Revisions())
	s.facts.RevisionWaits = s.dependency.Reason != "" || app.SuspendedSource != "" && sourceHasMoved
	// As long as nothing has been applied, the checks have nothing to say.
	if s.target != nil && r.config.Removal == nil && r.memory.state.AppliedRevision.ID != "" {
		s.check = r.awaitedCheck(s.observation.checked)
	}
}

// awaitedParent is zero for an Argo CD Application, which follows its source whatever its parent does.
func (r *Reconciler) awaitedParent(revisions map[string]string) plan.Wait {
	app := r.config.App
	parent, config := r.deps.Children.Readiness(app.Parent)
	if app.Flux == nil || config == nil {
		return plan.Wait{}
	}
	if why := plan.AwaitedParent(r.config, revisions, parent.Definitions); why != "" {
		return plan.Wait{Reason: "its parent " + app.Parent + " " + why, Pending: parent.Pending}
	}
	return plan.Wait{}
}

// definitions tells the application's children which of their definitions a commit has outdated.
func (r *Reconciler) definitions(s *decisionInput) api.Definitions {
	app, state := r.config.App, r.memory.state
	d := api.Definitions{Unsettled: s.awaitsParent}
	switch {
	case app.Flux == nil || app.Suspended || state.RolledBack():
	case state.LoadError != "" || s.target == nil:
		// It cannot know what the commit does to its children, and they go on as they do under Flux.
		d.Read = app.ByRef(r.loads.last.commit.Revisions())
	default:
		d.Read, d.Outdated = r.targetRevisions(), map[string]string{}
		for _, it := range s.target.live.Wanted {
			if !it.Key.IsChild() || !it.Exists() || it.Verdict().Matches() {
				continue
			}
			if stored, has := r.deps.Children.Store.Get(it.Key.Name); has {
				d.Outdated[it.Key.Name] = r.deps.Children.Store.Digest(stored)
			}
		}
	}
	return d
}

// hurryOthers has those that are at another commit poll now, once for each commit of the application's own.
func (r *Reconciler) hurryOthers(revisions map[string]string, dependencies []plan.DependencyFacts, parentToo bool) {
	commit := r.memory.state.TargetRevision.Commit
	if r.loop.mode != Continuous || r.hurriedFor == commit {
		return
	}
	r.hurriedFor = commit
	if parentToo {
		r.deps.Claims.Poll(r.config.App.Parent)
	}
	for _, dependency := range dependencies {
		if dependency.OtherRevision(revisions) != "" {
			r.deps.Claims.Poll(dependency.Name)
		}
	}
}

func (r *Reconciler) targetRevisions() map[string]string {
	return r.config.App.ByRef(r.memory.state.TargetRevision.Commit.Revisions())
}

func (r *Reconciler) dependencyFacts() (all []plan.DependencyFacts) {
	for _, dependency := range r.config.App.DependsOn {
		readiness, config := r.deps.Children.Readiness(dependency.Name)
		facts := plan.DependencyFacts{Dependency: dependency, Readiness: readiness}
		if dependency.ReadyExpr != "" && config != nil {
			facts.ExprTrue, facts.ExprErr = flux.IsReady(dependency.ReadyExpr, r.config.App, config.App, readiness)
		}
		all = append(all, facts)
	}
	return all
}

func (r *Reconciler) awaitedCheck(checked []live.Checked) plan.Wait {
	for _, c := range checked {
		switch {
		case c.Err != nil:
			reason := fmt.Sprintf("%s cannot be read: %s", c.Key, model.Clip(c.Err.Error()))
			return plan.Wait{Reason: reason, Pending: true}
		case !plan.IsRolledOut(r.config.App, c.Key, c.Live.Observed):
			return waitFor(c.Key, c.Live.Health)
		}
	}
	for _, name := range r.config.App.HealthCheckApps {
		if readiness, _ := r.deps.Children.Readiness(name); readiness.NotReady != "" {
			return plan.Wait{Reason: name + " " + readiness.NotReady, Pending: readiness.Pending}
		}
	}
	return plan.Wait{}
}

func waitFor(key model.ResourceKey, health model.Health) plan.Wait {
	return plan.Wait{Reason: fmt.Sprintf("%s is %s", key, health), Pending: health != model.Degraded}
}

// awaitedObject returns the first of the application's own objects that keeps it from being ready.
func (r *Reconciler) awaitedObject(c *live.Comparison) plan.Wait {
	rule := r.config.App.ReadyWhen
	if rule == api.WhenApplied {
		return plan.Wait{}
	}
	for _, it := range c.Wanted {
		if it.Live == nil {
			continue
		}
		seen := it.Live.Observed
		seen.Health, _ = healthOf(it, &r.causes.tracker)
		switch {
		case rule == api.WhenHealthy:
			if seen.Health != model.Healthy && !seen.IgnoreHealth {
				return waitFor(it.Key, seen.Health)
			}
		case it.Key.IsChild() && it.Key.IsApplication():
			if child, _ := r.deps.Children.Readiness(it.Key.Name); child.NotReady != "" {
				return plan.Wait{Reason: it.Key.Name + " is not ready", Pending: child.Pending}
			}
		case !plan.IsRolledOut(r.config.App, it.Key, seen):
			return waitFor(it.Key, seen.Health)
		}
	}
	return plan.Wait{}
}

// tellDependents publishes the application's readiness, as of the comparison that has just been acted on.
func (r *Reconciler) tellDependents(s *decisionInput) {
	facts := s.facts
	facts.State, facts.Running = r.memory.state, r.syncs.describeMain()
	own := plan.ReadinessFacts{Dependency: s.dependency, Object: s.check}
	if s.target != nil {
		own.Object = cmp.Or(s.check, r.awaitedObject(s.target.live))
	}
	if last := r.history.last; last != nil {
		own.Synced, own.Broken = last.Outcome.Sync == model.Synced, last.Outcome.IsBroken()
	}
	if own.Object.Reason != "" {
		own.Object.Reason = "is not Healthy: " + own.Object.Reason
	}

	wait := plan.NotReady(facts, own)
	r.deps.Children.Board.SetReadiness(r.config, api.Readiness{
		NotReady: wait.Reason, Pending: wait.Pending, Revisions: r.targetRevisions(), Definitions: r.definitions(s),
	})
	r.awaitsDependency = s.dependency.Pending && r.memory.state.TargetRevision.ID != r.memory.state.AppliedRevision.ID
	if s.check.Pending && len(r.config.App.HealthChecks) > 0 {
		r.wakeIn(checkPause)
	}
}

// tellReaders tells the applications whose renders read a ConfigMap or a Secret that a sync has written.
func (r *Reconciler) tellReaders(sync model.Sync) {
	var keys []model.ResourceKey
	for _, step := range sync.Resources {
		if step.Changed() && step.Group == "" && (step.Kind == "ConfigMap" || step.Kind == "Secret") {
			keys = append(keys, step.ResourceKey)
		}
	}
	if len(keys) > 0 {
		r.deps.Children.Board.NotifyValuesWritten(keys)
	}
}
