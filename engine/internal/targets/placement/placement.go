// Package placement decides whether a target is Ready, and where an application
// runs. It is pure: facts go in, times included, and a decision comes out.
package placement

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Pulse is what the heartbeats say of a target.
type Pulse string

// The pulses.
const (
	// Unasked is a target that this process has not probed yet. An old heartbeat is not a missed one.
	Unasked   Pulse = "has not been asked yet"
	Answering Pulse = "is Ready"
	// Faltering is one that fails, but not yet for as long as its threshold.
	Faltering Pulse = "does not answer"
	Lost      Pulse = "is not Ready"
)

// PulseAfter is a target's pulse after a probe. silent is the time since its last heartbeat.
func PulseAfter(answered, wasReady bool, silent, threshold time.Duration) Pulse {
	switch {
	case answered:
		return Answering
	case wasReady && silent <= threshold:
		return Faltering
	}
	return Lost
}

// Target is one that an application's selector and project allow.
type Target struct {
	Name                   string
	Pulse                  Pulse
	Unschedulable, Evicted bool
	// Broken is set while its definition has a mistake, so that nothing else about it can be trusted.
	Broken bool
	// Load is the number of applications that have been placed on it.
	Load int
}

// bar says why a target gets no more applications, or returns "".
func (t Target) bar() string {
	switch {
	case t.Broken:
		return "has a mistake in its definition"
	case t.Evicted:
		return "is drained"
	case t.Unschedulable:
		return "is cordoned"
	case t.Pulse != Answering:
		return string(t.Pulse)
	}
	return ""
}

// Decision is where an application is to run.
type Decision struct {
	// Target is empty only for one that has never been placed.
	Target string
	// Reason is why it leaves its current target, or should.
	Reason string
	// Stuck says why there is nowhere to go.
	Stuck string
}

// Decide keeps an application where it is for as long as it may stay. Otherwise it
// picks the eligible target with the fewest applications, and of those the first by name.
func Decide(current string, matching []Target) Decision {
	d := Decision{Target: current}
	if current != "" {
		d.Reason = reasonToLeave(current, matching)
		if d.Reason == "" {
			return d
		}
	}

	byLoad := func(a, b Target) int { return cmp.Or(a.Load-b.Load, cmp.Compare(a.Name, b.Name)) }
	var bars []string
	for _, t := range slices.SortedFunc(slices.Values(matching), byLoad) {
		switch bar := t.bar(); bar {
		case "":
			d.Target = t.Name
			return d
		case string(Unasked):
			// The choice must not depend on who answers first.
			d.Stuck = t.Name + " " + bar
			return d
		default:
			bars = append(bars, t.Name+" "+bar)
		}
	}
	slices.Sort(bars)
	d.Stuck = cmp.Or(strings.Join(bars, ", "), "none has such labels, or its project allows none")
	return d
}

// reasonToLeave says why an application may not stay on its current target, or returns "".
func reasonToLeave(current string, matching []Target) string {
	i := slices.IndexFunc(matching, func(t Target) bool { return t.Name == current })
	switch {
	case i < 0:
		return current + " has been removed, or no longer matches"
	case matching[i].Broken:
		return ""
	case matching[i].Evicted:
		return current + " is drained"
	case matching[i].Pulse == Lost:
		return current + " " + string(Lost)
	}
	return ""
}
