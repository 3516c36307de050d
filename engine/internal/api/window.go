package api

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Window is a recurring time in which syncs are allowed, or denied.
type Window struct {
	Deny bool
	// Opens says when the window starts. Schedule is the same as it was written, for messages.
	Opens    schedule.Schedule
	Schedule string
	Length   time.Duration

	// ManualSync lets a sync that a person asks for pass. SyncOverrun lets one that has begun finish.
	ManualSync, SyncOverrun bool

	// These lists of globs choose the applications that the window is for.
	Applications, Namespaces, Clusters []string
	// MatchAll is set if an application must fit every list that is not empty. Otherwise one list is enough.
	MatchAll bool

	// Broken describes a mistake in the definition. A broken window blocks every sync of its applications.
	Broken string
}

// covers reports whether the window is for an application in a cluster.
func (w Window) covers(app *App, cluster *Cluster) bool {
	given, met := 0, 0
	test := func(patterns []string, texts ...string) {
		if len(patterns) > 0 {
			given++
		}
		if matchAnyGlob(patterns, texts) {
			met++
		}
	}
	test(w.Applications, app.Name)
	test(w.Namespaces, app.Namespace)
	test(w.Clusters, cluster.Name, cluster.Server)
	return met > 0 && (!w.MatchAll || met == given)
}

func matchAnyGlob(patterns, texts []string) bool {
	for _, pattern := range patterns {
		if slices.ContainsFunc(texts, func(text string) bool { return matchGlob(pattern, text) }) {
			return true
		}
	}
	return false
}

// activeAt reports whether the window holds at a time, and when that may next change.
func (w Window) activeAt(now time.Time) (active bool, changes time.Time) {
	start := w.Opens.Next(now.Add(-w.Length))
	if start.After(now) {
		return false, start
	}
	return true, start.Add(w.Length)
}

// Block is what the windows say against a sync. It is zero if they allow one.
type Block struct {
	Reason string
	// Manual and Overrun are set if every blocking window lets that kind of sync pass.
	Manual, Overrun bool
	// Until is when syncs are next allowed. It is zero if no such time is in sight.
	Until time.Time
}

// Block applies the project's windows to an application at a time.
func (p *Project) Block(app *App, now time.Time) Block {
	if p == nil {
		return Block{}
	}
	var windows []Window
	for _, w := range p.Windows {
		if !w.covers(app, p.cluster()) {
			continue
		}
		if w.Broken != "" {
			return Block{Reason: "a sync window has a mistake: " + w.Broken}
		}
		windows = append(windows, w)
	}
	blocking, nextChange := blockingAt(windows, now)
	if len(blocking) == 0 {
		return Block{}
	}
	block := Block{
		Reason:  "no sync window of the project " + p.Name + " is open",
		Manual:  true,
		Overrun: true,
		Until:   firstAllowed(windows, nextChange),
	}
	for _, w := range blocking {
		block.Manual = block.Manual && w.ManualSync
		block.Overrun = block.Overrun && w.SyncOverrun
		if w.Deny {
			block.Reason = fmt.Sprintf("the sync window %q of the project %s denies syncs", w.Schedule, p.Name)
		}
	}
	return block
}

// maxWindowChanges bounds the search for an allowed time, since windows may overlap without end.
const maxWindowChanges = 50

// firstAllowed returns the first time from a start at which no window blocks, or zero if it finds none.
func firstAllowed(windows []Window, at time.Time) time.Time {
	for range maxWindowChanges {
		blocking, nextChange := blockingAt(windows, at)
		if len(blocking) == 0 {
			return at
		}
		at = nextChange
	}
	return time.Time{}
}

// blockingAt returns the windows that stop a sync at a time, and when that may next change.
// An active window that denies always blocks. Those that allow block only while none of them is active.
func blockingAt(windows []Window, now time.Time) (blocking []Window, nextChange time.Time) {
	var denying, closed []Window
	allowed := false
	for _, w := range windows {
		active, changes := w.activeAt(now)
		switch {
		case active && w.Deny:
			denying = append(denying, w)
		case active:
			allowed = true
		case !w.Deny:
			closed = append(closed, w)
		}
		if nextChange.IsZero() || changes.Before(nextChange) {
			nextChange = changes
		}
	}
	if len(denying) > 0 || allowed {
		return denying, nextChange
	}
	return closed, nextChange
}
