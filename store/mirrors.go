package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// A mirror is an object that an Upsync follows, and a copy is one state of it. A copy with no body ends its mirror.
// The faults of a feed are stored as the copies of a mirror with no name, so that they have a history too.
const (
	inFeed = `(m.target, m.api_group, m.kind) = (?, ?, ?)`
	// currentCopies joins each mirror that has not ended to its newest copy.
	currentCopies = `mirrors m
		JOIN copies c ON c.id = (SELECT max(id) FROM copies WHERE mirror = m.id) AND c.body IS NOT NULL`
)

func feedArgs(f model.Feed, more ...any) args {
	return append(args{f.Target, f.Group, f.Kind}, more...)
}

// Mirror stores new states of a feed's objects, in order.
func (s *Store) Mirror(f model.Feed, changes []model.MirrorChange) error {
	// Compression is slow, so it is done before the transaction, where it keeps no other write waiting.
	bodies := make([][]byte, len(changes))
	for i, change := range changes {
		if change.Copy == nil {
			continue
		}
		plain, err := json.Marshal(change.Copy)
		if err != nil {
			return err
		}
		if bodies[i], err = deflate(plain); err != nil {
			return err
		}
	}

	return s.writer.commit(func(t *tx) error {
		for i, change := range changes {
			if err := t.addCopy(f, change, bodies[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tx) addCopy(f model.Feed, c model.MirrorChange, body []byte) error {
	err := t.exec(`INSERT OR IGNORE INTO mirrors (target, api_group, kind, namespace, name) VALUES (?, ?, ?, ?, ?)`,
		feedArgs(f, c.Namespace, c.Name)...)
	if err != nil {
		return err
	}
	return t.exec(`
		INSERT INTO copies (mirror, epoch, at, version, digest, body)
		SELECT id, `+openEpoch+`, ?6, ?7, ?8, iif(length(?9), ?9, NULL)
		FROM mirrors WHERE (target, api_group, kind, namespace, name) = (?1, ?2, ?3, ?4, ?5)`,
		feedArgs(f, c.Namespace, c.Name, t.now, c.ResourceVersion, c.Digest, body)...)
}

// SetFaults says why some of a feed's mirrors are stale from now on. With none, all are fresh.
func (s *Store) SetFaults(f model.Feed, faults []model.FeedFault) (err error) {
	var body []byte
	if len(faults) > 0 {
		if body, err = json.Marshal(faults); err != nil {
			return err
		}
	}
	return s.writer.commit(func(t *tx) error {
		var before []byte
		err := t.scan(`
			SELECT max(c.body) FROM `+currentCopies+`
			WHERE `+inFeed+` AND (m.namespace, m.name) = ('', '')`, feedArgs(f), &before)
		if err != nil || bytes.Equal(before, body) {
			return err
		}
		return t.addCopy(f, model.MirrorChange{}, body)
	})
}

// EndFeed ends a feed's current mirrors. Their past stays.
func (s *Store) EndFeed(f model.Feed) error {
	return s.writer.commit(func(t *tx) error { return t.endMirrors(inFeed, feedArgs(f)...) })
}

func (t *tx) endMirrors(condition string, values ...any) error {
	return t.exec(`
		INSERT INTO copies (mirror, epoch, at, version, digest)
		SELECT m.id, `+openEpoch+`, ?, '', 0 FROM `+currentCopies+`
		WHERE `+condition, append(args{t.now}, values...)...)
}

// Marks returns the resource version and the digest of each of a feed's current mirrors.
func (s *Store) Marks(ctx context.Context, f model.Feed) (map[model.MirrorName]model.MirrorMark, error) {
	const query = `
		SELECT m.namespace, m.name, c.version, c.digest FROM ` + currentCopies + `
		WHERE ` + inFeed + ` AND m.name <> ''`
	what := "the mirrors of " + f.Kind
	return read(ctx, s.Reader, what, func(s *session) (map[model.MirrorName]model.MirrorMark, error) {
		marks := map[model.MirrorName]model.MirrorMark{}
		var c model.MirrorChange
		err := s.each(query, feedArgs(f), []any{&c.Namespace, &c.Name, &c.ResourceVersion, &c.Digest}, func() error {
			marks[c.MirrorName] = c.MirrorMark
			return nil
		})
		return marks, err
	})
}

// Feeds lists the feeds that have current mirrors. With past set, it lists every feed in the history.
func (r *Reader) Feeds(ctx context.Context, past bool) ([]model.Feed, error) {
	from := currentCopies
	if past {
		from = `mirrors m`
	}
	return read(ctx, r, "the mirrors", func(s *session) ([]model.Feed, error) {
		return collect(s, `SELECT DISTINCT m.target, m.api_group, m.kind FROM `+from+` ORDER BY 1, 2, 3`, nil,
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
		last, unobserved, err := s.lastCopyFor(f)
		if err != nil {
			return nil, err
		}
		faults, err := s.feedFaults(f.Feed, last)
		if err != nil {
			return nil, err
		}
		mirrors, err := s.mirrors(f, last)
		if err != nil {
			return nil, err
		}

		for i := range mirrors {
			m := &mirrors[i]
			replaced := i+1 < len(mirrors) && mirrors[i+1].ResourceKey == m.ResourceKey
			faulty := slices.ContainsFunc(faults, func(fault model.FeedFault) bool { return fault.Covers(m.Namespace) })
			m.State = model.Upsynced
			m.Stale = !m.Gone && !replaced && (unobserved || faulty)
		}
		return mirrors, nil
	})
}

// feedFaults returns the faults that a feed had when the copy with the id last was made.
func (s *session) feedFaults(f model.Feed, last int64) (faults []model.FeedFault, err error) {
	err = s.scan(`
		SELECT (
			SELECT c.body FROM mirrors m JOIN copies c ON c.mirror = m.id
			WHERE `+inFeed+` AND (m.namespace, m.name) = ('', '') AND c.id <= ?
			ORDER BY c.id DESC LIMIT 1)`, feedArgs(f, last), fromJSON(&faults))
	return faults, err
}

// mirrors returns the copies that a filter selects, among those up to the id last.
func (s *session) mirrors(f MirrorFilter, last int64) ([]model.Mirror, error) {
	w := where{clauses: []string{inFeed, `m.name <> ''`}, values: feedArgs(f.Feed)}
	w.and(f.Namespace != "", `m.namespace IN (?, '')`, f.Namespace)
	w.and(f.Name != "", `m.name = ?`, f.Name)
	w.and(f.History, `c.mirror = m.id AND c.id <= ?`, last)
	w.and(!f.History, `c.id = (SELECT max(id) FROM copies WHERE mirror = m.id AND id <= ?)`, last)
	w.and(!f.History, `c.body IS NOT NULL`)
	return collect(s, `
		SELECT m.api_group, m.kind, m.namespace, m.name, m.target, c.at, c.body IS NULL, c.body
		FROM mirrors m CROSS JOIN copies c `+w.String()+`
		ORDER BY m.namespace, m.name, c.id`, w.values,
		func(m *model.Mirror) []any {
			return append(keyColumns(&m.ResourceKey), &m.Target, &m.Since, &m.Gone, fromJSON(&m.Copy))
		})
}

// lastCopyFor returns the id of the last copy made by a filter's moment, and whether reckon was not observing the
// target then.
func (s *session) lastCopyFor(f MirrorFilter) (last int64, unobserved bool, err error) {
	if f.At == 0 {
		var target model.TargetState
		err = s.scan(`SELECT max(state) FROM targets WHERE name = ?`, args{f.Target}, fromJSON(&target))
		daemonStopped := s.aliveAt == 0
		heartbeatOverdue := f.Now.Sub(target.LastHeartbeatAt).Abs().Seconds() > target.ThresholdSeconds
		return newest, !target.Ready || daemonStopped && heartbeatOverdue, err
	}

	p, err := s.past(f.At)
	if err != nil {
		return 0, false, err
	}
	var dropped bool
	err = s.scan(`SELECT (?, ?) < (dropped_epoch, dropped_at) FROM node`, args{p.epoch.id, f.At}, &dropped)
	if err != nil {
		return 0, false, err
	}
	if dropped {
		return 0, false, ErrDropped
	}
	last, err = s.copyAt(p.epoch, f.At)
	return last, !p.inside, err
}

// copyAt returns the id of the last copy that had been made by a time of an epoch, or 0.
func (s *session) copyAt(e epoch, at model.Time) (id int64, err error) {
	err = s.scan(`
		SELECT coalesce((
			SELECT id FROM copies WHERE (epoch, at) <= (?, ?)
			ORDER BY epoch DESC, at DESC, id DESC LIMIT 1), 0)`, args{e.id, at}, &id)
	return id, err
}
