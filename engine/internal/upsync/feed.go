package upsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// fewMoved is how many objects are read one by one. For more, a list is cheaper.
const fewMoved = 30

// Feed mirrors one kind of one target. It holds no object, only a mark for each. It is safe for concurrent use.
type Feed struct {
	*Mirrors
	id     model.Feed
	scopes []scope
	watch  bool
	target *cluster.Target
	queue  *schedule.Queue

	// busy guards the rest.
	busy chan struct{}
	// marks is nil until it has been read from the store, and after a write has failed.
	marks   map[model.MirrorName]model.MirrorMark
	changes []model.MirrorChange
	// faults is nil until they have been stored.
	faults []model.FeedFault
	// managed is the inventory at managedAt.
	managed   map[model.MirrorName]bool
	managedAt int64
	owners    map[types.UID]lineage
	// watches and spawn are nil unless Run runs.
	watches map[cluster.Scope]*watcher
	spawn   func(func(context.Context))
	closed  bool
}

// Target names the feed's target.
func (f *Feed) Target() string { return f.id.Target }

// Queue is where to ask for polls while Run runs.
func (f *Feed) Queue() *schedule.Queue { return f.queue }

// close returns once the feed will write no more.
func (f *Feed) close() {
	f.busy <- struct{}{}
	f.closed = true
	<-f.busy
}

// with calls do with the feed to itself, and then stores what that has found.
func (f *Feed) with(ctx context.Context, do func() error) (err error) {
	select {
	case f.busy <- struct{}{}:
		defer func() { <-f.busy }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if f.closed {
		return nil
	}
	if f.marks == nil {
		if f.marks, err = f.Store.Marks(ctx, f.id); err != nil {
			return err
		}
	}
	return errors.Join(do(), f.flush())
}

func (f *Feed) flush() (err error) {
	if len(f.changes) > 0 {
		if err = f.Store.Mirror(f.id, f.changes); err != nil {
			f.marks, f.faults = nil, nil
		}
	}
	f.changes = nil
	return err
}

// Poll brings the mirrors up to date, or marks them as stale. The error is the store's.
func (f *Feed) Poll(ctx context.Context, req schedule.Request) error {
	return f.with(ctx, func() error {
		f.owners = map[types.UID]lineage{}
		conn, unreachable := f.target.Connect(ctx, schedule.After(req.At))
		faults, seen := []model.FeedFault{}, map[model.MirrorName]bool{}
		var whole []string
		for _, s := range f.scopes {
			err := unreachable
			if err == nil {
				err = f.poll(ctx, conn, s, seen, req.At)
			}
			if f.marks == nil || ctx.Err() != nil {
				return cmp.Or(context.Cause(ctx), err)
			} else if err != nil {
				faults = append(faults, f.fault(s, err))
			} else if s.Selector == "" {
				whole = append(whole, s.Namespace)
			}
		}
		for i := range faults {
			faults[i].Spared = whole
		}
		for name := range f.marks {
			unsure := slices.ContainsFunc(faults, func(fault model.FeedFault) bool { return fault.Covers(name.Namespace) })
			if !seen[name] && Decide(Facts{Presence: map[bool]Presence{true: Unknown, false: Absent}[unsure], Mirrored: true}) == End {
				f.end(name)
			}
		}
		if err := f.flush(); err != nil || reflect.DeepEqual(faults, f.faults) {
			return err
		}
		err := f.Store.SetFaults(f.id, faults)
		if err == nil {
			f.faults = faults
		}
		for _, fault := range faults {
			f.Log.Warn("upsync", "upsync", fault.Upsync, string(fault.Type), fault.Message)
		}
		return err
	})
}

var errNotServed = errors.New("correct its apiVersion and kind, or install its CustomResourceDefinition")

func (f *Feed) fault(s scope, err error) model.FeedFault {
	c := model.Condition{Type: model.UpsyncError, Message: fmt.Sprintf("%s: %v", f.id.Target, err)}
	if errors.Is(err, errNotServed) {
		c = model.Condition{Type: model.KindNotServed, Message: fmt.Sprintf("%s does not serve %s in %s; %v", f.id.Target, s.Kind, s.APIVersion, err)}
	} else if apierrors.IsForbidden(err) {
		c.Message += "; let reckon get, list and watch them"
	}
	return model.FeedFault{Upsync: s.upsync, Namespace: s.Namespace, Condition: c}
}

// poll lists a scope's metadata, and reads only the objects that have moved.
func (f *Feed) poll(ctx context.Context, conn *cluster.Conn, s scope, seen map[model.MirrorName]bool, asked time.Time) error {
	kind, err := conn.Kind(ctx, schema.FromAPIVersionAndKind(s.APIVersion, s.Kind), asked)
	if err != nil || !kind.Served() {
		return cmp.Or(err, errNotServed)
	}
	where := cluster.Scope{Resource: kind.Resource, Selector: s.Selector}
	if kind.Namespaced {
		where.Namespace = s.Namespace
	}
	versions, listVersion, err := conn.Versions(ctx, where)
	if err == nil {
		err = f.readManaged(ctx)
	}
	if err != nil {
		return err
	}
	var moved []model.MirrorName
	for listed, version := range versions {
		name := model.MirrorName(listed)
		mark, mirrored := f.marks[name]
		if seen[name] = true; Decide(Facts{Presence: Present, Mirrored: mirrored, Moved: mark.ResourceVersion != version.ResourceVersion, Managed: f.managed[name]}) != Keep {
			moved = append(moved, name)
		}
	}
	if err := f.read(ctx, conn, where, moved, seen); err != nil {
		return err
	}
	f.follow(conn, where, listVersion)
	return nil
}

func (f *Feed) read(ctx context.Context, conn *cluster.Conn, where cluster.Scope, moved []model.MirrorName, seen map[model.MirrorName]bool) error {
	if len(moved) > fewMoved {
		return conn.Each(ctx, where, func(page []manifest.Object) error {
			for i := range page {
				seen[nameOf(&page[i])] = true
				if err := f.take(ctx, conn, &page[i]); err != nil {
					return err
				}
			}
			return f.flush()
		})
	}
	for _, name := range moved {
		live, err := conn.Get(ctx, cluster.Ref{Key: model.ResourceKey{Kind: f.id.Kind, Namespace: name.Namespace, Name: name.Name}, Resource: where.Resource})
		if seen[name] = live != nil || err != nil; live != nil {
			err = f.take(ctx, conn, live)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func nameOf(o *manifest.Object) model.MirrorName {
	return model.MirrorName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (f *Feed) readManaged(ctx context.Context) error {
	version := f.Store.InventoryVersion()
	if f.managed != nil && version == f.managedAt {
		return nil
	}
	names, err := f.Store.Managed(ctx, f.id)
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
	switch Decide(Facts{Presence: Present, Mirrored: mirrored, Moved: mark.ResourceVersion != version || version == "", Managed: f.managed[name], Deleting: live.GetDeletionTimestamp() != nil}) {
	case End:
		f.end(name)
	case Write:
		kept, digest, err := copyOf(live, f.lineageOf(ctx, conn, live, 0), f.Key)
		if err != nil || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if f.marks[name] = (model.MirrorMark{ResourceVersion: version, Digest: digest}); !mirrored || digest != mark.Digest {
			f.changes = append(f.changes, model.MirrorChange{MirrorName: name, MirrorMark: f.marks[name], Copy: &kept})
		}
	}
	return nil
}

func (f *Feed) end(name model.MirrorName) {
	delete(f.marks, name)
	f.changes = append(f.changes, model.MirrorChange{MirrorName: name})
}

// lineageOf follows an object's owners. A pod does not say that its Deployment put secrets in it.
func (f *Feed) lineageOf(ctx context.Context, conn *cluster.Conn, o *manifest.Object, depth int) (all lineage) {
	const deepest = 4
	for _, ref := range o.GetOwnerReferences() {
		found, known := f.owners[ref.UID]
		if !known {
			var owner *manifest.Object
			kind, err := conn.Kind(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), time.Time{})
			if err == nil && kind.Served() && depth < deepest {
				key := model.ResourceKey{Kind: ref.Kind, Name: ref.Name, Namespace: map[bool]string{true: o.GetNamespace()}[kind.Namespaced]}
				owner, _ = conn.Get(ctx, cluster.Ref{Key: key, Resource: kind.Resource})
			}
			if found.secretive = true; owner != nil {
				fields := secrets.FieldsOf(owner)
				found = f.lineageOf(ctx, conn, owner, depth+1)
				if found.secretive = found.secretive || len(fields) > 0; !slices.Contains(fields, secrets.Everything) {
					found.values = append(found.values, secrets.Values(owner)...)
				}
			}
			f.owners[ref.UID] = found
		}
		all = lineage{all.secretive || found.secretive, slices.Concat(all.values, found.values)}
	}
	return all
}
