package plan

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestTheRemedyForARejection(t *testing.T) {
	tests := map[string]struct {
		change func(*RejectionFacts)
		want   Remedy
	}{
		"a field that cannot change":     {func(*RejectionFacts) {}, Recreate},
		"only with Force":                {func(r *RejectionFacts) { r.Force = false }, NoRemedy},
		"not for a mistake in git":       {func(r *RejectionFacts) { r.Creatable = never }, NoRemedy},
		"nor for a webhook that is down": {func(r *RejectionFacts) { r.Transient = true }, NoRemedy},
		"nor for a protected kind":       {func(r *RejectionFacts) { r.Key = key("Namespace", "x") }, NoRemedy},
		"nor for a controller's field":   {func(r *RejectionFacts) { r.Immutable = false }, NoRemedy},
		"leftovers are cleared":          {func(r *RejectionFacts) { r.Clearable = true }, ClearFields},
	}
	for name, tt := range tests {
		facts := RejectionFacts{Immutable: true, Force: true, Creatable: func() bool { return true }}
		tt.change(&facts)
		check.Equal(t, name, RemedyFor(facts), tt.want)
	}
}

func never() bool { return false }
