package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// This file has the rules for the operators that depart from the conventions.

// certificate is cert-manager's. Its Ready is false, often with a reason that sounds like a failure, until the
// certificate has been issued.
func certificate(o fields) Result {
	if issuing := o.condition("Issuing"); issuing.isTrue() {
		return progressing("being issued: %s", issuing.explanation())
	}
	return awaiting("Ready")(o)
}

// clusterExternalSecret reads only the last condition, since older releases of the operator append each new state.
func clusterExternalSecret(o fields) Result {
	conditions := o.list("status", "conditions")
	if len(conditions) == 0 {
		return unreported
	}
	if last := conditions[len(conditions)-1]; last.text("type") != "Ready" || !last.isTrue() {
		return degraded("not ready in every namespace: %s", last.explanation())
	}
	return healthy
}

// gateway adds a Gateway's listeners, one of which may be broken while the Gateway itself is accepted.
func gateway(o fields) Result {
	// Ready was the name of Programmed before version 0.6 of the API.
	sign := awaiting("Programmed", "Ready")(o)
	if sign == waitingForController {
		return sign
	}
	for _, listener := range o.list("status", "listeners") {
		if own := readConditions(listener.list("conditions")).sign(); own.Message != "" {
			sign = worst(sign, result(own.Health, "listener %s: %s", listener.text("name"), own.Message))
		}
	}
	return sign
}

// strimzi reads a NotReady condition, whose reason is Creating at first, and after that the name of an exception.
func strimzi(o fields) Result {
	sign := awaiting("Ready")(o)
	if sign == waitingForController || sign.Health == model.Suspended {
		return sign
	}
	notReady := o.condition("NotReady")
	failed := notReady.isTrue() && !wordsOf(notReady.text("reason")).sayProgress()
	return cmp.Or(degradedIf(failed, notReady), sign)
}

// scaler is KEDA's ScaledObject or ScaledJob. It falls back to a fixed number of replicas when its metrics fail.
func scaler(o fields) Result {
	fallback := o.condition("Fallback")
	return worst(decidedBy("Ready")(o), degradedIf(fallback.isTrue() && !o.condition("Paused").isTrue(), fallback))
}

// prometheus is a workload of the Prometheus operator. Available is "Degraded" while some pods are ready, and false
// while none is.
func prometheus(o fields) Result {
	sign := awaiting("Available")(o)
	available := o.condition("Available")
	// A single pod that restarts is not a failure, as it is not for a StatefulSet.
	starting := available.text("reason") == "StatefulSetNotFound" ||
		strings.Contains(available.text("message"), "containers with")
	switch {
	case sign == waitingForController, sign.Health == model.Suspended, o.condition("Reconciled").isFalse():
		return sign
	case available.isFalse() && starting:
		return unavailable
	}
	return cmp.Or(degradedIf(available.isFalse(), available), sign)
}

// postgresCluster is CloudNativePG's, whose phase is a sentence. Its conditions also cover backups, which fail
// whenever a site is offline, so they are left out.
func postgresCluster(o fields) Result {
	switch phase := o.text("status", "phase"); {
	case o.annotation("cnpg.io/hibernation") == "on":
		return paused("hibernated")
	case o.annotation("cnpg.io/reconciliationLoop") == "disabled":
		return paused("its reconciliation is disabled")
	case phase == "":
		return unreported
	case phase == "Cluster in healthy state":
		return healthy
	case phase == "Waiting for user action", phase == "Cluster upgrade delayed":
		return suspended("%s", phase)
	case wordsOf(phase).sayFailure():
		return degraded("%s: %s", phase, o.text("status", "phaseReason"))
	default:
		return progressing("%s", phase)
	}
}

// crossplane covers packages, definitions and managed resources. Synced says only that the last call to the cloud
// worked, so it is no sign of health.
func crossplane(o fields) Result {
	kind := o.text("kind")
	isConfiguration := strings.HasSuffix(kind, "Config") || slices.Contains(crossplaneConfiguration, kind)
	if isConfiguration && o.get("spec", "forProvider") == nil {
		return conventional(o)
	}
	if o.annotation("crossplane.io/paused") == "true" {
		return paused("its reconciliation is paused")
	}
	return awaiting("Ready", "Healthy", "RevisionHealthy", "Established", "Succeeded", "Scheduling", "Watching")(o)
}

// crossplaneConfiguration lists the kinds that need no status, besides those such as ProviderConfig.
var crossplaneConfiguration = []string{
	"Composition", "CompositionRevision", "Lock", "ManagedResourceActivationPolicy", "ProviderConfigUsage",
}
