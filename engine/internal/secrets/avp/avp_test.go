package avp

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

func TestPlaceholders(t *testing.T) {
	read := func(at Address) (map[string]any, error) {
		return map[string]any{
			"pw": "hunter22", "port": int64(5432), "json": `{"a": [1]}`, "yaml": "a: b", "pem": " one\n\n two\n", "encoded": "aGk=", "at": fmt.Sprint(at), "loop": "<pw>",
		}, nil
	}
	for text, want := range map[string]string{
		"< pw >:<pw>": `"hunter22:hunter22"`, "db:<port>": `5432`, "<loop>": `"<pw>"`, "<at>": `"{own 3 }"`, "<path:other#at#2>": `"{other 2 }"`, "<path:other#at>": `"{other  }"`,
		"<json | jsonParse>": `map[a:[1]]`, "<json | jsonPath {.a[0]}>": `"1"`, "<yaml | yamlParse | jsonPath {.a} | base64encode>": `"Yg=="`,
		"<pem | indent 2>": `"one\n  two"`, "<encoded | base64decode | sha256sum>": `"8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4"`,
		"<none>": `Valve v: spec.list[0]: own has no key "none"`, "<pw | jsonParse>": "jsonParse cannot read it", "<pw | base64encod>": `did you mean "base64encode"`,
		"<port | indent 1>": "needs text", "<json | jsonPath {.b}>": "it has nothing at {.b}",
	} {
		list := []any{text}
		o := &manifest.Object{Object: map[string]any{"kind": "Valve", "spec": map[string]any{"list": list}}}
		o.SetName("v")
		o.SetAnnotations(map[string]string{Prefix + "path": "own", Prefix + "secret-version": "3"})
		if err := Replace(o, read); err != nil {
			check.Contains(t, err.Error(), want)
			check.Lacks(t, err.Error(), "hunter22")
			continue
		}
		got := fmt.Sprint(list[0])
		if filled, isText := list[0].(string); isText {
			got = strconv.Quote(filled)
		}
		check.Equal(t, text, got, want)
		check.Equal(t, "the secret fields", secrets.FieldsOf(o), secrets.Fields{"spec/list"})
	}
}

func TestWithoutAPathOnlyInlinePlaceholdersCount(t *testing.T) {
	data := map[string]any{"page": "<b><path:p#k></b>"}
	check.OK(t, Replace(&manifest.Object{Object: map[string]any{"kind": "ConfigMap", "data": data}}, func(Address) (map[string]any, error) {
		return map[string]any{"k": "v"}, nil
	}))
	check.Equal[any](t, "the page", data["page"], "<b>v</b>")
}
