package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/reckon-cd/reckon/store/disk"
)

var (
	errDamaged      = errors.New("the database is damaged")
	errInvalidState = fmt.Errorf("%w: a stored state is no JSON", errDamaged)
)

// decodeState reads what a controller has stored. SQLite has no checksum that would notice a changed byte in it.
func decodeState[T any](data []byte, state *T) error {
	if !json.Valid(data) {
		return errInvalidState
	}
	return json.Unmarshal(data, state)
}

// invalidStates is the FROM clause of the states that decodeState would refuse.
const invalidStates = `(
	SELECT state FROM apps UNION ALL SELECT state FROM appsets UNION ALL SELECT state FROM canaries
	UNION ALL SELECT state FROM targets UNION ALL SELECT state FROM upsyncs
) WHERE NOT json_valid(state)`

// notSQLite is the error for a file that is no SQLite database at all. In a state folder, that is damage.
type notSQLite struct{ error }

func (e notSQLite) Unwrap() error { return e.error }

// hasCode reports whether an error is SQLite's, with one of the primary result codes.
func hasCode(err error, codes ...int) bool {
	const primaryCode = 0xff
	cause, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(codes, cause.Code()&primaryCode)
}

// Damaged reports whether an error means that the file is corrupt.
func Damaged(err error) bool {
	return errors.Is(err, errDamaged) || hasCode(err, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
}

// NeedsRecovery reports whether an error of Open calls for Recover.
func NeedsRecovery(err error) bool {
	_, unrecognized := errors.AsType[notSQLite](err)
	return unrecognized || Damaged(err)
}

// Unwritable reports whether an error means that the disk is full or read-only.
func Unwritable(err error) bool {
	return disk.IsFull(err) || hasCode(err, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
}

func withRemedy(err error) error {
	switch {
	case Damaged(err):
		return fmt.Errorf("%w; the database is damaged: "+
			"'reckon daemon' sets it aside and goes on, or run 'reckon db restore FILE'", err)
	case Unwritable(err):
		return fmt.Errorf("%w; the disk is full or read-only, "+
			"and nothing is changed in the cluster until it can be written again", err)
	}
	return err
}

// DamageFound is closed once a read or a write has met damage. The next Open then checks the whole file.
func (s *Store) DamageFound() <-chan struct{} { return s.suspect }

// Failure returns the error of the last write, or nil.
func (s *Store) Failure() error {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	return s.writer.failed
}

// Writable returns nil if the database can be written. After a failed write it tries another to find out.
func (s *Store) Writable() error {
	if s.Failure() == nil {
		return nil
	}
	// SQLite writes no page for a row that stays the same, but always does for a pragma.
	return s.writer.commit(func(t *tx) error {
		return errors.Join(
			t.exec(`UPDATE node SET instance = instance`),
			t.exec(fmt.Sprint(`PRAGMA application_id = `, applicationID)),
		)
	})
}
