package upsync

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Events wait for a moment, so that several share one commit.
const (
	batchDelay   = time.Second / 2
	largestBatch = 200
)

// watcher brings the states of one scope that come and go between two polls.
type watcher struct {
	// listed is the version of the last list, which has all that came before it.
	listed string
	active atomic.Bool
}

type event struct {
	live *manifest.Object
	// left is set if the object has been deleted, or no longer fits the scope.
	left bool
}

// watchScope makes sure that a scope which has just been listed is being
// watched, until ctx ends. A watch that breaks waits for the next poll.
func (f *Feed) watchScope(ctx context.Context, conn *cluster.Conn, where cluster.Scope, listed string) {
	if f.watches == nil {
		f.watches = map[cluster.Scope]*watcher{}
	}
	if f.watches[where] == nil {
		f.watches[where] = &watcher{}
	}
	w := f.watches[where]
	w.listed = listed
	if w.active.Swap(true) {
		return
	}

	events := make(chan event, largestBatch)
	f.watching.Go(func() {
		defer close(events)
		// A failure is the polls' to report.
		_ = conn.Follow(ctx, where, listed, func(o *manifest.Object, left bool) {
			o.SetManagedFields(nil)
			events <- event{live: o, left: left}
		})
	})
	f.watching.Go(func() {
		began := time.Now()
		for first := range events {
			batch := collectBatch(first, events)
			if err := f.withTurn(ctx, func() error { return f.takeEvents(ctx, conn, w, batch) }); err != nil {
				f.log.Debug("left to the next poll", "kind", f.id.Kind, "error", err)
			}
		}
		w.active.Store(false)
		if time.Since(began) > time.Minute {
			// The server has merely ended it, so it is renewed at once.
			f.Request(schedule.Now(model.Recent))
		}
	})
}

func collectBatch(first event, more <-chan event) []event {
	batch := []event{first}
	for timeout := time.After(batchDelay); len(batch) < largestBatch; {
		select {
		case <-timeout:
			return batch
		case next, open := <-more:
			if !open {
				return batch
			}
			batch = append(batch, next)
		}
	}
	return batch
}

func (f *Feed) takeEvents(ctx context.Context, conn *cluster.Conn, w *watcher, batch []event) error {
	for _, e := range batch {
		name, version := nameOf(e.live), e.live.GetResourceVersion()
		mark, mirrored := f.marks[name]
		switch {
		case noNewer(version, w.listed) || noNewer(version, mark.ResourceVersion):
		case !e.left:
			if err := f.take(ctx, conn, e.live); err != nil {
				return err
			}
		case mirrored && len(f.scopes) > 1:
			// It may only have left this scope for another.
			f.Request(schedule.Now(model.Recent))
		case mirrored:
			f.end(name)
		}
	}
	return nil
}

func noNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order <= 0
}
