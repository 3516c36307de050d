package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Backup writes a copy of the database as it is now, in one file that needs no
// other beside it. It replaces only an earlier backup.
func (r *Reader) Backup(ctx context.Context, path string) error {
	if err := r.mayReplace(ctx, path); err != nil {
		return err
	}
	return r.copyTo(ctx, path)
}

func (r *Reader) copyTo(ctx context.Context, path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".reckon-backup-*")
	if err != nil {
		return fmt.Errorf("write %s: %w; check its folder", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()

	if _, err := r.db.ExecContext(ctx, `VACUUM INTO ?`, file.Name()); err != nil {
		const format = "write %s: %w; check the free space there, and the database with 'reckon db check'"
		return fmt.Errorf(format, path, err)
	}
	if err := errors.Join(file.Chmod(0o640), file.Sync()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return rename(file.Name(), path)
}

// mayReplace returns an error unless the path is free, an empty file, or an earlier backup.
func (r *Reader) mayReplace(ctx context.Context, path string) error {
	target, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("write %s: %w; check its folder", path, errors.Unwrap(err))
	}
	if target.Mode().IsRegular() && target.Size() == 0 {
		return nil
	}

	inUse, err := r.inUse(ctx, path, target)
	if err != nil {
		return err
	}
	if inUse {
		return fmt.Errorf("%s is a database in use, not a backup; choose another name", path)
	}
	if !target.Mode().IsRegular() || checkHeader(path) != nil {
		return fmt.Errorf("%s exists and is not a reckon backup, so it was left untouched; name a new file", path)
	}
	return nil
}

// inUse reports whether a file is the reader's own database, or another one that has a write-ahead log.
func (r *Reader) inUse(ctx context.Context, path string, file fs.FileInfo) (bool, error) {
	var ownPath string
	err := r.db.QueryRowContext(ctx, `SELECT file FROM pragma_database_list WHERE name = 'main'`).Scan(&ownPath)
	if err != nil {
		return false, err
	}
	// A database in memory has no file.
	own, err := os.Stat(ownPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if os.SameFile(own, file) {
		return true, nil
	}
	return exists(path + "-wal")
}

const (
	// backupBytesPerMinute limits what automatic backups add to the wear of a flash card.
	backupBytesPerMinute = 20 << 10
	minBackupInterval    = time.Hour
	// backupSpareRoom is the free space that a backup leaves, beyond two copies of the database.
	backupSpareRoom = 32 << 20
)

// KeepBackup renews the automatic backup if it is due, or in any case with force. If the disk is short of room,
// the last backup stays and the error says so.
func (s *Store) KeepBackup(ctx context.Context, backup string, force bool) error {
	size, err := read(ctx, s.Reader, "the database's size", func(s *session) (int64, error) {
		used, _, err := s.size()
		return used, err
	})
	if err != nil {
		return err
	}
	last, err := os.Stat(backup)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !force && last != nil && time.Since(last.ModTime()).Abs() < backupInterval(size) {
		return nil
	}

	free, readOnly := s.freeSpace(filepath.Dir(backup))
	if readOnly {
		return fmt.Errorf("write %s: %w", backup, syscall.EROFS)
	}
	if needed := 2*size + backupSpareRoom; free < needed {
		const format = "%s was not renewed, since that needs %d MiB of free space and the disk has %d MiB; " +
			"free some space, or lower history.maxSize"
		return fmt.Errorf(format, backup, needed>>20, free>>20)
	}
	return s.noteDamage(s.copyTo(ctx, backup))
}

// backupInterval is the time between two automatic backups of a database of a size.
func backupInterval(size int64) time.Duration {
	return max(minBackupInterval, time.Duration(size/backupBytesPerMinute)*time.Minute)
}
