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
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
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

// lineageOf returns what a definition gives its children.
func (p *preview) lineageOf(parent definition) api.Lineage {
	if parent.set != nil {
		return parent.set.Lineage
	}
	return parent.app.Lineage(p.objects.Projects[parent.app.Project])
}

// visitor is given what a definition makes, or why it makes nothing.
type visitor func(d definition, objects []*manifest.Object, err error) error

// walk is one pass over what conf.d defines, what those make, and so on.
type walk struct {
	*preview
	// queue holds what is still to be expanded, and names what has been found so far.
	queue []queued
	names []string
	// putOff counts the definitions that have gone back into the queue since the last success.
	putOff int
	// sources holds the Flux sources that have been rendered so far.
	sources flux.Catalog
}

// queued is a definition. That of a Flux child is made anew for each try, as more sources become known.
type queued struct {
	definition
	object []byte
	from   api.Lineage
}

// walkChildren expands every definition, until visit returns an error. It returns the names so far.
//
// A Flux application may need a source or a ConfigMap that another renders, in any order. So one that fails, or whose
// dependency is still to come, is put off for as long as others succeed.
func (p *preview) walkChildren(ctx context.Context, visit visitor) (names []string, err error) {
	w := &walk{preview: p, sources: p.objects.Flux}
	for _, app := range p.objects.Apps {
		w.add(queued{definition: definition{app: app}})
	}
	for _, set := range p.objects.Sets {
		w.add(queued{definition: definition{set: set}})
	}

	for len(w.queue) > 0 && err == nil {
		if len(w.names) > generate.MaxChildren {
			const format = "the configuration makes over %d applications; look for a loop"
			return w.names, fmt.Errorf(format, generate.MaxChildren)
		}
		err = w.step(ctx, visit)
	}
	return w.names, err
}

// step expands the first definition in the queue, or puts it off.
func (w *walk) step(ctx context.Context, visit visitor) error {
	next := w.queue[0]
	w.queue = w.queue[1:]
	if next.object != nil {
		next.app = w.objects.Child(next.object, next.from, w.sources)
	}
	mayWait := next.app != nil && next.app.Flux != nil && w.putOff < len(w.queue)
	if mayWait && slices.ContainsFunc(next.app.DependsOn, w.isQueued) {
		w.queue, w.putOff = append(w.queue, next), w.putOff+1
		return nil
	}

	progress.Report(ctx, "rendering %s", next.name())
	objects, err := w.expandAndParse(ctx, next.definition)
	switch {
	case err == nil:
		w.putOff = 0
	case mayWait:
		w.queue, w.putOff = append(w.queue, next), w.putOff+1
		return context.Cause(ctx)
	}
	return cmp.Or(context.Cause(ctx), visit(next.definition, objects, err))
}

func (w *walk) isQueued(dependency api.Dependency) bool {
	return slices.ContainsFunc(w.queue, func(q queued) bool { return q.name() == dependency.Name })
}

func (w *walk) add(q queued) {
	if !slices.Contains(w.names, q.name()) {
		w.queue, w.names = append(w.queue, q), append(w.names, q.name())
	}
}

// expandAndParse returns a definition's objects, and takes note of those that other definitions come from or need.
func (w *walk) expandAndParse(ctx context.Context, d definition) (objects []*manifest.Object, err error) {
	output, err := w.expand(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, data := range output.objects {
		o, err := desired.Parse(data)
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
		if d.set != nil || !slices.Contains(w.settings.Passthrough, o.GetKind()) {
			w.note(d, o, data)
		}
	}
	if d.set != nil && len(output.conditions) > 0 {
		return objects, errors.New(output.conditions[0].Message)
	}
	return objects, nil
}

func (w *walk) note(parent definition, o *manifest.Object, data []byte) {
	from, gvk := w.lineageOf(parent), o.GroupVersionKind()
	switch key := (model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind}); {
	case key.IsApplication():
		if app := w.objects.Child(data, from, w.sources); app != nil {
			w.add(queued{definition: definition{app: app}, object: data, from: from})
		}
	case key.IsChildKind() && key.Group == model.FluxGroup:
		w.sources = w.sources.With(data, from)
	case key.IsChildKind():
		if set := argocd.ChildSet(data, from); set != nil {
			w.add(queued{definition: definition{set: set}})
		}
	// The maker of a bundle has only stand-ins for the values of encrypted Secrets.
	case key.Group == "" && (key.Kind == "ConfigMap" || key.Kind == "Secret" && !w.pipeline.Packing):
		key.Namespace, key.Name = cmp.Or(o.GetNamespace(), parent.app.Namespace, "default"), o.GetName()
		w.pipeline.Rendered[key] = secrets.DataOf(o)
	}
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

	all := map[string]definition{}
	names, err := p.walkChildren(ctx, func(d definition, _ []*manifest.Object, _ error) error {
		all[d.name()] = d
		if d.name() != name && d.name() != api.SetPrefix+api.SetName(name) {
			return nil
		}
		found = d
		return errFound
	})
	if errors.Is(err, errFound) {
		return found, nil
	}
	fullName, ambiguous := model.FullName(name, names)
	if found, exists := all[fullName]; exists || ambiguous != nil {
		return found, ambiguous
	}
	return found, cmp.Or(err, errors.Join(p.objects.Problems.Err(), config.NoSuchApp(configDir, name, names)))
}
