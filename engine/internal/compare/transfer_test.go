package compare

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func TestATransferMergesReckonsFieldsIntoTheOtherManagersApply(t *testing.T) {
	live := object(t, `metadata: {managedFields: [
		{manager: reckon, operation: Apply, fieldsV1: {"f:a": {}}},
		{manager: helm, operation: Apply, fieldsV1: {"f:b": {}}},
		{manager: kubectl-edit, operation: Update, fieldsV1: {"f:c": {}}}]}`)
	var got []string
	for _, entry := range check.Must(TransferredTo("helm", live))(t) {
		got = append(got, fmt.Sprint(entry.Manager, " ", entry.Operation, " ", manifest.FieldSet(entry)))
	}
	check.Equal(t, "entries", got, []string{"kubectl-edit Update .c", "helm Apply .a\n.b"})
}
