package render

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// shortestSecretInName keeps a short value of a Secret, such as a user's name, from being taken for a leak.
const shortestSecretInName = 8

// concealLookedUp marks the fields that come from a lookup. It finds them by rendering again with every looked-up
// value changed, so it follows a value through any function, and leaves alone a field that is equal to one by chance.
// Generated values differ too, and are what a later lookup will return.
func (r *Renderer) concealLookedUp(ctx context.Context, job Job, rec *recorder, output *Output) error {
	others, err := r.probe(ctx, job, rec, scrambled)
	if err != nil {
		return err
	}
	if others == nil {
		// The chart parses what it looks up, so the values themselves are all there is to go by.
		return concealSecrets(output.Objects, lookedUpValues(rec.lookedUp))
	}

	position := -1
	return rewriteObjects(output.Objects, func(o *manifest.Object) error {
		position++
		at := slices.IndexFunc(others, func(other *manifest.Object) bool { return StandsFor(other, o, "") })
		if at < 0 {
			if err := checkNameIsNoSecret(o, rec.lookedUp); err != nil {
				return err
			}
		}

		switch {
		case len(others) == len(output.Objects):
			secrets.Conceal(o, differingFields(o.Object, others[position].Object, "")...)
		case at >= 0:
			secrets.Conceal(o, differingFields(o.Object, others[at].Object, "")...)
		default:
			secrets.Conceal(o, secrets.Everything)
		}
		return nil
	})
}

// maskLookedUp masks the words of a render's error that come from a lookup, which it finds as concealLookedUp does.
// Values that are quoted as they were found are masked by the caller, whether or not the second render fails.
func (r *Renderer) maskLookedUp(ctx context.Context, job Job, rec *recorder, failure error) error {
	if _, chartFailed := errors.AsType[jobError](failure); !chartFailed || len(rec.lookedUp) == 0 {
		return failure
	}
	_, err := r.run(ctx, job, rec.withView(scrambled))
	other, chartFailed := errors.AsType[jobError](err)
	if !chartFailed {
		return failure
	}

	otherWords := strings.Fields(other.Error())
	words := strings.Fields(failure.Error())
	if len(words) != len(otherWords) {
		// Scrambling keeps the spaces of a value, so this is another error.
		return failure
	}
	for i, word := range words {
		if word != otherWords[i] {
			words[i] = secrets.Hidden
		}
	}
	return errors.New(strings.Join(words, " "))
}

func checkNameIsNoSecret(o *manifest.Object, lookedUp []*manifest.Object) error {
	for _, live := range lookedUp {
		for _, value := range secrets.Values(live) {
			plain, _ := base64.StdEncoding.DecodeString(value) // As much as decodes is searched for.
			if len(plain) >= shortestSecretInName && strings.Contains(o.GetNamespace()+"/"+o.GetName(), string(plain)) {
				const format = "the name of a %s holds a value that lookup read from the %s %s, " +
					"which the history could not keep secret; name it otherwise"
				return fmt.Errorf(format, o.GetKind(), live.GetKind(), live.GetName())
			}
		}
	}
	return nil
}

// differingFields lists, in the form of secrets.Fields, the fields of a value at a path that another value lacks or
// has otherwise.
func differingFields(value, other any, path string) (fields []string) {
	if reflect.DeepEqual(value, other) || isIdentityField(path) {
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		otherFields, _ := other.(map[string]any)
		for name, field := range value {
			fields = append(fields, differingFields(field, otherFields[name], fieldPath(path, name))...)
		}
	case []any:
		otherItems, _ := other.([]any)
		for i, item := range value {
			var otherItem any
			if i < len(otherItems) {
				otherItem = otherItems[i]
			}
			fields = append(fields, differingFields(item, otherItem, path)...)
		}
	default:
		if path != "metadata/annotations/"+manifest.SecretFieldsAnnotation {
			fields = []string{path}
		}
	}
	return fields
}

func fieldPath(parent, name string) string { return strings.TrimPrefix(parent+"/"+name, "/") }

func isIdentityField(path string) bool {
	return slices.Contains([]string{"apiVersion", "kind", "metadata/name", "metadata/namespace"}, path)
}

// mapValues returns a copy of the value at a path, with what change makes of each leaf but an object's identity.
func mapValues(value any, path string, change func(path string, leaf any) any) any {
	if isIdentityField(path) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = mapValues(field, fieldPath(path, name), change)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = mapValues(item, path, change)
		}
		return items
	}
	return change(path, value)
}

// scrambled is the view in which an object has its shape, but other values.
func scrambled(live *manifest.Object) *manifest.Object {
	fields, _ := mapValues(live.Object, "", func(path string, leaf any) any {
		switch leaf := leaf.(type) {
		case int64:
			return leaf + 1
		case float64:
			return leaf + 1
		case string:
			isEncoded := manifest.IsSecret(live) && strings.HasPrefix(path, "data/")
			if plain, err := base64.StdEncoding.DecodeString(leaf); isEncoded && err == nil {
				return base64.StdEncoding.EncodeToString(scramble(plain))
			}
			return string(scramble([]byte(leaf)))
		}
		return leaf
	}).(map[string]any)
	return &manifest.Object{Object: fields}
}

// scramble changes each letter and digit to the next, and leaves the punctuation that a template may split at.
func scramble(text []byte) []byte {
	changed := slices.Clone(text)
	for i, c := range changed {
		for _, class := range []struct{ first, size byte }{{'a', 26}, {'A', 26}, {'0', 10}} {
			if c >= class.first && c < class.first+class.size {
				changed[i] = class.first + (c-class.first+1)%class.size
			}
		}
	}
	if len(text) > 0 && slices.Equal(changed, text) {
		return append(changed, 'x')
	}
	return changed
}

// bookkeeping are the parts of a live object that repeat the names of charts and releases. If their values were
// secret, no message could name either.
var bookkeeping = []string{
	"metadata/managedFields/", "metadata/resourceVersion", "metadata/generation",
	"metadata/labels/app.kubernetes.io/", "metadata/labels/helm.sh/",
	"metadata/annotations/meta.helm.sh/", "metadata/annotations/reckon/",
}

// lookedUpValues returns the values of live objects that a message must not quote.
func lookedUpValues(objects []*manifest.Object) (values []string) {
	for _, o := range objects {
		mapValues(o.Object, "", func(path string, leaf any) any {
			isBelow := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
			if _, isFlag := leaf.(bool); !isFlag && leaf != nil && !slices.ContainsFunc(bookkeeping, isBelow) {
				values = append(values, fmt.Sprint(leaf))
			}
			return leaf
		})
	}
	return values
}
