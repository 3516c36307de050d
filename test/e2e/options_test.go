package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestIgnoredFieldsKeepTheirLiveValues(t *testing.T) {
	s := newSite(t)
	version := func(n string) string {
		till := strings.Replace(deployment("till", "till:1", "note: '"+n+"'"), "spec:\n", "spec:\n  replicas: 1\n", 1)
		return documents(till, configMap("a", n))
	}
	s.commit("shop/all.yaml", version("1"))
	rules := "ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas],\n" +
		"    jqPathExpressions: ['.spec.template.spec.containers[] | select(.name == \"main\") | .image']}, " +
		"{kind: '*', name: a, managedFieldsManagers: [tuner]}]"
	s.define("shop", s.source("shop"), "syncPolicy: "+automated, rules)
	s.run("daemon --once")

	s.edit("deployments/till", `spec: {replicas: 4, template: {spec: {containers: [`+
		`{name: main, image: "till:9", resources: {requests: {cpu: 500m, memory: 1Gi}}}]}}}`)
	s.editAs("tuner", "configmaps/a", `data: {value: tuned}`)
	s.run("daemon --once")

	s.commit("shop/all.yaml", version("2"))
	s.run("daemon --once")
	s.has("deployments/till", "metadata.annotations.note", "2")
	s.has("deployments/till", "spec.replicas", "4")
	s.has("deployments/till", "spec.template.spec.containers.0.image", "till:9")
	s.has("configmaps/a", "data.value", "tuned")
	check.Equal(t, "drift", s.drift("shop"), nil)

	s.app("shop", automated)
	s.run("daemon --once")
	s.has("deployments/till", "spec.replicas", "1")
}

func TestReplaceForceAndValidate(t *testing.T) {
	s := newSite(t)
	version := func(n string) string {
		return documents(
			configMap("replaced", n, syncOption+"Replace=true"),
			job("forced", "job:"+n, syncOption+"Force=true"),
			configMap("loose", n, syncOption+"Validate=false")+"colour: red\n",
		)
	}
	s.commit("shop/all.yaml", version("1"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.edit("configmaps/replaced", `data: {extra: x}`)
	s.commit("shop/all.yaml", version("2"))
	s.run("daemon --once")
	s.has("configmaps/replaced", "data", "map[value:2]")
	s.has("jobs/forced", "spec.template.spec.containers.0.image", "job:2")
	s.has("configmaps/loose", "data.value", "2")

	// A mistake is no reason to delete.
	s.commit("shop/all.yaml", strings.Replace(version("3"), "restartPolicy: Never", "restartPolicy: Sometimes", 1))
	s.exits(1, "sync shop")
	s.has("jobs/forced", "spec.template.spec.containers.0.image", "job:2")
}

// reckon turns the server's field validation off for an apply, so this must hold without it.
func TestAnUnknownFieldFailsTheSync(t *testing.T) {
	s := newSite(t)
	group := s.valveGroup()
	s.commit("shop/definition.yaml", valveDefinition(group, []string{openProperty}))
	s.app("shop", automated)
	s.run("daemon --once")

	mistakes := map[string]string{
		".colour":          configMap("a", "1") + "colour: red\n",
		".spec.opne":       strings.Replace(valve(group, "a"), "open:", "opne:", 1),
		".metadata.lables": "{apiVersion: " + group + "/v1, kind: Valve, metadata: {name: a, lables: {a: b}}}",
	}
	for field, object := range mistakes {
		s.commit("shop/a.yaml", object)
		check.Contains(t, s.exits(1, "sync shop").stdout, field)
	}
	s.absent("configmaps/a", "/apis/"+group+"/v1/namespaces/"+s.ns+"/valves/a")
}

func TestAPruneFreesWhatItsReplacementNeeds(t *testing.T) {
	s := newSite(t)
	service := func(name string) string {
		return "apiVersion: v1\nkind: Service\n" + metadata(name) + "" +
			"spec: {type: NodePort, ports: [{port: 80, nodePort: 30007}]}\n"
	}
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/door.yaml", service("old"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/door.yaml", service("new"))
	s.run("daemon --once")
	s.present("services/new")
}

// The API server releases a node port a moment after its Service has gone. Here another Service makes that moment long.
func TestANodePortThatIsReleasedOnlyAfterThePruneIsWaitedFor(t *testing.T) {
	s := newSite(t)
	const door = "type: NodePort, ports: [{port: 80, nodePort: 30008}]"
	s.create("services", serviceWith("holder", door))
	revision := s.commit("shop/a.yaml", configMaps("a", 2), "shop/door.yaml", configMap("old", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", revision)

	revision = s.commit("shop/door.yaml", serviceWith("new", door))
	s.run("refresh shop")
	s.until("a create has been refused", func() (bool, string) {
		isCreate := func(r lab.Request) bool { return r.Writes() && !r.DryRun() && strings.Contains(r.URI, "/new?") }
		return slices.ContainsFunc(check.Must(s.user.Requests())(t), isCreate), "none"
	})
	s.ok(s.cluster.Delete(t.Context(), "/api/v1/namespaces/"+s.ns+"/services/holder"))
	s.awaitGood("shop", revision)
	check.Equal(t, "the syncs", len(s.syncs("shop")), 2)
}

func TestNamespaceMetadataExtraneousAndConfirm(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/a.yaml", configMaps("a", 2),
		"shop/old.yaml", documents(
			configMap("spare", "1", argo+"compare-options: IgnoreExtraneous", syncOption+"Prune=false"),
			configMap("asked", "1", syncOption+"Prune=confirm"),
		),
	)
	s.app("shop", `{automated: {prune: true}, syncOptions: [CreateNamespace=true], `+
		`managedNamespaceMetadata: {labels: {site: north}}}`)
	s.run("daemon --once")
	s.has("/api/v1/namespaces/"+s.ns, "metadata.labels.site", "north")

	s.commit("shop/old.yaml", lab.Gone)
	s.app("shop", automated)
	s.exits(1, "daemon --once")

	// An approval counts only if it is newer than the removal.
	approvals := []struct {
		at     time.Time
		status int
	}{
		{at: time.Now().Add(-time.Hour), status: 1},
		{at: time.Now(), status: 0},
	}
	for _, approval := range approvals {
		shop := s.application("shop", s.source("shop"), "syncPolicy: "+automated)
		approved := fmt.Sprintf("{name: shop, annotations: {%sdeletion-approved: %q}}",
			argo, approval.at.Format(time.RFC3339))
		s.configure("conf.d/shop.yaml", strings.Replace(shop, "{name: shop}", approved, 1))
		s.exits(approval.status, "daemon --once")
	}
	s.absent("configmaps/asked")
	s.present("configmaps/spare", "/api/v1/namespaces/"+s.ns)
}

func TestFailOnSharedResourceAndARetryLimit(t *testing.T) {
	s := newSite(t)
	s.commit(
		"east/a.yaml", configMap("a", "1"),
		"west/all.yaml", documents(configMap("a", "2"), configMap("b", "1")),
		"bad/c.yaml", configMap("Bad", "1"),
	)
	s.app("east", automated)
	s.run("daemon --once")

	s.app("west", `{automated: {}, syncOptions: [FailOnSharedResource=true]}`)
	s.app("bad", `{automated: {}, retry: {limit: 1, backoff: {duration: 1}}}`)
	s.start()
	s.await("bad", "gives up", func(st model.Status) bool {
		return strings.Contains(condition(st, model.SyncError), "retry.limit")
	})
	s.run("refresh")
	check.Equal(t, "attempts", s.syncOutcomes("bad"), []string{"auto Failed", "auto Failed"})
	check.Equal(t, "attempts", s.syncOutcomes("west"), []string{"auto Failed"})
	check.Contains(t, s.exits(1, "sync west").stdout, "FailOnSharedResource")
	s.absent("configmaps/b")
}

func TestHealthInLua(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "shut"))
	s.app("shop", automated)

	s.run("daemon --once")

	tests := []struct{ data, want string }{
		{
			data: `resource.customizations.health.ConfigMap: 'return {status = "Suspended", message = obj.data.value}'`,
			want: "Suspended shut",
		},
		{
			data: `resource.customizations: '"Config*": {health.lua.useOpenLibs: true, ` +
				`health.lua: "return {status = ''Degraded'', message = string.upper(obj.data.value)}"}'`,
			want: "Degraded SHUT",
		},
		{
			data: `resource.customizations.health.ConfigMap: 'while true do end'`,
			want: "Unknown its health script failed: it was stopped at the time limit of 1s",
		},
	}
	for _, tt := range tests {
		s.configure("conf.d/cm.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}\ndata:\n  "+tt.data)
		status := rows[model.Status](s, "refresh")[0]
		check.Equal(t, tt.data, fmt.Sprint(status.Health, " ", status.Resources[0].Message), tt.want)
	}
	check.Contains(t, condition(s.status("shop"), model.ComparisonError), "argocd-cm")
}

// exportedApplicationFormat is an Application as kubectl prints it from a cluster that runs Argo CD.
const exportedApplicationFormat = `apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata:
    name: shop
    namespace: argocd
    uid: 0b0e3c0c-5c1f-4a53-9d0e-111111111111
    generation: 412
    creationTimestamp: "2026-01-01T00:00:00Z"
    finalizers: [resources-finalizer.argocd.argoproj.io]
    annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
  spec:
    project: default
    destination: {server: https://kubernetes.default.svc, namespace: %s}
    source: {repoURL: %q, path: shop, targetRevision: HEAD, directory: {jsonnet: {}}}
    syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [ServerSideApply=true]}
  status: {health: {status: Healthy}, history: [{id: 0}], operationState: {phase: Succeeded}}
`

func TestMovingFromArgoCD(t *testing.T) {
	s := newSite(t)
	till := deployment("till", "till:1")
	s.commit("shop/till.yaml", documents(till, job("migrate", "migrate:1", argo+"hook: PreSync")))
	tracked := deployment("till", "till:1", argo+"tracking-id: shop:apps/Deployment:"+s.ns+"/till")
	s.ok(s.cluster.Create(t.Context(), s.apiPath("deployments"), "argocd-controller", tracked))
	s.untilHas("deployments/till", "status.availableReplicas", "1")
	pod := s.live("pods").Text("items.0.metadata.uid")

	s.configure("conf.d/export.yaml", fmt.Sprintf(exportedApplicationFormat, s.ns, s.repoURL()))

	check.Equal(t, "problems", s.run("validate -o json"), "[]\n")
	s.run("daemon --once")
	check.Equal(t, "the sync", steps(s.syncs("shop")[0]), []string{"adopt Deployment/till done"})
	s.run("wait shop")
	check.Equal(t, "pods", s.live("pods").Text("items.0.metadata.uid")+s.live("pods").Text("items.1"), pod)
}
