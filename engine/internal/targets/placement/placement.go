// Package placement decides whether a target is Ready, and where an application
// runs. It is pure: facts go in, times included, and a decision comes out.
package placement

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Readiness is a target's readiness according to its heartbeats. Its value is used in messages, after the target's
// name.
type Readiness string

// The states of readiness.
const (
	// Unprobed means that this process has not probed the target yet. An old heartbeat does not count as a missed one.
	Unprobed Readiness = "has not been asked yet"
	// Ready means that the last probe succeeded.
	Ready Readiness = "is Ready"
	// Failing means that probes fail, but have not yet done so for as long as the target's threshold.
	Failing Readiness = "does not answer"
	// NotReady means that probes have failed for longer than the threshold, or that none has ever succeeded.
	NotReady Readiness = "is not Ready"
)

// ReadinessAfter returns a target's readiness after a probe. silent is the time since its last heartbeat.
func ReadinessAfter(answered, wasReady bool, silent, threshold time.Duration) Readiness {
	switch {
	case answered:
		return Ready
	case wasReady && silent <= threshold:
		return Failing
	}
	return NotReady
}

// Target is a cluster that an application's selector and project allow.
type Target struct {
	Name                   string
	Readiness              Readiness
	Unschedulable, Evicted bool
	// Broken is set while its definition has a mistake, so that nothing else about it can be trusted.
	Broken bool
	// Load is the number of applications that have been placed on it.
	Load int
}

// whyIneligible says why a target gets no more applications. It returns "" for an eligible target.
func (t Target) whyIneligible() string {
	switch {
	case t.Broken:
		return "has a mistake in its definition"
	case t.Evicted:
		return "is drained"
	case t.Unschedulable:
		return "is cordoned"
	case t.Readiness != Ready:
		return string(t.Readiness)
	}
	return ""
}

// Decision is where an application is to run.
type Decision struct {
	// Target is empty only for an application that has never been placed.
	Target string
	// Reason is why the application should leave its current target.
	Reason string
	// Stuck says why no target can take the application.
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
	var reasons []string
	for _, t := range slices.SortedFunc(slices.Values(matching), byLoad) {
		switch why := t.whyIneligible(); why {
		case "":
			d.Target = t.Name
			return d
		case string(Unprobed):
			// The choice must not depend on which target answers first.
			d.Stuck = t.Name + " " + why
			return d
		default:
			reasons = append(reasons, t.Name+" "+why)
		}
	}
	slices.Sort(reasons)
	d.Stuck = cmp.Or(strings.Join(reasons, ", "), "none has such labels, or its project allows none")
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
	case matching[i].Readiness == NotReady:
		return current + " " + string(NotReady)
	}
	return ""
}
