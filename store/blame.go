package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

func (t *tx) addEdits(app int64, edits []model.Edit) error {
	// A commit often edits many objects, and its row is looked up only once.
	revisions := map[model.Commit]int64{}
	for position, edit := range edits {
		resource, err := t.editedResourceID(app, edit.Key)
		if err != nil {
			return err
		}
		revision, known := revisions[edit.Commit]
		if !known {
			if revision, err = t.revisionID(edit.Commit); err != nil {
				return err
			}
			revisions[edit.Commit] = revision
		}
		err = t.exec(`INSERT OR REPLACE INTO edits VALUES (?, `+lastSeq+`, ?, ?, ?, ?)`,
			resource, position, nullable(revision), code(model.EditKinds, edit.Kind), t.now)
		if err != nil {
			return err
		}
	}
	return nil
}

// Objects lists the objects that have a history and the given name. An empty name selects all.
func (r *Reader) Objects(ctx context.Context, name string) ([]model.ResourceKey, error) {
	return read(ctx, r, "objects", func(s *session) ([]model.ResourceKey, error) {
		var w where
		w.and(name != "", `name = ?`, name)
		return collect(s, `
			SELECT DISTINCT api_group, kind, namespace, name FROM resources `+w.String()+`
			ORDER BY name, kind, namespace`, w.values, keyColumns)
	})
}

// orderedEvent is an event with its place in the order of all events.
type orderedEvent struct {
	model.Event
	seq int64
	// within orders the events of one type at one sequence number.
	within int64
}

// eventOrder orders the events that follow from one comparison. Edits come first.
var eventOrder = map[model.EventType]int{
	model.DriftEvent:  1,
	model.HealthEvent: 2,
	model.SyncEvent:   3,
	model.PruneEvent:  3,
}

func compareEvents(a, b orderedEvent) int {
	return cmp.Or(
		cmp.Compare(a.seq, b.seq),
		cmp.Compare(eventOrder[a.Type], eventOrder[b.Type]),
		cmp.Compare(a.within, b.within),
	)
}

// Blame returns the last events of an object's life, under any application, oldest first.
// It leaves out what happened after a time, unless that is zero.
func (r *Reader) Blame(ctx context.Context, k model.ResourceKey, at model.Time, limit int) ([]model.Event, error) {
	return read(ctx, r, "the life of "+k.String(), func(s *session) ([]model.Event, error) {
		q := blameQuery{session: s, at: endOfTime, seq: newest, limit: limit}
		if at != 0 {
			p, err := s.past(at)
			if err != nil {
				return nil, err
			}
			q.at, q.seq = at, p.seq
		}
		all, err := q.objectEvents(k)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(all, compareEvents)
		if limit > 0 && len(all) > limit {
			all = all[len(all)-limit:]
		}

		events := make([]model.Event, len(all))
		for i, e := range all {
			events[i] = e.Event
		}
		return events, nil
	})
}

// blameQuery asks for the last events up to a time, and the sequence number that had been reached by then.
type blameQuery struct {
	*session
	at    model.Time
	seq   int64
	limit int
}

// objectEvents returns the last events of each type under each application that has had an object, in no order.
func (q blameQuery) objectEvents(k model.ResourceKey) ([]orderedEvent, error) {
	type resource struct {
		id  int64
		app string
	}
	// An object with no namespace may have been given one by an edit, while the cluster was unreachable.
	resources, err := collect(q.session, `
		SELECT r.id, a.name FROM resources r JOIN apps a ON a.id = r.app
		WHERE (r.name, r.kind, r.api_group) = (?, ?, ?) AND ? IN (r.namespace, '')`,
		args{k.Name, k.Kind, k.Group, k.Namespace},
		func(r *resource) []any { return []any{&r.id, &r.app} })
	if err != nil {
		return nil, err
	}

	sources := []func(int64) ([]orderedEvent, error){q.editEvents, q.driftEvents, q.healthEvents, q.stepEvents}
	var all []orderedEvent
	for _, r := range resources {
		for _, source := range sources {
			events, err := source(r.id)
			if err != nil {
				return nil, err
			}
			for _, e := range events {
				e.App = r.app
				e.ResourceKey = k
				e.Fields = orEmpty(e.Fields)
				all = append(all, e)
			}
		}
	}
	return all, nil
}

// decodedText is like decoded, for a destination that is a plain string.
func decodedText[T ~string](list []T, dest *string) sql.Scanner {
	texts := make([]string, len(list))
	for i, value := range list {
		texts[i] = string(value)
	}
	return decoded(texts, dest)
}

func (q blameQuery) editEvents(resource int64) ([]orderedEvent, error) {
	return collect(q.session, `
		SELECT e.since, e.position, e.at,
			CASE WHEN e.kind = ? THEN 'secret' WHEN e.revision IS NULL THEN 'spec' ELSE 'commit' END,
			e.kind, coalesce(v.sha, ''), coalesce(v.author, ''), coalesce(v.subject, '')
		FROM edits e LEFT JOIN revisions v ON v.id = e.revision
		WHERE e.resource = ? AND e.since <= ?
		ORDER BY e.since DESC, e.position DESC LIMIT ?`,
		args{code(model.EditKinds, model.Rotated), resource, q.seq, sqlLimit(q.limit)},
		func(e *orderedEvent) []any {
			return []any{
				&e.seq, &e.within, &e.At, &e.Type,
				decodedText(model.EditKinds, &e.Action), &e.Revision, &e.Author, &e.Subject,
			}
		})
}

// stepEvents shows the steps of a sync that had not ended by the moment as pending, as Sync.AsOf does.
func (q blameQuery) stepEvents(resource int64) ([]orderedEvent, error) {
	return collect(q.session, `
		SELECT o.after, o.id, o.id, o.started_at, iif(s.action = ?1, 'prune', 'sync'), s.action,
			o.cause, iif(o.started_at + o.took > ?4, ?6, s.result),
			iif(o.started_at + o.took > ?4, '', coalesce(s.message, '')), coalesce(v.sha, '')
		FROM steps s JOIN operations o ON o.id = s.operation LEFT JOIN revisions v ON v.id = o.revision
		WHERE s.resource = ?2 AND (o.after < ?3 OR o.after = ?3 AND o.started_at <= ?4)
		ORDER BY s.operation DESC LIMIT ?5`,
		args{
			code(model.Actions, model.Prune), resource, q.seq, q.at, sqlLimit(q.limit),
			code(model.Results, model.Pending),
		},
		func(e *orderedEvent) []any {
			return []any{
				&e.seq, &e.within, &e.SyncID, &e.At, &e.Type, decodedText(model.Actions, &e.Action),
				decoded(model.Triggers, &e.Trigger), decodedText(model.Results, &e.Result), &e.Message, &e.Revision,
			}
		})
}

func (q blameQuery) driftEvents(resource int64) ([]orderedEvent, error) {
	upToMoment := where{clauses: []string{`d.resource = ?`, `d.since <= ?`}, values: args{resource, q.seq}}
	drifts, err := q.drifts(upToMoment, q.limit)
	if err != nil {
		return nil, err
	}
	events := make([]orderedEvent, len(drifts))
	for i, d := range drifts {
		then := d.AsOf(q.at)
		events[i] = orderedEvent{seq: d.since, within: d.ID, Event: model.Event{
			At:      d.DetectedAt,
			Type:    model.DriftEvent,
			Action:  string(d.Type),
			Manager: d.Manager,
			Result:  string(then.Resolution),
			Fields:  then.Fields,
		}}
	}
	return events, nil
}

// healthEvents lists the states of a resource whose health differs from that of the state before.
func (q blameQuery) healthEvents(resource int64) ([]orderedEvent, error) {
	var events []orderedEvent
	var stored detail
	e := orderedEvent{Event: model.Event{Type: model.HealthEvent}}
	err := q.each(`
		SELECT s.since, r.started_at, s.health, iif(s.difference = 0, s.detail, NULL)
		FROM states s JOIN runs r ON r.id = s.since
		WHERE s.resource = ?1 AND s.since <= ?3 AND s.sync IS NOT NULL AND s.health IS NOT (
			SELECT iif(sync IS NULL, NULL, health) FROM states
			WHERE resource = ?1 AND since < s.since
			ORDER BY since DESC LIMIT 1)
		ORDER BY s.since DESC LIMIT ?2`,
		args{resource, sqlLimit(q.limit), q.seq},
		[]any{&e.seq, &e.At, decodedText(model.Healths, &e.Action), &stored},
		func() error {
			e.Message = stored.Message
			events = append(events, e)
			return nil
		})
	return events, err
}
