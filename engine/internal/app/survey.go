package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// inventory is a copy of the application's lines in the store.
type inventory struct {
	version int64
	owned   map[model.ResourceKey]model.InventoryEntry
}

func (a *App) readInventory(ctx context.Context) error {
	version := a.Store.InventoryVersion()
	if version == a.inventory.version {
		return nil
	}
	lines, err := a.Store.Inventory(ctx, a.name, a.Target.Name())
	if err != nil {
		return err
	}
	a.inventory = inventory{version, make(map[model.ResourceKey]model.InventoryEntry, len(lines))}
	for _, line := range lines {
		a.inventory.owned[line.Key] = line
	}
	return nil
}

// wrote reports whether a live object is the one that an inventory line means.
// A line has no UID if reckon was cut off while writing, and the marks then decide. A line
// from a backup may be for an object that has since been handed over.
func wrote(app string, line model.InventoryEntry, live model.Observed) bool {
	return live.Exists() && (line.UID == live.UID && live.MarkedFor == "" || (line.UID == live.UID || line.UID == "") && live.MarkedFor == app)
}

// survey is the cluster as it compares with one render.
type survey struct {
	site          site
	objects       objects
	wanted, hooks []*item
	// refusal is why the render may not be synced.
	refusal string
	// extras are reckon's own objects that the render lacks.
	extras []*item
	// released are inventory lines that no longer mean a live object of reckon's.
	released   []model.ResourceKey
	conditions []model.Condition
}

// err is the first reason why part of the cluster is unknown.
func (s *survey) err() error {
	for _, it := range slices.Concat(s.wanted, s.extras) {
		if it.forbidden() {
			return it.err
		} else if it.err != nil {
			return fmt.Errorf("%s; check the cluster, and reckon's permissions in it", Clip(it.err.Error()))
		}
	}
	return nil
}

// survey compares the cluster with a render.
func (p *pass) survey(ctx context.Context, d *desired, since schedule.Since) (*survey, error) {
	conn, err := p.Target.Connect(ctx, since)
	if err != nil {
		return nil, err
	}
	if err := p.readInventory(ctx); err != nil {
		return nil, err
	}
	if uid := p.Target.UID(); uid != p.next.Cluster {
		// What was seen in another cluster has not vanished from this one.
		p.sightings.forgetAllBut(func(model.ResourceKey) bool { return false })
		p.next.Cluster = uid
	}
	if lens := p.lens(); lens != p.next.DiffSettings {
		p.sightings.doubtAll()
		p.next.DiffSettings = lens
	}
	s := &survey{site: site{conn, p.App, p.config}, objects: p.objectsOf(d)}
	s.wanted, s.conditions = p.place(ctx, s.site, d, d.entries, p.req.At)
	s.hooks, _ = p.place(ctx, s.site, d, d.hooks, p.req.At)
	for _, it := range slices.Concat(s.wanted, s.hooks) {
		if it.forbidden() {
			s.refusal = cmp.Or(s.refusal, it.err.Error())
		}
	}
	leftovers := p.leftovers(ctx, s, d)
	o := observer{App: p.App, conn: s.site, req: p.req, since: since, objects: s.objects, former: sync.OnceValue(p.formerObjects), news: p.reported}
	o.observe(ctx, slices.Concat(s.wanted, leftovers))
	p.sortOut(s, leftovers)
	return s, p.findRivals(ctx, s)
}

// surveyOf compares the cluster with a kept render.
func (p *pass) surveyOf(ctx context.Context, id string) (*survey, error) {
	d, err := p.desired(id)
	if err != nil {
		return nil, err
	}
	s, err := p.survey(ctx, d, p.since())
	if err != nil {
		return nil, err
	}
	s.conditions = slices.Concat(d.conditions, s.conditions)
	return s, nil
}

// lens sums up the settings that decide what an observation says.
func (p *pass) lens() string {
	if a := p.App; a.lensFor != p.config {
		settings := p.config.DiffSettings(p.config.Custom)
		a.lensFor, a.lensSum = p.config, p.Key.Hash(settings)
	}
	sum := p.lensSum
	for _, key := range slices.SortedFunc(maps.Keys(p.inventory.owned), model.ResourceKey.Compare) {
		if _, canary := p.Children.held(p.Target.Name(), key); canary != "" {
			sum = p.Key.Hash([]byte(sum + key.String()))
		}
	}
	return sum
}

func (p *pass) leftovers(ctx context.Context, s *survey, d *desired) (items []*item) {
	left := maps.Clone(p.inventory.owned)
	// A hook is never pruned, even if it was an ordinary object once.
	maps.DeleteFunc(left, func(key model.ResourceKey, line model.InventoryEntry) bool {
		return p.elsewhere && key.IsChild() || !p.removing && (line.Hook || (&desired{entries: d.hooks}).wants(key))
	})
	for _, it := range s.wanted {
		delete(left, it.key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(left), model.ResourceKey.Compare) {
		kind, err := cluster.Kind{Resource: childResource}, error(nil)
		if !key.IsChild() && !s.site.runsCanary(key) {
			kind, err = s.site.AnyVersion(ctx, kindOf(key, left[key].Version), p.req.At)
		}
		items = append(items, &item{entry: entry{key: key}, resource: kind.Resource, err: err})
	}
	return items
}

func (p *pass) sortOut(s *survey, leftovers []*item) {
	for _, it := range leftovers {
		// One object can be served under two groups, and so have two keys.
		alias := it.exists() && slices.ContainsFunc(s.wanted, func(w *item) bool { return w.exists() && w.live.UID == it.live.UID })
		if it.err != nil || wrote(p.name, p.inventory.owned[it.key], it.live.Observed) && !it.live.HasOwner && !it.live.Untracked && !alias {
			s.extras = append(s.extras, it)
		} else {
			s.released = append(s.released, it.key)
		}
	}
}

// findRivals finds the wanted objects that another application holds on to, and
// the extras that another has asked for: those are handed over when it syncs, and
// never deleted in between.
func (p *pass) findRivals(ctx context.Context, s *survey) error {
	var unowned []model.ResourceKey
	for _, it := range s.wanted {
		if _, owned := p.inventory.owned[it.key]; !owned && (p.mayWrite || it.exists() && it.live.MarkedFor != "") {
			unowned = append(unowned, it.key)
		}
	}
	owners, err := p.Store.Owners(ctx, p.Target.Name(), unowned)
	if err != nil {
		return err
	}
	maps.DeleteFunc(owners, func(_ model.ResourceKey, owner string) bool { return owner == p.name })
	if commit := p.next.TargetRevision.Commit.SHA; p.req.Level == model.Latest && len(owners)+len(s.extras) > 0 && p.peersAt != commit {
		p.Roster.catchUp(ctx, p.App, p.req.At)
		p.peersAt = commit
	}
	for _, it := range s.wanted {
		if owner := owners[it.key]; owner != "" && p.Roster.wants(owner, p.App, it.key) {
			if it.rival.app = owner; p.config.Sync.Options.FailOnShared {
				s.refusal = cmp.Or(s.refusal, fmt.Sprintf("%s belongs to the application %s, and FailOnSharedResource is set; remove it from one of the two", it.key, owner))
			}
			s.conditions = append(s.conditions, model.Condition{
				Type:    model.SharedResourceWarning,
				Message: fmt.Sprintf("%s belongs to the application %s, and is left to it; remove it from one of the two", it.key, owner),
			})
		}
	}
	for _, it := range s.extras {
		it.rival = p.Roster.claim(p.App, it.key)
	}
	s.extras = slices.DeleteFunc(s.extras, func(it *item) bool { return it.rival.imminent })
	return nil
}
