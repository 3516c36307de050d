package desired

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Manifests is the index of one render. The objects themselves stay in the cache. It is never changed.
type Manifests struct {
	ID             string
	Objects, Hooks []Object
	// Dropped holds the objects that OnlyHooks has taken out.
	Dropped    []Object
	Conditions []model.Condition
	// Images lists those that the objects and hooks name, in order.
	Images []string
	// Defines holds the kinds whose definition is in the render, and whether each is namespaced.
	Defines map[schema.GroupKind]bool

	read func() (cachedRender, error)
}

// Object is what the index knows of one desired object.
type Object struct {
	// Key has a namespace even if the kind turns out to have none.
	Key     model.ResourceKey
	Version string
	// Hash is a keyed hash of the whole object.
	Hash string
	Wave int
	// Hook is set for a hook. One that is to get a new name each time has GenerateName in place of a name.
	Hook         *manifest.Hook
	GenerateName string
	// Defines is the group and kind that a CustomResourceDefinition brings.
	Defines model.ResourceKey
	// Untracked is set for an object that is never pruned.
	Untracked bool
	// HasSecrets is set if some of its values may have to be masked.
	HasSecrets bool

	position int
}

// Kind is the object's group, version and kind.
func (o Object) Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: o.Key.Group, Version: o.Version, Kind: o.Key.Kind}
}

// Is reports whether the object is the one that a key means, whose namespace is known to be right.
func (o Object) Is(key model.ResourceKey) bool {
	if key.Namespace == "" {
		o.Key.Namespace = ""
	}
	return o.Key == key
}

// Wants reports whether the render has an object other than as a hook. m may be nil.
func (m *Manifests) Wants(key model.ResourceKey) bool {
	return m != nil && slices.ContainsFunc(m.Objects, func(o Object) bool { return o.Is(key) })
}

// HasHook reports whether the render has an object as a hook.
func (m *Manifests) HasHook(key model.ResourceKey) bool {
	return slices.ContainsFunc(m.Hooks, func(o Object) bool { return o.Is(key) })
}

// OnlyHooks returns the render without its ordinary objects, as a removal sees it.
func (m *Manifests) OnlyHooks() *Manifests {
	return &Manifests{ID: m.ID, Hooks: m.Hooks, Dropped: m.Objects, Defines: m.Defines, read: m.read}
}

// Reader hands out the objects of one render. It reads the render when first asked,
// and holds it in memory for as long as it is itself held. It is safe for concurrent use.
type Reader struct{ read func() (cachedRender, error) }

// Reader returns a new Reader.
func (m *Manifests) Reader() Reader {
	return Reader{sync.OnceValues(func() (cachedRender, error) { return m.read() })}
}

// All returns every object as JSON, hooks included, in the order that they were written.
func (r Reader) All() ([][]byte, error) {
	cached, err := r.read()
	return cached.Objects, err
}

// JSON returns one object as it is stored.
func (r Reader) JSON(o Object) ([]byte, error) {
	all, err := r.All()
	if err != nil {
		return nil, err
	}
	return all[o.position], nil
}

// Read returns a copy of one object, which the caller may change.
func (r Reader) Read(o Object) (*manifest.Object, error) {
	data, err := r.JSON(o)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Images lists those that the render is certain to run, and those that it only mentions. They may hold secret values.
func (r Reader) Images() (certain, mentioned []string, err error) {
	err = r.each(func(o *manifest.Object) {
		certain = append(certain, manifest.Images(o)...)
		mentioned = append(mentioned, manifest.MentionedImages(o)...)
	})
	slices.Sort(certain)
	return slices.Compact(certain), mentioned, err
}

// SecretValues returns the secret values in the render.
func (r Reader) SecretValues() (values []string, err error) {
	err = r.each(func(o *manifest.Object) { values = append(values, secrets.Values(o)...) })
	return values, err
}

func (r Reader) each(visit func(*manifest.Object)) error {
	all, err := r.All()
	if err != nil {
		return err
	}
	for _, data := range all {
		o, err := Parse(data)
		if err != nil {
			return err
		}
		visit(o)
	}
	return nil
}

var definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

func index(id string, cached cachedRender, key *secrets.Key) (*Manifests, error) {
	m := &Manifests{ID: id, Conditions: cached.Conditions, Defines: map[schema.GroupKind]bool{}}
	for position, data := range cached.Objects {
		parsed, err := Parse(data)
		if err != nil {
			return nil, err
		}
		o := describe(parsed, cached.Namespace)
		o.Hash = key.Hash(data)
		o.position = position
		m.Images = append(m.Images, secrets.Images(parsed, key.Mask)...)

		if o.Kind().GroupKind() == definitionKind {
			text := func(path ...string) string {
				value, _, _ := unstructured.NestedString(parsed.Object, path...)
				return value
			}
			o.Defines = model.ResourceKey{Group: text("spec", "group"), Kind: text("spec", "names", "kind")}
			kind := schema.GroupKind{Group: o.Defines.Group, Kind: o.Defines.Kind}
			m.Defines[kind] = text("spec", "scope") == "Namespaced"
		}
		if o.Hook != nil {
			m.Hooks = append(m.Hooks, o)
		} else {
			m.Objects = append(m.Objects, o)
		}
	}
	slices.Sort(m.Images)
	m.Images = slices.Compact(m.Images)
	// The index lasts as long as its render is in use, and the copy has no spare capacity.
	m.Objects = slices.Clone(m.Objects)
	return m, nil
}

func describe(o *manifest.Object, namespace string) Object {
	gvk := o.GroupVersionKind()
	// The render has warned of a wave that is no number.
	wave, _ := manifest.WaveOf(o)
	return Object{
		Key: model.ResourceKey{
			Group: gvk.Group, Kind: gvk.Kind, Namespace: cmp.Or(o.GetNamespace(), namespace), Name: o.GetName(),
		},
		Version:      gvk.Version,
		Wave:         wave,
		Hook:         manifest.HookOf(o),
		GenerateName: o.GetGenerateName(),
		HasSecrets:   secrets.MayHold(o),
		Untracked:    manifest.Annotation(o, manifest.UntrackedAnnotation) != "",
	}
}

// HasHookIn reports whether the render has a hook for one of some stages.
func (m *Manifests) HasHookIn(stages []model.Stage) bool {
	for _, hook := range m.Hooks {
		if slices.ContainsFunc(hook.Hook.Stages, func(s model.Stage) bool { return slices.Contains(stages, s) }) {
			return true
		}
	}
	return false
}
