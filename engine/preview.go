package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/world"
	"github.com/reckon-cd/reckon/store/model"
)

// preview renders without the state folder's lock, and writes only to a scratch folder.
type preview struct {
	scratch  string
	objects  *config.Objects
	settings api.Settings
	sources  *source.Sources
	renderer *render.Renderer
	// targets is by ID, and target is the default one.
	targets map[string]*cluster.Target
	target  *cluster.Target
	plugins *plugin.Host
	secrets *resolve.Resolver
	asNode  bool
	// blind is why a chart got Helm's defaults in place of the cluster's capabilities.
	blind error
}

// anyCluster binds a target to whichever cluster it finds, since a preview only reads.
type anyCluster struct{}

func (anyCluster) ClusterUID(context.Context, string) (string, error) { return "", nil }
func (anyCluster) SetClusterUID(string, string) error                 { return nil }

// withPreview calls use with a preview. With asNode set it sees what this node does:
// its cluster, its imports and its offline setting. Else it is making a bundle for one.
func withPreview(options Options, asNode bool, use func(*preview) error) error {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return err
	}
	settings.Offline = settings.Offline && asNode
	return withSettings(options, settings, asNode, use)
}

func withSettings(options Options, settings api.Settings, asNode bool, use func(*preview) error) error {
	scratch, err := os.MkdirTemp("", "reckon-render-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	p := &preview{
		scratch: scratch, objects: config.Load(options.ConfigDir, nil), settings: settings, sources: source.New(scratch, source.DefaultDeadlines),
		renderer: render.New(options.Version, render.DefaultLimits), targets: map[string]*cluster.Target{},
	}
	for _, t := range p.objects.Targets {
		p.targets[t.ID] = cluster.NewTarget(t.ID, "", anyCluster{})
		p.targets[t.ID].SetKubeconfig(t.Credentials(cmp.Or(options.Kubeconfig, settings.Kubeconfig)))
		defer p.targets[t.ID].Close()
	}
	p.target = p.targets[api.DefaultTarget]
	p.settings, p.plugins, p.secrets = config.Complete(settings, p.objects), plugin.NewHost(scratch), resolve.New(p.target)
	defer p.secrets.Close()
	defer p.sources.Close()
	defer p.renderer.Close()
	p.sources.Configure(p.objects.Credentials, settings)
	if p.asNode = asNode; asNode {
		p.sources.Borrow(StateDir(options.StateDir).Private(""))
	}
	return use(p)
}

// targetOf is an application's target, or the first on which it could be placed.
func (p *preview) targetOf(app *api.App) *cluster.Target {
	for _, t := range p.objects.Targets {
		if t.ID == app.Target || app.Placement != nil && t.Fits(*app.Placement) {
			return p.targets[t.ID]
		}
	}
	return p.target
}

func (p *preview) capabilities(ctx context.Context, target *cluster.Target) (c model.Capabilities, _ error) {
	if !p.asNode {
		return c, nil
	}
	conn, err := target.Connect(ctx, schedule.Since{})
	if err == nil {
		c, err = conn.Capabilities(ctx, time.Time{})
	}
	p.blind = err
	return c, nil
}

func (p *preview) reach(app *api.App) world.Reach {
	capabilities := func(ctx context.Context) (model.Capabilities, error) { return p.capabilities(ctx, p.targetOf(app)) }
	return world.Reach{Sources: p.sources, App: app, Settings: p.settings, Cluster: capabilities, Plugins: p.plugins, Packing: !p.asNode}
}

func (p *preview) render(ctx context.Context, app *api.App) (output render.Output, err error) {
	if err := app.Problems.Err(); err != nil {
		return output, err
	}
	reach := p.reach(app)
	revisions, err := reach.Resolve(ctx)
	if err != nil {
		return output, err
	}
	err = reach.With(ctx, revisions, func(w *world.World) (err error) {
		output, _, err = p.renderer.Render(ctx, w, render.NewJob(app, p.settings.Passthrough, p.objects.Custom))
		if err == nil && p.asNode {
			output.Objects, err = w.ResolveSecrets(p.secrets, p.objects.Projects[app.Project], output.Objects, output.Pending)
		}
		return err
	})
	return output, err
}

// Render returns an application's objects at its latest revision, or a set's
// applications, with secret values masked. It needs neither the state folder nor a cluster.
func Render(ctx context.Context, options Options, name string) (objects []json.RawMessage, conditions []model.Condition, err error) {
	err = withPreview(options, true, func(p *preview) error {
		found, err := p.find(ctx, options.ConfigDir, name)
		if err != nil {
			return err
		}
		output, err := p.expand(ctx, found)
		if err != nil {
			return err
		}
		if conditions = output.Conditions; p.blind != nil {
			conditions = append(conditions, model.Condition{Type: model.RenderWarning, Message: "Helm's default capabilities stand in for the cluster's: " + p.blind.Error()})
		}
		objects, err = mask(output.Objects)
		return err
	})
	return objects, conditions, err
}

func mask(objects [][]byte) ([]json.RawMessage, error) {
	masked := make([]json.RawMessage, len(objects))
	for i, data := range objects {
		var o manifest.Object
		err := kjson.Unmarshal(data, &o.Object)
		if err == nil {
			secrets.MaskObject(&o, func(string) string { return secrets.Hidden })
			masked[i], err = json.Marshal(o.Object)
		}
		if err != nil {
			return nil, err
		}
	}
	return masked, nil
}
