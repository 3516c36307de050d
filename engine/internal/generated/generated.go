// Package generated carries generated values from an earlier state of some objects into a new render of them.
//
// A generated value, such as a password from randAlphaNum, is one that differs between two renders of the same inputs.
package generated

import (
	"encoding/base64"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// Earlier returns the earlier state of an object of a new render, or nil if there is none.
type Earlier func(o *manifest.Object) (*manifest.Object, error)

// shortestReused keeps a short generated value from being taken for ordinary text.
const shortestReused = 6

// Keep returns the objects of a render with the generated values that they
// had earlier. again is a second render of the same inputs.
func Keep(render, again [][]byte, earlier Earlier) ([][]byte, error) {
	if len(render) != len(again) {
		// Chance decides which objects there are, so none can be matched.
		return render, nil
	}
	objects, err := manifest.ParseAll(render)
	if err != nil {
		return nil, err
	}
	others, err := manifest.ParseAll(again)
	if err != nil {
		return nil, err
	}
	if err := KeepIn(objects, others, earlier); err != nil {
		return nil, err
	}
	return manifest.EncodeAll(objects)
}

// KeepIn is Keep for parsed objects, which it changes in place. Each of others is the second render of the object at
// the same position.
func KeepIn(objects, others []*manifest.Object, earlier Earlier) error {
	// The second round is for a new object that repeats a value which a later one had.
	c := carrier{replaced: map[string]string{}}
	for i, o := range objects {
		if reflect.DeepEqual(o, others[i]) {
			continue
		}
		old, err := earlier(o)
		if err != nil {
			return err
		}
		if old != nil {
			c.carry(o.Object, others[i].Object, old.Object)
			// A value that was secret where it came from stays so.
			secrets.Conceal(o, secrets.FieldsOf(old)...)
			secrets.Conceal(others[i], secrets.FieldsOf(old)...)
		}
	}
	for i, o := range objects {
		c.reuse(o.Object, others[i].Object)
	}
	return nil
}

// carrier notes which earlier value has taken the place of each new one.
type carrier struct{ replaced map[string]string }

// carry puts the values of old wherever value and other differ, and returns the result.
func (c carrier) carry(value, other, old any) any {
	if old == nil || reflect.DeepEqual(value, other) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		otherFields, _ := other.(map[string]any)
		oldFields, _ := old.(map[string]any)
		for name := range value {
			value[name] = c.carry(value[name], otherFields[name], oldFields[name])
		}
		return value
	case []any:
		otherItems, _ := other.([]any)
		oldItems, _ := old.([]any)
		for i := range value {
			value[i] = c.carry(value[i], Counterpart(value, i, otherItems), Counterpart(value, i, oldItems))
		}
		return value
	case string:
		if text, ok := old.(string); ok {
			c.note(value, text)
		}
	}
	return old
}

// Counterpart finds the item of another list that stands for list[i]: by name, or else by position.
func Counterpart(list []any, i int, others []any) any {
	nameOf := func(item any) any {
		fields, _ := item.(map[string]any)
		return fields["name"]
	}
	if name, named := nameOf(list[i]).(string); named {
		if at := slices.IndexFunc(others, func(item any) bool { return nameOf(item) == name }); at >= 0 {
			return others[at]
		}
	}
	if len(others) == len(list) {
		return others[i]
	}
	return nil
}

// note records a replacement both as it stands and decoded, since a Secret holds its values in base64.
func (c carrier) note(fresh, old string) {
	c.replaced[fresh] = old
	freshPlain, freshErr := base64.StdEncoding.DecodeString(fresh)
	oldPlain, oldErr := base64.StdEncoding.DecodeString(old)
	if freshErr == nil && oldErr == nil {
		c.replaced[string(freshPlain)] = string(oldPlain)
	}
}

// reuse makes the generated fields that had no earlier state agree with those that had.
func (c carrier) reuse(value, other any) any {
	if reflect.DeepEqual(value, other) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		otherFields, _ := other.(map[string]any)
		for name := range value {
			value[name] = c.reuse(value[name], otherFields[name])
		}
	case []any:
		otherItems, _ := other.([]any)
		for i := range value {
			value[i] = c.reuse(value[i], Counterpart(value, i, otherItems))
		}
	case string:
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			if text := c.replaceIn(string(plain)); text != string(plain) {
				return base64.StdEncoding.EncodeToString([]byte(text))
			}
		}
		return c.replaceIn(value)
	}
	return value
}

func (c carrier) replaceIn(text string) string {
	for _, fresh := range slices.Sorted(maps.Keys(c.replaced)) {
		if len(fresh) >= shortestReused {
			text = strings.ReplaceAll(text, fresh, c.replaced[fresh])
		}
	}
	return text
}

// EarlierIn looks objects up in an earlier render. One whose very name is generated
// gets the first object of its kind that the new render has no namesake for.
func EarlierIn(earlier, render [][]byte) Earlier {
	oldObjects, oldErr := manifest.ParseAll(earlier)
	newObjects, newErr := manifest.ParseAll(render)
	sameKind := func(a, b *manifest.Object) bool {
		sameGroupKind := a.GroupVersionKind().GroupKind() == b.GroupVersionKind().GroupKind()
		return sameGroupKind && a.GetNamespace() == b.GetNamespace()
	}
	namesake := func(of *manifest.Object) func(*manifest.Object) bool {
		return func(o *manifest.Object) bool { return sameKind(o, of) && o.GetName() == of.GetName() }
	}

	return func(o *manifest.Object) (*manifest.Object, error) {
		if oldErr != nil {
			return nil, oldErr
		}
		if newErr != nil {
			return nil, newErr
		}
		at := slices.IndexFunc(oldObjects, namesake(o))
		if at < 0 {
			at = slices.IndexFunc(oldObjects, func(old *manifest.Object) bool {
				return sameKind(old, o) && sameStem(old, o) && !slices.ContainsFunc(newObjects, namesake(old))
			})
		}
		if at < 0 {
			return nil, nil
		}
		old := oldObjects[at]
		oldObjects = slices.Delete(oldObjects, at, at+1)
		return old, nil
	}
}

// sameStem reports whether two names differ only after their last dash, as migrate-x7k2p and migrate-90qzt do.
func sameStem(a, b *manifest.Object) bool {
	stem := func(name string) string { return name[:strings.LastIndex(name, "-")+1] }
	return len(a.GetName()) == len(b.GetName()) && stem(a.GetName()) == stem(b.GetName())
}
