package compare

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// The functions here hold sets of managed fields against objects, with no schema.

// fieldsOf returns the fields that an entry owns. Whoever has applied a
// key of a Secret's stringData owns the key of data that the server made of it.
func fieldsOf(entry metav1.ManagedFieldsEntry, live *manifest.Object) *fieldpath.Set {
	fields := manifest.FieldSet(entry)
	if manifest.IsSecret(live) {
		for key := range fields.WithPrefix(fieldpath.FieldNameElement("stringData")).All() {
			fields.Insert(append(fieldpath.Path{fieldpath.FieldNameElement("data")}, key...))
		}
	}
	return fields
}

// asStored returns a desired object's content, with the keys of a Secret's stringData in its data too.
func asStored(desired *manifest.Object) map[string]any {
	stringData, _ := desired.Object["stringData"].(map[string]any)
	if !manifest.IsSecret(desired) || len(stringData) == 0 {
		return desired.Object
	}
	content := maps.Clone(desired.Object)
	maps.Copy(cloneChild(content, "data"), stringData)
	return content
}

func unionOf(entries []metav1.ManagedFieldsEntry, live *manifest.Object) *fieldpath.Set {
	union := &fieldpath.Set{}
	for _, entry := range entries {
		union = union.Union(fieldsOf(entry, live))
	}
	return union
}

// anyField reports whether a set has a field that matches.
// It goes through the whole set, because the library's iterator panics if a loop leaves it early.
func anyField(set *fieldpath.Set, matches func(fieldpath.Path) bool) (found bool) {
	for field := range set.All() {
		found = found || matches(field)
	}
	return found
}

// isWithin reports whether a set has a field, or one that contains it.
func isWithin(set *fieldpath.Set, field fieldpath.Path) bool {
	for i := range field {
		if set.Has(field[:i+1]) {
			return true
		}
	}
	return false
}

// reaches reports whether a set has a field, or one inside it.
func reaches(set *fieldpath.Set, field fieldpath.Path) bool {
	below := set
	for _, step := range field {
		below = below.WithPrefix(step)
	}
	return set.Has(field) || !below.Empty()
}

// Unowned returns the outermost fields, outside metadata and status, that no manager owns.
// The server has set them: as defaults, by allocation, or through a webhook.
// The fields from before the first apply count too, since the server's own are among them.
func Unowned(live *manifest.Object) *fieldpath.Set {
	unowned := &fieldpath.Set{}
	entries := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manifest.BeforeFirstApply
	})
	if len(entries) > 0 {
		content := maps.Clone(live.Object)
		for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(content, name)
		}
		findUnowned(content, unionOf(entries, live), nil, unowned)
	}
	return unowned
}

func findUnowned(value any, owned *fieldpath.Set, at fieldpath.Path, unowned *fieldpath.Set) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			step := fieldpath.FieldNameElement(name)
			if below, partly := owned.Children.Get(step); partly {
				findUnowned(child, below, append(at.Copy(), step), unowned)
			} else if !owned.Members.Has(step) {
				unowned.Insert(append(at.Copy(), step))
			}
		}
	case []any:
		// An item that nobody owns, such as an injected container, is left out: only the schema has its key.
		for step := range owned.Children.All() {
			if i := slices.IndexFunc(value, func(item any) bool { return isItem(item, step) }); i >= 0 {
				findUnowned(value[i], owned.WithPrefix(step), append(at.Copy(), step), unowned)
			}
		}
	}
}

// Restored returns those of some fields of a live object that have the same value in
// another object, together with all fields inside them.
func Restored(fields *fieldpath.Set, live, other *manifest.Object) *fieldpath.Set {
	restored := &fieldpath.Set{}
	for field := range fields.All() {
		_, value := locate(live.Object, field)
		if _, again := locate(other.Object, field); reflect.DeepEqual(value, again) {
			insertWithChildren(restored, field.Copy(), value)
		}
	}
	return restored
}

func insertWithChildren(set *fieldpath.Set, field fieldpath.Path, value any) {
	set.Insert(field)
	children, _ := value.(map[string]any)
	for name, child := range children {
		insertWithChildren(set, append(field.Copy(), fieldpath.FieldNameElement(name)), child)
	}
}

// Without returns a copy of an object that lacks some fields.
func Without(o *manifest.Object, fields *fieldpath.Set) *manifest.Object {
	result := o.DeepCopy()
	for field := range fields.All() {
		if !isKeyOfItem(field) {
			remove(result.Object, field)
		}
	}
	return result
}

// isKeyOfItem reports whether a field names its list item, and so can only go with the item.
func isKeyOfItem(field fieldpath.Path) bool {
	last := len(field) - 1
	if last == 0 || field[last].FieldName == nil || field[last-1].Key == nil {
		return false
	}
	for _, key := range *field[last-1].Key {
		if key.Name == *field[last].FieldName {
			return true
		}
	}
	return false
}

// remove deletes a field from a value, and returns the value.
func remove(value any, field fieldpath.Path) any {
	step, rest := field[0], field[1:]
	switch value := value.(type) {
	case map[string]any:
		if step.FieldName == nil {
			return value
		}
		if child, exists := value[*step.FieldName]; exists && len(rest) > 0 {
			value[*step.FieldName] = remove(child, rest)
		} else {
			delete(value, *step.FieldName)
		}
	case []any:
		i := slices.IndexFunc(value, func(item any) bool { return isItem(item, step) })
		if i >= 0 && len(rest) == 0 {
			return slices.Delete(value, i, i+1)
		}
		if i >= 0 {
			value[i] = remove(value[i], rest)
		}
	}
	return value
}
