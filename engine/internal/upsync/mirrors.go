package upsync

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Mirrors holds a feed for each kind that is mirrored from each target. It is not safe for concurrent use.
type Mirrors struct {
	store *store.Store
	key   *secrets.Key
	log   *slog.Logger

	// upsyncs is nil until the store has been read.
	upsyncs []model.Upsync
	// feeds has nil for one that only the store knows.
	feeds map[model.Feed]*Feed
}

// NewMirrors returns mirrors that have yet to be configured.
func NewMirrors(db *store.Store, key *secrets.Key, log *slog.Logger) *Mirrors {
	return &Mirrors{store: db, key: key, log: log}
}

// Feeds lists those that are to run.
func (m *Mirrors) Feeds() []*Feed {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.feeds)), func(f *Feed) bool { return f == nil })
}

// Stop stops every feed.
func (m *Mirrors) Stop() {
	for _, f := range m.Feeds() {
		f.stop()
	}
}

// Configure makes the feeds match the configuration. The new ones have yet to be started.
func (m *Mirrors) Configure(ctx context.Context, objects *config.Objects, registry *targets.Registry, watch bool) error {
	if err := m.readStore(ctx); err != nil {
		return err
	}
	upsyncs, wanted := plan(objects, m.upsyncs)
	if !reflect.DeepEqual(upsyncs, m.upsyncs) {
		if err := m.store.SetUpsyncs(upsyncs); err != nil {
			return err
		}
		m.upsyncs = upsyncs
	}

	for id, f := range m.feeds {
		if f != nil && (f.watch != watch || !slices.Equal(f.scopes, wanted[id])) {
			f.stop()
			m.feeds[id] = nil
		}
		if wanted[id] == nil {
			if err := m.endFeed(id, objects.Targets.Get(id.Target)); err != nil {
				return err
			}
		}
	}
	for id, scopes := range wanted {
		if m.feeds[id] == nil {
			m.feeds[id] = &Feed{
				store: m.store, key: m.key, log: m.log, id: id, scopes: scopes, watch: watch,
				target: registry.Cluster(id.Target), queue: schedule.NewQueue(nil), turn: schedule.NewLock(),
			}
		}
	}
	return nil
}

func (m *Mirrors) readStore(ctx context.Context) error {
	if m.upsyncs != nil {
		return nil
	}
	upsyncs, err := m.store.Upsyncs(ctx)
	if err != nil {
		return err
	}
	stored, err := m.store.Feeds(ctx, false)
	if err != nil {
		return err
	}
	m.upsyncs, m.feeds = upsyncs, map[model.Feed]*Feed{}
	for _, id := range stored {
		m.feeds[id] = nil
	}
	return nil
}

// endFeed deals with the mirrors of a feed that nothing asks for.
func (m *Mirrors) endFeed(id model.Feed, target *api.Target) error {
	switch {
	case target == nil:
		// They go in the transaction that removes the target.
	case target.Problems.Err() != nil:
		// Its labels may be what is wrong, so they stay.
		condition := model.Condition{Type: model.InvalidSpecError, Message: target.Problems.Err().Error()}
		return m.store.SetFaults(id, []model.FeedFault{{Condition: condition}})
	default:
		if err := m.store.EndFeed(id); err != nil {
			return err
		}
	}
	delete(m.feeds, id)
	return nil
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
		var last model.Upsync
		if i := slices.IndexFunc(before, func(old model.Upsync) bool { return old.Name == definition.Name }); i >= 0 {
			last = before[i]
		}
		u := model.Upsync{Name: definition.Name, Spec: definition.Spec, Conditions: definition.Problems.Conditions()}
		if definition.Problems.Err() != nil {
			u.Spec = last.Spec
		}
		u.Targets = targetsOf(u, last.Targets, objects.Targets)
		upsyncs = append(upsyncs, u)

		for _, target := range u.Targets {
			for _, r := range u.Spec.Resources {
				id := model.Feed{Target: target, Group: schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group, Kind: r.Kind}
				feeds[id] = append(feeds[id], scope{Scope: r, upsync: u.Name})
			}
		}
	}
	return upsyncs, feeds
}

// targetsOf lists the targets that an Upsync mirrors. before lists those that it had.
func targetsOf(u model.Upsync, before []string, all api.Targets) []string {
	// A name that is no target's may be that of one which it had, mistyped.
	mistyped := slices.ContainsFunc(u.Spec.Targets, func(name string) bool { return all.Get(name) == nil })
	ids := []string{}
	for _, target := range all {
		chosen := target.Mirrors(u.Spec) || mistyped && slices.Contains(before, target.ID)
		if chosen && len(u.Spec.Resources) > 0 {
			ids = append(ids, target.ID)
		}
	}
	return ids
}
