package store

import (
	"encoding/json"

	"github.com/reckon-cd/reckon/store/model"
)

// tally sums up comparisons of one run: the id of the last, their count, and how many had the level Latest.
type tally struct {
	last, count, latest                 int64
	startedAt, observedAt, reconciledAt model.Time
}

func (t *tally) columns() []any {
	return []any{&t.last, &t.count, &t.latest, &t.startedAt, &t.observedAt, &t.reconciledAt}
}

// add extends t by comparisons that came after it.
func (t tally) add(later tally) tally {
	if t.count == 0 {
		return later
	}
	if later.count == 0 {
		return t
	}
	later.count += t.count
	later.latest += t.latest
	later.startedAt = t.startedAt
	if later.reconciledAt == 0 {
		later.reconciledAt = t.reconciledAt
	}
	return later
}

// run is a row of the view _runs: consecutive comparisons of one application that found the same.
// Its reconciledAt is the application's as the run ended, whether or not the run changed that.
type run struct {
	id  int64
	app string
	tally
	final              bool
	outcome            model.Outcome
	lastGood           model.LastGood
	conditions, others string
}

const runColumns = `r.last, r.count, r.latest, r.started_at, r.observed_at, coalesce(r.reconciled_at, 0),
	r.id, r.app, r.final, r.target, r.sync, r.health, coalesce(r.revision, ''), coalesce(r.error, ''), r.unobserved,
	coalesce(r.last_good_revision, ''), coalesce(r.last_good_sync, ''), r.conditions, coalesce(r.others, '')`

func (r *run) columns() []any {
	o := &r.outcome
	return append(r.tally.columns(), &r.id, &r.app, &r.final, &o.Target, &o.Sync, &o.Health, &o.Revision, &o.Error,
		&o.Unobserved, &r.lastGood.Revision, &r.lastGood.Sync, &r.conditions, &r.others)
}

func (r *run) decodeOutcome() (model.Outcome, error) {
	o := r.outcome
	o.Revisions = model.Commit{SHA: o.Revision, Others: r.others}.Revisions()
	if r.lastGood.Sync != "" {
		o.LastGood = new(r.lastGood)
	}
	err := json.Unmarshal([]byte(r.conditions), &o.Conditions)
	return o, err
}

func (r *run) sameOutcome(other *run) bool {
	a, b := r.outcome, other.outcome
	return a.Target == b.Target && a.Sync == b.Sync && a.Health == b.Health &&
		a.Revision == b.Revision && a.Error == b.Error &&
		r.lastGood == other.lastGood && r.conditions == other.conditions && r.others == other.others
}

// line presents some of the run's comparisons as a line of history.
func (r *run) line(t tally) (model.Comparison, error) {
	c := model.Comparison{
		ID:         t.last,
		App:        r.app,
		Level:      model.Recent,
		Since:      t.startedAt,
		ObservedAt: t.observedAt,
		Count:      t.count,
	}
	if t.latest > 0 {
		c.Level = model.Latest
		if r.outcome.Error == "" {
			c.ReconciledAt = t.reconciledAt
		}
	}
	var err error
	c.Outcome, err = r.decodeOutcome()
	return c, err
}

// runsBefore reads a page of an application's runs, newest first.
func (s *session) runsBefore(app, id int64, limit int) ([]run, error) {
	return collect(s, `SELECT `+runColumns+` FROM _runs r WHERE r.app_id = ? AND r.id < ? ORDER BY r.id DESC LIMIT ?`,
		args{app, id, limit}, (*run).columns)
}
