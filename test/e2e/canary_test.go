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
	return documents(strings.Replace(deployment("web", image), "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)+"  replicas: 2\n", configMap("settings", setting),
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}\n")
}

func canary(analysis string, more ...string) string {
	return fmt.Sprintf("apiVersion: flagger.app/v1beta1\nkind: Canary\nmetadata: {name: web}\nspec:\n  analysis: {interval: 1s, %s}\n  %s\n", analysis, strings.Join(slices.Concat(more,
		slices.DeleteFunc([]string{"targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}", "service: {port: 80}"}, func(line string) bool {
			return strings.Contains(strings.Join(more, ""), strings.Fields(line)[0])
		})), "\n  "))
}

func (s *site) awaitCanary(want string) (c model.Canary) {
	s.Helper()
	s.until("the canary is "+want, func() (bool, string) {
		all := rows[model.Canary](s, "canaries")
		if len(all) == 0 {
			return false, "none"
		}
		c = all[0]
		shown := fmt.Sprintf("run %d %s weight %d pending %t: %s %v", c.Run, c.Phase, c.Weight, c.Pending, c.Message, c.Conditions)
		return strings.Contains(shown, want), shown
	})
	return c
}

// webhookServer is a server for webhooks. A path says yes unless it has been shut.
type webhookServer struct {
	*httptest.Server
	refusing, calls sync.Map
}

func (s *site) serveWebhooks() *webhookServer {
	g := &webhookServer{}
	g.Server = httptest.NewServer(g)
	s.Cleanup(g.Close)
	s.configure("reckon.yaml", "allowHosts: [127.0.0.1]")
	return g
}

func (g *webhookServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	g.calls.Store(r.URL.Path, string(body))
	if _, refusing := g.refusing.Load(r.URL.Path); refusing {
		w.WriteHeader(http.StatusForbidden)
	}
}

func (g *webhookServer) hooks(types ...string) string {
	var hooks []string
	for _, kind := range types {
		hooks = append(hooks, fmt.Sprintf("{name: %s, type: %[1]s, url: '%s/%[1]s', metadata: {site: harbour}}", kind, g.URL))
	}
	return "webhooks: [" + strings.Join(hooks, ", ") + "]"
}

func (s *site) commitAndRefresh(files ...string) string {
	s.Helper()
	sha := s.commit(files...)
	s.run("refresh")
	return sha
}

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
	g := s.serveWebhooks()
	g.refusing.Store("/rollback", true)
	g.refusing.Store("/confirm-promotion", true)
	s.startCanary(canary("iterations: 1, " + g.hooks("confirm-rollout", "pre-rollout", "rollout", "confirm-promotion", "rollback", "post-rollout", "event")))
	s.has("services/web", "spec.selector.app", "web-primary")
	s.has("services/web-canary", "spec.selector.app", "web")
	s.has("deployments/web-primary", "spec.template.spec.containers.0.envFrom.0.configMapRef.name", "settings-primary")
	check.Lacks(t, strings.Join(s.requests(0, nil), " "), "flagger.app")

	sha := s.commitAndRefresh("shop/web.yaml", web("web:2", "2"))
	s.awaitCanary("WaitingPromotion")
	s.has("configmaps/settings-primary", "data.value", "1")
	check.Equal(t, "the application", fmt.Sprint(s.status("shop").Sync, s.status("shop").Health), "SyncedProgressing")
	g.refusing.Delete("/confirm-promotion")
	s.awaitGood("shop", sha)
	s.has("deployments/web-primary", image, "web:2")
	s.has("configmaps/settings-primary", "data.value", "2")
	s.untilHas("deployments/web", "spec.replicas", "0")
	told, _ := g.calls.Load("/post-rollout")
	check.Contains(t, fmt.Sprint(told), `"phase":"Succeeded"`, `"site":"harbour"`, `"name":"web"`)
	told, _ = g.calls.Load("/event")
	check.Contains(t, fmt.Sprint(told), "eventMessage")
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

func TestACanaryIsRolledBackOnAMetricFromPrometheus(t *testing.T) {
	s := newSite(t)
	var failing atomic.Bool
	var good, bad atomic.Int64
	pods := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		map[bool]*atomic.Int64{true: &bad, false: &good}[failing.Load()].Add(10)
		labels := fmt.Sprintf(`kubernetes_namespace=%q,kubernetes_pod_name="web-abc-def"`, s.ns)
		fmt.Fprintf(w, "http_request_duration_seconds_count{%s,status=\"200\"} %d\nhttp_request_duration_seconds_count{%[1]s,status=\"500\"} %[3]d\n", labels, good.Load(), bad.Load())
		fmt.Fprintf(w, "http_request_duration_seconds_bucket{%s,le=\"0.1\"} %d\nhttp_request_duration_seconds_bucket{%[1]s,le=\"+Inf\"} %[2]d\nbacklog{queue=\"orders\"} 3\n", labels, good.Load()+bad.Load())
	}))
	defer pods.Close()
	server := s.prometheus(pods.Listener.Addr().String())
	s.untilServes(server+"/api/v1/query?query=rate(backlog[3s])", "orders")
	s.configure("reckon.yaml", fmt.Sprintf("canary: {metricsServer: %q}", server))
	definition := canary(`iterations: 2, threshold: 2, metrics: [{name: request-success-rate, interval: 5s, thresholdRange: {min: 99}},
    {name: request-duration, interval: 5s, threshold: 500}, {name: backlog, templateRef: {name: backlog}, templateVariables: {queue: orders}, thresholdRange: {max: 3}}]`)
	s.startCanary(definition, "shop/template.yaml", `{apiVersion: flagger.app/v1beta1, kind: MetricTemplate, metadata: {name: backlog},
  spec: {provider: {type: prometheus, address: "`+server+`"}, query: 'max(backlog{queue="{{ variables.queue }}"})'}}`)
	s.awaitGood("shop", s.commitAndRefresh("shop/web.yaml", web("web:2", "1")))
	check.Contains(t, s.run("canaries web"), "request-success-rate is 100", "request-duration is 9", "backlog is 3")

	failing.Store(true)
	s.commitAndRefresh("shop/web.yaml", web("web:3", "1"))
	check.Equal(t, "failed checks", s.awaitCanary("run 2 Failed").FailedChecks, 2)
	check.Contains(t, s.run("canaries web"), "rolled back after 2 of 2 failed checks: request-success-rate is", "below 99")
	s.await("shop", "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	s.untilHas("deployments/web", "spec.replicas", "0")
	s.has("deployments/web-primary", image, "web:2")

	s.commitAndRefresh("shop/canary.yaml", strings.Replace(strings.Replace(definition, "queue: orders", "queue: none", 1), "min: 99", "min: 0", 1))
	s.run("canaries retry web")
	s.awaitCanary("run 3 Failed weight 0 pending false: rolled back after 2 of 2 failed checks: backlog: no data")
	check.Contains(t, s.exits(2, "canaries abort web").stderr, "nothing to abort")
	s.run("canaries promote web")
	s.awaitCanary("Succeeded")
	s.has("deployments/web-primary", image, "web:3")
}

func (s *site) setPrimaryPodsReady(ready string) {
	for i, pods := 0, s.live("pods"); ; i++ {
		if name := pods.Text(fmt.Sprintf("items.%d.metadata.name", i)); name == "" {
			return
		} else if strings.HasPrefix(name, "web-primary") {
			s.ok(s.cluster.Patch(s.Context(), s.at("pods/"+name+"/status"), "kubelet", `status: {conditions: [{type: Ready, status: "`+ready+`"}]}`))
		}
	}
}

func TestRule6ARevisionThatComesWhileThePrimaryIsNotReadyIsNotLost(t *testing.T) {
	for name, newer := range map[string][2]string{"a template": {"web:3", "1"}, "a configuration": {"web:2", "3"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			g := s.serveWebhooks()
			d := s.startCanary(canary("iterations: 1, " + g.hooks("rollout")))
			g.refusing.Store("/rollout", true)
			s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
			s.awaitCanary("run 1 Failed")
			g.refusing.Delete("/rollout")
			s.setPrimaryPodsReady("False")
			s.untilHas("deployments/web-primary", "status.availableReplicas", "")
			sha := s.commitAndRefresh("shop/web.yaml", web(newer[0], newer[1]))
			s.awaitCanary("run 1 Failed weight 0 pending true")
			d.kill()
			s.start()
			s.run("refresh")
			s.awaitCanary("run 1 Failed weight 0 pending true")
			s.has("deployments/web", "spec.replicas", "0")
			s.setPrimaryPodsReady("True")
			check.Equal(t, "the run's commit", s.awaitCanary("run 2 Succeeded").Revision, sha)
			s.has("deployments/web-primary", image, newer[0])
			s.has("configmaps/settings-primary", "data.value", newer[1])
		})
	}
}

func TestACanaryFinishesAfterAKillInEachPhase(t *testing.T) {
	s := newSite(t)
	g := s.serveWebhooks()
	g.refusing.Store("/confirm-rollout", true)
	g.refusing.Store("/confirm-promotion", true)
	s.commit("shop/web.yaml", web("slow", "1"), "shop/canary.yaml", strings.Replace(canary("iterations: 1, "+g.hooks("confirm-rollout", "confirm-promotion", "rollout")), "1s", "2s", 1))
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
	g.refusing.Delete("/confirm-rollout")
	killIn("Progressing")
	killIn("WaitingPromotion")
	g.refusing.Delete("/confirm-promotion")
	killIn("Promoting")
	killIn("Finalising")
	killIn("Succeeded")
	s.has("deployments/web-primary", image, "web:2")
	s.untilHas("deployments/web", "spec.replicas", "0")

	g.refusing.Store("/rollout", true)
	s.commitAndRefresh("shop/web.yaml", web("web:3", "3"))
	killIn("Failed")
	sha := s.commitAndRefresh("shop/canary.yaml", lab.Gone)
	killIn("Terminating")
	s.awaitHandBack()
	s.awaitGood("shop", sha)
	s.has("deployments/web", image, "web:3")
}

func (s *site) awaitHandBack() {
	s.Helper()
	s.until("the canary has gone", func() (bool, string) { return len(rows[model.Canary](s, "canaries")) == 0, s.run("canaries") })
	s.has("services/web", "spec.selector.app", "web")
	s.has("deployments/web", "spec.replicas", "2")
	s.absent("deployments/web-primary", "services/web-primary", "services/web-canary", "configmaps/settings-primary")
}

func TestRemovingACanaryHandsBackThePromotedVersion(t *testing.T) {
	s := newSite(t)
	g := s.serveWebhooks()
	g.refusing.Store("/rollout", true)
	s.startCanary(canary("iterations: 1, " + g.hooks("rollout")))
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
	s.commit("shop/web.yaml", web("web:1", "1"), "shop/odd.yaml", strings.ReplaceAll(deployment("odd", "web:1"), "app: odd", "tier: odd"))
	for definition, want := range map[string]string{
		canary("iterations: 1", "targetRef: {kind: Deployment, name: none}"):        "MissingTarget",
		canary("iterations: 1", "targetRef: {kind: Deployment, name: odd}"):         "UnusableSelector",
		canary("stepWeight: 10", "provider: istio"):                                 `the provider "istio" is not supported`,
		canary("stepWeight: 10, iterations: 1", "provider: traefik"):                "ImpossibleAnalysis",
		canary("iterations: 1, metrics: [{name: m, templateRef: {name: missing}}]"): "no application renders the MetricTemplate",
	} {
		s.commit("shop/canary.yaml", definition)
		check.Contains(t, s.run("daemon --once"), "Degraded", want)
		s.has("deployments/web", "spec.replicas", "2")
		s.absent("deployments/web-primary", "services/web-canary")
	}
}

func TestADaemonSetAndAnAutoscaledTarget(t *testing.T) {
	s := newSite(t)
	scaled := func(image string) string {
		return documents(deployment("web", image), `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 4}}`+"\n",
			canary("", "skipAnalysis: true", "autoscalerRef: {kind: HorizontalPodAutoscaler, name: web, primaryScalerReplicas: {maxReplicas: 9}}"))
	}
	everywhere := func(image string) string {
		return documents(workload("DaemonSet", "agent", image), strings.Replace(canary("iterations: 1", "targetRef: {kind: DaemonSet, name: agent}"), "{name: web}", "{name: agent}", 1))
	}
	s.commit("shop/web.yaml", scaled("web:1"), "shop/agent.yaml", everywhere("agent:1"))
	s.app("shop", automated)
	s.run("daemon --once")
	s.has("horizontalpodautoscalers/web-primary", "spec.maxReplicas", "9")
	s.has("horizontalpodautoscalers/web-primary", "spec.scaleTargetRef.name", "web-primary")
	check.Contains(t, s.live("daemonsets/agent").Text("spec.template.spec.nodeSelector"), "flagger.app/scale-to-zero:true")

	s.start()
	s.edit("deployments/web-primary", "spec: {replicas: 3}")
	s.awaitGood("shop", s.commitAndRefresh("shop/web.yaml", scaled("web:2"), "shop/agent.yaml", everywhere("agent:2")))
	s.has("deployments/web-primary", image, "web:2")
	s.has("deployments/web-primary", "spec.replicas", "3")
	s.has("daemonsets/agent-primary", image, "agent:2")
	s.has("daemonsets/agent-primary", "spec.template.spec.nodeSelector", "")
	s.run("app remove shop --cascade")
	s.until("all has gone", func() (bool, string) { return s.live("services").Text("items.0") == "", s.run("canaries") })
	s.absent("deployments/web-primary", "horizontalpodautoscalers/web-primary", "daemonsets/agent-primary")
}

func TestAMistakeInOrARenameOfACanaryWakesNoFailedVersion(t *testing.T) {
	s := newSite(t)
	g := s.serveWebhooks()
	g.refusing.Store("/rollout", true)
	analysis := "iterations: 1, " + g.hooks("rollout")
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
		return documents(strings.NewReplacer("name: web", "name: "+name, "app: web", "app: shop, part: "+name).Replace(workload),
			strings.ReplaceAll(canary("iterations: 1"), "name: web", "name: "+name))
	}
	s.commit("shop/api.yaml", part("api"), "shop/settings.yaml", configMap("settings", "1"))
	s.app("shop", automated)
	s.start()
	s.run("wait shop")
	s.awaitGood("shop", s.commitAndRefresh("shop/ui.yaml", part("ui")))
	s.has("services/ui", "spec.selector", "map[app:shop-primary part:ui]")
	s.has("deployments/ui-primary", "spec.template.spec.containers.0.envFrom.0.configMapRef.name", "settings-for-ui-primary")

	s.commitAndRefresh("shop/db.yaml", documents(part("db"), deployment("db-primary", "postgres:1")))
	s.awaitCondition("shop", model.InvalidSpecError, "db-primary")
	s.has("deployments/db-primary", image, "postgres:1")
}
