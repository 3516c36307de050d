package health

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fields is an object, or a part of one. An absent field reads as its zero value.
type fields map[string]any

func (f fields) get(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	return value
}

func (f fields) text(path ...string) string {
	text, _ := f.get(path...).(string)
	return text
}

func (f fields) flag(path ...string) bool { return f.get(path...) == true }

func (f fields) number(path ...string) (int64, bool) {
	n, ok := f.get(path...).(int64)
	return n, ok
}

// statusCount reads a counter in the object's status.
func (f fields) statusCount(name string) int64 {
	n, _ := f.number("status", name)
	return n
}

// part returns a nested object, or nil.
func (f fields) part(path ...string) fields {
	part, _ := f.get(path...).(map[string]any)
	return part
}

// keys lists the names of the fields in order, so that an object always gets the same message.
func (f fields) keys() []string { return slices.Sorted(maps.Keys(f)) }

func (f fields) annotation(name string) string { return f.text("metadata", "annotations", name) }

// lags reports whether an observed generation, which may be absent or text, is older than the object's.
func (f fields) lags(observed any) bool {
	generation, _ := f.number("metadata", "generation")
	seen, err := strconv.ParseInt(fmt.Sprint(observed), 10, 64)
	return err == nil && seen < generation
}

func (f fields) list(path ...string) (items []fields) {
	values, _ := f.get(path...).([]any)
	for _, value := range values {
		if item, ok := value.(map[string]any); ok {
			items = append(items, item)
		}
	}
	return items
}

// statusIsStale reports whether the object's controller has not yet seen its current spec.
func (f fields) statusIsStale() bool {
	generation, _ := f.number("metadata", "generation")
	return generation > f.statusCount("observedGeneration")
}

// condition returns the status condition of a type, or nil.
func (f fields) condition(kind string) fields {
	return findCondition(f.list("status", "conditions"), kind)
}

func findCondition(conditions []fields, kind string) fields {
	for _, c := range conditions {
		if c.text("type") == kind {
			return c
		}
	}
	return nil
}

func (f fields) isTrue() bool  { return f.text("status") == "True" }
func (f fields) isFalse() bool { return f.text("status") == "False" }

// explanation returns a condition's message, or else its reason.
func (f fields) explanation() string {
	if message := f.text("message"); message != "" {
		return message
	}
	return f.text("reason")
}
