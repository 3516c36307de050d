package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// commitEnvironments commits a repository for several clusters, and returns the gotk-sync.yaml of one of them.
func (s *site) commitEnvironments(charts *chartServer) string {
	s.Helper()
	charts.publish("door", "1.0.0")
	operator := strings.Replace(deployment("valves", "valves:1"), "{name: valves}",
		`{name: valves, annotations: {version: "{{ .Chart.Version }}"}}`, 1)
	charts.push("valves", releaseChart("valves",
		"crds/valves.yaml", definition(s.ns+".example"), "templates/operator.yaml", operator))

	fill := strings.NewReplacer(
		"NAMESPACE", s.ns, "GIT_URL", s.repoURL(), "CHARTS_URL", charts.http.URL, "REGISTRY", charts.registry())
	files := lab.Files{}
	for _, file := range check.Must(txtar.ParseFile("testdata/flux-environments.txtar"))(s).Files {
		files[file.Name] = fill.Replace(string(file.Data))
	}
	check.Must(s.repo.Commit(s.Context(), "Bootstrap", files))(s)
	return files["clusters/staging/flux-system/gotk-sync.yaml"]
}

func (s *site) doorConfigMap() string {
	return "/api/v1/namespaces/" + s.ns + "-door/configmaps/front-door"
}

func (s *site) checkEnvironmentsRun() {
	s.Helper()
	var good []string
	for _, status := range rows[model.Status](s, "status") {
		if status.Good() {
			good = append(good, strings.ReplaceAll(status.Name, s.ns, "NS"))
		}
	}
	slices.Sort(good)
	check.Equal(s, "Synced and Healthy", good, []string{
		"hr.NS-door.door", "hr.NS-valves.valves",
		"ks.NS.apps", "ks.NS.flux-system", "ks.NS.infra-configs", "ks.NS.infra-controllers",
	})
	s.has(s.doorConfigMap(), "data.value", "staging-harbour")
	s.has("/apis/"+s.ns+".example/v1/namespaces/"+s.ns+"-valves/valves/main", "spec.pressure", "low")
	s.absent("deployments/kustomize-controller", definitionsPath+"/kustomizations.kustomize.toolkit.fluxcd.io")

	// Nothing was tried before what it depends on was there.
	for _, sync := range rows[model.Sync](s, "syncs") {
		check.Equal(s, "a sync of "+sync.App, sync.Phase, model.Succeeded)
	}
}

func TestABootstrappedFluxRepositoryRunsAsItIs(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	s.configure("conf.d/gotk-sync.yaml", s.commitEnvironments(charts))
	s.run("validate")
	check.Contains(t, s.run("render door"), "staging-harbour")

	s.run("daemon --once")
	s.checkEnvironmentsRun()
	check.Contains(
		t,
		condition(s.status(s.ks("flux-system")), model.ExcludedResourceWarning),
		"skipped Alert",
		"on-call",
	)
	operator := s.live("/apis/apps/v1/namespaces/" + s.ns + "-valves/deployments/valves")
	check.Contains(t, operator.Text("metadata.annotations.version"), "1.0.0+")

	// A quiet pass writes nothing.
	before := s.requestCount()
	s.run("daemon --once")
	check.Equal(t, "writes", s.requests(before, realWrite), nil)

	// A variable goes from the root through a ConfigMap and a Kustomization into a release.
	s.start()
	settings := string(s.read(s.repo.Dir + "/clusters/staging/settings.yaml"))
	s.commit("clusters/staging/settings.yaml", strings.Replace(settings, "harbour", "quay", 1))
	s.run("refresh flux-system")
	s.untilHas(s.doorConfigMap(), "data.value", "staging-quay")
	s.run("wait door")
	check.Contains(t, s.run("history door"), "Synced")
}

func TestABootstrappedFluxRepositoryRunsFromABundle(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	bundler.configure("conf.d/gotk-sync.yaml", s.commitEnvironments(bundler.serveCharts()))
	bundle := bundler.bundle("site.bundle")
	check.Equal(t, "images", bundler.run("bundle images", bundle), "valves:1\n")

	s.isolate(check.Must(lab.NewNetNamespace())(t))
	s.configure("reckon.yaml", offline)
	s.run("bundle import", bundle)
	s.run("daemon --once")
	s.checkEnvironmentsRun()
}

func TestFluxKindsThatAnArgoApplicationRendersGoToTheCluster(t *testing.T) {
	s := newSite(t)
	s.commit("root/web.yaml", s.kustomization("web"), "web/a.yaml", configMap("a", "1"))
	s.app("root", automated)
	s.exits(1, "daemon --once")
	check.Equal(t, "applications", len(rows[model.Status](s, "status")), 1)
	check.Equal(t, "the group", s.status("root").Resources[0].Group, "kustomize.toolkit.fluxcd.io")
}

func TestARenamedKustomizationKeepsItsObjects(t *testing.T) {
	s := newSite(t)
	s.commit("root/web.yaml", s.kustomization("web"), "web/a.yaml", configMap("a", "1"))
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")
	uid := s.uid("configmaps/a")

	s.start()
	sha := s.commit("root/web.yaml", s.kustomizationOf("site", "web"))
	s.run("refresh")
	s.awaitGood(s.ks("site"), sha)
	s.awaitGood(s.ks("root"), sha)
	s.wasNeverDeleted("configmaps/a", uid)
	check.Equal(t, "its owner", s.live("configmaps/a").GetLabels()["kustomize.toolkit.fluxcd.io/name"], "site")
}

func TestAnObjectThatMovesToAChildKustomizationIsHandedOver(t *testing.T) {
	s := newSite(t)
	s.commit("root/a.yaml", configMap("a", "1"), "root/b.yaml", configMap("b", "1"))
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")
	uid := s.uid("configmaps/a")

	s.start()
	sha := s.commit("root/a.yaml", lab.Gone, "root/web.yaml", s.kustomization("web"), "web/a.yaml", configMap("a", "1"))
	s.run("refresh")
	s.awaitGood(s.ks("web"), sha)
	s.awaitGood(s.ks("root"), sha)
	s.wasNeverDeleted("configmaps/a", uid)
}

func TestAChildWaitsForTheDefinitionThatComesWithACommit(t *testing.T) {
	s := newSite(t)
	s.commit(
		"root/web.yaml",
		s.kustomization("web"),
		"web/a.yaml",
		configMap("a", "1"),
		"web/b.yaml",
		configMaps("b", 3),
	)
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")

	s.start()
	s.run("refresh")
	keeping := strings.Replace(s.kustomization("web"), "prune: true", "prune: false", 1)
	s.commit("root/web.yaml", keeping, "web/a.yaml", lab.Gone, "web/c.yaml", configMap("c", "1"))
	s.run("refresh web")
	s.untilHas("configmaps/c", "data.value", "1")
	s.awaitSync(s.ks("web"), model.OutOfSync)
	s.present("configmaps/a")
}

func TestAChildThatNeverRenderedCanBeRemoved(t *testing.T) {
	s := newSite(t)
	s.commit("root/stay.yaml", configMaps("stay", 4))
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")
	s.commit(releaseChart("shop", "templates/a.yaml", "{{ fail `no` }}")...)
	s.commit("root/shop.yaml", s.helmRelease("shop"))
	s.exits(1, "daemon --once")

	s.commit("root/shop.yaml", lab.Gone)
	s.run("daemon --once")
	check.Equal(t, "applications", len(rows[model.Status](s, "status")), 1)
}

func TestAnEmptyFolderMeetsTheBrake(t *testing.T) {
	s := newSite(t)
	s.commit("web/all.yaml", configMaps("c", 2), "web/README.md", "Nothing yet.")
	s.defineFlux(s.kustomization("web"))
	s.run("daemon --once")

	s.commit("web/all.yaml", lab.Gone)
	s.exits(1, "daemon --once")
	s.present("configmaps/c0", "configmaps/c1")
	check.Contains(t, condition(s.status(s.ks("web")), model.PruneHeld), "--prune")
	s.run("sync web --prune")
	s.absent("configmaps/c0", "configmaps/c1")

	s.commit("web/README.md", lab.Gone, "other/a.yaml", configMap("a", "1"))
	check.Contains(t, s.exits(1, "daemon --once").stdout, "the path does not exist", "spec.path")
}

func TestTheDeletionPolicyOfAKustomization(t *testing.T) {
	s := newSite(t)
	policies := map[string]string{"mirror": "", "orphan": "deletionPolicy: Orphan", "paused": ""}
	files := []string{"root/stay.yaml", configMaps("stay", 6)}
	for name, line := range policies {
		files = append(files, "root/"+name+".yaml", s.kustomization(name, line), name+"/a.yaml", configMap(name, "1"))
	}
	s.commit(files...)
	s.defineFlux(s.kustomization("root"))
	s.run("daemon --once")

	s.commit("root/paused.yaml", s.kustomization("paused", "suspend: true"))
	s.run("daemon --once")
	s.edit("configmaps/paused", "data: {value: edited}")
	s.exits(1, "daemon --once")
	s.has("configmaps/paused", "data.value", "edited")

	s.commit("root/mirror.yaml", lab.Gone, "root/orphan.yaml", lab.Gone, "root/paused.yaml", lab.Gone)
	s.run("daemon --once")
	s.absent("configmaps/mirror")
	s.present("configmaps/orphan", "configmaps/paused")
}

func TestFluxMarksOnObjects(t *testing.T) {
	s := newSite(t)
	const mark = "kustomize.toolkit.fluxcd.io/"
	objects := func(value, image string) string {
		return documents(
			configMap("plain", value), configMap("once", value, mark+"ssa: IfNotPresent"),
			configMap("skipped", value, mark+"reconcile: disabled"), configMap("paused", value),
			configMap("hook", value, "helm.sh/hook: pre-install"), configMap("ignored", value),
			job("task", image, mark+"force: Enabled"),
		)
	}
	s.commit("web/all.yaml", objects("1", "task:1"), "web/kept.yaml", configMap("kept", "1", mark+"prune: disabled"))
	s.defineFlux(s.kustomization("web", "ignore: [{paths: [/data/value], target: {name: ignored}}]"))
	s.run("daemon --once")
	s.absent("configmaps/skipped")
	hook := s.uid("configmaps/hook")

	s.edit("configmaps/paused", "metadata: {annotations: {"+mark+"reconcile: disabled}}")
	s.commit("web/all.yaml", objects("2", "task:2"), "web/kept.yaml", lab.Gone)
	s.start()
	s.untilHas("jobs/task", firstContainer+"image", "task:2")
	s.untilHas("configmaps/plain", "data.value", "2")
	s.awaitCondition(s.ks("web"), model.ExcludedResourceWarning, "paused")
	for _, name := range []string{"once", "paused", "ignored", "kept"} {
		s.has("configmaps/"+name, "data.value", "1")
	}
	s.wasNeverDeleted("configmaps/hook", hook)
}

func TestAKustomizationWaitsForAReleaseThroughAHealthCheck(t *testing.T) {
	s := newSite(t)
	healthCheck := "healthChecks: [{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, name: db}]"
	s.commit(releaseChart("db", "templates/db.yaml", deployment("db", "slow:1"))...)
	s.commit("infra/db.yaml", s.helmRelease("db"), "web/a.yaml", configMap("a", "1"))
	s.defineFlux(s.kustomization("infra", healthCheck), s.kustomization("web", "dependsOn: [{name: infra}]"))
	s.start()
	s.awaitCondition(s.ks("web"), model.DependencyNotReady, "Deployment "+s.ns+"/db is Progressing")
	s.absent("configmaps/a")

	sha := s.commit("db/templates/db.yaml", deployment("db", "db:1"))
	s.run("refresh")
	s.awaitGood(s.ks("web"), sha)
}

func TestHealthByExpression(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".example"
	rule := "healthCheckExprs: [{apiVersion: " + group + "/v1, kind: Valve, " +
		`current: "status.flow == 'steady'", failed: "status.flow == 'burst'"}]`
	sha := s.commit(
		"plant/all.yaml",
		documents(definition(group), valve(group, "main")),
		"web/a.yaml",
		configMap("a", "1"),
	)
	s.defineFlux(s.kustomization("plant", "wait: true", rule), s.kustomization("web", "dependsOn: [{name: plant}]"))
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitCondition(s.ks("web"), model.DependencyNotReady, "Valve "+s.ns+"/main is Progressing")

	status := "/apis/" + group + "/v1/namespaces/" + s.ns + "/valves/main/status"
	s.edit(status, "status: {flow: burst}")
	s.await(s.ks("plant"), "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	s.absent("configmaps/a")
	s.edit(status, "status: {flow: steady}")
	s.awaitGood(s.ks("web"), sha)
}

func TestApplicationsThatDependOnEachOther(t *testing.T) {
	s := newSite(t)
	define := func(name, on string) {
		application := s.application(name, s.source(name), "syncPolicy: "+automated)
		annotated := "{name: " + name + ", annotations: {reckon/depends-on: '" + on + "'}}"
		s.configure("conf.d/"+name+".yaml", strings.Replace(application, "{name: "+name+"}", annotated, 1))
	}
	s.commit("db/db.yaml", deployment("db", "slow:1"), "web/a.yaml", configMap("a", "1"))
	define("web", "db")
	define("db", "web")
	check.Contains(t, s.exits(1, "validate").stderr, "db waits for web waits for db")

	define("db", "")
	s.start()
	s.awaitCondition("web", model.DependencyNotReady, "db is not Healthy")
	s.absent("configmaps/a")
	sha := s.commit("db/db.yaml", deployment("db", "db:1"))
	s.run("refresh")
	s.awaitGood("web", sha)
}

func TestFluxDecryptsWithTheKeyInItsSecret(t *testing.T) {
	s := newSite(t)
	encrypt := s.newEncrypter()
	// Flux checks no MAC, so a plain field may be edited by hand.
	sealed := strings.Replace(encrypt("s.yaml", secret("old", "MARKER-whole"), "--encrypted-regex", "^stringData$"),
		"name: old", "name: whole", 1)
	variables := "apiVersion: v1\nkind: Secret\n" + metadata("variables") + "stringData: {TOKEN: MARKER-variable}\n"
	const component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" +
		"secretGenerator: [{name: generated, envs: [a.env], options: {disableNameSuffixHash: true}}]\n"
	s.commit(
		"web/sealed.yaml",
		sealed,
		"web/variables.yaml",
		encrypt("v.yaml", variables, "--encrypted-regex", "^stringData$"),
		"web/a.yaml",
		configMap("a", "is ${TOKEN^^}"),
		"extra/kustomization.yaml",
		component,
		"extra/a.env",
		encrypt("a.env", "password=MARKER-generated\n"),
	)
	s.defineFlux(s.kustomization("web"))
	check.Contains(t, s.exits(1, "daemon --once").stdout, "encrypted with SOPS", "decryption")

	s.defineFlux(
		s.kustomization("web", "components: [../extra]", "decryption: {provider: sops, secretRef: {name: keys}}",
			"postBuild: {substituteFrom: [{kind: Secret, name: variables}]}"),
	)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "Secret "+s.ns+"/keys", "agekey")
	key := strings.TrimPrefix(string(s.read(s.path("config/age.key"))), "# a comment\n")
	s.create("secrets", "apiVersion: v1\nkind: Secret\n"+metadata("keys")+"stringData:\n  age.agekey: "+key)
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "is MARKER-VARIABLE")
	s.has("secrets/whole", "data.password", "TUFSS0VSLXdob2xl")
	s.has("secrets/generated", "data.password", "TUFSS0VSLWdlbmVyYXRlZA==")

	s.edit("configmaps/a", "data: {value: edited}")
	s.run("daemon --once")
	shown := s.run("render web") + s.run("drift -o json") + s.run("syncs -o json") + s.sql(".dump")
	check.Lacks(t, strings.ToUpper(shown), "MARKER", "TUFSS0VS")
}

func TestRule10AFluxSourceInGitCannotUseTheNodesLogin(t *testing.T) {
	s := newSite(t)
	s.git.Intercept(lab.Password("right-token"))
	elsewhere := check.Must(lab.ServeHTTP(s.path("git"), false))(t)
	t.Cleanup(elsewhere.Close)
	elsewhere.Intercept(lab.Password("right-token"))

	other := func(name, url string) string {
		source := s.fluxObject("GitRepository", name, "url: "+url, "ref: {branch: main}", "secretRef: {name: login}")
		return documents(source, strings.Replace(s.kustomizationOf(name, "web"), "name: repo", "name: "+name, 1))
	}
	s.commit("web/a.yaml", configMap("a", "1"), "root/all.yaml", documents(
		other("elsewhere", elsewhere.URL+"/repo"), other("local", "file://"+s.repo.Dir),
		s.kustomizationOf("account", "web", "serviceAccountName: tenant"),
		s.kustomizationOf("cluster", "web", "kubeConfig: {secretRef: {name: other}}"),
		s.kustomizationOf("reader", "web", "postBuild: {substituteFrom: [{kind: Secret, name: login}]}"),
	))
	login := "apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: " + s.ns + "}\n" +
		"stringData: {username: git, password: right-token}\n"
	s.configure(
		"conf.d/flux.yaml",
		documents(s.gitRepository("secretRef: {name: login}"), s.kustomization("root"), login),
	)
	s.exits(1, "daemon --once")

	check.Equal(t, "the root", s.status(s.ks("root")).Sync, model.Synced)
	for name, want := range map[string]string{
		"elsewhere": "reckon repo add", "local": "a folder of this node", "account": "serviceAccountName",
		"cluster": "kubeConfig", "reader": "Secret " + s.ns + "/login does not exist",
	} {
		status := s.status(s.ks(name))
		check.Equal(t, name, status.Sync, model.SyncUnknown)
		check.Contains(t, status.Error+condition(status, model.InvalidSpecError), want)
	}
	s.absent("configmaps/a")
}

func TestABareNameIsNeverTakenForAnotherApplicationThatHasAHistory(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.defineFlux(s.kustomization("shop"))
	s.run("daemon --once")
	s.run("status shop --check")

	s.defineFlux(s.kustomization("shop"), s.helmRelease("shop"))
	check.Contains(t, s.exits(2, "status shop --check").stderr, "more than one application is called shop")

	s.app("shop", observeOnly)
	check.Contains(t, s.exits(2, "status shop --check").stderr, "shop has not been compared yet")
}
