package shape

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Object is what one object is to have. Other fields of a live one stay as they are.
type Object struct {
	model.MadeObject
	// Labels and Annotations are added. An empty value removes one.
	Labels, Annotations map[string]string
	// Spec and Top replace the fields that they name, in the spec and beside it. nil removes one.
	Spec, Top fields
	// FirstReplicas, if set, is for a workload that has none. After that an autoscaler decides.
	FirstReplicas int64 `json:"-"`
}

func object(key model.ResourceKey, version string) Object {
	return Object{MadeObject: model.MadeObject{ResourceKey: key, Version: version}, Labels: map[string]string{}, Annotations: map[string]string{}}
}

// digestAnnotation shows that a field has been dropped, which a look at those that are wanted would not.
const digestAnnotation = "reckon/canary-digest"

// Written reports whether a canary has written an object.
func Written(live *manifest.Object) bool { return manifest.Annotation(live, digestAnnotation) != "" }

// Onto returns a live object, which may be nil, as it is to be. It returns nil if that is how it is.
func (o Object) Onto(live *manifest.Object, hash func([]byte) string) *manifest.Object {
	data, _ := json.Marshal(o) // It holds only plain values.
	// In the types that a live object has.
	var plain struct{ Spec, Top fields }
	_ = kjson.Unmarshal(data, &plain)
	o.Spec, o.Top = plain.Spec, plain.Top
	next, stale := &manifest.Object{Object: fields{"metadata": fields{}}}, live == nil
	if live != nil {
		next = live.DeepCopy()
	}
	next.SetGroupVersionKind(schema.GroupVersionKind{Group: o.Group, Version: o.Version, Kind: o.Kind})
	next.SetName(o.Name)
	next.SetNamespace(o.Namespace)
	if next.Object["spec"] == nil && o.Spec != nil {
		next.Object["spec"] = fields{}
	}
	marks := func(field string, wanted map[string]string) {
		for key, value := range wanted {
			if stale = stale || fmt.Sprint(cmp.Or(nested(next.Object, "metadata", field)[key], any(""))) != value; value == "" {
				delete(nested(next.Object, "metadata", field), key)
			} else {
				manifest.Mark(next, field, key, value)
			}
		}
	}
	marks("labels", o.Labels)
	marks("annotations", o.Annotations)
	marks("annotations", map[string]string{digestAnnotation: hash(data)})
	for _, part := range [][2]fields{{o.Top, next.Object}, {o.Spec, nested(next.Object, "spec")}} {
		for key, value := range part[0] {
			stale = stale || !within(value, part[1][key]) || (key == "selector" || key == "data") && !within(part[1][key], value)
			if part[1][key] = value; value == nil {
				delete(part[1], key)
			}
		}
	}
	if o.FirstReplicas > 0 && Number(live, "spec", "replicas") == 0 {
		nested(next.Object, "spec")["replicas"], stale = o.FirstReplicas, true
	}
	if !stale {
		return nil
	}
	return next
}

// within reports whether live has all that is wanted. The server's defaults may come on top.
func within(wanted, live any) bool {
	switch wanted := wanted.(type) {
	case fields:
		entries, _ := live.(fields)
		for key, value := range wanted {
			if !within(value, entries[key]) {
				return false
			}
		}
		return true
	case []any:
		list, _ := live.([]any)
		return slices.EqualFunc(wanted, list, within)
	}
	return wanted == live
}

// PrimaryKey is that of the workload that serves.
func PrimaryKey(c *flagger.Canary) model.ResourceKey {
	return c.Key("apps", c.TargetRef.Kind, c.TargetRef.Name+suffix)
}

// Held is the version that a primary says it holds.
func Held(primary *manifest.Object) string {
	held, _ := nested(primary.Object, "spec", "template", "metadata", "annotations")[versionAnnotation].(string)
	return held
}

// IsPrimary reports whether reckon or Flagger has made a workload as one.
func IsPrimary(live *manifest.Object) bool {
	return Written(live) || nested(live.Object, "spec", "template", "metadata", "annotations")["flagger-id"] != nil ||
		slices.ContainsFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "Canary" })
}

// AnothersCopy reports whether a live object, which may be nil, is a copy that another target's primary reads.
func AnothersCopy(c *flagger.Canary, live *manifest.Object) bool {
	return live != nil && cmp.Or(manifest.Annotation(live, readerAnnotation), c.TargetRef.Name) != c.TargetRef.Name
}

// CopyKeys returns the usual key of the primary's copy of one of a version's Configs, and the one for when that is taken.
func CopyKeys(c *flagger.Canary, id string) (usual, own model.ResourceKey) {
	kind, name, _ := strings.Cut(id, "/")
	return c.Key("", kind, name+suffix), c.Key("", kind, name+sharedInfix+c.TargetRef.Name+suffix)
}

// Configs returns a version's ConfigMaps and Secrets: the primary's copies under their names, or with nil the originals.
func Configs(c *flagger.Canary, v Version, copies map[string]string) (all []Object) {
	for _, id := range slices.Sorted(maps.Keys(v.Configs)) {
		kind, name, _ := strings.Cut(id, "/")
		o := object(c.Key("", kind, cmp.Or(copies[id], name)), "v1")
		if o.Top = maps.Clone(v.Configs[id]); copies != nil {
			o.Annotations[manifest.SecretFieldsAnnotation], o.Annotations[readerAnnotation] = v.Concealed[id], c.TargetRef.Name
		}
		all = append(all, o)
	}
	return all
}

// Primary returns the workload that serves a version, and its autoscaler if it has one. live may be nil.
func Primary(c *flagger.Canary, v Version, id string, replicas int64, copies map[string]string, live *manifest.Object) []Object {
	template := runtime.DeepCopyJSON(v.Template)
	relabel(template, v.Label.Key, v.Label.Value+suffix, func(value string) string {
		return value + map[bool]string{true: suffix}[value == c.TargetRef.Name || value == v.Label.Value]
	})
	eachConfig(template, func(kind string, ref fields, key string) {
		if name := copies[fmt.Sprint(kind, "/", ref[key])]; name != "" {
			ref[key] = name
		}
	})
	manifest.Mark(&manifest.Object{Object: template}, "annotations", versionAnnotation, id)
	workload := object(PrimaryKey(c), "v1")
	maps.Copy(workload.Labels, v.Labels)
	maps.Copy(workload.Annotations, v.Annotated)
	workload.Labels[v.Label.Key] = v.Label.Value + suffix
	workload.Spec = fields{"template": template, "selector": fields{"matchLabels": v.selector(suffix)}}
	if live != nil {
		// It cannot change.
		workload.Spec["selector"] = nested(live.Object, "spec", "selector")
	}
	if maps.Copy(workload.Spec, v.Settings); c.TargetRef.Kind == "Deployment" && c.AutoscalerRef.Name != "" {
		workload.FirstReplicas = replicas
	} else if c.TargetRef.Kind == "Deployment" {
		workload.Spec["replicas"] = replicas
	}
	if c.AutoscalerRef.Name == "" || v.Scaler == nil {
		return []Object{workload}
	}
	scaler := object(c.Key("autoscaling", "HorizontalPodAutoscaler", c.AutoscalerRef.Name+suffix), "v2")
	scaler.Spec = maps.Clone(v.Scaler)
	scaler.Spec["scaleTargetRef"] = fields{"apiVersion": "apps/v1", "kind": workload.Kind, "name": workload.Name}
	for key, limit := range map[string]int64{"minReplicas": c.AutoscalerRef.PrimaryScalerReplicas.MinReplicas, "maxReplicas": c.AutoscalerRef.PrimaryScalerReplicas.MaxReplicas} {
		if limit > 0 {
			scaler.Spec[key] = limit
		}
	}
	return []Object{workload, scaler}
}

// Number reads a whole number of an object, which may be nil.
func Number(o *manifest.Object, path ...string) (n int64) {
	if o != nil {
		n, _, _ = unstructured.NestedInt64(o.Object, path...)
	}
	return n
}

// Parked reports whether a workload has been left without pods.
func Parked(workload *manifest.Object) bool {
	if workload.GetKind() == "DaemonSet" {
		return nested(workload.Object, "spec", "template", "spec", "nodeSelector")[flagger.ParkingSelector] != nil
	}
	return Number(workload, "spec", "replicas") == 0
}

// Scale returns the merge patch that gives a workload so many replicas. Any but zero wakes a DaemonSet.
func Scale(workload *manifest.Object, replicas int64) []byte {
	if workload.GetKind() != "DaemonSet" {
		return fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	}
	return fmt.Appendf(nil, `{"spec": {"template": {"spec": {"nodeSelector": {%q: %s}}}}}`, flagger.ParkingSelector, map[bool]string{true: `"true"`, false: "null"}[replicas == 0])
}

// Readiness says whether a workload has rolled out, with some percent of its pods available, and whether its controller has given up.
func Readiness(workload *manifest.Object, percent int64) (ready, stuck bool) {
	status := func(field string) int64 { return Number(workload, "status", field) }
	if Parked(workload) || status("observedGeneration") < workload.GetGeneration() {
		return false, false
	}
	if workload.GetKind() == "DaemonSet" {
		updated := status("updatedNumberScheduled")
		return updated >= status("desiredNumberScheduled") && status("numberAvailable") >= updated*percent/100, false
	}
	updated := status("updatedReplicas")
	ready = updated >= Number(workload, "spec", "replicas") && status("replicas") <= updated && status("availableReplicas") >= updated*percent/100
	return ready, slices.ContainsFunc(items(nested(workload.Object, "status"), "conditions"), func(c fields) bool { return c["reason"] == "ProgressDeadlineExceeded" })
}

// Parts lists the objects that a version of the canary's workload is made of.
func Parts(c *flagger.Canary, v Version) []model.ResourceKey {
	parts := []model.ResourceKey{c.Target()}
	for _, id := range slices.Sorted(maps.Keys(v.Configs)) {
		kind, name, _ := strings.Cut(id, "/")
		parts = append(parts, c.Key("", kind, name))
	}
	return parts
}
