package manager

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
)

// definitions is all that the node is to run: what conf.d defines, then the children.
type definitions struct {
	objects  *config.Objects
	settings api.Settings

	apps     []*api.AppConfig
	sets     []*appset.Config
	canaries []*canary.Config
	// lineages holds what each application and set gives its children. It is nil where the stored one is to stand.
	lineages map[string]*api.Lineage
	// sources are those that Flux children may refer to.
	sources flux.Catalog
}

func newDefinitions(objects *config.Objects, settings api.Settings) *definitions {
	return &definitions{objects: objects, settings: settings, lineages: map[string]*api.Lineage{}}
}

func (m *Manager) define(ctx context.Context, objects *config.Objects, settings api.Settings) (*definitions, error) {
	d := newDefinitions(objects, settings)
	for _, app := range objects.Apps {
		d.addApp(app)
	}
	for _, set := range objects.Sets {
		d.addSet(set)
	}

	var err error
	stored := m.children.Store.All()
	d.sources = storedSources(objects, stored)
	for _, child := range stored {
		if _, taken := d.lineages[child.ID]; taken {
			// conf.d has taken the name over, and with it the objects.
			err = errors.Join(err, m.children.Store.Delete(child.ID))
		} else {
			d.addChild(child, m.children.Store.Digest(child))
		}
	}
	d.refuseCycles()
	if err := errors.Join(err, m.targets.Place(ctx, d.apps, objects.Targets)); err != nil {
		return nil, err
	}

	for _, app := range d.apps {
		if app.Removal != nil && app.Target == "" {
			// Its target has been removed, and that cleans nothing in the cluster.
			err = errors.Join(err, m.children.Store.EndRemoval(app.App.Name))
		}
	}
	for _, child := range stored {
		if c := m.canaryConfig(d, child); c != nil {
			d.canaries = append(d.canaries, c)
		}
	}
	return d, err
}

// storedSources returns the Flux sources of conf.d, followed by those among some children.
func storedSources(objects *config.Objects, stored []children.Child) flux.Catalog {
	sources := objects.Flux
	for _, child := range stored {
		if child.IsSource() {
			sources = sources.With(child.Object, child.Lineage)
		}
	}
	return sources
}

// refuseCycles gives an error to each application that depends on itself.
func (d *definitions) refuseCycles() {
	apps := make([]*api.App, len(d.apps))
	for i, c := range d.apps {
		apps[i] = c.App
	}
	cycles := api.DependencyCycles(apps)
	for _, c := range d.apps {
		if problem, inCycle := cycles[c.App.Name]; inCycle && !slices.Contains(c.App.Problems, problem) {
			// Those of conf.d are shared with the next reload.
			refused := *c.App
			refused.Problems = append(slices.Clone(refused.Problems), problem)
			c.App = &refused
		}
	}
}

func (d *definitions) addApp(app *api.App) *api.AppConfig {
	c := &api.AppConfig{
		App: app, Settings: d.settings, Project: d.objects.Projects[app.Project], Custom: d.objects.Custom,
	}
	d.apps = append(d.apps, c)
	d.lineages[app.Name] = nil
	if app.Problems.Err() == nil {
		d.lineages[app.Name] = new(c.Lineage())
	}
	return c
}

func (d *definitions) addSet(set *argocd.ApplicationSet) *appset.Config {
	c := appset.NewConfig(set, d.settings, d.objects)
	d.sets = append(d.sets, c)
	d.lineages[c.ID()] = nil
	if c.Problems.Err() == nil && c.Parent != "" {
		d.lineages[c.ID()] = &c.Lineage
	}
	return c
}

// addChild adds an application or an ApplicationSet, after its parent. It skips any other kind.
func (d *definitions) addChild(child children.Child, digest string) {
	inherited, hasParent := d.lineages[child.Lineage.Parent]
	if inherited != nil {
		child.Lineage = *inherited
	}
	_, _, isFlaggers := child.CanaryKey()

	switch {
	case isFlaggers, child.IsSource():
	case !hasParent && child.OfSet() && !child.Orphan && child.Removal == nil:
		// Its set has left conf.d, and so neither is managed.
	default:
		d.addDefinition(child, digest)
	}
}

func (d *definitions) addDefinition(child children.Child, digest string) {
	if child.IsSet() {
		if set := argocd.ChildSet(child.Object, child.Lineage); set != nil {
			c := d.addSet(set)
			c.Digest, c.Removal = digest, child.Removal
		}
		return
	}

	app := d.objects.Child(child.Object, child.Lineage, d.sources)
	if app == nil {
		return
	}
	if child.Staged && !app.Sync.Automated {
		// The rollout syncs it all the same.
		app.Sync.Automated, app.Sync.AllowEmpty = true, false
	}
	c := d.addApp(app)
	c.Digest, c.Removal, c.Staged = digest, child.Removal, child.Staged
}

// canaryConfig returns nil for a child that is no Canary, or is not to be run.
func (m *Manager) canaryConfig(d *definitions, child children.Child) *canary.Config {
	key, targetName, _ := child.CanaryKey()
	target := d.objects.Targets.Get(targetName)
	owner := slices.IndexFunc(d.apps, func(c *api.AppConfig) bool { return c.App.Name == child.Lineage.Parent })
	// With passthrough, Flagger is to take it over as it stands.
	leftToFlagger := slices.Contains(d.settings.Passthrough, "Canary")
	if key.Kind != "Canary" || target == nil || owner < 0 && child.Removal == nil || leftToFlagger {
		return nil
	}

	c := &canary.Config{
		Canary: flagger.ReadCanary(child.Object, key.Namespace),
		ID:     child.ID, App: child.Lineage.Parent, Digest: m.children.Store.Digest(child),
		Target: m.targets.Cluster(targetName), Settings: d.settings, Removed: child.Removal != nil,
	}
	if owner >= 0 {
		c.Project = d.apps[owner].Project.In(target)
	}
	return c
}

// preview is the claims.Previewer. It makes a claimant of a child that does not exist yet, and starts nothing.
func (m *Manager) preview(id string, definition []byte, from api.Lineage) *claims.Claimant {
	now := m.current.Load()
	child := children.Child{ID: id, Object: definition, Lineage: from}
	if child.IsSource() {
		return nil
	}
	d := newDefinitions(now.objects, now.settings)
	d.sources = storedSources(now.objects, m.children.Store.All())
	d.addDefinition(child, m.children.Store.Digest(child))

	switch {
	case len(d.sets) > 0:
		generator := appset.NewGenerator(m.pipeline, m.targets.Home())
		set := appset.Claims{Config: d.sets[0], Generator: generator, Children: m.children.Store, Preview: m.preview}
		return set.Claimant()
	case len(d.apps) == 0:
		return nil
	}

	c := d.apps[0]
	app := claims.App{Config: c, Preview: m.preview}
	target := m.targets.Cluster(c.App.Target)
	if target == nil {
		// It has yet to be placed, and so could run anywhere.
		app.Loader = m.pipeline.NewPreviewLoader(m.targets.Home())
		return app.Claimant(nil)
	}
	app.Loader = m.pipeline.NewPreviewLoader(target)
	return app.Claimant(target)
}
