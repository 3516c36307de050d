package health

import (
	"slices"
	"strings"
)

// builtInGroups lists Kubernetes' own API groups that have a dot. The ending k8s.io does not tell, since the Gateway
// API and others define custom resources under it.
var builtInGroups = []string{
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io",
	"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
	"internal.apiserver.k8s.io", "networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io",
	"scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io",
}

// isBuiltIn reports whether an API group is Kubernetes' own. The group of a custom resource must have a dot.
func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || slices.Contains(builtInGroups, group)
}

// builtIn judges a kind of Kubernetes' own that has no rule. The conventions of operators do not hold for these: a
// PersistentVolume that is Pending, or a FlowSchema with a false condition, is not unwell.
func builtIn(o fields) Result {
	switch ready := o.condition("Ready"); {
	case o.lags(o.get("status", "observedGeneration")), o.lags(ready.get("observedGeneration")):
		return waitingForController
	case ready != nil && !ready.isTrue():
		return progressing("not ready: %s", ready.explanation())
	}
	return healthy
}
