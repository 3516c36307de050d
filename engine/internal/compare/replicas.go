package compare

import (
	"cmp"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// People drop a workload's replicas from git when they add an autoscaler.
// Removing that field like any other would scale the workload down to one.

var replicasField = fieldpath.MakePathOrDie("spec", "replicas")

// autoscalerName matches the programs that run the HorizontalPodAutoscaler, and other common scalers.
var autoscalerName = regexp.MustCompile(`(?i)^(kube-controller-manager|k3s|rke2|k0s|microshift|keda|flagger)|scaler`)

func isAutoscaler(entry metav1.ManagedFieldsEntry) bool {
	scalesAsController := entry.Subresource == "scale" && manifest.IsController(entry.Manager)
	return scalesAsController || autoscalerName.MatchString(entry.Manager)
}

// isScaledToZero reports whether a workload was scaled to zero through its scale subresource.
// The server records that as the removal of the field, which is then left with no owner.
func isScaledToZero(live *manifest.Object) bool {
	_, replicas := locate(live.Object, replicasField)
	return replicas == int64(0) && !unionOf(live.GetManagedFields(), live).Has(replicasField)
}

// OmitsReplicas reports whether a desired object sets no replicas, though its kind may have them.
func OmitsReplicas(desired *manifest.Object) bool {
	kind := desired.GroupVersionKind()
	isCustom := strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
	mayScale := kind.Group == "apps" || kind.Kind == "ReplicationController" || isCustom
	return mayScale && !hasField(desired.Object, replicasField)
}

// ScalesDown reports whether an apply after the takeover would remove the replicas of a workload that has several.
func (t Takeover) ScalesDown(live, desired *manifest.Object) (bool, error) {
	_, value := locate(live.Object, replicasField)
	if replicas, _ := value.(int64); replicas <= 1 || !OmitsReplicas(desired) {
		return false, nil
	}
	dropped, err := t.Dropped(live, desired)
	return err == nil && dropped.Has(replicasField), err
}

// KeepReplicas gives want the replicas of the live object.
func KeepReplicas(want, live *manifest.Object) {
	copyPresent(want.Object, live.Object, []any{"spec", "replicas"})
}

// Scales reports whether a HorizontalPodAutoscaler or a KEDA ScaledObject targets a workload of its namespace.
func Scales(autoscaler, workload *manifest.Object) bool {
	// A reference that is not text names no workload.
	kind, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "kind")
	name, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "name")
	return cmp.Or(kind, "Deployment") == workload.GetKind() && name == workload.GetName()
}
