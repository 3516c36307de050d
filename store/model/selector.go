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
	parts := strings.Split(text, "/")
	if argo := strings.SplitN(text, ":", 3); len(argo) == 3 && !strings.Contains(argo[0], "/") {
		parts = append([]string{strings.TrimSuffix(argo[1]+"."+argo[0], ".")}, strings.Split(argo[2], "/")...)
	}
	switch {
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return Selector{Kind: parts[0], Name: parts[1]}, nil
	case len(parts) == 3:
		return Selector{parts[0], parts[1], parts[2]}, nil
	}
	return Selector{}, fmt.Errorf("%q is not KIND/NAME; write it like Deployment/till", text)
}

func (s Selector) String() string { return path.Join(s.Kind, s.Namespace, s.Name) }

// shortKinds are kubectl's short names.
var shortKinds = map[string]string{
	"cm": "configmap", "crd": "customresourcedefinition", "cj": "cronjob", "deploy": "deployment", "ds": "daemonset",
	"hpa": "horizontalpodautoscaler", "ing": "ingress", "netpol": "networkpolicy", "ns": "namespace", "pdb": "poddisruptionbudget",
	"po": "pod", "pv": "persistentvolume", "pvc": "persistentvolumeclaim", "rs": "replicaset", "sa": "serviceaccount",
	"sc": "storageclass", "sts": "statefulset", "svc": "service", "app": "application", "no": "node", "ev": "event", "ep": "endpoints",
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
	return s.SelectsKind(key) && s.Name == key.Name && (s.Namespace == "" || key.Namespace == "" || s.Namespace == key.Namespace)
}
