package model

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Selector names objects as a person would on a command line.
type Selector struct {
	// Kind is spelled as for kubectl: in any case, plural or short, and with or without .group.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ParseSelector reads KIND/NAME, KIND/NAMESPACE/NAME, or Argo CD's GROUP:KIND:[NAMESPACE/]NAME.
func ParseSelector(text string) (Selector, error) {
	parts := splitSelector(text)
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return Selector{}, fmt.Errorf("%q is not KIND/NAME; write it like Deployment/till", text)
	}
	if len(parts) == 2 {
		return Selector{Kind: parts[0], Name: parts[1]}, nil
	}
	return Selector{Kind: parts[0], Namespace: parts[1], Name: parts[2]}, nil
}

// splitSelector returns the kind, the namespace if there is one, and the name.
func splitSelector(text string) []string {
	// A colon after a slash is part of a name, as in ClusterRole/system:aggregate:view.
	argo := strings.SplitN(text, ":", 3)
	if len(argo) < 3 || strings.Contains(argo[0], "/") {
		return strings.Split(text, "/")
	}
	kind := strings.TrimSuffix(argo[1]+"."+argo[0], ".")
	return append([]string{kind}, strings.Split(argo[2], "/")...)
}

func (s Selector) String() string { return path.Join(s.Kind, s.Namespace, s.Name) }

// shortKinds are kubectl's short names.
var shortKinds = map[string]string{
	"app":    "application",
	"cj":     "cronjob",
	"cm":     "configmap",
	"crd":    "customresourcedefinition",
	"deploy": "deployment",
	"ds":     "daemonset",
	"ep":     "endpoints",
	"ev":     "event",
	"hpa":    "horizontalpodautoscaler",
	"ing":    "ingress",
	"netpol": "networkpolicy",
	"no":     "node",
	"ns":     "namespace",
	"pdb":    "poddisruptionbudget",
	"po":     "pod",
	"pv":     "persistentvolume",
	"pvc":    "persistentvolumeclaim",
	"rs":     "replicaset",
	"sa":     "serviceaccount",
	"sc":     "storageclass",
	"sts":    "statefulset",
	"svc":    "service",
}

// SelectsKind reports whether an object is of the selector's kind.
func (s Selector) SelectsKind(key ResourceKey) bool {
	word, group, _ := strings.Cut(strings.ToLower(s.Kind), ".")
	kind := strings.ToLower(key.Kind)
	spellings := []string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}
	return (slices.Contains(spellings, word) || shortKinds[word] == kind) && (group == "" || group == key.Group)
}

// Selects reports whether the selector names an object.
func (s Selector) Selects(key ResourceKey) bool {
	inNamespace := s.Namespace == "" || key.Namespace == "" || s.Namespace == key.Namespace
	return s.SelectsKind(key) && s.Name == key.Name && inNamespace
}
