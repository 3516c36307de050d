package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"

	"github.com/reckon-cd/reckon/migrations"
)

// schema holds the migrations that this release knows. Tests replace it.
var schema = struct {
	files  fs.FS
	latest int
}{files: migrations.Files, latest: migrations.Latest}

// quickToCheck is the size up to which a database is checked each time that it is opened.
const quickToCheck = 16 << 20

// suspectMark is the path of a file that makes the next Open check a database, whatever its size.
func suspectMark(path string) string { return path + ".suspect" }

// prepare creates the database if it is missing, and otherwise checks without writing to it that it may be opened.
func prepare(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return create(ctx, path, "")
	}
	if err != nil {
		return err
	}
	r, version, err := inspect(ctx, path)
	if err != nil {
		return err
	}

	err = r.checkAndBackUp(ctx, path, info.Size(), version)
	if err := errors.Join(err, r.Close()); err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	// If the disk cannot be written, the first write reports that.
	_ = os.Remove(suspectMark(path))
	return nil
}

// checkAndBackUp checks a database that is suspect, small or about to be migrated, and backs up the last of these.
func (r *Reader) checkAndBackUp(ctx context.Context, path string, size int64, version int) error {
	suspect, err := exists(suspectMark(path))
	if err != nil {
		return err
	}
	outdated := version < schema.latest
	switch {
	case suspect:
		err = r.checkPages(ctx, fullCheck)
	case outdated || size <= quickToCheck:
		err = r.checkPages(ctx, quickCheck)
	}
	if err != nil {
		return err
	}

	if outdated && version > 0 {
		return r.Backup(ctx, fmt.Sprint(path, ".schema-", version))
	}
	return nil
}

// The full check also compares each index with its table. Both stop at the first fault.
const (
	quickCheck = `PRAGMA quick_check(1)`
	fullCheck  = `PRAGMA integrity_check(1)`
)

// checkPages runs quickCheck or fullCheck, and then makes sure that the stored states can be decoded.
func (r *Reader) checkPages(ctx context.Context, pragma string) error {
	var verdict string
	if err := r.db.QueryRowContext(ctx, pragma).Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("%w: %s", errDamaged, strings.Join(strings.Fields(verdict), " "))
	}

	var invalid int
	if err := r.db.QueryRowContext(ctx, `SELECT count(*) FROM `+invalidStates).Scan(&invalid); err != nil {
		return err
	}
	if invalid > 0 {
		return errInvalidState
	}
	return nil
}

// create builds a database beside path and then moves it there, so that neither a
// reader nor a restart ever finds half of one. With no instance id it gets a new one.
func create(ctx context.Context, path, instance string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("create the database %s: %w", path, withRemedy(err))
		}
	}()

	// SQLite gives the side files this mode too, so the group can read all three.
	staged := path + ".new"
	err = errors.Join(removeSideFiles(staged), os.WriteFile(staged, nil, 0o640), os.Chmod(staged, 0o640))
	if err != nil {
		return err
	}

	// The file counts for nothing until it has been moved, so it needs no journal, and is synced only then.
	db, err := sql.Open("sqlite", dsn(staged, "_pragma=journal_mode(MEMORY)", "_pragma=synchronous(OFF)"))
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	err = errors.Join(initialize(ctx, db, instance), db.Close(), syncPath(staged), removeSideFiles(path))
	if err != nil {
		return err
	}
	return rename(staged, path)
}

func initialize(ctx context.Context, db *sql.DB, instance string) error {
	header := fmt.Sprintf(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA application_id = %d`, applicationID)
	if _, err := db.ExecContext(ctx, header); err != nil {
		return err
	}
	if err := migrate(ctx, db); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, `UPDATE node SET instance = ?1 WHERE ?1 <> ''; PRAGMA journal_mode = WAL`, instance)
	return err
}

// removeSideFiles clears a path for another database, which a log of the old one would corrupt.
func removeSideFiles(path string) error {
	return errors.Join(os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm"), os.RemoveAll(path+"-journal"))
}

func migrate(ctx context.Context, db *sql.DB) error {
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, schema.files)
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
