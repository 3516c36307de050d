package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// DryRunFailure is a dry run, before a sync, that the server did not accept.
type DryRunFailure struct {
	Key model.ResourceKey
	// Rejected is set if the server refused the object. Otherwise it lacks the kind, or could not be asked.
	Rejected bool
	// These describe a rejection, as in cluster.Rejection.
	Transient, Malformed, Clashes, LacksNamespace, FromWebhook bool

	// Staged is set if the sync has hooks or several waves, and InLaterWave if one of those comes before the object.
	Staged, InLaterWave bool
	// Prunes is set if the sync deletes anything, and CreatesNamespace if it creates the object's namespace.
	Prunes, CreatesNamespace bool
	// Redefined is set if the sync writes the CustomResourceDefinition of the
	// object's kind, and AdmissionChanges if ChangesAdmission is true of the object's step.
	Redefined, AdmissionChanges bool
}

// PreflightAction is what a sync does about a failed dry run.
type PreflightAction int

// The actions.
const (
	// Proceed holds nothing back, since the apply may pass when its turn comes.
	Proceed PreflightAction = iota
	// WaitForPrunes has the apply wait until what is pruned before it has gone.
	WaitForPrunes
	// HoldPrunes skips the prunes, since the apply is bound to fail.
	HoldPrunes
	// Abort keeps the whole sync from beginning.
	Abort
)

// PreflightActionFor judges a failed dry run. It holds nothing back that the real sync could get through.
func PreflightActionFor(f DryRunFailure) PreflightAction {
	// An operator or a Job in an earlier wave may upgrade a definition that git does not have.
	schemaMayChange := f.Redefined || f.InLaterWave && isCustomGroup(f.Key.Group)
	switch {
	case !f.Rejected && f.Staged:
		return Abort
	case !f.Rejected:
		return HoldPrunes
	case f.Clashes && f.Prunes:
		return WaitForPrunes
	case schemaMayChange:
		return Proceed
	case f.Malformed && f.Staged:
		return Abort
	case f.Malformed:
		return HoldPrunes
	case f.AdmissionChanges || f.LacksNamespace && f.CreatesNamespace:
		return Proceed
	case f.InLaterWave && (f.Transient || f.Clashes):
		// An earlier wave may bring or free what the object needs, and a webhook may be there by then.
		return Proceed
	}
	return HoldPrunes
}

// isCustomGroup errs on the side of yes, since some groups under k8s.io come from definitions.
func isCustomGroup(group string) bool {
	builtIn := []string{"networking.k8s.io", "rbac.authorization.k8s.io", "storage.k8s.io", "scheduling.k8s.io"}
	return strings.Contains(group, ".") && !slices.Contains(builtIn, group)
}

// ChangesAdmission reports whether another step, which comes no later than a rejected one, may lift its rejection.
func ChangesAdmission(steps []model.Step, rejected model.Step, f DryRunFailure) bool {
	return slices.ContainsFunc(steps, func(other model.Step) bool {
		isLater := cmp.Or(positionOf(other).compare(positionOf(rejected)), tier(other)-tier(rejected)) > 0
		isOther := other.ResourceKey != rejected.ResourceKey && other.Action != model.Adopt
		return isOther && !isLater && !f.LacksNamespace && mayLift(other, f)
	})
}

// mayLift reports whether a step writes or prunes an object that can have a say in a rejection.
func mayLift(step model.Step, f DryRunFailure) bool {
	isPod := f.Key.Group == "" && f.Key.Kind == "Pod"
	isClaim := f.Key.Group == "" && f.Key.Kind == "PersistentVolumeClaim"
	inScope := step.Namespace == "" || step.Namespace == f.Key.Namespace
	// The server's own admission and authorization forbid an object, and do not call it invalid.
	forbiddenByServer := f.Transient && !f.FromWebhook
	// A new restriction lifts nothing.
	mayLoosen := step.Action != model.Create

	switch step.Group {
	case "admissionregistration.k8s.io":
		return strings.HasPrefix(step.Kind, "Mutating") || f.FromWebhook && mayLoosen
	case "rbac.authorization.k8s.io":
		return inScope && forbiddenByServer
	case "scheduling.k8s.io", "node.k8s.io":
		// A pod is refused while its PriorityClass or RuntimeClass is missing.
		return isPod && forbiddenByServer
	case "":
		switch step.Kind {
		case "Namespace":
			// Its labels choose the pod security level, and the webhooks that apply.
			return step.Name == f.Key.Namespace && mayLoosen && (f.Transient || f.FromWebhook)
		case "ResourceQuota":
			return inScope && mayLoosen && forbiddenByServer
		case "LimitRange":
			return inScope && (isPod || isClaim)
		case "ServiceAccount":
			return inScope && isPod && forbiddenByServer
		}
	}
	return false
}
