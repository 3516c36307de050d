package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// SetManaged says which applications the configuration holds. The others keep
// their history, state and inventory.
func (s *Store) SetManaged(names []string) error {
	defer s.inventoryVersions.changedForAll()
	return s.writer.commit(func(t *tx) error {
		apps, err := t.apps()
		if err != nil {
			return err
		}
		for _, app := range apps {
			if app.managed && !slices.Contains(names, app.name) {
				if err := t.unmanage(app.id); err != nil {
					return err
				}
			}
		}

		for _, name := range names {
			err := t.exec(`
				INSERT INTO apps (name) VALUES (?)
				ON CONFLICT DO UPDATE SET managed = 1 WHERE NOT managed`, name)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// unmanage notes that an application has left the configuration, which ends its drift, causes and last run.
func (t *tx) unmanage(app int64) error {
	if err := t.endDrifts(`resource IN (SELECT id FROM resources WHERE app = ?)`, app, model.Dropped); err != nil {
		return err
	}
	return t.execAll([]string{
		`UPDATE apps SET managed = 0 WHERE id = ?`,
		`UPDATE cause_records SET until = ` + lastSeq + ` + 1, ended_at = (SELECT observed_at FROM heads WHERE app = ?1)
			WHERE app = ?1 AND until IS NULL`,
		`UPDATE runs SET final = 1 WHERE id = (SELECT run FROM heads WHERE app = ?)`,
	}, app)
}

// SaveApp stores a change that comes with no comparison or sync.
func (s *Store) SaveApp(app string, change model.AppChange) error {
	return s.saveAppWith(app, change, func(*tx, int64) error { return nil })
}

// saveAppWith stores a change in one transaction with whatever write stores.
func (s *Store) saveAppWith(name string, change model.AppChange, write func(t *tx, app int64) error) error {
	var tookOver bool
	defer func() {
		switch {
		case tookOver:
			s.inventoryVersions.changedForAll()
		case len(change.Own)+len(change.Release) > 0:
			s.inventoryVersions.changedFor(name)
		}
	}()

	return s.writer.commit(func(t *tx) error {
		app, err := t.appID(name)
		if err != nil {
			return err
		}
		// What is deployed holds from the next comparison on, and that may be the one that write adds.
		if err := t.recordDeployments(app, change); err != nil {
			return err
		}
		// This goes before the rest, since the drift and the edits take the sequence number of its comparison.
		if err := write(t, app); err != nil {
			return err
		}
		if tookOver, err = t.changeInventory(app, change); err != nil {
			return err
		}
		if change.FormerTarget {
			return nil
		}
		return t.saveAppState(app, change)
	})
}

func (t *tx) saveAppState(app int64, change model.AppChange) error {
	state, err := json.Marshal(change.State)
	if err != nil {
		return err
	}
	if err := t.exec(`UPDATE apps SET state = ?1 WHERE id = ?2 AND state <> ?1`, string(state), app); err != nil {
		return err
	}
	if err := t.saveObservations(app, change.Observed); err != nil {
		return err
	}
	return t.addEdits(app, change.Edits)
}

// saveObservations stores what was seen of some objects, and the drift that it shows.
func (t *tx) saveObservations(app int64, observations map[model.ResourceKey]*model.Observed) error {
	if len(observations) == 0 {
		return nil
	}
	open, err := t.openDrifts(app, observations)
	if err != nil {
		return err
	}
	for key, observed := range observations {
		if err := t.saveObservation(app, key, observed); err != nil {
			return err
		}
		if err := t.recordDrifts(app, key, open[key], observed); err != nil {
			return err
		}
	}
	return nil
}

// saveObservation stores what was seen of an object, or deletes that if observed is nil.
func (t *tx) saveObservation(app int64, key model.ResourceKey, observed *model.Observed) error {
	values := keyArgs(app, key)
	if observed == nil {
		return t.exec(`
			DELETE FROM observations WHERE (app, api_group, kind, namespace, name) = (?, ?, ?, ?, ?)`, values...)
	}
	data, err := json.Marshal(observed)
	if err != nil {
		return err
	}
	return t.exec(`INSERT OR REPLACE INTO observations VALUES (?, ?, ?, ?, ?, ?)`, append(values, string(data))...)
}

// LoadApp returns the stored state of an application, and its observations.
func (s *Store) LoadApp(ctx context.Context, name string) (model.AppChange, error) {
	return read(ctx, s.Reader, "the state of "+name, func(s *session) (stored model.AppChange, err error) {
		var app int64
		var data []byte
		if err := s.scan(`SELECT id, state FROM apps WHERE name = ?`, args{name}, &app, &data); err != nil {
			return stored, err
		}
		if err := decodeState(data, &stored.State); err != nil {
			return stored, err
		}
		stored.Observed, err = s.observations(app)
		return stored, err
	})
}

func (s *session) observations(app int64) (map[model.ResourceKey]*model.Observed, error) {
	const query = `SELECT api_group, kind, namespace, name, observed FROM observations WHERE app = ?`
	all := map[model.ResourceKey]*model.Observed{}
	var key model.ResourceKey
	var data []byte
	err := s.each(query, args{app}, append(keyColumns(&key), &data), func() error {
		all[key] = &model.Observed{}
		return json.Unmarshal(data, all[key])
	})
	return all, err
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
