package plan

import (
	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// RejectionFacts describes a live object whose apply the server has refused.
type RejectionFacts struct {
	Key       model.ResourceKey
	Transient bool
	// Clearable is set if the server would accept the apply once reckon had removed fields that it may take.
	Clearable bool
	// Immutable is set if the server refuses the desired object even in place of all that the live one has.
	Immutable bool
	// Creatable asks whether the object could surely be created again.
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
func RemedyFor(r RejectionFacts) Remedy {
	switch {
	case r.Clearable:
		return ClearFields
	case r.Immutable && !r.Transient && r.Force && MayRecreate(r.Key, r.Prune) && r.Creatable():
		return Recreate
	}
	return NoRemedy
}
