package generate

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// params is one set of parameters. It is flat for legacy placeholders, and nested for Go templates.
type params = map[string]any

// decodeObject decodes JSON that is known to be an object. It returns nil for empty text.
func decodeObject(text api.JSON) params {
	var fields params
	_ = json.Unmarshal([]byte(text), &fields)
	return fields
}

// flatten returns every scalar in p as text, under its keys and list positions joined with dots.
func flatten(p params) map[string]string {
	flat := map[string]string{}
	var walk func(key string, value reflect.Value)
	walk = func(key string, value reflect.Value) {
		switch value.Kind() {
		case reflect.Map:
			for name, entry := range value.Seq2() {
				walk(key+"."+name.String(), reflect.ValueOf(entry.Interface()))
			}
		case reflect.Slice:
			for i, item := range value.Seq2() {
				walk(fmt.Sprint(key, ".", i), reflect.ValueOf(item.Interface()))
			}
		case reflect.Invalid:
			flat[key[1:]] = "<nil>"
		default:
			flat[key[1:]] = fmt.Sprint(value)
		}
	}
	walk("", reflect.ValueOf(p))
	return flat
}

// overlay merges two sets into a new one. Nested maps are merged too, and for any other value over wins.
func overlay(under, over params) params {
	both := make(params, len(under)+len(over))
	maps.Copy(both, under)
	for key, value := range over {
		inner, isMap := value.(params)
		if below, alsoMap := under[key].(params); isMap && alsoMap {
			value = overlay(below, inner)
		}
		both[key] = value
	}
	return both
}

var sensitiveKey = regexp.MustCompile(`(?i)pass|secret|token|credential|key$`)

// describe lists parameters for an error message. It hides the values that may be secret.
func describe(p params) string {
	const maxPairs = 12
	var pairs []string
	flat := flatten(p)
	for _, key := range slices.Sorted(maps.Keys(flat)) {
		if isDerivedKey(key) {
			continue
		}
		value := flat[key]
		if sensitiveKey.MatchString(key) {
			value = secrets.Hidden
		}
		pairs = append(pairs, fmt.Sprintf("%s=%.60s", key, value))
	}

	if len(pairs) > maxPairs {
		pairs = append(pairs[:maxPairs], "...")
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// isDerivedKey reports whether a parameter only repeats another in a different form.
func isDerivedKey(key string) bool {
	return strings.HasSuffix(key, "Normalized") ||
		strings.Contains(key, "path.segments") ||
		strings.Contains(key, "path[")
}
