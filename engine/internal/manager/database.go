package manager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// backupInterval is the time between two looks at the automatic
// backup. The first comes once the start's syncs are in the database.
const backupInterval = 5 * time.Minute

// openDatabase opens the state folder's, and recovers from one that is damaged or missing.
func openDatabase(ctx context.Context, dir statedir.Dir, log *slog.Logger) (*store.Store, error) {
	// The instance's id is in every managed object's label, so it must outlive the database.
	instanceFile := dir.Private("instance")
	instance, err := os.ReadFile(instanceFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	var db *store.Store
	_, err = os.Stat(dir.Database())
	missing := len(instance) > 0 && errors.Is(err, fs.ErrNotExist)
	if !missing {
		db, err = store.Open(ctx, dir.Database(), store.SystemClock())
	}
	if missing || store.NeedsRecovery(err) {
		db, err = recoverDatabase(ctx, dir, string(instance), err, log)
	}
	if err != nil {
		return nil, err
	}

	if db.Instance() != string(instance) {
		if err := durable.WriteFile(instanceFile, []byte(db.Instance()), 0o600); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

func recoverDatabase(
	ctx context.Context, dir statedir.Dir, instance string, damage error, log *slog.Logger,
) (*store.Store, error) {
	// The rest of the error is a remedy, which is not needed here.
	cause, _, _ := strings.Cut(damage.Error(), "; ")
	outcome, err := store.Recover(ctx, dir.Database(), dir.Backup(), instance, store.SystemClock())
	if err != nil {
		return nil, fmt.Errorf("%s, and it cannot be set aside: %w", cause, err)
	}
	cause = strings.Replace(cause, " and was left untouched", "", 1)
	log.Error("the database was damaged", "cause", cause, "outcome", outcome)

	db, err := store.Open(ctx, dir.Database(), store.SystemClock())
	if err != nil {
		return nil, err
	}
	// The log has it even if the history cannot.
	_ = db.AddNotice(model.Notice{Type: model.Recovered, Message: "the database was damaged; " + outcome})
	return db, nil
}

// backUp renews the automatic backup if it is old, or in any case with force. Calls must not overlap.
func (m *Manager) backUp(ctx context.Context, force bool) {
	m.backupTrouble.Report(ctx, m.store.KeepBackup(ctx, m.dir.Backup(), force))
}

// backUpSoon is for a command whose effect git does not hold, and which a recovery must not undo.
func (m *Manager) backUpSoon() { schedule.Signal(m.backupDue) }

// KeepBackups keeps the automatic backup fresh until ctx ends.
func (m *Manager) KeepBackups(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(backupInterval):
			m.backUp(ctx, false)
		case <-m.backupDue:
			m.backUp(ctx, true)
			if ctx.Err() != nil {
				// Close makes the one that was cut short.
				m.backUpSoon()
			}
		}
	}
}

// ApplyRetention brings the history within its settings.
func (m *Manager) ApplyRetention(ctx context.Context) error {
	h := m.current.Load().settings.History
	err := m.store.ApplyRetention(ctx, store.Retention{
		Detail: time.Duration(h.Detail), Keep: time.Duration(h.Keep), MaxSize: int64(h.MaxSize),
	})
	// A log lasts as long as its cause's record.
	return errors.Join(err, m.collectLogs(ctx))
}

// Compact applies the retention and collects now, and writes the database afresh.
func (m *Manager) Compact(ctx context.Context, _ control.Compact) (control.Compacted, error) {
	sizes := control.Compacted{Before: store.DiskUse(m.dir.Database())}
	if err := m.Reload(ctx); err != nil {
		return sizes, err
	}
	progress.Report(ctx, "folding and dropping old history")
	if err := m.ApplyRetention(ctx); err != nil && !errors.Is(err, store.ErrTooLarge) {
		return sizes, err
	}
	m.endReturnGrace(func(string) bool { return true })
	if err := m.collect(ctx); err != nil {
		sizes.Uncollected = err.Error()
	}
	progress.Report(ctx, "writing the database afresh")
	err := m.store.Compact()
	sizes.After = store.DiskUse(m.dir.Database())
	return sizes, err
}
