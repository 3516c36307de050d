package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// set is an ApplicationSet with an application for each folder under sites, labelled with its name.
func (s *site) set(more ...string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  generators: [{git: {repoURL: %q, directories: [{path: "sites/*"}]}}]
  template:
    metadata: {name: "{{path.basename}}", labels: {site: "{{path.basename}}"}}
    spec:
      source: {repoURL: %[1]q, path: "{{path}}", kustomize: {namePrefix: "{{path.basename}}-"}}
      destination: {name: in-cluster, namespace: %s}
      syncPolicy: %s
  %s
`, s.repoURL(), s.ns, automated, strings.Join(more, "\n  "))
}

// threeSteps rolls out to c, then to b1 and b2 one at a time, and then to a.
const threeSteps = `strategy: {type: RollingSync, deletionOrder: Reverse, rollingSync: {steps: [
    {matchExpressions: [{key: site, operator: In, values: [c]}]},
    {matchExpressions: [{key: site, operator: In, values: [b1, b2]}], maxUpdate: 1},
    {matchExpressions: [{key: site, operator: In, values: [a]}]}]}}`

var fourSites = []string{"c", "b1", "b2", "a"}

// commitSites commits a base that runs the image, and a folder under sites for each name.
func (s *site) commitSites(image string, names ...string) string {
	files := []string{"base/kustomization.yaml", "resources: [job.yaml]", "base/job.yaml", deployment("till", image)}
	for _, name := range names {
		overlay := "{resources: [../../base], labels: [{pairs: {site: " + name + "}, includeSelectors: true}]}"
		files = append(files, "sites/"+name+"/kustomization.yaml", overlay)
	}
	return s.commit(files...)
}

func (s *site) appset() model.AppSet { return rows[model.AppSet](s, "appsets shops")[0] }

func (s *site) awaitSet(part string) {
	s.Helper()
	s.until("the set shows "+part, func() (bool, string) {
		shown := fmt.Sprint(rows[model.AppSet](s, "appsets"))
		return strings.Contains(shown, part), shown
	})
}

// allHealthy is how a set with threeSteps is printed once its rollout is complete.
const allHealthy = "[] [{c 1 Healthy} {b1 2 Healthy} {b2 2 Healthy} {a 3 Healthy}]"

// syncedTo lists, in order, the applications whose sync of a revision began.
func (s *site) syncedTo(revision string) (apps []string) {
	for _, sync := range s.syncs("") {
		if sync.Revision == revision && sync.Trigger == model.Auto {
			apps = append(apps, sync.App)
		}
	}
	return slices.Compact(apps)
}

// image is the field that holds the image of a workload's first container.
const image = "spec.template.spec.containers.0.image"

func TestARolloutGoesInOrderHaltsAndIsRestartedByAFix(t *testing.T) {
	s := newSite(t)
	first := s.commitSites("till:1", fourSites...)
	s.configure("conf.d/shops.yaml", s.set(threeSteps))
	s.start()
	s.awaitSet(allHealthy)
	check.Equal(t, "the order", s.syncedTo(first), fourSites)

	bad := s.commitSites("broken")
	// The last step hears of the commit first.
	s.run("refresh a")
	s.awaitSet("step 1 waits for c, which is Synced and Progressing")
	s.run("refresh")
	s.edit("deployments/a-till", `spec: {template: {spec: {containers: [{name: main, image: edited}]}}}`)
	s.untilHas("deployments/a-till", image, "till:1")
	check.Equal(t, "who got the bad commit", s.syncedTo(bad), []string{"c"})
	check.Contains(t, s.run("appsets shops"), "step 1 waits for c", "Waiting")
	check.Contains(t, s.run("status a"), "waits for its step")

	fix := s.commitSites("till:2")
	s.run("refresh")
	s.awaitGood("a", fix)
	s.awaitSet(allHealthy)
	check.Equal(t, "the order of the fix", s.syncedTo(fix), fourSites)
	check.Contains(t, s.run("events --limit 0"),
		"step 2: b2 is Pending at "+fix[:7], "step 1: c is Progressing at "+bad[:7])

	// A change of the spec alone is staged too.
	broken := strings.Replace(s.set(threeSteps), "kustomize: {", "kustomize: {images: [till=broken], ", 1)
	s.configure("conf.d/shops.yaml", broken)
	s.awaitSet("step 1 waits for c, which is Synced and Progressing")
	s.has("deployments/b1-till", image, "till:2")
}

func TestARolloutGoesOnAfterAKill(t *testing.T) {
	s := newSite(t)
	s.commit("sites/b1/slow.yaml", job("setup", "slow"))
	s.commitSites("till:1", fourSites...)
	sha := s.commit("sites/b1/kustomization.yaml", "resources: [../../base, slow.yaml]")
	s.configure("conf.d/shops.yaml", s.set(threeSteps))
	d := s.start()
	s.awaitSet("{c 1 Healthy} {b1 2 Progressing} {b2 2 Waiting}")

	d.kill()
	s.start()
	s.run("refresh")
	s.absent("deployments/b2-till", "deployments/a-till")

	s.until("the job has ended", func() (bool, string) {
		s.finishPods()
		return s.live("jobs/b1-setup").Text("status.succeeded") == "1", ""
	})
	s.awaitSet(allHealthy)
	check.Equal(t, "the order", s.syncedTo(sha), fourSites)
}

func TestASetRemovesNothingOnAnErrorAndHoldsALargeRemoval(t *testing.T) {
	s := newSite(t)
	s.commitSites("till:1", fourSites...)
	s.configure("conf.d/shops.yaml", s.set())
	s.run("daemon --once")
	check.Contains(t, s.run("render shops"), "name: b2", "resources-finalizer")

	s.git.Intercept(lab.Down)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "shops: ErrorOccurred: generators[0].git")
	s.git.Intercept(nil)
	for broken, want := range map[string]string{"{{site}}": "a key is missing", "same": "is a duplicate"} {
		misnamed := strings.Replace(s.set(), `name: "{{path.basename}}"`, `name: "`+broken+`"`, 1)
		s.configure("conf.d/shops.yaml", misnamed)
		check.Contains(t, s.exits(1, "daemon --once").stdout, "shops", "generators[0].git with {path=sites/a", want)
		check.Equal(t, "children", len(s.appset().Applications), 4)
	}
	s.configure("conf.d/shops.yaml", s.set())

	s.commit("sites/a", lab.Gone)
	s.run("daemon --once")
	s.absent("deployments/a-till")

	s.commit("sites", lab.Gone)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "PruneHeld", "reckon sync ApplicationSet/shops --prune")
	s.present("deployments/b1-till", "deployments/c-till")
	s.run("sync ApplicationSet/shops --prune")
	s.absent("deployments/b1-till", "deployments/c-till")
}

func TestASetsPoliciesSayWhatItMayDo(t *testing.T) {
	s := newSite(t)
	s.commitSites("till:1", fourSites...)
	s.configure("conf.d/shops.yaml", s.set("syncPolicy: {preserveResourcesOnDeletion: true}"))
	s.run("daemon --once")
	s.commit("sites/a", lab.Gone)
	s.run("daemon --once")
	s.present("deployments/a-till")
	check.Equal(t, "children", len(s.appset().Applications), 3)

	configureRetagged := func(more string) {
		retagged := strings.Replace(s.set(more), "kustomize: {", "kustomize: {images: [till=till:2], ", 1)
		s.configure("conf.d/shops.yaml", retagged)
	}

	s.commit("sites/b1", lab.Gone)
	configureRetagged("syncPolicy: {applicationsSync: create-only}")
	s.exits(1, "daemon --once")
	s.has("deployments/c-till", image, "till:1")
	check.Equal(t, "children under create-only", len(s.appset().Applications), 3)

	configureRetagged("ignoreApplicationDifferences: [{name: c, jsonPointers: [/spec/source/kustomize/images]}]")
	s.run("daemon --once")
	s.has("deployments/c-till", image, "till:1")
	s.has("deployments/b2-till", image, "till:2")

	s.run("app remove shops")
	s.present("deployments/c-till")
	check.Equal(t, "what is managed", len(rows[model.Status](s, "status")), 0)

	s.run("app remove shops --cascade")
	s.absent("deployments/c-till", "deployments/b2-till")
}

func TestARenderedSetTravelsInABundleAndLeavesLastStepFirst(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	s.commitSites("till:1", fourSites...)
	sha := s.commit("root/shops.yaml", s.set(threeSteps), "root/after.yaml", configMap("after", "1", wave(1)))
	bundler.app("root", automated)
	s.configure("reckon.yaml", offline)
	s.run("bundle import", bundler.bundle("first"))
	s.start()
	s.awaitGood("root", sha)
	rolledOut := strings.Contains(fmt.Sprint(s.appset()), allHealthy)
	check.Equal(t, "the set once its parent's next wave has run", rolledOut, true)

	sha = s.commit("root/shops.yaml", lab.Gone)
	s.run("bundle import", bundler.bundle("second"))
	s.await("root", "holds the prune", func(st model.Status) bool { return condition(st, model.PruneHeld) != "" })
	s.run("sync root --prune")
	s.awaitGood("root", sha)

	var order []string
	for _, sync := range s.syncs("") {
		if sync.App != "root" && sync.Count(model.Prune) > 0 {
			order = append(order, sync.App)
		}
	}
	check.Equal(t, "the order of deletion", order, []string{"a", "b1", "b2", "c"})
}

func TestThePluginAndClustersGenerators(t *testing.T) {
	s := newSite(t)
	var answer atomic.Value
	answer.Store(`{"name": "a"}`)
	plugin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/getparams.execute" || r.Header.Get("Authorization") != "Bearer hunter22" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprintf(w, `{"output": {"parameters": [%s]}}`, answer.Load())
	}))
	defer plugin.Close()

	s.commitSites("till:1", "a", "b")
	generators := `generators: [{matrix: {generators: [{plugin: {configMapRef: {name: sites}, requeueAfterSeconds: 1}},
    {git: {repoURL: "` + s.repoURL() + `", directories: [{path: "sites/{{name}}"}]}}]}},
    {clusters: {selector: {matchLabels: {site: elsewhere}}}}]`
	set := regexp.MustCompile(`generators: .*`).ReplaceAllString(s.set(), generators)
	const settingsFormat = "{kind: ConfigMap, metadata: {name: sites}, data: {baseUrl: %q, token: $token}}\n"
	settings := fmt.Sprintf(settingsFormat, plugin.URL)

	// Git may have written a ConfigMap in the cluster, so the host that it names must be allowed.
	s.create("configmaps", strings.Replace(settings, "$token", "hunter22", 1))
	s.configure("conf.d/shops.yaml", strings.Replace(set, "{name: shops}", "{name: shops, namespace: "+s.ns+"}", 1))
	check.Contains(t, s.exits(1, "daemon --once").stdout, "allowHosts")

	s.configure("conf.d/plugin.yaml", documents(
		settings,
		"{kind: Secret, metadata: {name: argocd-secret}, stringData: {token: hunter22}}\n",
		"{apiVersion: reckon/v1, kind: SyncTarget, metadata: {name: in-cluster, labels: {site: harbour}}}\n",
	))
	s.start()
	s.untilHas("deployments/a-till", image, "till:1")
	answer.Store(`{"name": "a"}, {"name": "b"}`)
	s.untilHas("deployments/b-till", image, "till:1")
	s.configure("conf.d/shops.yaml", strings.Replace(set, "elsewhere", "harbour", 1))
	s.awaitSet("generators[1].clusters with {metadata.labels.site=harbour, name=in-cluster")
}

func TestRule7AHundredQuietChildrenCauseNoPass(t *testing.T) {
	s := newSite(t)
	var files []string
	for i := range 100 {
		files = append(files, fmt.Sprintf("sites/s%d/a.yaml", i), configMap(fmt.Sprint("c", i), "1"))
	}
	s.commit(files...)
	address := s.freeAddress()
	const settings = `{schedules: {git: "@every 5s", cluster: "@every 1s"}, metrics: {listen: %q}}`
	s.configure("reckon.yaml", fmt.Sprintf(settings, address))
	set := s.set("strategy: {type: RollingSync, rollingSync: {steps: [{}]}}")
	s.configure("conf.d/shops.yaml", strings.Replace(set, `, kustomize: {namePrefix: "{{path.basename}}-"}`, "", 1))

	s.start()
	s.until("all are Healthy", func() (bool, string) {
		shown := fmt.Sprint(rows[model.AppSet](s, "appsets"))
		return strings.Count(shown, "1 Healthy") == 100, shown
	})

	s.awaitPolls("s0", 2)
	passes := s.appset().Reconciles
	s.awaitPolls("s0", 20)
	check.Equal(t, "passes", s.appset().Reconciles, passes)
	s.untilServes("http://"+address+"/metrics", fmt.Sprintf(`reckon_appset_passes_total{appset="shops"} %d`, passes))
}
