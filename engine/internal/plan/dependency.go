package plan

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// DependencyFacts is what is known of one application that another depends on.
type DependencyFacts struct {
	api.Dependency
	api.Readiness
	// ExprTrue is the result of the dependency's ReadyExpr, and ExprErr why it has none.
	ExprTrue bool
	ExprErr  error
}

// Wait is why something cannot go on. Pending is as for api.Readiness.
type Wait struct {
	Reason  string
	Pending bool
}

// AwaitedDependency says which dependency holds back an application that is at some revisions.
// The result is zero if none does.
func AwaitedDependency(revisions map[string]string, dependencies []DependencyFacts) Wait {
	for _, d := range dependencies {
		if why := d.whyNotReady(revisions); why != "" {
			return Wait{Reason: d.Name + " " + why, Pending: d.Pending}
		}
	}
	return Wait{}
}

func (d DependencyFacts) whyNotReady(revisions map[string]string) string {
	switch {
	case d.ExprErr != nil:
		return "gives readyExpr no value: " + d.ExprErr.Error()
	case d.ExprTrue:
		return ""
	case d.NotReady != "":
		return d.NotReady
	case d.ReadyExpr != "":
		return "does not meet readyExpr"
	}
	if theirs := d.OtherRevision(revisions); theirs != "" {
		return "is at revision " + model.ShortSHA(theirs)
	}
	return ""
}

// OtherRevision returns the dependency's revision of a ref on which it must agree with some revisions, and does not.
func (d DependencyFacts) OtherRevision(revisions map[string]string) string {
	if d.AnyRevision {
		return ""
	}
	return otherRevision(revisions, d.Revisions)
}

func otherRevision(own, others map[string]string) string {
	for _, ref := range slices.Sorted(maps.Keys(own)) {
		if theirs, shared := others[ref]; shared && theirs != own[ref] {
			return theirs
		}
	}
	return ""
}

// AwaitedParent says why a child must not take up its revisions yet, in words that follow its parent's name.
// One commit may change both the child's files and its definition, as by dropping an object and turning prune off.
// The child must not act on the new files under the old definition.
func AwaitedParent(child *api.AppConfig, revisions map[string]string, parent api.Definitions) string {
	if outdated, has := parent.Outdated[child.App.Name]; has && outdated == child.Digest {
		return "has yet to update its definition"
	}
	if parent.Unsettled {
		return "may be about to change itself"
	}
	if theirs := otherRevision(revisions, parent.Read); theirs != "" {
		return "is at revision " + model.ShortSHA(theirs)
	}
	return ""
}

// ReadinessFacts is what an application's own readiness rests on, besides its other facts.
type ReadinessFacts struct {
	// Synced is set if the cluster matches the target revision, whoever has brought that about.
	Synced bool
	// Broken is set if its newest revision has been fetched, and does not render.
	Broken bool
	// Dependency is the result of AwaitedDependency, and Object the first object or check that is still waited for.
	Dependency, Object Wait
}

// NotReady says why those that depend on an application must wait, in words that follow its name.
// The result is zero if it is ready. A source that cannot be reached leaves it ready at its last revision.
func NotReady(f Facts, r ReadinessFacts) Wait {
	state := f.State
	applied := state.Complete && state.AppliedRevision.ID == state.TargetRevision.ID
	switch {
	case f.Removal != nil:
		return Wait{Reason: "is being deleted"}
	case !f.Loaded || f.Target == nil || f.Target.Incomplete || r.Broken:
		return Wait{Reason: "cannot be compared"}
	case r.Dependency.Reason != "":
		// The reason is left out, or it would grow with each application in a chain.
		return Wait{Reason: "waits for a dependency of its own", Pending: r.Dependency.Pending}
	case state.Failure.Count > 0 && !applied:
		return Wait{Reason: "has failed to sync"}
	case !applied && (f.Policy.Automated || !r.Synced):
		return Wait{Reason: "has not applied its newest revision", Pending: f.Running != nil}
	}
	return r.Object
}

// IsRolledOut reports whether an object needs no more waiting for under the rule api.WhenRolledOut.
func IsRolledOut(app *api.App, key model.ResourceKey, live model.Observed) bool {
	if app.HealthRuleFor(key.Group, key.Kind) != nil {
		return live.Health == model.Healthy
	}
	// An address may depend on a load balancer that only a later application installs.
	awaitsAddress := key.Kind == "Ingress" || key.Kind == "Service" && key.Group == ""
	switch live.Health {
	case model.Healthy, model.Suspended:
		return true
	case model.Progressing:
		return awaitsAddress || live.HealthMayLast || live.IgnoreHealth
	}
	return live.IgnoreHealth
}

// IsInstalled reports whether the next sync of a Helm release is an upgrade. hasUnowned is set if the cluster has
// objects of the release that are not in the inventory, as after another tool has installed it.
func IsInstalled(state model.AppState, hasUnowned bool) bool {
	return state.Installed || state.Complete || state.Attempts == 0 && hasUnowned
}

// RunsHook reports whether a stage of a sync or a removal runs a hook. release may be nil.
func RunsHook(release *api.ReleaseHooks, installed bool, hook *manifest.Hook, stage model.Stage) bool {
	switch {
	case release == nil:
		return true
	case stage == model.PreDelete || stage == model.PostDelete:
		return !release.SkipUninstall
	case installed:
		return (!release.SkipUpgrade || hook.IsTest) && hook.RunsAt("upgrade", stage)
	}
	return (!release.SkipInstall || hook.IsTest) && hook.RunsAt("install", stage)
}
