package render

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// noteReplicas writes git's count on the target of each Canary. A sync leaves such a
// target's replicas alone, so this is how a change of them reaches the primary.
func (c *collector) noteReplicas() error {
	if len(c.targets) == 0 {
		return nil
	}
	return rewriteObjects(c.Objects, func(o *manifest.Object) error {
		key := model.ResourceKey{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: cmp.Or(o.GetNamespace(), c.job.Namespace), Name: o.GetName()}
		if replicas, set, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "replicas"); set && slices.Contains(c.targets, key) {
			manifest.Mark(o, "annotations", manifest.ReplicasAnnotation, fmt.Sprint(replicas))
			if fmt.Sprint(replicas) == "0" {
				c.warn(model.RenderWarning, "%s has no replicas, but the primary of its Canary keeps those that it has; remove the Canary to stop it", key)
			}
		}
		return nil
	})
}

func (c *collector) noteTarget(canary *manifest.Object) {
	name, _, _ := unstructured.NestedString(canary.Object, "spec", "targetRef", "name")
	c.targets = append(c.targets, model.ResourceKey{Group: "apps", Kind: "Deployment", Namespace: cmp.Or(canary.GetNamespace(), c.job.Namespace), Name: name})
}
