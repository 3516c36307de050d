package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestTooLarge(t *testing.T) {
	tests := map[string]struct {
		pruned, had, wanted int
		want                bool
	}{
		"the only object":            {1, 1, 0, true},
		"the only object, renamed":   {1, 1, 1, false},
		"all, replaced by others":    {2, 2, 2, true},
		"most, but under five":       {4, 5, 1, false},
		"five that are over half":    {5, 9, 4, true},
		"five that are exactly half": {5, 10, 5, false},
		"five renamed":               {5, 5, 5, true},
		"nothing":                    {0, 0, 0, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, TooLarge(tt.pruned, tt.had, tt.wanted), tt.want)
	}
}

func TestALargePruneStaysHeldWhateverIsAddedLater(t *testing.T) {
	f := factsOf()
	for i := range 5 {
		leftover(Extra{Key: key("ConfigMap", fmt.Sprint("old", i)), Weight: 1})(&f)
	}
	f.State = UpdateState(f)
	check.Equal(t, "objects held", HeldPrune(f), 5)
	check.Equal(t, "decision", describe(Decide(f)), "")

	for i := range 20 {
		has(Object{Key: key("ConfigMap", fmt.Sprint("new", i)), Owned: true, Adopted: true, Weight: 1})(&f)
	}
	f.State = UpdateState(f)
	check.Equal(t, "objects held after the additions", HeldPrune(f), 5)

	f.Policy.AllowEmpty = true
	check.Equal(t, "objects held with allowEmpty", HeldPrune(f), 0)
}

func TestAnApprovalIsForThePrunesThatWereWaiting(t *testing.T) {
	tests := map[string]struct {
		approvedAt time.Time
		want       string
	}{
		"before they waited": {now.Add(-time.Minute), ""},
		"since":              {now.Add(time.Minute), "auto prune:old"},
	}
	for name, tt := range tests {
		f := factsOf(leftover(Extra{Key: old.Key, Weight: 1, Prune: api.Confirm}))
		f.State = UpdateState(f)
		f.DeletionApprovedAt = tt.approvedAt
		check.Equal(t, name, describe(Decide(f)), tt.want)
	}
}

func TestABootIn1970DoesNotRenewAnOldApproval(t *testing.T) {
	f := factsOf(leftover(Extra{Key: old.Key, Weight: 1, Prune: api.Confirm}))
	f.DeletionApprovedAt = now.Add(-time.Hour)
	for _, clock := range []time.Time{time.Unix(30, 0), now} {
		f.Now = clock
		f.State = UpdateState(f)
		check.Equal(t, fmt.Sprint("decision in ", clock.Year()), describe(Decide(f)), "")
	}
}

func TestASetsLargeRemovalStaysHeldUntilItIsApproved(t *testing.T) {
	tests := map[string]struct {
		prune SetPrune
		want  int
	}{
		"a small one goes ahead":        {SetPrune{Extra: 4, Existing: 20, Wanted: 3}, 0},
		"a large one is held":           {SetPrune{Extra: 15, Existing: 20, Wanted: 1}, 20},
		"new children do not lift it":   {SetPrune{Extra: 15, Existing: 90, Wanted: 9, Base: 20}, 20},
		"an operator's approval does":   {SetPrune{Extra: 15, Existing: 20, Base: 20, Approved: true}, 0},
		"as does the children's return": {SetPrune{Existing: 20, Wanted: 4, Base: 20}, 0},
	}
	for name, tt := range tests {
		check.Equal(t, name, tt.prune.Held(), tt.want)
	}
}

func TestKeep(t *testing.T) {
	tests := map[string]struct {
		kind             string
		own, application api.Guard
		consent          Consent
		kept             bool
	}{
		"an ordinary object goes":                     {"ConfigMap", "", "", Unattended, false},
		"Prune=false beats force":                     {"ConfigMap", "false", "", Forced, true},
		"a mistyped value is false":                   {"ConfigMap", "flase", "", Forced, true},
		"the object's option beats the application's": {"ConfigMap", "true", "false", Unattended, false},
		"confirm waits for an operator":               {"ConfigMap", "", "confirm", Unattended, true},
		"confirm yields to one":                       {"ConfigMap", "confirm", "", Asked, false},
		"a namespace needs force":                     {"Namespace", "", "", Asked, true},
		"or its own mark":                             {"Namespace", "true", "", Unattended, false},
		"but not the application's":                   {"PersistentVolume", "", "true", Asked, true},
		"a volume claim yields to force":              {"PersistentVolumeClaim", "", "", Forced, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, guardReason(key(tt.kind, "x"), tt.own, tt.application, tt.consent) != "", tt.kept)
	}
}

func TestAnotherToolsKeepPolicyYieldsOnlyToForceOrPruneTrue(t *testing.T) {
	tests := map[string]struct {
		own     api.Guard
		consent Consent
		kept    bool
	}{
		"automation":           {"", Unattended, true},
		"sync --prune":         {"", Asked, true},
		"sync --prune --force": {"", Forced, false},
		"Prune=true":           {api.Allow, Unattended, false},
	}
	for name, tt := range tests {
		extra := Extra{Key: old.Key, Prune: tt.own, KeepPolicy: "keep"}
		check.Equal(t, name+", in the plan", KeepReason(factsOf(), extra, tt.consent) != "", tt.kept)
		deletion := Deletion{Owned: true, Own: api.SyncOptions{Prune: tt.own}, KeepPolicy: "keep", Consent: tt.consent}
		check.Equal(t, name+", at the deletion", KeepReasonAtDeletion(deletion) != "", tt.kept)
	}
}

func TestWhoNeedsProofAndWhatWaitsForIt(t *testing.T) {
	contested := Object{Key: key("ConfigMap", "contested"), Contested: true}
	guarded := Extra{Key: old.Key, Prune: "false"}
	tests := map[string]struct {
		facts      Facts
		needsProof bool
		waiting    int
	}{
		"nothing to prune":                      {factsOf(), false, 0},
		"a prune":                               {factsOf(leftover(old)), true, 0},
		"a prune that would not happen anyway":  {factsOf(leftover(guarded)), false, 0},
		"an application that does not prune":    {factsOf(noPrune, leftover(old)), false, 0},
		"an object that another still holds":    {factsOf(noPrune, has(contested)), true, 0},
		"the others have a moment to answer":    {factsOf(leftover(old), asking(time.Second)), true, 0},
		"and then the prune is said to wait":    {factsOf(leftover(old), asking(0)), true, 1},
		"as it does for a broken application":   {factsOf(claimed(Possible)), true, 1},
		"but not for one about to take it over": {factsOf(claimed(HandOver)), true, 0},
	}
	for name, tt := range tests {
		check.Equal(t, name+": needs proof", NeedsProof(tt.facts), tt.needsProof)
		check.Equal(t, name+": waiting", len(WaitingPrunes(tt.facts)), tt.waiting)
	}
}

func TestOwns(t *testing.T) {
	tests := map[string]struct {
		entryUID string
		live     model.Observed
		want     bool
	}{
		"the object that it wrote":                {"1", observed("1", "shop"), true},
		"the same with its marks taken off":       {"1", observed("1", ""), true},
		"one made again by someone else":          {"1", observed("2", "shop"), false},
		"one that another application has marked": {"1", observed("1", "till"), false},
		"one written just before a crash":         {"", observed("1", "shop"), true},
		"one that it never got to write":          {"", observed("1", ""), false},
		"one that has gone":                       {"1", model.Observed{}, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, Owns("shop", model.InventoryEntry{UID: tt.entryUID}, tt.live, false), tt.want)
	}

	adoptedByAController := observed("1", "shop")
	adoptedByAController.HasOwner = true
	entry := model.InventoryEntry{UID: "1"}
	check.Equal(t, "one with an owner", Owns("shop", entry, adoptedByAController, false), false)
	check.Equal(t, "one whose hand-over has failed", Owns("shop", entry, observed("1", "till"), true), true)
	unread := model.InventoryEntry{}
	check.Equal(t, "one that was unreadable then", Owns("shop", unread, observed("1", "till"), true), true)
	check.Equal(t, "one made again during a hand-over", Owns("shop", entry, observed("2", "till"), true), false)
	check.Equal(t, "an unmarked one of that name", Owns("shop", unread, observed("2", ""), true), false)
}

func observed(uid, markedFor string) (o model.Observed) {
	o.UID, o.MarkedFor = uid, markedFor
	return o
}

func TestKeepAtDeletion(t *testing.T) {
	noPrune, noDelete := api.SyncOptions{Prune: "false"}, api.SyncOptions{Delete: "false"}
	confirm := api.SyncOptions{Delete: api.Confirm}
	tests := map[string]struct {
		deletion Deletion
		kept     bool
	}{
		"an ordinary object goes":              {Deletion{}, false},
		"a claim made since the plan keeps it": {Deletion{Claim: Claim{Kind: Wanted}, Consent: Asked}, true},
		"force overrides that claim":           {Deletion{Claim: Claim{Kind: Wanted}, Consent: Forced}, false},
		"but never a hand-over":                {Deletion{Claim: Claim{Kind: HandOver}, Consent: Forced}, true},
		"so does a newer revision that has it": {Deletion{WantedAgain: true}, true},
		"which a rollback means to undo":       {Deletion{WantedAgain: true, Rollback: true}, false},
		"Delete=false does not guard a prune":  {Deletion{Own: noDelete}, false},
		"it guards a removal":                  {Deletion{Own: noDelete, Removal: true}, true},
		"Prune=false does not":                 {Deletion{Own: noPrune, Removal: true}, false},
		"either guards a move":                 {Deletion{Own: noPrune, Removal: true, Moved: true}, true},
		"Delete=confirm waits for an operator": {Deletion{Application: confirm, Removal: true}, true},
		"and yields to one": {
			Deletion{Application: confirm, Removal: true, Consent: Asked}, false,
		},
		"Helm's keep outlives its application": {Deletion{KeepPolicy: "keep", Removal: true}, true},
		"so does a protected kind, even by force": {
			Deletion{Key: key("Namespace", "x"), Removal: true, Consent: Forced}, true,
		},
	}
	for name, tt := range tests {
		tt.deletion.Owned = true
		check.Equal(t, name, KeepReasonAtDeletion(tt.deletion) != "", tt.kept)
	}
	check.Contains(t, KeepReasonAtDeletion(Deletion{Consent: Forced}), "no longer the object that reckon made")
}

func TestCleanupWaits(t *testing.T) {
	tests := map[string]struct {
		facts CleanupFacts
		waits bool
	}{
		"it goes once the application is healthy elsewhere": {CleanupFacts{Reachable: true, Settled: true}, false},
		"and not before":                      {CleanupFacts{Reachable: true}, true},
		"nor while the former target is away": {CleanupFacts{Settled: true}, true},
		"nor in a suspension": {
			CleanupFacts{Reachable: true, Settled: true, Suspended: true}, true,
		},
		"nor outside a window": {
			CleanupFacts{Reachable: true, Settled: true, WindowClosed: true}, true,
		},
		"an edited destination is no consent": {
			CleanupFacts{Reachable: true, Settled: true, NeedsConsent: true}, true,
		},
		"the removal of the application is consent": {
			CleanupFacts{Reachable: true, Removed: true, NeedsConsent: true}, false,
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, CleanupWaits(tt.facts) != "", tt.waits)
	}
}
