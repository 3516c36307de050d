package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const keptPasswordTemplate = `{{- $old := lookup "v1" "Secret" .Release.Namespace "key" }}
apiVersion: v1
kind: Secret
metadata: {name: key}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
`

const checksumTemplate = `apiVersion: apps/v1
kind: Deployment
metadata: {name: till}
spec:
  selector: {matchLabels: {app: till}}
  template:
    metadata:
      labels: {app: till}
      annotations: {checksum: "{{ include (print .Template.BasePath "/key.yaml") . | sha256sum }}"}
    spec:
      containers:
      - name: main
        image: "till:1"
        env: [{name: SITE, value: north}{{ with .Values.debug }}, {name: DEBUG, value: {{ . }}}{{ end }}]
`

const checksumField = "spec.template.metadata.annotations.checksum"

// lookupChart is a chart in the folder shop. Its ConfigMap "settings" shows the value "value".
func lookupChart(more ...string) []string {
	return append([]string{
		"shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}",
		"shop/values.yaml", "value: one",
		"shop/templates/settings.yaml", configMap("settings", "{{ .Values.value }}"),
	}, more...)
}

func keptPasswordChart() []string {
	return lookupChart("shop/templates/key.yaml", keptPasswordTemplate, "shop/templates/till.yaml", checksumTemplate)
}

// copyingChart has the ConfigMap "copy", with the password of the Secret "foreign" in a namespace, or else "none".
func copyingChart(namespace string) []string {
	call := fmt.Sprintf(`{{ $s := lookup "v1" "Secret" %q "foreign" }}`, namespace)
	const value = "{{ if $s }}{{ $s.data.password | b64dec | upper }}{{ else }}none{{ end }}"
	return lookupChart("shop/templates/copy.yaml", call+configMap("copy", value))
}

// settle runs the daemon once more than a lookup needs to see what the first run has written.
func (s *site) settle() {
	s.Helper()
	s.run("daemon --once")
	s.run("daemon --once")
}

func (s *site) helmInstall() {
	s.Helper()
	s.runRenderer("helm", "install", "shop", "shop", "-n", s.ns, "--kubeconfig", s.path("kubeconfig"))
}

func TestAReleaseIsTakenOverWithItsPassword(t *testing.T) {
	const env = "spec.template.spec.containers.0.env"
	s := newSite(t)
	s.commit(keptPasswordChart()...)
	s.commit("shop/values.yaml", "{value: one, debug: verbose}")
	s.helmInstall()
	password := s.password()
	podTemplate := s.live("deployments/till").Text("spec.template")
	s.has("deployments/till", env+".1.name", "DEBUG")

	s.app("shop", automated)
	s.settle()
	s.run("refresh --hard")
	s.run("daemon --once")
	s.has("deployments/till", "metadata.annotations.reckon/app", "shop")
	s.has("deployments/till", "spec.template", podTemplate)
	s.has("secrets/key", "data.password", password)

	s.commit("shop/values.yaml", "value: one")
	s.settle()
	s.has("deployments/till", env, "[map[name:SITE value:north]]")
	s.has("secrets/key", "data.password", password)
}

// passwordsThatHelmKeeps are templates of the Secret "key", whose password no lookup of an install keeps.
var passwordsThatHelmKeeps = map[string]string{
	"looked up in an upgrade": "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\ndata:\n  password: " +
		`{{ if .Release.IsInstall }}{{ randAlphaNum 16 | b64enc }}` +
		`{{ else }}{{ (lookup "v1" "Secret" .Release.Namespace "key").data.password }}{{ end }}`,
	"in an install hook": "apiVersion: v1\nkind: Secret\n" + metadata("key", "helm.sh/hook: pre-install") +
		"data: {password: {{ randAlphaNum 16 | b64enc }} }",
}

func TestAPasswordThatHelmKeepsOutlivesAChangeOfValues(t *testing.T) {
	t.Parallel()
	installers := map[string]func(*site){
		"helm":   (*site).helmInstall,
		"reckon": func(s *site) { s.run("daemon --once") },
		"the first release": func(s *site) {
			current := s.binary
			s.binary = check.Must(lab.FirstRelease.Find(s.Context()))(s)["reckon"]
			s.run("daemon --once")
			s.binary = current

			from := s.requestCount()
			s.run("refresh --hard")
			s.run("daemon --once")
			check.Equal(s, "the writes at the upgrade", s.requests(from, realWrite), nil)
		},
	}
	for name, template := range passwordsThatHelmKeeps {
		for installer, install := range installers {
			t.Run(name+" by "+installer, func(t *testing.T) {
				s := newSite(t)
				s.commit(keptPasswordChart()...)
				s.commit("shop/templates/key.yaml", template)
				s.app("shop", automated)
				install(s)
				password := s.password()
				checksum := s.live("deployments/till").Text(checksumField)

				s.settle()
				s.has("deployments/till", checksumField, checksum)
				check.Equal(t, "whether there was a second sync", len(s.syncs("shop")) > 1, false)

				s.commit("shop/values.yaml", "value: two")
				s.settle()
				s.has("configmaps/settings", "data.value", "two")
				s.has("secrets/key", "data.password", password)
			})
		}
	}
}

func TestLookingUpItsOwnPasswordCausesNoSecondSync(t *testing.T) {
	s := newSite(t)
	s.commit(keptPasswordChart()...)
	s.app("shop", automated)
	s.settle()
	s.run("daemon --once")
	check.Equal(t, "the number of syncs", len(s.syncs("shop")), 1)

	// A password that is changed in the cluster is news, and restarts the pods.
	checksum := s.live("deployments/till").Text(checksumField)
	s.edit("secrets/key", "stringData: {password: rotated}")
	s.run("daemon --once")
	s.has("secrets/key", "data.password", base64.StdEncoding.EncodeToString([]byte("rotated")))
	check.Lacks(t, s.live("deployments/till").Text(checksumField), checksum)
}

func TestAnObjectThatIsMadeOnceIsNeitherPrunedNorMadeAgain(t *testing.T) {
	s := newSite(t)
	const ifMissing = `{{ if not (lookup "v1" "Secret" .Release.Namespace "key") }}`
	s.commit(lookupChart("shop/templates/key.yaml", ifMissing+secret("key", "{{ randAlphaNum 16 }}")+"{{ end }}")...)
	s.app("shop", automated)
	s.settle()
	check.Equal(t, "the number of syncs", len(s.syncs("shop")), 1)
	password, uid := s.password(), s.live("secrets/key").Text("metadata.uid")

	s.commit("shop/values.yaml", "value: two")
	s.settle()
	s.has("configmaps/settings", "data.value", "two")
	s.has("secrets/key", "metadata.uid", uid)
	s.has("secrets/key", "data.password", password)

	s.delete("secrets/key")
	s.settle()
	s.has("secrets/key", "data.password", password)

	s.commit("shop/templates/key.yaml", lab.Gone)
	s.run("daemon --once")
	s.absent("secrets/key")
}

func TestObjectsThatAreMadeOnceAreHealedAndOutliveTheirFirstPassword(t *testing.T) {
	s := newSite(t)
	const ifMissing = `{{ if not (lookup "v1" "Secret" .Release.Namespace "key") }}`
	objects := documents(secret("key", "{{ required `set pw` .Values.pw }}"), secret("tls", "{{ randAlphaNum 16 }}"))
	s.commit(lookupChart("shop/templates/key.yaml", ifMissing+objects+"{{ end }}")...)
	s.commit("shop/values.yaml", "{value: one, pw: first}")
	s.app("shop", automated)
	s.settle()
	password, tls := s.password(), s.live("secrets/tls").Text("data.password")

	s.edit("secrets/key", "stringData: {password: edited}")
	s.run("daemon --once")
	s.has("secrets/key", "data.password", password)

	s.commit("shop/values.yaml", "value: two")
	s.settle()
	s.has("configmaps/settings", "data.value", "two")
	s.has("secrets/key", "data.password", password)
	s.has("secrets/tls", "data.password", tls)
	check.Contains(t, condition(s.status("shop"), model.RenderWarning), "stays as the cluster has it")
}

func TestALookupIsFollowedQuietlyAndKeptSecret(t *testing.T) {
	s := newSite(t)
	s.create("secrets", secret("foreign", "first-hunter"))
	const counting = `{{ $all := lookup "v1" "Secret" .Release.Namespace "" }}`
	s.commit(copyingChart(s.ns)...)
	revision := s.commit("shop/templates/count.yaml", counting+configMap("count", "{{ len $all.items }}"))
	s.app("shop", automated)
	s.configure("reckon.yaml", polling)
	d := s.start("--log-level", "debug")
	s.awaitGood("shop", revision)
	s.has("configmaps/copy", "data.value", "FIRST-HUNTER")
	s.has("configmaps/count", "data.value", "1")

	s.awaitReconciles("shop", 2)
	logged, from := len(d.log()), s.requestCount()
	s.awaitReconciles("shop", 3)
	check.Lacks(t, d.log()[logged:], "rendering")
	check.Lacks(t, strings.Join(s.requests(from, nil), "\n"), "/secrets/foreign", "/secrets?limit=100")

	s.edit("secrets/foreign", "stringData: {password: second-hunter}")
	s.untilHas("configmaps/copy", "data.value", "SECOND-HUNTER")
	s.create("secrets", secret("another", "x"))
	s.untilHas("configmaps/count", "data.value", "2")
	s.edit("configmaps/copy", "data: {value: edited}")
	s.untilHas("configmaps/copy", "data.value", "SECOND-HUNTER")
	d.stop()

	all := d.log() + s.run("render shop") + s.run("drift -o json") + string(s.read(s.path("state/reckon.db")))
	check.Lacks(t, strings.ToLower(all), "first-hunter", "second-hunter")
}

func TestALookupStaysWithinTheProject(t *testing.T) {
	s := newSite(t)
	const project = `{kind: AppProject, metadata: {name: default}, ` +
		`spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: %s}]}}`
	s.configure("conf.d/project.yaml", fmt.Sprintf(project, s.ns))
	s.app("shop", automated)
	other := s.ns + "-other"
	s.create("/api/v1/namespaces", namespace(other))

	for _, arguments := range []string{
		fmt.Sprintf(`"v1" "Secret" %q "foreign"`, other), `"v1" "Secret" "" ""`, `"v1" "Node" "" ""`,
	} {
		s.commit(lookupChart("shop/templates/a.yaml", "{{ $_ := lookup "+arguments+" }}")...)
		from := s.requestCount()
		check.Contains(t, s.exits(2, "render shop").stderr, "the project default may not deploy")
		check.Lacks(t, strings.Join(s.requests(from, nil), "\n"), "/secrets", "/nodes")
	}

	s.commit("shop/templates/a.yaml", `{{ $_ := lookup "v1" "Secret" .Release.Namespace "../foreign" }}`)
	check.Contains(t, s.exits(2, "render shop").stderr, "is not a name")
}

func TestALookupThatTheServerFailsChangesNothing(t *testing.T) {
	s := newSite(t)
	proxy := s.throughProxy()
	s.create("secrets", secret("foreign", "hunter"))
	s.commit(copyingChart(s.ns)...)
	s.app("shop", automated)
	s.run("daemon --once")

	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError, http.StatusNotFound} {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			return strings.Contains(r.URL.Path, "/secrets") && lab.Answer(status)(w, r)
		})
		s.exits(1, "daemon --once")
		check.Contains(t, condition(s.status("shop"), model.ComparisonError), `lookup "v1" "Secret"`)
		s.has("configmaps/copy", "data.value", "HUNTER")
	}
	proxy.Intercept(nil)
	s.run("daemon --once")
}

func TestLookupCanBeTurnedOffAndNeedsNoCluster(t *testing.T) {
	s := newSite(t)
	s.create("secrets", secret("foreign", "hunter"))
	s.commit(copyingChart(s.ns)...)
	definition := s.application("shop", s.source("shop"), "syncPolicy: "+automated)
	const turnedOff = `{name: shop, annotations: {reckon/helm-lookup: "false"}}`
	s.configure("conf.d/shop.yaml", strings.Replace(definition, "{name: shop}", turnedOff, 1))
	s.run("daemon --once")
	s.has("configmaps/copy", "data.value", "none")

	s.configure("conf.d/shop.yaml", definition)
	s.run("daemon --once")
	s.has("configmaps/copy", "data.value", "HUNTER")

	s.throughLink().Close()
	rendered := s.exits(0, "render shop")
	check.Contains(t, rendered.stdout, "value: none")
	check.Contains(t, rendered.stderr, "lookup found nothing")
	s.run("bundle create --out", s.path("site.bundle"))
}

func TestAnUpgradeTurnsLookupOnOnlyWithTheNextChange(t *testing.T) {
	s := newSite(t)
	current := s.binary
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	s.create("secrets", secret("foreign", "hunter"))
	s.commit(copyingChart(s.ns)...)
	s.app("shop", automated)
	s.run("daemon --once")
	from := s.requestCount()

	s.binary = current
	s.run("daemon --once")
	s.run("refresh --hard")
	s.commit("README", "another commit")
	s.settle()
	check.Equal(t, "writes", s.requests(from, realWrite), nil)
	s.has("configmaps/copy", "data.value", "none")

	s.commit("shop/values.yaml", "value: two")
	s.run("daemon --once")
	s.has("configmaps/copy", "data.value", "HUNTER")
}
