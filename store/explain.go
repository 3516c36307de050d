package store

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Explain gathers what the history has on an application at a time or, with zero, as it was last recorded.
// The logs of its causes, and the advice, are not in the database.
func (r *Reader) Explain(ctx context.Context, name string, at model.Time) (model.Explanation, error) {
	return read(ctx, r, "the history of "+name, func(s *session) (e model.Explanation, err error) {
		q, err := s.newExplainQuery(at)
		if err != nil {
			return e, err
		}
		if err := q.chooseApp(name); err != nil {
			return e, err
		}
		status, err := q.status()
		if err != nil {
			return e, err
		}

		e = explanationOf(status)
		if e.Since, err = q.since(status.Outcome); err != nil {
			return e, err
		}
		if slices.ContainsFunc(e.Conditions, func(c model.Condition) bool { return c.Type == model.AutoRolledBack }) {
			if err := q.addRolledBackCauses(&e); err != nil {
				return e, err
			}
		}
		err = q.addLastChange(&e)
		return e, err
	})
}

// StateSince returns Explanation.Since for each of some statuses, which are those of a time or, with zero, the last.
func (r *Reader) StateSince(ctx context.Context, statuses []model.Status, at model.Time) ([]model.Time, error) {
	return read(ctx, r, "when the states began", func(s *session) ([]model.Time, error) {
		q, err := s.newExplainQuery(at)
		if err != nil {
			return nil, err
		}
		times := make([]model.Time, len(statuses))
		for i, status := range statuses {
			if err := q.chooseApp(status.Name); err != nil {
				return nil, err
			}
			if times[i], err = q.since(status.Outcome); err != nil {
				return nil, err
			}
		}
		return times, nil
	})
}

// explainQuery is one application at one moment.
type explainQuery struct {
	*session
	app storedApp
	seq int64
	at  model.Time
	// past is nil if the moment is the last that was recorded.
	past *past
}

func (s *session) newExplainQuery(at model.Time) (*explainQuery, error) {
	if at == 0 {
		return &explainQuery{session: s, seq: newest, at: endOfTime}, nil
	}
	p, err := s.past(at)
	if err != nil {
		return nil, err
	}
	return &explainQuery{session: s, seq: p.seq, at: at, past: p}, nil
}

func (q *explainQuery) chooseApp(name string) (err error) {
	q.app.name = name
	q.app.id, err = q.appID(name)
	return err
}

func (q *explainQuery) status() (status model.Status, err error) {
	if q.past == nil {
		status, _, err = q.statusAt(q.app, newest)
	} else {
		status, _, err = q.past.status(q.app)
	}
	return status, err
}

func explanationOf(status model.Status) model.Explanation {
	e := model.Explanation{
		Name: status.Name, Outcome: status.Outcome, ObservedAt: status.ObservedAt,
		Images: status.Images, LastHealthy: status.LastHealthy,
		Resources: []model.Resource{}, Causes: []model.ExplainedCause{}, Changes: []model.ObjectChange{},
	}
	for _, r := range status.Resources {
		if r.HasProblem() && !status.Unobserved {
			e.Resources = append(e.Resources, r)
		}
	}
	for _, cause := range status.Causes {
		e.Causes = append(e.Causes, model.ExplainedCause{Cause: cause})
	}
	return e
}

// since returns when the application last became, or ceased to be, Synced and Healthy. It is zero in a gap.
func (q *explainQuery) since(now model.Outcome) (at model.Time, err error) {
	if slices.ContainsFunc(now.Conditions, func(c model.Condition) bool { return c.Type == model.Gap }) {
		return 0, nil
	}
	isGood := `(sync = 0 AND health = 0 AND NOT ` + q.column(causesSchema, `revoked`, `0`) + `)`
	err = q.scan(`
		SELECT coalesce((
			SELECT started_at FROM runs WHERE app = ?1 AND id <= ?2 AND id > coalesce((
				SELECT id FROM runs WHERE app = ?1 AND id <= ?2 AND `+isGood+` <> ?3 ORDER BY id DESC LIMIT 1), 0)
			ORDER BY id LIMIT 1), 0)`, args{q.app.id, q.seq, now.Good()}, &at)
	return at, err
}

// addRolledBackCauses adds the causes that held as the last automatic rollback made its first attempt.
func (q *explainQuery) addRolledBackCauses(e *model.Explanation) error {
	var seq int64
	err := q.scan(`
		SELECT coalesce(min(after), 0) FROM operations
		WHERE app = ?1 AND cause = ?3 AND after <= ?2 AND after >= (
			SELECT coalesce(max(after), 0) FROM operations WHERE app = ?1 AND after <= ?2 AND cause IN (?4, ?5)
				AND after < (SELECT max(after) FROM operations WHERE app = ?1 AND after <= ?2 AND cause = ?3))`,
		args{
			q.app.id, q.seq, code(model.Triggers, model.AutoRollback),
			code(model.Triggers, model.Auto), code(model.Triggers, model.Manual),
		}, &seq)
	if err != nil {
		return err
	}
	then, _, err := q.statusAt(q.app, seq)
	for _, cause := range then.Causes {
		if !slices.ContainsFunc(e.Causes, func(c model.ExplainedCause) bool { return c.String() == cause.String() }) {
			e.Causes = append(e.Causes, model.ExplainedCause{Cause: cause, RolledBack: true})
		}
	}
	return err
}

// addLastChange adds the last sync that had begun by the moment, and that has changed an object.
func (q *explainQuery) addLastChange(e *model.Explanation) error {
	var id, after int64
	err := q.scan(`
		SELECT id, after FROM operations o
		WHERE app = ?1 AND (after < ?2 OR after = ?2 AND started_at <= ?3) AND EXISTS (
			SELECT 1 FROM steps WHERE operation = o.id AND result = ?4 AND action NOT IN (?5, ?6))
		ORDER BY after DESC, id DESC LIMIT 1`,
		args{
			q.app.id, q.seq, q.at, code(model.Results, model.Done),
			code(model.Actions, model.Adopt), code(model.Actions, model.RunHook),
		}, &id, &after)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	found, err := q.syncs(where{clauses: []string{`o.id = ?`}, values: args{id}}, `o.id`, 1)
	if err != nil {
		return err
	}

	sync := found[0]
	for _, step := range sync.Resources {
		if step.Changed() {
			change := model.ObjectChange{
				ResourceKey: step.ResourceKey, Action: step.Action, Fields: orEmpty(step.Fields),
			}
			e.Changes = append(e.Changes, change)
		}
	}
	then := sync.AsOf(q.at)
	e.LastChange = &model.LastChange{
		SyncID: id, Trigger: sync.Trigger, Phase: then.Phase, Revision: sync.Revision,
		StartedAt: sync.StartedAt, FinishedAt: then.FinishedAt,
	}
	e.LastChange.Commits, err = q.commitsOf(sync, after)
	return err
}

// SyncCommits returns LastChange.Commits for each of some syncs.
func (r *Reader) SyncCommits(ctx context.Context, syncs []model.Sync) ([][]model.Commit, error) {
	return read(ctx, r, "the commits of syncs", func(s *session) (commits [][]model.Commit, err error) {
		commits = make([][]model.Commit, len(syncs))
		for i, sync := range syncs {
			var after int64
			// Retention may have deleted the sync since it was listed.
			err := s.scan(`SELECT coalesce(max(after), 0) FROM operations WHERE id = ?`, args{sync.ID}, &after)
			if err != nil {
				return nil, err
			}
			if commits[i], err = s.commitsOf(sync, after); err != nil {
				return nil, err
			}
		}
		return commits, nil
	})
}

// commitsOf returns the commits that edited a sync's objects since each was last written.
// One poll may bring many commits, of which the newest need have nothing to do with the application.
func (s *session) commitsOf(sync model.Sync, after int64) (commits []model.Commit, err error) {
	const most = 5
	columns := func(c *model.Commit) []any { return []any{&c.SHA, &c.Author, &c.Subject} }
	done := code(model.Results, model.Done)
	if sync.Trigger == model.Auto || sync.Trigger == model.Manual {
		commits, err = collect(s, `
			SELECT v.sha, v.author, v.subject
			FROM steps s JOIN edits e ON e.resource = s.resource JOIN revisions v ON v.id = e.revision
			WHERE s.operation = ?1 AND s.result = ?3 AND e.since <= ?2 AND e.since > coalesce((
				SELECT o.after FROM steps earlier JOIN operations o ON o.id = earlier.operation
				WHERE earlier.resource = s.resource AND earlier.operation < ?1 AND earlier.result = ?3 AND o.cause <> ?4
				ORDER BY earlier.operation DESC LIMIT 1), 0)
			GROUP BY v.sha ORDER BY max(e.since) DESC, max(e.position) DESC LIMIT ?5`,
			args{sync.ID, after, done, code(model.Triggers, model.SelfHeal), most}, columns)
		slices.Reverse(commits)
	}
	if err != nil || len(commits) > 0 {
		return commits, err
	}
	return collect(s, `
		SELECT v.sha, v.author, v.subject FROM operations o JOIN revisions v ON v.id = o.revision WHERE o.id = ?`,
		args{sync.ID}, columns)
}
