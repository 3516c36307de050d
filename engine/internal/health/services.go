package health

import (
	"encoding/json"
	"slices"
)

func service(o fields) Result {
	if o.text("spec", "type") == "LoadBalancer" {
		return loadBalanced(o)
	}
	return healthy
}

func loadBalanced(o fields) Result {
	if len(o.list("status", "loadBalancer", "ingress")) == 0 {
		return progressing("no load balancer has given it an address")
	}
	return healthy
}

func volumeClaim(o fields) Result {
	switch phase := o.text("status", "phase"); phase {
	case "Bound":
		return healthy
	case "Pending":
		return progressing("not bound to a volume")
	case "Lost":
		return degraded("its volume is lost")
	default:
		return unknown("its phase is %q", phase)
	}
}

// autoscalerFailures lists, for each condition, the reasons that mean Degraded.
var autoscalerFailures = map[string][]string{
	"AbleToScale": {"FailedGetScale", "FailedUpdateScale"},
	"ScalingActive": {
		"FailedGetResourceMetric", "FailedGetObjectMetric", "FailedGetPodsMetric", "FailedGetExternalMetric",
		"FailedComputeMetricsReplicas", "InvalidSelector",
	},
}

func autoscaler(o fields) Result {
	conditions := o.list("status", "conditions")
	// The first version of the API has no conditions in its status, and keeps them in an annotation.
	annotation := o.text("metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions")
	if annotation != "" && o.text("apiVersion") == "autoscaling/v1" {
		if err := json.Unmarshal([]byte(annotation), &conditions); err != nil {
			return unknown("its conditions annotation is not JSON")
		}
	}

	for _, c := range conditions {
		if slices.Contains(autoscalerFailures[c.text("type")], c.text("reason")) {
			return degraded("cannot scale: %s", c.text("reason"))
		}
	}
	if findCondition(conditions, "AbleToScale").isTrue() || findCondition(conditions, "ScalingLimited").isTrue() {
		return healthy
	}
	return progressing("not yet able to scale")
}

func disruptionBudget(o fields) Result {
	conditions := o.list("status", "conditions")
	if len(conditions) == 0 {
		return waitingForController
	}
	for _, c := range conditions {
		if c.text("status") == "False" && c.text("reason") != "InsufficientPods" {
			return degraded("%s is false: %s", c.text("type"), c.explanation())
		}
	}
	return healthy
}

func apiService(o fields) Result {
	if available := o.condition("Available"); !available.isTrue() {
		return progressing("not available: %s", available.text("reason"))
	}
	return healthy
}

func customResourceDefinition(o fields) Result {
	names, established := o.condition("NamesAccepted"), o.condition("Established")
	installing := len(o.list("status", "conditions")) == 0 || established.text("reason") == "Installing"
	switch {
	case installing, o.condition("Terminating").isTrue():
		return progressing("being installed or removed")
	case names.text("status") == "False":
		return degraded("its names were refused: %s", names.explanation())
	case o.condition("NonStructuralSchema").isTrue():
		return degraded("its schema is not structural: %s", o.condition("NonStructuralSchema").explanation())
	case !established.isTrue():
		return degraded("not established: %s", established.explanation())
	}
	return healthy
}
