package secrets

import (
	"encoding/base64"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Fields lists the fields of an object that hold secrets. Each is a path of keys joined by
// slashes. It covers every item of a list on its way, and all that lies below it.
//
// The list is an annotation on the object, and so is in the cluster too. A live value
// therefore stays masked after git has moved on, and after the history has been lost.
type Fields []string

// Everything covers all but an object's identity, and the keys of its lists.
const Everything = "*"

// maxFieldsSize is the size of the annotation above which it becomes Everything.
const maxFieldsSize = 4 << 10

var (
	identityFields = []string{"apiVersion", "kind", "metadata/name", "metadata/generateName", "metadata/namespace"}
	// listKeys are the fields by which the items of Kubernetes' lists are known, and which appear in a diff's paths.
	listKeys = []string{"name", "containerPort", "port", "protocol", "mountPath"}
)

// FieldsOf reads an object's list. o may be nil. A list that cannot be read is taken to be Everything.
func FieldsOf(o *manifest.Object) Fields {
	if o == nil {
		return nil
	}
	text := manifest.Annotation(o, manifest.SecretFieldsAnnotation)
	if text == "" {
		return nil
	}

	var fields Fields
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return Fields{Everything}
	}
	return fields
}

// Conceal adds to an object's list.
func Conceal(o *manifest.Object, more ...string) {
	fields := FieldsOf(o)
	for _, field := range more {
		// A Secret's data is always masked.
		isData := strings.HasPrefix(field, "data/") || strings.HasPrefix(field, "stringData/")
		if !isData || !manifest.IsSecret(o) {
			fields = append(fields, field)
		}
	}
	if len(fields) == 0 {
		return
	}

	slices.Sort(fields)
	fields = slices.Compact(fields)
	text, _ := json.Marshal(fields) // It holds only text.
	if len(text) > maxFieldsSize || slices.Contains(fields, Everything) {
		text = []byte(`["*"]`)
	}
	manifest.SetMetadata(o, "annotations", manifest.SecretFieldsAnnotation, string(text))
}

// ConcealValues adds to an object's list each field that contains one of some values.
func ConcealValues(o *manifest.Object, values []string) {
	r := newRedactor(values)
	holdsValue := func(text string) bool {
		decoded, _ := base64.StdEncoding.DecodeString(text) // As much as decodes is searched.
		isValue := text != "" && slices.Contains(values, text)
		return isValue || r.finds(text+"\x00"+string(decoded))
	}

	var fields []string
	forEachLeaf(o, func(l leaf) {
		if !l.isIdentity() && holdsValue(l.text()) {
			fields = append(fields, l.path)
		}
	})
	Conceal(o, fields...)
}

func (f Fields) covers(l leaf) bool {
	isOwnList := l.path == "metadata/annotations/"+manifest.SecretFieldsAnnotation
	if l.isIdentity() || isOwnList || l.path == "metadata/deletionTimestamp" {
		return false
	}

	isListKey := l.inItem && slices.Contains(listKeys, path.Base(l.path))
	if !isListKey && slices.Contains(f, Everything) {
		return true
	}
	return slices.ContainsFunc(f, func(field string) bool { return strings.HasPrefix(l.path+"/", field+"/") })
}

// concealedValues returns the values of an object's listed fields, except those that the server writes.
func concealedValues(o *manifest.Object) []string {
	fields := FieldsOf(o)
	if len(fields) == 0 {
		return nil
	}

	var values []string
	forEachLeaf(o, func(l leaf) {
		fromServer := strings.HasPrefix(l.path, "status/") || strings.HasPrefix(l.path, "metadata/managedFields/")
		if fields.covers(l) && !fromServer {
			values = append(values, l.text())
		}
	})
	return values
}
