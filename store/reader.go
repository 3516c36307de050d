package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// ErrNotFound means that the database has no such row.
var ErrNotFound = errors.New("not found")

// Reader reads the database and never writes it. It works whether or not a daemon is running.
type Reader struct {
	db *sql.DB
	// idle is a pool that keeps sessions between reads, with their prepared statements.
	// A nil entry has not been opened yet. Without a pool, each read opens a session of its own.
	idle chan *session
	// damaged, if set, is called when a read finds damage.
	damaged func()
	// aliveAt is a time at which the process that writes the database was running.
	aliveAt    model.Time
	hasStalled StallTest
}

// StallTest reports whether an application on a cluster schedule should have been compared again by now.
type StallTest func(schedule string, observedAt, now model.Time) (bool, error)

// Alive returns a reader for which the last epoch lasts until now. The database alone cannot tell a running daemon
// from one that was killed. Of an application that has stalled, nothing is known after its last comparison.
func (r *Reader) Alive(now model.Time, hasStalled StallTest) *Reader {
	return &Reader{db: r.db, idle: r.idle, aliveAt: now, hasStalled: hasStalled}
}

// OpenReader opens the database at path read-only. The error wraps
// fs.ErrNotExist when nothing has been recorded there yet.
func OpenReader(ctx context.Context, path string) (*Reader, error) {
	r, version, err := inspect(ctx, path)
	if err != nil {
		return nil, err
	}
	if version == 0 {
		return nil, errors.Join(fmt.Errorf("%s has no tables yet: %w", path, fs.ErrNotExist), r.Close())
	}
	return r, nil
}

// Empty returns a reader of a history in which nothing has happened.
func Empty(ctx context.Context) (*Reader, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	// Each connection would have a database of its own.
	db.SetMaxOpenConns(1)
	if err := migrate(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Reader{db: db}, nil
}

// acquire waits for a free session. The caller must pass it to release.
func (r *Reader) acquire(ctx context.Context) (*session, error) {
	if r.idle != nil {
		select {
		case s := <-r.idle:
			if s != nil {
				return s, nil
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}

	conn, err := r.db.Conn(ctx)
	if err != nil {
		r.release(nil)
		return nil, err
	}
	return newSession(conn), nil
}

// release returns a session to the pool. A nil one gives back only its place there.
func (r *Reader) release(s *session) {
	switch {
	case r.idle != nil:
		r.idle <- s
	case s != nil:
		s.close()
	}
}

// inspect opens a database that is reckon's and not from a newer release, and returns its schema version.
func inspect(ctx context.Context, path string) (*Reader, int, error) {
	if err := checkHeader(path); err != nil {
		return nil, 0, err
	}
	r, err := newReader(path)
	if err != nil {
		return nil, 0, err
	}

	version, err := r.schemaVersion(ctx)
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("read %s: %w", path, withRemedy(err)), r.Close())
	}
	if version > schema.latest {
		const format = "%s was written by a newer release of reckon (schema %d, this one knows %d) " +
			"and was left untouched; upgrade reckon, or restore a backup made by this release"
		return nil, 0, errors.Join(fmt.Errorf(format, path, version, schema.latest), r.Close())
	}
	return r, version, nil
}

// poolSize is how many reads can run at once.
const poolSize = 2

func newReader(path string) (*Reader, error) {
	// The cache is small because every commit empties it, and the kernel has the pages too.
	db, err := sql.Open("sqlite", dsn(path, "mode=ro", "_pragma=cache_size(-96)"))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	// One more connection serves what needs no session, such as a backup.
	db.SetMaxOpenConns(poolSize + 1)
	db.SetMaxIdleConns(0)

	r := &Reader{db: db, idle: make(chan *session, poolSize)}
	for range poolSize {
		r.idle <- nil
	}
	return r, nil
}

// schemaVersion uses a session of the pool. The next read then finds it open, and need not parse the schema again.
func (r *Reader) schemaVersion(ctx context.Context) (int, error) {
	s, err := r.acquire(ctx)
	if err != nil {
		return 0, err
	}
	defer r.release(s)

	var version, applied int
	if err := s.scan(`PRAGMA user_version`, nil, &version); err != nil || version == 0 {
		return 0, err
	}
	err = s.scan(`SELECT max(version_id) FROM goose_db_version`, nil, &applied)
	return max(version, applied), err
}

func dsn(path string, params ...string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// Pragmas go here because they hold for only one connection, and a pool may open several.
	params = append([]string{"_pragma=busy_timeout(10000)", "_pragma=temp_store(MEMORY)"}, params...)
	return (&url.URL{Scheme: "file", Path: path, RawQuery: strings.Join(params, "&")}).String()
}

// Close waits for the reads in progress, and closes the file.
func (r *Reader) Close() error {
	for range cap(r.idle) {
		if s := <-r.idle; s != nil {
			s.close()
		}
	}
	err := r.db.Close()

	// The pool is filled again, so that a later read fails and does not wait for ever.
	for range cap(r.idle) {
		r.idle <- nil
	}
	return err
}

// noteDamage tells the store if an error means damage, and returns the error.
func (r *Reader) noteDamage(err error) error {
	if r.damaged != nil && Damaged(err) {
		r.damaged()
	}
	return err
}

// read runs fn on one consistent view of the database.
func read[T any](ctx context.Context, r *Reader, what string, fn func(*session) (T, error)) (T, error) {
	var zero T
	s, err := r.acquire(ctx)
	if err == nil {
		defer r.release(s)
	}
	if ctx.Err() != nil {
		// The time has gone on something else, so the error must not name this read.
		return zero, context.Cause(ctx)
	}
	if err != nil {
		return zero, fmt.Errorf("read %s: %w", what, err)
	}

	s.aliveAt, s.hasStalled = r.aliveAt, r.hasStalled
	if err := s.exec(`BEGIN`); err != nil {
		return zero, fmt.Errorf("read %s: %w", what, err)
	}
	// The version is read each time, since a daemon may migrate the database while a command has it open.
	var result T
	if err = s.scan(`PRAGMA user_version`, nil, &s.schema); err == nil {
		result, err = fn(s)
	}
	if err := errors.Join(err, s.exec(`ROLLBACK`)); err != nil {
		return zero, fmt.Errorf("read %s: %w", what, withRemedy(r.noteDamage(err)))
	}
	return result, nil
}
