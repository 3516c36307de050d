package shape

import (
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Parked reports whether a workload is scaled to zero. A DaemonSet is parked by a node selector that no node matches.
func Parked(workload *manifest.Object) bool {
	if workload.GetKind() == "DaemonSet" {
		return nested(workload.Object, "spec", "template", "spec", "nodeSelector")[flagger.ParkingSelector] != nil
	}
	return Number(workload, "spec", "replicas") == 0
}

// Scale returns the merge patch that sets a workload's replicas. Zero parks a DaemonSet, and any other number lets it
// run again.
func Scale(workload *manifest.Object, replicas int64) []byte {
	if workload.GetKind() != "DaemonSet" {
		return fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	}
	const format = `{"spec": {"template": {"spec": {"nodeSelector": {%q: %s}}}}}`
	if replicas == 0 {
		return fmt.Appendf(nil, format, flagger.ParkingSelector, `"true"`)
	}
	return fmt.Appendf(nil, format, flagger.ParkingSelector, "null")
}

// Readiness reports whether a workload has rolled out with at least a percentage of its pods available, and whether
// its controller has given up on the rollout.
func Readiness(workload *manifest.Object, percent int64) (ready, stuck bool) {
	status := func(field string) int64 { return Number(workload, "status", field) }
	if Parked(workload) || status("observedGeneration") < workload.GetGeneration() {
		return false, false
	}

	if workload.GetKind() == "DaemonSet" {
		updated := status("updatedNumberScheduled")
		return updated >= status("desiredNumberScheduled") && status("numberAvailable") >= updated*percent/100, false
	}

	updated := status("updatedReplicas")
	rolledOut := updated >= Number(workload, "spec", "replicas") && status("replicas") <= updated
	ready = rolledOut && status("availableReplicas") >= updated*percent/100
	conditions := items(nested(workload.Object, "status"), "conditions")
	stuck = slices.ContainsFunc(conditions, func(c fields) bool { return c["reason"] == "ProgressDeadlineExceeded" })
	return ready, stuck
}
