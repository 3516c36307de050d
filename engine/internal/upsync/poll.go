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
	"github.com/reckon-cd/reckon/store/model"
)

// fewMoved is how many objects are read one by one. For more, a list is cheaper.
const fewMoved = 30

var errNotServed = errors.New("correct its apiVersion and kind, or install its CustomResourceDefinition")

// Poll brings the mirrors up to date, or marks them as stale. The error is the store's.
func (f *Feed) Poll(ctx context.Context, asked time.Time) error { return f.poll(ctx, asked, false) }

// poll is one look at all scopes of a feed.
type poll struct {
	feed  *Feed
	conn  *cluster.Conn
	asked time.Time
	// watch is set if each scope is to be watched from its list on.
	watch bool
	seen  map[model.MirrorName]bool
}

func (f *Feed) poll(ctx context.Context, asked time.Time, watch bool) error {
	return f.withTurn(ctx, func() error {
		f.owners = map[types.UID]inheritance{}
		p := &poll{feed: f, asked: asked, watch: watch, seen: map[model.MirrorName]bool{}}
		faults, err := p.readScopes(ctx)
		if err != nil {
			return err
		}
		p.endUnseen(faults)
		if err := f.flush(); err != nil {
			return err
		}
		return f.saveFaults(faults)
	})
}

// readScopes returns a fault for each scope that cannot be read.
func (p *poll) readScopes(ctx context.Context) ([]model.FeedFault, error) {
	f := p.feed
	var unreachable error
	p.conn, unreachable = f.target.Connect(ctx, schedule.After(p.asked))

	faults := []model.FeedFault{}
	// These namespaces have been listed whole, so no fault makes their mirrors stale.
	var spared []string
	for _, s := range f.scopes {
		err := unreachable
		if err == nil {
			err = p.readScope(ctx, s)
		}
		switch writeFailed := f.marks == nil; {
		case writeFailed || ctx.Err() != nil:
			return nil, cmp.Or(context.Cause(ctx), err)
		case err != nil:
			faults = append(faults, faultOf(f.id.Target, s, err))
		case s.Selector == "":
			spared = append(spared, s.Namespace)
		}
	}
	for i := range faults {
		faults[i].Spared = spared
	}
	return faults, nil
}

func faultOf(target string, s scope, err error) model.FeedFault {
	c := model.Condition{Type: model.UpsyncError, Message: fmt.Sprintf("%s: %v", target, err)}
	switch {
	case errors.Is(err, errNotServed):
		c.Type = model.KindNotServed
		c.Message = fmt.Sprintf("%s does not serve %s in %s; %v", target, s.Kind, s.APIVersion, err)
	case apierrors.IsForbidden(err):
		c.Message += "; let reckon get, list and watch them"
	}
	return model.FeedFault{Upsync: s.upsync, Namespace: s.Namespace, Condition: c}
}

// readScope lists a scope's metadata, and reads only the objects that have moved.
func (p *poll) readScope(ctx context.Context, s scope) error {
	f := p.feed
	kind, err := p.conn.Kind(ctx, schema.FromAPIVersionAndKind(s.APIVersion, s.Kind), p.asked)
	if err != nil || !kind.Served() {
		return cmp.Or(err, errNotServed)
	}
	where := cluster.Scope{Resource: kind.Resource, Selector: s.Selector}
	if kind.Namespaced {
		where.Namespace = s.Namespace
	}
	versions, listVersion, err := p.conn.Versions(ctx, where)
	if err != nil {
		return err
	}
	if err := f.readManaged(ctx); err != nil {
		return err
	}

	var moved []model.MirrorName
	for listed, version := range versions {
		name := model.MirrorName(listed)
		p.seen[name] = true
		mark, mirrored := f.marks[name]
		facts := Facts{
			Presence: Present, Mirrored: mirrored, Managed: f.managed[name],
			Moved: mark.ResourceVersion != version.ResourceVersion,
		}
		if Decide(facts) != Keep {
			moved = append(moved, name)
		}
	}
	if len(moved) > fewMoved {
		err = p.readAll(ctx, where)
	} else {
		err = p.readEach(ctx, where, moved)
	}
	if err == nil && p.watch {
		f.watchScope(ctx, p.conn, where, listVersion)
	}
	return err
}

func (p *poll) readAll(ctx context.Context, where cluster.Scope) error {
	return p.conn.Each(ctx, where, func(page []manifest.Object) error {
		for i := range page {
			p.seen[nameOf(&page[i])] = true
			if err := p.feed.take(ctx, p.conn, &page[i]); err != nil {
				return err
			}
		}
		return p.feed.flush()
	})
}

func (p *poll) readEach(ctx context.Context, where cluster.Scope, names []model.MirrorName) error {
	for _, name := range names {
		key := model.ResourceKey{Kind: p.feed.id.Kind, Namespace: name.Namespace, Name: name.Name}
		live, err := p.conn.Get(ctx, cluster.Ref{Key: key, Resource: where.Resource})
		if err != nil {
			return err
		}
		if live == nil {
			delete(p.seen, name)
		} else if err := p.feed.take(ctx, p.conn, live); err != nil {
			return err
		}
	}
	return nil
}

// endUnseen ends the mirrors of the objects that are known to have gone.
func (p *poll) endUnseen(faults []model.FeedFault) {
	for name := range p.feed.marks {
		presence := Absent
		if slices.ContainsFunc(faults, func(fault model.FeedFault) bool { return fault.Covers(name.Namespace) }) {
			presence = Unknown
		}
		if !p.seen[name] && Decide(Facts{Presence: presence, Mirrored: true}) == End {
			p.feed.end(name)
		}
	}
}

func (f *Feed) saveFaults(faults []model.FeedFault) error {
	if reflect.DeepEqual(faults, f.faults) {
		return nil
	}
	for _, fault := range faults {
		f.log.Warn("upsync", "upsync", fault.Upsync, string(fault.Type), fault.Message)
	}
	if err := f.store.SetFaults(f.id, faults); err != nil {
		return err
	}
	f.faults = faults
	return nil
}
