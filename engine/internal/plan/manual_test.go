package plan

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAnOperatorsSync(t *testing.T) {
	prune, force := Request{Consent: Asked}, Request{Consent: Forced}
	onlyEdited := Request{Only: []model.Selector{{Kind: "ConfigMap", Name: "edited"}}}
	manualAllowed := func(f *Facts) { f.Window.Manual = true }

	tests := map[string]struct {
		facts   Facts
		request Request
		want    string
	}{
		"it always runs the hooks":          {factsOf(manual, withHook), Request{}, "manual hook:migrate"},
		"it prunes only when asked":         {factsOf(leftover(old)), Request{}, "manual"},
		"and then does":                     {factsOf(manual, leftover(old)), prune, "manual prune:old"},
		"but not without proof":             {factsOf(leftover(old), asking(0)), prune, "manual"},
		"a claim is left to the last check": {factsOf(claimed(Possible)), prune, "manual prune:old"},
		"a hand-over is no prune":           {factsOf(claimed(HandOver)), prune, "manual"},
		"force needs no proof":              {factsOf(claimed(Possible), asking(0)), force, "manual prune:old"},
		"a suspension does not stop it":     {factsOf(has(edited), suspendedFor(0)), Request{}, "manual update:edited"},
		"a window may let it through":       {factsOf(windowClosed, manualAllowed), Request{}, "manual"},
		"a dry run ignores window and pin":  {factsOf(windowClosed, pinned), Request{DryRun: true}, "manual"},
		"a partial one runs no hooks": {
			factsOf(has(edited, deleted), withHook), onlyEdited, "manual update:edited",
		},
		"a forbidden one is only recorded":  {factsOf(has(edited), forbidden), Request{}, "manual refused"},
		"it tries a child's removal afresh": {factsOf(removed, leftover(old)), Request{}, "manual prune:old"},
	}
	for name, tt := range tests {
		check.Equal(t, name, describe(check.Must(Manual(tt.facts, tt.request))(t)), tt.want)
	}

	_, err := Manual(factsOf(pinned), Request{})
	check.Fails(t, err, "pinned")
	_, err = Manual(factsOf(windowClosed), Request{})
	check.Fails(t, err, "closed", "until 2026-03-01T12:01:00Z", "manualSync")
	_, err = Manual(factsOf(), onlyEdited)
	check.Fails(t, err, "no object ConfigMap/edited")
}

func TestARollbackPinsAndPrunesAsAutomationWould(t *testing.T) {
	tests := map[string]struct {
		facts Facts
		want  string
		pin   bool
	}{
		"under automation":                 {factsOf(), "rollback prune:old", true},
		"what git has dropped needs proof": {factsOf(leftover(old)), "rollback", true},
		"that does not prune":              {factsOf(noPrune), "rollback", true},
		"without automation":               {factsOf(manual), "rollback", false},
	}
	for name, tt := range tests {
		earlier := &Comparison{Objects: []Object{fine}, Extras: []Extra{old}}
		d := check.Must(Rollback(tt.facts, Request{}, model.Rendered{ID: "earlier"}, earlier))(t)
		check.Equal(t, name, describe(d), tt.want)
		check.Equal(t, name+": pin", d.Pin, tt.pin)
	}
}

func TestWhenARunningSyncMakesWayForAnOperators(t *testing.T) {
	same, other := model.Rendered{ID: "a"}, model.Rendered{ID: "b"}
	tests := map[string]struct {
		running Running
		asked   Decision
		want    bool
	}{
		"for another revision": {Running{Render: "a"}, Decision{Revision: other, FullSync: true}, true},
		"not for the same work": {
			Running{Render: "a", Waiting: true}, Decision{Revision: same, FullSync: true}, false,
		},
		"for a repair of what it awaits": {Running{Render: "a", Waiting: true}, Decision{Revision: same}, true},
		"but not in the middle of a hook": {
			Running{Render: "a", Waiting: true, OnHook: true}, Decision{Revision: same}, false,
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, MakesWay(tt.running, tt.asked), tt.want)
	}
}

func TestWhenItIsAnOperatorsTurn(t *testing.T) {
	prune, unproven := Request{Consent: Asked}, factsOf(leftover(old), asking(0))
	tests := map[string]struct {
		facts       Facts
		request     Request
		stillAsking bool
		want        Turn
	}{
		"at once":                        {factsOf(), Request{}, false, Begin},
		"after the running sync":         {factsOf(syncWaits), Request{}, false, AwaitSync},
		"which a dry run need not await": {factsOf(syncWaits), Request{DryRun: true}, false, Begin},
		"a prune waits for the others":   {unproven, prune, true, AwaitProof},
		"and fails without their answer": {unproven, prune, false, LackProof},
		"unless it is forced":            {unproven, Request{Consent: Forced}, false, Begin},
		"a sync that prunes nothing":     {unproven, Request{}, true, Begin},
	}
	for name, tt := range tests {
		check.Equal(t, name, TurnOf(tt.facts, tt.request, tt.stillAsking), tt.want)
	}
}
