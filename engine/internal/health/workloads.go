package health

import (
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// The messages here leave out counts: each new message is a new row of history,
// and a rollout would write one for every pod.

var (
	updating    = is(model.Progressing, "pods are being updated")
	unavailable = is(model.Progressing, "not all pods are available")
)

func deployment(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	updated := o.count("updatedReplicas")
	switch {
	case o.flag("spec", "paused"):
		return is(model.Suspended, "the rollout is paused")
	case o.stale():
		return updating
	case o.condition("Progressing").text("reason") == "ProgressDeadlineExceeded":
		return is(model.Degraded, "the rollout passed its progress deadline")
	case updated < wanted, o.count("replicas") > updated:
		return updating
	case o.count("availableReplicas") < updated:
		return unavailable
	}
	return healthy
}

func statefulSet(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	partition, partitioned := o.number("spec", "updateStrategy", "rollingUpdate", "partition")
	switch {
	case o.count("observedGeneration") == 0, o.stale():
		return updating
	case o.count("readyReplicas") < wanted:
		return unavailable
	case partitioned && o.count("updatedReplicas") < wanted-partition:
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
	wanted := o.count("desiredNumberScheduled")
	switch {
	case o.stale():
		return updating
	case updatesOnDelete(o):
		return healthy
	case o.count("updatedNumberScheduled") < wanted:
		return updating
	case o.count("numberAvailable") < wanted:
		return unavailable
	}
	return healthy
}

func replicaSet(o fields) Result {
	wanted, _ := o.number("spec", "replicas")
	switch failure := o.condition("ReplicaFailure"); {
	case o.stale():
		return updating
	case failure.isTrue():
		return is(model.Degraded, "cannot create pods: %s", failure.why())
	case o.count("availableReplicas") < wanted:
		return unavailable
	}
	return healthy
}

func pod(o fields) Result {
	annotation := func(name string) string { return o.text("metadata", "annotations", manifest.ArgoPrefix+name) }
	// A pod that is meant to end is Progressing until it does.
	longLived := o.text("spec", "restartPolicy") == "Always" || annotation("ignore-restart-policy") == "true" && annotation("hook") == ""
	restarted := false
	for _, container := range o.list("status", "containerStatuses") {
		reason := container.text("state", "waiting", "reason")
		stuck := strings.HasPrefix(reason, "Err") || strings.HasSuffix(reason, "Error") || strings.HasSuffix(reason, "BackOff")
		if longLived && stuck {
			return is(model.Degraded, "container %s: %s", container.text("name"), reason)
		}
		restarted = restarted || container.get("lastState", "terminated") != nil
	}
	switch phase := o.text("status", "phase"); {
	case phase == "Pending":
		return is(model.Progressing, "pending")
	case phase == "Succeeded":
		return healthy
	case phase == "Failed":
		return is(model.Degraded, "failed: %s", o.text("status", "message"))
	case phase != "Running":
		return is(model.HealthUnknown, "its phase is %q", phase)
	case !longLived:
		return is(model.Progressing, "running")
	case o.condition("Ready").isTrue():
		return healthy
	case restarted:
		return is(model.Degraded, "not ready after a restart")
	}
	return is(model.Progressing, "not ready")
}

func job(o fields) Result {
	switch {
	case o.condition("Failed").isTrue():
		return is(model.Degraded, "failed: %s", o.condition("Failed").why())
	case o.condition("Complete").isTrue():
		return healthy
	case o.condition("Suspended").isTrue():
		return is(model.Suspended, "suspended")
	}
	return is(model.Progressing, "running")
}

func cronJob(o fields) Result {
	// RFC 3339 times in UTC sort as text.
	succeeded, scheduled := o.text("status", "lastSuccessfulTime"), o.text("status", "lastScheduleTime")
	switch {
	case o.flag("spec", "suspend"):
		return healthy
	case o.get("status") == nil:
		return waitingForController
	case len(o.list("status", "active")) == 0 && succeeded != "" && succeeded < scheduled:
		return is(model.Degraded, "its last job did not succeed")
	}
	return healthy
}

func workflow(o fields) Result {
	switch phase := o.text("status", "phase"); phase {
	case "", "Pending", "Running":
		return is(model.Progressing, "running")
	case "Failed", "Error":
		return is(model.Degraded, "failed: %s", o.text("status", "message"))
	case "Succeeded":
		return healthy
	default:
		return is(model.HealthUnknown, "its phase is %q", phase)
	}
}
