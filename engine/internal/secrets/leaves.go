package secrets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// leaf is a value in an object that is neither a map, a list nor null.
type leaf struct {
	// path has the form of an entry of Fields.
	path  string
	value any
	// inItem is set for an item of a list, and for a field that is directly in one.
	inItem bool
}

func (l leaf) text() string     { return fmt.Sprint(l.value) }
func (l leaf) isIdentity() bool { return slices.Contains(identityFields, l.path) }

func forEachLeaf(o *manifest.Object, visit func(leaf)) {
	mapLeaves(o.Object, "", false, func(l leaf) any {
		visit(l)
		return l.value
	})
}

// mapLeaves returns a copy of the value at a path, with what change makes of each leaf.
func mapLeaves(value any, at string, inItem bool, change func(leaf) any) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			_, isMap := entry.(map[string]any)
			entries[key] = mapLeaves(entry, strings.TrimPrefix(at+"/"+key, "/"), inItem && !isMap, change)
		}
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = mapLeaves(item, at, true, change)
		}
		return items
	case nil:
		return nil
	default:
		return change(leaf{path: at, value: value, inItem: inItem})
	}
}

// MapValues returns a copy of an object with what change makes of each value, except those that identify the object.
// A path has the form of an entry of Fields.
func MapValues(o *manifest.Object, change func(path string, value any) any) *manifest.Object {
	fields, _ := mapLeaves(o.Object, "", false, func(l leaf) any {
		if l.isIdentity() {
			return l.value
		}
		return change(l.path, l.value)
	}).(map[string]any)
	return &manifest.Object{Object: fields}
}

// DifferingFields lists the fields of an object that another lacks, or has with other values.
func DifferingFields(o, other *manifest.Object) Fields {
	otherValues := valuesByPath(other)
	var fields Fields
	for path, values := range valuesByPath(o) {
		isOwnList := path == "metadata/annotations/"+manifest.SecretFieldsAnnotation
		if !isOwnList && !slices.Equal(values, otherValues[path]) {
			fields = append(fields, path)
		}
	}
	return fields
}

// valuesByPath returns an object's values. A path that leads through a list has one for each item, in their order.
func valuesByPath(o *manifest.Object) map[string][]any {
	values := map[string][]any{}
	MapValues(o, func(path string, value any) any {
		values[path] = append(values[path], value)
		return value
	})
	return values
}
