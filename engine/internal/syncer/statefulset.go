package syncer

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// controllerWait is how long a StatefulSet's controller may take to see a change.
const controllerWait = 10 * time.Second

// replaceStuckPods finishes the rollback of a StatefulSet. Its controller waits for a broken pod to become ready before
// it replaces that pod, so going back would change nothing. Kubernetes' manual calls deleting it a forced rollback.
func (s *Sync) replaceStuckPods(ctx context.Context, st *step) error {
	if !s.job.Decision.Trigger.IsRollback() || st.Group != appsv1.GroupName || st.Kind != "StatefulSet" {
		return nil
	}
	set, err := s.awaitController(ctx, st.item.Ref())
	if err != nil || set == nil {
		return err
	}
	pods, err := s.client.Conn.Pods(ctx, set.Namespace, metav1.FormatLabelSelector(set.Spec.Selector))
	if err != nil {
		return err
	}

	for _, pod := range pods {
		if !diagnose.IsStuck(set, pod) {
			continue
		}
		ref := cluster.Ref{
			Key:      model.ResourceKey{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name},
			Resource: corev1.SchemeGroupVersion.WithResource("pods"),
		}
		isAnother := func(current *manifest.Object) bool { return current.GetUID() != pod.UID }
		if err := s.client.Conn.Delete(ctx, ref, "background", isAnother); err != nil {
			return fmt.Errorf("delete its pod %s, which is stuck at the bad version: %w", pod.Name, err)
		}
		st.Message = "deleted its pod " + pod.Name + ", which was stuck at the bad version"
	}
	return nil
}

// awaitController returns a StatefulSet once its status speaks of its present spec, or nil if that does not happen.
func (s *Sync) awaitController(ctx context.Context, ref cluster.Ref) (*appsv1.StatefulSet, error) {
	deadline := time.Now().Add(controllerWait)
	for attempt := 1; time.Now().Before(deadline); attempt++ {
		current, err := s.client.Get(ctx, ref)
		if err != nil || current == nil {
			return nil, err
		}
		var set appsv1.StatefulSet
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &set); err != nil {
			return nil, err
		}
		if set.Status.ObservedGeneration >= set.Generation {
			return &set, nil
		}
		if err := backoff.Sleep(ctx, quickPoll.After(attempt)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
