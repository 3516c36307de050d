package live

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/test/check"
)

func TestOnlyAVerdictOnTheContentIsFinal(t *testing.T) {
	for reason, want := range map[string]bool{
		`admission webhook "policy" denied the request`: true,
		`failed calling webhook "policy"`:               false,
		`User "reckon" cannot patch resource`:           false,
		`the object has been modified`:                  false,
	} {
		check.Equal(t, reason, isFinalRefusal(&cluster.Rejection{Reason: reason, Transient: true}), want)
	}
	check.Equal(t, "an invalid object", isFinalRefusal(&cluster.Rejection{Reason: "field is immutable"}), true)
}

func TestALostRenderOfTheLastSyncIsAWarningUntilItIsReplaced(t *testing.T) {
	observe := func(known Known, err error) *Observation {
		open := func() (*desired.Manifests, error) { return &desired.Manifests{}, err }
		return &Observation{Known: known, client: Client{lastSynced: &lastSyncedRender{open: open}}}
	}
	damaged := errors.New("damaged")

	first := observe(Known{}, damaged)
	check.Equal(t, "warnings before it is needed", len(first.lastSyncedWarnings()), 0)
	first.client.lastSynced.find(settings)
	check.Contains(t, first.lastSyncedWarnings()[0].Message, "last sync", "damaged")

	quiet := observe(first.Known, damaged)
	check.Equal(t, "warnings in a quiet pass", len(quiet.lastSyncedWarnings()), 1)
	check.Equal(t, "warnings after a sync", len(observe(quiet.Known, nil).lastSyncedWarnings()), 0)
}
