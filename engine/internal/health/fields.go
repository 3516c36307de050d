package health

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

func (f fields) isTrue() bool { return f.text("status") == "True" }

// explanation returns a condition's message, or else its reason.
func (f fields) explanation() string {
	if message := f.text("message"); message != "" {
		return message
	}
	return f.text("reason")
}
