package manifest

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Manager is reckon's name in managedFields.
const Manager = "reckon"

// CanaryManager is the name under which canaries write.
const CanaryManager = "reckon-canary"

// ClientSideApply is the manager of a plain kubectl apply.
const ClientSideApply = "kubectl-client-side-apply"

// BeforeFirstApply is the manager to which the server gives all fields of an object that
// has no managedFields when it is first applied. It stands for unknown people and controllers alike.
const BeforeFirstApply = "before-first-apply"

// kubectlLike lists the managers of kubectl apply, and of Argo CD, which applies as kubectl does.
// kubectl-create is left out: if someone created a Secret with 'kubectl create' and git defines it without data,
// reckon must leave the data alone.
var kubectlLike = []string{
	ClientSideApply, "kubectl", "kubectl-last-applied", "argocd-controller", "argocd-application-controller",
}

// deployTool matches the managers of Helm, Flux, Rancher Fleet, kapp, Terraform's providers,
// and the manifest folder and Helm controller of k3s and RKE2.
var deployTool = regexp.MustCompile(`(?i)^(` +
	`helm(_v\d+)?|helm-controller(@.*)?|kustomize-controller|flux|fleet-?agent|kapp|` +
	`terraform(-provider-.*)?|hashicorp|deploy@.*)$`)

// AppliesLikeKubectl reports whether a manager is kubectl apply or Argo CD.
func AppliesLikeKubectl(manager string) bool { return slices.Contains(kubectlLike, manager) }

// IsPredecessor reports whether a manager is a tool that may have deployed an object before reckon did.
// reckon inherits the fields of such a tool.
func IsPredecessor(manager string) bool {
	return AppliesLikeKubectl(manager) || deployTool.MatchString(manager)
}

// controllerName matches the managers of Kubernetes itself, and the names that
// controllers commonly go by. Any other manager is taken for a person or a script.
var controllerName = regexp.MustCompile(`(?i)` +
	`^(kube-|kubelet|k3s|rke2|k0s|microshift|keda|flagger|metallb|rancher)|` +
	`^(reckon-canary|manager)$|` +
	`controller|autoscaler|injector|scheduler|provisioner|reloader|cert-manager|.[-_]operator|external-secrets`)

// IsController reports whether a manager is, by its name, a controller.
func IsController(manager string) bool {
	return controllerName.MatchString(manager) && !IsPredecessor(manager)
}

// IsManualManager reports whether a manager is a person, or a script or tool that people run.
func IsManualManager(manager string) bool {
	return manager != Manager && manager != BeforeFirstApply && !IsController(manager)
}

// FieldSet returns the fields that an entry owns, or none if they cannot be read.
func FieldSet(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil {
		return set
	}
	if err := set.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return &fieldpath.Set{}
	}
	return set
}

// FieldNames returns the names along a managed field's path, without its list items.
func FieldNames(field fieldpath.Path) (names []string) {
	for _, step := range field {
		if step.FieldName != nil {
			names = append(names, *step.FieldName)
		}
	}
	return names
}
