package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// applicationID spells "RCKN" in the file's header.
const applicationID = 0x52434b4e

// ErrNotFound means that the database has no such row.
var ErrNotFound = errors.New("not found")

// Reader answers questions without ever writing, daemon or no daemon.
type Reader struct {
	db *sql.DB
	// idle keeps a session between reads, with its prepared statements.
	idle chan *session
	// damaged, if set, is told when a read meets damage.
	damaged func()
	// aliveAt is a time at which the process that writes the database was running.
	aliveAt model.Time
}

// Alive returns a reader for which the last epoch lasts until now. The database
// alone cannot tell a running daemon from one that was killed.
func (r *Reader) Alive(now model.Time) *Reader { return &Reader{db: r.db, idle: r.idle, aliveAt: now} }

// OpenReader opens the database at path read-only. The error wraps
// fs.ErrNotExist when nothing has been recorded there yet.
func OpenReader(ctx context.Context, path string) (*Reader, error) {
	r, version, err := inspect(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case version == 0:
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

// session returns one that is free, and what gives it back.
func (r *Reader) session(ctx context.Context) (s *session, release func(), err error) {
	if r.idle != nil {
		select {
		case s = <-r.idle:
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	if s == nil {
		var conn *sql.Conn
		if conn, err = r.db.Conn(ctx); err == nil {
			s = newSession(conn)
		}
	}
	return s, func() {
		if r.idle != nil {
			r.idle <- s
		} else if s != nil {
			s.close()
		}
	}, err
}

// inspect opens a database that is reckon's and not from a newer release.
func inspect(ctx context.Context, path string) (*Reader, int, error) {
	if err := checkHeader(path); err != nil {
		return nil, 0, err
	}
	r, err := newReader(path)
	if err != nil {
		return nil, 0, err
	}
	version, err := schemaVersion(ctx, r.db)
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("read %s: %w", path, withRemedy(err)), r.Close())
	}
	if version > schema.latest {
		return nil, 0, errors.Join(fmt.Errorf("%s was written by a newer release of reckon (schema %d, this one knows %d) "+
			"and was left untouched; upgrade reckon, or restore a backup made by this release",
			path, version, schema.latest), r.Close())
	}
	return r, version, nil
}

func newReader(path string) (*Reader, error) {
	db, err := sql.Open("sqlite", dsn(path, "mode=ro", "_pragma=cache_size(-512)"))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(3)
	db.SetMaxIdleConns(0)
	r := &Reader{db: db, idle: make(chan *session, 2)}
	// A nil one has not been opened yet.
	r.idle <- nil
	r.idle <- nil
	return r, nil
}

func schemaVersion(ctx context.Context, db *sql.DB) (int, error) {
	var version, applied int
	if err := db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil || version == 0 {
		return 0, err
	}
	err := db.QueryRowContext(ctx, `SELECT max(version_id) FROM goose_db_version`).Scan(&applied)
	return max(version, applied), err
}

// checkHeader keeps SQLite away from a foreign file, beside which even a
// read-only connection may create side files. It must not run while this process
// has the database open: closing any descriptor drops SQLite's locks on the file.
func checkHeader(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; join the database's group, or use sudo", err)
	} else if err != nil {
		return err
	}
	defer file.Close()

	header := make([]byte, 72)
	_, err = io.ReadFull(file, header)
	if errors.Is(err, io.EOF) {
		return notSQLite{fmt.Errorf("%s is empty, not a reckon database: %w", path, fs.ErrNotExist)}
	}
	foreign := fmt.Errorf("%s is not a reckon database and was left untouched; check the path", path)
	switch {
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case err != nil || !bytes.HasPrefix(header, []byte("SQLite format 3\x00")):
		return notSQLite{foreign}
	case binary.BigEndian.Uint32(header[68:]) != applicationID:
		return foreign
	case header[18] > 2 || header[19] > 2 || binary.BigEndian.Uint32(header[44:]) > 4:
		// SQLite would take these for a format of the future, and call the file read-only or unsupported.
		return withRemedy(fmt.Errorf("%s: %w in its header", path, errDamaged))
	}
	return nil
}

func dsn(path string, params ...string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// Pragmas go here because busy_timeout and its kin hold for one connection.
	params = append([]string{"_pragma=busy_timeout(10000)", "_pragma=temp_store(MEMORY)"}, params...)
	return (&url.URL{Scheme: "file", Path: path, RawQuery: strings.Join(params, "&")}).String()
}

// Close closes the file.
func (r *Reader) Close() error {
	for range cap(r.idle) {
		if s := <-r.idle; s != nil {
			s.close()
		}
		defer func() { r.idle <- nil }()
	}
	return r.db.Close()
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
	s, release, err := r.session(ctx)
	if release != nil {
		defer release()
	}
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return zero, fmt.Errorf("read %s: %w", what, err)
	}
	s.aliveAt = r.aliveAt
	if err := s.exec(`BEGIN`); err != nil {
		return zero, fmt.Errorf("read %s: %w", what, err)
	}
	result, err := fn(s)
	if err = errors.Join(err, s.exec(`ROLLBACK`)); err != nil {
		return zero, fmt.Errorf("read %s: %w", what, withRemedy(r.noteDamage(err)))
	}
	return result, nil
}
