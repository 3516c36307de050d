package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// Note stores something that happened to the node, and is no comparison or sync.
func (s *Store) Note(n model.Notice) error {
	return s.writer.commit(func(t *tx) error { return t.note(n) })
}

func (t *tx) note(notices ...model.Notice) (err error) {
	for _, n := range notices {
		err = errors.Join(err, t.exec(`INSERT INTO notices (after, at, type, subject, message) VALUES (`+lastSeq+`, ?, ?, ?, ?)`, t.now, n.Type, n.Subject, n.Message))
	}
	return err
}

// Notices lists those of a period, newest first. Its ends may be zero.
func (r *Reader) Notices(ctx context.Context, p model.Period, limit int) ([]model.Notice, error) {
	return read(ctx, r, "events", func(s *session) ([]model.Notice, error) {
		var w where
		w.and(p.Since != 0, `at >= ?`, p.Since)
		w.and(p.Until != 0, `at <= ?`, p.Until)
		return collect(s, `SELECT id, at, type, subject, message FROM notices `+w.String()+` ORDER BY id DESC LIMIT ?`, append(w.values, sqlLimit(limit)), noticeColumns)
	})
}

// targetEvents lists an application's moves, and what happened to the targets that it ran on, oldest first.
func (s *session) targetEvents(app storedApp, w window) ([]model.Notice, error) {
	return collect(s, `
		SELECT id, at, type, subject, message FROM notices WHERE at BETWEEN ?1 AND ?2 AND (type = ?3 AND subject = ?4 OR type = ?5 AND subject IN (
			SELECT n.target FROM runs r JOIN notes n ON n.id = r.note
			WHERE r.app = ?6 AND r.id BETWEEN coalesce((SELECT max(id) FROM runs WHERE app = ?6 AND id < ?7), 0) AND ?8)) ORDER BY id`,
		args{w.since, w.until, model.AppMoved, app.name, model.TargetMoved, app.id, w.first, w.last}, noticeColumns)
}

func noticeColumns(n *model.Notice) []any {
	return []any{&n.ID, &n.At, &n.Type, &n.Subject, &n.Message}
}

// mostQueued bounds the outbox. Beyond it the oldest go.
const mostQueued = 10000

func (t *tx) queue(f model.Finding) error {
	for _, receiver := range f.Receivers {
		previous, _ := json.Marshal(f.Previous)
		f.Outcome.Conditions = append([]model.Condition{}, f.Outcome.Conditions...)
		now, _ := json.Marshal(f.Outcome)
		id, err := t.insert(`INSERT INTO outbox (receiver, app, at, previous, outcome) VALUES (?, ?, ?, ?, ?)`, receiver, f.App, t.now, string(previous), string(now))
		if err := errors.Join(err, t.exec(`DELETE FROM outbox WHERE id <= ?`, id-mostQueued)); err != nil {
			return err
		}
	}
	return nil
}

// Queued is signalled when a change has been put in the outbox.
func (s *Store) Queued() <-chan struct{} { return s.queued }

// Outbox returns the oldest changes that a receiver has not had.
func (s *Store) Outbox(ctx context.Context, receiver string, limit int) (changes []model.Change, err error) {
	return read(ctx, s.Reader, "the outbox", func(s *session) ([]model.Change, error) {
		var c model.Change
		var previous, outcome []byte
		err := s.each(`SELECT id, app, at, previous, outcome FROM outbox WHERE receiver = ? ORDER BY id LIMIT ?`, args{receiver, limit},
			[]any{&c.ID, &c.App, &c.At, &previous, &outcome}, func() error {
				c.Previous, c.Outcome = nil, model.Outcome{}
				err := errors.Join(json.Unmarshal(previous, &c.Previous), json.Unmarshal(outcome, &c.Outcome))
				changes = append(changes, c)
				return err
			})
		return changes, err
	})
}

// Sent takes a change out of the outbox.
func (s *Store) Sent(id int64) error {
	return s.writer.commit(func(t *tx) error { return t.exec(`DELETE FROM outbox WHERE id = ?`, id) })
}

// KeepReceivers drops what waits for any other.
func (s *Store) KeepReceivers(receivers []string) error {
	list, _ := json.Marshal(append([]string{}, receivers...))
	return s.writer.commit(func(t *tx) error {
		return t.exec(`DELETE FROM outbox WHERE receiver NOT IN (SELECT value FROM json_each(?))`, string(list))
	})
}

// Gauges is the state that a monitor reads.
type Gauges struct {
	Apps     []AppGauges
	Sets     []model.AppSet
	Canaries []model.Canary
	Targets  []model.Target
	Queued   int
}

// AppGauges is one application's.
type AppGauges struct {
	Name string
	model.Outcome
	ReconciledAt, ObservedAt model.Time
	OpenDrift                int
}

// Gauges reads the state of every application, without its resources.
func (r *Reader) Gauges(ctx context.Context) (Gauges, error) {
	return read(ctx, r, "the state", func(s *session) (g Gauges, err error) {
		var now run
		var open int
		err = s.each(`
			SELECT `+runColumns+`, (SELECT count(*) FROM drifts d INDEXED BY drifts_open JOIN resources x ON x.id = d.resource WHERE d.resolved_at IS NULL AND x.app = a.id)
			FROM apps a JOIN heads h ON h.app = a.id JOIN _runs r ON r.id = h.run WHERE a.managed ORDER BY a.name`, nil, append(now.columns(), &open),
			func() error {
				outcome, err := now.decodeOutcome()
				g.Apps = append(g.Apps, AppGauges{now.app, outcome, now.reconciledAt, now.observedAt, open})
				return err
			})
		if err == nil {
			g.Sets, err = s.appSets()
		}
		if err == nil {
			g.Canaries, err = s.canaries()
		}
		if err == nil {
			g.Targets, err = s.targets()
		}
		return g, errors.Join(err, s.scan(`SELECT count(*) FROM outbox`, nil, &g.Queued))
	})
}
