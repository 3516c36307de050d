package plan

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhatAFailedDryRunHoldsBack(t *testing.T) {
	valve := model.ResourceKey{Group: "plant.example.com", Kind: "Valve"}
	unknownField := func(key model.ResourceKey) FailedTrial {
		return FailedTrial{Key: key, Malformed: true, Staged: true, InLaterWave: true}
	}
	tests := map[string]struct {
		trial FailedTrial
		want  Outlook
	}{
		"an invalid object holds the prunes":   {FailedTrial{}, WillFail},
		"an unknown field holds a staged sync": {FailedTrial{Malformed: true, Staged: true}, MustNotBegin},
		"in any wave":                          {unknownField(key("ConfigMap", "a")), MustNotBegin},
		"unless the sync brings its schema":    {FailedTrial{Malformed: true, Staged: true, Redefined: true}, MayPass},
		"or an earlier wave may":               {unknownField(valve), MayPass},
		"a port that is taken may be freed":    {FailedTrial{Clashes: true}, PassesAfterPrunes},
		"a denial holds the prunes":            {FailedTrial{Transient: true}, WillFail},
		"unless the policy changes too":        {FailedTrial{Transient: true, AdmissionChanges: true}, MayPass},
		"a namespace may yet be made":          {FailedTrial{Transient: true, LacksNamespace: true}, MayPass},
	}
	for name, tt := range tests {
		tt.trial.Rejected = true
		check.Equal(t, name, OutlookOf(tt.trial), tt.want)
	}
	check.Equal(t, "an unknown kind", OutlookOf(FailedTrial{Key: valve, Staged: true, InLaterWave: true}), MustNotBegin)
}

func TestTheRemedyForARejection(t *testing.T) {
	yes, no := func() bool { return true }, func() bool { return false }
	tests := map[string]struct {
		rejected Rejected
		want     Remedy
	}{
		"leftovers are cleared":          {Rejected{Replaceable: true, Force: true, Creatable: yes}, ClearFields},
		"a field that cannot change":     {Rejected{Force: true, Creatable: yes}, Recreate},
		"only with Force":                {Rejected{Creatable: yes}, NoRemedy},
		"not for a mistake in git":       {Rejected{Force: true, Creatable: no}, NoRemedy},
		"nor for a webhook that is down": {Rejected{Force: true, Transient: true, Creatable: yes}, NoRemedy},
		"nor for a protected kind":       {Rejected{Key: key("Namespace", "x"), Force: true, Creatable: yes}, NoRemedy},
	}
	for name, tt := range tests {
		check.Equal(t, name, RemedyFor(tt.rejected), tt.want)
	}
}
