package node

import (
	"context"
	"errors"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// definitions is all that the node runs: what conf.d defines, then the children.
type definitions struct {
	apps     []*app.Config
	sets     []*appset.Config
	canaries []*canary.Config
}

func (n *Node) definitions(ctx context.Context, objects *config.Objects, settings api.Settings) (all definitions, err error) {
	// lineages holds what each gives its children, or nil if it has a mistake.
	lineages, own := map[string]*api.Lineage{}, []string{}
	addApp := func(definition *api.App) *app.Config {
		c := &app.Config{App: definition, Settings: settings, Project: objects.Projects[definition.Project], Custom: objects.Custom}
		if all.apps, lineages[c.Name] = append(all.apps, c), nil; c.Problems.Err() == nil {
			lineages[c.Name] = new(c.Lineage())
		}
		return c
	}
	addSet := func(definition *argocd.ApplicationSet) *appset.Config {
		c := appset.NewConfig(definition, settings, objects)
		if all.sets, lineages[c.ID()] = append(all.sets, c), nil; c.Problems.Err() == nil && c.Parent != "" {
			lineages[c.ID()] = &c.Lineage
		}
		return c
	}
	for _, definition := range objects.Apps {
		addApp(definition)
	}
	for _, definition := range objects.Sets {
		own = append(own, addSet(definition).ID())
	}
	n.shared.Roster.SetOwn(own)
	var flaggers []app.Child
	for _, child := range n.shared.Children.All() {
		if _, _, is := child.Flagger(); is {
			flaggers = append(flaggers, child)
			continue
		}
		inherited, hasParent := lineages[child.Lineage.Parent]
		if inherited != nil {
			child.Lineage = *inherited
		}
		_, taken := lineages[child.Name]
		switch origin := n.shared.Key.Hash(child.Object); {
		case taken:
			// conf.d has taken the name over, and with it the objects.
			err = errors.Join(err, n.shared.Children.Remove(child.Name))
		case !hasParent && strings.HasPrefix(child.Lineage.Parent, api.SetPrefix) && !child.Orphan && child.Leaving == nil:
			// Its set has left conf.d, and so neither is managed.
		case child.IsSet():
			if definition := argocd.ChildSet(child.Object, child.Lineage); definition != nil {
				c := addSet(definition)
				c.Origin, c.Leaving = origin, child.Leaving
			}
		default:
			if definition, _ := argocd.Child(child.Object, child.Lineage, objects.Projects, objects.Targets); definition != nil {
				c := addApp(definition)
				if c.Origin, c.Leaving, c.Staged = origin, child.Leaving, child.Staged; c.Staged && !c.Sync.Automated {
					// The rollout syncs it all the same.
					c.Sync.Automated, c.Sync.AllowEmpty = true, false
				}
			}
		}
	}
	if err := errors.Join(err, n.place(ctx, all.apps, objects.Targets)); err != nil {
		return all, err
	}
	for _, c := range all.apps {
		if c.Leaving != nil && c.Target == nil {
			// Its target has been removed, and that cleans nothing in the cluster.
			err = errors.Join(err, n.shared.Children.Forget(c.Name))
			n.shared.Roster.Wake(c.Parent)
		}
	}
	for _, child := range flaggers {
		if c := n.canaryConfig(child, all, objects.Targets, settings); c != nil {
			all.canaries = append(all.canaries, c)
		}
	}
	return all, err
}
