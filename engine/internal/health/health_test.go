package health

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func read(t *testing.T, text []byte) *manifest.Object {
	t.Helper()
	fields, _ := check.Must(check.Must(manifest.Split("x.yaml", text))(t)[0].Value())(t).(map[string]any)
	return &manifest.Object{Object: fields}
}

func TestPublicCases(t *testing.T) {
	dir := check.Corpus(t, "health")
	cases := strings.Split(strings.TrimSpace(string(check.Must(os.ReadFile(filepath.Join(dir, "expected.tsv")))(t))), "\n")
	for _, line := range cases {
		name, want, _ := strings.Cut(line, "\t")
		t.Run(name, func(t *testing.T) {
			check.Equal(t, "health", Of(read(t, check.Must(os.ReadFile(filepath.Join(dir, name)))(t))).Health, model.Health(want))
		})
	}
}

func TestRules(t *testing.T) {
	const (
		healthy, progressing, degraded = model.Healthy, model.Progressing, model.Degraded
		crd                            = "apiextensions.k8s.io/v1 CustomResourceDefinition"
		hpa                            = "autoscaling/v2 HorizontalPodAutoscaler"
	)
	conditions := func(list string) string { return "status: {conditions: [" + list + "]}" }
	tests := []struct {
		kind, fields string
		want         model.Health
	}{
		{"v1 ConfigMap", ``, healthy},
		{"v1 ConfigMap", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`, progressing},
		{"apps/v1 Deployment", `spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, availableReplicas: 2}`, healthy},
		{"apps/v1 Deployment", `spec: {replicas: 2}, status: {replicas: 3, updatedReplicas: 2, availableReplicas: 2}`, progressing},
		{"apps/v1 Deployment", `metadata: {generation: 2}, status: {observedGeneration: 1}`, progressing},
		{"apps/v1 Deployment", `spec: {paused: true}`, model.Suspended},
		{"apps/v1 Deployment", conditions(`{type: Progressing, reason: ProgressDeadlineExceeded}`), degraded},
		{"apps/v1 StatefulSet", `status: {observedGeneration: 1, updateRevision: b, currentRevision: a}`, progressing},
		{"apps/v1 StatefulSet", `spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {observedGeneration: 1, readyReplicas: 3, updatedReplicas: 1}`, healthy},
		{"apps/v1 DaemonSet", `status: {desiredNumberScheduled: 1, updatedNumberScheduled: 1}`, progressing},
		{"apps/v1 DaemonSet", `spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 1}`, healthy},
		{"apps/v1 ReplicaSet", conditions(`{type: ReplicaFailure, status: "True"}`), degraded},
		{"apps/v1 ReplicaSet", `spec: {replicas: 1}`, progressing},
		{"v1 Pod", `spec: {restartPolicy: Always}, status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}`, degraded},
		{"v1 Pod", `spec: {restartPolicy: Never}, status: {phase: Running}`, progressing},
		{"batch/v1 Job", conditions(`{type: Suspended, status: "True"}`), model.Suspended},
		{"batch/v1 Job", conditions(`{type: Suspended, status: "False"}`), progressing},
		{"batch/v1 CronJob", `status: {lastSuccessfulTime: "2026-01-01T00:00:00Z", lastScheduleTime: "2026-01-02T00:00:00Z"}`, degraded},
		{"batch/v1 CronJob", `status: {}`, healthy},
		{"v1 Service", `spec: {type: LoadBalancer}`, progressing},
		{"networking.k8s.io/v1 Ingress", `status: {loadBalancer: {ingress: [{hostname: a}]}}`, healthy},
		{"v1 PersistentVolumeClaim", `status: {phase: Lost}`, degraded},
		{hpa, conditions(`{type: AbleToScale, status: "True"}, {type: ScalingActive, reason: FailedGetResourceMetric}`), degraded},
		{hpa, ``, progressing},
		{"policy/v1 PodDisruptionBudget", conditions(`{status: "False", reason: InsufficientPods}`), healthy},
		{"policy/v1 PodDisruptionBudget", conditions(`{status: "False", reason: SyncFailed}`), degraded},
		{"apiregistration.k8s.io/v1 APIService", ``, progressing},
		{"argoproj.io/v1alpha1 Workflow", `status: {phase: Error}`, degraded},
		{crd, conditions(`{type: Established, status: "True"}`), healthy},
		{crd, conditions(`{type: NamesAccepted, status: "False"}`), degraded},
		{"plant.example/v1 Valve", conditions(`{type: Ready, status: "False"}`), progressing},
		{"plant.example/v1 Valve", conditions(`{type: Ready, status: "False"}, {type: Stalled, status: "True"}`), degraded},
		{"plant.example/v1 Valve", `metadata: {generation: 2}, ` + conditions(`{type: Ready, status: "True", observedGeneration: 1}`), progressing},
		{"plant.example/v1 Deployment", `spec: {paused: true}, status: {conditions: nonsense}`, healthy},
	}
	for _, tt := range tests {
		version, kind, _ := strings.Cut(tt.kind, " ")
		text := fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", version, kind, tt.fields)
		check.Equal(t, text, Of(read(t, []byte(text))).Health, tt.want)
	}
}
