package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// fieldFilter picks the fields of another manager that reckon is to own.
type fieldFilter func(manager string, field fieldpath.Path) bool

// Adopt makes reckon the owner of the fields that kubectl or Argo CD applied, so that the next apply
// removes those that git does not set. clientSide includes the fields of kubectl's client-side apply.
func (c *Conn) Adopt(ctx context.Context, ref Ref, clientSide bool) error {
	return c.takeOver(ctx, ref, func(manager string, _ fieldpath.Path) bool {
		return slices.Contains(manifest.Predecessors, manager) && (clientSide || manager != manifest.ClientSideApply)
	})
}

// ClaimAll makes reckon the owner of every field but a controller's, so that the next apply replaces the object.
func (c *Conn) ClaimAll(ctx context.Context, ref Ref) error {
	return c.takeOver(ctx, ref, func(manager string, _ fieldpath.Path) bool { return !manifest.IsController(manager) })
}

// ClaimClash makes reckon the owner of what was set by hand at the places that a rejection names.
func (c *Conn) ClaimClash(ctx context.Context, ref Ref, rejection *Rejection) error {
	return c.takeOver(ctx, ref, func(manager string, field fieldpath.Path) bool {
		if manifest.IsController(manager) {
			return false
		}
		path := fieldNames(field)
		return slices.ContainsFunc(rejection.fields, func(rejected string) bool {
			return strings.HasPrefix(path, enclosingField(rejected)+".")
		})
	})
}

// fieldNames returns a path without its list items, and with a dot after each name.
func fieldNames(field fieldpath.Path) string {
	var names strings.Builder
	for _, step := range field {
		if step.FieldName != nil {
			names.WriteString(*step.FieldName + ".")
		}
	}
	return names.String()
}

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// enclosingField returns the list or block that holds a rejected field, which is where the field that it
// conflicts with can be. A whole spec is too wide, so a field that is directly in one stands for itself.
func enclosingField(field string) string {
	if i := strings.LastIndex(field, "["); i >= 0 {
		return subscript.ReplaceAllString(field[:i], "")
	}
	if strings.Count(field, ".") <= 1 {
		return field
	}

	parent := field[:strings.LastIndex(field, ".")]
	if strings.HasSuffix(parent, "spec") {
		return field
	}
	return parent
}

func (c *Conn) takeOver(ctx context.Context, ref Ref, wanted fieldFilter) error {
	err := c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		patch, err := takeOverPatch(live, wanted)
		if err != nil || patch == nil {
			return err
		}
		return c.PatchAs(ctx, ref, manifest.Manager, patch)
	})
	if err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

// takeOverPatch returns a merge patch of managedFields, or nil if there is nothing to take over. It changes live.
func takeOverPatch(live *manifest.Object, wanted fieldFilter) ([]byte, error) {
	var entries []metav1.ManagedFieldsEntry
	movedManagers := sets.New[string]()
	for i, entry := range live.GetManagedFields() {
		taken := fieldsToTake(entry, wanted)
		if taken.Empty() {
			entries = append(entries, entry)
			continue
		}

		// Package csaupgrade moves one client-side entry for each manager. A tool may have several
		// entries, and server-side ones too, so each is made to look like that under a name of its own.
		moved := entry
		moved.Manager = fmt.Sprint(entry.Manager, "#", i)
		moved.Operation = metav1.ManagedFieldsOperationUpdate
		movedManagers.Insert(moved.Manager)

		kept, keptErr := entryWith(entry, manifest.FieldSet(entry).Difference(taken))
		split, splitErr := entryWith(moved, taken)
		if err := errors.Join(keptErr, splitErr); err != nil {
			return nil, err
		}
		entries = slices.Concat(entries, kept, split)
	}
	if movedManagers.Len() == 0 {
		return nil, nil
	}

	live.SetManagedFields(entries)
	if err := csaupgrade.UpgradeManagedFields(live, movedManagers, manifest.Manager); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: live.GetManagedFields()},
	})
}

func fieldsToTake(entry metav1.ManagedFieldsEntry, wanted fieldFilter) *fieldpath.Set {
	taken := &fieldpath.Set{}
	if entry.Subresource != "" || entry.Manager == manifest.Manager {
		return taken
	}
	for field := range manifest.FieldSet(entry).All() {
		if wanted(entry.Manager, field) {
			taken.Insert(field.Copy())
		}
	}
	return taken
}

// entryWith returns a copy of an entry with other fields, or no entry if there are none.
func entryWith(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) ([]metav1.ManagedFieldsEntry, error) {
	if fields.Empty() {
		return nil, nil
	}
	data, err := fields.ToJSON()
	if err != nil {
		return nil, err
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return []metav1.ManagedFieldsEntry{entry}, nil
}
