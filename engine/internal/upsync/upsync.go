package upsync

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/fleet"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Mirrors runs a feed for each kind that is mirrored from each target. It is not safe for concurrent use.
type Mirrors struct {
	Store *store.Store
	Key   *secrets.Key
	Log   *slog.Logger
	// Stop is given a feed that is to run no more, and returns once it has ceased.
	Stop func(*Feed)

	// upsyncs is nil until the store has been read.
	upsyncs []model.Upsync
	// feeds has nil for one that only the store knows.
	feeds map[model.Feed]*Feed
}

// Feeds lists those that are to run.
func (m *Mirrors) Feeds() []*Feed {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.feeds)), func(f *Feed) bool { return f == nil })
}

func (m *Mirrors) recall(ctx context.Context) error {
	upsyncs, err := m.Store.Upsyncs(ctx)
	stored, feedsErr := m.Store.Feeds(ctx, false)
	if err := errors.Join(err, feedsErr); err != nil {
		return err
	}
	m.upsyncs, m.feeds = upsyncs, map[model.Feed]*Feed{}
	for _, id := range stored {
		m.feeds[id] = nil
	}
	return nil
}

// Configure makes the feeds match the configuration.
func (m *Mirrors) Configure(ctx context.Context, objects *config.Objects, targets *fleet.Fleet, watch bool) error {
	if m.upsyncs == nil {
		if err := m.recall(ctx); err != nil {
			return err
		}
	}
	upsyncs, wanted := plan(objects, m.upsyncs)
	if !reflect.DeepEqual(upsyncs, m.upsyncs) {
		if err := m.Store.SetUpsyncs(upsyncs); err != nil {
			return err
		}
		m.upsyncs = upsyncs
	}
	for id, f := range m.feeds {
		if f != nil && (f.watch != watch || !slices.Equal(f.scopes, wanted[id])) {
			m.Stop(f)
			f.close()
			m.feeds[id] = nil
		}
		if wanted[id] == nil {
			if err := m.abandon(id, objects.Targets.Get(id.Target)); err != nil {
				return err
			}
		}
	}
	for id, scopes := range wanted {
		if m.feeds[id] == nil {
			m.feeds[id] = &Feed{
				Mirrors: m, id: id, scopes: scopes, watch: watch, target: targets.Get(id.Target).Target, queue: schedule.NewQueue(), busy: make(chan struct{}, 1),
			}
		}
	}
	return nil
}

// abandon deals with the mirrors of a feed that nothing asks for.
func (m *Mirrors) abandon(id model.Feed, target *api.Target) (err error) {
	switch {
	case target == nil:
		// They go in the transaction that removes it.
	case target.Problems.Err() != nil:
		// Its labels may be what is wrong.
		return m.Store.SetFaults(id, []model.FeedFault{{Condition: model.Condition{Type: model.InvalidSpecError, Message: target.Problems.Err().Error()}}})
	default:
		err = m.Store.EndFeed(id)
	}
	if err == nil {
		delete(m.feeds, id)
	}
	return err
}

// scope is one of an Upsync's resources.
type scope struct {
	model.Scope
	upsync string
}

// plan works out the feeds. An Upsync that has a mistake goes on as it last was.
func plan(objects *config.Objects, before []model.Upsync) (upsyncs []model.Upsync, feeds map[model.Feed][]scope) {
	upsyncs, feeds = []model.Upsync{}, map[model.Feed][]scope{}
	for _, definition := range objects.Upsyncs {
		u := model.Upsync{Name: definition.Name, Spec: definition.Spec, Targets: []string{}, Conditions: definition.Problems.Conditions()}
		var last model.Upsync
		if i := slices.IndexFunc(before, func(old model.Upsync) bool { return old.Name == u.Name }); i >= 0 {
			last = before[i]
		}
		if definition.Problems.Err() != nil {
			u.Spec = last.Spec
		}
		// A name that is no target's may be that of one which it had, mistyped.
		doubtful := slices.ContainsFunc(u.Spec.Targets, func(name string) bool { return objects.Targets.Get(name) == nil })
		for _, target := range objects.Targets {
			if len(u.Spec.Resources) == 0 || !target.Mirrors(u.Spec) && (!doubtful || !slices.Contains(last.Targets, target.ID)) {
				continue
			}
			u.Targets = append(u.Targets, target.ID)
			for _, r := range u.Spec.Resources {
				id := model.Feed{Target: target.ID, Group: schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group, Kind: r.Kind}
				feeds[id] = append(feeds[id], scope{r, u.Name})
			}
		}
		upsyncs = append(upsyncs, u)
	}
	return upsyncs, feeds
}
