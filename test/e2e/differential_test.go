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
	command.Dir = s.repo.Dir
	command.Env = []string{
		"HOME=" + s.path("tools"),
		"PATH=" + filepath.Dir(programs["helm"]) + ":" + os.Getenv("PATH"),
	}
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
			s.ok(yaml.Unmarshal([]byte(document), &o.Object))
			if o.Object != nil {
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
`,
	}, more...)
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
	files := guarded(http.FileServer(http.Dir(s.path("charts"))))
	oci := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	c := &chartServer{site: s, http: httptest.NewServer(files), oci: httptest.NewServer(oci)}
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
	files := lab.Files{}
	all := chartFiles(name, name, version, name+"/values-prod.yaml", "value: prod\n")
	for pair := range slices.Chunk(all, 2) {
		files[pair[0]] = pair[1]
	}
	c.ok(files.Write(c.path("unpackaged")))

	c.runRenderer("helm", "package", c.path("unpackaged/"+name), "-d", c.path("charts"))
	c.runRenderer("helm", "repo", "index", c.path("charts"))
	c.runRenderer("helm", "push", "--plain-http", c.path("charts/"+name+"-"+version+".tgz"), "oci://"+c.registry())
}

const umbrellaChartFormat = `apiVersion: v2
name: umbrella
version: 2.0.0
dependencies:
- {name: own, version: 0.1.0, repository: "file://../own", import-values: [{child: nested, parent: imported}]}
- {name: door, version: "~1.0", repository: %q, alias: front, condition: front.enabled}
- {name: door, version: "^1.1", repository: %[1]q, alias: back, tags: [extra]}
`

// commitHelmCharts commits the charts stock, own and umbrella, and the files of values for them.
func (s *site) commitHelmCharts(charts *chartServer) {
	s.Helper()
	s.runRenderer("helm", "create", "stock")
	own := chartFiles("own", "own", "0.1.0",
		"own/files/a.txt", "a",
		"own/files/b.bak", "b",
		"own/.helmignore", "*.bak\n",
		"own/crds/valves.yaml", definition("plant.example"),
		"own/templates/NOTES.txt", "{{ .Release.Name }}",
		"own/templates/hook.yaml", configMap("hook", "1", "helm.sh/hook: pre-install")+"---\n# empty\n",
		"own/first.yaml", "value: first\nnested: {replaced: [b, c], kept: null}\nlarge: 12345678901\n",
		"sites/north.yaml", "value: north\nswitch: yes\n",
		"sites/south.yaml", "south: 1\n",
	)
	umbrella := chartFiles("umbrella", "umbrella", "2.0.0",
		"umbrella/Chart.yaml", fmt.Sprintf(umbrellaChartFormat, charts.http.URL),
	)
	s.commit(slices.Concat(own, umbrella)...)
	s.runRenderer("helm", "dependency", "update", "umbrella")
}

// helmCase is the start of an Application's source, its helm block, and the flags that ask the same of helm template.
type helmCase struct{ source, helm, flags string }

func (s *site) helmCasesInGit() []helmCase {
	inGit := func(path string) string { return fmt.Sprintf("repoURL: %q, path: %s, ", s.repoURL(), path) }
	return []helmCase{
		{source: inGit("stock"), helm: ``, flags: `shop stock`},
		{
			source: inGit("stock"),
			helm: `skipTests: true, releaseName: till, namespace: other, ` +
				`valuesObject: {ingress: {enabled: yes}, autoscaling: {enabled: true}, httpRoute: {enabled: true}}`,
			flags: `till stock --skip-tests -n other ` +
				`--set ingress.enabled=true,autoscaling.enabled=true,httpRoute.enabled=true`,
		},
		{
			source: inGit("own"),
			helm:   `valueFiles: [first.yaml, /sites/north.yaml, absent.yaml], ignoreMissingValueFiles: true`,
			flags:  `shop own --include-crds -f own/first.yaml -f sites/north.yaml`,
		},
		{
			source: inGit("own"),
			helm: `skipCrds: true, valueFiles: ["../sites/*.yaml"], values: "value: inline", ` +
				`apiVersions: [plant.example/v1]`,
			flags: `shop own -f sites/north.yaml -f sites/south.yaml --set value=inline -a plant.example/v1`,
		},
		{
			source: inGit("own"),
			helm: `skipCrds: true, fileParameters: [{name: file, path: files/a.txt}],
    parameters: [{name: "list", value: "{a,b}"}, {name: text, value: "a,b"},
    {name: number, value: 3}, {name: quoted, value: 3, forceString: true},
    {name: "items[1].app", value: $ARGOCD_APP_NAME}, {name: nested.kept, value: "null"}]`,
			flags: `shop own --set-file file=own/files/a.txt --set list={a,b} --set text=a\,b --set number=3 ` +
				`--set-string quoted=3 --set items[1].app=shop --set nested.kept=null`,
		},
		{
			source: inGit("umbrella"),
			helm:   `skipCrds: true, values: "{global: {site: north}, front: {value: given}}"`,
			flags:  `shop umbrella --set global.site=north,front.value=given`,
		},
		{
			source: inGit("umbrella"),
			helm:   `valuesObject: {front: {enabled: false}, tags: {extra: false}}`,
			flags:  `shop umbrella --include-crds --set front.enabled=false,tags.extra=false`,
		},
	}
}

func TestHelmGivesWhatHelmTemplateDoes(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	charts.publish("door", "1.1.0")
	s.commitHelmCharts(charts)
	onServers := []helmCase{
		{
			source: fmt.Sprintf("repoURL: %q, chart: door, targetRevision: 1.*, ", charts.http.URL),
			helm:   ``,
			flags:  `shop door --version 1.* --repo ` + charts.http.URL,
		},
		{
			source: fmt.Sprintf("repoURL: %q, chart: door, targetRevision: 1.0.0, ", charts.registry()),
			helm:   `valueFiles: [values-prod.yaml]`,
			flags:  `shop oci://` + charts.registry() + `/door --plain-http --version 1.0.0 --set value=prod`,
		},
	}

	// helm prints these lines among the manifests when it pulls from a registry.
	pullMessages := regexp.MustCompile(`(?m)^(Pulled|Digest): .*$`)
	for _, tt := range slices.Concat(s.helmCasesInGit(), onServers) {
		arguments := append([]string{"template", "-n", s.ns, "--kube-version", "1.33.0"}, strings.Fields(tt.flags)...)
		theirs := pullMessages.ReplaceAllString(s.runRenderer("helm", arguments...), "")
		s.checkSameObjects(tt.source+"helm: {kubeVersion: 1.33.0, "+tt.helm+"}", theirs)
	}
}

const inflatedKustomizationFormat = `helmCharts:
- {name: own, includeCRDs: true, kubeVersion: 1.33.0, valuesInline: {value: inline, nested: {added: 2}},
  additionalValuesFiles: [more.yaml]}
- {name: door, repo: %q, version: 1.0.0, releaseName: front, namespace: doors, kubeVersion: 1.33.0,
  valuesMerge: merge, valuesInline: {value: lost, fresh: 1}}
`

const overlayKustomization = `{namespace: north, nameSuffix: -n, resources: [../base], components: [../part],
  labels: [{pairs: {site: north}, includeSelectors: true}],
  images: [{name: till, newTag: "2"}], replicas: [{name: till, count: 3}],
  configMapGenerator: [{name: prices, behavior: merge, literals: [tea=3]}],
  patches: [{target: {kind: Deployment}, patch: "- {op: add, path: /spec/paused, value: true}"}],
  replacements: [{source: {kind: ConfigMap, fieldPath: data.tea},
  targets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.tea], options: {create: true}}]}]}`

func TestKustomizeGivesWhatKustomizeBuildDoes(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	s.ok(lab.Files{"charts/loose.yaml": configMap("loose", "1")}.Write(s.dir))
	s.configure("reckon.yaml", "allowHosts: [127.0.0.1]")

	const base = "resources: [till.yaml]\nconfigMapGenerator: [{name: prices, literals: [tea=2], files: [menu.txt]}]\n"
	const withPrices = "envFrom: [{configMapRef: {name: prices}}], resources:"
	s.commit(
		"base/kustomization.yaml", base,
		"base/menu.txt", "tea\n",
		"base/till.yaml", strings.Replace(deployment("till", "till:1"), "resources:", withPrices, 1),
	)
	check.Must(s.repo.Git(t.Context(), "tag", "v1"))(t)

	const component = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, " +
		"commonAnnotations: {part: added}}"
	remote := fmt.Sprintf("namePrefix: r-\nresources: [%q, %q]\n",
		s.repoURL()+"//base?ref=v1", charts.http.URL+"/loose.yaml")
	s.commit(chartFiles("inflated/charts/own", "own", "0.1.0",
		"base/menu.txt", "tea\ncake\n",
		"inflated/charts/own/crds/valves.yaml", definition("plant.example"),
		"inflated/more.yaml", "more: 1\n",
		"inflated/kustomization.yaml", fmt.Sprintf(inflatedKustomizationFormat, charts.http.URL),
		"above/kustomization.yaml", "namespace: north\nnamePrefix: n-\nresources: [../inflated]\n",
		"part/kustomization.yaml", component,
		"overlay/kustomization.yaml", overlayKustomization,
		"remote/kustomization.yaml", remote,
	)...)
	for _, path := range []string{"base", "overlay", "remote", "inflated", "above"} {
		theirs := s.runRenderer("kustomize", "build", "--enable-helm", path)
		s.checkSameObjects(fmt.Sprintf("repoURL: %q, path: %s", s.repoURL(), path), theirs)
	}

	s.configure("reckon.yaml", "")
	s.define("shop", s.source("remote"))
	check.Contains(t, s.exits(2, "render shop").stderr, "allowHosts")
}
