package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

func (t *tx) addEdits(app int64, edits []model.Edit) error {
	for position, e := range edits {
		k := e.Key
		var resource int64
		// Only a comparison knows whether the kind has namespaces, and it has been recorded.
		err := t.scan(`SELECT id FROM resources WHERE (app, api_group, kind, namespace, name) = (?, ?, ?, '', ?)`,
			args{app, k.Group, k.Kind, k.Name}, &resource)
		if errors.Is(err, ErrNotFound) {
			resource, err = t.resourceID(app, k)
		}
		if err != nil {
			return err
		}
		revision, err := t.revisionID(e.Commit)
		if err != nil {
			return err
		}
		err = t.exec(`INSERT OR REPLACE INTO edits VALUES (?, `+lastSeq+`, ?, ?, ?, ?)`,
			resource, position, nullable(revision), code(model.EditKinds, e.Kind), t.now)
		if err != nil {
			return err
		}
	}
	return nil
}

// Objects lists the objects that have a history: those with a name, or with "" all.
func (r *Reader) Objects(ctx context.Context, name string) ([]model.ResourceKey, error) {
	return read(ctx, r, "objects", func(s *session) ([]model.ResourceKey, error) {
		var w where
		w.and(name != "", `name = ?`, name)
		return collect(s, `SELECT DISTINCT api_group, kind, namespace, name FROM resources `+w.String()+` ORDER BY 4, 2, 3`, w.values, keyColumns)
	})
}

// moment is an event with its place in the order of all events.
type moment struct {
	model.Event
	seq int64
	// within orders the events of one type at one sequence number.
	within int64
}

// eventOrder is how events follow from one comparison.
var eventOrder = map[model.EventType]int{model.DriftEvent: 1, model.HealthEvent: 2, model.SyncEvent: 3, model.PruneEvent: 3}

// Blame returns the last events of an object's life, under any application, oldest first.
func (r *Reader) Blame(ctx context.Context, k model.ResourceKey, limit int) ([]model.Event, error) {
	return read(ctx, r, "the life of "+k.String(), func(s *session) ([]model.Event, error) {
		// An object with no namespace may have been given one by an edit, while the cluster was away.
		owners, err := collect(s, `
			SELECT r.id, a.name FROM resources r JOIN apps a ON a.id = r.app
			WHERE (r.name, r.kind, r.api_group) = (?, ?, ?) AND ? IN (r.namespace, '')`, args{k.Name, k.Kind, k.Group, k.Namespace},
			func(a *storedApp) []any { return []any{&a.id, &a.name} })
		if err != nil {
			return nil, err
		}
		var all []moment
		for _, owner := range owners {
			for _, source := range []func(int64, int) ([]moment, error){s.editEvents, s.driftEvents, s.healthEvents, s.stepEvents} {
				moments, err := source(owner.id, limit)
				if err != nil {
					return nil, err
				}
				for _, m := range moments {
					m.App, m.ResourceKey, m.Fields = owner.name, k, append([]model.FieldDiff{}, m.Fields...)
					all = append(all, m)
				}
			}
		}
		slices.SortFunc(all, func(a, b moment) int {
			return cmp.Or(cmp.Compare(a.seq, b.seq), eventOrder[a.Type]-eventOrder[b.Type], cmp.Compare(a.within, b.within))
		})
		events := []model.Event{}
		for i, m := range all {
			if limit <= 0 || len(all)-i <= limit {
				events = append(events, m.Event)
			}
		}
		return events, nil
	})
}

// word scans a stored number into the text of its value.
func word[T ~string](list []T, dest *string) sql.Scanner {
	words := make([]string, len(list))
	for i, value := range list {
		words[i] = string(value)
	}
	return decoded(words, dest)
}

func (s *session) editEvents(resource int64, limit int) ([]moment, error) {
	return collect(s, `
		SELECT e.since, e.position, e.at, CASE WHEN e.kind = ? THEN 'secret' WHEN e.revision IS NULL THEN 'spec' ELSE 'commit' END, e.kind,
			coalesce(v.sha, ''), coalesce(v.author, ''), coalesce(v.subject, '')
		FROM edits e LEFT JOIN revisions v ON v.id = e.revision
		WHERE e.resource = ? ORDER BY e.since DESC, e.position DESC LIMIT ?`, args{code(model.EditKinds, model.Rotated), resource, sqlLimit(limit)},
		func(m *moment) []any {
			return []any{&m.seq, &m.within, &m.At, &m.Type, word(model.EditKinds, &m.Action), &m.Revision, &m.Author, &m.Subject}
		})
}

func (s *session) stepEvents(resource int64, limit int) ([]moment, error) {
	return collect(s, `
		SELECT o.after, o.id, o.id, o.started_at, iif(s.action = ?, 'prune', 'sync'), s.action, o.cause, s.result,
			coalesce(s.message, ''), coalesce(v.sha, '')
		FROM steps s JOIN operations o ON o.id = s.operation LEFT JOIN revisions v ON v.id = o.revision
		WHERE s.resource = ? ORDER BY s.operation DESC LIMIT ?`, args{code(model.Actions, model.Prune), resource, sqlLimit(limit)},
		func(m *moment) []any {
			return []any{&m.seq, &m.within, &m.SyncID, &m.At, &m.Type, word(model.Actions, &m.Action),
				decoded(model.Triggers, &m.Trigger), word(model.Results, &m.Result), &m.Message, &m.Revision}
		})
}

func (s *session) driftEvents(resource int64, limit int) ([]moment, error) {
	drifts, err := s.drifts(where{[]string{`d.resource = ?`}, args{resource}}, limit)
	moments := make([]moment, len(drifts))
	for i, d := range drifts {
		moments[i] = moment{seq: d.since, within: d.ID, Event: model.Event{
			At: d.DetectedAt, Type: model.DriftEvent, Action: string(d.Type), Manager: d.Manager, Result: string(d.Resolution), Fields: d.Fields,
		}}
	}
	return moments, err
}

func (s *session) healthEvents(resource int64, limit int) ([]moment, error) {
	var said detail
	var moments []moment
	m := moment{Event: model.Event{Type: model.HealthEvent}}
	err := s.each(`
		SELECT s.since, r.started_at, s.health, iif(s.difference = 0, s.detail, NULL)
		FROM states s JOIN runs r ON r.id = s.since
		WHERE s.resource = ?1 AND s.sync IS NOT NULL AND s.health IS NOT (
			SELECT iif(sync IS NULL, NULL, health) FROM states WHERE resource = ?1 AND since < s.since ORDER BY since DESC LIMIT 1)
		ORDER BY s.since DESC LIMIT ?2`, args{resource, sqlLimit(limit)},
		[]any{&m.seq, &m.At, word(model.Healths, &m.Action), &said}, func() error {
			m.Message = said.Message
			moments = append(moments, m)
			return nil
		})
	return moments, err
}
