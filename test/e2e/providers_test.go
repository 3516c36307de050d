package e2e

import (
	"fmt"
	"net"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestTheProviderTraefik(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	routed := canary("stepWeight: 30, maxWeight: 30, "+webhooks.hooks("confirm-promotion"), "provider: traefik")
	s.commit("shop/web.yaml", web("web:1", "1"), "shop/canary.yaml", routed)
	s.app("shop", automated)
	check.Contains(t, s.run("daemon --once"), "MissingRoutingKind")
	s.absent("deployments/web-primary")

	toTraefik := strings.NewReplacer(
		"valves", "traefikservices",
		"Valve", "TraefikService",
		"name: v1,", "name: v1alpha1,",
	)
	s.create(definitionsPath, toTraefik.Replace(definition("traefik.io")))
	s.start()
	services := func(entries string) string { return "[" + strings.ReplaceAll(entries, "NS", s.ns) + "]" }
	allToPrimary := services("map[name:web-primary namespace:NS port:80 weight:100]")
	s.untilHas("traefikservices/web", "spec.weighted.services", allToPrimary)

	webhooks.refusing.Store("/confirm-promotion", true)
	s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
	s.awaitCanary("WaitingPromotion weight 30")
	split := services("map[name:web-primary namespace:NS port:80 weight:70] " +
		"map[name:web-canary namespace:NS port:80 weight:30]")
	s.has("traefikservices/web", "spec.weighted.services", split)
	s.delete("traefikservices/web")
	s.untilHas("traefikservices/web", "spec.weighted.services", split)

	unreadable := strings.Replace(web("web:3", "1"), "{name: settings}}]", "{name: absent}}]", 1)
	s.commitAndRefresh("shop/web.yaml", unreadable)
	s.untilHas("traefikservices/web", "spec.weighted.services", allToPrimary)
	s.awaitCanary("MissingTarget")
	s.run("canaries abort web")

	s.commitAndRefresh("shop/web.yaml", web("web:4", "1"))
	s.awaitCanary("WaitingPromotion weight 30")
	s.run("canaries abort web")
	s.has("traefikservices/web", "spec.weighted.services", allToPrimary)

	s.awaitGood("shop", s.commitAndRefresh("shop/canary.yaml", lab.Gone))
	s.has("traefikservices/web", "spec.weighted.services", services("map[name:web namespace:NS port:80 weight:100]"))
}

func TestTheProviderGatewayAPI(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	const module = "sigs.k8s.io/gateway-api@v1.6.3"
	const file = "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml"
	s.create(definitionsPath, string(check.Must(lab.ModuleFile(t.Context(), module, file))(t)))

	const service = `service: {port: 80, hosts: [shop.example], gatewayRefs: [{name: edge}], timeout: 5s,
    match: [{uri: {prefix: /till}}], rewrite: {uri: /, type: ReplacePrefixMatch},
    headers: {request: {add: {x-site: harbour}}}, corsPolicy: {allowOrigin: ["https://shop.example"], maxAge: 1h}}`
	routed := func(analysis string) string {
		return canary(analysis+", "+webhooks.hooks("confirm-promotion"), "provider: gatewayapi:v1", service)
	}

	webhooks.refusing.Store("/confirm-promotion", true)
	s.startCanary(routed("stepWeights: [10, 25]"))
	fields := map[string]string{
		"parentRefs.0.name":                                    "edge",
		"hostnames.0":                                          "shop.example",
		"rules.0.matches.0.path.value":                         "/till",
		"rules.0.timeouts.request":                             "5s",
		"rules.0.backendRefs.0.weight":                         "100",
		"rules.0.filters.0.requestHeaderModifier.add.0.name":   "x-site",
		"rules.0.filters.1.urlRewrite.path.replacePrefixMatch": "/",
		"rules.0.filters.2.cors.maxAge":                        "3600",
	}
	for field, want := range fields {
		s.has("httproutes/web", "spec."+field, want)
	}

	s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
	s.awaitCanary("WaitingPromotion weight 25")
	s.has("httproutes/web", "spec.rules.0.backendRefs.1", "map[group: kind:Service name:web-canary port:80 weight:25]")

	s.commitAndRefresh(
		"shop/web.yaml", web("web:3", "1"),
		"shop/canary.yaml", routed("iterations: 1, match: [{headers: {x-staff: {exact: 'yes'}}}]"),
	)
	s.awaitCanary("run 2 WaitingPromotion")
	s.has("httproutes/web", "spec.rules.0.matches.0.headers", "[map[name:x-staff type:Exact value:yes]]")
	s.has("httproutes/web", "spec.rules.0.backendRefs.1.weight", "100")
	s.has("httproutes/web", "spec.rules.1.backendRefs.0.name", "web-primary")

	s.edit("httproutes/web/status", `status: {parents: [{parentRef: {name: edge}, controllerName: lab.example/edge,
  conditions: [{type: Accepted, status: "False", reason: NotAllowed, message: "",
  lastTransitionTime: "2026-01-01T00:00:00Z"}]}]}`)
	s.awaitCanary("the Gateway edge has not accepted it")
}

func TestTheProviderNginx(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	routed := func(analysis string) string {
		return canary(analysis+", "+webhooks.hooks("confirm-promotion"), "provider: nginx",
			"ingressRef: {kind: Ingress, name: door}")
	}
	annotations := func() string { return s.live("ingresses/door-canary").Text("metadata.annotations") }

	webhooks.refusing.Store("/confirm-promotion", true)
	const ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: door},
  spec: {rules: [{host: shop.example,
  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`
	s.startCanary(routed("stepWeight: 40, maxWeight: 40"), "shop/ingress.yaml", ingress)
	s.has("ingresses/door-canary", "spec.rules.0.http.paths.0.backend.service.name", "web-canary")

	s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
	s.awaitCanary("WaitingPromotion weight 40")
	check.Contains(t, annotations(), "canary:true", "canary-weight:40")
	check.Lacks(t, annotations(), "reckon/app")

	byHeader := routed("iterations: 1, match: [{headers: {x-staff: {regex: y.*}}}, " +
		"{headers: {cookie: {exact: staff}}}]")
	sha := s.commitAndRefresh("shop/web.yaml", web("web:3", "1"), "shop/canary.yaml", byHeader)
	s.awaitCanary("run 2 WaitingPromotion")
	check.Contains(t, annotations(), "canary-by-header:x-staff", "canary-by-header-pattern:y.*",
		"canary-by-cookie:staff", "canary-weight:0")

	webhooks.refusing.Delete("/confirm-promotion")
	s.awaitGood("shop", sha)
	check.Lacks(t, annotations(), "canary-by")
}

// createTesterService creates the Service tester, which leads to port 80 of an address.
func (s *site) createTesterService(address string) {
	s.Helper()
	s.create("services", "{metadata: {name: tester}, spec: {clusterIP: "+address+", ports: [{port: 80}]}}")

	// The API server's proxy requires a pod behind an endpoint.
	s.create("pods", "{metadata: {name: tester}, spec: {containers: [{name: main, image: tester}]}}")
	s.edit("pods/tester/status", "status: {podIP: "+address+", podIPs: [{ip: "+address+"}]}")
	pod := "targetRef: {kind: Pod, name: tester, namespace: " + s.ns + "}"

	endpoints := "{metadata: {name: tester}, " +
		"subsets: [{addresses: [{ip: " + address + ", " + pod + "}], ports: [{port: 80}]}]}"
	s.create("endpoints", endpoints)
	slice := "{metadata: {name: tester, labels: {kubernetes.io/service-name: tester}}, addressType: IPv4, " +
		"endpoints: [{addresses: [" + address + "], conditions: {ready: true}, " + pod + "}], " +
		"ports: [{name: '', port: 80}]}"
	s.create("/apis/discovery.k8s.io/v1/namespaces/"+s.ns+"/endpointslices", slice)
}

// An endpoint may not be a loopback address, so this test has a control plane in a network of its own.
func TestRule10AWebhookIsAServiceOrAnAllowedHost(t *testing.T) {
	t.Parallel()
	const address = "10.43.255.1"
	netns := check.Must(lab.NewNetNamespace())(t)
	t.Cleanup(netns.Close)
	check.OK(t, netns.AddAddress(address))
	cluster := check.Must(netns.StartCluster(t.Context(), filepath.Join(scratch, "island"), true))(t)
	t.Cleanup(cluster.Stop)

	s := siteOn(t, cluster)
	webhooks := &webhookServer{}
	server := httptest.NewUnstartedServer(webhooks)
	s.ok(netns.Do(func() (err error) {
		_ = server.Listener.Close()
		server.Listener, err = (&net.ListenConfig{}).Listen(t.Context(), "tcp", address+":80")
		return err
	}))
	server.Start()
	defer server.Close()
	s.createTesterService(address)

	hooked := func(url string) string { return canary("iterations: 1, webhooks: [{name: load, url: '" + url + "'}]") }
	s.commit("shop/web.yaml", web("web:1", "1"), "shop/canary.yaml", hooked("http://tester."+s.ns+"/../../load"))
	s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop}", s.repo.Dir), "syncPolicy: "+automated)
	s.start()
	s.awaitCanary("Initialized")
	s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
	s.awaitCanary("run 1 Succeeded")
	check.Contains(t, strings.Join(s.requests(0, nil), "\n"), "/services/http:tester:80/proxy/load")

	s.commitAndRefresh(
		"shop/web.yaml", web("web:3", "1"),
		"shop/canary.yaml", hooked("http://user:hunter22@tester/direct"),
	)
	s.awaitCanary("run 2 Succeeded")
	s.commitAndRefresh("shop/web.yaml", web("web:4", "1"), "shop/canary.yaml", hooked("http://"+address+"/forbidden"))
	s.awaitCanary("add the host to allowHosts")

	for path, want := range map[string]bool{"/load": true, "/direct": true, "/forbidden": false} {
		_, called := webhooks.calls.Load(path)
		check.Equal(t, "called at "+path, called, want)
	}
}
