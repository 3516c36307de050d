package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// ResourceKey names an object in a cluster, whatever its API version.
type ResourceKey struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String reads "Deployment shop/till", or "Namespace shop".
func (k ResourceKey) String() string {
	if k.Namespace == "" {
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

// FluxGroup is the API group under which reckon keeps the Flux objects that it runs. Their names there include their
// namespaces. Flux's own groups are left to the objects that go to a cluster.
const FluxGroup = "reckon"

var fluxKinds = []string{
	"Kustomization", "HelmRelease",
	"GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "ArtifactGenerator", "Bucket",
}

// IsChild reports whether the key is that of an application, a set or a Flux source that reckon runs
// itself. Such a key has no namespace, since its name is unique on the node.
func (k ResourceKey) IsChild() bool {
	return k.IsChildKind() && k.Namespace == ""
}

// IsChildKind reports whether the key is of a kind that can be a child, whoever runs it.
func (k ResourceKey) IsChildKind() bool {
	isArgos := k.Group == "argoproj.io" && (k.Kind == "Application" || k.Kind == "ApplicationSet")
	return isArgos || k.Group == FluxGroup && slices.Contains(fluxKinds, k.Kind)
}

// IsApplication reports whether the key is that of a child which is an application. It is known by the key's name.
func (k ResourceKey) IsApplication() bool {
	return k.IsChildKind() && (k.Kind == "Application" || k.Kind == "Kustomization" || k.Kind == "HelmRelease")
}

// FullName returns the name among some that a command means. The name of a Flux object may be given without its
// kind and its namespace, if only one has it. With no such name, FullName returns the one that it was given.
func FullName(name string, known []string) (string, error) {
	var fitting []string
	for _, full := range known {
		parts := strings.SplitN(full, ".", 3)
		isFlux := len(parts) == 3 && (parts[0] == "ks" || parts[0] == "hr")
		if isFlux && parts[2] == name {
			fitting = append(fitting, full)
		}
	}
	switch {
	case len(fitting) == 0 || slices.Contains(known, name):
		return name, nil
	case len(fitting) > 1:
		const format = "more than one application is called %s; choose from %s"
		return "", fmt.Errorf(format, name, strings.Join(fitting, ", "))
	}
	return fitting[0], nil
}

// Compare orders keys for display.
func (k ResourceKey) Compare(other ResourceKey) int {
	return cmp.Or(
		cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Kind, other.Kind),
		cmp.Compare(k.Name, other.Name), cmp.Compare(k.Group, other.Group))
}

// Difference says how a live object departs from git.
type Difference string

// The differences. An extra object is reckon's, and git no longer has it.
const (
	NoDifference Difference = ""
	Changed      Difference = "changed"
	Absent       Difference = "missing"
	Extra        Difference = "extra"
)

// Differences lists every difference. The database stores positions in it.
var Differences = []Difference{NoDifference, Changed, Absent, Extra}

// FieldDiff is one field that differs. A side that lacks the field is nil.
// Secret values are masked before they get here.
type FieldDiff struct {
	Path    string          `json:"path"`
	Desired json.RawMessage `json:"desired"`
	Live    json.RawMessage `json:"live"`
}

// UnmarshalJSON keeps an absent side nil.
func (f *FieldDiff) UnmarshalJSON(data []byte) error {
	type plain FieldDiff
	err := json.Unmarshal(data, (*plain)(f))
	f.Desired = Present(f.Desired)
	f.Live = Present(f.Live)
	return err
}

// Present turns JSON's null into nil.
func Present(value json.RawMessage) json.RawMessage {
	if string(value) == "null" {
		return nil
	}
	return value
}

// Resource is what a comparison found for one object.
type Resource struct {
	ResourceKey
	Sync       SyncStatus  `json:"sync"`
	Health     Health      `json:"health"`
	Message    string      `json:"message,omitempty"`
	Difference Difference  `json:"difference,omitempty"`
	Fields     []FieldDiff `json:"fields,omitempty"`
}
