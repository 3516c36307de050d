package upsync

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// gather is how long changes wait for others to share their commit, and mostGathered how many of them.
const (
	gather       = time.Second / 2
	mostGathered = 200
)

// watcher brings the states that come and go between two polls.
type watcher struct {
	// listed is the version of the last list, which has all that came before it.
	listed string
	active atomic.Bool
}

type sighting struct {
	live *manifest.Object
	left bool
}

// Run polls when asked, and watches in between, until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if f.watch {
		f.busy <- struct{}{}
		f.watches = map[cluster.Scope]*watcher{}
		f.spawn = func(work func(context.Context)) { running.Go(func() { work(ctx) }) }
		<-f.busy
		defer f.close()
	}
	f.queue.ServeAll(ctx, func(req schedule.Request) error { return f.Poll(ctx, req) },
		func(err error) {
			f.Log.Error("mirrors not recorded", "target", f.id.Target, "kind", f.id.Kind, "error", err)
		})
}

// follow makes sure that a scope which has just been listed is being watched. One that breaks waits for the next poll.
func (f *Feed) follow(conn *cluster.Conn, where cluster.Scope, listed string) {
	if f.watches == nil {
		return
	}
	if f.watches[where] == nil {
		f.watches[where] = &watcher{}
	}
	w := f.watches[where]
	if w.listed = listed; w.active.Swap(true) {
		return
	}
	sightings := make(chan sighting, mostGathered)
	f.spawn(func(ctx context.Context) {
		defer close(sightings)
		// A failure is the polls' to report.
		_ = conn.Follow(ctx, where, listed, func(o *manifest.Object, left bool) {
			o.SetManagedFields(nil)
			sightings <- sighting{o, left}
		})
	})
	f.spawn(func(ctx context.Context) {
		began := time.Now()
		for first := range sightings {
			batch := gathered(first, sightings)
			if err := f.with(ctx, func() error { return f.takeAll(ctx, conn, w, batch) }); err != nil {
				f.Log.Debug("left to the next poll", "kind", f.id.Kind, "error", err)
			}
		}
		if w.active.Store(false); time.Since(began) > time.Minute {
			f.queue.Add(schedule.Now(model.Recent))
		}
	})
}

func gathered(first sighting, more <-chan sighting) []sighting {
	batch := []sighting{first}
	for timeout := time.After(gather); len(batch) < mostGathered; {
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

func (f *Feed) takeAll(ctx context.Context, conn *cluster.Conn, w *watcher, batch []sighting) error {
	for _, s := range batch {
		name, version := nameOf(s.live), s.live.GetResourceVersion()
		mark, mirrored := f.marks[name]
		switch {
		case noNewer(version, w.listed) || noNewer(version, mark.ResourceVersion):
		case !s.left:
			if err := f.take(ctx, conn, s.live); err != nil {
				return err
			}
		case mirrored && len(f.scopes) > 1:
			// It may only have left this scope for another.
			f.queue.Add(schedule.Now(model.Recent))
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
