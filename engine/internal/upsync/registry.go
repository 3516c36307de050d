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

// Registry holds a feed for each kind that is mirrored from each target. It is not safe for concurrent use.
type Registry struct {
	store *store.Store
	key   *secrets.Key
	log   *slog.Logger

	// upsyncs is nil until the store has been read.
	upsyncs []model.Upsync
	// feeds has nil for one that only the store knows.
	feeds map[model.Feed]*Feed
}

// NewRegistry returns one that has yet to be configured.
func NewRegistry(db *store.Store, key *secrets.Key, log *slog.Logger) *Registry {
	return &Registry{store: db, key: key, log: log}
}

// Feeds lists those that are to run.
func (r *Registry) Feeds() []*Feed {
	return slices.DeleteFunc(slices.Collect(maps.Values(r.feeds)), func(f *Feed) bool { return f == nil })
}

// Stop stops every feed.
func (r *Registry) Stop() {
	for _, f := range r.Feeds() {
		f.stop()
	}
}

// Configure makes the feeds match the configuration. The new ones have yet to be started.
func (r *Registry) Configure(
	ctx context.Context, objects *config.Objects, clusters *targets.Registry, watch bool,
) error {
	if err := r.readStore(ctx); err != nil {
		return err
	}
	upsyncs, wanted := plan(objects, r.upsyncs)
	if !reflect.DeepEqual(upsyncs, r.upsyncs) {
		if err := r.store.SetUpsyncs(upsyncs); err != nil {
			return err
		}
		r.upsyncs = upsyncs
	}

	for id, f := range r.feeds {
		if f != nil && (f.watch != watch || !slices.Equal(f.scopes, wanted[id])) {
			f.stop()
			r.feeds[id] = nil
		}
		if wanted[id] == nil {
			if err := r.endFeed(id, objects.Targets.Get(id.Target)); err != nil {
				return err
			}
		}
	}
	for id, scopes := range wanted {
		if r.feeds[id] == nil {
			r.feeds[id] = &Feed{
				store: r.store, key: r.key, log: r.log, id: id, scopes: scopes, watch: watch,
				target: clusters.Cluster(id.Target), queue: schedule.NewQueue(nil), turn: schedule.NewLock(),
			}
		}
	}
	return nil
}

func (r *Registry) readStore(ctx context.Context) error {
	if r.upsyncs != nil {
		return nil
	}
	upsyncs, err := r.store.Upsyncs(ctx)
	if err != nil {
		return err
	}
	stored, err := r.store.Feeds(ctx, false)
	if err != nil {
		return err
	}
	r.upsyncs, r.feeds = upsyncs, map[model.Feed]*Feed{}
	for _, id := range stored {
		r.feeds[id] = nil
	}
	return nil
}

// endFeed deals with the mirrors of a feed that nothing asks for.
func (r *Registry) endFeed(id model.Feed, target *api.Target) error {
	switch {
	case target == nil:
		// They go in the transaction that removes the target.
	case target.Problems.Err() != nil:
		// Its labels may be what is wrong, so they stay.
		condition := model.Condition{Type: model.InvalidSpecError, Message: target.Problems.Err().Error()}
		return r.store.SetFaults(id, []model.FeedFault{{Condition: condition}})
	default:
		if err := r.store.EndFeed(id); err != nil {
			return err
		}
	}
	delete(r.feeds, id)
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
				group := schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group
				id := model.Feed{Target: target, Group: group, Kind: r.Kind}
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
