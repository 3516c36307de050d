package health

import (
	"encoding/json"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

func service(o fields) Result {
	if o.text("spec", "type") == "LoadBalancer" {
		return loadBalanced(o)
	}
	return healthy
}

func loadBalanced(o fields) Result {
	if len(o.list("status", "loadBalancer", "ingress")) == 0 {
		return is(model.Progressing, "no load balancer has given it an address")
	}
	return healthy
}

func claim(o fields) Result {
	switch phase := o.text("status", "phase"); phase {
	case "Bound":
		return healthy
	case "Pending":
		return is(model.Progressing, "not bound to a volume")
	case "Lost":
		return is(model.Degraded, "its volume is lost")
	default:
		return is(model.HealthUnknown, "its phase is %q", phase)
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
	if text := o.text("metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions"); text != "" && o.text("apiVersion") == "autoscaling/v1" {
		if json.Unmarshal([]byte(text), &conditions) != nil {
			return is(model.HealthUnknown, "its conditions annotation is not JSON")
		}
	}
	for _, c := range conditions {
		if slices.Contains(autoscalerFailures[c.text("type")], c.text("reason")) {
			return is(model.Degraded, "cannot scale: %s", c.text("reason"))
		}
	}
	if findCondition(conditions, "AbleToScale").isTrue() || findCondition(conditions, "ScalingLimited").isTrue() {
		return healthy
	}
	return is(model.Progressing, "not yet able to scale")
}

func disruptionBudget(o fields) Result {
	conditions := o.list("status", "conditions")
	if len(conditions) == 0 {
		return waitingForController
	}
	for _, c := range conditions {
		if c.text("status") == "False" && c.text("reason") != "InsufficientPods" {
			return is(model.Degraded, "%s is false: %s", c.text("type"), c.why())
		}
	}
	return healthy
}

func apiService(o fields) Result {
	if available := o.condition("Available"); !available.isTrue() {
		return is(model.Progressing, "not available: %s", available.text("reason"))
	}
	return healthy
}

func definition(o fields) Result {
	names, established := o.condition("NamesAccepted"), o.condition("Established")
	switch {
	case len(o.list("status", "conditions")) == 0, o.condition("Terminating").isTrue(), established.text("reason") == "Installing":
		return is(model.Progressing, "being installed or removed")
	case names.text("status") == "False":
		return is(model.Degraded, "its names were refused: %s", names.why())
	case o.condition("NonStructuralSchema").isTrue():
		return is(model.Degraded, "its schema is not structural: %s", o.condition("NonStructuralSchema").why())
	case !established.isTrue():
		return is(model.Degraded, "not established: %s", established.why())
	}
	return healthy
}
