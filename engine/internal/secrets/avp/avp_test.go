package avp

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

func readTestSecret(at Address) (map[string]any, error) {
	return map[string]any{
		"pw":      "hunter22",
		"port":    int64(5432),
		"json":    `{"a": [1]}`,
		"yaml":    "a: b",
		"pem":     " one\n\n two\n",
		"encoded": "aGk=",
		"at":      fmt.Sprint(at),
		"loop":    "<pw>",
	}, nil
}

func TestPlaceholders(t *testing.T) {
	const sumOfHi = `"8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4"`
	tests := []struct{ text, want string }{
		{"< pw >:<pw>", `"hunter22:hunter22"`},
		{"<port>", `5432`},
		{"db://<pw>@host:<port>/x", `"db://hunter22@host:5432/x"`},
		{"<port><port>", `"54325432"`},
		{"a=<json | jsonParse>", `"a={\"a\":[1]}"`},
		{"<json | jsonPath " + strings.Repeat("{.a[0]}", 9) + ">", `"111111111"`},
		{"<json | jsonPath " + strings.Repeat("{range ..a[*]}{@}{end}", 9) + ">", `"111111111"`},
		{"<loop>", `"<pw>"`},
		{"<at>", `"{own 3 }"`},
		{"<path:other#at#2>", `"{other 2 }"`},
		{"<path:other#at>", `"{other  }"`},
		{"<json | jsonParse>", `map[a:[1]]`},
		{"<json | jsonPath {.a[0]}>", `"1"`},
		{"<yaml | yamlParse | jsonPath {.a} | base64encode>", `"Yg=="`},
		{"<pem | indent 2>", `"one\n  two"`},
		{"<encoded | base64decode | sha256sum>", sumOfHi},

		{"<none>", `Valve v: spec.list[0]: own has no key "none"`},
		{"<pw | jsonParse>", "jsonParse cannot read it"},
		{"<pw | base64encod>", `did you mean "base64encode"`},
		{"<json | jsonPath {" + strings.Repeat("..a", 9) + "}>", "over 8 ranges and '..' within each other"},
		{"<pw | jsonPath {.a>", "is not a JSON path"},
		{"<port | indent 1>", "needs text"},
		{"<json | jsonPath {.b}>", "it has nothing at {.b}"},
	}
	for _, tt := range tests {
		list := []any{tt.text}
		o := &manifest.Object{Object: map[string]any{"kind": "Valve", "spec": map[string]any{"list": list}}}
		o.SetName("v")
		o.SetAnnotations(map[string]string{Prefix + "path": "own", Prefix + "secret-version": "3"})
		if err := Replace(o, readTestSecret); err != nil {
			check.Contains(t, err.Error(), tt.want)
			check.Lacks(t, err.Error(), "hunter22")
			continue
		}

		got := fmt.Sprint(list[0])
		if filled, isText := list[0].(string); isText {
			got = strconv.Quote(filled)
		}
		check.Equal(t, tt.text, got, tt.want)
		check.Equal(t, "the secret fields", secrets.FieldsOf(o), secrets.Fields{"spec/list"})
	}
}

func TestWithoutAPathOnlyInlinePlaceholdersCount(t *testing.T) {
	data := map[string]any{"page": "<b><path:p#pw></b>"}
	o := &manifest.Object{Object: map[string]any{"kind": "ConfigMap", "data": data}}
	check.OK(t, Replace(o, readTestSecret))
	check.Equal[any](t, "the page", data["page"], "<b>hunter22</b>")
}

func TestKindsAndAnnotations(t *testing.T) {
	tests := map[string]struct{ kind, flag, data, want string }{
		"a Secret's value may be encoded": {"Secret", "", "{a: PHB3Pg==}", "map[a:aHVudGVyMjI=]"},
		"unless it is binary":             {"Secret", "", "{a: PHB3Pv8=}", "map[a:PHB3Pv8=]"},
		"a ConfigMap's is not decoded":    {"ConfigMap", "", "{a: PHB3Pg==}", "map[a:PHB3Pg==]"},
		"a ConfigMap gets only text":      {"ConfigMap", "", "{a: <json | jsonParse>}", `map[a:{"a":[1]}]`},
		"a number may be within text":     {"Secret", "", "{a: 'db:<port>/x'}", "map[a:db:5432/x]"},
		"ignore leaves all as it is":      {"ConfigMap", "ignore", "{a: <pw>}", "map[a:<pw>]"},
		"remove-missing drops an entry":   {"ConfigMap", "remove-missing", "{a: <none>, b: <port>}", "map[b:5432]"},
		"but not in any other kind":       {"Valve", "remove-missing", "{}", "for Secrets and ConfigMaps alone"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			o := &manifest.Object{}
			text := fmt.Sprintf("{apiVersion: v1, kind: %s, data: %s}", tt.kind, tt.data)
			check.OK(t, yaml.Unmarshal([]byte(text), &o.Object))
			o.SetAnnotations(map[string]string{Prefix + "path": "own", Prefix + tt.flag: "true"})

			err := Replace(o, readTestSecret)
			check.Contains(t, fmt.Sprint(o.Object["data"], err), tt.want)
		})
	}
}

func TestAJSONPathCannotBlowAValueUp(t *testing.T) {
	_, err := selectPath(map[string]any{"a": strings.Repeat("x", 1<<20)}, strings.Repeat("{.a}", 9))
	check.Fails(t, err, "grown past 4 MiB")
}
