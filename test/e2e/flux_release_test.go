package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAReleaseRunsHooksAndTestsAsHelmDoes(t *testing.T) {
	s := newSite(t)
	s.commit(releaseChart("shop", "templates/all.yaml", documents(
		configMap("a", "{{ .Values.value }}"),
		job("install", "task:1", "helm.sh/hook: pre-install"), job("upgrade", "task:1", "helm.sh/hook: post-upgrade"),
		job("test", "{{ .Values.test }}", "helm.sh/hook: test"), job("unwanted", "broken:1", "helm.sh/hook: test"),
	))...)
	const tests = "test: {enable: true, filters: [{name: unwanted, exclude: true}]}"
	hooksOfLastSync := func() (names []string) {
		all := s.syncs("shop")
		for _, step := range all[len(all)-1].Resources {
			if step.Kind == "Job" {
				names = append(names, step.Name)
			}
		}
		return names
	}

	s.defineFlux(s.helmRelease("shop", tests, "values: {value: one, test: 'task:1'}"))
	s.run("daemon --once")
	check.Equal(t, "the hooks of the install", hooksOfLastSync(), []string{"install", "test"})

	s.defineFlux(s.helmRelease("shop", tests, "values: {value: two, test: 'task:1'}"))
	s.run("daemon --once")
	check.Equal(t, "the hooks of the upgrade", hooksOfLastSync(), []string{"upgrade", "test"})

	s.defineFlux(s.helmRelease("shop", tests, "values: {value: three, test: 'broken:1'}"))
	s.exits(1, "daemon --once")
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Succeeded", "auto Succeeded", "auto Failed"})
}

func TestARenamedReleaseRunsNoUninstallHook(t *testing.T) {
	s := newSite(t)
	s.commit(releaseChart("shop", "templates/all.yaml",
		documents(configMap("a", "1"), configMap("wiped", "1", "helm.sh/hook: pre-delete")))...)
	release := s.helmRelease("shop", "releaseName: shop")
	s.commit("root/shop.yaml", release, "root/stay.yaml", configMaps("stay", 4))
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")
	uid := s.uid("configmaps/a")

	s.start()
	sha := s.commit("root/shop.yaml", strings.Replace(release, "{name: shop,", "{name: store,", 1))
	s.run("refresh")
	s.awaitGood(s.hr("store"), sha)
	s.awaitGood(s.ks("root"), sha)
	s.wasNeverDeleted("configmaps/a", uid)
	s.absent("configmaps/wiped")

	s.commit("root/shop.yaml", "")
	s.run("refresh")
	s.untilHas("configmaps/wiped", "data.value", "1")
}

func TestAReleaseThatDoesNotRenderHoldsItsDependents(t *testing.T) {
	s := newSite(t)
	s.commit(releaseChart("db", "templates/a.yaml", configMap("db", "1"))...)
	s.commit(releaseChart("shop", "templates/a.yaml", configMap("shop", "1"))...)
	s.defineFlux(s.helmRelease("db"), s.helmRelease("shop", "dependsOn: [{name: db}]"))
	s.run("daemon --once")

	s.commit("db/templates/a.yaml", "{{ fail `no` }}")
	s.exits(1, "daemon --once")
	s.commit("shop/templates/a.yaml", configMap("shop", "2"))
	s.exits(1, "daemon --once")
	s.has("configmaps/shop", "data.value", "1")

	// One with a mistake in its definition is not waited for either.
	s.defineFlux(s.helmRelease("db", "colour: red"), s.helmRelease("shop", "dependsOn: [{name: db}]"))
	s.exits(1, "daemon --once --timeout 30s")
}

func TestRemediationRollsAReleaseBack(t *testing.T) {
	s := newSite(t)
	s.commit(releaseChart("shop", "templates/till.yaml", deployment("till", "{{ .Values.image }}"))...)
	release := func(image string) string {
		return s.helmRelease(
			"shop",
			"upgrade: {timeout: 2s, remediation: {retries: 3}}",
			"values: {image: '"+image+"'}",
		)
	}
	s.commit("root/shop.yaml", release("till:1"))
	s.defineFlux(s.kustomization("root"))
	s.configure("reckon.yaml", polling)
	s.start()
	s.await(s.hr("shop"), "has been Healthy", func(st model.Status) bool { return st.Good() && st.LastHealthy != nil })

	s.commit("root/shop.yaml", release("slow:2"))
	s.awaitCondition(s.hr("shop"), model.AutoRolledBack, "went back")
	s.untilHas("deployments/till", firstContainer+"image", "till:1")
	s.await(s.ks("root"), "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	s.commit("root/shop.yaml", release("till:3"))
	s.untilHas("deployments/till", firstContainer+"image", "till:3")
}

func TestAReleaseHealsOnlyWithDriftDetection(t *testing.T) {
	s := newSite(t)
	s.commit(
		releaseChart(
			"shop",
			"templates/all.yaml",
			documents(configMap("a", "1"), configMap("b", "{{ .Values.b }}")),
		)...)
	s.defineFlux(s.helmRelease("shop", "values: {b: one}"))
	s.run("daemon --once")
	s.edit("configmaps/a", "data: {value: edited}")
	s.edit("configmaps/b", "data: {value: edited}")
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "edited")

	const detection = "driftDetection: {mode: enabled, ignore: [{paths: [/data/value], target: {name: b}}]}"
	s.defineFlux(s.helmRelease("shop", "values: {b: one}", detection))
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "1")
	s.has("configmaps/b", "data.value", "edited")

	// An upgrade writes an ignored field too.
	s.defineFlux(s.helmRelease("shop", "values: {b: two}", detection))
	s.run("daemon --once")
	s.has("configmaps/b", "data.value", "two")
}

func TestTheCRDsOfARelease(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".example"
	crd := definitionsPath + "/valves." + group
	withShortName := strings.Replace(definition(group), "plural: valves", "plural: valves, shortNames: [vlv]", 1)
	s.commit(releaseChart("shop", "crds/a.yaml", definition(group), "templates/a.yaml", valve(group, "main"))...)
	s.commit("root/shop.yaml", s.helmRelease("shop"), "root/stay.yaml", configMaps("stay", 4))
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")

	s.commit("shop/crds/a.yaml", withShortName)
	s.run("daemon --once")
	s.has(crd, "spec.names.shortNames", "")
	s.commit("root/shop.yaml", s.helmRelease("shop", "upgrade: {crds: CreateReplace}"))
	s.run("daemon --once")
	s.has(crd, "spec.names.shortNames.0", "vlv")

	s.commit("root/shop.yaml", "")
	s.run("daemon --once")
	s.absent("/apis/" + group + "/v1/namespaces/" + s.ns + "/valves/main")
	s.present(crd)
}

func TestValuesFromTheCluster(t *testing.T) {
	s := newSite(t)
	s.commit(releaseChart("shop", "templates/a.yaml", configMap("a", "{{ .Values.db.password }}"))...)
	s.defineFlux(s.helmRelease("shop",
		"valuesFrom: [{kind: Secret, name: db, valuesKey: password, targetPath: db.password}]"))
	check.Contains(t, s.exits(1, "daemon --once").stdout, "Secret "+s.ns+"/db does not exist")

	s.create("secrets", secret("db", "MARKER-one"))
	s.configure("reckon.yaml", polling)
	d := s.start()
	s.untilHas("configmaps/a", "data.value", "MARKER-one")
	s.edit("secrets/db", "stringData: {password: MARKER-two}")
	s.untilHas("configmaps/a", "data.value", "MARKER-two")
	d.stop()
	check.Lacks(t, s.run("render shop")+s.run("explain shop -o json")+s.sql(".dump")+d.log(), "MARKER")
}

// passwordTemplate keeps its password as most public charts do.
const passwordTemplate = `{{ $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}}
`

func TestTakingOverFromFluxRestartsNothing(t *testing.T) {
	s := newSite(t)
	till := strings.ReplaceAll(deployment("till", "till:1"), "app: till", `app: "{{ .Release.Name }}"`)
	s.commit(releaseChart(
		"shop",
		"templates/till.yaml",
		till,
		"templates/db.yaml",
		passwordTemplate,
		"templates/seed.yaml",
		job("seed", "task:1", "helm.sh/hook: post-install", "helm.sh/hook-delete-policy: hook-succeeded"),
	)...)
	release := s.helmRelease("shop", "targetNamespace: "+s.ns)
	s.commit("root/shop.yaml", release, "root/web.yaml", deployment("web", "web:1"))

	// This is what Flux's controllers leave behind.
	s.runRenderer(
		"helm",
		"install",
		s.ns+"-shop",
		"shop",
		"--no-hooks",
		"-n",
		s.ns,
		"--kubeconfig",
		s.path("kubeconfig"),
	)
	s.applyAs("kustomize-controller", "deployments/web",
		strings.Replace(deployment("web", "web:1"), "{name: main, ", "{name: main, "+debugVariable, 1))
	s.applyAs("kustomize-controller", "deployments/web", deployment("web", "web:1"))
	s.create("deployments", deployment("helm-controller", "helm-controller:1"))
	state := func() []string {
		return []string{
			s.uid("deployments/till"), s.live("deployments/till").Text("spec"),
			s.uid("deployments/web"), s.live("deployments/web").Text("spec"), s.live("secrets/db").Text("data"),
		}
	}
	before := state()

	s.defineFlux(s.kustomization("root"))
	warns := func() bool {
		return slices.ContainsFunc(rows[map[string]string](s, "doctor"), func(finding map[string]string) bool {
			return finding["check"] == "flux" && strings.Contains(finding["message"], s.ns+"/helm-controller")
		})
	}
	check.Equal(t, "doctor warns while Flux runs", warns(), true)
	s.edit("deployments/helm-controller", "spec: {replicas: 0}")
	check.Equal(t, "doctor warns once it is stopped", warns(), false)

	s.run("daemon --once")
	check.Equal(t, "the workloads and the password", state(), before)
	check.Lacks(t, strings.Join(steps(s.syncs("shop")[0]), "\n"), "seed")
}
