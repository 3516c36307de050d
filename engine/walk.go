package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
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

// expand renders an application, or generates a set.
func (p *preview) expand(ctx context.Context, d definition) (rendered, error) {
	if d.app != nil {
		return p.render(ctx, d.app)
	}
	return p.generate(ctx, d.set)
}

// generate returns a set's children. One that cannot be used is a condition.
func (p *preview) generate(ctx context.Context, set *argocd.ApplicationSet) (output rendered, err error) {
	config := appset.NewConfig(set, p.settings, p.objects)
	generation := appset.NewGenerator(p.pipeline, p.home()).Generate(ctx, config, schedule.Request{Level: model.Latest})
	if generation.Err != nil {
		return output, fmt.Errorf("%s: %w", set.Name(), generation.Err)
	}
	for _, w := range generation.Wanted {
		if w.Problem != "" {
			message := set.Name() + ": " + w.From + ": " + w.Problem
			output.conditions = append(output.conditions, model.Condition{Type: model.ErrorOccurred, Message: message})
			continue
		}
		data, err := json.Marshal(w.Object.Object)
		if err != nil {
			return output, err
		}
		output.objects = append(output.objects, data)
	}
	return output, nil
}

// child returns what an object defines, if reckon would run it.
func (p *preview) child(parent definition, o *manifest.Object, data []byte) (d definition, ok bool) {
	var from api.Lineage
	switch {
	case parent.set != nil:
		from = parent.set.Lineage
	case slices.Contains(p.settings.Passthrough, o.GetKind()):
		return d, false
	default:
		from = parent.app.Lineage(p.objects.Projects[parent.app.Project])
	}

	switch o.GroupVersionKind().GroupKind().String() {
	case "Application.argoproj.io":
		// The application keeps its own problems.
		d.app, _ = argocd.Child(data, from, p.objects.Projects, p.objects.Targets)
	case "ApplicationSet.argoproj.io":
		d.set = argocd.ChildSet(data, from)
	}
	return d, d.app != nil || d.set != nil
}

// visitor is given what a definition makes, or why it makes nothing.
type visitor func(d definition, objects []*manifest.Object, err error) error

// walkChildren expands what conf.d defines, then what those make, and so on, until
// visit returns an error. It returns the names so far.
func (p *preview) walkChildren(ctx context.Context, visit visitor) (names []string, err error) {
	var all []definition
	add := func(d definition) {
		if !slices.Contains(names, d.name()) {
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
		if len(all) > generate.MaxChildren {
			const format = "the configuration makes over %d applications; look for a loop"
			return names, fmt.Errorf(format, generate.MaxChildren)
		}
		progress.Report(ctx, "rendering %s", names[i])
		objects, expandErr := p.expandAndParse(ctx, all[i], add)
		err = cmp.Or(context.Cause(ctx), visit(all[i], objects, expandErr))
	}
	return names, err
}

// expandAndParse returns a definition's objects, and gives addChild those that are definitions themselves.
func (p *preview) expandAndParse(
	ctx context.Context, d definition, addChild func(definition),
) (objects []*manifest.Object, err error) {
	output, err := p.expand(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, data := range output.objects {
		o, err := desired.Parse(data)
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
		if child, ok := p.child(d, o, data); ok {
			addChild(child)
		}
	}
	if d.set != nil && len(output.conditions) > 0 {
		return objects, errors.New(output.conditions[0].Message)
	}
	return objects, nil
}

var errFound = errors.New("found")

// find looks for a name in conf.d, and then among what that makes.
func (p *preview) find(ctx context.Context, configDir, name string) (found definition, err error) {
	if app := p.objects.App(name); app != nil {
		return definition{app: app}, nil
	}
	if set := p.objects.Set(name); set != nil {
		return definition{set: set}, nil
	}

	names, err := p.walkChildren(ctx, func(d definition, _ []*manifest.Object, _ error) error {
		if d.name() != name && d.name() != api.SetPrefix+api.SetName(name) {
			return nil
		}
		found = d
		return errFound
	})
	if errors.Is(err, errFound) {
		return found, nil
	}
	return found, cmp.Or(err, errors.Join(p.objects.Problems.Err(), config.NoSuchApp(configDir, name, names)))
}
