package store

import (
	"errors"
	"sort"

	"github.com/reckon-cd/reckon/store/model"
)

// epoch is a row of epochs. Its comparisons have the ids first to last.
type epoch struct {
	id, first, last    int64
	startedAt, endedAt model.Time
	// open is set on an epoch whose process is running, or was killed. Its
	// endedAt is the last sign of it.
	open    bool
	stepped bool
}

type epochs []epoch

func (s *session) epochs() (epochs, error) {
	all, err := collect(s, `SELECT id, first, started_at, coalesce(ended_at, `+lastSign+`), ended_at IS NULL, stepped FROM epochs ORDER BY id`,
		nil, func(e *epoch) []any { return []any{&e.id, &e.first, &e.startedAt, &e.endedAt, &e.open, &e.stepped} })
	if err != nil {
		return nil, err
	}
	if n := len(all) - 1; n >= 0 && all[n].open {
		all[n].endedAt = max(all[n].endedAt, s.aliveAt)
	}
	last, err := s.lastCheck()
	for i := len(all) - 1; i >= 0; i-- {
		all[i].last, last = last, all[i].first-1
	}
	return all, err
}

// of returns the position of the epoch that holds a sequence number.
func (all epochs) of(seq int64) int {
	return max(0, sort.Search(len(all), func(i int) bool { return all[i].first > seq })-1)
}

// timed is a query for the first row at or after an id: its id and its time.
type timed string

const (
	timedRuns   timed = `SELECT id, started_at FROM runs WHERE id >= ? ORDER BY id LIMIT 1`
	timedChecks timed = `SELECT id, at FROM checks WHERE id >= ? ORDER BY id LIMIT 1`
)

// lastAtOrBefore returns the id of the epoch's last row that is no later than at,
// or the id before the epoch. Times rise with ids there, so no index is needed.
func (s *session) lastAtOrBefore(rows timed, e epoch, at model.Time) (int64, error) {
	found := e.first - 1
	for low, high := e.first, e.last; low <= high; {
		middle := low + (high-low)/2
		var id int64
		var when model.Time
		err := s.scan(string(rows), args{middle}, &id, &when)
		switch {
		case err == nil && id <= high && when <= at:
			found, low = id, id+1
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
		w.first, w.last = min(w.first, before+1), max(w.last, last)
	}
	return w, nil
}

func (w window) overlaps(t tally) bool { return t.startedAt <= w.until && t.observedAt >= w.since }
func (w window) holds(t tally) bool    { return t.startedAt >= w.since && t.observedAt <= w.until }
