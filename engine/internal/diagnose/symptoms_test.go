package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func decode[T any](t *testing.T, document string) (value T) {
	t.Helper()
	check.OK(t, yaml.UnmarshalStrict([]byte(document), &value))
	return value
}

// pod is one that restarts, with a container that has probes and a memory limit, and with a volume claim.
func pod(t *testing.T, status string) corev1.Pod {
	return decode[corev1.Pod](t, `{metadata: {name: till-x7k2p, uid: pod}, status: `+status+`, spec: {
		restartPolicy: Always, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
		initContainers: [{name: setup}],
		containers: [{name: main, image: "till:2", resources: {limits: {memory: 64Mi}},
			readinessProbe: {httpGet: {port: 80}}, livenessProbe: {exec: {command: [check]}}}]}}`)
}

func running(container string) string {
	return "{phase: Running, containerStatuses: [{name: main, " + container + "}]}"
}

func warning(about, reason, message string) string {
	return fmt.Sprintf(`{involvedObject: {uid: %s}, reason: %s, message: %q}`, about, reason, message)
}

func containerWarning(reason, message string) string {
	const format = `{involvedObject: {uid: pod, fieldPath: "spec.containers{main}"}, reason: %s, message: %q}`
	return fmt.Sprintf(format, reason, message)
}

func unschedulable(message string) string {
	const format = `{phase: Pending, conditions: [{type: PodScheduled, reason: Unschedulable, message: %q}]}`
	return fmt.Sprintf(format, message)
}

func TestWhatEvidenceShows(t *testing.T) {
	const (
		evicted = `{phase: Failed, reason: Evicted, message: the disk is full}`
		ready   = `{phase: Running, conditions: [{type: Ready, status: "True"}]}`
	)
	quota := warning("till", "FailedCreate", "exceeded quota")
	tests := map[string]struct {
		pods, warnings []string
		want           string
	}{
		"a pod that is starting": {pods: []string{running("state: {waiting: {reason: ContainerCreating}}")}},
		"a pull that fails": {
			pods: []string{running("state: {waiting: {reason: ErrImagePull, message: not found}}")},
			want: "ImagePullBackOff: cannot pull till:2: not found",
		},
		"and the pull Secret that is missing": {
			pods:     []string{running("state: {waiting: {reason: ErrImagePull, message: denied}}")},
			warnings: []string{warning("pod", noPullSecret, "no regcred")},
			want:     "ImagePullBackOff: cannot pull till:2: denied\nFailedToRetrieveImagePullSecret: no regcred",
		},
		"not the warnings that hold no pod up, nor one that its status is about to show": {
			pods: []string{"{phase: Pending}"},
			warnings: []string{
				warning("pod", "DNSConfigForming", "too many nameservers"), warning("pod", noPullSecret, "no regcred"),
				containerWarning("Failed", "Error: ErrImagePull"),
			},
		},
		"a crash, without the container's own message": {
			pods: []string{running("state: {waiting: {reason: CrashLoopBackOff}}, " +
				"lastState: {terminated: {exitCode: 3, message: its log}}")},
			want: "CrashLoopBackOff: the container main exited with code 3",
		},
		"a server that ends without an error": {
			pods: []string{running("state: {terminated: {exitCode: 0}}")},
			want: "CrashLoopBackOff: the container main exited with code 0",
		},
		"not an init container that does": {
			pods: []string{"{initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 0}}}]}"},
		},
		"nor a restart of the node": {pods: []string{running("state: {terminated: {exitCode: 255, reason: Unknown}}")}},
		"a kill for memory": {
			pods: []string{running("state: {terminated: {exitCode: 137, reason: OOMKilled}}")},
			want: "OOMKilled: the container main was killed for using more memory than its limit of 64Mi",
		},
		"a probe": {
			pods:     []string{running("state: {running: {}}")},
			warnings: []string{containerWarning("Unhealthy", "Readiness probe failed: statuscode: 503")},
			want:     "Unhealthy: the readiness probe of the container main fails: statuscode: 503",
		},
		"one that runs a command, without its output": {
			pods:     []string{running("state: {running: {}}")},
			warnings: []string{containerWarning("Unhealthy", "Liveness probe failed: password hunter22")},
			want:     "Unhealthy: the liveness probe of the container main fails",
		},
		"a postStart hook, without its output": {
			pods: []string{running("state: {waiting: {reason: PostStartHookError, message: password hunter22}}")},
			want: "PostStartHookError: the postStart hook of the container main has failed",
		},
		"not a probe that has passed since": {
			pods:     []string{running("ready: true, state: {running: {}}")},
			warnings: []string{containerWarning("Unhealthy", "Readiness probe failed: refused")},
		},
		"no node that fits, though a claim waits for the pod": {
			pods: []string{unschedulable("1 Insufficient cpu. preemption: none")},
			want: "Unschedulable: no node fits: 1 Insufficient cpu.",
		},
		"a claim that is not bound": {
			pods:     []string{unschedulable("pod has unbound immediate PersistentVolumeClaims")},
			warnings: []string{warning("claim", "ProvisioningFailed", "no class")},
			want:     "UnboundClaim: the volume claim data is not bound: no class",
		},
		"a volume that cannot be mounted": {
			pods:     []string{"{phase: Pending}"},
			warnings: []string{warning("pod", "FailedMount", "no secret"), warning("pod", "FailedScheduling", "old")},
			want:     "FailedMount: no secret",
		},
		"one trouble in two pods, once": {
			pods: []string{unschedulable("0/1 nodes"), unschedulable("0/2 nodes")},
			want: "Unschedulable: no node fits: 0/1 nodes",
		},
		"an eviction":                       {pods: []string{evicted}, want: "Evicted: the disk is full"},
		"not of a pod that has a successor": {pods: []string{evicted, ready}},
		"a pod that cannot be created": {
			pods: []string{ready}, warnings: []string{quota}, want: "FailedCreate: exceeded quota",
		},
		"not once it has been": {pods: []string{"{phase: Pending}"}, warnings: []string{quota}},
	}
	for name, tt := range tests {
		e := evidence{
			object: &manifest.Object{Object: decode[map[string]any](t, "{kind: StatefulSet, metadata: {uid: till}}")},
			claims: map[string]types.UID{"data": "claim"},
		}
		for _, status := range tt.pods {
			e.pods = append(e.pods, pod(t, status))
		}
		for _, event := range tt.warnings {
			e.warnings = append(e.warnings, decode[corev1.Event](t, event))
		}
		var got []string
		for _, s := range e.symptoms() {
			got = append(got, s.Reason+": "+s.Message)
		}
		check.Equal(t, name, strings.Join(got, "\n"), tt.want)
	}
}

func TestRepeatsOfAMessageAreOneTrouble(t *testing.T) {
	refusal := func(pod, used string) string {
		message := `pods "till-` + pod + `" is forbidden: exceeded quota, used: pods=` + used
		return symptomOf("FailedCreate", message).identity()
	}
	check.Equal(t, "for another pod", refusal("x7k2p", "1"), refusal("9vbnm", "12"))
	missing := func(name string) string { return symptomOf("FailedMount", `secret "`+name+`" not found`).identity() }
	check.Equal(t, "whether two Secrets are the same", missing("key") == missing("tls"), false)
}

func TestALogIsCutToItsEnd(t *testing.T) {
	var lines strings.Builder
	for i := range 60 {
		fmt.Fprintln(&lines, "line", i)
	}
	cut := cutLog(lines.String())
	check.Equal(t, "the lines", strings.Count(cut, "\n"), 50)
	check.Equal(t, "the first", strings.HasPrefix(cut, "line 10\n"), true)

	cut = cutLog(strings.Repeat("€", 10000) + "the end")
	check.Equal(t, "whether it fits", len(cut) <= 8<<10 && len(cut) > 8000, true)
	check.Equal(t, "whether it is text", utf8.ValidString(cut) && strings.HasSuffix(cut, "the end"), true)
}

func TestTheSecretsThatAPodUses(t *testing.T) {
	used := decode[corev1.Pod](t, `spec: {
		initContainers: [{envFrom: [{secretRef: {name: a}}]}],
		containers: [{env: [{name: A, value: x}, {name: B, valueFrom: {secretKeyRef: {name: b, key: k}}}]}],
		volumes: [{secret: {secretName: c}}, {projected: {sources: [{secret: {name: d}}, {configMap: {name: e}}]}}]}`)
	check.Equal(t, "the names", secretsOf(used), []string{"a", "b", "c", "d"})
}

func TestAProbesOutputIsNoCauseOfItsPod(t *testing.T) {
	e := evidence{
		object:   &manifest.Object{Object: decode[map[string]any](t, "{kind: Pod, metadata: {uid: pod}}")},
		pods:     []corev1.Pod{pod(t, `{phase: Running, conditions: [{type: Ready, status: "True"}]}`)},
		warnings: []corev1.Event{decode[corev1.Event](t, containerWarning("Unhealthy", "probe failed: hunter22"))},
	}
	check.Equal(t, "the symptoms", len(e.symptoms()), 0)
}
