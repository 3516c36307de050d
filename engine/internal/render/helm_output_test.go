package render

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestTheEndOfABlockReadsAsInHelm(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: b}}"
	tests := map[string]struct{ block, next, want string }{
		"with no line break":           {"|\n    x", "", `"x\n"`},
		"with a trimmed line break":    {"|\n    x\n{{- if true }}{{ end -}}\n", service, `"x\n"`},
		"stripped":                     {"|-\n    x", "", `"x"`},
		"kept, before another object":  {"|+\n    x\n\n", service, `"x\n\n\n"`},
		"with spaces before a ---":     {"|\n    x  \n---\n" + service, "", `"x  \n"`},
		"kept, at the end of them all": {"|+\n    x\n\n", "", `"x\n"`},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			files := chartWith(configMap("a")+"data:\n  v: "+tt.block).with("app/templates/b.yaml", tt.next)
			check.Contains(t, allJSON(mustRender(t, files, "")), `"v":`+tt.want)
		})
	}
}

func TestDocumentsAreSplitAsInHelm(t *testing.T) {
	tests := map[string]struct{ template, want, warning string }{
		"spaces before the first key":       {template: "  {{ if true -}}\n" + configMap("a") + "{{ end }}", want: "a"},
		"spaces before the first separator": {template: "  ---\n" + configMap("a"), want: "a"},
		"spaces before a later first key":   {template: configMap("a") + "---\n  " + configMap("b"), want: "a b"},
		"spaces after two separators":       {template: "---\n---\n  " + configMap("a"), want: "a"},
		"a separator joined to a key":       {template: configMap("a") + "---" + configMap("b"), want: "a b"},
		"no separator": {
			template: configMap("a") + configMap("b"),
			want:     "b", warning: "kind twice",
		},
		"an unknown hook": {
			template: configMap("a") + "---\n" + configMap("b, annotations: {helm.sh/hook: crd-install}"),
			want:     "a", warning: "names no hook",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			output := mustRender(t, chartWith(tt.template), "")
			check.Equal(t, "the objects", names(t, output), tt.want)
			check.Equal(t, "whether it warns", len(output.Conditions) > 0, tt.warning != "")
			for _, condition := range output.Conditions {
				check.Contains(t, condition.Message, tt.warning)
			}
		})
	}
}

func TestAMistakeInAChartsOutputHasItsLine(t *testing.T) {
	files := chartWith(configMap("a") + "---\n" + configMap("b") + "data: *hunter22\n")
	_, _, err := newRenderer(t, DefaultLimits).Render(t.Context(), files, jobFor(t, ""))
	check.Fails(t, err, "the output of shop/templates/a.yaml:5: not valid YAML")
	check.Lacks(t, err.Error(), "hunter22")
}

func TestPrintedCapabilitiesAreTheClusters(t *testing.T) {
	files := chartWith(configMap("a")+`data: {v: "{{ .Capabilities }}"}`).with("apis", "plant.example/v1")
	check.Contains(t, allJSON(mustRender(t, files, "")), `"{{v1.34.0 v1.34.0 1 34} [v1 plant.example/v1] {v4.`)
}

func TestATemplateMayBeUTF16(t *testing.T) {
	encoded := []byte{0xff, 0xfe}
	for _, c := range []byte(configMap("a")) {
		encoded = append(encoded, c, 0)
	}
	check.Equal(t, "the objects", names(t, mustRender(t, chartWith(string(encoded)), "")), "a")
}
