package store

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// replay is a simple model of what a store was told: a line for each comparison.
type replay struct {
	lines []replayed
	// ran holds the periods in which the store was open and its clock steady.
	ran []model.Period
}

type replayed struct {
	at     model.Time
	period int
	status model.Status
}

// at returns what an application's status must be at a time, or false for a gap.
func (r *replay) at(app string, at model.Time) (status model.Status, seen bool) {
	period := -1
	for i, p := range r.ran {
		if p.Since <= at && at <= p.Until {
			period = i
		}
	}
	for _, line := range r.lines {
		if line.period == period && line.at <= at && line.status.Name == app {
			status, seen = line.status, true
		}
	}
	return status, seen
}

var replayApps = []string{"shop", "signs"}

// play drives a store and a replay through the same random events.
func play(t *rapid.T, f *fixture) *replay {
	now := func() model.Time { return model.TimeOf(f.wall) }
	r := &replay{ran: []model.Period{{Since: now()}}}
	current := map[string]model.Status{}
	note := func(c model.Check) {
		s := current[c.App]
		s.ObservedAt = now()
		if c.Reconciled {
			s.ReconciledAt = now()
		}
		if s.Good() {
			s.LastHealthy = &model.LastHealthy{Revision: s.Revision, At: now()}
		}
		current[c.App] = s
		r.lines = append(r.lines, replayed{at: now(), period: len(r.ran) - 1, status: s})
	}
	for range rapid.IntRange(1, 40).Draw(t, "events") {
		f.pass(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second)
		app := rapid.SampledFrom(replayApps).Draw(t, "app")
		c := rapid.SampledFrom([]model.Check{latest(app), recent(app)}).Draw(t, "check")
		switch event := rapid.IntRange(0, 11).Draw(t, "event"); {
		case event == 11:
			r.ran[len(r.ran)-1].Until = now()
			check.OK(t, f.Close())
			f.pass(time.Duration(rapid.IntRange(1, 300).Draw(t, "stopped")) * time.Second)
			f.open()
			r.ran = append(r.ran, model.Period{Since: now()})
		case event == 10:
			r.ran[len(r.ran)-1].Until = now()
			jump := rapid.SampledFrom([]int{-600, -30, 30, 1e8}).Draw(t, "jump")
			f.wall = f.wall.Add(time.Duration(jump) * time.Second)
			check.OK(t, f.Flush())
			r.ran = append(r.ran, model.Period{Since: now()})
		case event < 6 && current[app].Name != "":
			check.OK(t, f.Repeat(c))
			note(c)
		default:
			finding := drawFinding(t, c)
			check.OK(t, f.Record(finding))
			s := model.Status{Name: app, Outcome: finding.Outcome, ReconciledAt: current[app].ReconciledAt}
			s.Revisions, s.LastHealthy = []string{s.Revision}, current[app].LastHealthy
			for _, resource := range finding.Resources {
				s.Resources = append(s.Resources, s.Mask(resource))
			}
			current[app] = s
			note(c)
		}
	}
	r.ran[len(r.ran)-1].Until = f.pass(time.Second)
	check.OK(t, f.Flush())
	return r
}

func drawFinding(t *rapid.T, c model.Check) model.Finding {
	f := model.Finding{Check: c, Outcome: model.Outcome{
		Sync:     rapid.SampledFrom(model.SyncStatuses).Draw(t, "sync"),
		Health:   rapid.SampledFrom(model.Healths).Draw(t, "health"),
		Revision: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "revision"),
	}}
	for _, name := range []string{"x", "y", "z"} {
		r := resource(name, model.Synced)
		switch rapid.IntRange(0, 3).Draw(t, name) {
		case 0, 1:
			f.Resources = append(f.Resources, r)
		case 2:
			r.Sync = model.OutOfSync
			r.Difference = model.Changed
			r.Fields = []model.FieldDiff{{Path: "data.a", Live: []byte(`"` + f.Outcome.Revision + `"`)}}
			f.Resources = append(f.Resources, r)
		}
	}
	return f
}

// compare checks every moment around an event. The flags say what retention may have done.
func (r *replay) compare(f *fixture, folded, dropped bool) {
	db := f.Alive(model.TimeOf(f.wall), nil)
	var moments []model.Time
	for _, line := range r.lines {
		moments = append(moments, line.at-1, line.at, line.at+500)
	}
	for _, p := range r.ran {
		moments = append(moments, p.Since-1, p.Since, p.Until, p.Until+1)
	}
	for _, at := range moments {
		for _, app := range replayApps {
			got := check.Must(db.StatusesAt(f.ctx, app, at))(f)[0]
			want, seen := r.at(app, at)
			gap := len(got.Conditions) > 0
			if !seen || gap && dropped {
				// Dropping an epoch may uncover an earlier one that showed the same times.
				asExpected := gap && got.Sync == model.SyncUnknown || dropped
				check.Equal(f, fmt.Sprint("whether ", at, " is a gap"), asExpected, true)
				continue
			}
			if folded && got.ObservedAt <= want.ObservedAt {
				got.ObservedAt, got.ReconciledAt = want.ObservedAt, want.ReconciledAt
			}
			if dropped && got.LastHealthy == nil {
				want.LastHealthy = nil
			}
			bothKnown := got.LastHealthy != nil && want.LastHealthy != nil
			if folded && bothKnown && got.LastHealthy.At <= want.LastHealthy.At {
				got.LastHealthy.At = want.LastHealthy.At
			}
			check.Equal(f, fmt.Sprint(app, " at ", at), got, want)
		}
	}
	var count int64
	for _, line := range check.Must(db.History(f.ctx, HistoryFilter{All: true}))(f) {
		count += line.Count
	}
	view := check.Must(db.Query(f.ctx, `SELECT coalesce(sum(count), 0) FROM comparisons`))(f)
	check.Equal(f, "comparisons in the view", view.Rows[0][0], any(count))
	check.Equal(f, "whether every comparison is counted", count == int64(len(r.lines)) || dropped, true)
	check.Equal(f, "faults", check.Must(db.Check(f.ctx))(f), nil)
}

func (r *replay) compareTimelines(f *fixture) {
	db := f.Alive(model.TimeOf(f.wall), nil)
	for _, line := range check.Must(db.Timelines(f.ctx, "", check.Must(db.Recorded(f.ctx))(f)))(f) {
		for _, span := range line.Spans {
			want := model.GapState
			// Events are whole seconds apart, so these are inside the span.
			for _, at := range []model.Time{span.Since + 1, span.Until - 1} {
				if s, seen := r.at(line.Name, at); seen {
					want = model.State{Sync: s.Sync, Health: s.Health}
				}
				check.Equal(f, fmt.Sprint("the timeline of ", line.Name, " at ", at), span.State, want)
			}
		}
	}
}

func TestAtEqualsAReplayBeforeAndAfterFolding(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if given := flag.Lookup(name); given.Value.String() == given.DefValue {
			check.OK(t, flag.Set(name, value))
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		f := newFixture(t, replayApps...)
		f.T = rt
		defer func() { _ = f.Close() }()
		r := play(rt, f)
		r.compare(f, false, false)
		r.compareTimelines(f)

		age := func(name string) time.Duration {
			return time.Duration(rapid.IntRange(0, 1200).Draw(rt, name)) * time.Second
		}
		for _, detail := range []time.Duration{age("detail"), 0} {
			check.OK(rt, f.ApplyRetention(f.ctx, Retention{Detail: detail, Keep: year, MaxSize: 1 << 30}))
			r.compare(f, true, false)
		}
		r.compareTimelines(f)

		before := check.Must(f.Statuses(f.ctx, ""))(rt)
		check.OK(rt, f.ApplyRetention(f.ctx, Retention{Keep: age("keep"), MaxSize: 1 << 30}))
		after := check.Must(f.Statuses(f.ctx, ""))(rt)
		for i := range after {
			// The last healthy revision is a piece of history, and goes with it.
			if after[i].LastHealthy == nil {
				before[i].LastHealthy = nil
			}
		}
		check.Equal(rt, "the state now", after, before)
		r.compare(f, true, true)
	})
}
