package placement

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestDecide(t *testing.T) {
	east, west := Target{Name: "east", Pulse: Answering}, Target{Name: "west", Pulse: Answering}
	with := func(t Target, change func(*Target)) Target {
		change(&t)
		return t
	}
	pulse := func(t Target, p Pulse) Target { return with(t, func(t *Target) { t.Pulse = p }) }
	cordoned := with(east, func(t *Target) { t.Unschedulable = true })
	drained := with(cordoned, func(t *Target) { t.Evicted = true })
	broken := with(pulse(east, Lost), func(t *Target) { t.Broken = true })
	for name, tt := range map[string]struct {
		current  string
		matching []Target
		want     Decision
	}{
		"the first by name":                     {"", []Target{west, east}, Decision{Target: "east"}},
		"the emptier one":                       {"", []Target{with(east, func(t *Target) { t.Load = 1 }), west}, Decision{Target: "west"}},
		"a recovered target wins nothing back":  {"west", []Target{east, west}, Decision{Target: "west"}},
		"it waits for the first choice":         {"", []Target{pulse(east, Unasked), west}, Decision{Stuck: "east has not been asked yet"}},
		"it does not wait for a later one":      {"", []Target{east, pulse(west, Unasked)}, Decision{Target: "east"}},
		"a restart moves nothing":               {"east", []Target{pulse(east, Unasked), west}, Decision{Target: "east"}},
		"within the threshold it stays":         {"east", []Target{pulse(east, Faltering), west}, Decision{Target: "east"}},
		"a faltering target gets nothing new":   {"", []Target{pulse(east, Faltering), west}, Decision{Target: "west"}},
		"past the threshold it moves":           {"east", []Target{pulse(east, Lost), west}, Decision{Target: "west", Reason: "east is not Ready"}},
		"a cordon keeps what is there":          {"east", []Target{cordoned, west}, Decision{Target: "east"}},
		"a cordon bars what is new":             {"", []Target{cordoned, west}, Decision{Target: "west"}},
		"a drain moves it":                      {"east", []Target{drained, west}, Decision{Target: "west", Reason: "east is drained"}},
		"so does a removal":                     {"east", []Target{west}, Decision{Target: "west", Reason: "east has been removed, or no longer matches"}},
		"a mistake in the target moves nothing": {"east", []Target{broken, west}, Decision{Target: "east"}},
		"with none eligible it stays": {"east", []Target{drained, pulse(west, Lost)},
			Decision{Target: "east", Reason: "east is drained", Stuck: "east is drained, west is not Ready"}},
		"with none that matches it is nowhere": {"", nil, Decision{Stuck: "none has such labels, or its project allows none"}},
	} {
		check.Equal(t, name, Decide(tt.current, tt.matching), tt.want)
	}
}

func TestPulseAfter(t *testing.T) {
	for name, tt := range map[string]struct {
		answered, wasReady bool
		silent             time.Duration
		want               Pulse
	}{
		"one heartbeat restores it":     {true, false, time.Hour, Answering},
		"a miss within the threshold":   {false, true, time.Minute, Faltering},
		"a miss past it":                {false, true, time.Minute + 1, Lost},
		"one that has never been Ready": {false, false, 0, Lost},
	} {
		check.Equal(t, name, PulseAfter(tt.answered, tt.wasReady, tt.silent, time.Minute), tt.want)
	}
}
