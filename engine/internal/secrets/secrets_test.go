package secrets

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func TestRedactFindsEveryFormOfAValue(t *testing.T) {
	text := `raw hunter22, encoded aHVudGVyMjI=, quoted "one\nline two", a line: line two, short "ab" in table`
	check.Equal(t, "text", Redact(text, []string{"aHVudGVyMjI=", "one\nline two", "ab"}),
		`raw (secret), encoded (secret), quoted "(secret)", a line: (secret), short (secret) in table`)
}

func TestSniffFindsValuesInAFileThatDoesNotParse(t *testing.T) {
	const text = "apiVersion: v1\nkind: Secret\nstringData:\n  a: first-value\n  b: {c: 'second value'\n" +
		"metadata:\n  name: harmless\n"
	redacted := Redact("first-value, second value, harmless", Sniff("a.yaml", text))
	check.Equal(t, "text", redacted, "(secret), (secret), harmless")
}

func TestTheKeyLastsAndIsTheNodesOwn(t *testing.T) {
	dir := t.TempDir()
	load := func(name string) *Key { return check.Must(LoadKey(filepath.Join(dir, name)))(t) }
	key, again, other := load("a"), load("a"), load("b")
	if key.Mask("x") != again.Mask("x") || key.Mask("x") == key.Mask("y") || key.Mask("x") == other.Mask("x") {
		t.Fatalf("a mask must depend on the value and the node alone")
	}

	sealed := key.Seal([]byte("hunter22"))
	check.Lacks(t, string(sealed), "hunter22")
	check.Equal(t, "what was sealed", string(check.Must(again.Open(sealed))(t)), "hunter22")
	_, err := other.Open(sealed)
	check.Fails(t, err)

	check.OK(t, os.Truncate(filepath.Join(dir, "a"), 3))
	_, err = LoadKey(filepath.Join(dir, "a"))
	check.Fails(t, err, "is damaged", "restore it")
}

func TestAValueIsFoundHoweverATemplateEscapesIt(t *testing.T) {
	data := map[string]any{"json": `{"pw":"a\u0026b@c"}`, "url": "db://u:a%26b%40c@host", "other": "plain"}
	o := &manifest.Object{Object: map[string]any{"data": data}}
	o.SetName("settings")
	ConcealValues(o, []string{"a&b@c"})
	check.Equal(t, "the secret fields", FieldsOf(o), Fields{"data/json", "data/url"})
}

func TestWhichFilesSniffReads(t *testing.T) {
	tests := map[string]struct {
		name, text string
		hidden     bool
	}{
		"an env file":             {"a.env", "PIN=hunter22", true},
		"a generator's literals":  {"kustomization.yaml", "secretGenerator:\n- literals:\n  - pin=hunter22", true},
		"a ConfigMap's literals":  {"kustomization.yaml", "configMapGenerator:\n- literals:\n  - a=hunter22", false},
		"a JSON patch of data":    {"p.yaml", "- op: add\n  path: /data/a\n   value: hunter22", true},
		"any other JSON patch":    {"p.yaml", "- op: add\n  path: /spec/a\n  value: hunter22", false},
		"a Secret on one line":    {"a.yaml", "{apiVersion: v1, kind: Secret, data: {a: hunter22}}", true},
		"a file without a Secret": {"a.yaml", "apiVersion: v1\ndata:\n  a: hunter22", false},
	}
	for name, tt := range tests {
		check.Equal(t, name, Redact("hunter22", Sniff(tt.name, tt.text)) == Hidden, tt.hidden)
	}
}

func TestRedactPartsFindsAValueThatWasCutOrFolded(t *testing.T) {
	values := []string{"db://till:hunter22@host", "correct  horse"}
	redacted := RedactParts("till has hunter22, not correct horse", values)
	check.Equal(t, "text", redacted, "till has (secret), not (secret)")
}
