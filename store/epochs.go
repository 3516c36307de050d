package store

import (
	"errors"
	"slices"
	"sort"

	"github.com/reckon-cd/reckon/store/model"
)

// epoch is a row of the table epochs: a time in which one process ran, was not frozen, and the wall clock did
// not jump. Its comparisons have the ids first to last.
type epoch struct {
	id, first, last    int64
	startedAt, endedAt model.Time
	// open is set if the epoch's process is running, or was killed. Then endedAt is its last recorded activity.
	open bool
	// stepped is set if the epoch began with a jump of the clock, and not with a start of reckon.
	stepped bool
}

type epochs []epoch

func (s *session) epochs() (epochs, error) {
	all, err := collect(s, `
		SELECT id, first, started_at, coalesce(ended_at, `+lastActivity+`), ended_at IS NULL, stepped
		FROM epochs ORDER BY id`, nil,
		func(e *epoch) []any { return []any{&e.id, &e.first, &e.startedAt, &e.endedAt, &e.open, &e.stepped} })
	if err != nil {
		return nil, err
	}
	if n := len(all) - 1; n >= 0 && all[n].open {
		all[n].endedAt = max(all[n].endedAt, s.aliveAt)
	}

	last, err := s.lastCheck()
	if err != nil {
		return nil, err
	}
	for i := range slices.Backward(all) {
		all[i].last = last
		last = all[i].first - 1
	}
	return all, nil
}

// of returns the position of the epoch that holds a sequence number.
func (all epochs) of(seq int64) int {
	return max(0, sort.Search(len(all), func(i int) bool { return all[i].first > seq })-1)
}

// timeQuery selects the id and the time of the first row at or after an id.
type timeQuery string

const (
	timedRuns   timeQuery = `SELECT id, started_at FROM runs WHERE id >= ? ORDER BY id LIMIT 1`
	timedChecks timeQuery = `SELECT id, at FROM checks WHERE id >= ? ORDER BY id LIMIT 1`
)

// lastAtOrBefore returns the id of the epoch's last row that is no later than at,
// or the id before the epoch. Within an epoch times rise with ids, so a binary search needs no index.
func (s *session) lastAtOrBefore(rows timeQuery, e epoch, at model.Time) (int64, error) {
	found := e.first - 1
	for low, high := e.first, e.last; low <= high; {
		middle := low + (high-low)/2
		var id int64
		var when model.Time
		err := s.scan(string(rows), args{middle}, &id, &when)
		switch {
		case err == nil && id <= high && when <= at:
			found = id
			low = id + 1
		case err == nil || errors.Is(err, ErrNotFound):
			high = middle - 1
		default:
			return 0, err
		}
	}
	return found, nil
}

// seqAt returns the last sequence number that the epoch had used by a time.
// Where checks have been folded away, it is that of the last run begun.
func (s *session) seqAt(e epoch, at model.Time) (int64, error) {
	if at >= e.endedAt {
		return e.last, nil
	}
	run, err := s.lastAtOrBefore(timedRuns, e, at)
	if err != nil {
		return 0, err
	}
	check, err := s.lastAtOrBefore(timedChecks, e, at)
	return max(run, check), err
}

const endOfTime = model.Time(newest)

// window is a range of time, with bounds on the sequence numbers inside it.
type window struct {
	since, until model.Time
	first, last  int64
}

func (s *session) window(all epochs, since, until model.Time) (window, error) {
	w := window{since: -endOfTime, until: endOfTime, first: newest}
	if since != 0 {
		w.since = since
	}
	if until != 0 {
		w.until = until
	}

	for _, e := range all {
		if e.endedAt < w.since || e.startedAt > w.until {
			continue
		}
		before := e.first - 1
		var err error
		if e.startedAt < w.since {
			if before, err = s.seqAt(e, w.since-1); err != nil {
				return w, err
			}
		}
		last, err := s.seqAt(e, w.until)
		if err != nil {
			return w, err
		}
		w.first = min(w.first, before+1)
		w.last = max(w.last, last)
	}
	return w, nil
}

func (w window) overlaps(t tally) bool { return t.startedAt <= w.until && t.observedAt >= w.since }
func (w window) holds(t tally) bool    { return t.startedAt >= w.since && t.observedAt <= w.until }

// lastActivity is when the open epoch last recorded anything, which is as far as it
// is known to have lasted if its process was killed.
const lastActivity = `max(started_at, coalesce((SELECT max(observed_at) FROM heads WHERE run >= first), 0),
	coalesce((SELECT max(saved_at) FROM targets WHERE epoch = epochs.id), 0))`

const openEpoch = `(SELECT max(id) FROM epochs)`

const firstOfOpenEpoch = `(SELECT first FROM epochs ORDER BY id DESC LIMIT 1)`

func (t *tx) beginEpoch(stepped bool) error {
	err := t.exec(`UPDATE epochs SET ended_at = coalesce(?, `+lastActivity+`) WHERE ended_at IS NULL`,
		nullable(int64(t.before)))
	if err != nil {
		return err
	}
	last, err := t.lastCheck()
	if err != nil {
		return err
	}
	return t.exec(`
		INSERT INTO epochs (first, started_at, stepped, uid, position)
		VALUES (?, ?, ?, lower(hex(randomblob(8))), (SELECT position FROM _head))`, last+1, t.now, stepped)
}
