package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// definition is an application or a set. One of the two is nil.
type definition struct {
	app *api.App
	set *argocd.ApplicationSet
}

func (d definition) name() string {
	if d.set != nil {
		return d.set.ID()
	}
	return d.app.Name
}

// expand renders an application, or generates a set. A child that cannot be used is an ErrorOccurred.
func (p *preview) expand(ctx context.Context, d definition) (output render.Output, err error) {
	if d.app != nil {
		return p.render(ctx, d.app)
	}
	config := appset.NewConfig(d.set, p.settings, p.objects)
	generation, err := appset.Tools{Sources: p.sources, Renderer: p.renderer, Target: p.target}.Generate(ctx, config, time.Time{})
	for _, w := range config.Check(generation.Children) {
		if data, _ := json.Marshal(w.Object.Object); w.Problem == "" {
			output.Objects = append(output.Objects, data)
		} else {
			output.Conditions = append(output.Conditions, model.Condition{Type: model.ErrorOccurred, Message: d.set.Name() + ": " + w.From + ": " + w.Problem})
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", d.set.Name(), err)
	}
	return output, err
}

// child returns what an object defines, if reckon would run it.
func (p *preview) child(parent definition, o *manifest.Object, data []byte) (d definition, ok bool) {
	var from api.Lineage
	if parent.set != nil {
		from = parent.set.Lineage
	} else if from = parent.app.Lineage(p.objects.Projects[parent.app.Project]); slices.Contains(p.settings.Passthrough, o.GetKind()) {
		return d, false
	}
	switch o.GroupVersionKind().GroupKind().String() {
	case "Application.argoproj.io":
		d.app, _ = argocd.Child(data, from, p.objects.Projects, p.objects.Targets)
	case "ApplicationSet.argoproj.io":
		d.set = argocd.ChildSet(data, from)
	}
	return d, d.app != nil || d.set != nil
}

// descend expands what conf.d defines, then what those make, and so on, until
// visit returns an error. It returns the names so far.
func (p *preview) descend(ctx context.Context, visit func(definition, []*manifest.Object, error) error) (names []string, err error) {
	var all []definition
	add := func(d definition) {
		if len(all) < generate.Most && !slices.Contains(names, d.name()) {
			all, names = append(all, d), append(names, d.name())
		}
	}
	for _, app := range p.objects.Apps {
		add(definition{app: app})
	}
	for _, set := range p.objects.Sets {
		add(definition{set: set})
	}
	for i := 0; i < len(all) && err == nil; i++ {
		progress.Report(ctx, "rendering %s", names[i])
		output, renderErr := p.expand(ctx, all[i])
		if all[i].set != nil && renderErr == nil && len(output.Conditions) > 0 {
			renderErr = errors.New(output.Conditions[0].Message)
		}
		var objects []*manifest.Object
		for _, data := range output.Objects {
			o := &manifest.Object{}
			if objects = append(objects, o); o.UnmarshalJSON(data) == nil {
				if child, ok := p.child(all[i], o, data); ok {
					add(child)
				}
			}
		}
		err = cmp.Or(context.Cause(ctx), visit(all[i], objects, renderErr))
	}
	return names, err
}

var errFound = errors.New("found")

// find looks for a name in conf.d, and then among what that makes.
func (p *preview) find(ctx context.Context, configDir, name string) (found definition, err error) {
	if found.app = p.objects.App(name); found.app != nil {
		return found, nil
	} else if found.set = p.objects.Set(name); found.set != nil {
		return found, nil
	}
	names, err := p.descend(ctx, func(d definition, _ []*manifest.Object, _ error) error {
		if found = d; d.name() == name || d.name() == api.SetPrefix+api.SetName(name) {
			return errFound
		}
		return nil
	})
	if !errors.Is(err, errFound) {
		return found, cmp.Or(err, errors.Join(p.objects.Problems.Err(), config.NoSuchApp(configDir, name, names)))
	}
	return found, nil
}
