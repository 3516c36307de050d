package health

import (
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// The messages in this file leave out counts. Each new message is a new row of history, so a rollout would write a
// row for every pod.

var (
	updating    = progressing("pods are being updated")
	unavailable = progressing("not all pods are available")
)

func deployment(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	updated := o.statusCount("updatedReplicas")
	switch {
	case o.flag("spec", "paused"):
		return suspended("the rollout is paused")
	case o.statusIsStale():
		return updating
	case o.condition("Progressing").text("reason") == "ProgressDeadlineExceeded":
		return degraded("the rollout passed its progress deadline")
	case updated < wanted, o.statusCount("replicas") > updated:
		return updating
	case o.statusCount("availableReplicas") < updated:
		return unavailable
	}
	return healthy
}

func statefulSet(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	partition, partitioned := o.number("spec", "updateStrategy", "rollingUpdate", "partition")
	switch {
	case o.statusCount("observedGeneration") == 0, o.statusIsStale():
		return updating
	case o.statusCount("readyReplicas") < wanted:
		return unavailable
	case partitioned && o.statusCount("updatedReplicas") < wanted-partition:
		return updating
	case o.get("spec", "updateStrategy", "rollingUpdate") != nil, updatesOnDelete(o):
		return healthy
	case o.text("status", "updateRevision") != o.text("status", "currentRevision"):
		return updating
	}
	return healthy
}

func updatesOnDelete(o fields) bool { return o.text("spec", "updateStrategy", "type") == "OnDelete" }

func daemonSet(o fields) Result {
	wanted := o.statusCount("desiredNumberScheduled")
	switch {
	case o.statusIsStale():
		return updating
	case o.statusCount("updatedNumberScheduled") < wanted && !updatesOnDelete(o):
		return updating
	case o.statusCount("numberAvailable") < wanted:
		return unavailable
	}
	return healthy
}

func replicaSet(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	switch failure := o.condition("ReplicaFailure"); {
	case o.statusIsStale():
		return updating
	case failure.isTrue():
		return degraded("cannot create pods: %s", failure.explanation())
	case o.statusCount("availableReplicas") < wanted:
		return unavailable
	}
	return healthy
}

// isLongLived reports whether a pod is meant to keep running. Any other pod is Progressing until it ends.
func isLongLived(pod fields) bool {
	annotation := func(name string) string { return pod.text("metadata", "annotations", manifest.ArgoPrefix+name) }
	ignoresPolicy := annotation("ignore-restart-policy") == "true" && annotation("hook") == ""
	return ignoresPolicy || pod.text("spec", "restartPolicy") == "Always"
}

// isFailure reports whether the reason for which a container waits is a failure, such as ErrImagePull.
func isFailure(reason string) bool {
	return strings.HasPrefix(reason, "Err") ||
		strings.HasSuffix(reason, "Error") ||
		strings.HasSuffix(reason, "BackOff")
}

func pod(o fields) Result {
	longLived := isLongLived(o)
	restarted := false
	for _, container := range o.list("status", "containerStatuses") {
		if reason := container.text("state", "waiting", "reason"); longLived && isFailure(reason) {
			return degraded("container %s: %s", container.text("name"), reason)
		}
		if container.get("lastState", "terminated") != nil {
			restarted = true
		}
	}

	switch phase := o.text("status", "phase"); {
	case phase == "Pending":
		return progressing("pending")
	case phase == "Succeeded":
		return healthy
	case phase == "Failed":
		return degraded("failed: %s", o.text("status", "message"))
	case phase != "Running":
		return unknown("its phase is %q", phase)
	case !longLived:
		return progressing("running")
	case o.condition("Ready").isTrue():
		return healthy
	case restarted:
		return degraded("not ready after a restart")
	}
	return progressing("not ready")
}

func job(o fields) Result {
	switch {
	case o.condition("Failed").isTrue():
		return degraded("failed: %s", o.condition("Failed").explanation())
	case o.condition("Complete").isTrue():
		return healthy
	case o.condition("Suspended").isTrue():
		return suspended("suspended")
	}
	return progressing("running")
}

func cronJob(o fields) Result {
	// RFC 3339 times in UTC sort as text.
	succeeded, scheduled := o.text("status", "lastSuccessfulTime"), o.text("status", "lastScheduleTime")
	switch {
	case o.flag("spec", "suspend"):
		return healthy
	case o.get("status") == nil:
		return waitingForController
	case len(o.list("status", "active")) == 0 && succeeded < scheduled:
		return degraded("its last job did not succeed")
	}
	return healthy
}

func workflow(o fields) Result {
	switch phase := o.text("status", "phase"); phase {
	case "", "Pending", "Running":
		return progressing("running")
	case "Failed", "Error":
		return degraded("failed: %s", o.text("status", "message"))
	case "Succeeded":
		return healthy
	default:
		return unknown("its phase is %q", phase)
	}
}
