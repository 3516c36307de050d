package compare

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// TransferredTo returns a live object's managedFields as they would be if another manager had applied
// all that reckon has. That manager's next apply can then change or drop any of those fields.
func TransferredTo(manager string, live *manifest.Object) ([]metav1.ManagedFieldsEntry, error) {
	own, _ := splitEntries(live)
	fields := &fieldpath.Set{}
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == manifest.Manager || isApplyOf(manager, entry) {
			fields = fields.Union(fieldsOf(entry, live))
		} else {
			entries = append(entries, entry)
		}
	}
	if fields.Empty() {
		return live.GetManagedFields(), nil
	}

	own.Manager = manager
	err := setFields(&own, fields)
	return append(entries, own), err
}
