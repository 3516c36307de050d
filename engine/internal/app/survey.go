package app

import (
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
	owned   map[model.ResourceKey]model.Owned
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
	a.inventory = inventory{version, make(map[model.ResourceKey]model.Owned, len(lines))}
	for _, line := range lines {
		a.inventory.owned[line.Key] = line
	}
	return nil
}

// wrote reports whether a live object is the one that an inventory line means.
// A line has no UID if reckon was cut off while writing, and the marks then decide.
func wrote(app string, line model.Owned, live model.Observed) bool {
	return live.Exists() && (line.UID == live.UID || line.UID == "" && live.MarkedFor == app)
}

// survey is the cluster as it compares with one render.
type survey struct {
	conn    *cluster.Conn
	objects objects
	wanted  []*item
	// extras are reckon's own objects that the render lacks.
	extras []*item
	// released are inventory lines that no longer mean a live object of reckon's.
	released   []model.ResourceKey
	conditions []model.Condition
}

// err is the first reason why part of the cluster is unknown.
func (s *survey) err() error {
	for _, it := range slices.Concat(s.wanted, s.extras) {
		if it.err != nil {
			return fmt.Errorf("%s; check the cluster, and reckon's permissions in it", clip(it.err.Error()))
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
	s := &survey{conn: conn, objects: p.objectsOf(d)}
	s.wanted, s.conditions = p.place(ctx, conn, d, p.req.At)
	leftovers := p.leftovers(ctx, s)
	o := observer{App: p.App, conn: conn, req: p.req, since: since, objects: s.objects, former: sync.OnceValue(p.formerObjects), news: p.reported}
	o.observe(ctx, slices.Concat(s.wanted, leftovers))
	p.sortOut(s, leftovers)
	return s, p.findRivals(ctx, s)
}

func (p *pass) leftovers(ctx context.Context, s *survey) (items []*item) {
	left := maps.Clone(p.inventory.owned)
	for _, it := range s.wanted {
		delete(left, it.key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(left), model.ResourceKey.Compare) {
		kind, err := s.conn.AnyVersion(ctx, kindOf(key, left[key].Version), p.req.At)
		items = append(items, &item{entry: entry{key: key}, resource: kind.Resource, err: err})
	}
	return items
}

func (p *pass) sortOut(s *survey, leftovers []*item) {
	for _, it := range leftovers {
		// One object can be served under two groups, and so have two keys.
		alias := it.exists() && slices.ContainsFunc(s.wanted, func(w *item) bool { return w.exists() && w.live.UID == it.live.UID })
		if it.err != nil || wrote(p.name, p.inventory.owned[it.key], it.live.Observed) && !it.live.HasOwner && !alias {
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
	owners := map[*item]string{}
	for _, it := range s.wanted {
		_, owned := p.inventory.owned[it.key]
		if owned || !p.mayWrite && (!it.exists() || it.live.MarkedFor == "") {
			continue
		}
		owner, err := p.Store.Owner(ctx, p.Target.Name(), it.key)
		if err != nil {
			return err
		}
		if owner != "" && owner != p.name {
			owners[it] = owner
		}
	}
	if commit := p.next.Head.Commit.SHA; p.req.Level == model.Latest && len(owners)+len(s.extras) > 0 && p.peersAt != commit {
		p.Roster.catchUp(ctx, p.App, p.req.At)
		p.peersAt = commit
	}
	for _, it := range s.wanted {
		if owner := owners[it]; owner != "" && p.Roster.wants(owner, it.key) {
			it.rival.app = owner
			s.conditions = append(s.conditions, model.Condition{
				Type:    model.SharedResourceWarning,
				Message: fmt.Sprintf("%s belongs to the application %s, and is left to it; remove it from one of the two", it.key, owner),
			})
		}
	}
	for _, it := range s.extras {
		it.rival = p.Roster.claim(p.name, it.key)
	}
	s.extras = slices.DeleteFunc(s.extras, func(it *item) bool { return it.rival.imminent })
	return nil
}
