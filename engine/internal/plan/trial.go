package plan

import (
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// FailedTrial is a dry run, before a sync, that the server did not accept.
type FailedTrial struct {
	Key model.ResourceKey
	// Rejected is set if the server refused the object. Otherwise it lacks the kind, or could not be asked.
	Rejected bool
	// These describe a rejection, as in cluster.Rejection.
	Transient, Malformed, Clashes, LacksNamespace bool

	// Staged is set if the sync has hooks or several waves, and InLaterWave if one of those comes before the object.
	Staged, InLaterWave bool
	// Redefined is set if the sync writes the CustomResourceDefinition of the
	// object's kind, and AdmissionChanges if it changes what the server admits.
	Redefined, AdmissionChanges bool
}

// Outlook is what a failed dry run says about the sync.
type Outlook int

// The outlooks.
const (
	// MayPass holds nothing back.
	MayPass Outlook = iota
	// PassesAfterPrunes has the apply wait until what is pruned before it has gone.
	PassesAfterPrunes
	// WillFail holds the prunes back, and MustNotBegin the whole sync.
	WillFail
	MustNotBegin
)

// OutlookOf judges a failed dry run. It holds nothing back that the real sync could get through.
func OutlookOf(t FailedTrial) Outlook {
	// An operator or a Job in an earlier wave may upgrade a definition that git does not have.
	schemaMayChange := t.Redefined || t.InLaterWave && isCustomGroup(t.Key.Group)
	switch {
	case !t.Rejected && t.Staged:
		return MustNotBegin
	case !t.Rejected:
		return WillFail
	case t.Clashes:
		return PassesAfterPrunes
	case schemaMayChange:
		return MayPass
	case t.Malformed && t.Staged:
		return MustNotBegin
	case t.Malformed:
		return WillFail
	case t.AdmissionChanges || t.LacksNamespace:
		return MayPass
	case t.Transient && t.Staged:
		// An earlier wave may bring what it lacks, and a webhook may be there by then.
		return MayPass
	}
	return WillFail
}

// isCustomGroup errs on the side of yes, since some groups under k8s.io come from definitions.
func isCustomGroup(group string) bool {
	builtIn := []string{"networking.k8s.io", "rbac.authorization.k8s.io", "storage.k8s.io", "scheduling.k8s.io"}
	return strings.Contains(group, ".") && !slices.Contains(builtIn, group)
}

// GovernsAdmission reports whether an object has a say in which others the server admits.
// Namespaces and permissions count only for an object that was forbidden, and not found invalid.
func GovernsAdmission(key model.ResourceKey, forbidden bool) bool {
	switch {
	case key.Group == "admissionregistration.k8s.io":
		return true
	case key.Group == "" && (key.Kind == "ResourceQuota" || key.Kind == "LimitRange"):
		return true
	}
	return forbidden && (key.Group == "rbac.authorization.k8s.io" || key.Group == "" && key.Kind == "Namespace")
}

// Rejected is a live object whose apply the server has refused.
type Rejected struct {
	Key       model.ResourceKey
	Transient bool
	// Replaceable is set if the server would accept the desired object in place of all that the live one has.
	Replaceable bool
	// Creatable asks whether it would accept the desired object as a new one.
	Creatable func() bool
	// Force and Prune are the object's sync options.
	Force bool
	Prune api.Guard
}

// Remedy is what gets an object past a rejection.
type Remedy int

// The remedies.
const (
	NoRemedy Remedy = iota
	ClearFields
	Recreate
)

// RemedyFor goes by how the server behaves, and not by its words. If it accepts an object as a new
// one and in no way as a change, then a field cannot change. A mistake in git is no reason to delete anything.
func RemedyFor(r Rejected) Remedy {
	switch {
	case r.Replaceable:
		return ClearFields
	case !r.Transient && r.Force && MayRecreate(r.Key, r.Prune) && r.Creatable():
		return Recreate
	}
	return NoRemedy
}
