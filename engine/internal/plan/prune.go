package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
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

// Proof is how far the other applications have said what they want.
type Proof struct {
	// Pending is set until all who could want an extra object have answered. The claims are incomplete until then.
	Pending bool
	// Grace is how much longer a new revision may wait for that.
	Grace time.Duration
}

// AwaitsProof reports whether the other applications are being asked, and still have time to answer.
func (f Facts) AwaitsProof() bool { return f.Proof.Pending && f.Proof.Grace > 0 }

// NeedsProof reports whether automation depends on what the other applications want:
// it has an object to prune, or wants one that another application holds.
func NeedsProof(f Facts) bool {
	switch {
	case !f.Active || f.Target == nil:
		return false
	case f.Removal != nil:
		return len(f.Target.Extras) > 0
	case !f.Policy.Automated || !f.Loaded || f.State.LoadError != "" || f.State.RolledBack():
		return false
	}
	return f.Target.contested() || f.Policy.Prune && len(PruneCandidates(f, f.Target, f.approval())) > 0
}

// contested reports whether a wanted object is being left to another application, as Object.Contested describes.
func (c *Comparison) contested() bool {
	return slices.ContainsFunc(c.Objects, func(o Object) bool { return o.Contested && !o.Unknown })
}

// automatedPrunes lists what an automated sync of the target revision may delete.
func automatedPrunes(f Facts) []Extra {
	// An error is never absence, and a prune needs proof.
	sure := f.mayFollowTarget() && !f.isRefused() && !f.Target.Incomplete && !f.Proof.Pending
	if !f.Policy.Prune || !sure || HeldPrune(f) > 0 {
		return nil
	}
	return Prunable(f, f.Target, f.approval())
}

// approval is the consent that an approval on the application gives to the prunes that were waiting by then.
func (f Facts) approval() Consent {
	since := f.State.PruneSince
	if isPlausible(since) && !f.DeletionApprovedAt.Before(since.Std().Truncate(time.Second)) {
		return Asked
	}
	return Unattended
}

// isPlausible is false for a time that is unset, or was read from a clock that had not been set since the boot.
func isPlausible(t model.Time) bool { return t != 0 && t.Std().Year() >= 2026 }

// PruneCandidates lists the extra objects that only a claim of another application could keep.
func PruneCandidates(f Facts, c *Comparison, consent Consent) []Extra {
	return slices.DeleteFunc(slices.Clone(c.Extras), func(e Extra) bool {
		e.Claim = Claim{}
		return e.Unavailable || KeepReason(f, e, consent) != ""
	})
}

// Prunable lists the extra objects that nothing keeps.
func Prunable(f Facts, c *Comparison, consent Consent) []Extra {
	isClaimed := func(e Extra) bool { return e.Claim.KeepReason(consent) != "" }
	return slices.DeleteFunc(PruneCandidates(f, c, consent), isClaimed)
}

// WaitingPrunes lists the objects that automation would prune, if it were sure that no other application
// wants them. One that an automated application is about to take over is not waiting for anything.
func WaitingPrunes(f Facts) []Extra {
	if !NeedsProof(f) || !f.Policy.Prune || f.Suspended || f.Removal != nil || f.AwaitsProof() {
		return nil
	}
	return slices.DeleteFunc(PruneCandidates(f, f.Target, f.approval()), func(e Extra) bool {
		return e.Claim.Kind == HandOver || e.Claim.Kind == Unclaimed && !f.Proof.Pending
	})
}

// KeepReason says why an extra object must stay, or returns "".
func KeepReason(f Facts, e Extra, consent Consent) string {
	if e.Forbidden != "" {
		return "kept, since " + e.Forbidden
	}
	guarded := guardReason(e.Key, e.Prune, f.Policy.Options.Prune, consent)
	marked := keepPolicyReason(e.KeepPolicy, e.Prune, consent)
	if reason := cmp.Or(e.Claim.KeepReason(consent), guarded, marked); reason != "" {
		return reason
	}
	if consent == Unattended && slices.Contains(f.State.Retained, e.Key) {
		return "kept, since it left the render though neither the source nor the configuration changed; " +
			"it goes with their next change, or with 'reckon sync --prune'"
	}
	return ""
}

// protected are the kinds whose deletion takes data or other objects with it.
var protected = []model.ResourceKey{
	{Kind: "Namespace"}, {Kind: "PersistentVolume"}, {Kind: "PersistentVolumeClaim"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
}

func isProtected(key model.ResourceKey) bool {
	return slices.Contains(protected, model.ResourceKey{Group: key.Group, Kind: key.Kind})
}

// guardReason says why an object's kind or its Prune option forbids its deletion, or
// returns "". The object's own option wins over the application's.
func guardReason(key model.ResourceKey, own, application api.Guard, consent Consent) string {
	switch guard := cmp.Or(own, application); {
	case refuses(guard):
		return "kept, since it has the sync option Prune=" + string(guard)
	case isProtected(key) && own != api.Allow && consent < Forced:
		return "kept, since its kind is protected; delete it with 'reckon sync --prune --force', or mark it Prune=true"
	case guard == api.Confirm && consent < Asked:
		return "kept until 'reckon sync --prune' confirms it"
	}
	return ""
}

// keepPolicyReason says why another tool's mark forbids an object's prune, or returns "".
// Like a protected kind, it yields only to force and to the object's own Prune=true.
func keepPolicyReason(policy string, own api.Guard, consent Consent) string {
	if policy == "" || own == api.Allow || consent == Forced {
		return ""
	}
	return "kept, since it has " + policy + "; delete it with 'reckon sync --prune --force', or mark it Prune=true"
}

// MayRecreate reports whether an object may be deleted in order to be made again.
func MayRecreate(key model.ResourceKey, own api.Guard) bool {
	return guardReason(key, own, "", Asked) == ""
}

// refuses takes a mistyped value for false, since a deletion cannot be undone.
func refuses(guard api.Guard) bool { return guard != "" && guard != api.Allow && guard != api.Confirm }

// largePrune is the size from which a prune of more than half is held.
const largePrune = 5

// TooLarge reports whether pruning some objects is too large a step to take unattended.
// The application had a number of them before, and git now wants another.
func TooLarge(pruned, had, wanted int) bool {
	// Renaming the only object passes: a generated ConfigMap gets a new name with each change.
	all := pruned >= had && (pruned > 1 || wanted == 0)
	return pruned > 0 && (all || pruned >= largePrune && 2*pruned > had)
}

// HeldPrune is the number of objects whose automated prune waits for an operator.
func HeldPrune(f Facts) int {
	if !f.Policy.Automated || !f.Policy.Prune || f.Policy.AllowEmpty || f.State.RolledBack() {
		return 0
	}
	_, wanted := f.Target.size()
	waiting := weigh(Prunable(f, f.Target, f.approval()))
	if TooLarge(waiting, f.State.PruneBase, wanted) {
		return waiting
	}
	return 0
}

func weigh(extras []Extra) (total int) {
	for _, e := range extras {
		total += e.Weight
	}
	return total
}

// size weighs the desired objects that the application has already, and counts them all.
func (c *Comparison) size() (owned, wanted int) {
	for _, o := range c.Objects {
		if o.Weight > 0 {
			wanted++
		}
		if o.Owned {
			owned += o.Weight
		}
	}
	return owned, wanted
}

// RetainedPrunes lists the objects that automation would prune, had the source taken them away.
func RetainedPrunes(f Facts) []Extra {
	if !f.Policy.Automated || !f.Policy.Prune {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Target.Extras), func(e Extra) bool {
		return !slices.Contains(f.State.Retained, e.Key)
	})
}

// SetPrune is what an ApplicationSet's removal of the children that it no longer generates rests on.
type SetPrune struct {
	// Extra weighs those children, and Existing all that the set had before this reconcile.
	Extra, Existing int
	// Wanted counts the children that are generated now.
	Wanted int
	// Base is what Existing was when the removal was first held, or zero.
	Base     int
	Approved bool
}

// Held returns the base to remember while the removal waits for an operator, or zero if it may go ahead.
func (p SetPrune) Held() (base int) {
	base = cmp.Or(p.Base, p.Existing)
	if p.Approved || !TooLarge(p.Extra, base, p.Wanted) {
		return 0
	}
	return base
}
