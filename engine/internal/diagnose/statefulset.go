package diagnose

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/store/model"
)

// IsStuck reports whether a StatefulSet waits for a pod of a version that it never finished rolling out, and no longer
// wants. The pod is not ready, and the controller replaces no pod until it is.
func IsStuck(set *appsv1.StatefulSet, pod corev1.Pod) bool {
	version := pod.Labels[appsv1.StatefulSetRevisionLabel]
	isAbandoned := version != set.Status.CurrentRevision && version != set.Status.UpdateRevision
	return isAbandoned && isStarting(pod) && pod.DeletionTimestamp == nil && metav1.IsControlledBy(&pod, set) &&
		set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

// stuckSymptoms names the pods that keep a StatefulSet from its present version.
func (e evidence) stuckSymptoms() (found []Symptom) {
	var set appsv1.StatefulSet
	isSet := e.object.GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("StatefulSet")
	if !isSet || runtime.DefaultUnstructuredConverter.FromUnstructured(e.object.Object, &set) != nil {
		return nil
	}
	for _, pod := range e.pods {
		if IsStuck(&set, pod) {
			const format = "the pod %s is stuck at an earlier version that never became ready; " +
				"run 'kubectl delete pod %[1]s -n %s'"
			s := symptomOf(model.ReasonStuckPod, fmt.Sprintf(format, pod.Name, pod.Namespace))
			s.Pod = pod.Name
			found = append(found, s)
		}
	}
	return found
}
