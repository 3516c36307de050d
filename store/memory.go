package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// SetManaged says which applications the configuration holds. The others keep
// their history, state and inventory.
func (s *Store) SetManaged(names []string) error {
	defer s.inventoryVersion.Add(1)
	return s.writer.commit(func(t *tx) error {
		apps, err := t.apps()
		if err != nil {
			return err
		}
		for _, app := range apps {
			if app.managed && !slices.Contains(names, app.name) {
				if err := t.retire(app.id); err != nil {
					return err
				}
			}
		}
		for _, name := range names {
			err := t.exec(`INSERT INTO apps (name) VALUES (?) ON CONFLICT DO UPDATE SET managed = 1 WHERE NOT managed`, name)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tx) retire(app int64) error {
	return errors.Join(
		t.exec(`UPDATE apps SET managed = 0 WHERE id = ?`, app),
		t.endDrifts(`resource IN (SELECT id FROM resources WHERE app = ?)`, app, model.Dropped),
		t.exec(`UPDATE runs SET final = 1 WHERE id = (SELECT run FROM heads WHERE app = ?)`, app))
}

// SaveApp stores a change that comes with no comparison or sync.
func (s *Store) SaveApp(app string, m model.AppChange) error {
	return s.remembering(app, m, func(*tx, int64) error { return nil })
}

// remembering stores m and whatever also writes, in one transaction.
func (s *Store) remembering(name string, m model.AppChange, also func(t *tx, app int64) error) error {
	if len(m.Own)+len(m.Release) > 0 {
		defer s.inventoryVersion.Add(1)
	}
	return s.writer.commit(func(t *tx) error {
		app, err := t.appID(name)
		if err != nil {
			return err
		}
		if m.FormerTarget {
			return errors.Join(also(t, app), t.changeInventory(app, m))
		}
		state, err := json.Marshal(m.State)
		if err != nil {
			return err
		}
		return errors.Join(
			t.exec(`UPDATE apps SET state = ?1 WHERE id = ?2 AND state <> ?1`, string(state), app),
			// What follows also is ordered by the comparison that also may add.
			also(t, app), t.changeInventory(app, m), t.rememberObserved(app, m.Observed), t.addEdits(app, m.Edits))
	})
}

func (t *tx) rememberObserved(app int64, changes map[model.ResourceKey]*model.Observed) error {
	for k, observed := range changes {
		values := args{app, k.Group, k.Kind, k.Namespace, k.Name}
		query := `DELETE FROM observations WHERE (app, api_group, kind, namespace, name) = (?, ?, ?, ?, ?)`
		if observed != nil {
			data, err := json.Marshal(observed)
			if err != nil {
				return err
			}
			query, values = `INSERT OR REPLACE INTO observations VALUES (?, ?, ?, ?, ?, ?)`, append(values, string(data))
		}
		if err := errors.Join(t.exec(query, values...), t.recordDrifts(app, k, observed)); err != nil {
			return err
		}
	}
	return nil
}

// LoadApp returns what was last remembered of an application.
func (s *Store) LoadApp(ctx context.Context, name string) (model.AppChange, error) {
	return read(ctx, s.Reader, "the state of "+name, func(s *session) (model.AppChange, error) {
		m := model.AppChange{Observed: map[model.ResourceKey]*model.Observed{}}
		var app int64
		var data []byte
		if err := s.scan(`SELECT id, state FROM apps WHERE name = ?`, args{name}, &app, &data); err != nil {
			return m, err
		}
		if err := decodeState(data, &m.State); err != nil {
			return m, err
		}
		var key model.ResourceKey
		return m, s.each(`SELECT api_group, kind, namespace, name, observed FROM observations WHERE app = ?`,
			args{app}, append(keyColumns(&key), &data), func() error {
				observed := &model.Observed{}
				err := json.Unmarshal(data, observed)
				m.Observed[key] = observed
				return err
			})
	})
}

type storedApp struct {
	id      int64
	name    string
	managed bool
	synced  string
}

func (s *session) apps() ([]storedApp, error) {
	return collect(s, `SELECT id, name, managed, coalesce(synced, '') FROM apps ORDER BY name`, nil,
		func(a *storedApp) []any { return []any{&a.id, &a.name, &a.managed, &a.synced} })
}

func (s *session) appID(name string) (id int64, err error) {
	if err = s.scan(`SELECT id FROM apps WHERE name = ?`, args{name}, &id); err != nil {
		return 0, fmt.Errorf("application %s: %w", name, err)
	}
	return id, nil
}

// Names lists every application that has a history, managed or not.
func (r *Reader) Names(ctx context.Context) ([]string, error) {
	return read(ctx, r, "applications", func(s *session) ([]string, error) {
		return collect(s, `SELECT name FROM apps ORDER BY name`, nil, single[string])
	})
}
