package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

const canaryID = `(SELECT id FROM canaries WHERE (target, namespace, name) = (?1, ?2, ?3))`

func canaryArgs(k model.CanaryKey, more ...any) args {
	return append(args{k.Target, k.Namespace, k.Name}, more...)
}

// SaveCanary stores a canary's state together with the steps that led to it.
func (s *Store) SaveCanary(k model.CanaryKey, app string, state model.CanaryState, steps []model.CanaryStep) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		err := t.exec(`INSERT INTO canaries (target, namespace, name, app, state) VALUES (?1, ?2, ?3, ?4, ?5)
			ON CONFLICT DO UPDATE SET app = ?4, state = ?5, managed = 1`, canaryArgs(k, app, string(data))...)
		for _, step := range steps {
			err = errors.Join(err, t.exec(`
				INSERT INTO canary_steps (canary, after, at, run, revision, phase, weight, subject, passed, value, message)
				VALUES (`+canaryID+`, `+lastSeq+`, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)`,
				canaryArgs(k, t.now, step.Run, step.Revision, step.Phase, step.Weight, step.Check, step.Passed, step.Value, step.Message)...))
		}
		return err
	})
}

// LoadCanary returns what SaveCanary stored, or a zero state. After a recovery, the lack of one proves nothing.
func (s *Store) LoadCanary(ctx context.Context, k model.CanaryKey) (model.CanaryState, error) {
	return read(ctx, s.Reader, "the state of the canary "+k.Name, func(s *session) (state model.CanaryState, err error) {
		var data []byte
		if err = s.scan(`SELECT coalesce(max(state), iif(EXISTS (SELECT 1 FROM notices WHERE type = ?4), '{"doubted": true}', '{}'))
			FROM canaries WHERE id = `+canaryID, canaryArgs(k, model.Recovered), &data); err == nil {
			err = decodeState(data, &state)
		}
		return state, err
	})
}

// SetManagedCanaries says which canaries are run. The others keep their state and history.
func (s *Store) SetManagedCanaries(keys []model.CanaryKey) error {
	list, _ := json.Marshal(append([]model.CanaryKey{}, keys...))
	return s.writer.commit(func(t *tx) error {
		return t.exec(`UPDATE canaries SET managed = NOT managed WHERE managed <> (
			(target, namespace, name) IN (SELECT value ->> 'target', value ->> 'namespace', value ->> 'name' FROM json_each(?)))`, string(list))
	})
}

// Canaries lists those that are run.
func (r *Reader) Canaries(ctx context.Context) ([]model.Canary, error) {
	return read(ctx, r, "the canaries", (*session).canaries)
}

func (s *session) canaries() ([]model.Canary, error) {
	all := []model.Canary{}
	var k model.CanaryKey
	var app string
	var data []byte
	err := s.each(`SELECT target, namespace, name, app, state FROM canaries WHERE managed ORDER BY name, namespace, target`, nil,
		[]any{&k.Target, &k.Namespace, &k.Name, &app, &data}, func() error {
			var state model.CanaryState
			err := decodeState(data, &state)
			all = append(all, state.Of(k, app))
			return err
		})
	return all, err
}

// CanarySteps lists the steps of one run, or with a negative one of all, oldest first.
func (r *Reader) CanarySteps(ctx context.Context, k model.CanaryKey, run int64) ([]model.CanaryStep, error) {
	return read(ctx, r, "the steps of the canary "+k.Name, func(s *session) ([]model.CanaryStep, error) {
		return collect(s, `SELECT at, run, revision, phase, weight, subject, passed, value, message FROM canary_steps
			WHERE canary = `+canaryID+` AND (run = ?4 OR ?4 < 0) ORDER BY id`, canaryArgs(k, run),
			func(c *model.CanaryStep) []any {
				return []any{&c.At, &c.Run, &c.Revision, &c.Phase, &c.Weight, &c.Check, &c.Passed, &c.Value, &c.Message}
			})
	})
}

// canaryRuns lists the runs of an application's canaries that reach into a period, oldest first.
func (s *session) canaryRuns(app string, p model.Period) ([]model.CanaryRun, error) {
	return collect(s, `
		SELECT c.target, c.namespace, c.name, first.run, first.revision, first.at, last.at, last.phase, last.message
		FROM (SELECT canary, min(id) AS first, coalesce(min(iif(phase IN ('Succeeded', 'Failed', 'Initialized'), id, NULL)), max(id)) AS last FROM canary_steps
		      WHERE run > 0 AND canary IN (SELECT id FROM canaries WHERE app = ?) GROUP BY canary, run) runs
		JOIN canaries c ON c.id = runs.canary JOIN canary_steps first ON first.id = runs.first JOIN canary_steps last ON last.id = runs.last
		WHERE last.at >= ? AND first.at <= ? ORDER BY first.id`, args{app, p.Since, p.Until},
		func(r *model.CanaryRun) []any {
			return []any{&r.Target, &r.Namespace, &r.Name, &r.Run, &r.Revision, &r.Since, &r.Until, &r.Phase, &r.Message}
		})
}
