package web

import (
	"math"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Report is all that goes into the HTML report.
type Report struct {
	model.Period
	Node, Version string
	// Limit is the most syncs, and the most drift records, that were asked for; 0 for all.
	Limit     int
	Statuses  []model.Status
	Timelines []model.Timeline
	Syncs     []model.Sync
	// Commits holds those of each sync.
	Commits [][]model.Commit
	Drifts  []model.Drift
	Notices []model.Notice
}

// reportPage is a Report as its template needs it.
type reportPage struct {
	Report
	MadeAt    model.Time
	Apps      appList
	Names     []string
	SyncItems []syncItem
	Canaries  []canaryRun
	// Uptime is that of all applications together.
	Uptime                               model.Uptime
	Good, FailedSyncs, Heals, OpenDrifts int
}

type canaryRun struct {
	App string
	model.CanaryRun
}

// HTML renders a report as one page that needs nothing else, and can fetch nothing. Its times are in the zone of now.
func (r Report) HTML(now time.Time) ([]byte, error) {
	// A file is read long after it is made, so to its reader all of it is the past.
	v := &pageView{now: now, At: r.Until}
	r = r.asOfItsEnd()
	page := reportPage{
		Report: r, MadeAt: model.TimeOf(now),
		Good:        countFunc(r.Statuses, model.Status.Good),
		FailedSyncs: countFunc(r.Syncs, func(s model.Sync) bool { return s.Phase == model.Failed }),
		Heals:       countFunc(r.Syncs, func(s model.Sync) bool { return s.Trigger == model.SelfHeal }),
		OpenDrifts:  countFunc(r.Drifts, func(d model.Drift) bool { return d.ResolvedAt == 0 }),
	}

	lines := r.appLines()
	page.Apps = v.newAppList(lines, r.Timelines, r.Period, wideCells)
	for _, line := range lines {
		page.Names = append(page.Names, line.Name)
	}
	slices.Sort(page.Names)
	for _, t := range r.Timelines {
		page.Uptime = page.Uptime.Plus(t.Uptime(r.Until))
		for _, run := range t.Canaries {
			page.Canaries = append(page.Canaries, canaryRun{App: t.Name, CanaryRun: run})
		}
	}
	for i, sync := range r.Syncs {
		item := newSyncItem(sync, 0, math.MaxInt)
		item.Commits = r.Commits[i]
		page.SyncItems = append(page.SyncItems, item)
	}
	return v.render("report", page)
}

// asOfItsEnd takes out of the syncs and the drift what happened after the report's period.
func (r Report) asOfItsEnd() Report {
	r.Syncs, r.Drifts = slices.Clone(r.Syncs), slices.Clone(r.Drifts)
	for i, sync := range r.Syncs {
		r.Syncs[i] = sync.AsOf(r.Until)
	}
	for i, drift := range r.Drifts {
		r.Drifts[i] = drift.AsOf(r.Until)
	}
	return r
}

// appLines has a line for each application that was managed at some time of the period.
func (r Report) appLines() (lines []appLine) {
	for _, s := range r.Statuses {
		// The last state that was recorded does not hold at the report's end if reckon had stopped by then.
		spans := timelineOf(r.Timelines, s.Name).Spans
		endsInGap := len(spans) == 0 || spans[len(spans)-1].Gap
		lines = append(lines, appLine{Status: s, Stale: endsInGap && !s.Unobserved})
	}
	for _, t := range r.Timelines {
		if !slices.ContainsFunc(r.Statuses, func(s model.Status) bool { return s.Name == t.Name }) {
			lines = append(lines, gapLine(t.Name, "the application had left the configuration"))
		}
	}
	sortByUrgency(lines)
	return lines
}
