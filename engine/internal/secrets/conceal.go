package secrets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Fields lists the places in an object that hold secrets. A place is keys joined by
// slashes, and covers every item of a list on its way and all that lies below it.
//
// The list travels on the object, into the cluster too. So a live value stays
// masked after git has moved on, and after the history has been lost.
type Fields []string

// Everything covers all but an object's identity, and the keys of its lists.
const Everything = "*"

// FieldsOf reads an object's list. o may be nil.
func FieldsOf(o *manifest.Object) (fields Fields) {
	if o == nil {
		return nil
	}
	if text := manifest.Annotation(o, manifest.SecretFieldsAnnotation); text != "" && json.Unmarshal([]byte(text), &fields) != nil {
		return Fields{Everything}
	}
	return fields
}

// Conceal adds to an object's list.
func Conceal(o *manifest.Object, more ...string) {
	const longest = 4 << 10
	if manifest.IsSecret(o) {
		more = slices.DeleteFunc(slices.Clone(more), func(place string) bool {
			return strings.HasPrefix(place, "data/") || strings.HasPrefix(place, "stringData/")
		})
	}
	fields := slices.Compact(slices.Sorted(slices.Values(append(FieldsOf(o), more...))))
	if len(fields) == 0 {
		return
	}
	text, _ := json.Marshal(fields)
	if len(text) > longest || slices.Contains(fields, Everything) {
		text = []byte(`["*"]`)
	}
	manifest.Mark(o, "annotations", manifest.SecretFieldsAnnotation, string(text))
}

// ConcealValues lists the places in an object where any of some values has landed.
func ConcealValues(o *manifest.Object, values []string) {
	var places []string
	redact := redactor(values)
	rewrite(o.Object, "", false, func(place string, leaf any, _ bool) any {
		text := fmt.Sprint(leaf)
		decoded, _ := base64.StdEncoding.DecodeString(text)
		if both := text + "\x00" + string(decoded); !identifies(place) && (redact.Replace(both) != both || text != "" && slices.Contains(values, text)) {
			places = append(places, place)
		}
		return leaf
	})
	Conceal(o, places...)
}

func identifies(place string) bool {
	return slices.Contains([]string{"apiVersion", "kind", "metadata/name", "metadata/generateName", "metadata/namespace"}, place)
}

// listKeys are the fields by which the items of Kubernetes' lists are known, and which are thus part of a path.
var listKeys = []string{"name", "containerPort", "port", "protocol", "mountPath"}

func (f Fields) cover(place string, inItem bool) bool {
	if identifies(place) || place == "metadata/annotations/"+manifest.SecretFieldsAnnotation || place == "metadata/deletionTimestamp" {
		return false
	}
	return slices.ContainsFunc(f, func(field string) bool {
		return field == Everything && (!inItem || !slices.Contains(listKeys, path.Base(place))) || strings.HasPrefix(place+"/", field+"/")
	})
}

// rewrite returns a copy of a value with what visit makes of each leaf. inItem is set for a field of a list's item.
func rewrite(value any, place string, inItem bool, visit func(place string, leaf any, inItem bool) any) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			_, nested := entry.(map[string]any)
			entries[key] = rewrite(entry, strings.TrimPrefix(place+"/"+key, "/"), inItem && !nested, visit)
		}
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = rewrite(item, place, true, visit)
		}
		return items
	case nil:
		return nil
	}
	return visit(place, value, inItem)
}

// concealed returns the values at an object's listed places.
func concealed(o *manifest.Object) (values []string) {
	if fields := FieldsOf(o); len(fields) > 0 {
		rewrite(o.Object, "", false, func(place string, leaf any, inItem bool) any {
			if fields.cover(place, inItem) && !strings.HasPrefix(place, "status/") && !strings.HasPrefix(place, "metadata/managedFields/") {
				values = append(values, fmt.Sprint(leaf))
			}
			return leaf
		})
	}
	return values
}

// maskConcealed masks an object's listed places, and any other to which one of their values has been copied.
func maskConcealed(o *manifest.Object, mask func(string) string) {
	fields := FieldsOf(o)
	if len(fields) == 0 {
		return
	}
	const distinctive = 8
	copies := redactor(slices.DeleteFunc(concealed(o), func(value string) bool { return len(value) < distinctive || fields[0] == Everything }))
	masked, _ := rewrite(o.Object, "", false, func(place string, leaf any, inItem bool) any {
		if text := fmt.Sprint(leaf); fields.cover(place, inItem) || !identifies(place) && copies.Replace(text) != text {
			return mask(text)
		}
		return leaf
	}).(map[string]any)
	maps.Copy(o.Object, masked)
}
