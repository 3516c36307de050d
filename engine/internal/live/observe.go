package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Store is what an Observer needs in order to know who owns what.
type Store interface {
	InventoryVersionOf(app string) int64
	Inventory(ctx context.Context, app, target string) ([]model.InventoryEntry, error)
	Owners(ctx context.Context, target string, keys []model.ResourceKey) (map[model.ResourceKey]string, error)
}

// Observer compares applications with their clusters. It holds no state.
type Observer struct {
	Store    Store
	Children children.Tree
	Key      *secrets.Key
}

// Known is what is known of an application's objects before and after an observation.
type Known struct {
	Cache     *Cache
	Inventory Inventory
	// Cluster is the UID of the cluster that the cache is of, and DiffSettings
	// a digest of the settings under which its verdicts were made.
	Cluster, DiffSettings string

	// lastSyncedLost is set once the render of the last sync has been needed, and could not be read.
	lastSyncedLost bool
}

// Interest says which list or watch covers an object.
func (k Known) Interest(it *Item) cluster.Interest {
	labelled := k.Inventory.Has(it.Key)
	if last := k.Cache.Get(it.Key); last != nil {
		labelled = last.MarkedFor != ""
	}
	return cluster.Interest{Ref: it.Ref(), Labelled: labelled}
}

// Request describes one observation of one application.
type Request struct {
	Config *api.AppConfig
	Target *cluster.Target
	// Trigger is what asked for it, and Since how old a shared list may be.
	Trigger schedule.Request
	Since   schedule.Since
	// Known is the observation's own to change.
	Known Known
	// Reported holds the versions that watches have reported since the last observation.
	Reported map[model.ResourceKey]model.LiveVersion
	// Writing holds the objects that a running sync may be writing. What happens to those is no drift.
	Writing map[model.ResourceKey]bool
	// InUse lists the renders whose verdicts are worth keeping, and Former those that the last comparison used.
	InUse, Former []*desired.Manifests
	// OpenLastSynced opens the render of the last sync that succeeded. It is nil if there has been none.
	OpenLastSynced func() (*desired.Manifests, error)
	// MaySync is set if a sync may follow.
	MaySync bool
	// Removing is set when all objects are to go, and FormerTarget if that is only from a target that has been left.
	Removing, FormerTarget bool
}

// Observation is one look at the cluster, in which it may be compared with several renders.
type Observation struct {
	// Known has been brought up to date by each Compare so far.
	Known Known
	// Drifts lists the drift that was found.
	Drifts []Drift

	observer Observer
	request  Request
	client   Client
	former   func() [][]byte
}

// Observe connects to the cluster, and begins an observation.
func (o Observer) Observe(ctx context.Context, req Request) (*Observation, error) {
	conn, err := req.Target.Connect(ctx, req.Since)
	if err != nil {
		return nil, err
	}
	obs := &Observation{
		Known: req.Known, observer: o, request: req, former: readFormer(req.Former),
		client: Client{
			Conn: conn, Config: req.Config, Key: o.Key,
			target: req.Target.Name(), children: o.Children, lastSynced: &lastSyncedRender{open: req.OpenLastSynced},
		},
	}
	if err := obs.readInventory(ctx); err != nil {
		return nil, err
	}

	known := &obs.Known
	if uid := req.Target.UID(); uid != known.Cluster {
		// What was seen in another cluster has not vanished from this one.
		known.Cache.Retain(func(model.ResourceKey) bool { return false })
		known.Cluster = uid
	}
	if settings := obs.diffSettings(); settings != known.DiffSettings {
		known.Cache.invalidate()
		known.DiffSettings = settings
	}
	return obs, nil
}

// diffSettings digests all that decides a verdict besides the two objects. It is stored, so its form must stay.
func (obs *Observation) diffSettings() string {
	config, key := obs.request.Config, obs.observer.Key
	sum := key.Hash(config.App.DiffSettings(config.Custom))
	for _, owned := range obs.Known.Inventory.entries {
		if obs.observer.Children.Store.CanaryFields(obs.client.target, owned.Key).Canary != "" {
			sum = key.Hash([]byte(sum + owned.Key.String()))
		}
	}
	return sum
}

// Compare compares the cluster with a render.
func (obs *Observation) Compare(ctx context.Context, m *desired.Manifests) (*Comparison, error) {
	obs.client.rendered, obs.client.reader = m.Objects, m.Reader()
	c := &Comparison{Client: obs.client, Render: m.ID, Reader: obs.client.reader, Images: m.Images, Dropped: m.Dropped}
	var warnings []model.Condition
	c.Wanted, warnings = obs.locate(ctx, m, m.Objects)
	c.Hooks, _ = obs.locate(ctx, m, m.Hooks)

	leftovers := obs.leftovers(ctx, m, c.Wanted)
	obs.refresh(ctx, c.Reader, slices.Concat(c.Wanted, leftovers))
	c.Conditions = slices.Concat(m.Conditions, warnings, obs.lastSyncedWarnings(), handsOffWarnings(c.Wanted))
	for _, it := range leftovers {
		if it.Err != nil || obs.stillOwns(it, c.Wanted) {
			c.Extras = append(c.Extras, it)
		} else {
			c.Released = append(c.Released, it.Key)
		}
	}

	if err := obs.findOwners(ctx, c.Wanted); err != nil {
		return nil, err
	}
	return c, obs.weigh(ctx, c)
}

// locate finds where each object of a render belongs in the cluster. Of objects
// that turn out to be the same one, the last wins.
func (obs *Observation) locate(
	ctx context.Context, m *desired.Manifests, objects []desired.Object,
) (items []*Item, warnings []model.Condition) {
	warn := func(kind model.ConditionType, format string, values ...any) {
		warnings = append(warnings, model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)})
	}
	positions := make(map[model.ResourceKey]int, len(objects))
	for _, o := range objects {
		if o.Hook != nil && len(o.Hook.Stages) == 0 {
			continue
		}
		it := obs.locateOne(ctx, m, o)
		if it.Key.IsChild() {
			if why := obs.observer.Children.WhyRefused(obs.client.app(), api.ChildID(it.Key, "")); why != "" {
				warn(model.ExcludedResourceWarning, "skipped %s, since %s", it.Key, why)
				continue
			}
		}
		if i, seen := positions[it.Key]; seen && it.Key.Name != "" {
			items[i] = it
			warn(model.RepeatedResourceWarning, "%s is defined more than once; the last definition is used", it.Key)
			continue
		}
		positions[it.Key] = len(items)
		items = append(items, it)
	}
	return items, slices.Compact(warnings)
}

func (obs *Observation) locateOne(ctx context.Context, m *desired.Manifests, o desired.Object) *Item {
	kind, err := obs.client.Kind(ctx, o.Kind(), obs.request.Trigger.At)
	it := &Item{Object: o, Resource: kind.Resource, Err: err}
	clusterScoped := o.Key
	clusterScoped.Namespace = ""

	namespaced, defined := m.Defines[o.Kind().GroupKind()]
	switch {
	case kind.Served():
		namespaced = kind.Namespaced
	case !defined:
		// Guess as the inventory has it, so that the object is not taken for a leftover.
		namespaced = !obs.Known.Inventory.Has(clusterScoped)
		it.Undefined = true
	}
	if !namespaced {
		it.Key = clusterScoped
	}

	if why := obs.request.Config.Project.Forbids(it.Key, it.Key.IsChild()); why != "" && err == nil {
		it.Err = forbiddenError(why)
	}
	return it
}

// leftovers lists the inventory entries that the render lacks.
func (obs *Observation) leftovers(ctx context.Context, m *desired.Manifests, wanted []*Item) (items []*Item) {
	isWanted := make(map[model.ResourceKey]bool, len(wanted))
	for _, it := range wanted {
		isWanted[it.Key] = true
	}
	for _, entry := range obs.Known.Inventory.entries {
		key := entry.Key
		if isWanted[key] {
			continue
		}
		// A hook is never pruned, even if it was an ordinary object once. A child belongs to no target.
		isHook := entry.Hook || m.HasHook(key)
		if isHook && !obs.request.Removing || key.IsChild() && obs.request.FormerTarget {
			continue
		}
		kind, err := obs.client.KindOfOwned(ctx, entry, obs.request.Trigger.At)
		items = append(items, &Item{Object: desired.Object{Key: key}, Resource: kind.Resource, Err: err})
	}
	return items
}

func (obs *Observation) stillOwns(it *Item, wanted []*Item) bool {
	inventory := obs.Known.Inventory
	takingOver := slices.Contains(inventory.TakingOver, it.Key)
	if !plan.Owns(obs.client.app(), inventory.Entry(it.Key), it.Live.Observed, takingOver) || it.Live.Untracked {
		return false
	}
	// One object can be served under two groups, and so have two keys.
	return !slices.ContainsFunc(wanted, func(w *Item) bool { return w.Exists() && w.Live.UID == it.Live.UID })
}

// findOwners names the other application, if any, that has each wanted object in its inventory.
func (obs *Observation) findOwners(ctx context.Context, wanted []*Item) error {
	var unowned []model.ResourceKey
	for _, it := range wanted {
		// Who owns an object that has no marks matters only to a sync.
		matters := obs.request.MaySync || it.Exists() && it.Live.MarkedFor != ""
		if matters && !obs.Known.Inventory.Has(it.Key) {
			unowned = append(unowned, it.Key)
		}
	}
	owners, err := obs.observer.Store.Owners(ctx, obs.client.target, unowned)
	for _, it := range wanted {
		if owners[it.Key] != obs.client.app() {
			it.Owner = owners[it.Key]
		}
	}
	return err
}

// weigh says what each object counts for in a prune. Children are counted only if there is one.
func (obs *Observation) weigh(ctx context.Context, c *Comparison) (err error) {
	for _, it := range c.Items() {
		switch {
		case it.Untracked:
		case it.Key.IsChild() && len(c.Extras) > 0:
			if it.Contents, err = obs.observer.Children.Contents(ctx, c.ChildID(it)); err != nil {
				return err
			}
			it.Weight = it.Contents.Weight()
		default:
			it.Weight = 1
		}
	}
	return nil
}

// ReadSince reports whether an object was read, and not just listed or remembered, at or after a time.
func (it *Item) ReadSince(t time.Time) bool { return it.Live != nil && !it.Live.ReadAt.Before(t) }
