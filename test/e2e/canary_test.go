package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// web is a target that reads a ConfigMap, with its Service.
func web(image, setting string) string {
	container := "name: main, envFrom: [{configMapRef: {name: settings}}],"
	target := strings.Replace(deployment("web", image), "name: main,", container, 1) + "  replicas: 2\n"
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, " +
		"spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}\n"
	return documents(target, configMap("settings", setting), service)
}

// canary is a Canary for web. The further lines of its spec may replace its targetRef and its service.
func canary(analysis string, more ...string) string {
	defaults := []string{"targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}", "service: {port: 80}"}
	defaults = slices.DeleteFunc(defaults, func(line string) bool {
		key := strings.Fields(line)[0]
		return strings.Contains(strings.Join(more, ""), key)
	})

	const format = "apiVersion: flagger.app/v1beta1\nkind: Canary\nmetadata: {name: web}\n" +
		"spec:\n  analysis: {interval: 1s, %s}\n  %s\n"
	return fmt.Sprintf(format, analysis, strings.Join(slices.Concat(more, defaults), "\n  "))
}

// awaitCanary waits until the summary of the first canary contains want.
func (s *site) awaitCanary(want string) (c model.Canary) {
	s.Helper()
	s.until("the canary is "+want, func() (bool, string) {
		all := rows[model.Canary](s, "canaries")
		if len(all) == 0 {
			return false, "none"
		}
		c = all[0]
		const format = "run %d %s weight %d pending %t: %s %v"
		shown := fmt.Sprintf(format, c.Run, c.Phase, c.Weight, c.Pending, c.Message, c.Conditions)
		return strings.Contains(shown, want), shown
	})
	return c
}

// webhookServer answers a canary's webhooks. It approves every call except those to a path in refusing.
type webhookServer struct {
	*httptest.Server
	refusing sync.Map
	// calls holds the body of the last call to each path.
	calls sync.Map
}

func (s *site) serveWebhooks() *webhookServer {
	webhooks := &webhookServer{}
	webhooks.Server = s.serve(webhooks)
	s.configure("reckon.yaml", "allowHosts: [127.0.0.1]")
	return webhooks
}

func (ws *webhookServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	ws.calls.Store(r.URL.Path, string(body))
	if _, refusing := ws.refusing.Load(r.URL.Path); refusing {
		w.WriteHeader(http.StatusForbidden)
	}
}

// hooks is the part of an analysis that has a webhook of each type, with the type as its path.
func (ws *webhookServer) hooks(types ...string) string {
	var hooks []string
	for _, kind := range types {
		const format = "{name: %s, type: %[1]s, url: '%s/%[1]s', metadata: {site: harbour}}"
		hooks = append(hooks, fmt.Sprintf(format, kind, ws.URL))
	}
	return "webhooks: [" + strings.Join(hooks, ", ") + "]"
}

func (s *site) commitAndRefresh(files ...string) string {
	s.Helper()
	sha := s.commit(files...)
	s.run("refresh")
	return sha
}

// startCanary commits web, its Canary and any other files, and runs the daemon until the primary has taken over.
func (s *site) startCanary(definition string, more ...string) *daemon {
	s.Helper()
	sha := s.commit(append([]string{"shop/web.yaml", web("web:1", "1"), "shop/canary.yaml", definition}, more...)...)
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)
	s.untilHas("deployments/web", "spec.replicas", "0")
	return d
}

func TestACanaryIsPromotedWithNoFight(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	webhooks.refusing.Store("/rollback", true)
	webhooks.refusing.Store("/confirm-promotion", true)
	hooks := webhooks.hooks("confirm-rollout", "pre-rollout", "rollout", "confirm-promotion", "rollback",
		"post-rollout", "event")
	s.startCanary(canary("iterations: 1, " + hooks))
	s.has("services/web", "spec.selector.app", "web-primary")
	s.has("services/web-canary", "spec.selector.app", "web")
	s.has("deployments/web-primary", "spec.template.spec.containers.0.envFrom.0.configMapRef.name", "settings-primary")
	check.Lacks(t, strings.Join(s.requests(0, nil), " "), "flagger.app")

	sha := s.commitAndRefresh("shop/web.yaml", web("web:2", "2"))
	s.awaitCanary("WaitingPromotion")
	s.has("configmaps/settings-primary", "data.value", "1")
	check.Equal(t, "the application", fmt.Sprint(s.status("shop").Sync, s.status("shop").Health), "SyncedProgressing")

	webhooks.refusing.Delete("/confirm-promotion")
	s.awaitGood("shop", sha)
	s.has("deployments/web-primary", image, "web:2")
	s.has("configmaps/settings-primary", "data.value", "2")
	s.untilHas("deployments/web", "spec.replicas", "0")

	payload, _ := webhooks.calls.Load("/post-rollout")
	check.Contains(t, fmt.Sprint(payload), `"phase":"Succeeded"`, `"site":"harbour"`, `"name":"web"`)
	payload, _ = webhooks.calls.Load("/event")
	check.Contains(t, fmt.Sprint(payload), "eventMessage")
	check.Contains(t, s.run("canaries web"), sha[:7], "the rollout webhook rollout said yes", "promoted")
	check.Contains(t, s.run("timeline"), "web "+sha[:7]+"  Succeeded")
	check.Contains(t, s.run("report --out -"), "Canary runs")

	s.commitAndRefresh("shop/web.yaml", strings.Replace(web("web:2", "2"), "replicas: 2", "replicas: 3", 1))
	s.untilHas("deployments/web-primary", "spec.replicas", "3")
	s.delete("deployments/web-primary")
	s.untilHas("deployments/web-primary", "status.availableReplicas", "3")
	s.run("wait shop")
	s.has("deployments/web", "spec.replicas", "0")
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Succeeded", "auto Succeeded", "auto Succeeded"})
	check.Equal(t, "drift", s.drift("shop"), nil)

	from := s.requestCount()
	s.until("it has ticked a few times", func() (bool, string) { return s.requestCount() > from+30, "" })
	check.Equal(t, "writes at rest", s.requests(from, lab.Request.Writes), nil)
}

// serveAppMetrics serves what web's pods would export, and returns the address. Each scrape
// sees ten more requests, which have failed if failing is set.
func (s *site) serveAppMetrics(failing *atomic.Bool) (address string) {
	const counts = "http_request_duration_seconds_count{%s,status=\"200\"} %d\n" +
		"http_request_duration_seconds_count{%[1]s,status=\"500\"} %[3]d\n"
	const bucketsAndBacklog = "http_request_duration_seconds_bucket{%s,le=\"0.1\"} %d\n" +
		"http_request_duration_seconds_bucket{%[1]s,le=\"+Inf\"} %[2]d\n" +
		"backlog{queue=\"orders\"} 3\n"

	var good, bad atomic.Int64
	pods := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			bad.Add(10)
		} else {
			good.Add(10)
		}
		labels := fmt.Sprintf(`kubernetes_namespace=%q,kubernetes_pod_name="web-abc-def"`, s.ns)
		fmt.Fprintf(w, counts, labels, good.Load(), bad.Load())
		fmt.Fprintf(w, bucketsAndBacklog, labels, good.Load()+bad.Load())
	}))
	s.Cleanup(pods.Close)
	return pods.Listener.Addr().String()
}

func TestACanaryIsRolledBackOnAMetricFromPrometheus(t *testing.T) {
	s := newSite(t)
	var failing atomic.Bool

	server := s.prometheus(s.serveAppMetrics(&failing))
	s.untilServes(server+"/api/v1/query?query=rate(backlog[3s])", "orders")
	s.configure("reckon.yaml", fmt.Sprintf("canary: {metricsServer: %q}", server))

	definition := canary(`iterations: 2, threshold: 2, metrics: [
    {name: request-success-rate, interval: 5s, thresholdRange: {min: 99}},
    {name: request-duration, interval: 5s, threshold: 500},
    {name: backlog, templateRef: {name: backlog}, templateVariables: {queue: orders}, thresholdRange: {max: 3}}]`)
	template := `{apiVersion: flagger.app/v1beta1, kind: MetricTemplate, metadata: {name: backlog},
  spec: {provider: {type: prometheus, address: "` + server + `"},
  query: 'max(backlog{queue="{{ variables.queue }}"})'}}`
	s.startCanary(definition, "shop/template.yaml", template)

	s.awaitGood("shop", s.commitAndRefresh("shop/web.yaml", web("web:2", "1")))
	check.Contains(t, s.run("canaries web"), "request-success-rate is 100", "request-duration is 9", "backlog is 3")

	failing.Store(true)
	s.commitAndRefresh("shop/web.yaml", web("web:3", "1"))
	check.Equal(t, "failed checks", s.awaitCanary("run 2 Failed").FailedChecks, 2)
	check.Contains(t, s.run("canaries web"),
		"rolled back after 2 of 2 failed checks: request-success-rate is", "below 99")
	s.await("shop", "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	s.untilHas("deployments/web", "spec.replicas", "0")
	s.has("deployments/web-primary", image, "web:2")

	noData := strings.Replace(definition, "queue: orders", "queue: none", 1)
	s.commitAndRefresh("shop/canary.yaml", strings.Replace(noData, "min: 99", "min: 0", 1))
	s.run("canaries retry web")
	s.awaitCanary("run 3 Failed weight 0 pending false: rolled back after 2 of 2 failed checks: backlog: no data")

	check.Contains(t, s.exits(2, "canaries abort web").stderr, "nothing to abort")
	s.run("canaries promote web")
	s.awaitCanary("Succeeded")
	s.has("deployments/web-primary", image, "web:3")
}

func (s *site) setPrimaryPodsReady(ready string) {
	pods := s.live("pods")
	for i := 0; ; i++ {
		name := pods.Text(fmt.Sprintf("items.%d.metadata.name", i))
		if name == "" {
			return
		}
		if strings.HasPrefix(name, "web-primary") {
			s.editAs("kubelet", "pods/"+name+"/status", `status: {conditions: [{type: Ready, status: "`+ready+`"}]}`)
		}
	}
}

func TestRule6ARevisionThatComesWhileThePrimaryIsNotReadyIsNotLost(t *testing.T) {
	tests := map[string]struct{ image, setting string }{
		"a template":      {image: "web:3", setting: "1"},
		"a configuration": {image: "web:2", setting: "3"},
	}
	for name, newer := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			webhooks := s.serveWebhooks()
			d := s.startCanary(canary("iterations: 1, " + webhooks.hooks("rollout")))

			webhooks.refusing.Store("/rollout", true)
			s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
			s.awaitCanary("run 1 Failed")

			webhooks.refusing.Delete("/rollout")
			s.setPrimaryPodsReady("False")
			s.untilHas("deployments/web-primary", "status.availableReplicas", "")
			sha := s.commitAndRefresh("shop/web.yaml", web(newer.image, newer.setting))
			s.awaitCanary("run 1 Failed weight 0 pending true")

			d.kill()
			s.start()
			s.run("refresh")
			s.awaitCanary("run 1 Failed weight 0 pending true")
			s.has("deployments/web", "spec.replicas", "0")

			s.setPrimaryPodsReady("True")
			check.Equal(t, "the run's commit", s.awaitCanary("run 2 Succeeded").Revision, sha)
			s.has("deployments/web-primary", image, newer.image)
			s.has("configmaps/settings-primary", "data.value", newer.setting)
		})
	}
}

func TestACanaryFinishesAfterAKillInEachPhase(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	webhooks.refusing.Store("/confirm-rollout", true)
	webhooks.refusing.Store("/confirm-promotion", true)
	definition := canary("iterations: 1, " + webhooks.hooks("confirm-rollout", "confirm-promotion", "rollout"))
	s.commit("shop/web.yaml", web("slow", "1"), "shop/canary.yaml", strings.Replace(definition, "1s", "2s", 1))
	s.app("shop", automated)
	d := s.start()
	killIn := func(phase string) {
		t.Helper()
		s.awaitCanary(" " + phase + " ")
		d.kill()
		s.awaitCanary(" " + phase + " ")
		d = s.start()
	}

	killIn("Initializing")
	s.commitAndRefresh("shop/web.yaml", web("web:1", "1"))
	killIn("Initialized")
	s.commitAndRefresh("shop/web.yaml", web("web:2", "2"))
	killIn("Waiting")
	webhooks.refusing.Delete("/confirm-rollout")
	killIn("Progressing")
	killIn("WaitingPromotion")
	webhooks.refusing.Delete("/confirm-promotion")
	killIn("Promoting")
	killIn("Finalising")
	killIn("Succeeded")
	s.has("deployments/web-primary", image, "web:2")
	s.untilHas("deployments/web", "spec.replicas", "0")

	webhooks.refusing.Store("/rollout", true)
	s.commitAndRefresh("shop/web.yaml", web("web:3", "3"))
	killIn("Failed")
	sha := s.commitAndRefresh("shop/canary.yaml", lab.Gone)
	killIn("Terminating")
	s.awaitHandBack()
	s.awaitGood("shop", sha)
	s.has("deployments/web", image, "web:3")
}

// awaitHandBack waits until the canary has gone, and checks that web serves its own traffic again.
func (s *site) awaitHandBack() {
	s.Helper()
	s.until("the canary has gone", func() (bool, string) {
		return len(rows[model.Canary](s, "canaries")) == 0, s.run("canaries")
	})
	s.has("services/web", "spec.selector.app", "web")
	s.has("deployments/web", "spec.replicas", "2")
	s.absent("deployments/web-primary", "services/web-primary", "services/web-canary", "configmaps/settings-primary")
}

func TestRemovingACanaryHandsBackThePromotedVersion(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	webhooks.refusing.Store("/rollout", true)
	s.startCanary(canary("iterations: 1, " + webhooks.hooks("rollout")))
	s.commitAndRefresh("shop/web.yaml", web("web:2", "2"))
	s.awaitCanary("run 1 Failed")
	// Without selfHeal, git's failed version stays out once the canary has gone.
	s.app("shop", "{automated: {prune: true}}")
	s.commitAndRefresh("shop/canary.yaml", lab.Gone)
	s.awaitHandBack()
	s.has("deployments/web", image, "web:1")
	s.has("deployments/web", "status.availableReplicas", "2")
	s.has("configmaps/settings", "data.value", "1")
}

func TestABadCanaryTouchesNothing(t *testing.T) {
	s := newSite(t)
	s.app("shop", automated)
	s.commit(
		"shop/web.yaml", web("web:1", "1"),
		"shop/odd.yaml", strings.ReplaceAll(deployment("odd", "web:1"), "app: odd", "tier: odd"),
	)

	mistakes := []struct{ definition, want string }{
		{
			definition: canary("iterations: 1", "targetRef: {kind: Deployment, name: none}"),
			want:       "MissingTarget",
		},
		{
			definition: canary("iterations: 1", "targetRef: {kind: Deployment, name: odd}"),
			want:       "UnusableSelector",
		},
		{
			definition: canary("stepWeight: 10", "provider: istio"),
			want:       `the provider "istio" is not supported`,
		},
		{
			definition: canary("stepWeight: 10, iterations: 1", "provider: traefik"),
			want:       "ImpossibleAnalysis",
		},
		{
			definition: canary("iterations: 1, metrics: [{name: m, templateRef: {name: missing}}]"),
			want:       "no application renders the MetricTemplate",
		},
	}
	for _, tt := range mistakes {
		s.commit("shop/canary.yaml", tt.definition)
		check.Contains(t, s.run("daemon --once"), "Degraded", tt.want)
		s.has("deployments/web", "spec.replicas", "2")
		s.absent("deployments/web-primary", "services/web-canary")
	}
}

func TestADaemonSetAndAnAutoscaledTarget(t *testing.T) {
	s := newSite(t)
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 4}}` + "\n"
	const autoscalerRef = "autoscalerRef: " +
		"{kind: HorizontalPodAutoscaler, name: web, primaryScalerReplicas: {maxReplicas: 9}}"
	scaled := func(image string) string {
		return documents(deployment("web", image), autoscaler, canary("", "skipAnalysis: true", autoscalerRef))
	}
	everywhere := func(image string) string {
		definition := canary("iterations: 1", "targetRef: {kind: DaemonSet, name: agent}")
		definition = strings.Replace(definition, "{name: web}", "{name: agent}", 1)
		return documents(workload("DaemonSet", "agent", image), definition)
	}

	s.commit("shop/web.yaml", scaled("web:1"), "shop/agent.yaml", everywhere("agent:1"))
	s.app("shop", automated)
	s.run("daemon --once")
	s.has("horizontalpodautoscalers/web-primary", "spec.maxReplicas", "9")
	s.has("horizontalpodautoscalers/web-primary", "spec.scaleTargetRef.name", "web-primary")
	nodeSelector := s.live("daemonsets/agent").Text("spec.template.spec.nodeSelector")
	check.Contains(t, nodeSelector, "flagger.app/scale-to-zero:true")

	s.start()
	s.edit("deployments/web-primary", "spec: {replicas: 3}")
	sha := s.commitAndRefresh("shop/web.yaml", scaled("web:2"), "shop/agent.yaml", everywhere("agent:2"))
	s.awaitGood("shop", sha)
	s.has("deployments/web-primary", image, "web:2")
	s.has("deployments/web-primary", "spec.replicas", "3")
	s.has("daemonsets/agent-primary", image, "agent:2")
	s.has("daemonsets/agent-primary", "spec.template.spec.nodeSelector", "")

	s.run("app remove shop --cascade")
	s.until("all has gone", func() (bool, string) {
		return s.live("services").Text("items.0") == "", s.run("canaries")
	})
	s.absent("deployments/web-primary", "horizontalpodautoscalers/web-primary", "daemonsets/agent-primary")
}

func TestAMistakeInOrARenameOfACanaryWakesNoFailedVersion(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	webhooks.refusing.Store("/rollout", true)
	analysis := "iterations: 1, " + webhooks.hooks("rollout")
	s.startCanary(canary(analysis))
	s.commitAndRefresh("shop/web.yaml", web("web:bad", "1"))
	s.awaitCanary("run 1 Failed")
	s.untilHas("deployments/web", "spec.replicas", "0")

	s.commitAndRefresh("shop/canary.yaml", canary(analysis, "targetRef: {kind: Deployment, name: wbe}"))
	s.awaitCanary("InvalidSpecError")
	s.run("sync shop")
	s.has("deployments/web", "spec.replicas", "0")
	s.has("services/web", "spec.selector.app", "web-primary")

	s.commitAndRefresh("shop/canary.yaml", strings.Replace(canary(analysis), "{name: web}", "{name: site}", 1))
	s.until("the successor has analysed it", func() (bool, string) {
		all := rows[model.Canary](s, "canaries")
		return len(all) == 1 && all[0].Name == "site" && all[0].Phase == model.RolledBack, fmt.Sprint(all)
	})
	s.has("deployments/web-primary", image, "web:1")
	s.has("services/web", "spec.selector.app", "web-primary")
}

func TestTwoCanariesShareNeitherCopiesNorPods(t *testing.T) {
	s := newSite(t)
	part := func(name string) string {
		workload, _, _ := strings.Cut(web("web:1", "1"), "---")
		rename := strings.NewReplacer("name: web", "name: "+name, "app: web", "app: shop, part: "+name)
		definition := strings.ReplaceAll(canary("iterations: 1"), "name: web", "name: "+name)
		return documents(rename.Replace(workload), definition)
	}

	s.commit("shop/api.yaml", part("api"), "shop/settings.yaml", configMap("settings", "1"))
	s.app("shop", automated)
	s.start()
	s.run("wait shop")

	s.awaitGood("shop", s.commitAndRefresh("shop/ui.yaml", part("ui")))
	s.has("services/ui", "spec.selector", "map[app:shop-primary part:ui]")
	s.has("deployments/ui-primary", "spec.template.spec.containers.0.envFrom.0.configMapRef.name",
		"settings-for-ui-primary")

	s.commitAndRefresh("shop/db.yaml", documents(part("db"), deployment("db-primary", "postgres:1")))
	s.awaitCondition("shop", model.InvalidSpecError, "db-primary")
	s.has("deployments/db-primary", image, "postgres:1")
}
