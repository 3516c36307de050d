package compare

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A manifest may hold an empty value only to keep the place for a controller, as an aggregated
// ClusterRole does with "rules: []" and a webhook with its caBundle. To apply it again would wipe out the
// controller's work.

// newlineInBase64 is the caBundle that Kubebuilder's scaffolding has.
const newlineInBase64 = "Cg=="

func isPlaceholder(value any) bool {
	switch value := value.(type) {
	case string:
		return value == "" || value == newlineInBase64
	case []any:
		return len(value) == 0
	}
	return false
}

// HasPlaceholder reports whether DropPlaceholders could find any in a value.
func HasPlaceholder(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), HasPlaceholder)
	case []any:
		return len(value) == 0 || slices.ContainsFunc(value, HasPlaceholder)
	}
	return isPlaceholder(value)
}

// DropPlaceholders removes from want each empty value whose field a controller owns in the live object.
func DropPlaceholders(want, live *manifest.Object) {
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource == "status" || !manifest.IsController(entry.Manager) {
			continue
		}
		for field := range manifest.FieldSet(entry).All() {
			if _, value := locate(want.Object, field); isPlaceholder(value) {
				remove(want.Object, field)
			}
		}
	}
}
