package node

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store/model"
)

// runningCanary has no stop until it has been started.
type runningCanary struct {
	*canary.Canary
	stop func()
}

// canaryConfig returns nil for a child that is not to be run.
func (n *Node) canaryConfig(child app.Child, all definitions, targets api.Targets, settings api.Settings) *canary.Config {
	key, target, _ := child.Flagger()
	owner := slices.IndexFunc(all.apps, func(c *app.Config) bool { return c.Name == child.Lineage.Parent })
	// With passthrough, Flagger is to take it over as it stands.
	if key.Kind != "Canary" || targets.Get(target) == nil || owner < 0 && child.Leaving == nil || slices.Contains(settings.Passthrough, "Canary") {
		return nil
	}
	c := &canary.Config{
		Canary: flagger.ReadCanary(child.Object, key.Namespace), ID: child.Name, App: child.Lineage.Parent, Origin: n.shared.Key.Hash(child.Object),
		Target: n.shared.Fleet.Get(target).Target, Settings: settings, Leaving: child.Leaving != nil,
	}
	if owner >= 0 {
		c.Project = all.apps[owner].Project.In(targets.Get(target))
	}
	return c
}

// enrolCanaries makes the canaries match the configuration. They tick under a daemon, or for the length of an errand.
func (n *Node) enrolCanaries(ctx context.Context, configs []*canary.Config) error {
	var keys []model.CanaryKey
	for _, config := range configs {
		for _, other := range configs {
			// Of two new ones the first goes ahead.
			if other != config && other.Target == config.Target && other.Canary.Target() == config.Canary.Target() && (other.ID < config.ID || n.canaries[other.ID] != nil && n.canaries[other.ID].Config().Rival == "") {
				config.Rival, config.Succeeds = other.Name, other.Leaving
			}
		}
		keys = append(keys, config.Key())
	}
	changed := n.canaries == nil
	if changed {
		n.canaries = map[string]*runningCanary{}
	}
	for id, c := range n.canaries {
		if !slices.ContainsFunc(configs, func(config *canary.Config) bool { return config.ID == id }) {
			c.halt()
			delete(n.canaries, id)
			changed = true
		}
	}
	for _, config := range configs {
		if c := n.canaries[config.ID]; c == nil {
			made, err := canary.New(ctx, n.shared, statedir.Dir(n.options.StateDir).Private("canaries"), config)
			if err != nil {
				return err
			}
			n.canaries[config.ID], changed = &runningCanary{Canary: made}, true
		} else if !reflect.DeepEqual(c.Config(), config) {
			c.Configure(config)
		}
	}
	if n.startCanaries(); !changed {
		return nil
	}
	return n.shared.Store.SetManagedCanaries(keys)
}

// startCanaries starts those that wait for it, if anything is to run. reloading must be held.
func (n *Node) startCanaries() {
	for _, c := range n.canaries {
		if c.stop == nil && (n.daemon != nil || n.errand != nil) {
			c.stop = runUntilStopped(n.life, c.Run)
		}
	}
}

func (c *runningCanary) halt() {
	if c.stop != nil {
		c.stop()
	}
	c.Close()
}

// canariesSettled reports whether an errand may end as far as they go. reloading must be held.
func (n *Node) canariesSettled() bool {
	for _, c := range n.canaries {
		if !c.Settled() {
			return false
		}
	}
	return true
}

// Canary carries out an operator's command.
func (n *Node) Canary(ctx context.Context, r control.Canary) (model.Canary, error) {
	defer n.backUpSoon()
	if err := n.Reload(ctx); err != nil {
		return model.Canary{}, err
	}
	n.reloading.Lock()
	running := map[model.CanaryKey]*canary.Canary{}
	for _, c := range n.canaries {
		running[c.Config().Key()] = c.Canary
	}
	n.reloading.Unlock()
	key, err := api.FindCanary(slices.Collect(maps.Keys(running)), r.CanaryKey)
	if command := machine.Command(r.Command); err == nil && command != machine.Promote && command != machine.Abort && command != machine.Retry {
		err = fmt.Errorf("%q is not a command; choose from promote, abort, retry", command)
	}
	if err != nil {
		return model.Canary{}, err
	}
	return running[key].Obey(ctx, machine.Command(r.Command))
}
