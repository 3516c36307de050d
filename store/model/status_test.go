package model

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// The database stores positions in these lists, so a list may only grow at its end.
func TestStoredListsKeepTheirOrder(t *testing.T) {
	tests := map[string]any{
		"[Synced OutOfSync Unknown":                                        SyncStatuses,
		"[Healthy Suspended Progressing Missing Degraded Unknown":          Healths,
		"[ changed missing extra":                                          Differences,
		"[changed added deleted":                                           DriftTypes,
		"[healed synced reverted accepted superseded dropped":              Resolutions,
		"[changed added removed first seen changed by then secret changed": EditKinds,
		"[auto self-heal manual rollback":                                  Triggers,
		"[Succeeded Running Failed Interrupted Superseded":                 Phases,
		"[update create adopt prune hook":                                  Actions,
		"[done pending failed skipped":                                     Results,
		"[Sync PreSync PostSync SyncFail PreDelete PostDelete":             Stages,
	}
	for start, list := range tests {
		check.Contains(t, fmt.Sprint(list), start)
	}
}

func TestSummaryNamesEachConditionThatNeedsAnOperatorOnce(t *testing.T) {
	var outcome Outcome
	for _, kind := range []ConditionType{RenderWarning, SyncError, SyncWaiting, Deleting, PruneHeld, SyncError} {
		outcome.Conditions = append(outcome.Conditions, Condition{Type: kind})
	}
	check.Equal(t, "the alarms", outcome.Summary().Alarms, "SyncError,PruneHeld")
}

func TestMask(t *testing.T) {
	stored := Resource{Sync: OutOfSync, Health: Degraded, Message: "crashing"}
	tests := map[string]struct {
		outcome Outcome
		want    Resource
	}{
		"a known outcome changes nothing": {outcome: Outcome{Sync: OutOfSync}, want: stored},
		"without git the health stays": {
			outcome: Outcome{Sync: SyncUnknown},
			want:    Resource{Sync: SyncUnknown, Health: Degraded, Message: "crashing"},
		},
		"without the cluster nothing is known": {
			outcome: Outcome{Sync: SyncUnknown, Unobserved: true},
			want:    Resource{Sync: SyncUnknown, Health: HealthUnknown},
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, tt.outcome.Mask(stored), tt.want)
	}
}
