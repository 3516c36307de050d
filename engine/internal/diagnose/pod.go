package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/store/model"
)

func isLongLived(pod corev1.Pod) bool { return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways }

func hasEnded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func isStarting(pod corev1.Pod) bool {
	return !hasEnded(pod) && conditionOf(pod, corev1.PodReady).Status != corev1.ConditionTrue
}

func conditionOf(pod corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func isUnschedulable(pod corev1.Pod) bool {
	return conditionOf(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

// volumeClaimsOf names the volume claims that a pod mounts.
func volumeClaimsOf(pod corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

func (e evidence) podSymptoms(pod corev1.Pod) (found []Symptom) {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
	case conditionOf(pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulingGated:
		found = []Symptom{symptomOf(corev1.PodReasonSchedulingGated, "its scheduling gates have not been removed")}
	case isUnschedulable(pod):
		found = e.schedulingSymptoms(pod)
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		// The kubelet has evicted or refused the pod, and its containers' exit codes only follow from that.
		found = []Symptom{symptomOf(pod.Status.Reason, pod.Status.Message)}
	default:
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			found = append(found, e.containerSymptoms(pod, status)...)
		}
		if len(found) == 0 && pod.Status.Phase == corev1.PodPending {
			found = slices.Concat(e.setUpSymptoms(pod), e.initSymptoms(pod))
		}
	}

	for i := range found {
		found[i].Pod = pod.Name
	}
	return found
}

func (e evidence) schedulingSymptoms(pod corev1.Pod) (found []Symptom) {
	message := conditionOf(pod, corev1.PodScheduled).Message
	// A claim that waits for its first consumer is unbound too while no node fits, and is then not the cause.
	if strings.Contains(message, "unbound") {
		for _, name := range volumeClaimsOf(pod) {
			if uid, unbound := e.claims[name]; unbound {
				found = append(found, e.unboundClaim(name, uid))
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	// The rest is the same for nearly every pod.
	message, _, _ = strings.Cut(message, " preemption:")
	message, _, _ = strings.Cut(message, " no new claims to deallocate")
	return []Symptom{symptomOf(model.ReasonUnschedulable, "no node fits: "+message)}
}

// setUpSymptoms is for a pod whose volumes or network are not ready, which only events tell of.
func (e evidence) setUpSymptoms(pod corev1.Pod) []Symptom {
	for _, name := range volumeClaimsOf(pod) {
		if uid, unbound := e.claims[name]; unbound && e.lastWarning(uid, anyEvent) != nil {
			return []Symptom{e.unboundClaim(name, uid)}
		}
	}
	if conditionOf(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue {
		return nil
	}
	event := e.lastWarning(pod.UID, holdsPodUp)
	if event == nil {
		return nil
	}
	return []Symptom{symptomOf(event.Reason, event.Message)}
}

// longInit is how long an init container must have run to be named as what a pod waits for.
const longInit = 20 * time.Second

// initSymptoms is for an init container that does not end, as when it waits for a database. Its log says what for.
func (e evidence) initSymptoms(pod corev1.Pod) []Symptom {
	for _, status := range pod.Status.InitContainerStatuses {
		isSidecar := containerOf(pod, status.Name).RestartPolicy != nil
		running := status.State.Running
		if running != nil && !isSidecar && e.now.Sub(running.StartedAt.Time) > longInit {
			s := symptomOf(model.ReasonInitializing, "the init container "+status.Name+" has not ended yet")
			s.Container = status.Name
			s.logRef = cluster.LogRef{Namespace: pod.Namespace, Pod: pod.Name, Container: status.Name}
			return []Symptom{s}
		}
	}
	return nil
}

// noPullSecret is the reason of the warning that names the image pull Secrets that do not exist.
const noPullSecret = "FailedToRetrieveImagePullSecret"

// holdsPodUp reports whether a warning says why a pod that has a node does not get to start its containers.
func holdsPodUp(event corev1.Event) bool {
	switch event.Reason {
	case "FailedScheduling", "DNSConfigForming", "MissingClusterDNS", noPullSecret:
		// The first is from before the pod had a node. The others come for pods that run well, too.
		return false
	}
	// A container's trouble shows in its status a moment later, and in better words.
	// The kubelet follows the warning that names a missing volume with one that only says that it has timed out.
	return isOfWholeObject(event) && !strings.HasPrefix(event.Message, "Unable to attach or mount")
}

func (e evidence) containerSymptoms(pod corev1.Pod, status corev1.ContainerStatus) (found []Symptom) {
	if s, failed := waitingSymptom(pod, status); failed {
		found = append(found, s)
		event := e.lastWarning(pod.UID, func(event corev1.Event) bool { return event.Reason == noPullSecret })
		if event != nil && s.Reason == model.ReasonImagePull {
			found = append(found, symptomOf(event.Reason, event.Message))
		}
	} else if s, failed := exitSymptom(pod, status); failed {
		s.JustStarted = s.Running && e.now.Sub(status.State.Running.StartedAt.Time).Abs() < SteadyAfter
		s.Message += e.whyKilled(pod, status)
		found = append(found, s)
	}
	if s, failed := e.probeSymptom(pod, status); failed {
		found = append(found, s)
	}

	for i := range found {
		found[i].Container = status.Name
	}
	return found
}

// whyKilled completes the message of an exit that the kubelet has brought about, or returns "".
// The exit code alone would blame the program.
func (e evidence) whyKilled(pod corev1.Pod, status corev1.ContainerStatus) string {
	end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	failed := func(event corev1.Event) string {
		probe, _, _ := strings.Cut(event.Message, " probe failed")
		switch {
		case !isOfContainer(event, status.Name) || timeOf(event).Before(end.StartedAt.Time):
			return ""
		case event.Reason == "FailedPostStartHook":
			return "postStart hook"
		case event.Reason == model.ReasonProbe && (probe == "Liveness" || probe == "Startup"):
			return strings.ToLower(probe) + " probe"
		}
		return ""
	}
	if event := e.lastWarning(pod.UID, func(event corev1.Event) bool { return failed(event) != "" }); event != nil {
		return ", after its " + failed(*event) + " had failed"
	}
	return ""
}

func isOfContainer(event corev1.Event, name string) bool {
	return strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+name+"}")
}

// waitingSymptom is for a container that cannot be started.
func waitingSymptom(pod corev1.Pod, status corev1.ContainerStatus) (Symptom, bool) {
	waiting := status.State.Waiting
	if waiting == nil {
		return Symptom{}, false
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return Symptom{}, false
	case model.ReasonCrashLoop, "RunContainerError":
		if status.LastTerminationState.Terminated != nil {
			// How it has ended says more.
			return Symptom{}, false
		}
	case "PostStartHookError":
		// The kubelet's message may quote what the hook's command has printed, and that is like a log.
		s := symptomOf(waiting.Reason, "the postStart hook of the container "+status.Name+" has failed")
		s.logRef = cluster.LogRef{Namespace: pod.Namespace, Pod: pod.Name, Container: status.Name}
		s.output = waiting.Message
		return s, true
	case "ErrImagePull", model.ReasonImagePull:
		// The kubelet goes back and forth between the two reasons.
		image := containerOf(pod, status.Name).Image
		_, why, _ := strings.Cut(waiting.Message, "ErrImagePull: ")
		if waiting.Reason == "ErrImagePull" {
			why = waiting.Message
		}
		s := symptomOf(model.ReasonImagePull, strings.TrimSuffix(fmt.Sprintf("cannot pull %s: %s", image, why), ": "))
		s.detail = image
		return s, true
	}
	message := fmt.Sprintf("the container %s cannot start: %s", status.Name, waiting.Message)
	return symptomOf(waiting.Reason, strings.TrimSuffix(message, ": ")), true
}

func containerOf(pod corev1.Pod, name string) corev1.Container {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

// exitSymptom is for a container that has ended badly, whether or not it has been started again.
func exitSymptom(pod corev1.Pod, status corev1.ContainerStatus) (Symptom, bool) {
	end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	// Every container ends for an unknown reason when its node restarts.
	if end == nil || strings.HasSuffix(end.Reason, "Unknown") {
		return Symptom{}, false
	}
	isMain := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == status.Name })
	if mayEnd := !isLongLived(pod) || !isMain; mayEnd && end.ExitCode == 0 {
		return Symptom{}, false
	}

	s := Symptom{Restarts: status.RestartCount, Running: status.State.Running != nil, detail: fmt.Sprint(end.ExitCode)}
	s.ExitCode = new(int(end.ExitCode))
	s.Reason, s.Message = exitReason(pod, end), exitMessage(containerOf(pod, status.Name), end)
	s.logRef = cluster.LogRef{Namespace: pod.Namespace, Pod: pod.Name, Container: status.Name, Previous: s.Running}
	return s, true
}

func exitReason(pod corev1.Pod, end *corev1.ContainerStateTerminated) string {
	switch {
	case end.Reason == model.ReasonOutOfMemory:
		return model.ReasonOutOfMemory
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return model.ReasonFailed
	}
	return model.ReasonCrashLoop
}

func exitMessage(container corev1.Container, end *corev1.ContainerStateTerminated) string {
	subject := "the container " + container.Name
	limit, limited := container.Resources.Limits[corev1.ResourceMemory]
	switch {
	case end.Reason == model.ReasonOutOfMemory && limited:
		return fmt.Sprintf("%s was killed for using more memory than its limit of %s", subject, &limit)
	case end.Reason == model.ReasonOutOfMemory:
		return subject + " was killed because the node ran out of memory"
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		// This message is the runtime's. In any other case it is the container's own, and may be its log.
		return subject + " cannot start: " + end.Message
	}
	return fmt.Sprintf("%s exited with code %d", subject, end.ExitCode)
}

// probeSymptom is for a container that a probe keeps from being ready, or has had killed.
func (e evidence) probeSymptom(pod corev1.Pod, status corev1.ContainerStatus) (Symptom, bool) {
	running := status.State.Running != nil
	event := e.lastWarning(pod.UID, func(event corev1.Event) bool {
		// The readiness probe of a container that is down fails as a matter of course.
		isTelling := running || !strings.HasPrefix(event.Message, "Readiness")
		return event.Reason == model.ReasonProbe && isOfContainer(event, status.Name) && isTelling
	})
	if event == nil || status.Ready {
		return Symptom{}, false
	}

	kind, _, _ := strings.Cut(event.Message, " ")
	_, result, _ := strings.Cut(event.Message, ": ")
	s := Symptom{Restarts: status.RestartCount, detail: kind}
	s.Reason = model.ReasonProbe
	s.Message = fmt.Sprintf("the %s probe of the container %s fails", strings.ToLower(kind), status.Name)
	s.logRef = cluster.LogRef{Namespace: pod.Namespace, Pod: pod.Name, Container: status.Name}

	container := containerOf(pod, status.Name)
	probe := map[string]*corev1.Probe{
		"Readiness": container.ReadinessProbe, "Liveness": container.LivenessProbe, "Startup": container.StartupProbe,
	}[kind]
	if probe == nil || probe.Exec != nil {
		// What a command prints is like a log, and must stay out of the database.
		s.output = result
	} else if result != "" {
		s.Message += ": " + result
	}
	return s, true
}
