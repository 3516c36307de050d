package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestMain(m *testing.M) {
	ServeIfWorker()
	os.Exit(m.Run())
}

// link starts the content of a file that is a symbolic link.
const link = "-> "

// tree is a Tree of files by path, and a World with nothing else in it.
type tree map[string]string

func (t tree) with(name, content string) tree {
	changed := maps.Clone(t)
	changed[name] = content
	return changed
}

func (t tree) Stat(name string) (fs.FileMode, string, error) {
	if content, ok := t[name]; ok && strings.HasPrefix(content, link) {
		return fs.ModeSymlink, digest(content), nil
	} else if ok {
		return 0o644, digest(content), nil
	}
	_, err := t.List(name)
	return fs.ModeDir, "", err
}

func (t tree) List(name string) (map[string]fs.FileMode, error) {
	names := map[string]fs.FileMode{}
	for file := range t {
		if rest, inside := strings.CutPrefix(file, name+"/"); inside || name == "." {
			child, _, _ := strings.Cut(rest, "/")
			names[child], _, _ = t.Stat(path.Join(name, child))
		}
	}
	if len(names) == 0 {
		return nil, fs.ErrNotExist
	}
	return names, nil
}

func (t tree) Read(name string) ([]byte, error) {
	return []byte(strings.TrimPrefix(t[name], link)), nil
}

func (t tree) Tree(Place) (Tree, error)                          { return t, nil }
func (t tree) Archive(int) ([]byte, error)                       { return nil, errors.ErrUnsupported }
func (t tree) Chart(int, string, string, string) ([]byte, error) { return nil, errors.ErrUnsupported }
func (t tree) Download(int, string) ([]byte, error)              { return nil, errors.ErrUnsupported }

func (t tree) Variable(_ int, name string) string {
	return map[string]string{"ARGOCD_APP_NAME": "shop", "ARGOCD_APP_REVISION_SHORT": cmp.Or(t["revision"], "0123456")}[name]
}

func (t tree) Capabilities() (model.Capabilities, error) {
	return model.Capabilities{KubeVersion: "v1.34.0", APIVersions: strings.Fields("v1 " + t["apis"])}, nil
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

// jobFor makes the job of an Application on the folder "app", with more fields of its source.
func jobFor(t *testing.T, source string) Job {
	t.Helper()
	objects := config.Check("a.yaml", []byte(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: shop},
  spec: {destination: {name: in-cluster}, source: {repoURL: /repo, path: app, `+source+`}}}`))
	check.OK(t, objects.Problems.Err())
	return NewJob(objects.Apps[0], nil, api.Custom{})
}

func newRenderer(t *testing.T, limits Limits) *Renderer {
	r := New("test", limits)
	t.Cleanup(r.Close)
	return r
}

func names(t *testing.T, output Output) string {
	t.Helper()
	var all []string
	for _, data := range output.Objects {
		var o manifest.Object
		check.OK(t, o.UnmarshalJSON(data))
		all = append(all, o.GetName())
	}
	return strings.Join(all, " ")
}

func TestDirectories(t *testing.T) {
	files := tree{
		"app/a.yaml": configMap("a") + "---\n---\n" + configMap("b"), "app/c.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`,
		"app/d.yml": "{kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: d}}]}", "app/e.yaml": link + "../shared/e.yaml",
		"app/sub/f.yaml": configMap("f"), "shared/e.yaml": configMap("e"), "app/README.md": "# Shop", "app/.lint.yaml": "rules: {}",
		"app/skipped.yaml": "# +argocd:skip-file-rendering\n" + configMap("skipped"), "app/nowhere.yaml": link + "gone.yaml",
	}
	r := newRenderer(t, DefaultLimits)
	for source, want := range map[string]string{
		``:                           "a b c d e",
		`directory: {recurse: true}`: "a b c d e f",
		`directory: {recurse: true, include: "*.yaml", exclude: "{a,e}.*"}`: "f",
		`directory: {recurse: true, include: "**/*.yaml"}`:                  "f",
	} {
		output, _, err := r.Render(t.Context(), files, jobFor(t, source))
		check.OK(t, err)
		check.Equal(t, source, names(t, output), want)
	}
}

var kustomized = tree{
	"base/kustomization.yaml": "resources: [till.yaml]\n",
	"base/till.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: till},
  spec: {selector: {matchLabels: {app: till}}, template: {spec: {containers: [{name: main, image: "till:1"}]}}}}`,
	"app/kustomization.yaml":   "resources: [../base]\nnamePrefix: own-\n",
	"extra/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, configMapGenerator: [{name: extra, literals: [a=b]}]}",
	"app/unused.yaml":          configMap("unused"),
}

func TestAPatchedValueKeepsItsQuotes(t *testing.T) {
	output, _, err := newRenderer(t, DefaultLimits).Render(t.Context(), tree{
		"app/kustomization.yaml": "{resources: [a.yaml], patches: [{path: patch.yaml}]}",
		"app/a.yaml":             configMap("a") + "data:\n  count: \"1\"\n  debug: 'false'\n",
		"app/patch.yaml":         configMap("a") + "data:\n  count: 2\n  debug: true\n",
	}, jobFor(t, ""))
	check.OK(t, err)
	check.Contains(t, string(output.Objects[0]), `"data":{"count":"2","debug":"true"}`)
}

func TestKustomizeOverrides(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	for overrides, want := range map[string]string{
		``: `"name":"own-till"`,
		`namePrefix: a-, nameSuffix: -z, namespace: shop`:                                                `"name":"a-till-z","namespace":"shop"`,
		`images: ["till=registry.example:5000/till:$ARGOCD_APP_REVISION_SHORT"]`:                         `"image":"registry.example:5000/till:0123456"`,
		`replicas: [{name: till, count: "3"}]`:                                                           `"replicas":3`,
		`commonLabels: {site: $ARGOCD_APP_NAME}`:                                                         `"matchLabels":{"app":"till","site":"shop"}`,
		`commonLabels: {site: x}, labelWithoutSelector: true`:                                            `"matchLabels":{"app":"till"}`,
		`commonAnnotations: {note: $HOME}`:                                                               `"note":"$HOME"`,
		`commonAnnotations: {note: a$HOME}, commonAnnotationsEnvsubst: true`:                             `"note":"a"`,
		`components: [../extra, ../absent], ignoreMissingComponents: true`:                               `"name":"own-extra-`,
		`patches: [{target: {kind: Deployment}, patch: "- {op: add, path: /spec/paused, value: true}"}]`: `"paused":true`,
	} {
		output, _, err := r.Render(t.Context(), kustomized, jobFor(t, "kustomize: {"+overrides+"}"))
		check.OK(t, err)
		check.Contains(t, string(bytes.Join(output.Objects, nil)), want)
	}
}

const chartFile = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"

func chartWith(template string) tree {
	return tree{"app/Chart.yaml": chartFile, "app/templates/a.yaml": template}
}

func TestAChartDependsOnlyOnWhatItAsksOfTheCluster(t *testing.T) {
	r, job := newRenderer(t, DefaultLimits), jobFor(t, "")
	files := chartWith(`{{ if .Capabilities.APIVersions.Has "plant.example/v1" }}` + configMap("a") + "{{ end }}")
	_, recipe, err := r.Render(t.Context(), files, job)
	check.OK(t, err)
	for apis, holds := range map[string]bool{"other.example/v1": true, "plant.example/v1": false} {
		check.Equal(t, "with "+apis, r.Holds(recipe.Outside(), files.with("apis", apis), job), holds)
	}
	check.Equal(t, "at another revision", r.Holds(recipe, files.with("revision", "fedcba9"), job), true)
}

func TestASchemaCannotReadTheHost(t *testing.T) {
	onHost := filepath.Join(t.TempDir(), "schema.json")
	check.OK(t, os.WriteFile(onHost, []byte("false"), 0o600))
	files := chartWith(configMap("a")).with("app/values.schema.json", `{"$ref": "file://`+onHost+`"}`)
	output, _, err := newRenderer(t, DefaultLimits).Render(t.Context(), files, jobFor(t, ""))
	check.OK(t, err)
	check.Contains(t, output.Conditions[0].Message, "does not fetch")
}

func TestSplitRemote(t *testing.T) {
	for reference, want := range map[string]string{
		"https://git.example/team/site//base/shop?ref=v1&timeout=90": "https://git.example/team/site /base/shop v1",
		"github.com/team/site/base?version=v2":                       "https://github.com/team/site /base v2",
		"git@git.example:team/group/site.git/base":                   "git@git.example:team/group/site.git /base ",
		"git::https://dev.example/org/project/_git/site/base":        "https://dev.example/org/project/_git/site /base ",
		"ssh://git@git.example:2222/team/site":                       "ssh://git@git.example:2222/team/site  ",
	} {
		repo, folder, ref := splitRemote(reference)
		check.Equal(t, reference, repo+" "+folder+" "+ref, want)
	}
}

func TestBadContentHasItsPlaceCauseAndRemedy(t *testing.T) {
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	tests := map[string]struct {
		files tree
		want  string
	}{
		"a later document":               {tree{"app/a.yaml": configMap("a") + "---\nb: c: d\n"}, "app/a.yaml:5: not valid YAML"},
		"a missing separator":            {tree{"app/a.yaml": configMap("a") + configMap("b")}, "app/a.yaml:5: kind is set twice"},
		"a mistyped key":                 {tree{"app/a.yaml": strings.Replace(configMap("a"), "kind", "knd", 1)}, "app/a.yaml:1: not a Kubernetes object"},
		"a template":                     {chartWith("a: 1\n{{ .Values.a.b.c }}"), "shop/templates/a.yaml:2:"},
		"a template that does not parse": {chartWith("\n\n{{ end }}"), "shop/templates/a.yaml:3"},
		"a template's output":            {chartWith("a: b: c"), "the output of shop/templates/a.yaml:1: not valid YAML"},
		"the environment":                {chartWith(`{{ env "HOME" }}`), `function "env" not defined`},
		"a value that breaks the schema": {
			chartWith("").with("app/values.yaml", "pin: hunter22").with("app/values.schema.json", `{"properties": {"pin": {"pattern": "^[0-9]+$"}}}`),
			"values.schema.json: at '/pin': does not fit its pattern",
		},
		"a value file outside":        {chartWith("").with("app/.argocd-source.yaml", "helm: {valueFiles: [../../outside.yaml]}"), "leads out of the repository"},
		"a value file that links out": {chartWith("").with("app/values.yaml", link+"/outside.yaml"), "leads out of the repository"},
		"a dependency outside": {
			chartWith("").with("app/Chart.yaml", chartFile+"dependencies: [{name: a, version: 1.0.0, repository: 'file://../../a'}]"), "leads out of the repository",
		},
		"an override with a slip": {chartWith("").with("app/.argocd-source-shop.yaml", "helm: {valuesFiles: []}"), `.argocd-source-shop.yaml: helm.valuesFiles: unknown key`},
		"an import outside":       {tree{"app/a.jsonnet": "import '../../outside.libsonnet'"}, "leads out of the repository"},
		"an absolute import":      {tree{"app/a.jsonnet": "importstr '/outside'"}, "outside the repository"},
		"a Jsonnet error":         {tree{"app/a.jsonnet": "{\n  a: error 'no till',\n}"}, "app/a.jsonnet:2: no till"},
		"endless Jsonnet":         {tree{"app/a.jsonnet": "local f(n) = f(n + 1) + 1; f(0)"}, "max stack frames exceeded"},
		"no name":                 {tree{"app/a.yaml": "apiVersion: v1\nkind: ConfigMap\n"}, "app/a.yaml:1: the ConfigMap has no metadata.name"},
		"a file for a folder":     {tree{"app": ""}, "the path is a file"},
		"a link out":              {tree{"app/a.yaml": link + "../../outside.yaml"}, "leads out of the repository"},
		"an absolute link":        {tree{"app/a.yaml": link + "/outside.yaml"}, "leads out of the repository"},
		"a loop of links":         {tree{"app/a.yaml": link + "a.yaml"}, "loop of symbolic links"},
		"Git LFS":                 {tree{"app/a.yaml": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS"},
		"a base outside":          {tree{"app/kustomization.yaml": "resources: [../../outside]"}, "outside the repository"},
		"a missing resource":      {tree{"app/kustomization.yaml": "resources: [gone.yaml]"}, "gone.yaml"},
		"a broken base":           {kustomized.with("base/till.yaml", configMap("a")+"---\nb: c: d\n"), "base/till.yaml:5: not valid YAML"},
		"a secret, not base64":    {tree{"app/a.yaml": secret + "data: {pin: hunter22!}"}, "data.pin is not base64"},
		"a secret in Kustomize's own words": {
			tree{"app/kustomization.yaml": "secretGenerator:\n- name: s\n  literals:\n  - hunter22\n"}, "kustomize: ",
		},
	}
	r := newRenderer(t, DefaultLimits)
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, _, err := r.Render(t.Context(), tt.files, jobFor(t, ""))
			check.Fails(t, err, tt.want)
			check.Lacks(t, err.Error(), "hunter22")
		})
	}
}

func TestAFileThatHeldObjectsIsNeverPassedOver(t *testing.T) {
	r, job := newRenderer(t, DefaultLimits), jobFor(t, "")
	first, _, err := r.Render(t.Context(), tree{"app/a.yaml": configMap("a")}, job)
	check.OK(t, err)
	job.Manifests = first.Manifests
	_, _, err = r.Render(t.Context(), tree{"app/a.yaml": "apiVersion: v1\nki"}, job)
	check.Fails(t, err, "app/a.yaml:")
}

func TestARenderHoldsUntilSomethingThatItConsultedChanges(t *testing.T) {
	r, job := newRenderer(t, DefaultLimits), jobFor(t, "")
	plain := tree{"app/a.yaml": configMap("a"), "app/notes.txt": "", "app/sub/b.yaml": configMap("b")}
	tests := map[string]struct {
		before tree
		file   string
		holds  bool
	}{
		"another application's file":     {kustomized, "other/a.yaml", true},
		"a file that is not listed":      {kustomized, "app/unused.yaml", true},
		"a base":                         {kustomized, "base/till.yaml", false},
		"a file that is not a manifest":  {plain, "app/notes.txt", true},
		"a subfolder that is not read":   {plain, "app/sub/c.yaml", true},
		"a new file":                     {plain, "app/new.yaml", false},
		"a path that was probed, absent": {kustomized, "app/kustomization.yml", false},
	}
	for name, tt := range tests {
		_, recipe, err := r.Render(t.Context(), tt.before, job)
		check.OK(t, err)
		check.Equal(t, name, r.Holds(recipe, tt.before.with(tt.file, "changed"), job), tt.holds)
		check.Equal(t, "with another spec", r.Holds(recipe, tt.before, jobFor(t, "directory: {recurse: true}")), false)
		check.Equal(t, "in another release", New("next", DefaultLimits).Holds(recipe, tt.before, job), false)
	}
}

func TestARunawayRenderIsStopped(t *testing.T) {
	// Each layer doubles the objects of the one below.
	files := tree{"l0/kustomization.yaml": "resources: [a.yaml]", "l0/a.yaml": configMap("a") + "data: {a: " + strings.Repeat("x", 1<<20) + "}"}
	for i := 1; i <= 30; i++ {
		for _, side := range []string{"a", "b"} {
			files[fmt.Sprintf("l%d%s/kustomization.yaml", i, side)] = fmt.Sprintf("{namePrefix: %s, resources: [../l%d]}", side, i-1)
		}
		files[fmt.Sprintf("l%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../l%da, ../l%[1]db]", i)
	}
	files["app/kustomization.yaml"] = "resources: [../l30]"
	for want, limits := range map[string]Limits{
		"time limit of 1s":      {Time: time.Second, Memory: 4 << 30},
		"over 48 MiB of memory": {Time: 5 * time.Minute, Memory: 48 << 20},
	} {
		r := newRenderer(t, limits)
		_, _, err := r.Render(t.Context(), files, jobFor(t, ""))
		check.Fails(t, err, want)
		r.runner.(*pool).limits = DefaultLimits
		_, _, err = r.Render(t.Context(), kustomized, jobFor(t, ""))
		check.OK(t, err)
	}
}
