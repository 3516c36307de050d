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

// linger is how long a quiet comparison waits for others to share its commit.
const linger = 500 * time.Millisecond

// tx is one job's view of the transaction that it runs in.
type tx struct {
	*session
	stamp
}

type job struct {
	stamp stamp
	run   func(*tx) error
	// bare is set for what SQLite will not do inside a transaction.
	bare bool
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
	// outgrown is signalled when a commit leaves the file larger than room, if that is set.
	outgrown chan struct{}
	room     atomic.Int64

	mu      sync.Mutex
	stamper stamper
	queue   []job
	timer   *time.Timer
	closed  bool
	// failed is the error of the last commit, for those who did not wait for theirs.
	failed  error
	changes int64
}

func newWriter(db *sql.DB, conn *sql.Conn, clock Clock, damaged func()) *writer {
	w := &writer{
		damaged: damaged, db: db, session: newSession(conn), epoch: -1, stamper: stamper{clock: clock},
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), outgrown: make(chan struct{}, 1),
	}
	go w.loop()
	return w
}

// commit returns once run's changes are on disk.
func (w *writer) commit(run func(*tx) error) error { return w.await(job{run: run}) }

// maintain runs statements between two transactions.
func (w *writer) maintain(statements ...string) error {
	return w.await(job{bare: true, run: func(t *tx) (err error) {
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

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *writer) loop() {
	defer close(w.stopped)
	for range w.wake {
		w.mu.Lock()
		batch, closed := w.queue, w.closed
		if w.timer != nil {
			w.timer.Stop()
		}
		w.queue, w.timer = nil, nil
		w.mu.Unlock()

		for _, j := range batch {
			if j.bare {
				j.done <- j.run(&tx{w.session, j.stamp})
			}
		}
		if batch = slices.DeleteFunc(batch, func(j job) bool { return j.bare }); len(batch) > 0 {
			w.settle(batch)
		}
		if used, _, err := w.session.size(); err == nil && w.room.Load() > 0 && used > w.room.Load() {
			signal(w.outgrown)
		}
		if closed {
			return
		}
	}
}

// settle commits a batch. If that fails, each job gets a transaction of its own,
// so that one bad job does not take the others with it.
func (w *writer) settle(batch []job) {
	err := w.transact(batch)
	var changes int64
	_ = w.session.scan(`SELECT total_changes()`, nil, &changes) // It reads no file.
	if err != nil && len(batch) > 1 {
		for i := range batch {
			w.settle(batch[i : i+1])
		}
		return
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
	w.mu.Unlock()
	for _, j := range batch {
		if j.done != nil {
			j.done <- err
		}
	}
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
		t := &tx{w.session, j.stamp}
		if j.stamp.epoch != epoch {
			if err := t.beginEpoch(epoch >= 0); err != nil {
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

// lastSign is when the open epoch last recorded anything, which is as far as it
// is known to have lasted if its process was killed.
const lastSign = `max(started_at, coalesce((SELECT max(observed_at) FROM heads WHERE run >= first), 0),
	coalesce((SELECT max(saved_at) FROM targets WHERE epoch = epochs.id), 0))`

const openEpoch = `(SELECT max(id) FROM epochs)`

const firstOfOpenEpoch = `(SELECT first FROM epochs ORDER BY id DESC LIMIT 1)`

func (t *tx) beginEpoch(stepped bool) error {
	err := t.exec(`UPDATE epochs SET ended_at = coalesce(?, `+lastSign+`) WHERE ended_at IS NULL`, nullable(int64(t.before)))
	if err != nil {
		return err
	}
	last, err := t.lastCheck()
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO epochs (first, started_at, stepped) VALUES (?, ?, ?)`, last+1, t.now, stepped)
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
