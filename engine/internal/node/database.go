package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// ErrSuspect ends a daemon that has met damage in its database, so that the next Open looks into it.
var ErrSuspect = errors.New("the database may be damaged")

// openDatabase opens the state folder's, and recovers from one that is damaged.
func openDatabase(ctx context.Context, dir statedir.Dir, log *slog.Logger) (*store.Store, error) {
	// The id is in every managed object's label, so it must outlive the database.
	instance, _ := os.ReadFile(dir.Private("instance"))
	var db *store.Store
	_, err := os.Stat(dir.Database())
	missing := len(instance) > 0 && errors.Is(err, fs.ErrNotExist)
	if !missing {
		db, err = store.Open(ctx, dir.Database(), store.SystemClock())
	}
	if missing || store.Lost(err) {
		cause, _, _ := strings.Cut(err.Error(), "; ")
		outcome, problem := store.Recover(ctx, dir.Database(), dir.Backup(), string(instance), store.SystemClock())
		if problem != nil {
			return nil, fmt.Errorf("%s, and it cannot be set aside: %w", cause, problem)
		}
		log.Error("the database was damaged", "cause", strings.Replace(cause, " and was left untouched", "", 1), "outcome", outcome)
		if db, err = store.Open(ctx, dir.Database(), store.SystemClock()); err == nil {
			// The log has it even if the history cannot.
			_ = db.Note(model.Notice{Type: model.Recovered, Message: "the database was damaged; " + outcome})
		}
	}
	if err == nil && db.Instance() != string(instance) {
		if err = durable.WriteFile(dir.Private("instance"), []byte(db.Instance()), 0o600); err != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return db, err
}

// backUp keeps the automatic backup fresh enough.
func (n *Node) backUp(ctx context.Context, now bool) {
	if err := n.shared.Store.KeepBackup(ctx, statedir.Dir(n.options.StateDir).Backup(), now); err != nil && ctx.Err() == nil {
		n.shared.Log.Warn("automatic backup", "error", err)
	}
}

// backUpSoon is for a command whose effect git does not hold, and which a recovery must not undo.
func (n *Node) backUpSoon() { schedule.Signal(n.commanded) }

// keepBackups looks every few minutes, until ctx ends. The first comes once the start's syncs are in it.
func (n *Node) keepBackups(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Minute):
			n.backUp(ctx, false)
		case <-n.commanded:
			if n.backUp(ctx, true); ctx.Err() != nil {
				// Close makes the one that was cut short.
				n.backUpSoon()
			}
		}
	}
}
