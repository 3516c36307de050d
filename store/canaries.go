package store

import (
	"context"
	"encoding/json"

	"github.com/reckon-cd/reckon/store/model"
)

// canaryID finds a canary by the first three values of canaryArgs.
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
		err := t.exec(`
			INSERT INTO canaries (target, namespace, name, app, state) VALUES (?1, ?2, ?3, ?4, ?5)
			ON CONFLICT DO UPDATE SET app = ?4, state = ?5, managed = 1`,
			canaryArgs(k, app, string(data))...)
		if err != nil {
			return err
		}
		for _, step := range steps {
			if err := t.addCanaryStep(k, step); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tx) addCanaryStep(k model.CanaryKey, s model.CanaryStep) error {
	return t.exec(`
		INSERT INTO canary_steps (canary, after, at, run, revision, phase, weight, subject, passed, value, message)
		VALUES (`+canaryID+`, `+lastSeq+`, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)`,
		canaryArgs(k, t.now, s.Run, s.Revision, s.Phase, s.Weight, s.Check, s.Passed, s.Value, s.Message)...)
}

// LoadCanary returns what SaveCanary stored, or a zero state. If the database has been through a recovery, a missing
// state may have been lost, so it is marked as Unverified.
func (s *Store) LoadCanary(ctx context.Context, k model.CanaryKey) (model.CanaryState, error) {
	what := "the state of the canary " + k.Name
	return read(ctx, s.Reader, what, func(s *session) (state model.CanaryState, err error) {
		var data []byte
		err = s.scan(`
			SELECT coalesce(max(state), iif(EXISTS (SELECT 1 FROM notices WHERE type = ?4), '{"doubted": true}', '{}'))
			FROM canaries WHERE id = `+canaryID, canaryArgs(k, model.Recovered), &data)
		if err != nil {
			return state, err
		}
		err = decodeState(data, &state)
		return state, err
	})
}

// SetManagedCanaries says which canaries reckon runs. The others keep their state and history.
func (s *Store) SetManagedCanaries(keys []model.CanaryKey) error {
	list, err := jsonArray(keys)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		return t.exec(`
			UPDATE canaries SET managed = NOT managed
			WHERE managed <> ((target, namespace, name) IN (
				SELECT value ->> 'target', value ->> 'namespace', value ->> 'name' FROM json_each(?)))`, list)
	})
}

// Canaries lists the managed canaries.
func (r *Reader) Canaries(ctx context.Context) ([]model.Canary, error) {
	return read(ctx, r, "the canaries", (*session).canaries)
}

func (s *session) canaries() ([]model.Canary, error) {
	const query = `
		SELECT target, namespace, name, app, state FROM canaries
		WHERE managed ORDER BY name, namespace, target`
	all := []model.Canary{}
	var k model.CanaryKey
	var app string
	var data []byte
	err := s.each(query, nil, []any{&k.Target, &k.Namespace, &k.Name, &app, &data}, func() error {
		var state model.CanaryState
		if err := decodeState(data, &state); err != nil {
			return err
		}
		all = append(all, state.Of(k, app))
		return nil
	})
	return all, err
}

// CanarySteps lists the steps of one run, oldest first. A negative run selects all runs.
func (r *Reader) CanarySteps(ctx context.Context, k model.CanaryKey, run int64) ([]model.CanaryStep, error) {
	return read(ctx, r, "the steps of the canary "+k.Name, func(s *session) ([]model.CanaryStep, error) {
		return collect(s, `
			SELECT at, run, revision, phase, weight, subject, passed, value, message FROM canary_steps
			WHERE canary = `+canaryID+` AND (run = ?4 OR ?4 < 0) ORDER BY id`,
			canaryArgs(k, run),
			func(c *model.CanaryStep) []any {
				return []any{&c.At, &c.Run, &c.Revision, &c.Phase, &c.Weight, &c.Check, &c.Passed, &c.Value, &c.Message}
			})
	})
}

// canaryRuns lists the runs of an application's canaries that reach into a period, oldest first.
func (s *session) canaryRuns(app string, p model.Period) ([]model.CanaryRun, error) {
	return collect(s, `
		SELECT c.target, c.namespace, c.name, first.run, first.revision, first.at, last.at, last.phase, last.message
		FROM (
			SELECT canary, min(id) AS first,
				coalesce(min(iif(phase IN ('Succeeded', 'Failed', 'Initialized'), id, NULL)), max(id)) AS last
			FROM canary_steps
			WHERE run > 0 AND canary IN (SELECT id FROM canaries WHERE app = ?)
			GROUP BY canary, run) runs
		JOIN canaries c ON c.id = runs.canary
		JOIN canary_steps first ON first.id = runs.first
		JOIN canary_steps last ON last.id = runs.last
		WHERE last.at >= ? AND first.at <= ?
		ORDER BY first.id`,
		args{app, p.Since, p.Until},
		func(r *model.CanaryRun) []any {
			return []any{
				&r.Target, &r.Namespace, &r.Name, &r.Run, &r.Revision, &r.Since, &r.Until, &r.Phase, &r.Message,
			}
		})
}
