package store

import (
	"context"

	"github.com/reckon-cd/reckon/store/model"
)

// AddNotice stores something that happened to the node, and is no comparison or sync.
func (s *Store) AddNotice(n model.Notice) error {
	return s.writer.commit(func(t *tx) error { return t.addNotices(n) })
}

func (t *tx) addNotices(notices ...model.Notice) error {
	for _, n := range notices {
		err := t.exec(`INSERT INTO notices (after, at, type, subject, message) VALUES (`+lastSeq+`, ?, ?, ?, ?)`,
			t.now, n.Type, n.Subject, n.Message)
		if err != nil {
			return err
		}
	}
	return nil
}

// Notices lists the notices of a period, newest first. An end that is zero sets no bound.
func (r *Reader) Notices(ctx context.Context, p model.Period, limit int) ([]model.Notice, error) {
	return read(ctx, r, "events", func(s *session) ([]model.Notice, error) {
		var w where
		w.and(p.Since != 0, `at >= ?`, p.Since)
		w.and(p.Until != 0, `at <= ?`, p.Until)
		return collect(s, `
			SELECT id, at, type, subject, message FROM notices `+w.String()+`
			ORDER BY id DESC LIMIT ?`, append(w.values, sqlLimit(limit)), noticeColumns)
	})
}

// targetEvents lists an application's moves, and what happened to the targets that it ran on, oldest first.
func (s *session) targetEvents(app storedApp, w window) ([]model.Notice, error) {
	return collect(s, `
		SELECT id, at, type, subject, message FROM notices
		WHERE at BETWEEN ?1 AND ?2 AND (type = ?3 AND subject = ?4 OR type = ?5 AND subject IN (
			SELECT n.target FROM runs r JOIN notes n ON n.id = r.note
			WHERE r.app = ?6
				AND r.id BETWEEN coalesce((SELECT max(id) FROM runs WHERE app = ?6 AND id < ?7), 0) AND ?8))
		ORDER BY id`,
		args{w.since, w.until, model.AppMoved, app.name, model.TargetMoved, app.id, w.first, w.last}, noticeColumns)
}

func noticeColumns(n *model.Notice) []any {
	return []any{&n.ID, &n.At, &n.Type, &n.Subject, &n.Message}
}
