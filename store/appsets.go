package store

import (
	"context"
	"encoding/json"

	"github.com/reckon-cd/reckon/store/model"
)

// SaveSet stores an ApplicationSet's state together with the events that led to it.
func (s *Store) SaveSet(name string, state model.SetState, events []model.Notice) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		err := t.exec(`
			INSERT INTO appsets (name, state) VALUES (?1, ?2)
			ON CONFLICT DO UPDATE SET state = ?2`, name, string(data))
		if err != nil {
			return err
		}
		return t.addNotices(events...)
	})
}

// LoadSet returns what SaveSet stored, or a zero state.
func (s *Store) LoadSet(ctx context.Context, name string) (model.SetState, error) {
	return read(ctx, s.Reader, "the state of "+name, func(s *session) (state model.SetState, err error) {
		var data []byte
		err = s.scan(`SELECT coalesce(max(state), '{}') FROM appsets WHERE name = ?`, args{name}, &data)
		if err != nil {
			return state, err
		}
		err = decodeState(data, &state)
		return state, err
	})
}

// SetManagedSets says which sets the configuration holds. The others keep their state.
func (s *Store) SetManagedSets(names []string) error {
	list, err := jsonArray(names)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		if err := t.exec(`INSERT OR IGNORE INTO appsets (name) SELECT value FROM json_each(?)`, list); err != nil {
			return err
		}
		return t.exec(`
			UPDATE appsets SET managed = NOT managed
			WHERE managed <> (name IN (SELECT value FROM json_each(?)))`, list)
	})
}

// AppSets lists the managed sets.
func (r *Reader) AppSets(ctx context.Context) ([]model.AppSet, error) {
	return read(ctx, r, "the ApplicationSets", (*session).appSets)
}

func (s *session) appSets() ([]model.AppSet, error) {
	const query = `SELECT name, state FROM appsets WHERE managed ORDER BY name`
	sets := []model.AppSet{}
	var name string
	var data []byte
	err := s.each(query, nil, []any{&name, &data}, func() error {
		var state model.SetState
		if err := decodeState(data, &state); err != nil {
			return err
		}
		sets = append(sets, state.Of(name))
		return nil
	})
	return sets, err
}
