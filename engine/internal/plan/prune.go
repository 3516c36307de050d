package plan

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Consent is how far an operator has agreed to deletions.
type Consent int

// With no operator, with 'sync --prune', and with 'sync --prune --force'.
const (
	Unattended Consent = iota
	Asked
	Forced
)

// protected are the kinds whose deletion takes data or other objects with it.
var protected = []model.ResourceKey{
	{Kind: "Namespace"}, {Kind: "PersistentVolume"}, {Kind: "PersistentVolumeClaim"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
}

func isProtected(key model.ResourceKey) bool {
	return slices.Contains(protected, model.ResourceKey{Group: key.Group, Kind: key.Kind})
}

// Keep says why an object must not be deleted, or returns "". own is the value
// of the object's Prune option, which wins over the application's.
func Keep(key model.ResourceKey, own, application string, consent Consent) string {
	switch option := cmp.Or(own, application); {
	case refuses(option):
		return "kept, since it has the sync option Prune=" + option
	case isProtected(key) && own != "true" && consent < Forced:
		return "kept, since its kind is protected; delete it with 'reckon sync --prune --force', or mark it Prune=true"
	case option == "confirm" && consent < Asked:
		return "kept until 'reckon sync --prune' confirms it"
	}
	return ""
}

// refuses takes a mistyped value for false, since a deletion cannot be undone.
func refuses(option string) bool { return option != "" && option != "true" && option != "confirm" }

// Marks are what an object, or its application, says about deleting it.
type Marks struct {
	Prune, Delete string
	HelmKeep      bool
}

// KeepOnRemoval says why an object must outlive its application, or returns "".
func KeepOnRemoval(key model.ResourceKey, m Marks, consent Consent) string {
	switch {
	case refuses(m.Delete):
		return "kept, since it has the sync option Delete=" + m.Delete
	case m.Delete == "confirm" && consent < Asked:
		return "kept, since it has the sync option Delete=confirm; delete it with 'reckon app remove --cascade --force'"
	case m.HelmKeep:
		return "kept, since it has helm.sh/resource-policy: keep"
	case isProtected(key) && m.Prune != "true":
		return "kept, since its kind is protected; delete it with kubectl if it is not needed"
	}
	return ""
}

// largePrune is the size from which a prune of more than half is held.
const largePrune = 5

// Held reports whether pruning some objects is too large a step to take unattended.
// The application had a number of them before, and git now wants another.
func Held(pruned, had, wanted int) bool {
	// Renaming the only object passes: a generated ConfigMap gets a new name with each change.
	all := pruned >= had && (pruned > 1 || wanted == 0)
	return pruned > 0 && (all || pruned >= largePrune && 2*pruned > had)
}
