package store

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func (f *fixture) backupPath() string { return filepath.Join(filepath.Dir(f.path), "backup.db") }

func TestKeepBackup(t *testing.T) {
	const plenty = 1 << 30
	tests := map[string]struct {
		age             time.Duration
		free            int64
		force, readOnly bool
		wantRenewed     bool
		wantErr         string
	}{
		"a fresh backup stays":             {age: time.Minute, free: plenty},
		"an old one is renewed":            {age: 2 * time.Hour, free: plenty, wantRenewed: true},
		"so is one from the future":        {age: -2 * time.Hour, free: plenty, wantRenewed: true},
		"force renews a fresh one":         {age: time.Minute, free: plenty, force: true, wantRenewed: true},
		"too little room is an error":      {age: 2 * time.Hour, free: 5 << 20, wantErr: "the disk has 5 MiB"},
		"even with force":                  {age: time.Minute, force: true, wantErr: "was not renewed"},
		"but not while no backup is due":   {age: time.Minute},
		"a read-only disk is an error too": {age: 2 * time.Hour, free: plenty, readOnly: true, wantErr: "read-only"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			check.OK(t, f.KeepBackup(f.ctx, f.backupPath(), false))
			check.OK(t, os.Chtimes(f.backupPath(), time.Time{}, time.Now().Add(-tt.age)))
			before := check.Must(os.Stat(f.backupPath()))(t)
			f.freeSpace = func(string) (int64, bool) { return tt.free, tt.readOnly }

			err := f.KeepBackup(f.ctx, f.backupPath(), tt.force)
			if tt.wantErr == "" {
				check.OK(t, err)
			} else {
				check.Fails(t, err, tt.wantErr)
			}
			after := check.Must(os.Stat(f.backupPath()))(t)
			check.Equal(t, "whether it was renewed", !os.SameFile(before, after), tt.wantRenewed)
		})
	}
}

func TestALargerDatabaseIsBackedUpLessOften(t *testing.T) {
	check.Equal(t, "at 100 KiB", backupInterval(100<<10), time.Hour)
	check.Equal(t, "at 20 MiB", backupInterval(20<<20), 1024*time.Minute)
}

// makeUnreadable puts a link to itself at a path. Unlike a file's mode, that also stops root.
func makeUnreadable(path string) error {
	return errors.Join(os.RemoveAll(path), os.Symlink(path, path))
}

func TestAFileThatCannotBeExaminedIsNotTakenForMissing(t *testing.T) {
	tests := map[string]func(f *fixture) error{
		"the destination of a backup": func(f *fixture) error {
			check.OK(f, makeUnreadable(f.backupPath()))
			return f.Backup(f.ctx, f.backupPath())
		},
		"the log of a database that a backup would replace": func(f *fixture) error {
			check.OK(f, f.Backup(f.ctx, f.backupPath()))
			check.OK(f, makeUnreadable(f.backupPath()+"-wal"))
			return f.Backup(f.ctx, f.backupPath())
		},
		"the automatic backup": func(f *fixture) error {
			check.OK(f, makeUnreadable(f.backupPath()))
			return f.KeepBackup(f.ctx, f.backupPath(), false)
		},
		"the database that a restore would replace": func(f *fixture) error {
			check.OK(f, f.Backup(f.ctx, f.backupPath()))
			check.OK(f, f.Close())
			check.OK(f, makeUnreadable(f.path))
			_, err := Replace(f.ctx, f.path, f.backupPath(), SystemClock())
			return err
		},
		"the mark of a suspect database": func(f *fixture) error {
			check.OK(f, f.Close())
			check.OK(f, makeUnreadable(suspectMark(f.path)))
			_, err := Open(f.ctx, f.path, SystemClock())
			return err
		},
	}
	for name, try := range tests {
		t.Run(name, func(t *testing.T) {
			check.Fails(t, try(newFixture(t)), syscall.ELOOP.Error())
		})
	}
}

func TestRecover(t *testing.T) {
	history := []string{"shop a Synced x1"}
	tests := map[string]struct {
		changeBackup         func(path string) error
		wantOutcome, wantErr string
		wantHistory          []string
	}{
		"an intact backup is used": {
			changeBackup: func(string) error { return nil },
			wantOutcome:  "goes on from the automatic backup of",
			wantHistory:  history,
		},
		"with no backup the history is empty": {
			changeBackup: os.Remove,
			wantOutcome:  "goes on from the marks in the cluster",
		},
		"a damaged backup is named": {
			changeBackup: func(path string) error { return os.Truncate(path, 8192) },
			wantOutcome:  "the marks in the cluster, since its backup cannot be used",
		},
		"a backup that cannot be examined holds the recovery": {
			changeBackup: makeUnreadable,
			wantErr:      "read the automatic backup",
			wantHistory:  history,
		},
		"so does one that cannot be read": {
			changeBackup: func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
			wantErr:      "read the automatic backup",
			wantHistory:  history,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "shop")
			instance := f.Instance()
			f.find(latest("shop"), model.Synced, "a")
			check.OK(t, f.Backup(f.ctx, f.backupPath()))
			check.OK(t, f.Close())
			check.OK(t, tt.changeBackup(f.backupPath()))

			outcome, err := Recover(f.ctx, f.path, f.backupPath(), instance, SystemClock())
			if tt.wantErr == "" {
				check.OK(t, err)
				check.Contains(t, outcome, tt.wantOutcome, FileName+".damaged-")
			} else {
				check.Fails(t, err, tt.wantErr)
			}
			f.open()
			check.Equal(t, "the instance", f.Instance(), instance)
			check.Equal(t, "the history", f.lines(HistoryFilter{}), tt.wantHistory)
		})
	}
}
