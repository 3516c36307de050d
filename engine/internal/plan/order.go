package plan

import (
	"cmp"
	"iter"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// kindOrder is Argo CD's. Other kinds come after these.
var kindOrder = []string{
	"Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
	"ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	"CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service",
	"DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
	"StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
}

// tier numbers the groups of steps that may run side by side. Prunes follow all
// applies, in the opposite order of kinds.
func tier(step model.Step) int {
	rank := slices.Index(kindOrder, step.Kind)
	if rank < 0 {
		rank = len(kindOrder)
	}
	if step.Action == model.Prune {
		return 2*len(kindOrder) + 1 - rank
	}
	return rank
}

func compareSteps(a, b model.Step) int {
	return cmp.Or(tier(a)-tier(b), cmp.Compare(a.Kind, b.Kind), a.Compare(b.ResourceKey))
}

// Tiers cuts ordered steps into the groups that may run side by side.
func Tiers(steps []model.Step) iter.Seq[[]model.Step] {
	return func(yield func([]model.Step) bool) {
		for len(steps) > 0 {
			end := 1
			for end < len(steps) && tier(steps[end]) == tier(steps[0]) {
				end++
			}
			if !yield(steps[:end]) {
				return
			}
			steps = steps[end:]
		}
	}
}
