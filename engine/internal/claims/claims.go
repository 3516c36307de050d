// Package claims knows which application wants which object, as of which revision.
//
// Every application and set publishes a claim each time that it loads. Before one of them
// prunes, Gather brings the claims of the others up to the same commit, children that the
// commit creates included. That is the proof that an object has been dropped and not moved.
//
// This package finds out who wants an object, or may. What follows from that is decided in plan.
package claims

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Cluster identifies a target. Two targets may lead to one cluster, and then have one UID.
type Cluster interface {
	Name() string
	UID() string
}

// Claimant is an application or a set, under one definition. It is never changed, only replaced.
type Claimant struct {
	ID string
	// Parent made it, and Digest identifies the definition that Parent gave it. Both are empty for one from conf.d.
	Parent, Digest string
	Sources        []api.SourceRef
	// Cluster is nil for one that could run anywhere.
	Cluster   Cluster
	Automated bool
	// Removed is set once its parent has pruned it, after which it wants nothing.
	Removed bool

	// Ask loads it, with listings begun at or after a time. That does not make it sync.
	Ask func(ctx context.Context, asked time.Time) Claim
	// Poll has it load and sync as at its next poll, if it is on a schedule. It may be nil, and must not block.
	Poll func()
	// Guess says what it may want while Ask fails.
	Guess func(ctx context.Context, change desired.Change) desired.Guess
}

// Claim is what a claimant wants, or why it cannot say.
type Claim struct {
	AskedAt time.Time
	// Sequence orders the claims of one claimant.
	Sequence int64
	// Revisions holds the revision of each ref that it follows, by SourceRef.Follows.
	Revisions map[string]string
	// Volatile is set if the claim rests on more than Revisions.
	Volatile bool
	// Manifests is nil for a set.
	Manifests *desired.Manifests
	Children  []Child
	Err       error
}

// Child is an application or a set that a claimant wants to exist.
type Child struct {
	ID, Digest string
	// Preview returns it as a claimant, for as long as it does not exist with this definition.
	// The result is nil if the definition has no usable name.
	Preview func() (*Claimant, error)
}

// entry is a claimant with what it has said.
type entry struct {
	claimant *Claimant
	// claim is the last without an error. It is current if it was made under this definition.
	claim   Claim
	current bool
	// failed is set while the last answer, which was asked for at failedAt, is an error.
	failed   bool
	failedAt time.Time
	sequence int64
	// preview is set for a child that does not exist yet.
	preview bool
}

// take notes an answer, and reports whether it says anything new.
func (e *entry) take(claim Claim) (changed bool) {
	if claim.Sequence < e.sequence {
		return false
	}
	e.sequence = claim.Sequence
	changed = e.failed != (claim.Err != nil)
	e.failed = claim.Err != nil
	if e.failed {
		e.failedAt = later(e.failedAt, claim.AskedAt)
		return changed
	}

	changed = changed || !e.current || !sameWants(e.claim, claim)
	if e.current {
		// A later load never sees an earlier listing.
		claim.AskedAt = later(e.claim.AskedAt, claim.AskedAt)
	}
	e.claim, e.current = claim, true
	return changed
}

func sameWants(a, b Claim) bool {
	bothRendered := a.Manifests != nil && b.Manifests != nil
	sameRender := a.Manifests == b.Manifests || bothRendered && a.Manifests.ID == b.Manifests.ID
	sameChildren := slices.EqualFunc(a.Children, b.Children, func(x, y Child) bool { return x.Digest == y.Digest })
	return sameRender && sameChildren && maps.Equal(a.Revisions, b.Revisions)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// claimOn is the entry's interest in an object of the asker's.
func (e entry) claimOn(asker *Claimant, key model.ResourceKey) plan.Claim {
	c := e.claimant
	switch {
	case c.Removed || !meansSameObject(c, asker, key) || !e.claim.Manifests.Wants(key):
		return plan.Claim{}
	case e.preview:
		return plan.Claim{App: c.ID, Kind: plan.Expected, Parent: c.Parent}
	case c.Automated && c.ID != asker.ID:
		return plan.Claim{App: c.ID, Kind: plan.HandOver}
	}
	return plan.Claim{App: c.ID, Kind: plan.Wanted}
}

// meansSameObject reports whether a key means the same object to two claimants.
func meansSameObject(a, b *Claimant, key model.ResourceKey) bool {
	return key.IsChild() || sameCluster(a, b)
}

func sameCluster(a, b *Claimant) bool {
	if a.Cluster == nil || b.Cluster == nil {
		return true
	}
	return a.Cluster.Name() == b.Cluster.Name() || a.Cluster.UID() != "" && a.Cluster.UID() == b.Cluster.UID()
}
