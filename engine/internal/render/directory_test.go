package render

import (
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func TestDirectories(t *testing.T) {
	files := tree{
		"app/a.yaml":       configMap("a") + "---\n---\n" + configMap("b"),
		"app/c.json":       `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`,
		"app/d.yml":        "{kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: d}}]}",
		"app/e.yaml":       link + "../shared/e.yaml",
		"app/sub/f.yaml":   configMap("f"),
		"shared/e.yaml":    configMap("e"),
		"app/README.md":    "# Shop",
		"app/.lint.yaml":   "rules: {}",
		"app/skipped.yaml": "# +argocd:skip-file-rendering\n" + configMap("skipped"),
		"app/nowhere.yaml": link + "gone.yaml",
	}
	for source, want := range map[string]string{
		``:                           "a b c d e",
		`directory: {recurse: true}`: "a b c d e f",
		`directory: {recurse: true, include: "*.yaml", exclude: "{a,e}.*"}`: "f",
		`directory: {recurse: true, include: "**/*.yaml"}`:                  "f",
	} {
		check.Equal(t, source, names(t, mustRender(t, files, source)), want)
	}
}

func TestAFileThatHeldObjectsIsNeverSkipped(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	job := jobFor(t, "")
	job.Manifests = mustRender(t, tree{"app/a.yaml": configMap("a")}, "").Manifests

	for content, want := range map[string]string{
		"apiVersion: v1\nki": "app/a.yaml:",
		link + "gone.yaml":   "a link to a file that has gone",
	} {
		_, _, err := r.Render(t.Context(), tree{"app/a.yaml": content}, job)
		check.Fails(t, err, want)
	}
}

func TestJsonnetGetsItsVariablesAndTheLastLibraryWins(t *testing.T) {
	files := tree{
		"app/a.jsonnet": `function(n) [
  {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.extVar('app') + (import 'x.libsonnet') + (n + 1)}}]`,
		"first/x.libsonnet": "'-first-'",
		"last/x.libsonnet":  "'-last-'",
	}
	const source = `directory: {jsonnet: {libs: [first, last],
  extVars: [{name: app, value: $ARGOCD_APP_NAME}], tlas: [{name: "n", value: "1", code: true}]}}`
	check.Equal(t, "the name", names(t, mustRender(t, files, source)), "shop-last-2")
}

func TestObjectsAreBroughtToTheFormThatIsApplied(t *testing.T) {
	const (
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: till}, spec: {replicas: 3}}\n---\n"
		canary     = "{apiVersion: flagger.app/v1beta1, kind: Canary, metadata: {name: c}, " +
			"spec: {targetRef: {name: till}}}"
	)
	tests := map[string]struct{ file, want string }{
		"what a server wrote is dropped": {
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: x, resourceVersion: '1'}, status: {a: b}}",
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`,
		},
		"stringData overrides data": {
			"{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==, b: YQ==}, stringData: {b: b}}",
			`"data":{"a":"YQ==","b":"Yg=="},"kind":"Secret","metadata":{"name":"a"}}`,
		},
		"a Canary's target keeps its replica count": {deployment + canary, manifest.ReplicasAnnotation + `":"3"`},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			check.Contains(t, allJSON(mustRender(t, tree{"app/a.yaml": tt.file}, "")), tt.want)
		})
	}
}

func TestWarnings(t *testing.T) {
	annotated := func(annotation string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {" + annotation + "}}}"
	}
	tests := map[string]struct{ file, names, warning string }{
		"git may not configure the node": {
			file:    "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: a}}",
			warning: "git may not configure the node",
		},
		"a broken file that is no manifest": {file: "a: b: c", warning: "skipped app/a.yaml:1"},
		"a wave that is no number":          {annotated("argocd.argoproj.io/sync-wave: one"), "a", "counts as 0"},
		"an unknown hook":                   {annotated("argocd.argoproj.io/hook: Later"), "a", "never runs"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			output := mustRender(t, tree{"app/a.yaml": tt.file}, "")
			check.Equal(t, "the objects", names(t, output), tt.names)
			check.Equal(t, "the number of warnings", len(output.Conditions), 1)
			check.Contains(t, output.Conditions[0].Message, tt.warning)
		})
	}
}

func TestANullInJsonnetIsNoObject(t *testing.T) {
	const object = "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}}"
	files := jsonnetFile("[null, "+object+", if false then {}]").with("app/b.jsonnet", "if false then {}")
	check.Equal(t, "the objects", names(t, mustRender(t, files, "")), "a")
}

func TestAnUnknownKeyInAnOverrideFileIsAWarning(t *testing.T) {
	files := chartWith(configMap("{{ .Release.Name }}")).
		with("app/.argocd-source.yaml", "{owner: north, helm: {releaseName: till}}").
		with("app/.argocd-source-shop.yaml", "helm: {valuesFiles: []}")
	output := mustRender(t, files, "")
	check.Equal(t, "the objects", names(t, output), "till")
	check.Equal(t, "the warnings", len(output.Conditions), 2)
	check.Contains(t, output.Conditions[0].Message, "app/.argocd-source.yaml: owner: unknown key")
	check.Contains(t, output.Conditions[1].Message, "-shop.yaml: helm.valuesFiles: unknown key", `"valueFiles"`)
}
