package plan

import (
	"cmp"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// Claim is another application's interest in an object.
type Claim struct {
	App  string
	Kind ClaimKind
	// Parent is set for an Expected claim.
	Parent string
}

// ClaimKind says how sure it is that an application will take an object over. A greater one is surer.
type ClaimKind int

// The kinds of claim.
const (
	Unclaimed ClaimKind = iota
	// Possible is that of an application that cannot be loaded, and whose changed files may hold the object.
	Possible
	// Wanted is that of an application that is synced by hand.
	Wanted
	// Expected is that of a child that its parent has yet to create or change.
	Expected
	// HandOver is that of an automated application, which takes the object over at its next sync.
	HandOver
)

// Stronger returns the surer of two claims, and of two equals the first by name.
func (c Claim) Stronger(other Claim) Claim {
	if other.Kind > c.Kind || other.Kind == c.Kind && other.App < c.App {
		return other
	}
	return c
}

// KeepReason says why the claim stops a deletion, or returns "".
func (c Claim) KeepReason(consent Consent) string {
	const force = ", or run 'reckon sync --prune --force'"
	switch {
	case c.Kind == HandOver:
		return "handed over to the application " + c.App
	case c.Kind == Unclaimed || consent == Forced:
		return ""
	case c.Kind == Possible:
		return "kept, since it may have moved to the application " + c.App +
			", which cannot be loaded; mend that" + force
	case c.Kind == Expected:
		return "kept, since it is moving to the application " + c.App + "; sync its parent " + c.Parent + force
	}
	return "kept, since the application " + c.App + " wants it; sync that one" + force
}

// Owns reports whether a live object is the one that an inventory entry means, and is still the
// application's to delete. takingOver is set if the application has yet to put its own marks on it.
func Owns(app string, entry model.InventoryEntry, live model.Observed, takingOver bool) bool {
	switch {
	case !live.Exists() || live.HasOwner:
		return false
	case live.MarkedFor == "":
		return entry.UID == live.UID
	}
	// An entry has no UID if reckon was cut off while writing, or could not read the object. The marks then decide:
	// they must be the application's own or, while it takes over, those of another application of this installation.
	// An entry from a backup may be for an object that has since been handed over.
	return (live.MarkedFor == app || takingOver) && (entry.UID == live.UID || entry.UID == "")
}

// Deletion is a live object in the moment before it is deleted.
type Deletion struct {
	Key model.ResourceKey
	// Owned is what Owns says of it now.
	Owned bool
	Claim Claim
	// WantedAgain is set if the application's own newest revision has the object, though the sync's has not.
	WantedAgain bool
	// Own holds the object's own sync options, and Application those of the application.
	Own, Application api.SyncOptions
	// KeepPolicy is its mark, if any, that tells Helm or Flux never to delete it.
	KeepPolicy string
	Consent    Consent
	// Removal is set when the application itself is going, and Moved when it has gone to another target.
	Removal, Moved bool
	Rollback       bool
}

// KeepReasonAtDeletion checks every guard again. It says why the object must stay after all, or returns "".
func KeepReasonAtDeletion(d Deletion) string {
	pruneGuard := cmp.Or(
		guardReason(d.Key, d.Own.Prune, d.Application.Prune, d.Consent),
		keepPolicyReason(d.KeepPolicy, d.Own.Prune, d.Consent),
	)
	switch {
	case !d.Owned:
		return "kept, since it is no longer the object that reckon made"
	case d.Claim.KeepReason(d.Consent) != "":
		return d.Claim.KeepReason(d.Consent)
	case d.Moved:
		// A move is a prune as much as a removal, so either guard holds.
		return cmp.Or(keepOnRemoval(d), pruneGuard)
	case d.Removal:
		return keepOnRemoval(d)
	case d.WantedAgain && !d.Rollback:
		return "kept, since a newer revision has it again"
	}
	return pruneGuard
}

// keepOnRemoval says why an object must outlive its application, or returns "".
func keepOnRemoval(d Deletion) string {
	switch guard := cmp.Or(d.Own.Delete, d.Application.Delete); {
	case refuses(guard):
		return "kept, since it has the sync option Delete=" + string(guard)
	case guard == api.Confirm && d.Consent < Asked:
		return "kept, since it has the sync option Delete=confirm; delete it with 'reckon app remove --cascade --force'"
	case d.KeepPolicy != "":
		return "kept, since it has " + d.KeepPolicy
	case isProtected(d.Key) && d.Own.Prune != api.Allow:
		return "kept, since its kind is protected; delete it with kubectl if it is not needed"
	}
	return ""
}
