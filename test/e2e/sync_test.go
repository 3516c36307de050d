package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestPublicManifestsSyncAndStayQuiet(t *testing.T) {
	corpus := check.Corpus(t, "podinfo")
	s := newSite(t)
	s.ok(os.CopyFS(s.repo.Dir, os.DirFS(corpus)))
	s.commit("README", "podinfo")
	s.run("app add kustomize --auto --path kustomize --namespace", s.ns, "--repo", s.repoURL())
	s.run("app add webapp --auto --path webapp --recurse --repo", s.repo.Dir)
	s.run("daemon --once")

	for app, objects := range map[string]int{"kustomize": 3, "webapp": 11} {
		s.run("wait " + app)
		status := s.status(app)
		state := fmt.Sprint(status.Sync, " ", status.Health, " ", len(status.Resources))
		check.Equal(t, app, state, fmt.Sprint("Synced Healthy ", objects))
	}

	from := s.requestCount()
	s.run("daemon --once")
	check.Equal(t, "writes of a second pass", s.requests(from, lab.Request.Writes), nil)
}

func TestObserveOnlyChangesNothingUntilAsked(t *testing.T) {
	s := newSite(t)
	s.create("configmaps", configMap("a", "theirs"))
	sha := s.commit("shop/a.yaml", documents(configMap("a", "ours"), configMap("b", "1")))
	check.Contains(t, s.run("app add shop --path shop --namespace", s.ns, "--repo", s.repoURL()), "only observe")

	s.start()
	s.awaitSync("shop", model.OutOfSync)
	s.exits(1, "status --check")
	check.Contains(t, s.exits(1, "diff shop").stdout,
		"data.value", `+ "theirs"`, `- "ours"`, "/b is in git, but not in the cluster")
	s.exits(1, "wait shop --timeout 200ms")
	check.Equal(t, "writes", s.requests(0, realWrite), nil)

	check.Equal(t, "the sync", steps(rows[model.Sync](s, "sync shop")[0]), []string{
		"update ConfigMap/a done",
		"create ConfigMap/b done",
	})
	check.Equal(t, "syncedRevision", s.awaitGood("shop", sha).SyncedRevision, sha)
	s.run("status --check")
	s.run("diff shop")
	a := s.live("configmaps/a")
	marks := fmt.Sprint(len(a.GetLabels()["reckon/instance"]), " ", a.GetAnnotations()["reckon/app"])
	check.Equal(t, "marks", marks, "16 shop")

	s.edit("configmaps/a", `data: {value: edited}`)
	s.awaitSync("shop", model.OutOfSync)
	s.run("refresh")
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"manual Succeeded"})
}

func TestAutomationWithoutSelfHealOrPrune(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/b.yaml", configMap("b", "1"))
	s.app("shop", `{automated: {}}`)
	s.run("daemon --once")

	s.edit("configmaps/a", `data: {value: edited}`)
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "edited")

	s.commit("shop/b.yaml", lab.Gone)
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "1")
	s.run("sync shop")
	s.present("configmaps/b")
	s.run("sync shop --prune")
	s.absent("configmaps/b")
}

func TestWatchesHealBetweenPolls(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", documents(configMap("a", "1"), deployment("till", "till:1")))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	s.edit("configmaps/a", `data: {value: edited}`)
	s.untilHas("configmaps/a", "data.value", "1")
	s.delete("deployments/till")
	s.untilHas("deployments/till", "status.availableReplicas", "1")
	// The watch selects by reckon's label, and an object that loses the label must still be healed.
	s.edit("configmaps/a", `{metadata: {labels: null}, data: {value: hidden}}`)
	s.untilHas("configmaps/a", "data.value", "1")
}

func TestOneCommitBringsANamespaceADefinitionAndItsObjects(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	fresh := s.ns + "-new"
	s.commit("plant/all.yaml", documents(
		valve(group, "inlet"),
		deployment("pump", "pump:1"),
		definition(group),
		configMap("a", "1"),
	))
	s.run("app add plant --auto --path plant --namespace", fresh, "--repo", s.repoURL())
	s.run("daemon --once")
	check.Equal(t, "the sync", steps(s.syncs("plant")[0]), []string{
		"create ConfigMap/a done",
		"create CustomResourceDefinition/valves." + group + " done",
		"create Deployment/pump done",
		"create Valve/inlet done",
	})
	inlet := "/apis/" + group + "/v1/namespaces/" + fresh + "/valves/inlet"

	s.run("wait plant")
	healthByConditions := map[string]model.Health{
		`{type: Ready, status: "False"}`:  model.Progressing,
		`{type: Stalled, status: "True"}`: model.Degraded,
		`{type: Ready, status: "True"}`:   model.Healthy,
	}
	for conditions, want := range healthByConditions {
		s.edit(inlet+"/status", "status: {conditions: ["+conditions+"]}")
		check.Equal(t, "health with "+conditions, rows[model.Status](s, "refresh")[0].Health, want)
	}
}

func TestHealthFollowsTheCluster(t *testing.T) {
	s := newSite(t)
	service := "apiVersion: v1\nkind: Service\n" + metadata("door") + "" +
		"spec: {type: LoadBalancer, ports: [{port: 80}]}\n"
	sha := s.commit("shop/a.yaml", documents(
		workload("DaemonSet", "agent", "agent:1"),
		workload("StatefulSet", "db", "db:1"),
		claim("data"),
		service,
	))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	pod := "apiVersion: v1\nkind: Pod\n" + metadata("bad") + "spec: {containers: [{name: main, image: broken}]}\n"
	s.commit("shop/pod.yaml", pod)
	s.run("refresh")
	status := s.await("shop", "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	check.Equal(t, "sync", status.Sync, model.Synced)
	check.Contains(t, s.run("status shop"), "CrashLoopBackOff")
}

func TestObjectsFromKubectlAreAdopted(t *testing.T) {
	s := newSite(t)
	kubectl := check.Must(lab.Kubectl.Find(t.Context()))(t)["kubectl"]
	withOldKey := documents(
		strings.Replace(configMap("a", "1"), "{value", "{old: x, value", 1),
		deployment("till", "till:1"),
	)
	s.commit("shop/a.yaml", withOldKey)
	apply := exec.CommandContext(t.Context(), kubectl,
		"--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.path("cache"),
		"-n", s.ns, "apply", "-f", s.repo.Dir+"/shop")
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("kubectl apply: %v: %s", err, output)
	}

	s.commit("shop/a.yaml", strings.Replace(withOldKey, "old: x, ", "", 1))
	s.app("shop", automated)
	s.run("refresh")
	check.Contains(t, s.exits(1, "diff shop").stdout, "data.old", `+ "x"`)

	s.commit("shop/a.yaml", withOldKey)
	check.Equal(t, "sync before reckon has written", rows[model.Status](s, "refresh")[0].Sync, model.Synced)
	s.run("daemon --once")
	check.Equal(t, "the sync", steps(s.syncs("shop")[0]), []string{
		"adopt ConfigMap/a done",
		"adopt Deployment/till done",
	})

	s.commit("shop/a.yaml", strings.Replace(withOldKey, "old: x, ", "", 1))
	s.run("daemon --once")
	s.has("configmaps/a", "data", "map[value:1]")
}

func TestAHealRemovesOnlyTheHandEditThatClashes(t *testing.T) {
	s := newSite(t)
	const withPort = "ports: [{name: http, containerPort: 80}], resources:"
	s.commit("shop/a.yaml", strings.Replace(deployment("web", "web:1"), "resources:", withPort, 1))
	s.app("shop", automated)
	s.run("daemon --once")

	s.edit("deployments/web", `spec: {replicas: 3, template: {spec: {nodeSelector: {disk: ssd},
  containers: [{name: main, image: "web:1", ports: [{name: http, containerPort: 81}]}]}}}`)
	s.run("daemon --once")
	s.has("deployments/web", "spec.template.spec.containers.0.ports", "[map[containerPort:80 name:http protocol:TCP]]")
	s.has("deployments/web", "spec.template.spec.nodeSelector.disk", "ssd")
	s.has("deployments/web", "spec.replicas", "3")
}

func TestARejectedObjectStopsNoOther(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/old.yaml", configMap("old", "1"),
		"shop/web.yaml", deployment("web", "web:1"),
	)
	s.app("shop", `{automated: {prune: true, selfHeal: true}, retry: {backoff: {duration: 1s, factor: 1}}}`)
	s.run("daemon --once")

	s.commit(
		"shop/a.yaml", configMap("a", "2"),
		"shop/old.yaml", lab.Gone,
		"shop/web.yaml", strings.ReplaceAll(deployment("web", "web:1"), "app: web", "app: other"),
	)
	check.Contains(t, s.exits(1, "sync shop --prune").stdout, "Failed", "field is immutable", "not pruned")
	s.has("configmaps/a", "data.value", "2")
	s.present("configmaps/old")

	s.start()
	s.edit("configmaps/a", `data: {value: edited}`)
	s.untilHas("configmaps/a", "data.value", "2")
	s.until("the sync is tried again", func() (bool, string) {
		outcomes := strings.Join(s.syncOutcomes("shop"), ", ")
		return strings.Count(outcomes, "auto Failed") >= 2, outcomes
	})
	check.Contains(t, condition(s.status("shop"), model.SyncError), "Deployment", "immutable")

	fixed := s.commit("shop/web.yaml", deployment("web", "web:2"))
	s.run("refresh")
	check.Equal(t, "conditions", s.awaitGood("shop", fixed).Conditions, nil)
	s.absent("configmaps/old")
}

func TestAnotherClusterGetsNoWritesUntilAccepted(t *testing.T) {
	s := newSite(t)
	other := check.Must(otherCluster())(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", `{automated: {selfHeal: true}, syncOptions: [CreateNamespace=true]}`)
	s.start()
	s.awaitGood("shop", sha)

	s.cluster = other
	s.user = other.NewUser()
	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), other.Address))
	check.Contains(t, condition(rows[model.Status](s, "refresh")[0], model.TargetChanged),
		"reckon targets accept in-cluster")
	check.Contains(t, s.exits(2, "sync shop").stderr, "another cluster")
	check.Equal(t, "writes", s.requests(0, lab.Request.Writes), nil)

	s.run("targets accept in-cluster")
	s.untilHas("configmaps/a", "data.value", "1")
	s.awaitGood("shop", sha)
}
