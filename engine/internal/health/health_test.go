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
	docs := check.Must(manifest.Split("x.yaml", text))(t)
	fields, _ := check.Must(docs[0].Value())(t).(map[string]any)
	return &manifest.Object{Object: fields}
}

func TestPublicCases(t *testing.T) {
	dir := check.Corpus(t, "health")
	expected := check.Must(os.ReadFile(filepath.Join(dir, "expected.tsv")))(t)
	for line := range strings.SplitSeq(strings.TrimSpace(string(expected)), "\n") {
		name, want, _ := strings.Cut(line, "\t")
		t.Run(name, func(t *testing.T) {
			text := check.Must(os.ReadFile(filepath.Join(dir, name)))(t)
			check.Equal(t, "health", Of(read(t, text)).Health, model.Health(want))
		})
	}
}

func conditions(list string) string { return "status: {conditions: [" + list + "]}" }

// ruleTests holds, for each API version and kind, the health that some fields give an object.
var ruleTests = map[string][]struct {
	want   model.Health
	fields string
}{
	"v1 ConfigMap": {
		{model.Healthy, ``},
		{model.Progressing, `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`},
	},
	"apps/v1 Deployment": {
		{model.Healthy, `spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, availableReplicas: 2}`},
		{model.Progressing, `spec: {replicas: 2},
				status: {replicas: 3, updatedReplicas: 2, availableReplicas: 2}`},
		{model.Progressing, `metadata: {generation: 2}, status: {observedGeneration: 1}`},
		{model.Suspended, `spec: {paused: true}`},
		{model.Degraded, conditions(`{type: Progressing, reason: ProgressDeadlineExceeded}`)},
	},
	"apps/v1 StatefulSet": {
		{model.Progressing, `status: {observedGeneration: 1, updateRevision: b, currentRevision: a}`},
		{model.Healthy, `spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}},
				status: {observedGeneration: 1, readyReplicas: 3, updatedReplicas: 1}`},
	},
	"apps/v1 DaemonSet": {
		{model.Progressing, `status: {desiredNumberScheduled: 1, updatedNumberScheduled: 1}`},
		{model.Progressing, `spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 1}`},
		{model.Healthy, `spec: {updateStrategy: {type: OnDelete}},
				status: {desiredNumberScheduled: 1, numberAvailable: 1}`},
	},
	"apps/v1 ReplicaSet": {
		{model.Degraded, conditions(`{type: ReplicaFailure, status: "True"}`)},
		{model.Progressing, `spec: {replicas: 1}`},
	},
	"v1 Pod": {
		{model.Degraded, `spec: {restartPolicy: Always},
				status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}`},
		{model.Progressing, `spec: {restartPolicy: Never}, status: {phase: Running}`},
	},
	"batch/v1 Job": {
		{model.Suspended, conditions(`{type: Suspended, status: "True"}`)},
		{model.Progressing, conditions(`{type: Suspended, status: "False"}`)},
	},
	"batch/v1 CronJob": {
		{model.Degraded, `status: {lastSuccessfulTime: "2026-01-01T00:00:00Z",
				lastScheduleTime: "2026-01-02T00:00:00Z"}`},
		{model.Degraded, `status: {lastScheduleTime: "2026-01-02T00:00:00Z"}`},
		{model.Healthy, `status: {}`},
	},
	"v1 Service": {
		{model.Progressing, `spec: {type: LoadBalancer}`},
	},
	"networking.k8s.io/v1 Ingress": {
		{model.Healthy, `status: {loadBalancer: {ingress: [{hostname: a}]}}`},
	},
	"v1 PersistentVolumeClaim": {
		{model.Degraded, `status: {phase: Lost}`},
	},
	"autoscaling/v2 HorizontalPodAutoscaler": {
		{model.Degraded, conditions(`{type: AbleToScale,
				status: "True"},
				{type: ScalingActive, reason: FailedGetResourceMetric}`)},
		{model.Progressing, ``},
	},
	"policy/v1 PodDisruptionBudget": {
		{model.Healthy, conditions(`{status: "False", reason: InsufficientPods}`)},
		{model.Degraded, conditions(`{status: "False", reason: SyncFailed}`)},
	},
	"apiregistration.k8s.io/v1 APIService": {
		{model.Progressing, ``},
	},
	"argoproj.io/v1alpha1 Workflow": {
		{model.Degraded, `status: {phase: Error}`},
	},
	"apiextensions.k8s.io/v1 CustomResourceDefinition": {
		{model.Healthy, conditions(`{type: Established, status: "True"}`)},
		{model.Degraded, conditions(`{type: NamesAccepted, status: "False"}`)},
	},
	"plant.example/v1 Valve": {
		{model.Progressing, conditions(`{type: Ready, status: "False"}`)},
		{model.Degraded, conditions(`{type: Ready, status: "False"}, {type: Stalled, status: "True"}`)},
		{model.Progressing, `metadata: {generation: 2}, ` +
			conditions(`{type: Ready,
				status: "True", observedGeneration: 1}`)},
	},
	"plant.example/v1 Deployment": {
		{model.Healthy, `spec: {paused: true}, status: {conditions: nonsense}`},
	},
}

func TestRules(t *testing.T) {
	for name, tests := range ruleTests {
		version, kind, _ := strings.Cut(name, " ")
		for _, tt := range tests {
			text := fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", version, kind, tt.fields)
			check.Equal(t, text, Of(read(t, []byte(text))).Health, tt.want)
		}
	}
}

func TestScripted(t *testing.T) {
	tests := map[string]struct {
		source string
		want   model.Health
		fails  bool
	}{
		"its status counts":     {`return {status = "Degraded"}`, model.Degraded, false},
		"nil means healthy":     {`return nil`, model.Healthy, false},
		"an unknown status":     {`return {status = "Fine"}`, model.HealthUnknown, false},
		"a failure is an error": {`error("no")`, model.HealthUnknown, true},
	}
	for name, tt := range tests {
		got, err := Scripted(read(t, []byte("kind: Valve")), tt.source, false)
		check.Equal(t, name, got.Health, tt.want)
		check.Equal(t, name, err != nil, tt.fails)
	}
}
