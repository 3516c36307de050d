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
	return r.TimelinesOf(ctx, func(app string) bool { return name == "" || app == name }, period)
}

// TimelinesOf is Timelines for the applications whose names are wanted.
func (r *Reader) TimelinesOf(
	ctx context.Context, wanted func(app string) bool, period model.Period,
) ([]model.Timeline, error) {
	return read(ctx, r, "timelines", func(s *session) ([]model.Timeline, error) {
		q, err := newTimelineQuery(s, period)
		if err != nil {
			return nil, err
		}
		apps, err := s.apps()
		if err != nil {
			return nil, err
		}

		timelines := []model.Timeline{}
		for _, app := range apps {
			if !wanted(app.name) {
				continue
			}
			timeline, err := q.timeline(app)
			if err != nil {
				return nil, err
			}
			if timeline != nil {
				timelines = append(timelines, *timeline)
			}
		}
		return timelines, nil
	})
}

// timelineQuery holds what the timelines of one period share.
type timelineQuery struct {
	*session
	period model.Period
	epochs epochs
	window window
	// visible is the result of epochs.visibleParts.
	visible [][]model.Period
}

func newTimelineQuery(s *session, period model.Period) (*timelineQuery, error) {
	all, err := s.epochs()
	if err != nil {
		return nil, err
	}
	w, err := s.window(all, period.Since, period.Until)
	if err != nil {
		return nil, err
	}
	return &timelineQuery{session: s, period: period, epochs: all, window: w, visible: all.visibleParts(period)}, nil
}

// timeline returns nil if the application was not managed in the period.
func (q *timelineQuery) timeline(app storedApp) (*model.Timeline, error) {
	spans, err := q.spans(app)
	if err != nil {
		return nil, err
	}
	life, err := q.life(app, spans)
	if err != nil || life.Length() == 0 {
		return nil, err
	}

	timeline := model.NewTimeline(app.name, life, spans)
	if timeline.Canaries, err = q.canaryRuns(app.name, q.period); err != nil {
		return nil, err
	}
	if timeline.Events, err = q.targetEvents(app, q.window); err != nil {
		return nil, err
	}
	return &timeline, nil
}

// life returns the part of the period in which an application was managed.
func (q *timelineQuery) life(app storedApp, spans []model.Span) (model.Period, error) {
	var life model.Period
	err := q.scan(`
		SELECT coalesce((SELECT started_at FROM runs WHERE app = ?1 ORDER BY id LIMIT 1), ?2),
			coalesce((SELECT observed_at FROM heads WHERE app = ?1 AND NOT ?3), ?2)`,
		args{app.id, newest, app.managed}, &life.Since, &life.Until)
	if err != nil {
		return life, err
	}
	// After a jump of the clock, the first run need not be the earliest.
	for _, span := range spans {
		life.Since = min(life.Since, span.Since)
		life.Until = max(life.Until, span.Until)
	}
	return life.Within(q.period), nil
}

// runSpan is a run's state. Its end is known only if it was the last before the application left the configuration.
type runSpan struct {
	id int64
	model.Span
}

func (r *runSpan) columns() []any {
	return []any{
		&r.id, &r.Since, &r.Until, decoded(model.SyncStatuses, &r.Sync), decoded(model.Healths, &r.Health),
		decoded(model.SyncStatuses, &r.LastGoodSync),
	}
}

// spans returns an application's states in the period, ordered by time.
func (q *timelineQuery) spans(app storedApp) ([]model.Span, error) {
	runs, err := collect(q.session, `
		SELECT r.id, r.started_at, CASE WHEN r.final THEN (SELECT observed_at FROM _runs WHERE id = r.id) ELSE ?4 END,
			r.sync, r.health, r.last_good_sync
		FROM runs r
		WHERE r.app = ?1 AND r.id BETWEEN coalesce((SELECT max(id) FROM runs WHERE app = ?1 AND id < ?2), 0) AND ?3
		ORDER BY r.id`,
		args{app.id, q.window.first, q.window.last, newest}, (*runSpan).columns)
	if err != nil {
		return nil, err
	}
	if len(runs) > 0 {
		last := &runs[len(runs)-1]
		stalledAt, err := q.stalledAt(app, last.id)
		if err != nil {
			return nil, err
		}
		last.Until = min(last.Until, stalledAt)
	}

	var spans []model.Span
	for i, r := range runs {
		// A run lasts until the next one of its epoch, or else until the epoch ends.
		epoch := q.epochs.of(r.id)
		if i+1 < len(runs) && q.epochs.of(runs[i+1].id) == epoch {
			r.Until = min(r.Until, runs[i+1].Since)
		}
		for _, visible := range q.visible[epoch] {
			if part := visible.Within(r.Period); part.Length() > 0 {
				spans = append(spans, model.Span{Period: part, State: r.State})
			}
		}
	}
	slices.SortFunc(spans, func(a, b model.Span) int { return cmp.Compare(a.Since, b.Since) })
	return spans, nil
}

// visibleParts returns, for each epoch, its parts of a period that no later epoch covers again.
// Epochs overlap when the clock has been set back.
func (all epochs) visibleParts(period model.Period) [][]model.Period {
	visible := make([][]model.Period, len(all))
	earliestLater := endOfTime
	for i, e := range slices.Backward(all) {
		visible[i] = []model.Period{period.Within(model.Period{Since: e.startedAt, Until: e.endedAt})}
		if earliestLater < e.endedAt {
			for _, later := range all[i+1:] {
				visible[i] = outsideEpoch(visible[i], later)
			}
		}
		earliestLater = min(earliestLater, e.startedAt)
	}
	return visible
}

// outsideEpoch returns the parts of some periods that lie before or after an epoch.
func outsideEpoch(periods []model.Period, e epoch) []model.Period {
	before := model.Period{Since: -endOfTime, Until: e.startedAt}
	after := model.Period{Since: e.endedAt, Until: endOfTime}
	var parts []model.Period
	for _, p := range periods {
		parts = append(parts, p.Within(before), p.Within(after))
	}
	return slices.DeleteFunc(parts, func(p model.Period) bool { return p.Length() == 0 })
}
