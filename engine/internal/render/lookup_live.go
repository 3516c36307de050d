package render

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/generated"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// questionFor returns the lookup of the live object that a rendered one stands for.
func (j *jobRun) questionFor(o *manifest.Object) question {
	namespace := cmp.Or(o.GetNamespace(), j.namespace())
	query := api.Lookup{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: namespace, Name: o.GetName()}
	return question{Op: opLookup, Path: encodeLookup(query)}
}

// findLive returns the live object that a rendered one stands for, or nil. A caller that uses the answer must
// record questionFor, so that a change of the object causes a new render.
func (j *jobRun) findLive(o *manifest.Object) (*manifest.Object, error) {
	_, found, err := askCluster(j.rec.inputs, j.questionFor(o).Path)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// previous returns the objects of the application's previous render, and what that render knew of them.
func (j *jobRun) previous() ([]*manifest.Object, MadeOnce, error) {
	if j.job.Previous == nil {
		return nil, MadeOnce{}, nil
	}
	previous := j.job.Previous()
	objects, err := manifest.ParseAll(previous.Objects)
	return objects, previous.MadeOnce, err
}

// keepGeneratedFields gives the generated fields of some objects the values that they have in earlier, and marks
// them as secret. again has a second render of each object. Both maps are by id.
func (j *jobRun) keepGeneratedFields(objects []*manifest.Object, again, earlier map[string]*manifest.Object) error {
	others := make([]*manifest.Object, len(objects))
	for i, o := range objects {
		others[i] = again[j.idOf(o)].DeepCopy()
		secrets.Conceal(o, secrets.DifferingFields(o, others[i])...)
		// The list of secret fields would itself count as generated if only one of the two had it.
		secrets.Conceal(others[i], secrets.FieldsOf(o)...)
	}
	return generated.KeepIn(objects, others, func(o *manifest.Object) (*manifest.Object, error) {
		return withStringData(earlier[j.idOf(o)])
	})
}

// withStringData returns a copy of a Secret that has its data under stringData too. That is where a rendered Secret
// may still have its entries, if its source has placeholders. Anything else, nil included, is returned as it is.
func withStringData(o *manifest.Object) (*manifest.Object, error) {
	if o == nil || !manifest.IsSecret(o) {
		return o, nil
	}
	o = o.DeepCopy()
	data, _ := o.Object["data"].(map[string]any)
	entries := map[string]any{}
	for key, value := range data {
		plain, err := secretEntry("data", key, value)
		if err != nil {
			return nil, err
		}
		entries[key] = string(plain)
	}
	o.Object["stringData"] = entries
	return o, nil
}

// withLiveValues returns an object of an earlier render with the values that its fields have in the cluster.
func withLiveValues(o, live *manifest.Object) *manifest.Object {
	kept := &manifest.Object{}
	kept.Object, _ = Restrict(live.Object, o.Object).(map[string]any)
	secrets.Conceal(kept, slices.Concat(secrets.FieldsOf(o), secrets.DifferingFields(kept, o))...)
	return kept
}

// asManifest returns a live object without what the server and reckon have added to its metadata.
func asManifest(live *manifest.Object) *manifest.Object {
	o := live.DeepCopy()
	dropServerFields(o)
	unstructured.RemoveNestedField(o.Object, "metadata", "labels", manifest.InstanceLabel)
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", manifest.AppAnnotation)
	if !manifest.IsSecret(o) {
		secrets.Conceal(o, secrets.Everything)
	}
	return o
}

// Restrict returns the part of a live value that a rendered one sets.
func Restrict(live, rendered any) any {
	switch rendered := rendered.(type) {
	case map[string]any:
		liveFields, isMap := live.(map[string]any)
		if !isMap {
			return live
		}
		fields := map[string]any{}
		for name, value := range rendered {
			if liveValue, isSet := liveFields[name]; isSet {
				fields[name] = Restrict(liveValue, value)
			}
		}
		return fields
	case []any:
		liveItems, _ := live.([]any)
		if len(liveItems) != len(rendered) {
			return live
		}
		items := make([]any, len(rendered))
		for i := range rendered {
			items[i] = Restrict(liveItems[i], rendered[i])
		}
		return items
	}
	return live
}
