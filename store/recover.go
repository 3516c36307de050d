package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/reckon-cd/reckon/store/model"
)

// Recover sets a damaged database aside. In its place it puts the backup if that is usable, or else an empty database
// with the same instance id. The outcome says which. The caller must hold the state folder's lock.
func Recover(ctx context.Context, path, backup, instance string, clock Clock) (outcome string, err error) {
	staged := path + ".recovering"
	defer os.Remove(staged)
	source, err := stageRecovery(ctx, backup, staged, instance)
	if err != nil {
		return "", err
	}

	aside, err := replace(ctx, path, staged, "damaged", clock)
	outcome = "reckon goes on from " + source
	if aside != "" {
		outcome = "it is now " + aside + ", and " + outcome
	}
	return outcome, err
}

// stageRecovery writes the database that a recovery goes on with, and describes where it came from.
func stageRecovery(ctx context.Context, backup, staged, instance string) (source string, err error) {
	const noBackup = "the marks in the cluster"
	info, err := os.Stat(backup)
	if errors.Is(err, fs.ErrNotExist) {
		return noBackup, create(ctx, staged, instance)
	}
	if err != nil {
		return "", unreadableBackup(err)
	}

	err = Stage(ctx, backup, staged)
	_, systemError := errors.AsType[syscall.Errno](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err == nil:
		return "the automatic backup of " + model.TimeOf(info.ModTime()).String(), nil
	case Unwritable(err):
		return "", err
	case systemError || hasCode(err, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_NOMEM):
		// The backup may be intact. An empty database would lose its history, and soon overwrite it.
		return "", unreadableBackup(err)
	}

	// The end of the message is meant for someone who restores by hand.
	cause, _, _ := strings.Cut(err.Error(), "; ")
	cause = strings.TrimSuffix(cause, ", and nothing was changed")
	cause = strings.TrimSuffix(cause, " and was left untouched")
	return noBackup + ", since its backup cannot be used: " + cause, create(ctx, staged, instance)
}

func unreadableBackup(err error) error {
	return fmt.Errorf("read the automatic backup: %w; make it readable, or remove it to go on without it", err)
}

// Stage checks a backup, and copies it to where Replace can take it from.
func Stage(ctx context.Context, backup, staged string) error {
	r, _, err := inspect(ctx, backup)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.checkPages(ctx, fullCheck); err != nil {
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
	if err := markRestored(ctx, staged); err != nil {
		return "", err
	}
	if aside, err = setAside(path, reason, clock); err != nil {
		return "", err
	}
	if err := errors.Join(removeSideFiles(path), os.RemoveAll(suspectMark(path))); err != nil {
		return aside, err
	}
	if err := rename(staged, path); err != nil {
		return aside, err
	}

	// Opening migrates the database, and makes the side files that its readers need.
	s, err := Open(ctx, path, clock)
	if err != nil {
		return aside, err
	}
	return aside, s.Close()
}

// setAside gives the database a second name, moves its log there, and returns that name, or "" if there is no
// database. The first name stays, so that a crash never leaves the folder without a database.
func setAside(path, reason string, clock Clock) (string, error) {
	if found, err := exists(path); err != nil || !found {
		return "", err
	}
	now, _ := clock()
	aside := path + "." + reason + "-" + now.UTC().Format("20060102T150405.000")
	if err := os.Link(path, aside); err != nil {
		return "", err
	}
	if err := os.Rename(path+"-wal", aside+"-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return aside, nil
}

// markRestored marks the states in a backup as possibly out of date. A canary then reads its state from the cluster.
func markRestored(ctx context.Context, staged string) error {
	db, err := sql.Open("sqlite", dsn(staged))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `
		UPDATE apps SET state = json_set(state, '$.restored', json('true'));
		UPDATE canaries
		SET state = json_object('run', state ->> 'run', 'made', state -> 'made', 'doubted', json('true'))`)
	return errors.Join(err, db.Close())
}
