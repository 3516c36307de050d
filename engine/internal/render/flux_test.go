package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const testRevision = "0123456789abcdef0123456789abcdef01234567"

// fluxInputs is a repository, and the data of some ConfigMaps and Secrets by their names.
type fluxInputs struct {
	tree
	values map[string]map[string]string
	// packing is set as in making a bundle.
	packing bool
}

func (in fluxInputs) Variable(int, string) string { return testRevision }

func (in fluxInputs) Values(object model.ResourceKey, key string) (Values, error) {
	data, found := in.values[object.Name]
	if value, has := data[key]; key != "" {
		data, found = map[string]string{key: value}, has
	}
	isSecret := map[string]bool{}
	for key := range data {
		isSecret[key] = object.Kind == "Secret"
	}
	return Values{
		Values:  api.Values{Data: data, IsSecret: isSecret, Found: found},
		Sum:     fmt.Sprint(data),
		Unknown: in.packing && !found,
	}, nil
}

func (fluxInputs) UnsealEdited(string, []byte, model.ResourceKey) ([]byte, []string, error) {
	return nil, nil, errNoFluxHost
}

func fluxObject(kind, name, spec string) string {
	group := map[string]string{
		"Kustomization": "kustomize.toolkit.fluxcd.io/v1", "HelmRelease": "helm.toolkit.fluxcd.io/v2",
		"GitRepository": "source.toolkit.fluxcd.io/v1", "ArtifactGenerator": "source.extensions.fluxcd.io/v1beta1",
	}[kind]
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: site}, spec: {%s}}\n---\n",
		group, kind, name, spec)
}

func gitRepository(name, spec string) string {
	return fluxObject("GitRepository", name, "url: https://git.example/repo, "+spec)
}

func kustomization(spec string) string {
	return fluxObject(
		"Kustomization",
		"shop",
		"path: ./app, prune: true, sourceRef: {kind: GitRepository, name: repo}, "+spec,
	)
}

func helmRelease(chart, spec string) string {
	return fluxObject("HelmRelease", "shop",
		"chart: {spec: {chart: app, sourceRef: {kind: GitRepository, name: repo}, "+chart+"}}, "+spec)
}

// fluxJob makes the job of the first application among some objects of conf.d. They need not define the repository.
func fluxJob(t *testing.T, definitions string) Job {
	t.Helper()
	if !strings.Contains(definitions, "kind: GitRepository, metadata: {name: repo") {
		definitions += gitRepository("repo", "")
	}
	dir := t.TempDir()
	check.OK(t, lab.Files{"conf.d/a.yaml": definitions}.Write(dir))
	objects := config.Load(dir)
	check.OK(t, objects.Problems.Err())
	job := NewJob(objects.Apps[0], nil, api.Custom{})
	job.Flux = NewFluxJob(objects.Apps[0].Flux, config.Complete(config.DefaultSettings(), objects).Flux)
	return job
}

func renderFlux(t *testing.T, in fluxInputs, definitions string) (Output, error) {
	t.Helper()
	output, _, err := NewInProcess("test").Render(t.Context(), in, fluxJob(t, definitions))
	return output, err
}

func mustRenderFlux(t *testing.T, files tree, definitions string) Output {
	t.Helper()
	return check.Must(renderFlux(t, fluxInputs{tree: files}, definitions))(t)
}

// field returns the JSON of a field in the first object.
func field(t *testing.T, output Output, path ...string) string {
	t.Helper()
	var value any
	check.OK(t, json.Unmarshal(output.Objects[0], &value))
	for _, step := range path {
		fields, _ := value.(map[string]any)
		value = fields[step]
	}
	return string(check.Must(json.Marshal(value))(t))
}

func warnings(output Output) string { return fmt.Sprint(output.Conditions) }

func withData(data string) tree {
	return tree{"app/a.yaml": configMap("a") + "data: " + data + "\n"}
}

func TestWhatASourceLeavesOut(t *testing.T) {
	base := tree{
		"app/a.yaml": configMap("a"), "app/deep/b.yaml": configMap("b"), "app/deep/c.yaml": configMap("c"),
		"app/link.yaml": link + "../other/d.yaml", "other/d.yaml": configMap("d"),
	}
	tests := map[string]struct {
		files      tree
		spec, want string
	}{
		"links": {want: "a b c"},
		"CI files, by default": {
			files: tree{"app/.github/ci.yaml": "on: push", "app/.sops.yaml": "rules: []"},
			want:  "a b c",
		},
		"no default beside a pattern": {
			files: tree{"app/.github/e.yaml": configMap("e")}, spec: "ignore: c.yaml", want: "a b e",
		},
		"an ignore file at any depth": {files: tree{"app/deep/.sourceignore": "/b.yaml\r\n"}, want: "a c"},
		"the last match":              {files: tree{".sourceignore": "deep/"}, spec: `ignore: "!b.yaml"`, want: "a b"},
		"all but one folder":          {spec: `ignore: "/*\n!/app/deep/"`, want: "b c"},
		"a sparse checkout":           {spec: "sparseCheckout: [app/deep]", want: "b c"},
		"a submodule": {
			files: tree{".gitmodules": "[submodule \"deep\"]\npath = app/deep\nurl = ../deep\n"}, want: "a",
		},
		"no submodule that is asked for": {
			files: tree{".gitmodules": "[submodule \"deep\"]\npath = app/deep\nurl = ../deep\n"},
			spec:  "recurseSubmodules: true", want: "a b c",
		},
		"nothing of an include": {
			spec: "include: [{repository: {name: second}, fromPath: other, toPath: app/more}]", want: "a b c d",
		},
	}
	for name, tt := range tests {
		files := maps.Clone(base)
		maps.Copy(files, tt.files)
		output := mustRenderFlux(t, files, kustomization("")+gitRepository("repo", tt.spec)+gitRepository("second", ""))
		check.Equal(t, name, names(t, output), tt.want)
	}
}

func TestTheCopiesOfAGenerator(t *testing.T) {
	files := tree{
		"base/a.yaml": configMap("a"), "base/deep/b.yaml": configMap("b"), "base/notes.txt": "",
		"more/a.yaml": "metadata: {name: merged}",
	}
	const all = `{from: "@repo/base/**", to: "@artifact/app/"}, `
	tests := []struct{ copies, want string }{
		{all, "a b"},
		{`{from: "@repo/base/**", to: "@artifact/app/", exclude: ["deep/**"]}`, "a"},
		{`{from: "@repo/base/*.yaml", to: "@artifact/app/"}`, "a"},
		{`{from: "@repo/base/deep/", to: "@artifact/app/"}`, "b"},
		{`{from: "@repo/base/a.yaml", to: "@artifact/app/renamed.yaml"}`, "a"},
		{all + `{from: "@repo/gone", to: "@artifact/", optional: true}`, "a b"},
		{all + `{from: "@repo/more/a.yaml", to: "@artifact/app/", strategy: Merge}`, "b merged"},
	}
	generated := func(copies string) string {
		generator := fluxObject(
			"ArtifactGenerator",
			"all",
			"sources: [{alias: repo, kind: GitRepository, name: repo}], "+
				"artifacts: [{name: repo, copy: ["+copies+"]}]",
		)
		return strings.Replace(kustomization(""), "GitRepository", "ExternalArtifact", 1) + generator
	}
	for _, tt := range tests {
		check.Equal(t, tt.copies, names(t, mustRenderFlux(t, files, generated(tt.copies))), tt.want)
	}
	_, err := renderFlux(t, fluxInputs{tree: files}, generated(`{from: "@repo/gone/**", to: "@artifact/app/"}`))
	check.Fails(t, err, "copy gone/**", "nothing there")
}

func TestMistakesInAKustomizationsFolder(t *testing.T) {
	tests := map[string]struct {
		files tree
		want  string
	}{
		"a mistyped apiVersion": {
			tree{"app/a.yaml": strings.Replace(configMap("a"), "apiV", "apiv", 1)},
			"no usable apiVersion",
		},
		"Kustomize's own settings": {
			tree{
				"app/kustomizeconfig.yaml": "nameReference: []",
			},
			"app/kustomizeconfig.yaml:1: not a Kubernetes object",
		},
		"a missing folder":           {tree{"apps/a.yaml": configMap("a")}, `did you mean "apps"`},
		"a chart":                    {tree{"app/kustomization.yaml": "helmCharts: [{name: a}]"}, "use a HelmRelease"},
		"a variable that is not set": {withData(`{a: "${DS_PROMETHEUS}"}`), "the variable DS_PROMETHEUS is not set"},
		"a form that Flux lacks":     {withData(`{a: "${a.b}"}`), "is not well formed"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := renderFlux(t, fluxInputs{tree: tt.files}, kustomization("postBuild: {substitute: {a: b}}"))
			check.Fails(t, err, tt.want)
		})
	}
}

func TestWhereVariablesComeFrom(t *testing.T) {
	in := fluxInputs{
		tree: withData(`{a: "${a} ${b} ${c} ${d:=none}"}`).with("app/z.yaml", configMap("own")+"data: {c: built}"),
		values: map[string]map[string]string{
			"one": {"a": "1", "b": "1"},
			"two": {"b": "2\n", "a": "2"},
			"own": {"c": "old"},
		},
	}
	definition := kustomization(`targetNamespace: site, postBuild: {substitute: {a: inline}, substituteFrom: [
		{kind: ConfigMap, name: one}, {kind: Secret, name: two}, {kind: ConfigMap, name: own},
		{kind: ConfigMap, name: missing, optional: true}]}`)
	output := check.Must(renderFlux(t, in, definition))(t)
	check.Equal(t, "the value", field(t, output, "data", "a"), `"inline 2 built none"`)
	check.Contains(t, field(t, output, "metadata", "annotations", manifest.SecretFieldsAnnotation), "data/a")

	in.values = nil
	_, err := renderFlux(t, in, definition)
	check.Fails(t, err, "ConfigMap site/one does not exist")

	// The maker of a bundle leaves to the node what only the node knows.
	in.packing = true
	output = check.Must(renderFlux(t, in, definition))(t)
	check.Equal(t, "in a bundle", field(t, output, "data", "a"), `"inline ${b} built none"`)
}

func TestAVariableOfTheSameBuildIsSubstitutedFirstAndStaysSecret(t *testing.T) {
	in := fluxInputs{
		tree:   withData(`{a: "${url}"}`).with("app/z.yaml", configMap("own")+`data: {url: "db-${password}"}`),
		values: map[string]map[string]string{"login": {"password": "hunter22"}},
	}
	output := check.Must(renderFlux(t, in, kustomization(`targetNamespace: site,
		postBuild: {substituteFrom: [{kind: ConfigMap, name: own}, {kind: Secret, name: login}]}`)))(t)
	check.Equal(t, "the value", field(t, output, "data", "a"), `"db-hunter22"`)
	check.Contains(t, field(t, output, "metadata", "annotations", manifest.SecretFieldsAnnotation), "data/a")
}

func TestTheLossOfOptionalValuesIsNoChangeOfTheSource(t *testing.T) {
	job := fluxJob(t, helmRelease("", "valuesFrom: [{kind: ConfigMap, name: m, optional: true}]"))
	var last CacheKey
	digestWith := func(values map[string]string) string {
		in := fluxInputs{tree: chartWith(valuesTemplate), values: map[string]map[string]string{"m": values}}
		_, key, err := NewInProcess("test").Render(t.Context(), in, job)
		check.OK(t, err)
		key.NoteLosses(last)
		last = key
		return key.SourceDigest()
	}
	first := digestWith(map[string]string{"values.yaml": "a: 1"})
	check.Equal(t, "once they are lost", digestWith(nil), first)
	check.Equal(t, "at the next render", digestWith(nil), first)
	check.Equal(t, "other values are the same", digestWith(map[string]string{"values.yaml": "a: 2"}) == first, false)
}

func TestOnlyFluxsOwnInstallationIsLeftOut(t *testing.T) {
	labelled := func(kind, namespace, name string) string {
		const format = "{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: %s, labels: {%s: flux}}}\n---\n"
		return fmt.Sprintf(format, kind, name, namespace, api.PartOfLabel)
	}
	files := tree{"app/a.yaml": labelled("Deployment", "flux", "helm-controller") + labelled("Service", "flux", "own") +
		labelled("Service", "monitoring", "metrics") +
		"{apiVersion: infra.contrib.fluxcd.io/v1, kind: Terraform, metadata: {name: network}}"}
	check.Equal(t, "the objects", names(t, mustRenderFlux(t, files, kustomization(""))), "metrics network")
}

func TestLenientSubstitutionLeavesAnUnsetVariableEmpty(t *testing.T) {
	job := fluxJob(t, kustomization("postBuild: {substitute: {a: b}}"))
	job.Flux.Strict = false
	output, _, err := NewInProcess("test").Render(t.Context(), fluxInputs{tree: withData(`{a: "x${unset}y"}`)}, job)
	check.OK(t, err)
	check.Equal(t, "the value", field(t, output, "data", "a"), `"xy"`)
}

func TestAFluxRenderDependsOnlyOnWhatItRead(t *testing.T) {
	in := fluxInputs{tree: withData(`{a: "${a}"}`), values: map[string]map[string]string{"one": {"a": "1"}}}
	job := fluxJob(t, kustomization("postBuild: {substituteFrom: [{kind: ConfigMap, name: one}]}"))
	r := newRenderer(t, DefaultLimits)
	_, key, err := r.Render(t.Context(), in, job)
	check.OK(t, err)

	holdsWith := func(name string) bool {
		return r.Holds(key, fluxInputs{tree: in.with(name, ""), values: in.values}, job)
	}
	check.Equal(t, "with a file elsewhere", holdsWith("other/b.yaml"), true)
	check.Equal(t, "with a new file", holdsWith("app/b.yaml"), false)
	check.Equal(t, "with an ignore file", holdsWith(".sourceignore"), false)
	in.values["one"]["a"] = "2"
	check.Equal(t, "with another variable", r.Holds(key, in, job), false)
}

func TestGitsCopyOfTheRootMayOnlyAddToItsBuild(t *testing.T) {
	inGit := strings.Replace(kustomization("postBuild: {substitute: {a: added}}"), "./app", "./elsewhere", 1)
	files := withData(`{a: "${a}"}`).with("app/sync.yaml", inGit+gitRepository("repo", "interval: 1m"))
	output := mustRenderFlux(t, files, kustomization(""))
	check.Equal(t, "the objects", names(t, output), "a")
	check.Equal(t, "the value", field(t, output, "data", "a"), `"added"`)
	check.Equal(t, "warnings", len(output.Conditions), 1)
	check.Contains(t, warnings(output), "another spec.path")
}

const valuesTemplate = `{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"},
  data: {values: {{ toJson .Values | quote }}, version: "{{ .Chart.Version }}"}}`

func TestTheValuesOfARelease(t *testing.T) {
	in := fluxInputs{
		tree: chartWith(
			valuesTemplate,
		).with(
			"app/values.yaml",
			"own: 1",
		).with(
			"site/a.yaml",
			"{a: 1, b: 1}",
		).with(
			"site/b.yaml",
			"b: 2",
		),
		values: map[string]map[string]string{"m": {
			"values.yaml": "{x: from, list: [1, 2]}",
			"number":      "42",
			"quoted":      `"42"`,
			"commas":      "a,b",
			"list":        "{a,b}",
		}},
	}
	target := func(key, path string) string {
		return fmt.Sprintf("valuesFrom: [{kind: ConfigMap, name: m, valuesKey: %s, targetPath: %q}]", key, path)
	}
	tests := []struct{ chart, spec, want, warning string }{
		{chart: "valuesFiles: [site/a.yaml, ./site/b.yaml]", want: `{"a":1,"b":2}`},
		{chart: "valuesFiles: [gone.yaml], ignoreMissingValuesFiles: true", want: `{"own":1}`},
		{
			spec: "values: {list: [3]}, valuesFrom: [{kind: ConfigMap, name: m}]",
			want: `{"list":[3],"own":1,"x":"from"}`,
		},
		{spec: "valuesFrom: [{kind: ConfigMap, name: m, valuesKey: gone, optional: true}]", want: `{"own":1}`},
		{spec: target("number", `a\.b`), want: `{"a.b":42,"own":1}`},
		{spec: target("quoted", "a"), want: `{"a":"42","own":1}`},
		{spec: target("list", "a"), want: `{"a":["a","b"],"own":1}`},
		{spec: strings.Replace(target("commas", "a"), "}]", ", literal: true}]", 1), want: `{"a":"a,b","own":1}`},
		{
			spec: "values: {e: [{name: a}]}, " + target("number", "e[0].value"),
			want: `{"e":[{"name":"a","value":42}],"own":1}`,
		},
		{spec: "values: {a: 1}, " + target("number", "a"), want: `{"a":42,"own":1}`, warning: "spec.values sets a too"},
	}
	for _, tt := range tests {
		output := check.Must(renderFlux(t, in, helmRelease(tt.chart, tt.spec)))(t)
		check.Equal(t, tt.chart+tt.spec, field(t, output, "data", "values"), fmt.Sprintf("%q", tt.want))
		check.Equal(t, "whether it warns", len(output.Conditions) > 0, tt.warning != "")
		check.Contains(t, warnings(output), tt.warning)
	}
}

func TestWhatATemplateMakesOfASecretValueIsMasked(t *testing.T) {
	in := fluxInputs{
		tree:   chartWith(configMap("a") + `data: {a: "{{ .Values.a | upper }}", b: plain}`),
		values: map[string]map[string]string{"login": {"values.yaml": "a: hunter22"}},
	}
	output := check.Must(renderFlux(t, in, helmRelease("", "valuesFrom: [{kind: Secret, name: login}]")))(t)
	check.Equal(t, "the value", field(t, output, "data", "a"), `"HUNTER22"`)
	masked := field(t, output, "metadata", "annotations", manifest.SecretFieldsAnnotation)
	check.Contains(t, masked, "data/a")
	check.Lacks(t, masked, "data/b")
}

func TestAChartsDemandsWaitForTheNodesValues(t *testing.T) {
	in := fluxInputs{tree: chartWith(configMap("a") + `data: {a: "{{ required "set it" .Values.a }}"}`), packing: true}
	output := check.Must(renderFlux(t, in, helmRelease("", "valuesFrom: [{kind: Secret, name: site}]")))(t)
	check.Equal(t, "the objects", names(t, output), "a")
}

func TestTheVersionOfAChartInGit(t *testing.T) {
	for chart, want := range map[string]string{"": `"1.0.0"`, "reconcileStrategy: Revision": `"1.0.0+0123456789ab"`} {
		output := mustRenderFlux(t, chartWith(valuesTemplate), helmRelease(chart, ""))
		check.Equal(t, chart, field(t, output, "data", "version"), want)
	}
}

func TestPostRenderers(t *testing.T) {
	hook := strings.Replace(configMap("hook"), "}", ", annotations: {helm.sh/hook: pre-install}}", 1)
	files := chartWith(configMap("a") + "---\n" + hook)
	const spec = `commonMetadata: {labels: {team: tills}}, postRenderers: [{kustomize: {patches: [
		{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data", "value": {"patched": "yes"}}]'}]}}]`
	for strategy, want := range map[string]int{"combined": 2, "separate": 2, "nohooks": 1} {
		output := mustRenderFlux(t, files, helmRelease("", spec+", postRenderStrategy: "+strategy))
		check.Equal(t, strategy, strings.Count(allJSON(output), "patched"), want)
		check.Equal(t, "labels", field(t, output, "metadata", "labels"), `{"app.kubernetes.io/managed-by":"Helm",`+
			`"helm.toolkit.fluxcd.io/name":"shop","helm.toolkit.fluxcd.io/namespace":"site","team":"tills"}`)
	}
}

func TestAnArgoApplicationCannotRenderAFluxChild(t *testing.T) {
	files := tree{"app/a.yaml": "{apiVersion: reckon/v1, kind: Kustomization, metadata: {name: ks.a.b}}"}
	_, _, err := NewInProcess("test").Render(t.Context(), files, jobFor(t, ""))
	check.Fails(t, err, "only for the node's own configuration")
}
