package model

import (
	"cmp"
	"encoding/json"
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

// IsChild reports whether the key is that of an Application or ApplicationSet that reckon runs
// itself. Such a key has no namespace, since its name is unique on the node.
func (k ResourceKey) IsChild() bool {
	return k.IsChildKind() && k.Namespace == ""
}

// IsChildKind reports whether the key is that of an Application or ApplicationSet, whoever runs it.
func (k ResourceKey) IsChildKind() bool {
	return k.Group == "argoproj.io" && (k.Kind == "Application" || k.Kind == "ApplicationSet")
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
