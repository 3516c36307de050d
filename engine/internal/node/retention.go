package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
)

func (n *Node) retention() store.Retention {
	h := n.currentSettings().History
	return store.Retention{Detail: time.Duration(h.Detail), Keep: time.Duration(h.Keep), MaxSize: int64(h.MaxSize)}
}

// retain keeps the history within its settings until ctx ends.
func (n *Node) retain(ctx context.Context) {
	for complaint := ""; ; {
		_, changed := n.settingsUntilChanged()
		r := n.retention()
		err := n.shared.Store.Tidy(ctx, r)
		if err != nil && ctx.Err() == nil && err.Error() != complaint {
			n.shared.Log.Warn("retention", "error", err)
		}
		complaint = fmt.Sprint(err)
		outgrown := n.shared.Store.Outgrown()
		if err != nil {
			// The next write would only bring the same error.
			outgrown = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-outgrown:
		case <-changed:
		case <-time.After(min(max(min(r.Detail, r.Keep)/4, time.Second), 10*time.Minute)):
		}
	}
}

// Compact applies the retention now, and writes the database afresh.
func (n *Node) Compact(ctx context.Context, _ control.Compact) (control.Compacted, error) {
	path := statedir.Dir(n.options.StateDir).Database()
	sizes := control.Compacted{Before: store.DiskUse(path)}
	if err := n.Reload(ctx); err != nil {
		return sizes, err
	}
	progress.Report(ctx, "folding and dropping old history")
	if err := n.shared.Store.Tidy(ctx, n.retention()); err != nil && !errors.Is(err, store.ErrTooLarge) {
		return sizes, err
	}
	progress.Report(ctx, "writing the database afresh")
	err := n.shared.Store.Compact()
	sizes.After = store.DiskUse(path)
	return sizes, err
}
