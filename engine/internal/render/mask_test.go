package render

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func secretChart(action, values string) tree {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  pin: "
	return chartWith(secret+action+"\n").with("app/values.yaml", values)
}

func patchedSecret(patch string) tree {
	return tree{
		"app/kustomization.yaml": "resources: [s.yaml]\npatches: [{path: p.yaml, target: {name: s}}]",
		"app/s.yaml":             "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {pin: old}",
		"app/p.yaml":             patch,
	}
}

const (
	inTemplate = "shop/templates/a.yaml:5"
	tplOfPin   = "{{ tpl .Values.pin . }}"
	// badPatch has a line that is indented too far.
	badPatch = `"- op: add\n  path: /stringData/pin\n    value: hunter22\n"`
)

// leakyErrors are renders that fail on a secret which starts with "hunter", with what the error must still say.
var leakyErrors = map[string]struct {
	files  tree
	source string
	want   []string
}{
	"tpl of a value with braces": {
		files: secretChart(tplOfPin, "pin: 'hunter{{hunters}}'"),
		want:  []string{inTemplate, "tpl .Values.pin", "not defined"},
	},
	"tpl that fails as it runs": {
		files: secretChart(tplOfPin, `pin: "a  \"b\"\n{{ .Values.hunter.hunters }}"`),
		want:  []string{inTemplate, "nil pointer"},
	},
	"tpl of a parameter": {
		files:  secretChart(tplOfPin, ""),
		source: "helm: {parameters: [{name: pin, value: 'hunter{{22'}]}",
		want:   []string{inTemplate, "unclosed action"},
	},
	"tpl of a file": {
		files: secretChart(`{{ tpl (.Files.Get "pin") . }}`, "").with("app/pin", "hunter {{ 22"),
		want:  []string{inTemplate},
	},
	"range over text": {
		files:  secretChart("{{ range .Values.pin }}{{ end }}", ""),
		source: "helm: {valuesObject: {pin: hunter}}",
		want:   []string{inTemplate, "range can't iterate over (secret); try 'helm template'"},
	},
	"a function that quotes its argument": {
		files: secretChart(`{{ mustToDate "2006" (upper .Values.pin) }}`, "pin: hunter"),
		want:  []string{inTemplate, "error calling mustToDate"},
	},
	"the chart's own message": {
		files: secretChart(`{{ fail (printf "the pin %s is too short" (trunc 7 .Values.pin)) }}`, "pin: hunter22"),
		want:  []string{inTemplate, "the pin (secret) is too short"},
	},
	"a required value": {
		files: secretChart(`{{ required "set 'db.pin', it's needed" .Values.db }}`, "pin: hunter22"),
		want:  []string{inTemplate, "set 'db.pin', it's needed"},
	},
	"values that are words of the message": {
		files: secretChart("{{ .Values.db.pin }}", "{level: error, name: shop, pin: hunter22}"),
		want:  []string{inTemplate, "<.Values.db.pin>", "nil pointer evaluating"},
	},
	"text in place of a dependency's values": {
		files: secretChart("a", "db: hunter").with("app/charts/db/Chart.yaml", "{name: db, version: 1.0.0}"),
		want:  []string{"type mismatch on db"},
	},
	"a value that is read as an alias": {
		files: secretChart("{{ .Values.pin }}", "pin: '*hunter'"),
		want:  []string{"shop/templates/a.yaml", "anchor"},
	},
	"a function that prints a plain word": {
		files: secretChart(`{{ genSelfSignedCert "a" (list .Values.pin) nil 1 }}`, "pin: hunter"),
		want:  []string{inTemplate, "error parsing ip: (secret)"},
	},
	"a function that prints a changed value": {
		files: secretChart(`{{ genSelfSignedCert "a" (list (trunc 6 .Values.pin | upper)) nil 1 }}`, "pin: hunters"),
		want:  []string{inTemplate, "error parsing ip: (secret)"},
	},
	"a value that starts another entry": {
		files: secretChart("{{ .Values.pin }}", `pin: "a\n  hunter: [b]"`),
		want:  []string{"shop/templates/a.yaml", "stringData.(secret) is not text"},
	},
	"a value that is not text": {
		files: secretChart("{{ .Values.pin }}", `pin: "[hunter]"`),
		want:  []string{"stringData.pin is not text"},
	},
	"a value that starts another field": {
		files: secretChart("{{ .Values.pin }}", `pin: "x\nhunter: y"`),
		want:  []string{"shop/templates/a.yaml", "a field that a Secret does not have"},
	},
	"a chart's values that do not parse": {
		files: secretChart("a", "pin: {{hunter}}"),
		want:  []string{"values.yaml:1: not valid YAML", "quote a value that starts with {{"},
	},
	"a subchart's values that do not parse": {
		files: secretChart("a", "").
			with("app/charts/db/Chart.yaml", "{name: db, version: 1.0.0}").
			with("app/charts/db/values.yaml", "pin: {{hunter}}"),
		want: []string{"subchart db", "values.yaml:1: not valid YAML"},
	},
	"a number that breaks the schema": {
		files: secretChart("a", "pin: 918273645").
			with("app/values.schema.json", `{"properties": {"pin": {"maximum": 5}}}`),
		want: []string{"at '/pin': does not fit its maximum"},
	},

	"a key with no space after it": {
		files: plainFile("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin:hunter}}"),
		want:  []string{"app/a.yaml:1", "one of its keys"},
	},
	"a mistyped field": {
		files: plainFile("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringdata: {pin: hunter}}"),
		want:  []string{`did you mean "stringData"?`},
	},

	"an env file with a value of two lines": {
		files: kustomizationFile("secretGenerator: [{name: s, envs: [a.env]}]").with("app/a.env", "a=b\nhunter+/x\n"),
		want:  []string{"one of its keys"},
	},
	"a literal among the files": {
		files: kustomizationFile("secretGenerator: [{name: s, files: [pin=hunter]}]"),
		want:  []string{"file sources", "pin=(secret)"},
	},
	"a literal among the files that is like a path": {
		files: kustomizationFile("secretGenerator: [{name: s, files: [pin=/a/hunter]}]"),
		want:  []string{"outside the repository"},
	},
	"an Application's JSON patch": {
		files:  patchedSecret("").with("app/kustomization.yaml", "resources: [s.yaml]"),
		source: "kustomize: {patches: [{target: {kind: Secret, name: s}, patch: " + badPatch + "}]}",
		want:   []string{"unable to parse SM or JSON patch", "kind: Secret, name: s"},
	},
	"a kustomization's JSON patch": {
		files: patchedSecret("").with("app/kustomization.yaml",
			"resources: [s.yaml]\npatchesJson6902: [{target: {name: s}, patch: "+badPatch+"}]"),
		want: []string{"kustomize: "},
	},
	"a patch with no target": {
		files:  patchedSecret("").with("app/kustomization.yaml", "resources: [s.yaml]"),
		source: `kustomize: {patches: [{patch: '[{"op": "add", "path": "/data/a", "value": "hunter"}]'}]}`,
		want:   []string{"must specify a target"},
	},
	"a merge patch of the wrong shape": {
		files: patchedSecret("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: [hunter]}"),
		want:  []string{"kustomize: "},
	},
	"a merge patch with no name": {
		files: patchedSecret("{apiVersion: v1, kind: Secret, stringData: {a: 'hunter{{'}}"),
		want:  []string{"p.yaml"},
	},
	"a literal in brackets": {
		files: kustomizationFile("secretGenerator: [{name: s, literals: [a=hunters, hunter]}]"),
		want:  []string{"expected key=value"},
	},
	"an env file that is not UTF-8": {
		files: kustomizationFile("secretGenerator: [{name: s, envs: [a.env]}]").with("app/a.env", "a=hunter\xe6"),
		want:  []string{"invalid utf8"},
	},

	"a Jsonnet variable": {
		files:  jsonnetFile("{a: std.parseInt(std.extVar('pin'))}"),
		source: "directory: {jsonnet: {extVars: [{name: pin, value: hunter}]}}",
		want:   []string{"app/a.jsonnet:1", "not a base 10 integer"},
	},
	"a Jsonnet variable in another case": {
		files:  jsonnetFile("{a: std.parseInt(std.asciiUpper(std.extVar('pin')))}"),
		source: "directory: {jsonnet: {extVars: [{name: pin, value: hunter}]}}",
		want:   []string{"app/a.jsonnet:1", "(secret) is not a base 10 integer"},
	},
	"a file that Jsonnet imports": {
		files: jsonnetFile("error 'bad ' + (import 'a.txt').pin").with("app/a.txt", `{"pin": "hunter22"}`),
		want:  []string{"app/a.jsonnet:1: bad (secret)"},
	},
}

func TestRule9AnErrorQuotesNoDataThatAToolWasGiven(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	for name, tt := range leakyErrors {
		t.Run(name, func(t *testing.T) {
			_, _, err := r.Render(t.Context(), tt.files, jobFor(t, tt.source))
			t.Log(err)
			check.Fails(t, err, tt.want...)
			check.Lacks(t, err.Error(), "hunter", "HUNTER", "104 117 110", "18273645")
		})
	}
}
