package shape

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// fields is an object, or a part of one.
type fields = map[string]any

// nested returns the map at a path, or nil.
func nested(o fields, path ...string) fields {
	for _, key := range path {
		o, _ = o[key].(fields)
	}
	return o
}

// items returns the maps in the list under a key.
func items(o fields, key string) []fields {
	var all []fields
	list, _ := o[key].([]any)
	for _, item := range list {
		if entry, ok := item.(fields); ok {
			all = append(all, entry)
		}
	}
	return all
}

// Number returns the whole number at a path in an object. It returns zero if the number is absent or o is nil.
func Number(o *manifest.Object, path ...string) int64 {
	if o == nil {
		return 0
	}
	n, _, _ := unstructured.NestedInt64(o.Object, path...)
	return n
}

// deleteEntries deletes keys from a map within parent, and deletes the map if that leaves it empty.
func deleteEntries(parent fields, name string, keys ...string) {
	entries := nested(parent, name)
	for _, key := range keys {
		delete(entries, key)
	}
	if len(entries) == 0 {
		delete(parent, name)
	}
}

// omitEmpty deletes the fields that are zero or empty, and returns the same map.
func omitEmpty(all fields) fields {
	maps.DeleteFunc(all, func(_ string, value any) bool {
		v := reflect.ValueOf(value)
		if v.Kind() == reflect.Map || v.Kind() == reflect.Slice {
			return v.Len() == 0
		}
		return v.IsZero()
	})
	return all
}
