package health

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// judge returns the health of an object at its second generation. kind is such as "plant.example Valve".
func judge(t *testing.T, kind, fields string) Result {
	t.Helper()
	group, kind, _ := strings.Cut(kind, " ")
	version := strings.TrimPrefix(group+"/v1", "/")
	o := read(t, fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", version, kind, fields))
	o.SetGeneration(2)
	return Of(o)
}

// listOf writes conditions that are given as TYPE=STATUS or TYPE=STATUS/REASON.
func listOf(short string) string {
	var all []string
	for c := range strings.FieldsSeq(short) {
		name, rest, _ := strings.Cut(c, "=")
		status, reason, _ := strings.Cut(rest, "/")
		all = append(all, fmt.Sprintf("{type: %s, status: %q, reason: %q}", name, status, reason))
	}
	return "conditions: [" + strings.Join(all, ", ") + "]"
}

func status(fields ...string) string { return "status: {" + strings.Join(fields, ", ") + "}" }

func with(short string) string { return status(listOf(short)) }

const valve = "plant.example Valve"

// examples holds some fields of an object under the health that they give it.
type examples map[model.Health][]string

func (e examples) check(t *testing.T, kind string) {
	t.Helper()
	for want, all := range e {
		for _, fields := range all {
			check.Equal(t, kind+" with "+fields, judge(t, kind, fields).Health, want)
		}
	}
}

func TestConditions(t *testing.T) {
	examples{
		model.Healthy: {
			with("Ready=True"),
			with("Error=False"),
			with("Ready=True NoErrors=True"),
			with("Ready=True BackupConfigured=False"),
			with("Available=True Progressing=True/NewReplicaSetAvailable"),
			with("Synced=True Active=False"),
			conditions(`{type: Ready, status: true}, {type: Tuned, status: "False", reason: Failed, severity: Info}`),
		},
		model.Progressing: {
			with("Ready=False"),
			with("Ready=Unknown/LastAttemptFailed"),
			with("Ready=True Reconciling=True"),
			with("NotReady=True"),
			with("plant.example/pump-ready=False"),
			with("Accepted=False/Pending"),
			conditions(`{type: Synced, status: "True", observedGeneration: 1}`),
			status("observedGeneration: 1", listOf("Failed=True")),
			status(`observedGeneration: "1"`),
		},
		model.Degraded: {
			with("Ready=True Degraded=True"),
			with("InvalidSpec=True"),
			with("Ready=False/TLSError"),
			with("Ready=False/SecretNotFound"),
			with("Ready=False/CrashLoopBackOff Reconciling=True"),
			with("Accepted=False"),
			with("Complete=True/JobFailed"),
			conditions(`{type: Ready, status: "False", severity: Error}`),
			conditions(`{type: Ready, status: "False", message: the pump failed to start}`),
			status("parents: [{" + listOf("Accepted=True") + "}, {" + listOf("Accepted=False") + "}]"),
		},
		model.Suspended: {
			with("Ready=False/Failed Paused=True"),
			with("Synced=False/ReconcilePaused"),
			"spec: {suspend: true}, " + with("Ready=True"),
		},
	}.check(t, valve)
}

func TestPhasesAndOtherFields(t *testing.T) {
	examples{
		model.Healthy: {
			status("phase: Running"),
			status("state: attached"),
			status("phase: Ready", "error: an old one"),
			status("lastRun: {state: Failed}"),
			status("phase: Ready", "runs: [{state: Failed}]"),
			status("state: 7"),
			"spec: {replicas: 2}, " + status("readyReplicas: 1", listOf("Ready=True")),
		},
		model.Progressing: {
			status("phase: Pending"),
			status("state: NOT_READY"),
			status("ready: false"),
			status("updateStatus: upgrading"),
			"spec: {replicas: 2}, " + status("phase: Running", "readyReplicas: 1"),
			status("replicas: 2", "updatedReplicas: 1"),
		},
		model.Degraded: {
			status("phase: CreateFailed"),
			status("health: red"),
			status("healthy: false"),
			status("ready: false", "error: {message: no room}"),
			status("validationErrors: [no such pump]"),
			status("pumps: {north: {state: Rejected}}"),
			status("pumpStatuses: [{state: Running}, {state: Failed}]", listOf("Ready=True")),
			status("state: 7", "reason: the pump is dry"),
			status("message: cannot reach the pump"),
		},
		model.Suspended:     {status("state: paused")},
		model.HealthUnknown: {status("phase: Unknown")},
	}.check(t, valve)
}

func TestWorkThatEndsIsNotHealthyBeforeItHas(t *testing.T) {
	examples{
		model.Progressing: {``, status("phase: Running")},
		model.Healthy:     {status("phase: Completed")},
	}.check(t, "plant.example Backup")
}

func TestAKindThatNeverGetsAStatusIsHealthy(t *testing.T) {
	for _, kind := range []string{
		valve, "plant.example ScheduledBackup", "traefik.io IngressRoute", "monitoring.coreos.com ServiceMonitor",
		"gateway.networking.k8s.io ReferenceGrant", "keda.sh TriggerAuthentication", "aws.upbound.io ProviderConfig",
		"apiextensions.crossplane.io Composition",
	} {
		examples{model.Healthy: {``, status(), `spec: {suspend: true, replicas: 1}`}}.check(t, kind)
	}
}

func TestRule14HealthyNeedsASignFromAKindThatGivesOne(t *testing.T) {
	for group, kinds := range customRules {
		for kind := range kinds {
			check.Equal(t, kind, judge(t, group+" "+kind, ``), unreported)
		}
	}
	examples{model.Progressing: {status("phase: Ajar"), status("conditions: []")}}.check(t, valve)
}

func TestOnlyAStateThatMayNeverEndIsMarkedSo(t *testing.T) {
	tests := []struct {
		kind, fields string
		want         bool
	}{
		{valve, status("phase: Ajar"), true},
		{valve, with("Paused=True"), true},
		{valve, with("Ready=False"), false},
		{"argoproj.io Rollout", status("phase: Paused"), false},
		{"apps Deployment", "spec: {paused: true}", false},
	}
	for _, tt := range tests {
		check.Equal(t, tt.kind+" with "+tt.fields, judge(t, tt.kind, tt.fields).MayLast, tt.want)
	}
}

func TestTheConventionsLeaveKubernetesOwnKindsAlone(t *testing.T) {
	for _, kind := range []string{" PersistentVolume", " Namespace", "flowcontrol.apiserver.k8s.io FlowSchema"} {
		examples{model.Healthy: {status("phase: Pending", listOf("Failed=True"))}}.check(t, kind)
	}
	examples{model.Progressing: {with("Ready=False")}}.check(t, " Node")
}

func TestCommonKinds(t *testing.T) {
	const rolledOut = "currentPodHash: b, updatedReplicas: 1, availableReplicas: 1, observedGeneration: 5d4f"
	const starting = `{type: Available, status: "False", message: "containers with unready status"}`
	tests := map[string]examples{
		"argoproj.io Rollout": {
			model.Healthy: {status("phase: Healthy"), status(rolledOut, "stableRS: b")},
			model.Progressing: {
				status("phase: Healthy", `observedGeneration: "1"`),
				status(rolledOut, "blueGreen: {activeSelector: a}"),
				status(rolledOut, "stableRS: b", "replicas: 2"),
				`metadata: {annotations: {rollout.argoproj.io/workload-generation: "2"}}, ` + status("phase: Healthy"),
			},
			model.Degraded:  {status("phase: Degraded"), with("Progressing=False/RolloutAborted")},
			model.Suspended: {status("phase: Paused"), status("pauseConditions: [{reason: CanaryPauseStep}]")},
		},
		"bitnami.com SealedSecret": {
			model.Healthy:  {with("Synced=True")},
			model.Degraded: {with("Synced=False")},
		},
		"cert-manager.io Certificate": {
			model.Progressing: {with("Ready=False/DoesNotExist"), with("Ready=False/Expired Issuing=True")},
			model.Degraded:    {with("Ready=False/DoesNotExist Issuing=False/Failed"), with("Ready=False/Expired")},
		},
		"external-secrets.io ClusterExternalSecret": {
			model.Healthy:  {with("NotReady=True Ready=True")},
			model.Degraded: {with("Ready=True PartiallyReady=True"), with("Ready=False")},
		},
		"gateway.networking.k8s.io Gateway": {
			model.Healthy:     {with("Accepted=True Programmed=True")},
			model.Progressing: {with("Accepted=True"), with("Accepted=True Programmed=False/AddressNotAssigned")},
			model.Degraded:    {status(listOf("Programmed=True"), "listeners: [{"+listOf("Conflicted=True")+"}]")},
		},
		"gateway.networking.k8s.io HTTPRoute": {
			model.Healthy: {status(`parents: [
				{conditions: [{type: Accepted, status: "False", observedGeneration: 1}]},
				{conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]`)},
			model.Progressing: {status("parents: []")},
			model.Degraded:    {status("parents: [{" + listOf("Accepted=True ResolvedRefs=False") + "}]")},
		},
		"kafka.strimzi.io Kafka": {
			model.Healthy:     {with("Warning=True Ready=True")},
			model.Progressing: {with("NotReady=True/Creating")},
			model.Degraded:    {with("NotReady=True/TooManyBrokers")},
			model.Suspended:   {with("ReconciliationPaused=True")},
		},
		"keda.sh ScaledObject": {
			model.Healthy:   {with("Ready=True Active=False Fallback=False")},
			model.Degraded:  {with("Ready=False"), with("Ready=True Fallback=True")},
			model.Suspended: {with("Ready=True Fallback=True Paused=True")},
		},
		"monitoring.coreos.com Prometheus": {
			model.Healthy:     {with("Available=True Reconciled=True")},
			model.Progressing: {with("Available=Degraded/SomePodsNotReady"), conditions(starting)},
			model.Degraded: {
				with("Available=False/NoPodReady"),
				with("Available=False/StatefulSetNotFound Reconciled=False/ReconciliationFailed"),
			},
		},
		"postgresql.cnpg.io Cluster": {
			model.Healthy:     {status("phase: Cluster in healthy state", listOf("LastBackupSucceeded=False"))},
			model.Progressing: {status("phase: Switchover in progress")},
			model.Degraded:    {status("phase: Failing over"), status("phase: Unable to create required objects")},
			model.Suspended: {
				status("phase: Waiting for user action"),
				`metadata: {annotations: {cnpg.io/hibernation: "on"}}`,
			},
		},
		"s3.aws.upbound.io Bucket": {
			model.Healthy:     {with("Synced=True Ready=True")},
			model.Progressing: {``, with("Synced=True")},
			model.Degraded:    {with("Ready=True Synced=False/ReconcileError")},
			model.Suspended:   {`metadata: {annotations: {crossplane.io/paused: "true"}}`},
		},
		"serving.knative.dev Service": {
			model.Progressing: {with("Ready=Unknown")},
			model.Degraded:    {with("Ready=False/RevisionMissing")},
		},
	}
	for kind, all := range tests {
		all.check(t, kind)
	}
}

func TestAMessageHoldsNoCountsOrTimes(t *testing.T) {
	for message, want := range map[string]string{
		"1/3 pods of db-1 are ready":                 "# pods of db-1 are ready",
		"retry 7 at 2026-03-01T03:10:00Z, in 1m30s.": "retry # at #, in #.",
		"status code: 403 (attempt=12)":              "status code: 403 (attempt=#)",
		"id ab3e4567-e89b-12d3-a456-426614174000":    "id #",
	} {
		fields := conditions(fmt.Sprintf(`{type: Ready, status: "False", message: %q}`, message))
		check.Equal(t, message, judge(t, valve, fields).Message, "not ready: "+want)
	}
}

func TestASecretWithNumbersIsHiddenWhole(t *testing.T) {
	fields := `metadata: {annotations: {reckon/secret-fields: spec/password}}, spec: {password: "opensesame=42"}, ` +
		conditions(`{type: Ready, status: "False", message: "wrong password opensesame=42"}`)
	check.Equal(t, "the message", judge(t, valve, fields).Message, "not ready: wrong password (secret)")
}
