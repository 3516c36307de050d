package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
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
		return fmt.Errorf("write %s: %w; check the free space there, and the database with 'reckon db check'", path, err)
	}
	if err := errors.Join(file.Chmod(0o640), file.Sync()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return rename(file.Name(), path)
}

func (r *Reader) mayReplace(ctx context.Context, path string) error {
	target, err := os.Stat(path)
	if err != nil || target.Mode().IsRegular() && target.Size() == 0 {
		return nil //nolint:nilerr // Creating the file will say what is wrong.
	}
	var own string
	if err := r.db.QueryRowContext(ctx, `SELECT file FROM pragma_database_list WHERE name = 'main'`).Scan(&own); err != nil {
		return err
	}
	source, _ := os.Stat(own)
	if _, logged := os.Stat(path + "-wal"); os.SameFile(source, target) || logged == nil {
		return fmt.Errorf("%s is a database in use, not a backup; choose another name", path)
	}
	if !target.Mode().IsRegular() || checkHeader(path) != nil {
		return fmt.Errorf("%s exists and is not a reckon backup, so it was left untouched; name a new file", path)
	}
	return nil
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// flaws count the rows that point at one which is not there, or cannot be read.
var flaws = map[string]string{
	"states that are no JSON":        garbledStates,
	"comparisons without their run":  `checks c WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = c.run)`,
	"applications without their run": `heads h WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = h.run)`,
	"runs without their application, outcome or revision": `runs r WHERE app NOT IN (SELECT id FROM apps) OR note NOT IN (SELECT id FROM notes)
		OR revision NOT IN (SELECT id FROM revisions) OR last_good NOT IN (SELECT id FROM revisions)`,
	"states without their object":               `states WHERE resource NOT IN (SELECT id FROM resources)`,
	"syncs without their revision":              `operations WHERE revision NOT IN (SELECT id FROM revisions)`,
	"steps without their sync or object":        `steps WHERE operation NOT IN (SELECT id FROM operations) OR resource NOT IN (SELECT id FROM resources)`,
	"edits without their object or revision":    `edits WHERE resource NOT IN (SELECT id FROM resources) OR revision NOT IN (SELECT id FROM revisions)`,
	"drift records without their object":        `drifts WHERE resource NOT IN (SELECT id FROM resources)`,
	"copies without their mirror":               `copies WHERE mirror NOT IN (SELECT id FROM mirrors)`,
	"inventory lines without their application": `inventory WHERE app NOT IN (SELECT id FROM apps)`,
}

// Check reads the whole database, and lists what is wrong with it.
func (r *Reader) Check(ctx context.Context) ([]string, error) {
	faults, err := read(ctx, r, "the database", func(s *session) ([]string, error) {
		faults, err := collect(s, `PRAGMA integrity_check(20)`, nil, single[string])
		if err != nil || !slices.Equal(faults, []string{"ok"}) {
			return faults, err
		}
		faults = nil
		for _, what := range slices.Sorted(maps.Keys(flaws)) {
			var n int
			if err := s.scan(`SELECT count(*) FROM `+flaws[what], nil, &n); err != nil {
				return nil, err
			} else if n > 0 {
				faults = append(faults, fmt.Sprintf("%s: %d", what, n))
			}
		}
		return faults, nil
	})
	if Damaged(err) {
		return []string{err.Error()}, nil
	}
	return faults, err
}

// Checkpoint copies the log into the database, as far as no reader is in the way.
func (s *Store) Checkpoint() error { return s.writer.maintain(`PRAGMA wal_checkpoint(PASSIVE)`) }

// Compact writes the database afresh, which packs pages that are partly empty.
// Other writes wait meanwhile.
func (s *Store) Compact() error {
	// The copy is as large as the database, so it must not be made in memory.
	err := s.writer.maintain(`PRAGMA temp_store = FILE`, `VACUUM`, `PRAGMA temp_store = MEMORY`, `PRAGMA wal_checkpoint(TRUNCATE)`)
	if err != nil {
		return fmt.Errorf("compact the database: %w; it needs free space for two more copies", err)
	}
	return nil
}

// DiskUse is the size of the database at path together with its log.
func DiskUse(path string) (size int64) {
	for _, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return size
}
