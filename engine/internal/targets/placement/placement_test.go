package placement

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

var (
	east          = Target{Name: "east", Readiness: Ready}
	busyEast      = Target{Name: "east", Readiness: Ready, Load: 1}
	unaskedEast   = Target{Name: "east", Readiness: Unprobed}
	falteringEast = Target{Name: "east", Readiness: Failing}
	lostEast      = Target{Name: "east", Readiness: NotReady}
	brokenEast    = Target{Name: "east", Readiness: NotReady, Broken: true}
	cordonedEast  = Target{Name: "east", Readiness: Ready, Unschedulable: true}
	drainedEast   = Target{Name: "east", Readiness: Ready, Unschedulable: true, Evicted: true}

	west        = Target{Name: "west", Readiness: Ready}
	unaskedWest = Target{Name: "west", Readiness: Unprobed}
	lostWest    = Target{Name: "west", Readiness: NotReady}
)

func TestDecide(t *testing.T) {
	onEast, onWest := Decision{Target: "east"}, Decision{Target: "west"}
	tests := map[string]struct {
		current  string
		matching []Target
		want     Decision
	}{
		"the first by name is chosen":           {"", []Target{west, east}, onEast},
		"the emptier target is chosen":          {"", []Target{busyEast, west}, onWest},
		"a recovered target wins nothing back":  {"west", []Target{east, west}, onWest},
		"it does not wait for a later choice":   {"", []Target{east, unaskedWest}, onEast},
		"a restart moves nothing":               {"east", []Target{unaskedEast, west}, onEast},
		"within the threshold it stays":         {"east", []Target{falteringEast, west}, onEast},
		"a faltering target gets nothing new":   {"", []Target{falteringEast, west}, onWest},
		"a cordon keeps what is there":          {"east", []Target{cordonedEast, west}, onEast},
		"a cordon bars what is new":             {"", []Target{cordonedEast, west}, onWest},
		"a mistake in the target moves nothing": {"east", []Target{brokenEast, west}, onEast},
		"it waits for the first choice": {
			"", []Target{unaskedEast, west}, Decision{Stuck: "east has not been asked yet"},
		},
		"past the threshold it moves": {
			"east", []Target{lostEast, west}, Decision{Target: "west", Reason: "east is not Ready"},
		},
		"a drain moves it": {
			"east", []Target{drainedEast, west}, Decision{Target: "west", Reason: "east is drained"},
		},
		"a removal moves it": {
			"east", []Target{west}, Decision{Target: "west", Reason: "east has been removed, or no longer matches"},
		},
		"with no eligible target it stays": {
			"east", []Target{drainedEast, lostWest},
			Decision{Target: "east", Reason: "east is drained", Stuck: "east is drained, west is not Ready"},
		},
		"with no matching target it is not placed": {
			"", nil, Decision{Stuck: "none has such labels, or its project allows none"},
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, Decide(tt.current, tt.matching), tt.want)
	}
}

func TestPulseAfter(t *testing.T) {
	tests := map[string]struct {
		answered, wasReady bool
		silent             time.Duration
		want               Readiness
	}{
		"one heartbeat restores it":     {true, false, time.Hour, Ready},
		"a miss within the threshold":   {false, true, time.Minute, Failing},
		"a miss past it":                {false, true, time.Minute + 1, NotReady},
		"one that has never been Ready": {false, false, 0, NotReady},
	}
	for name, tt := range tests {
		check.Equal(t, name, ReadinessAfter(tt.answered, tt.wasReady, tt.silent, time.Minute), tt.want)
	}
}
