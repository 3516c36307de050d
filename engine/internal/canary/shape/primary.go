package shape

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// sharedInfix goes into the name of a ConfigMap's or Secret's copy if another canary has taken the usual name.
	sharedInfix = "-for-"
	// targetAnnotation, on such a copy, names the target that the copy was made for.
	targetAnnotation = "reckon/canary-target"
	// versionAnnotation, on the primary's pods, names the version that they run. It also restarts the pods when only
	// a ConfigMap has changed.
	versionAnnotation = "reckon/canary-version"
	// flaggerIDAnnotation is what Flagger puts on the pods of its primaries.
	flaggerIDAnnotation = "flagger-id"
)

// PrimaryKey returns the key of a canary's primary.
func PrimaryKey(c *flagger.Canary) model.ResourceKey {
	return c.Key("apps", c.TargetRef.Kind, c.TargetRef.Name+primarySuffix)
}

// PrimaryVersion returns the version that a primary is annotated with.
func PrimaryVersion(primary *manifest.Object) string {
	version, _ := podAnnotations(primary)[versionAnnotation].(string)
	return version
}

// IsPrimary reports whether reckon or Flagger made a workload to be a primary.
func IsPrimary(live *manifest.Object) bool {
	isCanary := func(owner metav1.OwnerReference) bool { return owner.Kind == "Canary" }
	return Written(live) ||
		podAnnotations(live)[flaggerIDAnnotation] != nil ||
		slices.ContainsFunc(live.GetOwnerReferences(), isCanary)
}

func podAnnotations(workload *manifest.Object) fields {
	return nested(workload.Object, "spec", "template", "metadata", "annotations")
}

// IsOtherTargetsCopy reports whether a live object, which may be nil, is a copy that another target's primary reads.
func IsOtherTargetsCopy(c *flagger.Canary, live *manifest.Object) bool {
	if live == nil {
		return false
	}
	target := manifest.Annotation(live, targetAnnotation)
	return target != "" && target != c.TargetRef.Name
}

// CopyKeys returns the usual key for the primary's copy of one of a version's Configs, and the key to use if another
// canary has taken the usual one.
func CopyKeys(c *flagger.Canary, id string) (usual, fallback model.ResourceKey) {
	kind, name, _ := strings.Cut(id, "/")
	return c.Key("", kind, name+primarySuffix), c.Key("", kind, name+sharedInfix+c.TargetRef.Name+primarySuffix)
}

// Configs returns the primary's copies of a version's ConfigMaps and Secrets, under the names in copies. If copies is
// nil, it returns the originals.
func Configs(c *flagger.Canary, v Version, copies map[string]string) []Object {
	var all []Object
	for _, id := range slices.Sorted(maps.Keys(v.Configs)) {
		kind, name, _ := strings.Cut(id, "/")
		o := newObject(c.Key("", kind, cmp.Or(copies[id], name)), "v1")
		o.Top = maps.Clone(v.Configs[id])
		if copies != nil {
			o.Annotations[manifest.SecretFieldsAnnotation] = v.SecretFields[id]
			o.Annotations[targetAnnotation] = c.TargetRef.Name
		}
		all = append(all, o)
	}
	return all
}

// Primary returns the workload that serves a version, followed by its autoscaler if it has one. id identifies the
// version, and copies has the names of the copies of its Configs. live is nil if the primary does not exist.
func Primary(
	c *flagger.Canary, v Version, id string, replicas int64, copies map[string]string, live *manifest.Object,
) []Object {
	workload := newObject(PrimaryKey(c), "v1")
	maps.Copy(workload.Labels, v.Labels)
	maps.Copy(workload.Annotations, v.Annotations)
	workload.Labels[v.Label.Key] = v.Label.Value + primarySuffix

	workload.Spec = fields{
		"template": primaryTemplate(c, v, id, copies),
		"selector": fields{"matchLabels": v.selector(primarySuffix)},
	}
	if live != nil {
		// A workload's selector is immutable.
		workload.Spec["selector"] = nested(live.Object, "spec", "selector")
	}
	maps.Copy(workload.Spec, v.Settings)
	// The server gives each of the other settings a default, so a target always has them.
	workload.Optional = []string{"minReadySeconds"}

	autoscaled := c.AutoscalerRef.Name != ""
	if c.TargetRef.Kind == "Deployment" {
		if autoscaled {
			workload.FirstReplicas = replicas
		} else {
			workload.Spec["replicas"] = replicas
		}
	}
	if !autoscaled || v.Scaler == nil {
		return []Object{workload}
	}
	return []Object{workload, primaryAutoscaler(c, v)}
}

func primaryTemplate(c *flagger.Canary, v Version, id string, copies map[string]string) fields {
	template := runtime.DeepCopyJSON(v.Template)
	relabel(template, Label{Key: v.Label.Key, Value: v.Label.Value + primarySuffix}, func(value string) string {
		if value == c.TargetRef.Name || value == v.Label.Value {
			return value + primarySuffix
		}
		return value
	})
	for _, ref := range configRefs(template) {
		if name := copies[configID(ref.kind, ref.name())]; name != "" {
			ref.setName(name)
		}
	}
	manifest.SetMetadata(&manifest.Object{Object: template}, "annotations", versionAnnotation, id)
	return template
}

func primaryAutoscaler(c *flagger.Canary, v Version) Object {
	primary := PrimaryKey(c)
	o := newObject(c.Key("autoscaling", "HorizontalPodAutoscaler", c.AutoscalerRef.Name+primarySuffix), "v2")
	o.Spec = maps.Clone(v.Scaler)
	o.Optional = []string{"behavior"}
	o.Spec["scaleTargetRef"] = fields{"apiVersion": "apps/v1", "kind": primary.Kind, "name": primary.Name}

	limits := c.AutoscalerRef.PrimaryScalerReplicas
	if limits.MinReplicas > 0 {
		o.Spec["minReplicas"] = limits.MinReplicas
	}
	if limits.MaxReplicas > 0 {
		o.Spec["maxReplicas"] = limits.MaxReplicas
	}
	return o
}
