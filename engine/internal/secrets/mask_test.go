package secrets

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func TestMaskObject(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\n"
	tests := map[string]struct {
		object string
		fields Fields
		// kept must be in the result, and "hunter22" never is.
		kept string
	}{
		"a Secret's data": {object: secret + "data: {pin: hunter22}\ntype: Opaque", kept: "Opaque"},
		"a misspelt data": {object: secret + "date: {pin: hunter22}", kept: "pin"},
		"a copy of a Secret": {
			object: secret + `metadata: {annotations: {a: "data: {a: hunter22}", b: own}}`,
			kept:   "own",
		},
		"a Helm parameter": {
			object: "apiVersion: argoproj.io/v1alpha1\nkind: Application\n" +
				"spec: {source: {path: own, helm: {parameters: [{name: pin, value: hunter22}]}}}",
			kept: "own",
		},
		"a listed field and its copies": {
			object: "spec: {items: [{pin: hunter22}], other: own}\nstatus: {message: bad hunter22}",
			fields: Fields{"spec/items"},
			kept:   "own",
		},
		"everything but names and list keys": {
			object: "spec: {env: [{name: own, value: hunter22}], name: hunter22}",
			fields: Fields{Everything},
			kept:   "own",
		},
		"a Secret whose list of fields contains a listed value": {
			object: secret + "metadata: {labels: {database: database}}\ndata: {pin: hunter22}",
			fields: Fields{"metadata/labels/database"},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			o := &manifest.Object{}
			check.OK(t, yaml.Unmarshal([]byte(tt.object), &o.Object))
			o.SetName("a")
			Conceal(o, tt.fields...)

			MaskObject(o, func(string) string { return Hidden })
			check.Lacks(t, fmt.Sprint(o.Object), "hunter22")
			check.Contains(t, fmt.Sprint(o.Object), tt.kept)
		})
	}
}

func TestAListThatIsTooLongOrDamagedCoversEverything(t *testing.T) {
	o := &manifest.Object{}
	o.SetName("a")
	Conceal(o, "b", "a", "b")
	check.Equal(t, "a short list", FieldsOf(o), Fields{"a", "b"})

	Conceal(o, strings.Repeat("x", 5000))
	check.Equal(t, "a long list", FieldsOf(o), Fields{Everything})

	o.SetAnnotations(map[string]string{manifest.SecretFieldsAnnotation: "["})
	check.Equal(t, "a damaged list", FieldsOf(o), Fields{Everything})
}

func TestAValueThatWasWrittenByHandIsMaskedIfItMayBeACopy(t *testing.T) {
	const format = `{kind: %s, data: {url: %q, other: %q}, metadata: {name: till, managedFields: [
  {manager: %s, fieldsV1: {"f:data": {"f:other": {}}}}]}}`
	const address = "db://till:open-sesame@host"
	tests := map[string]struct {
		kind, listed, other, manager string
		masked                       bool
	}{
		"a part of the field":           {"Valve", address, "open-sesame", "kubectl-edit", true},
		"a part within other text":      {"Valve", address, "was open-sesame", "kubectl-edit", true},
		"a part in base64":              {"Valve", address, "c2VzYW1l", "kubectl-edit", true},
		"a short value":                 {"Valve", "abc", "abc", "kubectl-edit", true},
		"a value from before":           {"ConfigMap", address, "hunter22", "kubectl-edit", true},
		"ordinary words":                {"ConfigMap", address, "log at level 3", "kubectl-edit", false},
		"the object's name":             {"Valve", address, "till:2", "kubectl-edit", false},
		"a part that git has elsewhere": {"ConfigMap", address, "host", "reckon", false},
	}
	for name, tt := range tests {
		o := &manifest.Object{}
		check.OK(t, yaml.Unmarshal(fmt.Appendf(nil, format, tt.kind, tt.listed, tt.other, tt.manager), &o.Object))
		Conceal(o, "data/url")
		MaskObject(o, func(string) string { return Hidden })
		check.Equal(t, name, strings.Contains(fmt.Sprint(o.Object["data"]), "other:"+Hidden), tt.masked)
	}
}
