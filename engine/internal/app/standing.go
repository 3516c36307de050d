package app

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Grant lets a child of a rollout take up one render, in a sync whose number is above After.
type Grant struct {
	Render string
	After  int64
}

// family is the part of the roster through which parents and children see each other.
type family struct {
	standings map[string]*rollout.Child
	grants    map[string]Grant
	listeners map[string]func(old, now *rollout.Child)
	stirs     map[string]func(newRevision bool)
	// own holds the sets of conf.d.
	own []string
}

// Standing is nil until the named child has been compared.
func (r *Roster) Standing(id string) *rollout.Child {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.standings[id]
}

// Listen has a set told of each change of its children. nil ends that.
func (r *Roster) Listen(id string, listener func(old, now *rollout.Child)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners[id] = listener; listener == nil {
		delete(r.listeners, id)
		delete(r.standings, id)
	}
}

// SetOwn says which sets conf.d defines.
func (r *Roster) SetOwn(ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own = ids
}

func (r *Roster) ownSet(id string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Contains(r.own, id)
}

// Has reports whether an application or a set is being managed.
func (r *Roster) Has(id string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.apps[id] != nil || r.listeners[id] != nil
}

// Publish tells a parent how its child stands.
func (r *Roster) Publish(parent, id string, now rollout.Child) {
	r.mu.Lock()
	old, listener := r.standings[id], r.listeners[parent]
	r.standings[id] = &now
	r.mu.Unlock()
	if listener != nil {
		listener(old, &now)
	} else if old == nil || shown(*old) != shown(now) {
		r.Wake(parent)
	}
}

// shown is the part of a child's standing that an application makes anything of.
func shown(c rollout.Child) string {
	return fmt.Sprintln(c.Origin, c.Sync, c.Health, c.Message, c.Alarm, c.HoldsRevisions, c.HoldsHeals)
}

// Grant replaces what a child may take up.
func (r *Roster) Grant(name string, grant Grant) {
	r.mu.Lock()
	changed := r.grants[name] != grant
	if r.grants[name] = grant; grant.Render == "" {
		delete(r.grants, name)
	}
	r.mu.Unlock()
	if changed && grant.Render != "" {
		r.Wake(name)
	}
}

// Granted returns what a child may take up.
func (r *Roster) Granted(name string) Grant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.grants[name]
}

// granted reports whether a rollout is waiting for the application to sync its head.
func (p *pass) granted() bool {
	grant := p.Roster.Granted(p.name)
	return grant.Render == p.next.TargetRevision.ID && grant.After >= p.next.Attempts
}

// tellParent publishes the application's standing. The comparing gate must be held.
func (a *App) tellParent() {
	config := a.Config()
	if config.Parent == "" || a.recorded == nil {
		return
	}
	o, syncing := a.recorded.Outcome, a.running != nil && a.running.Whole
	now := rollout.Child{
		Origin: a.comparedFor, Deleting: config.Leaving != nil, Sync: o.Sync, Health: o.Health, Message: o.Error,
		Applied: a.state.TargetRevision.ID == a.state.AppliedRevision.ID && a.state.Complete, Attempts: a.state.Attempts, Phase: model.Succeeded,
		Revisions: map[string]string{}, ObservedAt: model.TimeOf(time.Now()),
	}
	if old := a.Roster.Standing(a.name); a.recorded.Reconciled {
		now.ReconciledAt = now.ObservedAt
	} else if old != nil {
		now.ReconciledAt = old.ReconciledAt
	}
	if syncing {
		now.Phase = model.Running
	} else if a.state.Failure.Count > 0 {
		now.Phase = model.Failed
	}
	if a.loadedFor != nil && a.loadedFor.Origin == a.comparedFor && a.state.LoadError == "" {
		now.Render = a.state.TargetRevision.ID
	}
	for i := 0; i < min(len(o.Revisions), len(config.Sources)) && config.Origin == a.comparedFor; i++ {
		now.Revisions[config.Sources[i].Follows()] = o.Revisions[i]
	}
	for key, line := range a.inventory.owned {
		if !line.Hook {
			now.Size += a.weight(key)
		}
	}
	if i := slices.IndexFunc(o.Conditions, func(c model.Condition) bool { return c.Type == model.DeletionError }); i >= 0 {
		now.Alarm = o.Conditions[i]
	}
	behind := config.Sync.Automated && !a.state.Pinned && !config.Staged && !now.Applied
	if (syncing || behind && o.Error == "") && o.Health != model.Degraded {
		now.Health, now.Message = model.Progressing, "not yet synced"
	}
	a.Roster.Publish(config.Parent, a.name, now)
}

// weight is what an object counts for in a prune.
func (a *App) weight(key model.ResourceKey) int {
	if key.IsChild() {
		return a.Weight(ChildID(key, ""))
	}
	return 1
}

// Weight is what a child counts for in a prune: itself, and its objects.
func (n *Node) Weight(id string) (weight int) {
	if strings.HasPrefix(id, api.SetPrefix) {
		for _, child := range n.Children.Of(id) {
			weight += n.Weight(child.Name)
		}
		return 1 + weight
	}
	if s := n.Roster.Standing(id); s != nil {
		weight = s.Size
	}
	// A standing is as old as the last comparison.
	var owned []model.InventoryEntry
	if a := n.Roster.Get(id); a != nil {
		owned, _ = n.Store.Inventory(context.Background(), id, a.Target.Name())
	}
	return 1 + max(weight, len(slices.DeleteFunc(owned, func(line model.InventoryEntry) bool { return line.Hook })))
}

// refreshChildren compares the descendants, deepest first, where no daemon does.
func (a *App) refreshChildren(ctx context.Context) {
	for _, child := range slices.Backward(a.Children.All()) {
		if other := a.Roster.Get(child.Name); other != nil && !other.served.Load() && slices.Contains(a.Children.Ancestors(child.Name), a.name) {
			// A failure shows in the child's standing.
			_, _ = other.Compare(ctx, schedule.Now(model.Recent), false)
		}
	}
}
