package store

import (
	"context"
	"encoding/json"

	"github.com/reckon-cd/reckon/store/model"
)

// SaveTarget stores a target's state together with the events that led to it.
func (s *Store) SaveTarget(name string, state model.TargetState, events ...model.Notice) error {
	return s.writer.commit(saveTarget(name, state, events))
}

// SaveHeartbeat is SaveTarget for a heartbeat that has changed nothing else. Like Repeat, it does not wait for the
// disk.
func (s *Store) SaveHeartbeat(name string, state model.TargetState) error {
	return s.writer.later(saveTarget(name, state, nil))
}

// saveTarget encodes the state at once, since the caller may change it before the write runs.
func saveTarget(name string, state model.TargetState, events []model.Notice) func(*tx) error {
	data, encodeErr := json.Marshal(state)
	return func(t *tx) error {
		if encodeErr != nil {
			return encodeErr
		}
		err := t.exec(`INSERT OR REPLACE INTO targets VALUES (?, ?, `+openEpoch+`, ?)`, name, string(data), t.now)
		if err != nil {
			return err
		}
		return t.addNotices(events...)
	}
}

// RemoveTarget forgets a target, its pending cleanups and its current mirrors, in one transaction.
// The history of the mirrors stays, and so does the inventory, in case the cluster comes back.
func (s *Store) RemoveTarget(name string, event model.Notice) error {
	return s.writer.commit(func(t *tx) error {
		err := t.execAll([]string{
			`DELETE FROM targets WHERE name = ?`,
			`DELETE FROM removals WHERE target = ?`,
			`UPDATE clusters SET bound = 0 WHERE target = ?`,
		}, name)
		if err != nil {
			return err
		}
		if err := t.endMirrors(`m.target = ?`, name); err != nil {
			return err
		}
		return t.addNotices(event)
	})
}

// Targets lists the targets.
func (r *Reader) Targets(ctx context.Context) ([]model.Target, error) {
	return read(ctx, r, "the targets", (*session).targets)
}

func (s *session) targets() ([]model.Target, error) {
	return collect(s, `
		SELECT t.name, t.state,
			(SELECT json_group_array(p.app ORDER BY p.app) FROM placements p JOIN apps a ON a.name = p.app
				WHERE p.target = t.name AND a.managed),
			(SELECT json_group_array(app ORDER BY app) FROM removals WHERE target = t.name)
		FROM targets t ORDER BY t.name`, nil,
		func(t *model.Target) []any {
			return []any{&t.Name, fromJSON(&t.TargetState), fromJSON(&t.Applications), fromJSON(&t.Removals)}
		})
}

// Placements lists where each application runs, or last ran.
func (s *Store) Placements(ctx context.Context) ([]model.Placement, error) {
	return read(ctx, s.Reader, "the placements", func(s *session) ([]model.Placement, error) {
		return collect(s, `SELECT app, target, chosen FROM placements`, nil,
			func(p *model.Placement) []any { return []any{&p.App, &p.Target, &p.Chosen} })
	})
}

// Move stores placements, together with the cleanups that they leave pending on the former targets.
func (s *Store) Move(moves []model.Move, events []model.Notice) error {
	return s.writer.commit(func(t *tx) error {
		for _, m := range moves {
			if err := t.move(m); err != nil {
				return err
			}
		}
		return t.addNotices(events...)
	})
}

func (t *tx) move(m model.Move) error {
	if err := t.exec(`INSERT OR REPLACE INTO placements VALUES (?, ?, ?)`, m.App, m.Target, m.Chosen); err != nil {
		return err
	}
	// An application that comes back to a target wants its objects there again.
	if err := t.exec(`DELETE FROM removals WHERE (app, target) = (?, ?)`, m.App, m.Target); err != nil {
		return err
	}
	return t.exec(`
		INSERT OR REPLACE INTO removals
		SELECT ?1, ?2, ?3 WHERE EXISTS (
			SELECT 1 FROM inventory
			WHERE target = ?2 AND target <> '' AND app = (SELECT id FROM apps WHERE name = ?1))`,
		m.App, m.Cleanup.Target, m.Cleanup.Held)
}

// Cleanups lists an application's pending cleanups.
func (s *Store) Cleanups(ctx context.Context, app string) ([]model.Cleanup, error) {
	return read(ctx, s.Reader, "the removals of "+app, func(s *session) ([]model.Cleanup, error) {
		return collect(s, `SELECT target, held FROM removals WHERE app = ? ORDER BY target`, args{app},
			func(r *model.Cleanup) []any { return []any{&r.Target, &r.Held} })
	})
}

// AllowCleanups lifts the hold on an application's pending cleanups.
func (s *Store) AllowCleanups(app string) error {
	return s.writer.commit(func(t *tx) error { return t.exec(`UPDATE removals SET held = 0 WHERE app = ?`, app) })
}

// EndCleanup records that an application has nothing left to clean up on a target.
func (s *Store) EndCleanup(app, target string, event model.Notice) error {
	return s.writer.commit(func(t *tx) error {
		if err := t.exec(`DELETE FROM removals WHERE (app, target) = (?, ?)`, app, target); err != nil {
			return err
		}
		return t.addNotices(event)
	})
}
