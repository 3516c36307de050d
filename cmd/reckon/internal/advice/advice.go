// Package advice picks the commands that are worth trying for an application that is not in order. It is pure.
package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// most is how many commands fit on a screen beside the rest of an explanation.
const most = 3

// For returns the commands to try, most promising first. at is the moment that is explained, or zero for now.
func For(e model.Explanation, at model.Time) []model.Advice {
	a := advisor{Explanation: e, list: []model.Advice{}}
	if at != 0 {
		a.forPast(at)
	} else {
		a.forPresent()
	}
	return a.list[:min(len(a.list), most)]
}

type advisor struct {
	model.Explanation
	list []model.Advice
}

// add takes a command in which APP stands for the application's name.
func (a *advisor) add(command, why string) {
	command = strings.ReplaceAll(command, "APP", a.Name)
	if !slices.ContainsFunc(a.list, func(known model.Advice) bool { return known.Command == command }) {
		a.list = append(a.list, model.Advice{Command: command, Why: why})
	}
}

// forPast offers only commands that read, since the trouble may be long over.
func (a *advisor) forPast(at model.Time) {
	moment := at.String()
	if a.Sync == model.OutOfSync {
		a.add("reckon diff APP --at "+moment, "shows how the cluster differed from git")
	}
	if a.LastChange != nil {
		a.add("reckon render APP --at "+moment, "shows what was deployed")
	}
	a.add("reckon history APP --since "+moment, "shows what happened next")
}

func (a *advisor) forPresent() {
	if a.ObservedAt == 0 {
		a.add("reckon refresh APP", "compares it for the first time")
	}
	for _, c := range a.Conditions {
		a.forCondition(c.Type)
	}
	if a.mayRollBack() {
		a.add("reckon rollback APP", "goes back to the last revision that was Healthy")
	}
	for _, cause := range a.Causes {
		if !cause.RolledBack {
			a.forCause(cause.Cause)
		}
	}
	for _, r := range a.Resources {
		a.forResource(r)
	}
}

// mayRollBack reports whether another revision was Healthy before the one that was applied last.
func (a *advisor) mayRollBack() bool {
	isDown := a.Health == model.Progressing || a.Health == model.Degraded
	hasCause := slices.ContainsFunc(a.Causes, func(c model.ExplainedCause) bool { return !c.RolledBack })
	if !isDown || !hasCause || a.LastHealthy == nil || a.LastChange == nil {
		return false
	}
	// If it was Healthy after its last change, then that change is not what is wrong.
	return a.LastHealthy.Revision != a.LastChange.Revision && !a.LastChange.Trigger.IsRollback() &&
		a.LastChange.Trigger != model.SelfHeal && !a.wasHealthyAfter(a.LastChange)
}

func (a *advisor) wasHealthyAfter(change *model.LastChange) bool {
	return change.FinishedAt != 0 && a.LastHealthy.At > change.FinishedAt
}

func (a *advisor) forCondition(kind model.ConditionType) {
	switch kind {
	case model.InvalidSpecError:
		a.add("reckon validate", "names the file and line of the mistake")
	case model.ComparisonError, model.NoValidTarget:
		a.add("reckon doctor", "checks the cluster, the repositories and the clock")
		a.add("reckon refresh APP", "tries again now")
	case model.TargetChanged:
		a.add("reckon targets accept "+a.Target, "accepts the new cluster, if that is the right one")
	case model.SyncSuspended:
		a.add("reckon resume APP", "lets automation go on")
	case model.Pinned:
		a.add("reckon resume APP", "applies the newest revision again, so commit the fix first")
	case model.AutoRolledBack:
		a.add("reckon diff APP", "shows what the newest revision would change")
	case model.RollbackHeld:
		a.add("reckon rollback APP", "goes back all the same")
	case model.PruneHeld:
		a.add("reckon diff APP", "lists what would be deleted")
		a.add("reckon sync APP --prune", "deletes it")
	case model.PruneWaiting:
		a.add("reckon status", "shows how the applications that it waits for are doing")
	case model.SyncError, model.SyncStuck, model.SyncWaiting, model.DeletionError:
		a.add("reckon syncs APP", "lists the attempts; --id shows one, object by object")
	case model.ImagesMissing:
		a.add("sudo reckon images", "lists the images that bundles have brought")
		a.add("reckon sync APP --without-images", "applies the revision all the same")
	case model.RegistryDown, model.RegistryOff:
		a.add("sudo reckon doctor", "checks the registry and the container runtime")
	case model.BundleRefused, model.ApplicationsLeftOut:
		a.add("reckon events", "lists the bundles that were imported or refused")
	case model.HealBackoff:
		a.add("reckon drift APP --diff", "shows who keeps changing what")
	}
}

func (a *advisor) forCause(cause model.Cause) {
	switch cause.Reason {
	case model.ReasonUnschedulable:
		a.add("kubectl describe nodes", "shows each node's taints, labels and free resources")
	case model.ReasonUnboundClaim:
		a.add("kubectl describe pvc -n "+cause.Namespace, "shows what each volume claim waits for")
	case model.ReasonUnexamined:
		a.add("kubectl auth can-i list events -n "+cause.Namespace, "checks a permission that reckon needs")
	default:
		a.describe(cause.ResourceKey)
	}
}

// holds are the conditions under which a plain sync would be refused, or would undo what was done on purpose.
var holds = []model.ConditionType{
	model.Pinned, model.SyncSuspended, model.SyncWindow, model.AutoRolledBack, model.ImagesMissing,
}

func (a *advisor) forResource(r model.Resource) {
	held := slices.ContainsFunc(a.Conditions, func(c model.Condition) bool {
		return slices.Contains(holds, c.Type)
	})
	switch {
	case r.Difference != model.NoDifference:
		a.add("reckon diff APP", "shows how the cluster differs from git")
		if r.Difference == model.Extra && !held {
			a.add("reckon sync APP --prune", "makes the cluster match, and deletes what has left git")
		} else if !held {
			a.add("reckon sync APP", "makes the cluster match")
		}
	case r.IsChild() && r.IsApplication():
		a.add("reckon explain "+r.Name, "explains the child application")
	case r.IsChild() && r.Kind == "ApplicationSet":
		a.add("reckon appsets "+r.Name, "shows the set's applications")
	case r.Group == "flagger.app" && r.Kind == "Canary":
		a.add("reckon canaries "+r.Name, "shows the canary's run step by step")
	case len(a.Causes) == 0:
		a.describe(r.ResourceKey)
	}
}

func (a *advisor) describe(key model.ResourceKey) {
	command := fmt.Sprintf("kubectl describe %s %s", strings.ToLower(key.Kind), Quote(key.Name))
	if key.Namespace != "" {
		command += " -n " + key.Namespace
	}
	a.list = append(a.list, model.Advice{Command: command, Why: "shows its state and its events"})
	a.list = slices.Compact(a.list)
}

// Quote makes a name from git safe to paste into a shell. Some kinds allow any character in a name.
func Quote(name string) string {
	isUnusual := func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789.-", r) }
	if !strings.ContainsFunc(name, isUnusual) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
