package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Retention bounds the history. Ages count the time that has passed while reckon
// ran, so a jump of the clock expires nothing.
type Retention struct {
	// Detail is how long each comparison stays a row, and Keep how long a change is kept.
	Detail, Keep time.Duration
	// MaxSize bounds the file and its write-ahead log together.
	MaxSize int64
}

// The file is brought from room down to roomAfter. The rest is for the log.
func (r Retention) room() int64      { return r.MaxSize - max(r.MaxSize/8, logFloor) }
func (r Retention) roomAfter() int64 { return r.room() - r.MaxSize/16 }

// logFloor is the log's least share: its checkpoint's worth, and one large transaction.
const logFloor = 192 << 10

// batch is how many changes one step drops: a small part of what fits.
func (r Retention) batch() int64 { return min(max(r.MaxSize>>14, 8), 500) }

// ErrTooLarge means that no history is left to give up, and the file is still over its cap.
var ErrTooLarge = errors.New("the inventory and the current state alone need more than history.maxSize")

// Outgrown is signalled when the file has passed the size that the last Tidy allowed it.
func (s *Store) Outgrown() <-chan struct{} { return s.writer.outgrown }

// Tidy applies a retention in small transactions, between which other writes go
// on. When nothing is due it writes nothing.
func (s *Store) Tidy(ctx context.Context, r Retention) error {
	s.writer.room.Store(r.room())
	logPages := min(max(r.MaxSize/16/4096, 8), 1000)
	err := s.writer.maintain(fmt.Sprint(`PRAGMA wal_autocheckpoint = `, logPages), fmt.Sprint(`PRAGMA journal_size_limit = `, logPages*4096))
	if err != nil {
		return err
	}
	round := &tidying{Retention: r}
	if err := s.writer.commit(round.plan); err != nil {
		return err
	}
	for round.more {
		if err := errors.Join(context.Cause(ctx), s.writer.commit(round.step)); err != nil {
			return fmt.Errorf("tidy the history: %w", err)
		}
	}
	if round.shrunk {
		// The file is cut short only by a checkpoint.
		err = s.Checkpoint()
	}
	if round.stuck {
		return errors.Join(ErrTooLarge, err)
	}
	return err
}

// tidying is one round of retention.
type tidying struct {
	Retention
	// foldTo and dropTo are the last sequence numbers that age has made due.
	foldTo, dropTo int64
	// copiesTo is the same for the copies of mirrors, and copiesOver how many bytes their past has beyond its share.
	copiesTo, copiesOver int64
	// squeezing is set when the size, too, is to come down.
	squeezing           bool
	more, shrunk, stuck bool
}

func (r *tidying) plan(t *tx) error {
	all, err := t.epochs()
	if err != nil {
		return err
	}
	all[len(all)-1].endedAt = t.now
	horizon, dropped, err := t.retained()
	if err != nil {
		return err
	}
	// Work waits until some has piled up, since each step writes pages of its own.
	due := func(age time.Duration, done int64) (int64, error) {
		if overdue, err := t.olderThan(all, age+min(age/20, time.Hour)); err != nil || overdue <= done {
			return 0, err
		}
		return t.olderThan(all, age)
	}
	if r.foldTo, err = due(r.Detail, horizon-1); err != nil {
		return err
	}
	if r.dropTo, err = due(r.Keep, dropped); err != nil {
		return err
	}
	used, free, err := t.size()
	r.foldTo, r.squeezing = max(r.foldTo, r.dropTo), used > r.room()
	if err == nil {
		err = r.planCopies(t, all)
	}
	r.more = r.foldTo > 0 || r.copiesTo > 0 || used+free > r.room()
	return err
}

// copiesSize allows for the part of a page that large rows leave empty.
const copiesSize = `coalesce(sum(length(body) * 3 / 2 + 80), 0) FROM copies`

// planCopies keeps busy mirrors from crowding out the rest: when room is short, their past gets a quarter of it.
func (r *tidying) planCopies(t *tx, all epochs) (err error) {
	dropped, _, err := t.copiesKept()
	if err != nil {
		return err
	}
	if overdue, err := t.copyAt(all.aged(r.Keep + min(r.Keep/20, time.Hour))); err != nil {
		return err
	} else if overdue > dropped {
		r.copiesTo, err = t.copyAt(all.aged(r.Keep))
		if err != nil {
			return err
		}
	}
	if r.squeezing {
		err = t.scan(`SELECT -? + `+copiesSize+` WHERE id NOT IN (SELECT max(id) FROM copies GROUP BY mirror)`, args{r.MaxSize / 4}, &r.copiesOver)
	}
	return err
}

// copiesKept returns the last copy whose predecessors have been dropped, and the newest.
func (s *session) copiesKept() (dropped, last int64, err error) {
	err = s.scan(`SELECT dropped_copies, coalesce((SELECT max(id) FROM copies), 0) FROM node`, nil, &dropped, &last)
	return dropped, last, err
}

// longestStop is the most that a time without reckon adds to an age. The clock
// may have been set meanwhile, and nothing can tell.
const longestStop = 24 * time.Hour

// aged returns the moment that has reached an age, and its epoch. That has no id if there is none.
func (all epochs) aged(age time.Duration) (epoch, model.Time) {
	for i, e := range slices.Backward(all) {
		if length := e.endedAt.Sub(e.startedAt); age <= length {
			return e, e.endedAt.Add(-max(age, 0))
		} else if age -= length; i > 0 && !e.stepped {
			age -= min(max(e.startedAt.Sub(all[i-1].endedAt), 0), longestStop)
		}
	}
	return epoch{}, 0
}

// olderThan returns the last sequence number that has reached an age, or 0.
func (s *session) olderThan(all epochs, age time.Duration) (int64, error) {
	return s.seqAt(all.aged(age))
}

// retained returns the oldest comparison that is a row, and the last change that was dropped.
func (s *session) retained() (horizon, dropped int64, err error) {
	if horizon, err = s.horizon(); err == nil {
		err = s.scan(`SELECT dropped FROM node`, nil, &dropped)
	}
	return horizon, dropped, err
}

// size returns the bytes of the file that are in use, and those that are not.
func (s *session) size() (used, free int64, err error) {
	err = s.scan(`SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`, nil, &used, &free)
	return used, free, err
}

func (r *tidying) step(t *tx) error {
	horizon, dropped, retainedErr := t.retained()
	used, free, sizeErr := t.size()
	last, err := t.lastCheck()
	droppedCopies, lastCopy, copiesErr := t.copiesKept()
	if err := errors.Join(retainedErr, sizeErr, copiesErr, err); err != nil {
		return err
	}
	const checksPerChange, spare = 8, 1 << 20
	r.squeezing = r.squeezing && used > r.roomAfter()
	switch {
	case horizon <= r.foldTo:
		return t.fold(min(r.foldTo, horizon+checksPerChange*r.batch()))
	case dropped < r.dropTo:
		return t.drop(dropped, r.dropTo, r.batch())
	case droppedCopies < r.copiesTo:
		return t.dropCopies(droppedCopies, min(r.copiesTo, droppedCopies+r.batch()))
	case r.squeezing && droppedCopies < lastCopy && (r.copiesOver > 0 || dropped >= last):
		// Each of these frees the one before it, which is about as large.
		to := min(lastCopy, droppedCopies+r.batch())
		err := t.scan(`SELECT ? - `+copiesSize+` WHERE id > ? AND id <= ?`, args{r.copiesOver, droppedCopies, to}, &r.copiesOver)
		return errors.Join(err, t.dropCopies(droppedCopies, to))
	case r.squeezing && horizon <= last:
		return t.fold(horizon + checksPerChange*r.batch())
	case r.squeezing && dropped < last:
		return t.drop(dropped, last, r.batch())
	case free > spare || free > 0 && (r.shrunk || used+free > r.room()):
		// A little free space is left alone, since new rows soon fill it.
		r.shrunk = true
		return t.drain(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, r.batch()))
	}
	r.more, r.stuck = false, used > r.room()
	return nil
}
