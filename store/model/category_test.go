package model

import "testing"

func TestCategory(t *testing.T) {
	last := &LastGood{Revision: "old", Sync: Synced}
	tests := map[string]struct {
		outcome Outcome
		want    Category
	}{
		"in order":    {Outcome{Sync: Synced, Health: Healthy}, CategoryOK},
		"git is away": {Outcome{Sync: SyncUnknown, Health: Healthy, LastGood: last}, CategoryUnknown},
		"the cluster is away": {
			Outcome{Sync: SyncUnknown, Health: HealthUnknown, Revision: "new", Unobserved: true}, CategoryUnknown,
		},
		"a commit does not render": {
			Outcome{Sync: SyncUnknown, Health: Healthy, Revision: "new", LastGood: last}, CategoryAttention,
		},
		"the definition has a mistake": {
			Outcome{Sync: SyncUnknown, Health: HealthUnknown, Conditions: []Condition{{Type: InvalidSpecError}}},
			CategoryAttention,
		},
	}
	for name, tt := range tests {
		if got := tt.outcome.Category(); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}
