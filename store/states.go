package store

import (
	"math"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// newest stands for a sequence number past every other.
const newest int64 = math.MaxInt64 - 1

type storedState struct {
	id int64
	model.Resource
	detail detail
}

func keyColumns(k *model.ResourceKey) []any { return []any{&k.Group, &k.Kind, &k.Namespace, &k.Name} }

// statesAt returns an application's resources as they were at a sequence number.
func (s *session) statesAt(app, seq int64) ([]storedState, error) {
	states, err := collect(s, `
		SELECT r.api_group, r.kind, r.namespace, r.name, r.id, s.sync, s.health, s.difference, s.detail
		FROM (SELECT * FROM resources WHERE app = ?1 AND gone IS NULL
		      UNION ALL SELECT * FROM resources WHERE app = ?1 AND gone > ?2) r
		JOIN states s ON s.resource = r.id
			AND s.since = (SELECT max(since) FROM states WHERE resource = r.id AND since <= ?2)
		WHERE s.sync IS NOT NULL`, args{app, seq},
		func(r *storedState) []any {
			return append(keyColumns(&r.ResourceKey), &r.id, decoded(model.SyncStatuses, &r.Sync),
				decoded(model.Healths, &r.Health), decoded(model.Differences, &r.Difference), &r.detail)
		})
	for i := range states {
		states[i].Message = states[i].detail.Message
		states[i].Fields = states[i].detail.Fields
	}
	slices.SortFunc(states, func(a, b storedState) int { return a.Compare(b.ResourceKey) })
	return states, err
}

// recordStates stores the resources whose state differs from the stored one.
func (t *tx) recordStates(app, run int64, resources []model.Resource) error {
	states, err := t.statesAt(app, newest)
	if err != nil {
		return err
	}
	before := make(map[model.ResourceKey]storedState, len(states))
	for _, state := range states {
		before[state.ResourceKey] = state
	}

	for _, r := range resources {
		old, known := before[r.ResourceKey]
		delete(before, r.ResourceKey)
		if known && reflect.DeepEqual(old.Resource, r) {
			continue
		}
		id := old.id
		if !known {
			if id, err = t.gainResource(app, r.ResourceKey); err != nil {
				return err
			}
		}
		if err := t.addState(id, run, r); err != nil {
			return err
		}
	}

	// A state with no sync status marks a resource that the application has lost.
	for _, gone := range before {
		err := t.execAll([]string{
			`INSERT INTO states (resource, since, health, difference) VALUES (?1, ?2, 0, 0)`,
			`UPDATE resources SET gone = ?2 WHERE id = ?1`,
		}, gone.id, run)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) addState(resource, run int64, r model.Resource) error {
	packed, err := detail{Message: r.Message, Fields: r.Fields}.encode()
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO states (resource, since, sync, health, difference, detail) VALUES (?, ?, ?, ?, ?, ?)`,
		resource, run, code(model.SyncStatuses, r.Sync), code(model.Healths, r.Health),
		code(model.Differences, r.Difference), packed)
}
