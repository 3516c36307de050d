// Package shape builds the objects that a canary needs, and reads what the live ones hold. It is pure.
//
// The target is the user's workload, and the primary is the copy of it that serves. The apex is the Service that
// clients call.
package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	primarySuffix = "-primary"
	canarySuffix  = "-canary"

	// digestAnnotation holds a digest of the Object that was last written. It reveals that a field is no longer
	// wanted, which a comparison of the wanted fields alone would miss.
	digestAnnotation = "reckon/canary-digest"
	// flaggerManager is Flagger's name in managedFields. A canary inherits what Flagger wrote.
	flaggerManager = "flagger"
)

// Object is what a canary wants in one object. The other fields of the live object stay as they are.
//
// The digest of its JSON is stored in the cluster, so renaming a field would cause every object to be written again.
type Object struct {
	model.CreatedObject
	// Labels and Annotations replace those that a canary wrote before, and leave all others. An empty value removes an
	// entry, whoever wrote it.
	Labels, Annotations map[string]string
	// Spec and Top replace the fields that they name, in the spec and at the top level. A nil value removes a field.
	Spec, Top fields
	// Optional names the fields of the spec that are removed if Spec lacks them.
	Optional []string `json:"-"`
	// FirstReplicas, if set, is given to a workload that has no replicas. After that an autoscaler decides.
	FirstReplicas int64 `json:"-"`
}

func newObject(key model.ResourceKey, version string) Object {
	return Object{
		CreatedObject: model.CreatedObject{ResourceKey: key, Version: version},
		Labels:        map[string]string{},
		Annotations:   map[string]string{},
	}
}

// Written reports whether a canary has written an object.
func Written(live *manifest.Object) bool { return manifest.Annotation(live, digestAnnotation) != "" }

// ApplyTo returns a copy of the live object with the wanted fields set. live is nil if the object does not exist.
// ApplyTo returns nil if there is nothing to change.
func (o Object) ApplyTo(live *manifest.Object, hash func([]byte) string) *manifest.Object {
	// The way through JSON gives the values the types that they have in a live object. Neither step can fail, since
	// an Object holds only plain values.
	data, _ := json.Marshal(o)
	var wanted struct{ Spec, Top fields }
	_ = kjson.Unmarshal(data, &wanted)

	next := &manifest.Object{Object: fields{"metadata": fields{}}}
	if live != nil {
		next = live.DeepCopy()
	}
	next.SetGroupVersionKind(schema.GroupVersionKind{Group: o.Group, Version: o.Version, Kind: o.Kind})
	next.SetName(o.Name)
	next.SetNamespace(o.Namespace)
	if next.Object["spec"] == nil && wanted.Spec != nil {
		next.Object["spec"] = fields{}
	}

	u := update{object: next, changed: live == nil}
	u.setMetadata("labels", o.Labels)
	u.setMetadata("annotations", o.Annotations)
	u.setMetadata("annotations", map[string]string{digestAnnotation: hash(data)})
	u.setFields(next.Object, wanted.Top)
	u.setFields(nested(next.Object, "spec"), wanted.Spec)
	for _, key := range o.Optional {
		if wanted.Spec[key] == nil {
			u.setFields(nested(next.Object, "spec"), fields{key: nil})
		}
	}
	if o.FirstReplicas > 0 && Number(live, "spec", "replicas") == 0 {
		nested(next.Object, "spec")["replicas"] = o.FirstReplicas
		u.changed = true
	}

	if !u.changed {
		return nil
	}
	// An entry that is no longer wanted has changed the digest, so it is never missed here.
	dropUnwanted(next, "labels", o.Labels)
	dropUnwanted(next, "annotations", o.Annotations)
	return next
}

// dropUnwanted removes the labels or annotations that a canary wrote, as managedFields tell, and no longer wants.
func dropUnwanted(o *manifest.Object, field string, wanted map[string]string) {
	entries := nested(o.Object, "metadata", field)
	for _, entry := range o.GetManagedFields() {
		if entry.Manager != manifest.CanaryManager && entry.Manager != flaggerManager {
			continue
		}
		written := manifest.FieldSet(entry)
		maps.DeleteFunc(entries, func(key string, _ any) bool {
			_, isWanted := wanted[key]
			path := fieldpath.MakePathOrDie("metadata", field, key)
			return !isWanted && !trackingKey.MatchString(key) && written.Has(path)
		})
	}
}

// update edits an object, and notes whether any edit made a difference.
type update struct {
	object  *manifest.Object
	changed bool
}

// setMetadata sets labels or annotations.
func (u *update) setMetadata(field string, wanted map[string]string) {
	for key, value := range wanted {
		entries := nested(u.object.Object, "metadata", field)
		current := ""
		if entries[key] != nil {
			current = fmt.Sprint(entries[key])
		}
		if current != value {
			u.changed = true
		}

		if value == "" {
			delete(entries, key)
		} else {
			manifest.SetMetadata(u.object, field, key, value)
		}
	}
}

// setFields replaces fields in a part of the object.
func (u *update) setFields(part, wanted fields) {
	for key, value := range wanted {
		// The server adds no defaults to these two fields, so an extra entry in them is a difference.
		exact := key == "selector" || key == "data"
		if !isSubset(value, part[key]) || exact && !isSubset(part[key], value) {
			u.changed = true
		}

		if value == nil {
			delete(part, key)
		} else {
			part[key] = value
		}
	}
}

// isSubset reports whether live has everything in wanted. It may have more, such as the server's defaults.
func isSubset(wanted, live any) bool {
	switch wanted := wanted.(type) {
	case fields:
		entries, _ := live.(fields)
		for key, value := range wanted {
			if !isSubset(value, entries[key]) {
				return false
			}
		}
		return true
	case []any:
		list, _ := live.([]any)
		return slices.EqualFunc(wanted, list, isSubset)
	}
	return wanted == live
}
