package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/engine/internal/world"
	"github.com/reckon-cd/reckon/store/model"
)

// preview renders without the state folder's lock, and writes only to a scratch folder.
type preview struct {
	objects  *spec.Objects
	settings spec.Settings
	sources  *source.Sources
	renderer *render.Renderer
	target   *cluster.Target
	// blind is why a chart got Helm's defaults in place of the cluster's capabilities.
	blind error
}

// anyCluster binds a target to whichever cluster it finds, since a preview only reads.
type anyCluster struct{}

func (anyCluster) ClusterUID(context.Context, string) (string, error) { return "", nil }
func (anyCluster) SetClusterUID(string, string) error                 { return nil }

func withPreview(options Options, use func(*preview) error) error {
	settings, problems := spec.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reckon-render-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	p := &preview{
		objects: spec.Load(options.ConfigDir, nil), settings: settings, sources: source.New(scratch, source.DefaultDeadlines),
		renderer: render.New(options.Version, render.DefaultLimits), target: cluster.NewTarget(spec.DefaultTarget, "", anyCluster{}),
	}
	defer p.sources.Close()
	defer p.renderer.Close()
	defer p.target.Close()
	p.sources.Configure(p.objects.Credentials, settings.Offline)
	p.sources.Borrow(StateDir(options.StateDir).Private(""))
	p.target.SetKubeconfig(cmp.Or(options.Kubeconfig, settings.Kubeconfig))
	return use(p)
}

func (p *preview) capabilities(ctx context.Context) (c model.Capabilities, _ error) {
	conn, err := p.target.Connect(ctx, schedule.Since{})
	if err == nil {
		c, err = conn.Capabilities(ctx, time.Time{})
	}
	p.blind = err
	return c, nil
}

func (p *preview) render(ctx context.Context, app *spec.Application) (output render.Output, err error) {
	if err := app.Problems.Err(); err != nil {
		return output, err
	}
	reach := world.Reach{Sources: p.sources, App: app, Settings: p.settings, Cluster: p.capabilities}
	revisions, err := reach.Resolve(ctx)
	if err != nil {
		return output, err
	}
	err = reach.With(ctx, revisions, func(w *world.World) (err error) {
		output, _, err = p.renderer.Render(ctx, w, render.NewJob(app, p.settings.Passthrough, p.objects.Custom))
		return err
	})
	return output, err
}

// children returns the Applications among a parent's objects.
func (p *preview) children(parent *spec.Application, output render.Output) (children []*spec.Application) {
	for _, data := range output.Objects {
		var o manifest.Object
		if o.UnmarshalJSON(data) != nil || o.GroupVersionKind().GroupKind().String() != "Application.argoproj.io" || slices.Contains(p.settings.Passthrough, "Application") {
			continue
		}
		if child, _ := spec.Child(data, parent.Lineage(p.objects.Projects[parent.Spec.ProjectName()]), p.objects.Projects); child != nil {
			children = append(children, child)
		}
	}
	return children
}

// find looks for an application in conf.d, and then among those that they render.
func (p *preview) find(ctx context.Context, configDir, name string) (*spec.Application, error) {
	const most = 2000
	apps, names := slices.Clone(p.objects.Apps), p.objects.Names()
	for i := 0; i < len(apps) && i < most && !slices.Contains(names, name); i++ {
		// One that does not render may only hide the name.
		output, _ := p.render(ctx, apps[i])
		for _, child := range p.children(apps[i], output) {
			if !slices.Contains(names, child.Name()) {
				apps, names = append(apps, child), append(names, child.Name())
			}
		}
	}
	if i := slices.Index(names, name); i >= 0 {
		return apps[i], nil
	}
	return nil, errors.Join(p.objects.Problems.Err(), spec.NoSuchApp(configDir, name, names))
}

// Render returns an application's objects at its latest revision, with secret
// values masked. It needs neither the state folder nor a cluster.
func Render(ctx context.Context, options Options, name string) (objects []json.RawMessage, conditions []model.Condition, err error) {
	err = withPreview(options, func(p *preview) error {
		app, err := p.find(ctx, options.ConfigDir, name)
		if err != nil {
			return err
		}
		output, err := p.render(ctx, app)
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
