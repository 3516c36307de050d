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

// schema is the steps that this release knows.
var schema = struct {
	files  fs.FS
	latest int
}{migrations.Files, migrations.Latest}

// quickToCheck is the size up to which a database is checked each time that it is opened.
const quickToCheck = 16 << 20

// suspectMark is the file that has the next Open check a database, whatever its size.
func suspectMark(path string) string { return path + ".suspect" }

// prepare creates the file, or checks without writing that it may be opened. One that is to be migrated is backed up.
func prepare(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return create(ctx, path, "")
	}
	r, version, err := inspect(ctx, path)
	if err != nil {
		return err
	}
	if _, unmarked := os.Stat(suspectMark(path)); unmarked == nil || info.Size() <= quickToCheck || version < schema.latest {
		err = r.checkPages(ctx, unmarked == nil)
	}
	if err == nil && version > 0 && version < schema.latest {
		err = r.Backup(ctx, fmt.Sprint(path, ".schema-", version))
	}
	if err := errors.Join(err, r.Close()); err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	// On a disk that cannot be written, what follows says so.
	_ = os.Remove(suspectMark(path))
	return nil
}

func (r *Reader) checkPages(ctx context.Context, indexesToo bool) error {
	var verdict string
	err := r.db.QueryRowContext(ctx, map[bool]string{true: `PRAGMA integrity_check(1)`, false: `PRAGMA quick_check(1)`}[indexesToo]).Scan(&verdict)
	if err == nil && verdict != "ok" {
		err = fmt.Errorf("%w: %s", errDamaged, strings.Join(strings.Fields(verdict), " "))
	}
	var garbled int
	if err == nil {
		err = r.db.QueryRowContext(ctx, `SELECT count(*) FROM `+garbledStates).Scan(&garbled)
	}
	if garbled > 0 {
		return fmt.Errorf("%w: a stored state is no JSON", errDamaged)
	}
	return err
}

// create builds a database beside path and then moves it there, so that neither a
// reader nor a restart ever meets half of one. With no instance id it gets a new one.
func create(ctx context.Context, path, instance string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("create the database %s: %w", path, withRemedy(err))
		}
	}()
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
		_, err = db.ExecContext(ctx, "UPDATE node SET instance = ?1 WHERE ?1 <> ''; PRAGMA journal_mode = WAL", instance)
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
