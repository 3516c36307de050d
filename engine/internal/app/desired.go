package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// desired is the index of a kept render. The objects themselves stay on disk.
type desired struct {
	id             string
	entries, hooks []entry
	conditions     []model.Condition
	// defines holds the kinds whose definition is in the render, and whether each is namespaced.
	defines map[schema.GroupKind]bool
}

type entry struct {
	// key has a namespace even if the kind turns out to have none.
	key     model.ResourceKey
	version string
	hash    string
	// position is the object's in the render.
	position int
	wave     int
	// hook is set for a hook, which has a generateName in place of a name if it is to get a new one each time.
	hook         *manifest.Hook
	generateName string
	defines      model.ResourceKey
	untracked    bool
}

func (e entry) kind() schema.GroupVersionKind { return kindOf(e.key, e.version) }

func kindOf(key model.ResourceKey, version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: key.Group, Version: version, Kind: key.Kind}
}

func parse(data []byte) (*manifest.Object, error) {
	o := &manifest.Object{}
	return o, kjson.Unmarshal(data, &o.Object)
}

func index(id string, kept render.Kept, key *secrets.Key) (*desired, error) {
	d := &desired{id: id, conditions: kept.Conditions, defines: map[schema.GroupKind]bool{}}
	for position, data := range kept.Objects {
		o, err := parse(data)
		if err != nil {
			return nil, err
		}
		gvk := o.GroupVersionKind()
		e := entry{
			key:     model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Namespace: cmp.Or(o.GetNamespace(), kept.Namespace), Name: o.GetName()},
			version: gvk.Version, hash: key.Hash(data), position: position,
			hook: manifest.HookOf(o), generateName: o.GetGenerateName(), untracked: manifest.Annotation(o, manifest.UntrackedAnnotation) != "",
		}
		e.wave, _ = manifest.WaveOf(o)
		if gvk.GroupKind().String() == "CustomResourceDefinition.apiextensions.k8s.io" {
			text := func(path ...string) string {
				value, _, _ := unstructured.NestedString(o.Object, path...)
				return value
			}
			e.defines = model.ResourceKey{Group: text("spec", "group"), Kind: text("spec", "names", "kind")}
			d.defines[schema.GroupKind{Group: e.defines.Group, Kind: e.defines.Kind}] = text("spec", "scope") == "Namespaced"
		}
		if e.hook != nil {
			d.hooks = append(d.hooks, e)
		} else {
			d.entries = append(d.entries, e)
		}
	}
	return d, nil
}

// wants reports whether the render has an object, whose key is known to be right.
func (d *desired) wants(key model.ResourceKey) bool {
	return d != nil && slices.ContainsFunc(d.entries, func(e entry) bool {
		if key.Namespace == "" {
			e.key.Namespace = ""
		}
		return e.key == key
	})
}

// desired returns the index of a render, and drops those no longer in use.
func (a *App) desired(id string) (*desired, error) {
	if id == "" {
		return nil, errors.New("nothing has rendered yet")
	}
	maps.DeleteFunc(a.renders, func(other string, _ *desired) bool {
		return other != id && !slices.Contains(*a.loader.inUse.Load(), other)
	})
	if latest := a.loader.latest.Load(); latest != nil && latest.id == id {
		a.renders[id] = latest
	}
	if d, ok := a.renders[id]; ok {
		return d, nil
	}
	kept, err := a.loader.read(id)
	if err != nil {
		return nil, err
	}
	d, err := index(id, kept, a.Key)
	if err == nil {
		a.renders[id] = d
	}
	return d, err
}

// objects hands out copies of a render's objects. It reads the render on first use.
type objects func(entry) (*manifest.Object, error)

func (a *App) objectsOf(d *desired) objects {
	read := sync.OnceValues(func() (render.Kept, error) { return a.loader.read(d.id) })
	return func(e entry) (*manifest.Object, error) {
		kept, err := read()
		if err != nil {
			return nil, err
		}
		return parse(kept.Objects[e.position])
	}
}

// place finds where each object of a render belongs in the cluster. Of objects
// that turn out to be the same one, the last wins.
func (a *App) place(ctx context.Context, s site, d *desired, entries []entry, asked time.Time) (items []*item, warnings []model.Condition) {
	places := make(map[model.ResourceKey]int, len(entries))
	for _, e := range entries {
		if e.hook != nil && len(e.hook.Stages) == 0 {
			continue
		}
		kind, err := s.kind(ctx, e, asked)
		it := &item{entry: e, resource: kind.Resource, err: err}
		bare := e.key
		bare.Namespace = ""
		namespaced, defined := d.defines[e.kind().GroupKind()]
		if kind.Served() {
			namespaced = kind.Namespaced
		} else if !defined {
			// Guess as the inventory has it, so that the object is not taken for a leftover.
			_, clusterScoped := a.inventory.owned[bare]
			namespaced, it.undefined = !clusterScoped, true
		}
		if !namespaced {
			it.key = bare
		}
		if it.key.IsChild() {
			if why := a.Barred(a.name, ChildID(it.key, "")); why != "" {
				warnings = append(warnings, model.Condition{Type: model.ExcludedResourceWarning, Message: fmt.Sprintf("skipped %s, since %s", it.key, why)})
				continue
			}
		}
		if why := s.config.Project.Forbids(it.key, it.key.IsChild()); why != "" && err == nil {
			it.err = forbiddenError(why)
		}
		if i, seen := places[it.key]; seen && it.key.Name != "" {
			items[i] = it
			warnings = append(warnings, model.Condition{
				Type: model.RepeatedResourceWarning, Message: fmt.Sprintf("%s is defined more than once; the last definition is used", it.key),
			})
			continue
		}
		places[it.key], items = len(items), append(items, it)
	}
	return items, slices.Compact(warnings)
}
