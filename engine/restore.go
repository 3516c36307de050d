package engine

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store"
)

// Restore makes a backup the node's database. If there was a database before, Restore moves it aside and returns its
// new path. A process that runs as root becomes the state folder's owner.
func Restore(ctx context.Context, dir StateDir, backup string) (aside string, err error) {
	if dir.Held() {
		return "", fmt.Errorf("the state folder %s is in use; stop the daemon first", dir)
	}
	if err := os.MkdirAll(string(dir), 0o750); err != nil {
		return "", err
	}

	// The backup is copied before the user changes, because the folder's owner may not be able to read it.
	staged := fmt.Sprint(dir.Database(), ".restoring-", os.Getpid())
	defer os.Remove(staged)
	progress.Report(ctx, "checking and copying %s", backup)
	if err := store.Stage(ctx, backup, staged); err != nil {
		return "", err
	}
	if uid, gid, ok := dir.OtherOwner(); ok {
		if err := errors.Join(os.Chown(staged, uid, gid), dir.BecomeOwner()); err != nil {
			return "", err
		}
	}

	lock, err := dir.Lock()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	progress.Report(ctx, "putting it in place")
	return store.Replace(ctx, dir.Database(), staged, store.SystemClock())
}
