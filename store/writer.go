package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// linger is how long a write that nobody waits for is held back, so that others can share its commit.
const linger = 500 * time.Millisecond

// gatherTime is the pause after a commit during which another caller has begun to wait. See Store.ShareCommits.
const gatherTime = 30 * time.Millisecond

// tx is one job's view of the transaction that it runs in.
type tx struct {
	*session
	stamp
}

// job is one write in the queue.
type job struct {
	stamp stamp
	run   func(*tx) error
	// standalone is set for what SQLite will not do inside a transaction.
	standalone bool
	// done is nil when nobody waits.
	done chan error
}

// writer owns the one writing connection. Whatever has queued up while a commit
// was on its way to the disk goes into the next one.
type writer struct {
	db      *sql.DB
	session *session
	damaged func()
	wake    chan struct{}
	stopped chan struct{}
	// epoch is the stamp epoch of the open row in epochs; -1 before there is one.
	epoch int
	// outgrown is signalled when a commit leaves the file larger than sizeLimit, if that is set.
	outgrown  chan struct{}
	sizeLimit atomic.Int64
	// gathers is set once commits are to be shared.
	gathers atomic.Bool

	mu      sync.Mutex
	stamper stamper
	queue   []job
	timer   *time.Timer
	closed  bool
	// failed is the error of the last commit, for those who did not wait for theirs.
	failed error
	// changes is SQLite's count of changed rows after the last commit.
	changes int64
}

func newWriter(db *sql.DB, conn *sql.Conn, clock Clock, damaged func()) *writer {
	w := &writer{
		db:       db,
		session:  newSession(conn),
		damaged:  damaged,
		wake:     make(chan struct{}, 1),
		stopped:  make(chan struct{}),
		epoch:    -1,
		outgrown: make(chan struct{}, 1),
		stamper:  stamper{clock: clock},
	}
	go w.loop()
	return w
}

// commit returns once run's changes are on disk.
func (w *writer) commit(run func(*tx) error) error { return w.await(job{run: run}) }

// maintain runs statements between two transactions.
func (w *writer) maintain(statements ...string) error {
	return w.await(job{standalone: true, run: func(t *tx) (err error) {
		for _, statement := range statements {
			err = errors.Join(err, t.drain(statement))
		}
		return err
	}})
}

func (w *writer) await(j job) error {
	j.done = make(chan error, 1)
	if err := w.enqueue(j); err != nil {
		return err
	}
	return <-j.done
}

// later queues run for the next commit, and reports how the last one went.
func (w *writer) later(run func(*tx) error) error { return w.enqueue(job{run: run}) }

func (w *writer) enqueue(j job) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errors.New("the database is closed")
	}
	j.stamp = w.stamper.next()
	w.queue = append(w.queue, j)
	if j.done != nil {
		w.signal()
		return nil
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(linger, w.signal)
	}
	return w.failed
}

func (w *writer) signal() { signal(w.wake) }

// signal leaves a wake-up in a channel, unless one is waiting there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *writer) loop() {
	defer close(w.stopped)
	for range w.wake {
		batch, closed := w.takeQueue()
		for _, j := range batch {
			if j.standalone {
				j.done <- j.run(&tx{session: w.session, stamp: j.stamp})
			}
		}
		batch = slices.DeleteFunc(batch, func(j job) bool { return j.standalone })
		crowded := false
		if len(batch) > 0 {
			crowded = w.commitBatch(batch)
		}
		w.checkSize()
		if closed {
			return
		}
		if crowded && w.gathers.Load() {
			time.Sleep(gatherTime)
		}
	}
}

// takeQueue empties the queue, and reports whether the writer has been closed.
func (w *writer) takeQueue() (batch []job, closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	batch = w.queue
	w.queue = nil
	return batch, w.closed
}

// checkSize signals outgrown if the file is over its limit. If the size cannot be read, the next ApplyRetention
// reports that.
func (w *writer) checkSize() {
	used, _, err := w.session.size()
	if limit := w.sizeLimit.Load(); err == nil && limit > 0 && used > limit {
		signal(w.outgrown)
	}
}

// commitBatch commits a batch. If that fails, each job gets a transaction of its own,
// so that one bad job does not take the others with it. It reports whether another caller began to wait meanwhile.
func (w *writer) commitBatch(batch []job) (crowded bool) {
	err := w.transact(batch)
	var changes int64
	_ = w.session.scan(`SELECT total_changes()`, nil, &changes) // It reads no file.
	if err != nil && len(batch) > 1 {
		for i := range batch {
			crowded = w.commitBatch(batch[i : i+1])
		}
		return crowded
	}

	if Damaged(err) {
		w.damaged()
	}
	if err != nil {
		err = fmt.Errorf("write the database: %w", withRemedy(err))
	}

	w.mu.Lock()
	// A commit that changed nothing does not show that the disk has room.
	if err != nil || changes != w.changes {
		w.failed = err
	}
	w.changes = changes
	// This is read before the batch's own callers are released, since their next writes are no crowd.
	crowded = slices.ContainsFunc(w.queue, func(j job) bool { return j.done != nil })
	w.mu.Unlock()

	for _, j := range batch {
		if j.done != nil {
			j.done <- err
		}
	}
	return crowded
}

func (w *writer) transact(batch []job) (err error) {
	if err := w.session.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			// SQLite may have rolled back already, as it does on a full disk.
			_ = w.session.exec(`ROLLBACK`)
		}
	}()

	epoch := w.epoch
	for _, j := range batch {
		t := &tx{session: w.session, stamp: j.stamp}
		if j.stamp.epoch != epoch {
			if err := t.beginEpoch(epoch >= 0 && j.stamp.before != 0); err != nil {
				return err
			}
			epoch = j.stamp.epoch
		}
		if err := j.run(t); err != nil {
			return err
		}
	}

	if err := w.session.exec(`COMMIT`); err != nil {
		return err
	}
	w.epoch = epoch
	return nil
}

func (w *writer) close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.signal()
	<-w.stopped
	w.session.close()
	return w.db.Close()
}
