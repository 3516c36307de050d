package avp

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

// FuzzReplace checks that no error has a secret, and that a field which changes is marked for masking.
func FuzzReplace(f *testing.F) {
	for _, text := range []string{
		"plain",
		"db://<pw>:<port>",
		"<path:other#pw#2>",
		"<json | jsonPath {.a[0]}>",
		"<json | jsonParse | jsonPath {range .a[*]}{@}{end}>",
		"<pw | base64encode | base64decode | indent 2>",
		"<yaml | yamlParse | jsonPath {..a}>",
		"<json | jsonPath {.a[?(@==1)]}{.a[-1:0:2]}>",
		"<pw | jsonParse>",
		"<none>",
		base64.StdEncoding.EncodeToString([]byte("x=<pw>")),
	} {
		f.Add(text, uint8(0))
		f.Add(text, uint8(1))
	}

	read := func(Address) (map[string]any, error) {
		return map[string]any{
			"pw":   "hunter22",
			"port": int64(5432),
			"json": `{"a": ["hunter22", 1, null, {"b": []}]}`,
			"yaml": "a: hunter22",
		}, nil
	}
	kinds := []string{"Valve", "Secret", "ConfigMap"}

	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		if strings.Contains(text, "hunter22") {
			t.Skip("errors may quote a placeholder")
		}
		spec := map[string]any{"field": text}
		o := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": kinds[kind%3], "spec": spec}}
		o.SetName("v")
		o.SetAnnotations(map[string]string{Prefix + "path": "own"})
		if err := Replace(o, read); err != nil {
			check.Contains(t, err.Error(), " v: spec.field: ")
			check.Lacks(t, err.Error(), "hunter22")
			return
		}

		filled, isText := spec["field"].(string)
		if !isText && o.GetKind() != "Valve" {
			t.Fatalf("a %s got %#v, which is not text", o.GetKind(), spec["field"])
		}
		if !isText || filled != text {
			check.Contains(t, fmt.Sprint(secrets.FieldsOf(o)), "spec/field")
		}
	})
}
