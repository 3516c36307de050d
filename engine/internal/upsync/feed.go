package upsync

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Feed mirrors one kind of one target. It holds no object, only a mark for each. It is safe for concurrent use.
type Feed struct {
	store  *store.Store
	key    *secrets.Key
	log    *slog.Logger
	id     model.Feed
	scopes []scope
	watch  bool
	target *cluster.Target
	queue  *schedule.Queue
	// watching counts the goroutines of the watches, which end with the queue's.
	watching sync.WaitGroup

	// turn guards the rest.
	turn schedule.Lock
	// marks is nil until it has been read from the store, and after a write has failed.
	marks   map[model.MirrorName]model.MirrorMark
	changes []model.MirrorChange
	// faults is nil until they have been stored.
	faults []model.FeedFault
	// managed is the inventory at the version managedAt.
	managed   map[model.MirrorName]bool
	managedAt int64
	// owners holds what has been read of the objects' owners since the last poll began.
	owners  map[types.UID]inheritance
	watches map[cluster.Scope]*watcher
	stopped bool
}

// Target names the feed's target.
func (f *Feed) Target() string { return f.id.Target }

// Request asks for a poll, once the feed has been started.
func (f *Feed) Request(req schedule.Request) { f.queue.Add(req) }

// Start polls now and when asked, and watches in between, until ctx ends. A second call does nothing.
func (f *Feed) Start(ctx context.Context) {
	log := f.log.With("target", f.id.Target, "kind", f.id.Kind)
	trouble := logonce.New(log, slog.LevelError, "mirrors not recorded")
	handle := func(ctx context.Context, req schedule.Request) error { return f.poll(ctx, req.At, f.watch) }
	if f.queue.Start(ctx, handle, trouble) {
		f.Request(schedule.Now(model.Recent))
	}
}

// stop returns once the feed will write no more.
func (f *Feed) stop() {
	f.queue.Stop()
	f.watching.Wait()
	f.turn.Lock()
	defer f.turn.Unlock()
	f.stopped = true
}

// withTurn calls do with the feed to itself, and then stores what that has found.
func (f *Feed) withTurn(ctx context.Context, do func() error) (err error) {
	if err := f.turn.LockContext(ctx); err != nil {
		return err
	}
	defer f.turn.Unlock()
	if f.stopped {
		return nil
	}
	if f.marks == nil {
		if f.marks, err = f.store.Marks(ctx, f.id); err != nil {
			return err
		}
	}
	return errors.Join(do(), f.flush())
}

func (f *Feed) flush() error {
	changes := f.changes
	f.changes = nil
	if len(changes) == 0 {
		return nil
	}
	if err := f.store.Mirror(f.id, changes); err != nil {
		f.marks, f.faults = nil, nil
		return err
	}
	return nil
}

func nameOf(o *manifest.Object) model.MirrorName {
	return model.MirrorName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (f *Feed) readManaged(ctx context.Context) error {
	version := f.store.InventoryVersion()
	if f.managed != nil && version == f.managedAt {
		return nil
	}
	names, err := f.store.Managed(ctx, f.id)
	if err != nil {
		return err
	}
	f.managed, f.managedAt = make(map[model.MirrorName]bool, len(names)), version
	for _, name := range names {
		f.managed[name] = true
	}
	return nil
}

// take deals with an object that has been read in full.
func (f *Feed) take(ctx context.Context, conn *cluster.Conn, live *manifest.Object) error {
	// An intent is stored before its write, so an inventory read after the object has it.
	if err := f.readManaged(ctx); err != nil {
		return err
	}
	name, version := nameOf(live), live.GetResourceVersion()
	mark, mirrored := f.marks[name]
	fate := Decide(Facts{
		Presence: Present, Mirrored: mirrored, Moved: mark.ResourceVersion != version || version == "",
		Managed: f.managed[name], Deleting: live.GetDeletionTimestamp() != nil,
	})
	if fate == End {
		f.end(name)
	}
	if fate != Write {
		return nil
	}

	inherited := f.inheritanceOf(ctx, conn, live, 0)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	copied, digest, err := copyOf(live, inherited, f.key)
	if err != nil {
		return err
	}
	f.marks[name] = model.MirrorMark{ResourceVersion: version, Digest: digest}
	if !mirrored || digest != mark.Digest {
		f.changes = append(f.changes, model.MirrorChange{MirrorName: name, MirrorMark: f.marks[name], Copy: &copied})
	}
	return nil
}

func (f *Feed) end(name model.MirrorName) {
	delete(f.marks, name)
	f.changes = append(f.changes, model.MirrorChange{MirrorName: name})
}
