// Package store keeps a node's history and controller state in one SQLite file.
//
// A sync and its inventory are on disk before the cluster is touched. A sync
// still running at startup was therefore interrupted, and the cluster may hold
// part of it. Order is by sequence number, never by the wall clock.
//
// The store remembers; it never decides. A Store and a Reader are safe for
// concurrent use. reckon is a program: this package is not a Go API, and changes
// without notice.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/reckon-cd/reckon/store/disk"
)

// FileName is the database's name in the state folder.
const FileName = "reckon.db"

// Store writes the database. The caller must hold the state folder's lock.
type Store struct {
	*Reader
	writer            *writer
	instance          string
	inventoryVersions inventoryVersions
	queued, suspect   chan struct{}
	// freeSpace is disk.Free, except in tests.
	freeSpace func(dir string) (free int64, readOnly bool)
}

// Open creates or migrates the database at path and starts a new epoch.
func Open(ctx context.Context, path string, clock Clock) (*Store, error) {
	if err := prepare(ctx, path); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", dsn(path, "_txlock=immediate",
		"_pragma=cache_size(-512)",
		"_pragma=journal_mode(WAL)", "_pragma=synchronous(FULL)", "_pragma=journal_size_limit(4194304)"))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(1)

	s := &Store{queued: make(chan struct{}, 1), suspect: make(chan struct{}), freeSpace: disk.Free}
	if err := s.start(ctx, db, path, clock); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, withRemedy(err)), db.Close())
	}
	return s, nil
}

func (s *Store) start(ctx context.Context, db *sql.DB, path string, clock Clock) error {
	if err := migrate(ctx, db); err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	damaged := sync.OnceFunc(func() {
		// If the mark cannot be written, a large file is not checked until the damage is found again.
		_ = os.WriteFile(suspectMark(path), nil, 0o640)
		close(s.suspect)
	})
	s.writer = newWriter(db, conn, clock, damaged)

	if err := errors.Join(persistWAL(conn), s.writer.commit(s.resume)); err != nil {
		return errors.Join(err, s.writer.close())
	}
	if s.Reader, err = newReader(path); err != nil {
		return errors.Join(err, s.writer.close())
	}
	s.damaged = damaged
	return nil
}

// resume is the first transaction of a process.
func (s *Store) resume(t *tx) error {
	if err := t.scan(`SELECT instance FROM node`, nil, &s.instance); err != nil {
		return err
	}
	return t.interruptSyncs()
}

// Instance is this installation's id, the value of its label on managed objects.
func (s *Store) Instance() string { return s.instance }

// ShareCommits has the writer pause briefly whenever callers crowd it, so that a burst of syncs shares each commit
// and its fsync. A caller that has the database to itself is never held back.
//
// It is not the default because of testing/synctest, whose clock stands still while any goroutine waits for a mutex.
// The pause would never end if that mutex's holder waited for its commit.
func (s *Store) ShareCommits() { s.writer.gathers.Store(true) }

// Flush returns once all that was handed to the store is on disk.
func (s *Store) Flush() error {
	return s.writer.commit(func(*tx) error { return nil })
}

// Ping returns once the writer has shown that it is not stuck. It writes nothing.
func (s *Store) Ping() error { return s.writer.maintain() }

// Close ends the epoch and closes the file.
func (s *Store) Close() error {
	ended := s.writer.commit(func(t *tx) error {
		return t.exec(`UPDATE epochs SET ended_at = ? WHERE ended_at IS NULL`, t.now)
	})
	// The writer closes last, so that it is the one to checkpoint.
	return errors.Join(ended, s.Reader.Close(), s.writer.close())
}
