package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

const (
	inFeed = `(m.target, m.api_group, m.kind) = (?, ?, ?)`
	// currentCopies joins each mirror that has not ended to its newest copy.
	currentCopies = `mirrors m JOIN copies c ON c.id = (SELECT max(id) FROM copies WHERE mirror = m.id) AND c.body IS NOT NULL`
)

func feedArgs(f model.Feed, more ...any) args {
	return append(args{f.Target, f.Group, f.Kind}, more...)
}

// Mirror stores new states of a feed's objects, in order.
func (s *Store) Mirror(f model.Feed, changes []model.MirrorChange) error {
	// Packing is too slow to keep other writes waiting for.
	bodies := make([][]byte, len(changes))
	for i, change := range changes {
		if change.Copy != nil {
			plain, err := json.Marshal(change.Copy)
			if err == nil {
				bodies[i], err = deflate(plain)
			}
			if err != nil {
				return err
			}
		}
	}
	return s.writer.commit(func(t *tx) (err error) {
		for i := 0; err == nil && i < len(changes); i++ {
			err = t.addCopy(f, changes[i], bodies[i])
		}
		return err
	})
}

func (t *tx) addCopy(f model.Feed, c model.MirrorChange, body []byte) error {
	return errors.Join(
		t.exec(`INSERT OR IGNORE INTO mirrors (target, api_group, kind, namespace, name) VALUES (?, ?, ?, ?, ?)`, feedArgs(f, c.Namespace, c.Name)...),
		t.exec(`INSERT INTO copies (mirror, epoch, at, version, digest, body)
			SELECT id, `+openEpoch+`, ?6, ?7, ?8, iif(length(?9), ?9, NULL) FROM mirrors WHERE (target, api_group, kind, namespace, name) = (?1, ?2, ?3, ?4, ?5)`,
			feedArgs(f, c.Namespace, c.Name, t.now, c.ResourceVersion, c.Digest, body)...))
}

// SetFaults says why some of a feed's mirrors are stale from now on. With none, all are fresh.
func (s *Store) SetFaults(f model.Feed, faults []model.FeedFault) error {
	var body []byte
	if len(faults) > 0 {
		body, _ = json.Marshal(faults) // They are plain text.
	}
	return s.writer.commit(func(t *tx) error {
		var before []byte
		if err := t.scan(`SELECT max(c.body) FROM `+currentCopies+` WHERE `+inFeed+` AND (m.namespace, m.name) = ('', '')`, feedArgs(f), &before); err != nil || bytes.Equal(before, body) {
			return err
		}
		return t.addCopy(f, model.MirrorChange{}, body)
	})
}

// EndFeed ends a feed's current mirrors. Their past stays.
func (s *Store) EndFeed(f model.Feed) error {
	return s.writer.commit(func(t *tx) error { return t.endMirrors(inFeed, feedArgs(f)...) })
}

func (t *tx) endMirrors(which string, values ...any) error {
	return t.exec(`INSERT INTO copies (mirror, epoch, at, version, digest) SELECT m.id, `+openEpoch+`, ?, '', 0 FROM `+currentCopies+` WHERE `+which, append(args{t.now}, values...)...)
}

// Marks returns those of a feed's current mirrors.
func (s *Store) Marks(ctx context.Context, f model.Feed) (map[model.MirrorName]model.MirrorMark, error) {
	return read(ctx, s.Reader, "the mirrors of "+f.Kind, func(s *session) (map[model.MirrorName]model.MirrorMark, error) {
		marks := map[model.MirrorName]model.MirrorMark{}
		var c model.MirrorChange
		return marks, s.each(`SELECT m.namespace, m.name, c.version, c.digest FROM `+currentCopies+` WHERE `+inFeed+` AND m.name <> ''`, feedArgs(f),
			[]any{&c.Namespace, &c.Name, &c.ResourceVersion, &c.Digest}, func() error {
				marks[c.MirrorName] = c.MirrorMark
				return nil
			})
	})
}

// Feeds lists those that have current mirrors, or with past set any that the history has.
func (r *Reader) Feeds(ctx context.Context, past bool) ([]model.Feed, error) {
	return read(ctx, r, "the mirrors", func(s *session) ([]model.Feed, error) {
		return collect(s, `SELECT DISTINCT m.target, m.api_group, m.kind FROM `+map[bool]string{true: `mirrors m`, false: currentCopies}[past]+` ORDER BY 1, 2, 3`, nil,
			func(f *model.Feed) []any { return []any{&f.Target, &f.Group, &f.Kind} })
	})
}

// MirrorFilter selects the mirrors of a feed. Zero values select all, as they are now.
type MirrorFilter struct {
	model.Feed
	model.MirrorName
	// At is a past moment. Now is the present one.
	At, Now model.Time
	// History lists each state up to that moment, oldest first, and not only the last.
	History bool
}

// ErrDropped means that retention has taken what was recorded at some moment.
var ErrDropped = errors.New("retention has dropped what was mirrored then; see history.keep and history.maxSize")

// Mirrors lists mirrored objects.
func (r *Reader) Mirrors(ctx context.Context, f MirrorFilter) ([]model.Mirror, error) {
	return read(ctx, r, "the mirrors of "+f.Kind, func(s *session) ([]model.Mirror, error) {
		last, unseen, err := s.mirrorMoment(f)
		if err != nil {
			return nil, err
		}
		var faults []model.FeedFault
		err = s.scan(`SELECT (SELECT c.body FROM mirrors m JOIN copies c ON c.mirror = m.id
			WHERE `+inFeed+` AND (m.namespace, m.name) = ('', '') AND c.id <= ? ORDER BY c.id DESC LIMIT 1)`, feedArgs(f.Feed, last), fromJSON(&faults))
		if err != nil {
			return nil, err
		}
		w := where{[]string{inFeed, `m.name <> ''`}, feedArgs(f.Feed)}
		w.and(f.Namespace != "", `m.namespace IN (?, '')`, f.Namespace)
		w.and(f.Name != "", `m.name = ?`, f.Name)
		w.and(f.History, `c.mirror = m.id AND c.id <= ?`, last)
		w.and(!f.History, `c.id = (SELECT max(id) FROM copies WHERE mirror = m.id AND id <= ?) AND c.body IS NOT NULL`, last)
		mirrors, err := collect(s, `SELECT m.api_group, m.kind, m.namespace, m.name, m.target, c.at, c.body IS NULL, c.body
			FROM mirrors m CROSS JOIN copies c `+w.String()+` ORDER BY m.namespace, m.name, c.id`, w.values,
			func(m *model.Mirror) []any {
				return append(keyColumns(&m.ResourceKey), &m.Target, &m.Since, &m.Gone, fromJSON(&m.Copy))
			})
		for i := range mirrors {
			m := &mirrors[i]
			latest := !m.Gone && (i+1 == len(mirrors) || mirrors[i+1].ResourceKey != m.ResourceKey)
			m.State, m.Stale = model.Upsynced, latest && (unseen || slices.ContainsFunc(faults, func(fault model.FeedFault) bool { return fault.Covers(m.Namespace) }))
		}
		return mirrors, err
	})
}

// mirrorMoment returns the last copy made by a filter's moment, and whether reckon was not looking at the target then.
func (s *session) mirrorMoment(f MirrorFilter) (last int64, unseen bool, err error) {
	if f.At == 0 {
		var t model.TargetState
		err = s.scan(`SELECT max(state) FROM targets WHERE name = ?`, args{f.Target}, fromJSON(&t))
		return newest, !t.Ready || s.aliveAt == 0 && f.Now.Sub(t.LastHeartbeatAt).Abs().Seconds() > t.ThresholdSeconds, err
	}
	p, err := s.past(f.At)
	if err != nil {
		return 0, false, err
	}
	last, err = s.copyAt(p.epoch, f.At)
	if err != nil {
		return 0, false, err
	}
	var dropped bool
	err = s.scan(`SELECT (?, ?) < (dropped_epoch, dropped_at) FROM node`, args{p.epoch.id, f.At}, &dropped)
	if err == nil && dropped {
		err = ErrDropped
	}
	return last, !p.inside, err
}

// copyAt returns the id of the last copy that had been made by a time of an epoch, or 0.
func (s *session) copyAt(e epoch, at model.Time) (id int64, err error) {
	err = s.scan(`SELECT coalesce((SELECT id FROM copies WHERE (epoch, at) <= (?, ?) ORDER BY epoch DESC, at DESC, id DESC LIMIT 1), 0)`, args{e.id, at}, &id)
	return id, err
}

// SetUpsyncs replaces the Upsyncs.
func (s *Store) SetUpsyncs(all []model.Upsync) error {
	list, _ := json.Marshal(append([]model.Upsync{}, all...)) // They are plain text.
	return s.writer.commit(func(t *tx) error {
		return errors.Join(t.exec(`DELETE FROM upsyncs`), t.exec(`INSERT INTO upsyncs SELECT value ->> 'name', value FROM json_each(?)`, string(list)))
	})
}

// Upsyncs lists the Upsyncs, with the faults of their feeds among their conditions.
func (r *Reader) Upsyncs(ctx context.Context) ([]model.Upsync, error) {
	return read(ctx, r, "the Upsyncs", func(s *session) ([]model.Upsync, error) {
		all, err := collect(s, `SELECT state FROM upsyncs ORDER BY name`, nil, func(u *model.Upsync) []any { return []any{fromJSON(u)} })
		var faults []model.FeedFault
		return all, errors.Join(err, s.each(`SELECT c.body FROM `+currentCopies+` WHERE m.name = ''`, nil, []any{fromJSON(&faults)}, func() error {
			for _, fault := range faults {
				i := slices.IndexFunc(all, func(u model.Upsync) bool { return u.Name == fault.Upsync })
				if i >= 0 && !slices.Contains(all[i].Conditions, fault.Condition) {
					all[i].Conditions = append(all[i].Conditions, fault.Condition)
				}
			}
			return nil
		}))
	})
}
