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

const (
	pageSize = 4096
	// minLogSize is the least room that the write-ahead log gets: one checkpoint's worth, and one large transaction.
	minLogSize = 192 << 10
	// checksPerChange is how many comparisons one step folds for each change that it would drop.
	checksPerChange = 8
	// spareBytes is how much free space is left in the file, since new rows soon fill it.
	spareBytes = 1 << 20
)

// sizeLimit is the size above which the file must shrink. The rest of MaxSize is for the log.
func (r Retention) sizeLimit() int64 { return r.MaxSize - max(r.MaxSize/8, minLogSize) }

// sizeGoal is the size that the file then shrinks to.
func (r Retention) sizeGoal() int64 { return r.sizeLimit() - r.MaxSize/16 }

// logPages is the length of the log at which it is checkpointed.
func (r Retention) logPages() int64 { return min(max(r.MaxSize/16/pageSize, 8), 1000) }

// batch is how many changes one step drops: a small part of what fits.
func (r Retention) batch() int64 { return min(max(r.MaxSize>>14, 8), 500) }

// ErrTooLarge means that no history is left to give up, and the file is still over its cap.
var ErrTooLarge = errors.New("the inventory and the current state alone need more than history.maxSize")

// OverSizeLimit is signalled when the file has passed the size that the last ApplyRetention allowed it.
func (s *Store) OverSizeLimit() <-chan struct{} { return s.writer.outgrown }

// ApplyRetention applies a retention in small transactions, between which other writes go
// on. When nothing is due it writes nothing.
func (s *Store) ApplyRetention(ctx context.Context, r Retention) error {
	s.writer.sizeLimit.Store(r.sizeLimit())
	err := s.writer.maintain(
		fmt.Sprint(`PRAGMA wal_autocheckpoint = `, r.logPages()),
		fmt.Sprint(`PRAGMA journal_size_limit = `, r.logPages()*pageSize),
	)
	if err != nil {
		return err
	}

	round := &retentionRound{Retention: r}
	if err := s.writer.commit(round.plan); err != nil {
		return err
	}
	for round.more {
		if err := errors.Join(context.Cause(ctx), s.writer.commit(round.step)); err != nil {
			return fmt.Errorf("tidy the history: %w", err)
		}
	}

	if round.vacuumed {
		// Only a checkpoint truncates the file.
		err = s.Checkpoint()
	}
	if round.tooLarge {
		return errors.Join(ErrTooLarge, err)
	}
	return err
}

// retentionRound is the state of one call of ApplyRetention.
type retentionRound struct {
	Retention
	// foldTo and dropTo are the last sequence numbers that are old enough to be folded and dropped.
	foldTo, dropTo int64
	// copiesTo is the last copy of a mirror that is old enough for its predecessors to be dropped.
	copiesTo int64
	// copiesExcess is how many bytes the old copies take beyond their share of the file.
	copiesExcess int64
	// shrinking is set while history must go because of the file's size, whatever its age.
	shrinking bool
	// more is set while there may be another step to take.
	more bool
	// vacuumed is set once pages have been given back, and tooLarge if the round ended above the size limit.
	vacuumed, tooLarge bool
}

// usage is how much history there is, and how much space it takes.
type usage struct {
	// horizon is the oldest comparison that is a row, dropped the last change that was dropped, and last the newest.
	horizon, dropped, last int64
	// droppedCopies is the last copy whose predecessors have been dropped, and lastCopy the newest.
	droppedCopies, lastCopy int64
	// used and free are the bytes of the file that are in use, and those that are not.
	used, free int64
}

func (s *session) usage() (u usage, err error) {
	if u.horizon, err = s.horizon(); err != nil {
		return u, err
	}
	if u.used, u.free, err = s.size(); err != nil {
		return u, err
	}
	err = s.scan(`SELECT dropped, `+lastSeq+`, dropped_copies, coalesce((SELECT max(id) FROM copies), 0) FROM node`,
		nil, &u.dropped, &u.last, &u.droppedCopies, &u.lastCopy)
	return u, err
}

// plan finds out what is due.
func (r *retentionRound) plan(t *tx) error {
	all, err := t.epochs()
	if err != nil {
		return err
	}
	all[len(all)-1].endedAt = t.now
	u, err := t.usage()
	if err != nil {
		return err
	}

	if r.foldTo, err = all.due(r.Detail, u.horizon-1, t.seqAt); err != nil {
		return err
	}
	if r.dropTo, err = all.due(r.Keep, u.dropped, t.seqAt); err != nil {
		return err
	}
	if r.copiesTo, err = all.due(r.Keep, u.droppedCopies, t.copyAt); err != nil {
		return err
	}
	r.foldTo = max(r.foldTo, r.dropTo)
	r.more = r.foldTo > 0 || r.copiesTo > 0 || u.used+u.free > r.sizeLimit()

	r.shrinking = u.used > r.sizeLimit()
	if !r.shrinking {
		return nil
	}
	// Old copies get a quarter of the room, so that a busy mirror does not crowd out the rest of the history.
	return t.scan(`SELECT `+copiesSize+` - ? FROM copies WHERE id NOT IN (SELECT max(id) FROM copies GROUP BY mirror)`,
		args{r.MaxSize / 4}, &r.copiesExcess)
}

// step does one batch of the most urgent work, and clears more when none is left.
func (r *retentionRound) step(t *tx) error {
	u, err := t.usage()
	if err != nil {
		return err
	}
	r.shrinking = r.shrinking && u.used > r.sizeGoal()
	nextFold := u.horizon + checksPerChange*r.batch()

	switch {
	case u.horizon <= r.foldTo:
		return t.fold(min(r.foldTo, nextFold))
	case u.dropped < r.dropTo:
		return t.drop(u.dropped, r.dropTo, r.batch())
	case u.droppedCopies < r.copiesTo:
		return t.dropCopies(u.droppedCopies, min(r.copiesTo, u.droppedCopies+r.batch()))
	case r.shrinking && u.droppedCopies < u.lastCopy && (r.copiesExcess > 0 || u.dropped >= u.last):
		return r.shrinkCopies(t, u)
	case r.shrinking && u.horizon <= u.last:
		return t.fold(nextFold)
	case r.shrinking && u.dropped < u.last:
		return t.drop(u.dropped, u.last, r.batch())
	case u.free > spareBytes || u.free > 0 && (r.vacuumed || u.used+u.free > r.sizeLimit()):
		r.vacuumed = true
		return t.drain(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, r.batch()))
	}

	r.more = false
	r.tooLarge = u.used > r.sizeLimit()
	return nil
}

// shrinkCopies drops the oldest batch of copies, whatever their age.
func (r *retentionRound) shrinkCopies(t *tx, u usage) error {
	to := min(u.lastCopy, u.droppedCopies+r.batch())
	// Each copy in the batch frees the one before it, which is about as large.
	err := t.scan(`SELECT ? - `+copiesSize+` FROM copies WHERE id > ? AND id <= ?`,
		args{r.copiesExcess, u.droppedCopies, to}, &r.copiesExcess)
	if err != nil {
		return err
	}
	return t.dropCopies(u.droppedCopies, to)
}

// copiesSize estimates the bytes that copies take, with the part of a page that large rows leave empty.
const copiesSize = `coalesce(sum(length(body) * 3 / 2 + 80), 0)`

// longestStop is the most that a time without reckon adds to an age. The clock
// may have been set meanwhile, and nothing can tell.
const longestStop = 24 * time.Hour

// aged returns the moment that has reached an age, and its epoch. The epoch is zero if the history is younger.
func (all epochs) aged(age time.Duration) (epoch, model.Time) {
	for i, e := range slices.Backward(all) {
		length := e.endedAt.Sub(e.startedAt)
		if age <= length {
			return e, e.endedAt.Add(-max(age, 0))
		}
		age -= length
		if i > 0 && !e.stepped {
			stopped := e.startedAt.Sub(all[i-1].endedAt)
			age -= min(max(stopped, 0), longestStop)
		}
	}
	return epoch{}, 0
}

// due returns the last id that has reached an age, as idAt finds it. It returns 0 until an id above done is well past
// that age, because each step writes pages of its own, and so work is left to pile up.
func (all epochs) due(age time.Duration, done int64, idAt func(epoch, model.Time) (int64, error)) (int64, error) {
	slack := min(age/20, time.Hour)
	overdue, err := idAt(all.aged(age + slack))
	if err != nil || overdue <= done {
		return 0, err
	}
	return idAt(all.aged(age))
}

// size returns the bytes of the file that are in use, and those that are not.
func (s *session) size() (used, free int64, err error) {
	err = s.scan(`SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`, nil, &used, &free)
	return used, free, err
}
