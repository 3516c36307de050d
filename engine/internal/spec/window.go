package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Window is a recurring time in which syncs are allowed, or denied.
type Window struct {
	Kind         string   `json:"kind"`
	Schedule     string   `json:"schedule"`
	Duration     string   `json:"duration"`
	TimeZone     string   `json:"timeZone"`
	ManualSync   bool     `json:"manualSync"`
	SyncOverrun  bool     `json:"syncOverrun"`
	Applications []string `json:"applications"`
	Namespaces   []string `json:"namespaces"`
	Clusters     []string `json:"clusters"`
	AndOperator  bool     `json:"andOperator"`
	Description  string   `json:"description"`

	opens  schedule.Schedule
	length time.Duration
	// broken is why it blocks every sync.
	broken string
}

func (w *Window) check(d *decoder, field string) {
	zone := cmp.Or(w.TimeZone, "UTC")
	if _, err := time.LoadLocation(zone); err != nil {
		d.warnf(field+".timeZone", "%q is not a time zone, so UTC is used; write one like Europe/Oslo", zone)
		zone = "UTC"
	}
	before := len(d.problems)
	var err error
	if _, err = schedule.Parse(w.Schedule); err == nil {
		w.opens, err = schedule.Parse("CRON_TZ=" + zone + " " + w.Schedule)
	}
	if err != nil || strings.HasPrefix(w.Schedule, "@every") {
		d.errorf(field+".schedule", `%q is not a time of day; write five cron fields, such as "0 22 * * *"`, w.Schedule)
	}
	if w.length, err = ParseDuration(w.Duration); err != nil {
		d.errorf(field+".duration", "%v", err)
	}
	if w.Kind != "allow" && w.Kind != "deny" {
		d.errorf(field+".kind", "%q is not known; write allow or deny", w.Kind)
	}
	if len(d.problems) > before {
		w.broken = d.problems[before].String()
	}
}

func (w Window) covers(app *Application, in *Cluster) bool {
	set, met := 0, 0
	for _, test := range []struct{ patterns, texts []string }{
		{w.Applications, []string{app.Name()}}, {w.Namespaces, []string{app.Spec.Destination.Namespace}},
		{w.Clusters, []string{in.Name, in.Server}},
	} {
		if set += min(len(test.patterns), 1); slices.ContainsFunc(test.patterns, func(pattern string) bool {
			return slices.ContainsFunc(test.texts, func(text string) bool { return matches(pattern, text) })
		}) {
			met++
		}
	}
	return met > 0 && (!w.AndOperator || met == set)
}

// active reports whether the window holds at a time, and when that may next change.
func (w Window) active(now time.Time) (bool, time.Time) {
	start := w.opens.Next(now.Add(-w.length))
	if start.After(now) {
		return false, start
	}
	return true, start.Add(w.length)
}

// Block is what the windows say against a sync. It is zero when they allow one.
type Block struct {
	Reason string
	// Manual and Overrun are set when every blocking window lets that kind of sync pass.
	Manual, Overrun bool
	// Until is when syncs are next allowed; zero if no such time is in sight.
	Until time.Time
}

// Block applies the project's windows to an application at a time.
func (p *Project) Block(app *Application, now time.Time) Block {
	if p == nil {
		return Block{}
	}
	windows := slices.DeleteFunc(slices.Clone(p.SyncWindows), func(w Window) bool { return !w.covers(app, p.cluster()) })
	if i := slices.IndexFunc(windows, func(w Window) bool { return w.broken != "" }); i >= 0 {
		return Block{Reason: "a sync window has a mistake: " + windows[i].broken}
	}
	blocking, next := blockers(windows, now)
	if len(blocking) == 0 {
		return Block{}
	}
	b := Block{Reason: "no sync window of the project " + p.Name + " is open", Manual: true, Overrun: true}
	for _, w := range blocking {
		if b.Manual, b.Overrun = b.Manual && w.ManualSync, b.Overrun && w.SyncOverrun; w.Kind == "deny" {
			b.Reason = fmt.Sprintf("the sync window %q of the project %s denies syncs", w.Schedule, p.Name)
		}
	}
	// Windows may overlap without end.
	for range 50 {
		at := next
		if blocking, next = blockers(windows, at); len(blocking) == 0 {
			b.Until = at
			break
		}
	}
	return b
}

// blockers returns the windows that stop a sync at a time, and when that may next change.
func blockers(windows []Window, now time.Time) (blocking []Window, next time.Time) {
	var denying, shut []Window
	allowed := false
	for _, w := range windows {
		active, changes := w.active(now)
		switch {
		case active && w.Kind == "deny":
			denying = append(denying, w)
		case active:
			allowed = true
		case w.Kind == "allow":
			shut = append(shut, w)
		}
		if next.IsZero() || changes.Before(next) {
			next = changes
		}
	}
	if len(denying) > 0 || allowed {
		return denying, next
	}
	return shut, next
}
