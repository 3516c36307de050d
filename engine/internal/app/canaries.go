package app

import (
	"net/url"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// isFlaggers picks the kinds that reckon runs itself unless passthrough lists Canary.
func isFlaggers(key model.ResourceKey) bool {
	return key.Group == api.CanaryGroup && (key.Kind == "Canary" || key.Kind == "MetricTemplate")
}

// Flagger returns the key of a child that is a Canary or a MetricTemplate, and its target.
func (c Child) Flagger() (key model.ResourceKey, target string, ok bool) {
	if parts := strings.Split(c.Name, "/"); len(parts) == 4 {
		target, _ = url.PathUnescape(parts[1])
		return model.ResourceKey{Group: api.CanaryGroup, Kind: parts[0], Namespace: parts[2], Name: parts[3]}, target, true
	}
	return key, "", false
}

type heldObject struct {
	target string
	key    model.ResourceKey
}

// held returns the fields of an object that a canary writes, and that object's canary.
func (c *Children) held(target string, key model.ResourceKey) (pointers []string, canary string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds == nil {
		c.holds = map[heldObject]hold{}
		for _, child := range c.all {
			if own, in, ok := child.Flagger(); ok && own.Kind == "Canary" {
				// A mistyped name must not let a sync wake a version that has failed.
				for _, definition := range [][]byte{child.Object, child.Proven} {
					for key, pointers := range flagger.ReadCanary(definition, own.Namespace).Holds() {
						c.holds[heldObject{in, key}] = hold{pointers, child.Name}
					}
				}
			}
		}
	}
	h := c.holds[heldObject{target, key}]
	return h.pointers, h.canary
}

// Succeeded reports whether another Canary, which is to stay, has the same workload as the named one.
func (c *Children) Succeeded(name string, workload model.ResourceKey) bool {
	_, target, _ := Child{Name: name}.Flagger()
	return slices.ContainsFunc(c.All(), func(other Child) bool {
		key, in, ok := other.Flagger()
		if !ok || key.Kind != "Canary" || in != target || other.Name == name || other.Leaving != nil {
			return false
		}
		canary := flagger.ReadCanary(other.Object, key.Namespace)
		return canary.Target() == workload && canary.Problems.Err() == nil
	})
}

// InWave reports whether a sync is between the first and the last write of a wave.
func (a *App) InWave() bool { return a.inWave.Load() }

type hold struct {
	pointers []string
	canary   string
}

// canariesOf lists the canaries that an application renders, or whose targets it does.
func (a *App) canariesOf(s *survey) (ids []string) {
	for _, it := range slices.Concat(s.wanted, s.extras) {
		if _, canary := a.Children.held(a.Target.Name(), it.key); canary != "" {
			ids = append(ids, canary)
		} else if it.key.Kind == "Canary" && inside(it.ref()) {
			ids = append(ids, ChildID(it.key, a.Target.Name()))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// OnSync has a canary told when a sync may have written its target. nil ends that.
func (r *Roster) OnSync(id string, stir func(newRevision bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stirs[id] = stir; stir == nil {
		delete(r.stirs, id)
		delete(r.standings, id)
	}
}

func (w *applier) stirCanaries() {
	for _, id := range w.canariesOf(w.op.survey) {
		w.Roster.mu.RLock()
		stir := w.Roster.stirs[id]
		w.Roster.mu.RUnlock()
		if stir != nil {
			stir(w.op.Trigger != model.SelfHeal)
		}
	}
}

// canaryHolds says whether the application's canaries keep new revisions back, or heals.
func (p *pass) canaryHolds() (revisions, heals bool) {
	for _, id := range p.canariesOf(p.head) {
		if s := p.Roster.Standing(id); s != nil {
			revisions, heals = revisions || s.HoldsRevisions, heals || s.HoldsHeals
		}
	}
	return revisions, heals
}

// TakenRevision is the commit that was last taken up.
func (a *App) TakenRevision() string { return a.shown.Load().AppliedRevision.Commit.SHA }

// Suspended reports whether an operator has stopped the application's automation.
func (a *App) Suspended() bool { return a.shown.Load().Suspension.Since != 0 }
