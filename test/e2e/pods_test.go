package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestWithRealPods(t *testing.T) {
	node := startRealNode(t)
	tests := map[string]func(*podSite){
		"a sync waits for its hook":          testASyncWaitsForItsHook,
		"a failed hook stops the sync":       testAFailedHookStopsTheSync,
		"a canary is judged by its answers":  testACanaryIsJudgedByItsAnswers,
		"each cause is found and remembered": testEachCauseIsFoundAndRemembered,
		"a failed hook's log is kept":        testAFailedHooksLogIsKeptWithoutItsSecrets,
		"a bad release rolls itself back":    testABadReleaseRollsItselfBackAcrossARestart,
		"a StatefulSet is rolled back":       testARollbackReplacesTheStuckPodOfAStatefulSet,
		"a quiet restart is noticed":         testAReleaseThatRestartsUnseenIsRolledBack,
		"an image on the node is enough":     testAnImageThatTheNodeHasIsNotWaitedFor,
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newPodSite(t, node)) })
	}
}

func testASyncWaitsForItsHook(s *podSite) {
	// The hook runs until the test tells it to end, through its ConfigMap.
	migrate := s.loadImage("migrate:1", "until grep -q open /gate/value; do sleep 0.1; done; echo migrated", nil)
	smoke := s.loadImage("smoke:1", "true", nil)
	gated := strings.NewReplacer(
		"containers:", "volumes: [{name: gate, configMap: {name: gate}}], containers:",
		"name: main,", "name: main, volumeMounts: [{name: gate, mountPath: /gate}],",
	)
	s.create("configmaps", configMap("gate", "closed"))
	sha := s.commit("shop/all.yaml", documents(
		gated.Replace(job("migrate", migrate, argo+"hook: PreSync")),
		job("smoke", smoke, argo+"hook: PostSync", argo+"hook-delete-policy: HookSucceeded"),
		configMap("a", "1"),
	))
	s.app("shop", automated)
	s.start()

	pod := s.awaitPod("migrate", "status.phase", "Running")
	s.awaitWaiting("shop", "PreSync hook")
	s.absent("configmaps/a")

	s.edit("configmaps/gate", "data: {value: open}")
	s.until("the sync has succeeded", func() (bool, string) {
		outcomes := s.syncOutcomes("shop")
		return slices.Equal(outcomes, []string{"auto Succeeded"}), fmt.Sprint(outcomes)
	})
	s.awaitGood("shop", sha)
	check.Equal(s, "the sync", steps(s.syncs("shop")[0]), []string{
		"hook Job/migrate done",
		"create ConfigMap/a done",
		"hook Job/smoke done",
	})

	// The hook with a delete policy goes with its pod, and the other one keeps its log.
	s.untilHas("pods", "items.1", "")
	s.absent("jobs/smoke")
	check.Equal(s, "the hook's log", s.podLog(pod), "migrated\n")
}

func testAFailedHookStopsTheSync(s *podSite) {
	failing := s.loadImage("migrate:1", "echo no such table; exit 3", nil)
	hook := func(image, policy string) string {
		return job("migrate", image, argo+"hook: PreSync", argo+"hook-delete-policy: "+policy)
	}
	s.commit("shop/hook.yaml", hook(failing, "HookSucceeded"), "shop/a.yaml", configMap("a", "1"))
	s.app("shop", observeOnly)
	s.exits(1, "sync shop")
	check.Equal(s, "the sync", steps(s.syncs("shop")[0]), []string{
		"hook Job/migrate failed",
		"create ConfigMap/a skipped",
	})
	pod := s.awaitPod("migrate", "status.containerStatuses.0.state.terminated.exitCode", "3")
	check.Equal(s, "the hook's log", s.podLog(pod), "no such table\n")

	// The next sync replaces the failed Job, and this policy then removes the new one with its pod.
	s.commit("shop/hook.yaml", hook(failing, "HookFailed"))
	s.exits(1, "sync shop")
	s.untilHas("pods", "items", "[]")
	s.absent("jobs/migrate", "configmaps/a")

	s.commit("shop/hook.yaml", hook(s.loadImage("migrate:2", "true", nil), "HookFailed"))
	s.run("sync shop")
	s.present("jobs/migrate", "configmaps/a")
}

// orderScript is a CGI script that answers with a status and a version, and counts its answers.
const orderScript = `#!/bin/sh
echo %[1]d >>/tmp/statuses
printf 'Status: %[1]d\r\n\r\nversion %[2]s'
`

// metricsScript is a CGI script that exports those counts, as the built-in query for the success rate expects them.
const metricsScript = `#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
for status in 200 500; do
	labels='kubernetes_namespace="%s",kubernetes_pod_name="'$(hostname)'",status="'$status'"'
	echo "http_request_duration_seconds_count{$labels} $(grep -c $status /tmp/statuses)"
done
`

// webVersion loads a version of web, which is always ready but answers orders with a status, and returns its manifest.
func (s *podSite) webVersion(version string, status int) string {
	s.Helper()
	// As a container's first process httpd ignores SIGTERM, so it serves until it has left the Service's endpoints.
	name := s.loadImage("web:"+version, "touch /tmp/statuses; exec httpd -f -h /www", lab.Files{
		"www/ready":           "",
		"www/cgi-bin/order":   fmt.Sprintf(orderScript, status, version),
		"www/cgi-bin/metrics": fmt.Sprintf(metricsScript, s.ns),
	})
	const probe = "readinessProbe: {httpGet: {path: /ready, port: 80}, periodSeconds: 1, timeoutSeconds: 10}"
	return podDeployment("web", name, probe)
}

// scrapeCanary starts a Prometheus that scrapes the pod behind the Service web-canary, and returns its URL.
func (s *podSite) scrapeCanary() string {
	s.Helper()
	relay := s.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		metrics, err := s.askService("web-canary:80", "/cgi-bin/metrics")
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, metrics)
	}))
	return s.prometheus(relay.Listener.Addr().String())
}

func testACanaryIsJudgedByItsAnswers(s *podSite) {
	const order = "/cgi-bin/order"
	// A new pod has no metrics until it has been scraped twice, so the threshold leaves room for a slow machine.
	definition := canary(`iterations: 3, threshold: 8,
    metrics: [{name: request-success-rate, interval: 3s, thresholdRange: {min: 99}}],
    webhooks: [{name: acceptance, type: pre-rollout, url: "http://web-canary/cgi-bin/metrics"}]`)
	s.configure("reckon.yaml", fmt.Sprintf("canary: {metricsServer: %q}", s.scrapeCanary()))
	sha := s.commit("shop/web.yaml", s.webVersion("1", http.StatusOK), "shop/canary.yaml", definition)
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)
	s.awaitAnswer("web:80", order, "version 1")
	customers := s.sendTraffic("web:80", order)
	s.sendTraffic("web-canary:80", order)

	s.awaitGood("shop", s.commitAndRefresh("shop/web.yaml", s.webVersion("2", http.StatusOK)))
	check.Contains(s, s.run("canaries web"), "acceptance said yes", "request-success-rate is 100", "promoted")
	s.awaitAnswer("web:80", order, "version 2")

	s.commitAndRefresh("shop/web.yaml", s.webVersion("3", http.StatusInternalServerError))
	s.awaitCanary("run 2 Failed")
	check.Contains(s, s.run("canaries web"), "request-success-rate is 0, below 99")
	s.await("shop", "is Degraded", func(st model.Status) bool { return st.Health == model.Degraded })
	s.untilHas("deployments/web", "status.replicas", "")

	check.Equal(s, "what customers got", customers.seen(), []string{"version 1", "version 2"})
}
