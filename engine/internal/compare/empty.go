package compare

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A manifest may leave a field empty for a controller to fill in, as an aggregated ClusterRole does with its
// rules and a webhook with its caBundle. Applying the empty value again would wipe out the controller's work.

// newlineInBase64 is the caBundle that Kubebuilder's scaffolding has.
const newlineInBase64 = "Cg=="

func isEmpty(value any) bool {
	switch value := value.(type) {
	case string:
		return value == "" || value == newlineInBase64
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}

// HasEmptyValue reports whether a value is empty, or holds one that is.
func HasEmptyValue(value any) bool {
	var children []any
	switch value := value.(type) {
	case map[string]any:
		children = slices.Collect(maps.Values(value))
	case []any:
		children = value
	}
	return isEmpty(value) || slices.ContainsFunc(children, HasEmptyValue)
}

// isFilledIn reports whether a manifest has a field with an empty value, and the live object has more there.
func isFilledIn(content map[string]any, live *manifest.Object, field fieldpath.Path) bool {
	last := len(field) - 1
	if field[last].FieldName == nil {
		return false
	}
	// The field is looked up in its parent, because locate does not tell a null from an absent field.
	_, parent := locate(content, field[:last])
	siblings, _ := parent.(map[string]any)
	value, isSet := siblings[*field[last].FieldName]
	if !isSet || !isEmpty(value) {
		return false
	}
	_, liveValue := locate(live.Object, field)
	return !isEmpty(liveValue)
}

// DropEmptyControllerFields removes from want each empty field that a controller has filled in the live object.
func DropEmptyControllerFields(want, live *manifest.Object) {
	// The fields are collected first, since removing one may leave its parent empty.
	filled := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource == "status" || !manifest.IsController(entry.Manager) {
			continue
		}
		for field := range manifest.FieldSet(entry).All() {
			for i := range field {
				if outer := field[:i+1]; isFilledIn(want.Object, live, outer) {
					filled.Insert(outer.Copy())
				}
			}
		}
	}
	for field := range filled.All() {
		remove(want.Object, field)
	}
}
