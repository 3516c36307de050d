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
	"sync/atomic"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"

	"github.com/reckon-cd/reckon/migrations"
)

// FileName is the database's name in the state folder.
const FileName = "reckon.db"

// Store writes the database. The caller must hold the state folder's lock.
type Store struct {
	*Reader
	writer    *writer
	instance  string
	inventory atomic.Int64
	queued    chan struct{}
}

// Open creates or migrates the database at path and starts a new epoch.
func Open(ctx context.Context, path string, clock Clock) (*Store, error) {
	if err := prepare(ctx, path); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", dsn(path, "_txlock=immediate",
		"_pragma=journal_mode(WAL)", "_pragma=synchronous(FULL)", "_pragma=journal_size_limit(4194304)"))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(1)

	s := &Store{queued: make(chan struct{}, 1)}
	if err := s.start(ctx, db, path, clock); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return s, nil
}

// prepare creates the file, or checks without writing that it may be opened.
func prepare(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		r, _, err := inspect(ctx, path)
		if err != nil {
			return err
		}
		return r.Close()
	}
	if err := create(ctx, path); err != nil {
		return fmt.Errorf("create the database %s: %w", path, err)
	}
	return nil
}

// create builds a database beside path and then moves it there, so that neither a
// reader nor a restart ever meets half of one.
func create(ctx context.Context, path string) error {
	staged := path + ".new"
	// SQLite gives the side files this mode too, so the group can read all three.
	if err := errors.Join(removeSideFiles(staged), os.WriteFile(staged, nil, 0o640), os.Chmod(staged, 0o640)); err != nil {
		return err
	}
	// The file counts for nothing until it has been moved, so it needs no journal.
	db, err := sql.Open("sqlite", dsn(staged, "_pragma=journal_mode(MEMORY)"))
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	if _, err = db.ExecContext(ctx, fmt.Sprintf("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA application_id = %d", applicationID)); err == nil {
		err = migrate(ctx, db)
	}
	if err == nil {
		_, err = db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	}
	if err := errors.Join(err, db.Close(), removeSideFiles(path)); err != nil {
		return err
	}
	return rename(staged, path)
}

// removeSideFiles is for a path that is to get another file, which an old log must never meet.
func removeSideFiles(path string) error {
	return errors.Join(os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm"), os.RemoveAll(path+"-journal"))
}

func (s *Store) start(ctx context.Context, db *sql.DB, path string, clock Clock) error {
	if err := migrate(ctx, db); err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	s.writer = newWriter(db, conn, clock)
	err = errors.Join(persistWAL(conn), s.writer.commit(func(t *tx) error {
		if err := t.scan(`SELECT instance FROM node`, nil, &s.instance); err != nil {
			return err
		}
		return t.interruptSyncs()
	}))
	if err == nil {
		s.Reader, err = newReader(path)
	}
	if err != nil {
		return errors.Join(err, s.writer.close())
	}
	return nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, migrations.Files)
	if err != nil {
		return fmt.Errorf("load migrations: %w", err)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}

// persistWAL keeps the side files after closing. Without them, a user who cannot
// write to the folder could not open the database while the daemon is stopped.
func persistWAL(conn *sql.Conn) error {
	return conn.Raw(func(driver any) error {
		control, ok := driver.(sqlite.FileControl)
		if !ok {
			return errors.New("the SQLite driver offers no file control")
		}
		_, err := control.FileControlPersistWAL("main", 1)
		return err
	})
}

// Instance is this installation's id, the value of its label on managed objects.
func (s *Store) Instance() string { return s.instance }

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
