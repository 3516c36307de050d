package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// runRenderer runs the real helm or kustomize in the repository.
func (s *site) runRenderer(name string, arguments ...string) string {
	s.Helper()
	programs := check.Must(lab.Renderers.Find(s.Context()))(s)
	command := exec.CommandContext(s.Context(), programs[name], arguments...)
	command.Dir, command.Env = s.repo.Dir, []string{"HOME=" + s.path("tools"), "PATH=" + filepath.Dir(programs["helm"]) + ":" + os.Getenv("PATH")}
	o := s.runToEnd(command)
	if o.status != 0 {
		s.Fatalf("%s %s: %s", name, arguments, o.stderr)
	}
	return o.stdout
}

// checkSameObjects checks that reckon renders a source as a real program did.
func (s *site) checkSameObjects(source, theirs string) {
	s.Helper()
	byName := func(text string) map[string]map[string]any {
		objects := map[string]map[string]any{}
		for _, document := range regexp.MustCompile(`(?m)^---`).Split(text, -1) {
			var o lab.Object
			if s.ok(yaml.Unmarshal([]byte(document), &o.Object)); o.Object != nil {
				objects[fmt.Sprint(o.GetKind(), "/", o.GetNamespace(), "/", o.GetName())] = o.Object
			}
		}
		return objects
	}
	s.define("shop", "source: {"+source+"}")
	want := byName(theirs)
	if len(want) == 0 {
		s.Fatal("the real program made no object")
	}
	check.Equal(s, source, byName(s.run("render shop")), want)
}

// chartFiles is a chart in a folder, whose ConfigMap shows all that it was given.
func chartFiles(folder, name, version string, more ...string) []string {
	return append([]string{
		folder + "/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version),
		folder + "/values.yaml", "value: " + version + "\nnested: {kept: 1, replaced: [a]}\n",
		folder + "/templates/a.yaml", `apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-{{ .Chart.Name }}"}
data:
  value: {{ .Values.value | quote }}
  all: {{ toJson .Values | quote }}
  release: {{ toJson .Release | quote }}
  kube: {{ .Capabilities.KubeVersion.Minor | quote }}
  valves: {{ .Capabilities.APIVersions.Has (.Values.api | default "plant.example/v1") | quote }}
  files: {{ range $name, $_ := .Files.Glob "files/**" }}{{ $name }} {{ end }}end
`}, more...)
}

// chartServer serves packaged charts as an HTTP repository and as an OCI registry.
type chartServer struct {
	*site
	http, oci *httptest.Server
}

func (s *site) serveCharts() *chartServer {
	s.ok(os.MkdirAll(s.path("charts"), 0o755))
	guarded := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/private/") && lab.Password("hunter22")(w, r) {
				return
			}
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/private")
			next.ServeHTTP(w, r)
		})
	}
	c := &chartServer{s, httptest.NewServer(guarded(http.FileServer(http.Dir(s.path("charts"))))), httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))}
	s.Cleanup(c.close)
	return c
}

func (c *chartServer) close() {
	c.http.Close()
	c.oci.Close()
}

func (c *chartServer) registry() string { return c.oci.Listener.Addr().String() + "/charts" }

func (c *chartServer) publish(name, version string) {
	c.Helper()
	files, all := lab.Files{}, chartFiles(name, name, version, name+"/values-prod.yaml", "value: prod\n")
	for pair := range slices.Chunk(all, 2) {
		files[pair[0]] = pair[1]
	}
	c.ok(files.Write(c.path("unpackaged")))
	c.runRenderer("helm", "package", c.path("unpackaged/"+name), "-d", c.path("charts"))
	c.runRenderer("helm", "repo", "index", c.path("charts"))
	c.runRenderer("helm", "push", "--plain-http", c.path("charts/"+name+"-"+version+".tgz"), "oci://"+c.registry())
}

func TestHelmGivesWhatHelmTemplateDoes(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	charts.publish("door", "1.1.0")
	s.runRenderer("helm", "create", "stock")
	s.commit(slices.Concat(chartFiles("own", "own", "0.1.0",
		"own/files/a.txt", "a", "own/files/b.bak", "b", "own/.helmignore", "*.bak\n", "own/crds/valves.yaml", definition("plant.example"),
		"own/templates/NOTES.txt", "{{ .Release.Name }}", "own/templates/hook.yaml", configMap("hook", "1", "helm.sh/hook: pre-install")+"---\n# empty\n",
		"own/first.yaml", "value: first\nnested: {replaced: [b, c], kept: null}\nlarge: 12345678901\n", "sites/north.yaml", "value: north\nswitch: yes\n", "sites/south.yaml", "south: 1\n",
	), chartFiles("umbrella", "umbrella", "2.0.0", "umbrella/Chart.yaml", fmt.Sprintf(`apiVersion: v2
name: umbrella
version: 2.0.0
dependencies:
- {name: own, version: 0.1.0, repository: "file://../own", import-values: [{child: nested, parent: imported}]}
- {name: door, version: "~1.0", repository: %q, alias: front, condition: front.enabled}
- {name: door, version: "^1.1", repository: %[1]q, alias: back, tags: [extra]}
`, charts.http.URL)))...)
	inGit := func(path string) string { return fmt.Sprintf("repoURL: %q, path: %s, ", s.repoURL(), path) }
	s.runRenderer("helm", "dependency", "update", "umbrella")
	for _, tt := range []struct{ source, helm, flags string }{
		{inGit("stock"), ``, `shop stock`},
		{inGit("stock"), `skipTests: true, releaseName: till, namespace: other, valuesObject: {ingress: {enabled: yes}, autoscaling: {enabled: true}, httpRoute: {enabled: true}}`,
			`till stock --skip-tests -n other --set ingress.enabled=true,autoscaling.enabled=true,httpRoute.enabled=true`},
		{inGit("own"), `valueFiles: [first.yaml, /sites/north.yaml, absent.yaml], ignoreMissingValueFiles: true`, `shop own --include-crds -f own/first.yaml -f sites/north.yaml`},
		{inGit("own"), `skipCrds: true, valueFiles: ["../sites/*.yaml"], values: "value: inline", apiVersions: [plant.example/v1]`,
			`shop own -f sites/north.yaml -f sites/south.yaml --set value=inline -a plant.example/v1`},
		{inGit("own"), `skipCrds: true, fileParameters: [{name: file, path: files/a.txt}], parameters: [{name: "list", value: "{a,b}"}, {name: text, value: "a,b"},
    {name: number, value: 3}, {name: quoted, value: 3, forceString: true}, {name: "items[1].app", value: $ARGOCD_APP_NAME}, {name: nested.kept, value: "null"}]`,
			`shop own --set-file file=own/files/a.txt --set list={a,b} --set text=a\,b --set number=3 --set-string quoted=3 --set items[1].app=shop --set nested.kept=null`},
		{inGit("umbrella"), `skipCrds: true, values: "{global: {site: north}, front: {value: given}}"`, `shop umbrella --set global.site=north,front.value=given`},
		{inGit("umbrella"), `valuesObject: {front: {enabled: false}, tags: {extra: false}}`, `shop umbrella --include-crds --set front.enabled=false,tags.extra=false`},
		{fmt.Sprintf("repoURL: %q, chart: door, targetRevision: 1.*, ", charts.http.URL), ``, `shop door --version 1.* --repo ` + charts.http.URL},
		{fmt.Sprintf("repoURL: %q, chart: door, targetRevision: 1.0.0, ", charts.registry()), `valueFiles: [values-prod.yaml]`,
			`shop oci://` + charts.registry() + `/door --plain-http --version 1.0.0 --set value=prod`},
	} {
		theirs := s.runRenderer("helm", append([]string{"template", "-n", s.ns, "--kube-version", "1.33.0"}, strings.Fields(tt.flags)...)...)
		s.checkSameObjects(tt.source+"helm: {kubeVersion: 1.33.0, "+tt.helm+"}", regexp.MustCompile(`(?m)^(Pulled|Digest): .*$`).ReplaceAllString(theirs, ""))
	}
}

func TestKustomizeGivesWhatKustomizeBuildDoes(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	s.ok(lab.Files{"charts/loose.yaml": configMap("loose", "1")}.Write(s.dir))
	s.configure("reckon.yaml", "allowHosts: [127.0.0.1]")
	s.commit("base/kustomization.yaml", "resources: [till.yaml]\nconfigMapGenerator: [{name: prices, literals: [tea=2], files: [menu.txt]}]\n",
		"base/menu.txt", "tea\n",
		"base/till.yaml", strings.Replace(deployment("till", "till:1"), "resources:", "envFrom: [{configMapRef: {name: prices}}], resources:", 1))
	check.Must(s.repo.Git(t.Context(), "tag", "v1"))(t)
	s.commit(chartFiles("inflated/charts/own", "own", "0.1.0", "base/menu.txt", "tea\ncake\n",
		"inflated/charts/own/crds/valves.yaml", definition("plant.example"), "inflated/more.yaml", "more: 1\n",
		"inflated/kustomization.yaml", fmt.Sprintf(`helmCharts:
- {name: own, includeCRDs: true, kubeVersion: 1.33.0, valuesInline: {value: inline, nested: {added: 2}}, additionalValuesFiles: [more.yaml]}
- {name: door, repo: %q, version: 1.0.0, releaseName: front, namespace: doors, kubeVersion: 1.33.0, valuesMerge: merge, valuesInline: {value: lost, fresh: 1}}
`, charts.http.URL),
		"above/kustomization.yaml", "namespace: north\nnamePrefix: n-\nresources: [../inflated]\n",
		"part/kustomization.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {part: added}}",
		"overlay/kustomization.yaml", `{namespace: north, nameSuffix: -n, resources: [../base], components: [../part], labels: [{pairs: {site: north}, includeSelectors: true}],
  images: [{name: till, newTag: "2"}], replicas: [{name: till, count: 3}], configMapGenerator: [{name: prices, behavior: merge, literals: [tea=3]}],
  patches: [{target: {kind: Deployment}, patch: "- {op: add, path: /spec/paused, value: true}"}],
  replacements: [{source: {kind: ConfigMap, fieldPath: data.tea}, targets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.tea], options: {create: true}}]}]}`,
		"remote/kustomization.yaml", fmt.Sprintf("namePrefix: r-\nresources: [%q, %q]\n", s.repoURL()+"//base?ref=v1", charts.http.URL+"/loose.yaml"),
	)...)
	for _, path := range []string{"base", "overlay", "remote", "inflated", "above"} {
		s.checkSameObjects(fmt.Sprintf("repoURL: %q, path: %s", s.repoURL(), path), s.runRenderer("kustomize", "build", "--enable-helm", path))
	}
	s.configure("reckon.yaml", "")
	s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: remote}", s.repoURL()))
	check.Contains(t, s.exits(2, "render shop").stderr, "allowHosts")
}
