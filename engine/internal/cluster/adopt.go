package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A claim picks the fields of one manager that reckon is to own.
type claim func(manager string, field fieldpath.Path) bool

// Adopt makes reckon the owner of the fields that kubectl or Argo CD applied, so
// that the next apply removes those that git does not set. clientSide includes
// those of kubectl's client-side apply.
func (c *Conn) Adopt(ctx context.Context, ref Ref, clientSide bool) error {
	return c.takeOver(ctx, ref, func(manager string, _ fieldpath.Path) bool {
		return slices.Contains(manifest.Predecessors, manager) && (clientSide || manager != manifest.ClientSideApply)
	})
}

// ClaimAll does the same for every field but a controller's, so that the next apply replaces the object.
func (c *Conn) ClaimAll(ctx context.Context, ref Ref) error {
	return c.takeOver(ctx, ref, func(manager string, _ fieldpath.Path) bool { return !manifest.IsController(manager) })
}

// ClaimClash does the same for what was set by hand at the places that a rejection names.
func (c *Conn) ClaimClash(ctx context.Context, ref Ref, rejection *Rejection) error {
	return c.takeOver(ctx, ref, func(manager string, field fieldpath.Path) bool {
		names := ""
		for _, step := range field {
			if step.FieldName != nil {
				names += *step.FieldName + "."
			}
		}
		return !manifest.IsController(manager) &&
			slices.ContainsFunc(rejection.fields, func(cause string) bool { return strings.HasPrefix(names, around(cause)+".") })
	})
}

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// around is where the other half of a clash can be: in the list or the block that holds the field.
func around(field string) string {
	if i := strings.LastIndex(field, "["); i >= 0 {
		field = field[:i]
	} else if strings.Count(field, ".") > 1 && !strings.HasSuffix(field[:strings.LastIndex(field, ".")], "spec") {
		field = field[:strings.LastIndex(field, ".")]
	}
	return subscript.ReplaceAllString(field, "")
}

func (c *Conn) takeOver(ctx context.Context, ref Ref, wanted claim) error {
	err := c.update(ctx, ref, func(live *manifest.Object) error {
		patch, err := takeOverPatch(live, wanted)
		if err != nil || patch == nil {
			return err
		}
		return c.patch(ctx, ref, patch)
	})
	if err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

func takeOverPatch(live *manifest.Object, wanted claim) ([]byte, error) {
	var entries []metav1.ManagedFieldsEntry
	found := sets.New[string]()
	for i, entry := range live.GetManagedFields() {
		all, taken := manifest.FieldSet(entry), &fieldpath.Set{}
		for field := range all.All() {
			if entry.Subresource == "" && entry.Manager != manifest.Manager && wanted(entry.Manager, field) {
				taken.Insert(field.Copy())
			}
		}
		if taken.Empty() {
			entries = append(entries, entry)
			continue
		}
		// The library takes one client-side entry for each name. A tool may have
		// several, and server-side ones too.
		moved := entry
		moved.Manager, moved.Operation = fmt.Sprint(entry.Manager, "#", i), metav1.ManagedFieldsOperationUpdate
		found.Insert(moved.Manager)
		entries = slices.Concat(entries, owning(entry, all.Difference(taken)), owning(moved, taken))
	}
	if found.Len() == 0 {
		return nil, nil
	}
	live.SetManagedFields(entries)
	if err := csaupgrade.UpgradeManagedFields(live, found, manifest.Manager); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: live.GetManagedFields()},
	})
}

// owning returns the entry with other fields, or nothing if there are none.
func owning(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) []metav1.ManagedFieldsEntry {
	data, err := fields.ToJSON()
	if err != nil || fields.Empty() {
		return nil
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return []metav1.ManagedFieldsEntry{entry}
}
