package render

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// addCanaryTarget remembers the Deployment that a Canary refers to.
func (c *collector) addCanaryTarget(canary *manifest.Object) {
	name, _, _ := unstructured.NestedString(canary.Object, "spec", "targetRef", "name")
	c.canaryTargets = append(c.canaryTargets, model.ResourceKey{
		Group:     "apps",
		Kind:      "Deployment",
		Namespace: cmp.Or(canary.GetNamespace(), c.job.Namespace),
		Name:      name,
	})
}

// annotateCanaryTargets copies the replica count of each Canary's target into an annotation.
// A sync leaves such a target's replicas alone, so this is how a change of them reaches the primary.
func (c *collector) annotateCanaryTargets() error {
	if len(c.canaryTargets) == 0 {
		return nil
	}
	return rewriteObjects(c.Objects, func(o *manifest.Object) error {
		key := model.ResourceKey{
			Group:     o.GroupVersionKind().Group,
			Kind:      o.GetKind(),
			Namespace: cmp.Or(o.GetNamespace(), c.job.Namespace),
			Name:      o.GetName(),
		}
		value, isSet, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "replicas")
		if !isSet || !slices.Contains(c.canaryTargets, key) {
			return nil
		}

		replicas := fmt.Sprint(value)
		manifest.SetMetadata(o, "annotations", manifest.ReplicasAnnotation, replicas)
		if replicas == "0" {
			const format = "%s has no replicas, but the primary of its Canary keeps those that it has; " +
				"remove the Canary to stop it"
			c.warn(model.RenderWarning, format, key)
		}
		return nil
	})
}
