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
	"github.com/reckon-cd/reckon/engine/internal/progress"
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
	scratch  string
	objects  *spec.Objects
	settings spec.Settings
	sources  *source.Sources
	renderer *render.Renderer
	target   *cluster.Target
	asNode   bool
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
	settings, problems := spec.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return err
	}
	settings.Offline = settings.Offline && asNode
	return withSettings(options, settings, asNode, use)
}

func withSettings(options Options, settings spec.Settings, asNode bool, use func(*preview) error) error {
	scratch, err := os.MkdirTemp("", "reckon-render-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	p := &preview{
		scratch: scratch, objects: spec.Load(options.ConfigDir, nil), settings: settings, sources: source.New(scratch, source.DefaultDeadlines),
		renderer: render.New(options.Version, render.DefaultLimits), target: cluster.NewTarget(spec.DefaultTarget, "", anyCluster{}),
	}
	defer p.sources.Close()
	defer p.renderer.Close()
	defer p.target.Close()
	p.sources.Configure(p.objects.Credentials, settings)
	p.target.SetKubeconfig(cmp.Or(options.Kubeconfig, settings.Kubeconfig))
	if p.asNode = asNode; asNode {
		p.sources.Borrow(StateDir(options.StateDir).Private(""))
	}
	return use(p)
}

func (p *preview) capabilities(ctx context.Context) (c model.Capabilities, _ error) {
	if !p.asNode {
		return c, nil
	}
	conn, err := p.target.Connect(ctx, schedule.Since{})
	if err == nil {
		c, err = conn.Capabilities(ctx, time.Time{})
	}
	p.blind = err
	return c, nil
}

func (p *preview) reach(app *spec.Application) world.Reach {
	return world.Reach{Sources: p.sources, App: app, Settings: p.settings, Cluster: p.capabilities}
}

func (p *preview) render(ctx context.Context, app *spec.Application) (output render.Output, err error) {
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
		return err
	})
	return output, err
}

// each renders the applications of conf.d, then those that they render, and so on,
// until visit returns an error. It returns their names so far.
func (p *preview) each(ctx context.Context, visit func(*spec.Application, []*manifest.Object, error) error) (names []string, err error) {
	const most = 2000
	apps, names := slices.Clone(p.objects.Apps), p.objects.Names()
	for i := 0; i < len(apps) && err == nil; i++ {
		app := apps[i]
		progress.Report(ctx, "rendering %s", app.Name())
		output, renderErr := p.render(ctx, app)
		var objects []*manifest.Object
		for _, data := range output.Objects {
			o := &manifest.Object{}
			if objects = append(objects, o); o.UnmarshalJSON(data) != nil || slices.Contains(p.settings.Passthrough, "Application") ||
				o.GroupVersionKind().GroupKind().String() != "Application.argoproj.io" || slices.Contains(names, o.GetName()) {
				continue
			}
			if child, _ := spec.Child(data, app.Lineage(p.objects.Projects[app.Spec.ProjectName()]), p.objects.Projects); child != nil && len(apps) < most {
				apps, names = append(apps, child), append(names, child.Name())
			}
		}
		err = cmp.Or(context.Cause(ctx), visit(app, objects, renderErr))
	}
	return names, err
}

var errFound = errors.New("found")

// find looks for an application in conf.d, and then among those that they render.
func (p *preview) find(ctx context.Context, configDir, name string) (found *spec.Application, err error) {
	if found = p.objects.App(name); found != nil {
		return found, nil
	}
	names, _ := p.each(ctx, func(app *spec.Application, _ []*manifest.Object, _ error) error {
		if found = app; app.Name() == name {
			return errFound
		}
		return nil
	})
	if !slices.Contains(names, name) {
		return nil, errors.Join(p.objects.Problems.Err(), spec.NoSuchApp(configDir, name, names))
	}
	return found, context.Cause(ctx)
}

// Render returns an application's objects at its latest revision, with secret
// values masked. It needs neither the state folder nor a cluster.
func Render(ctx context.Context, options Options, name string) (objects []json.RawMessage, conditions []model.Condition, err error) {
	err = withPreview(options, true, func(p *preview) error {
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
