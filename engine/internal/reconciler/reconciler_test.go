package reconciler

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// How a whole reconciler behaves is tested in package simulation.

var till = model.ResourceKey{Kind: "ConfigMap", Name: "till"}

// item returns a wanted object that exists and matches, unless change says otherwise.
func item(name string, change func(*live.Item)) *live.Item {
	it := &live.Item{Live: &live.Entry{}}
	it.Key, it.Hash = model.ResourceKey{Kind: "ConfigMap", Name: name}, "hash"
	it.Live.UID, it.Live.Health = "uid", model.Healthy
	change(it)
	return it
}

func matches(*live.Item)       {}
func unreadable(it *live.Item) { it.Live, it.Err = nil, errors.New("the server answered 500") }
func absent(it *live.Item)     { it.Live = &live.Entry{} }
func degraded(it *live.Item)   { it.Live.Health = model.Degraded }
func dropped(it *live.Item)    { it.Hash = "" }

// describe returns the outcome of a comparison in which each extra object has some claim on it.
func describe(c *live.Comparison, state model.AppState, claim plan.Claim) model.Outcome {
	config := &api.AppConfig{App: api.NewApp("shop")}
	others := otherClaims{registry: claims.NewRegistry(), self: &claims.Claimant{}}
	builder := factBuilder{config: config, claims: others}
	target := builder.build(c, syncer.Hooks{})
	for i := range target.facts.Extras {
		target.facts.Extras[i].Claim = claim
	}
	input := &decisionInput{
		observation: &observation{request: &request{}, target: renderComparison{result: c}},
		facts:       plan.Facts{State: state, Target: target.facts}, builder: builder, target: target,
	}
	d := describer{
		name: "shop", target: "home", config: config, input: input, syncs: &syncState{}, cleanups: &cleanupState{},
		causes: &diagnose.Tracker{},
	}
	return d.finding().Outcome
}

func TestWhenAnApplicationIsGreen(t *testing.T) {
	tests := map[string]struct {
		object    func(*live.Item)
		loadError string
		claim     plan.ClaimKind
		want      string
	}{
		"all matches":                       {object: matches, want: "Synced Healthy"},
		"one object is ill":                 {object: degraded, want: "Synced Degraded"},
		"one is absent":                     {object: absent, want: "OutOfSync Healthy"},
		"one cannot be read":                {object: unreadable, want: "Unknown Unknown"},
		"git cannot be read":                {object: matches, loadError: "503", want: "Unknown Healthy"},
		"git has dropped one":               {object: dropped, want: "OutOfSync Healthy"},
		"which waits for a sync by hand":    {object: dropped, claim: plan.Wanted, want: "OutOfSync Healthy"},
		"which another is about to take on": {object: dropped, claim: plan.HandOver, want: "Synced Healthy"},
	}
	for name, tt := range tests {
		c := &live.Comparison{Wanted: []*live.Item{item("steady", matches)}}
		if it := item("till", tt.object); it.IsExtra() {
			c.Extras = append(c.Extras, it)
		} else {
			c.Wanted = append(c.Wanted, it)
		}
		o := describe(c, model.AppState{LoadError: tt.loadError}, plan.Claim{App: "other", Kind: tt.claim})
		check.Equal(t, name, fmt.Sprint(o.Sync, " ", o.Health), tt.want)
	}
}

func TestAFindingWithOnlyNewValuesIsARepeat(t *testing.T) {
	finding := func(path, value string) model.Finding {
		field := model.FieldDiff{Path: path, Live: json.RawMessage(value)}
		return model.Finding{Resources: []model.Resource{{ResourceKey: till, Fields: []model.FieldDiff{field}}}}
	}
	last := finding("data.a", "1")
	check.Equal(t, "the same", sameFinding(asLastFinding(last), finding("data.a", "1"), sameValues), true)
	check.Equal(t, "a new value", sameFinding(asLastFinding(last), finding("data.a", "2"), sameValues), false)
	check.Equal(t, "by its path alone", sameFinding(asLastFinding(last), finding("data.a", "2"), live.SamePaths), true)
	check.Equal(t, "another field", sameFinding(asLastFinding(last), finding("data.b", "1"), live.SamePaths), false)
}

func TestAnyChangeOfAResourceIsANewFinding(t *testing.T) {
	last := model.Finding{Resources: []model.Resource{{}}}
	for _, changed := range []model.Resource{
		{ResourceKey: till}, {Sync: model.OutOfSync}, {Health: model.Degraded}, {Message: "no pods"},
		{Difference: model.Absent}, {Fields: []model.FieldDiff{{Path: "data.a"}}},
	} {
		now := model.Finding{Resources: []model.Resource{changed}}
		check.Equal(t, fmt.Sprint(changed), sameFinding(asLastFinding(last), now, sameValues), false)
	}
}

func TestARecordedSyncIsNotKeptInMemory(t *testing.T) {
	st := &syncState{unsaved: []*runningSync{{}, {}}}
	recorded := weak.Make(st.unsaved[0])
	st.markOldestSaved()
	runtime.GC()
	check.Equal(t, "whether it has been collected", recorded.Value() == nil, true)
	check.Equal(t, "syncs that are left", len(st.unsaved), 1)
}

func TestWhatAWriteFailsToStoreGoesWithTheNext(t *testing.T) {
	m := newMemory(model.AppChange{}, "home")
	written := item("till", matches).Live
	m.absorb(syncer.Update{Step: model.Step{ResourceKey: till, Action: model.Create}, Live: written, Version: "v1"})

	want := []model.InventoryEntry{{Key: till, Version: "v1", UID: "uid"}}
	check.Equal(t, "the write that fails", m.change(m.state).Own, want)
	next := m.change(m.state)
	check.Equal(t, "the next", next.Own, want)
	m.saved(next)
	check.Equal(t, "anything left after that", m.differs(m.change(m.state)), false)
}

func TestADiscardedObservationLosesNoWatchEvent(t *testing.T) {
	other := model.ResourceKey{Name: "other"}
	w := watchState{reported: map[model.ResourceKey]model.LiveVersion{till: {UID: "old"}, other: {UID: "old"}}}
	taken := w.takeReported()
	w.reported = map[model.ResourceKey]model.LiveVersion{till: {UID: "new"}}
	w.restoreReported(taken)
	want := map[model.ResourceKey]model.LiveVersion{till: {UID: "new"}, other: {UID: "old"}}
	check.Equal(t, "events", w.reported, want)
}
