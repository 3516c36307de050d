package store

import (
	"context"
	"encoding/json"

	"github.com/reckon-cd/reckon/store/model"
)

// maxOutbox is how many changes the outbox holds. Beyond that, the oldest are dropped.
const maxOutbox = 10000

// addToOutbox queues a finding for each of its receivers.
func (t *tx) addToOutbox(f model.Finding) error {
	if len(f.Receivers) == 0 {
		return nil
	}
	previous, err := json.Marshal(f.Previous)
	if err != nil {
		return err
	}
	f.Outcome.Conditions = orEmpty(f.Outcome.Conditions)
	outcome, err := json.Marshal(f.Outcome)
	if err != nil {
		return err
	}

	for _, receiver := range f.Receivers {
		id, err := t.insert(`INSERT INTO outbox (receiver, app, at, previous, outcome) VALUES (?, ?, ?, ?, ?)`,
			receiver, f.App, t.now, string(previous), string(outcome))
		if err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM outbox WHERE id <= ?`, id-maxOutbox); err != nil {
			return err
		}
	}
	return nil
}

// Queued is signalled when a change has been put in the outbox.
func (s *Store) Queued() <-chan struct{} { return s.queued }

// Outbox returns the oldest changes that have not been sent to a receiver.
func (s *Store) Outbox(ctx context.Context, receiver string, limit int) ([]model.Change, error) {
	return read(ctx, s.Reader, "the outbox", func(s *session) ([]model.Change, error) {
		return collect(s, `SELECT id, app, at, previous, outcome FROM outbox WHERE receiver = ? ORDER BY id LIMIT ?`,
			args{receiver, limit},
			func(c *model.Change) []any {
				return []any{&c.ID, &c.App, &c.At, fromJSON(&c.Previous), fromJSON(&c.Outcome)}
			})
	})
}

// Sent takes a change out of the outbox.
func (s *Store) Sent(id int64) error {
	return s.writer.commit(func(t *tx) error { return t.exec(`DELETE FROM outbox WHERE id = ?`, id) })
}

// KeepReceivers drops the changes that wait for any receiver but these.
func (s *Store) KeepReceivers(receivers []string) error {
	list, err := jsonArray(receivers)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		return t.exec(`DELETE FROM outbox WHERE receiver NOT IN (SELECT value FROM json_each(?))`, list)
	})
}
