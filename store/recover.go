package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/reckon-cd/reckon/store/model"
)

var errDamaged = errors.New("the database is damaged")

// decodeState reads what a controller has stored. SQLite has no checksum that would notice a changed byte in it.
func decodeState[T any](data []byte, state *T) error {
	if !json.Valid(data) {
		return fmt.Errorf("%w: a stored state is no JSON", errDamaged)
	}
	return json.Unmarshal(data, state)
}

// garbledStates is the FROM clause of the states that decodeState would refuse.
const garbledStates = `(SELECT state FROM apps UNION ALL SELECT state FROM appsets UNION ALL SELECT state FROM canaries
	UNION ALL SELECT state FROM targets UNION ALL SELECT state FROM upsyncs) WHERE NOT json_valid(state)`

// notSQLite is the error for a file that is no SQLite database at all. In a state folder, that is damage.
type notSQLite struct{ error }

func (e notSQLite) Unwrap() error { return e.error }

func hasCode(err error, codes ...int) bool {
	cause, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(codes, cause.Code()&0xff)
}

// Damaged reports whether an error means that the file is corrupt.
func Damaged(err error) bool {
	return errors.Is(err, errDamaged) || hasCode(err, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
}

// Lost reports whether an error of Open calls for Recover.
func Lost(err error) bool {
	_, garbled := errors.AsType[notSQLite](err)
	return garbled || Damaged(err)
}

// Unwritable reports whether an error means that the disk is full or read-only.
func Unwritable(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS) ||
		hasCode(err, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
}

func withRemedy(err error) error {
	switch {
	case Damaged(err):
		return fmt.Errorf("%w; the database is damaged: 'reckon daemon' sets it aside and goes on, or run 'reckon db restore FILE'", err)
	case Unwritable(err):
		return fmt.Errorf("%w; the disk is full or read-only, and nothing is changed in the cluster until it can be written again", err)
	}
	return err
}

// Suspect is closed once a read or a write has met damage. The next Open then checks the whole file.
func (s *Store) Suspect() <-chan struct{} { return s.suspect }

// Failure is why the last write failed, or nil.
func (s *Store) Failure() error {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	return s.writer.failed
}

// Writable is Failure, after one more try if there was one.
func (s *Store) Writable() error {
	if s.Failure() == nil {
		return nil
	}
	// SQLite writes no page for a row that stays the same, but always does for a pragma.
	return s.writer.commit(func(t *tx) error {
		return errors.Join(t.exec(`UPDATE node SET instance = instance`), t.exec(fmt.Sprint(`PRAGMA application_id = `, applicationID)))
	})
}

// Recover sets a damaged database aside, and puts in its place the backup if that is whole,
// or else an empty one with the same instance id. The caller must hold the state folder's lock.
func Recover(ctx context.Context, path, backup, instance string, clock Clock) (outcome string, err error) {
	staged := path + ".recovering"
	defer os.Remove(staged)
	outcome = "the automatic backup"
	if info, err := os.Stat(backup); err == nil {
		outcome += " of " + model.TimeOf(info.ModTime()).String()
	}
	if err = Stage(ctx, backup, staged); Unwritable(err) || ctx.Err() != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	} else if err != nil {
		outcome = "the marks in the cluster"
		if err := create(ctx, staged, instance); err != nil {
			return "", err
		}
	}
	aside, err := replace(ctx, path, staged, "damaged", clock)
	if outcome = "reckon goes on from " + outcome; aside != "" {
		outcome = "it is now " + aside + ", and " + outcome
	}
	return outcome, err
}

// Stage checks a backup, and copies it to where Replace can take it from.
func Stage(ctx context.Context, backup, staged string) error {
	r, _, err := inspect(ctx, backup)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.checkPages(ctx, true); err != nil {
		return fmt.Errorf("%s is damaged (%w), and nothing was changed; use another backup", backup, err)
	}
	return errors.Join(os.RemoveAll(staged), r.Backup(ctx, staged))
}

// Replace makes a staged file the database at path, and returns where the old one
// now is, if there was one. The caller must hold the state folder's lock.
func Replace(ctx context.Context, path, staged string, clock Clock) (aside string, err error) {
	return replace(ctx, path, staged, "replaced", clock)
}

func replace(ctx context.Context, path, staged, reason string, clock Clock) (aside string, err error) {
	if err := outdate(ctx, staged); err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err == nil {
		now, _ := clock()
		aside = path + "." + reason + "-" + now.UTC().Format("20060102T150405.000")
		if err := os.Link(path, aside); err != nil {
			return "", err
		}
		if err := os.Rename(path+"-wal", aside+"-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if err := errors.Join(removeSideFiles(path), os.RemoveAll(suspectMark(path))); err != nil {
		return aside, err
	}
	if err := rename(staged, path); err != nil {
		return aside, err
	}
	// Opening migrates it, and makes the side files that its readers need.
	s, err := Open(ctx, path, clock)
	if err != nil {
		return aside, err
	}
	return aside, s.Close()
}

// outdate marks what a backup remembers as being from the past. A canary finds its state again in the cluster.
func outdate(ctx context.Context, staged string) error {
	db, err := sql.Open("sqlite", dsn(staged))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `
		UPDATE apps SET state = json_set(state, '$.restored', json('true'));
		UPDATE canaries SET state = json_object('run', state ->> 'run', 'made', state -> 'made', 'doubted', json('true'))`)
	return errors.Join(err, db.Close())
}

// KeepBackup writes a backup if told to, or if the last is old enough. The larger the database the longer that
// is, so that backups add little to the wear of a flash card. None is made on a disk that is short of room.
func (s *Store) KeepBackup(ctx context.Context, backup string, now bool) error {
	const perMinute, spare = 20 << 10, 32 << 20
	size, err := read(ctx, s.Reader, "the database's size", func(s *session) (int64, error) {
		used, _, err := s.size()
		return used, err
	})
	if err != nil {
		return err
	}
	if last, err := os.Stat(backup); err == nil && !now && time.Since(last.ModTime()).Abs() < max(time.Hour, time.Duration(size/perMinute)*time.Minute) {
		return nil
	}
	if free, _ := FreeSpace(filepath.Dir(backup)); free < 2*size+spare {
		return nil
	}
	return s.met(s.copyTo(ctx, backup))
}

// FreeSpace returns the bytes that can still be written in a folder, and whether its disk is read-only.
func FreeSpace(dir string) (free int64, readOnly bool) {
	const readOnlyFlag = 1
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return math.MaxInt64, false
	}
	return int64(disk.Bavail) * int64(disk.Bsize), disk.Flags&readOnlyFlag != 0 //nolint:gosec,unconvert // The types differ between processors.
}
