package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// viewpoint says which node a preview renders for.
type viewpoint int

const (
	// thisNode sees the node's cluster, its imports and its offline setting.
	thisNode viewpoint = iota
	// anotherNode is that of making a bundle, which needs none of those, nor plugins or secrets.
	anotherNode
)

// preview loads through the daemon's pipeline, but without the state folder's lock. It writes only to a scratch folder.
type preview struct {
	scratch  string
	objects  *config.Objects
	settings api.Settings
	pipeline *desired.Pipeline
	// targets is by ID.
	targets map[string]*cluster.Target
	// capabilitiesErr is why a chart got Helm's defaults in place of the cluster's capabilities.
	capabilitiesErr error
	// lookupErr is why a chart's lookups found nothing.
	lookupErr error
}

// anyCluster binds a target to whichever cluster it finds, since a preview only reads.
type anyCluster struct{}

func (anyCluster) ClusterUID(context.Context, string) (string, error) { return "", nil }
func (anyCluster) SetClusterUID(string, string) error                 { return nil }

func withPreview(options Options, view viewpoint, use func(*preview) error) error {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return err
	}
	settings.Offline = settings.Offline && view == thisNode
	return withSettings(options, settings, view, use)
}

func withSettings(options Options, settings api.Settings, view viewpoint, use func(*preview) error) error {
	key, err := secrets.NewKey()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reckon-render-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var dropped string
	if view == thisNode {
		dropped = droppedFile(options)
	}
	objects := (&config.Objects{DroppedFile: dropped}).ForSite(settings.Site).Reload(options.ConfigDir)
	p := &preview{
		scratch: scratch, objects: objects, settings: config.Complete(settings, objects),
		targets: map[string]*cluster.Target{},
	}
	for _, t := range objects.Targets {
		target := cluster.NewTarget(t.ID, "", anyCluster{})
		defer target.Close()
		target.SetKubeconfig(t.Credentials(cmp.Or(options.Kubeconfig, settings.Kubeconfig)))
		p.targets[t.ID] = target
	}

	sources := source.New(scratch, source.DefaultDeadlines)
	defer sources.Close()
	sources.Configure(objects.Credentials, settings)
	if view == thisNode {
		sources.ReadAlsoFrom(StateDir(options.StateDir).Private(""))
	} else {
		sources.UseDockerLogins()
	}
	p.pipeline = &desired.Pipeline{
		Git: inputs.Mirrors(sources), Sources: sources, Renderer: render.New(options.Version, render.DefaultLimits),
		Plugins: plugin.NewHost(scratch), Secrets: resolve.New(p.home()),
		Key: key, Log: slog.New(slog.DiscardHandler), Packing: view == anotherNode,
		Rendered: map[model.ResourceKey]api.Values{},
	}
	defer p.pipeline.Renderer.Close()
	defer p.pipeline.Secrets.Close()
	return use(p)
}

func (p *preview) home() *cluster.Target { return p.targets[api.DefaultTarget] }

// targetOf is an application's target, or the first on which it could be placed. It is nil if there is none.
func (p *preview) targetOf(app *api.App) *api.Target {
	for _, t := range p.objects.Targets {
		if t.ID == app.Target || app.Placement != nil && t.Fits(*app.Placement) {
			return t
		}
	}
	return nil
}

func (p *preview) clusterOf(app *api.App) *cluster.Target {
	if target := p.targetOf(app); target != nil {
		return p.targets[target.ID]
	}
	return p.home()
}

// optionalCluster lets a chart render with Helm's default capabilities, and with lookups that miss, where
// there is no cluster to ask.
type optionalCluster struct {
	*cluster.Target
	preview *preview
}

func (c optionalCluster) Capabilities(ctx context.Context, asked time.Time) (model.Capabilities, error) {
	if c.preview.pipeline.Packing {
		return model.Capabilities{}, nil
	}
	capabilities, err := c.Target.Capabilities(ctx, asked)
	if c.preview.capabilitiesErr = err; err != nil {
		return model.Capabilities{}, nil //nolint:nilerr // Render shows it as a warning.
	}
	return capabilities, nil
}

func (c optionalCluster) Lookup(
	ctx context.Context, query api.Lookup, project *api.Project, known api.Found, asked time.Time,
) (api.Found, error) {
	found, err := c.Target.Lookup(ctx, query, project, known, asked)
	if errors.Is(err, api.ErrNoAnswer) {
		c.preview.lookupErr = err
		return api.Found{}, nil
	}
	return found, err
}

// resolve returns what the targetRevision of one of an application's sources means now.
func (p *preview) resolve(ctx context.Context, app *api.App, src api.SourceRef) (string, error) {
	one := *app
	one.Sources = []api.SourceRef{src}
	revisions, err := p.loaderFor(app).Resolve(ctx, p.configOf(&one))
	if err != nil {
		return "", err
	}
	return revisions[0], nil
}

// rendered is what an application or a set makes, in JSON.
type rendered struct {
	objects    [][]byte
	conditions []model.Condition
}

func (p *preview) configOf(app *api.App) *api.AppConfig {
	config := &api.AppConfig{
		App: app, Settings: p.settings, Project: p.objects.Projects[app.Project], Custom: p.objects.Custom,
	}
	if target := p.targetOf(app); target != nil {
		config.Target, config.Project = target.ID, config.Project.In(target)
	}
	return config
}

func (p *preview) loaderFor(app *api.App) *desired.Loader {
	return p.pipeline.NewPreviewLoader(optionalCluster{Target: p.clusterOf(app), preview: p})
}

func (p *preview) render(ctx context.Context, app *api.App) (rendered, error) {
	// With no time in the request, all applications share one listing of refs.
	result := p.loaderFor(app).Load(ctx, p.configOf(app), schedule.Request{Level: model.Latest})
	if result.Err != nil {
		return rendered{}, result.Err
	}
	objects, err := result.Manifests.Reader().All()
	return rendered{objects: objects, conditions: result.Manifests.Conditions}, err
}
