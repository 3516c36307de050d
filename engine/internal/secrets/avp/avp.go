// Package avp replaces the placeholders of argocd-vault-plugin in an object. It is
// pure, and its errors name places, never values.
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
	anyPlaceholder    = regexp.MustCompile(`<(.*?)>`)
	inlinePlaceholder = regexp.MustCompile(`<(path:[^#<>\n]+#.+?)>`)
	errMissing        = errors.New("add the key, or correct the placeholder")
)

type replacer struct {
	object  *manifest.Object
	read    Read
	own     Address
	pattern *regexp.Regexp
	// textual is set where every value must be text, and lenient where a missing key drops its entry.
	textual, lenient bool
	places           []string
}

// Replace fills in an object's placeholders, and notes on it where secrets have landed.
func Replace(o *manifest.Object, read Read) (err error) {
	annotation := func(name string) string { return manifest.Annotation(o, Prefix+name) }
	flag := func(name string) bool {
		on, _ := strconv.ParseBool(annotation(name))
		return on
	}
	r := &replacer{
		object: o, read: read, own: Address{annotation("path"), annotation("secret-version"), annotation("kv-version")},
		pattern: inlinePlaceholder, textual: o.GetKind() == "ConfigMap" || manifest.IsSecret(o), lenient: flag("remove-missing"),
	}
	name := o.GetKind() + " " + o.GetName()
	if r.own.Path != "" {
		r.pattern = anyPlaceholder
	}
	switch {
	case flag("ignore"):
		return nil
	case r.lenient && !r.textual:
		return fmt.Errorf("%s: remove-missing is for Secrets and ConfigMaps alone; remove the annotation", name)
	case r.pattern.MatchString(o.GetName() + o.GetNamespace() + o.GetGenerateName()):
		return fmt.Errorf("%s: its name or namespace has a placeholder, and the history could not keep that secret; write it out", name)
	}
	if _, err = r.value(o.Object, "", ""); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	secrets.Conceal(o, r.places...)
	return nil
}

// value replaces within a value. field names it for people, and place for masking.
func (r *replacer) value(value any, field, place string) (_ any, err error) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			_, isText := value[key].(string)
			value[key], err = r.value(value[key], strings.TrimPrefix(field+"."+key, "."), strings.TrimPrefix(place+"/"+key, "/"))
			if isText && r.lenient && errors.Is(err, errMissing) {
				delete(value, key)
				err = nil
			} else if err != nil {
				return nil, err
			}
		}
	case []any:
		for i := 0; err == nil && i < len(value); i++ {
			if _, nested := value[i].([]any); !nested {
				value[i], err = r.value(value[i], fmt.Sprintf("%s[%d]", field, i), place)
			}
		}
	case string:
		filled, found, err := r.leaf(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		} else if found {
			r.places = append(r.places, place)
		}
		return filled, nil
	}
	return value, err
}

func (r *replacer) leaf(text string) (filled any, found bool, err error) {
	// Binary data is left alone, though it is likely to have a < and a > somewhere.
	if plain, err := base64.StdEncoding.DecodeString(text); manifest.IsSecret(r.object) && err == nil && utf8.Valid(plain) && r.pattern.Match(plain) {
		filled, _, err := r.text(string(plain))
		return base64.StdEncoding.EncodeToString(fmt.Append(nil, filled)), true, err
	}
	return r.text(text)
}

func (r *replacer) text(text string) (filled any, found bool, err error) {
	var whole any
	text = r.pattern.ReplaceAllStringFunc(text, func(match string) string {
		value, problem := r.placeholder(match[1 : len(match)-1])
		found, err = true, cmp.Or(err, problem)
		spliced, isText := value.(string)
		if !isText {
			whole = value
		}
		return spliced
	})
	switch {
	case whole == nil:
		return text, found, err
	case r.textual:
		encoded, _ := json.Marshal(whole) // It came from JSON.
		return string(encoded), true, err
	}
	// Two objects must not share one secret's maps.
	return runtime.DeepCopyJSONValue(whole), true, err
}

func (r *replacer) placeholder(text string) (any, error) {
	steps := strings.Split(text, "|")
	key, address := strings.TrimSpace(steps[0]), r.own
	if inline, ok := strings.CutPrefix(key, "path:"); ok && strings.Contains(inline, "#") {
		parts := append(strings.SplitN(inline, "#", 3), "")
		address.Path, key, address.Version = strings.TrimSpace(parts[0]), strings.TrimSpace(parts[1]), strings.TrimSpace(parts[2])
	}
	keys, err := r.read(address)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", address.Path, err)
	}
	value := keys[key]
	if value == nil {
		return nil, fmt.Errorf("%s has no key %.60q; %w", address.Path, key, errMissing)
	}
	for _, step := range steps[1:] {
		if value, err = modify(value, strings.Fields(step)); err != nil {
			return nil, fmt.Errorf("the key %q of %s: %w", key, address.Path, err)
		}
	}
	return value, nil
}
