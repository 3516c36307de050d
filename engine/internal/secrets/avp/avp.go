// Package avp replaces the placeholders of argocd-vault-plugin in an object. It is
// pure, and its errors name fields, never values.
package avp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// Prefix starts the names of the annotations that steer the replacement.
const Prefix = "avp.kubernetes.io/"

// Address says where a secret is.
type Address struct{ Path, Version, KVVersion string }

// Read returns the keys of a secret. Its errors hold no value.
type Read func(Address) (map[string]any, error)

var (
	// anyPlaceholder applies to an object whose annotation names a secret, and inlinePlaceholder to any other.
	anyPlaceholder    = regexp.MustCompile(`<(.*?)>`)
	inlinePlaceholder = regexp.MustCompile(`<(path:[^#<>\n]+#.+?)>`)

	errMissingKey = errors.New("add the key, or correct the placeholder")
)

// replacer replaces the placeholders of one object.
type replacer struct {
	read Read
	// annotated is the secret that the object's annotations name.
	annotated Address
	pattern   *regexp.Regexp
	isSecret  bool
	// textOnly is set if every value of the object must be text.
	textOnly bool
	// removeMissing drops an entry whose placeholder names a key that does not exist.
	removeMissing bool
	// replaced lists the fields that have got a secret, in the form of secrets.Fields.
	replaced []string
}

// position is where a value is in an object.
type position struct {
	// display is for messages, as in spec.env[0].value.
	display string
	// field is for secrets.Fields, as in spec/env/value.
	field string
}

func (p position) key(key string) position {
	return position{
		display: strings.TrimPrefix(p.display+"."+key, "."),
		field:   strings.TrimPrefix(p.field+"/"+key, "/"),
	}
}

func (p position) item(i int) position {
	return position{display: fmt.Sprintf("%s[%d]", p.display, i), field: p.field}
}

// Replace fills in an object's placeholders, and marks the fields that have got a secret.
func Replace(o *manifest.Object, read Read) error {
	if annotationIsTrue(o, "ignore") {
		return nil
	}

	r := newReplacer(o, read)
	name := o.GetKind() + " " + o.GetName()
	if r.removeMissing && !r.textOnly {
		return fmt.Errorf("%s: remove-missing is for Secrets and ConfigMaps alone; remove the annotation", name)
	}
	if r.pattern.MatchString(o.GetName() + o.GetNamespace() + o.GetGenerateName()) {
		const format = "%s: its name or namespace has a placeholder, and the history could not keep that secret; " +
			"write it out"
		return fmt.Errorf(format, name)
	}

	if err := r.replaceInMap(o.Object, position{}); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	secrets.Conceal(o, r.replaced...)
	return nil
}

func newReplacer(o *manifest.Object, read Read) *replacer {
	r := &replacer{
		read: read,
		annotated: Address{
			Path:      manifest.Annotation(o, Prefix+"path"),
			Version:   manifest.Annotation(o, Prefix+"secret-version"),
			KVVersion: manifest.Annotation(o, Prefix+"kv-version"),
		},
		pattern:       inlinePlaceholder,
		isSecret:      manifest.IsSecret(o),
		textOnly:      o.GetKind() == "ConfigMap" || manifest.IsSecret(o),
		removeMissing: annotationIsTrue(o, "remove-missing"),
	}
	if r.annotated.Path != "" {
		r.pattern = anyPlaceholder
	}
	return r
}

func annotationIsTrue(o *manifest.Object, name string) bool {
	value, err := strconv.ParseBool(manifest.Annotation(o, Prefix+name))
	return err == nil && value
}

// replaceIn returns a value with its placeholders replaced. It changes maps and lists in place.
func (r *replacer) replaceIn(value any, at position) (any, error) {
	switch value := value.(type) {
	case map[string]any:
		return value, r.replaceInMap(value, at)
	case []any:
		return value, r.replaceInList(value, at)
	case string:
		return r.replaceInString(value, at)
	default:
		return value, nil
	}
}

func (r *replacer) replaceInMap(entries map[string]any, at position) error {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		_, isText := entries[key].(string)
		value, err := r.replaceIn(entries[key], at.key(key))
		switch {
		case err == nil:
			entries[key] = value
		case isText && r.removeMissing && errors.Is(err, errMissingKey):
			delete(entries, key)
		default:
			return err
		}
	}
	return nil
}

func (r *replacer) replaceInList(items []any, at position) error {
	for i, item := range items {
		// argocd-vault-plugin does not look into a list that is directly in a list.
		if _, isList := item.([]any); isList {
			continue
		}
		value, err := r.replaceIn(item, at.item(i))
		if err != nil {
			return err
		}
		items[i] = value
	}
	return nil
}

func (r *replacer) replaceInString(text string, at position) (any, error) {
	plain, isEncoded := r.decodeSecretValue(text)
	if isEncoded {
		text = plain
	}
	if !r.pattern.MatchString(text) {
		return text, nil
	}

	filled, err := r.fill(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.display, err)
	}
	r.replaced = append(r.replaced, at.field)
	if isEncoded {
		return base64.StdEncoding.EncodeToString(fmt.Append(nil, filled)), nil
	}
	return filled, nil
}

// decodeSecretValue decodes a Secret's value if it is the base64 of text with a placeholder.
// Binary data is left alone, though it is likely to have a < and a > somewhere.
func (r *replacer) decodeSecretValue(text string) (string, bool) {
	if !r.isSecret {
		return "", false
	}
	plain, err := base64.StdEncoding.DecodeString(text)
	return string(plain), err == nil && utf8.Valid(plain) && r.pattern.Match(plain)
}

// fill replaces the placeholders in text. A placeholder that stands alone gives its field the type of its value.
// Within other text, a value that is not text is written as JSON.
func (r *replacer) fill(text string) (any, error) {
	if first := r.pattern.FindString(text); first == strings.TrimSpace(text) && !r.textOnly {
		value, err := r.evaluate(first[1 : len(first)-1])
		if part, isText := value.(string); isText {
			return strings.Replace(text, first, part, 1), err
		}
		// Two objects must not share one secret's maps.
		return runtime.DeepCopyJSONValue(value), err
	}

	var firstErr error
	text = r.pattern.ReplaceAllStringFunc(text, func(match string) string {
		part, err := r.evaluateAsText(match[1 : len(match)-1])
		firstErr = cmp.Or(firstErr, err)
		return part
	})
	return text, firstErr
}

func (r *replacer) evaluateAsText(placeholder string) (string, error) {
	value, err := r.evaluate(placeholder)
	if text, isText := value.(string); isText || err != nil {
		return text, err
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

// evaluate returns the value of a placeholder, which is a key and then any modifiers, divided by |.
func (r *replacer) evaluate(placeholder string) (any, error) {
	steps := strings.Split(placeholder, "|")
	address, key := r.locate(strings.TrimSpace(steps[0]))
	keys, err := r.read(address)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", address.Path, err)
	}
	value := keys[key]
	if value == nil {
		return nil, fmt.Errorf("%s has no key %.60q; %w", address.Path, key, errMissingKey)
	}

	for _, modifier := range steps[1:] {
		value, err = modify(value, modifier)
		if err != nil {
			return nil, fmt.Errorf("the key %q of %s: %w", key, address.Path, err)
		}
	}
	return value, nil
}

// locate reads path:PATH#KEY or path:PATH#KEY#VERSION. Anything else is a key of the annotated secret.
func (r *replacer) locate(reference string) (address Address, key string) {
	inline, hasPrefix := strings.CutPrefix(reference, "path:")
	path, rest, hasKey := strings.Cut(inline, "#")
	if !hasPrefix || !hasKey {
		return r.annotated, reference
	}

	key, version, _ := strings.Cut(rest, "#")
	address = Address{
		Path:      strings.TrimSpace(path),
		Version:   strings.TrimSpace(version),
		KVVersion: r.annotated.KVVersion,
	}
	return address, strings.TrimSpace(key)
}
