package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

const leadsOut = "leads out of the repository"

func plainFile(content string) tree   { return tree{"app/a.yaml": content} }
func jsonnetFile(content string) tree { return tree{"app/a.jsonnet": content} }

func kustomizationFile(content string) tree { return tree{"app/kustomization.yaml": content} }

// badContent is files that do not render, with part of the error. No error may quote the secret "hunter22".
var badContent = map[string]struct {
	files tree
	want  string
}{
	"a later document":    {plainFile(configMap("a") + "---\nb: c: d\n"), "app/a.yaml:5: not valid YAML"},
	"a missing separator": {plainFile(configMap("a") + configMap("b")), "app/a.yaml:5: kind is set twice"},
	"a mistyped key": {
		plainFile(strings.Replace(configMap("a"), "kind", "knd", 1)),
		"app/a.yaml:1: not a Kubernetes object",
	},
	"no name": {plainFile("apiVersion: v1\nkind: ConfigMap\n"), "app/a.yaml:1: the ConfigMap has no metadata.name"},
	"a secret, not base64": {
		plainFile("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {pin: hunter22!}"),
		"data.pin is not base64",
	},

	"a file for a folder": {tree{"app": ""}, "the path is a file"},
	"a mistyped folder":   {tree{"apps/a.yaml": ""}, `(did you mean "apps"?)`},
	"a link out":          {plainFile(link + "../../outside.yaml"), leadsOut},
	"an absolute link":    {plainFile(link + "/outside.yaml"), leadsOut},
	"a loop of links":     {plainFile(link + "a.yaml"), "loop of symbolic links"},
	"Git LFS":             {plainFile("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},

	"a template":                     {chartWith("a: 1\n{{ .Values.a.b.c }}"), "shop/templates/a.yaml:2:"},
	"a template that does not parse": {chartWith("\n\n{{ end }}"), "shop/templates/a.yaml:3"},
	"a template's output":            {chartWith("a: b: c"), "the output of shop/templates/a.yaml:1: not valid YAML"},
	"the environment":                {chartWith(`{{ env "HOME" }}`), `function "env" not defined`},
	"a template that links nowhere":  {chartWith(link + "gone.yaml"), "app/templates/a.yaml: file does not exist"},
	"a value file that links out":    {chartWith("").with("app/values.yaml", link+"/outside.yaml"), leadsOut},
	"a value that breaks the schema": {
		chartWith("").
			with("app/values.yaml", "pin: hunter22").
			with("app/values.schema.json", `{"properties": {"pin": {"pattern": "^[0-9]+$"}}}`),
		"values.schema.json: at '/pin': does not fit its pattern",
	},
	"a value file outside": {
		chartWith("").with("app/.argocd-source.yaml", "helm: {valueFiles: [../../outside.yaml]}"),
		leadsOut,
	},
	"a missing value file": {
		chartWith("").with("app/.argocd-source.yaml", "helm: {valueFiles: [gone.yaml]}"),
		"the value file gone.yaml does not exist",
	},
	"a dependency outside": {
		chartWith("").with("app/Chart.yaml",
			chartFile+"dependencies: [{name: a, version: 1.0.0, repository: 'file://../../a'}]"),
		leadsOut,
	},
	"an override of the wrong type": {
		chartWith("").with("app/.argocd-source-shop.yaml", "helm: {valueFiles: {a: b}}"),
		".argocd-source-shop.yaml: helm.valueFiles: ",
	},

	"an import outside":  {jsonnetFile("import '../../outside.libsonnet'"), leadsOut},
	"an absolute import": {jsonnetFile("importstr '/outside'"), "outside the repository"},
	"a Jsonnet error":    {jsonnetFile("{\n  a: error 'no till',\n}"), "app/a.jsonnet:2: no till"},
	"endless Jsonnet":    {jsonnetFile("local f(n) = f(n + 1) + 1; f(0)"), "max stack frames exceeded"},

	"a base outside":     {kustomizationFile("resources: [../../outside]"), "outside the repository"},
	"a missing resource": {kustomizationFile("resources: [gone.yaml]"), "gone.yaml"},
	"a broken base": {
		kustomized.with("base/till.yaml", configMap("a")+"---\nb: c: d\n"),
		"base/till.yaml:5: not valid YAML",
	},
	"a secret in Kustomize's own words": {
		kustomizationFile("secretGenerator:\n- name: s\n  literals:\n  - hunter22\n"),
		"kustomize: ",
	},
}

func TestBadContentHasItsPlaceCauseAndRemedy(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	for name, tt := range badContent {
		t.Run(name, func(t *testing.T) {
			_, _, err := r.Render(t.Context(), tt.files, jobFor(t, ""))
			check.Fails(t, err, tt.want)
			check.Lacks(t, err.Error(), "hunter22")
		})
	}
}

// runawayKustomization has 30 layers, each of which doubles the objects of the one below.
func runawayKustomization() tree {
	files := tree{
		"app/kustomization.yaml": "resources: [../l30]",
		"l0/kustomization.yaml":  "resources: [a.yaml]",
		"l0/a.yaml":              configMap("a") + "data: {a: " + strings.Repeat("x", 1<<20) + "}",
	}
	for i := 1; i <= 30; i++ {
		for _, side := range []string{"a", "b"} {
			name := fmt.Sprintf("l%d%s/kustomization.yaml", i, side)
			files[name] = fmt.Sprintf("{namePrefix: %s, resources: [../l%d]}", side, i-1)
		}
		files[fmt.Sprintf("l%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../l%da, ../l%[1]db]", i)
	}
	return files
}

func TestARunawayRenderIsStopped(t *testing.T) {
	files := runawayKustomization()
	for want, limits := range map[string]Limits{
		"time limit of 1s":      {Time: time.Second, Memory: 4 << 30},
		"over 48 MiB of memory": {Time: 5 * time.Minute, Memory: 48 << 20},
	} {
		r := newRenderer(t, limits)
		_, _, err := r.Render(t.Context(), files, jobFor(t, ""))
		check.Fails(t, err, want)

		// The next render gets a new worker.
		r.runner.(*pool).limits = DefaultLimits
		_, _, err = r.Render(t.Context(), kustomized, jobFor(t, ""))
		check.OK(t, err)
	}
}
