package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Recorded is the period from the earliest time in the history to the latest.
func (r *Reader) Recorded(ctx context.Context) (model.Period, error) {
	return read(ctx, r, "the history's period", func(s *session) (p model.Period, err error) {
		all, err := s.epochs()
		for i, e := range all {
			if i == 0 {
				p.Since = e.startedAt
			}
			p = model.Period{Since: min(p.Since, e.startedAt), Until: max(p.Until, e.endedAt)}
		}
		return p, err
	})
}

// Timelines returns the states over a period of the named application, or of
// each that was managed in it. A timeline covers only the application's own life.
func (r *Reader) Timelines(ctx context.Context, name string, period model.Period) ([]model.Timeline, error) {
	return read(ctx, r, "timelines", func(s *session) ([]model.Timeline, error) {
		all, err := s.epochs()
		if err != nil {
			return nil, err
		}
		w, err := s.window(all, period.Since, period.Until)
		if err != nil {
			return nil, err
		}
		apps, err := s.apps()
		timelines, shown := []model.Timeline{}, all.shown(period)
		for _, app := range apps {
			if name != "" && app.name != name {
				continue
			}
			spans, life, err := s.spans(app, all, shown, w)
			if err != nil {
				return nil, err
			}
			if life = life.Within(period); life.Length() > 0 {
				timeline := model.NewTimeline(app.name, life, spans)
				if timeline.Canaries, err = s.canaryRuns(app.name, period); err != nil {
					return nil, err
				}
				if timeline.Events, err = s.targetEvents(app, w); err != nil {
					return nil, err
				}
				timelines = append(timelines, timeline)
			}
		}
		return timelines, err
	})
}

// shown returns, for each epoch, its parts of a period that no later epoch covers again.
func (all epochs) shown(period model.Period) [][]model.Period {
	shown := make([][]model.Period, len(all))
	earliestLater := endOfTime
	for i, e := range slices.Backward(all) {
		shown[i] = []model.Period{period.Within(model.Period{Since: e.startedAt, Until: e.endedAt})}
		for j := i + 1; j < len(all) && earliestLater < e.endedAt; j++ {
			var rest []model.Period
			for _, p := range shown[i] {
				rest = append(rest, p.Within(model.Period{Since: -endOfTime, Until: all[j].startedAt}), p.Within(model.Period{Since: all[j].endedAt, Until: endOfTime}))
			}
			shown[i] = slices.DeleteFunc(rest, func(p model.Period) bool { return p.Length() == 0 })
		}
		earliestLater = min(earliestLater, e.startedAt)
	}
	return shown
}

// spans returns an application's states in a window, and the period in which it was managed.
func (s *session) spans(app storedApp, all epochs, shown [][]model.Period, w window) (spans []model.Span, life model.Period, err error) {
	err = s.scan(`
		SELECT coalesce((SELECT started_at FROM runs WHERE app = ?1 ORDER BY id LIMIT 1), ?2),
			coalesce((SELECT observed_at FROM heads WHERE app = ?1 AND NOT ?3), ?2)`,
		args{app.id, newest, app.managed}, &life.Since, &life.Until)
	if err != nil {
		return nil, life, err
	}
	var id int64
	var row, open model.Span
	lastEpoch := -1
	closeOpen := func() {
		for _, part := range shown[lastEpoch] {
			if part = part.Within(open.Period); part.Length() > 0 {
				spans = append(spans, model.Span{Period: part, State: open.State})
				// After a jump of the clock, the first run need not be the earliest.
				life = model.Period{Since: min(life.Since, part.Since), Until: max(life.Until, part.Until)}
			}
		}
	}
	err = s.each(`
		SELECT r.id, r.started_at, CASE WHEN r.final THEN (SELECT observed_at FROM _runs WHERE id = r.id) ELSE ?4 END,
			r.sync, r.health, r.last_good_sync
		FROM runs r
		WHERE r.app = ?1 AND r.id BETWEEN coalesce((SELECT max(id) FROM runs WHERE app = ?1 AND id < ?2), 0) AND ?3 ORDER BY r.id`,
		args{app.id, w.first, w.last, newest},
		[]any{&id, &row.Since, &row.Until, decoded(model.SyncStatuses, &row.Sync), decoded(model.Healths, &row.Health), decoded(model.SyncStatuses, &row.LastGoodSync)},
		func() error {
			epoch := all.of(id)
			if epoch == lastEpoch {
				open.Until = min(open.Until, row.Since)
			}
			if lastEpoch >= 0 {
				closeOpen()
			}
			open, lastEpoch = row, epoch
			return nil
		})
	if lastEpoch >= 0 {
		closeOpen()
	}
	slices.SortFunc(spans, func(a, b model.Span) int { return cmp.Compare(a.Since, b.Since) })
	return spans, life, err
}
