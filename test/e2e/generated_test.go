package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// passwordChart is a chart in the folder shop. It has the Secret "key" with a random
// password, and the ConfigMap "monitor" only if the cluster has the given API.
func passwordChart(api string) []string {
	monitor := fmt.Sprintf("{{ if .Capabilities.APIVersions.Has %q }}\n%s{{ end }}\n", api, configMap("monitor", "1"))
	return []string{
		"shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}",
		"shop/templates/key.yaml", secret("key", "{{ randAlphaNum 16 }}"),
		"shop/templates/monitor.yaml", monitor,
		"shop/templates/steady.yaml", configMaps("steady", 2),
	}
}

func (s *site) password() string {
	s.Helper()
	s.present("secrets/key")
	return s.live("secrets/key").Text("data.password")
}

// syncPasswordChart syncs passwordChart until it has seen the API, and leaves no daemon running.
func (s *site) syncPasswordChart(api string) (revision string) {
	s.Helper()
	revision = s.commit(passwordChart(api)...)
	s.app("shop", automated)
	s.configure("reckon.yaml", polling)
	d := s.start()
	s.untilHas("configmaps/monitor", "data.value", "1")
	s.awaitGood("shop", revision)
	d.stop()
	return revision
}

// awaitReconciles waits until n more comparisons at the level latest have completed.
func (s *site) awaitReconciles(app string, n int) {
	s.Helper()
	for range n {
		last := s.status(app).ReconciledAt
		s.await(app, "is reconciled again", func(st model.Status) bool { return st.ReconciledAt != last })
	}
}

func TestRule13ABootOfTheClusterCausesNoWrite(t *testing.T) {
	s := newSiteOnOwnCluster(t)
	s.create(definitionsPath, definition("mon.lab.invalid"))
	revision := s.syncPasswordChart("mon.lab.invalid/v1")
	from := s.requestCount()

	s.ok(s.cluster.RestartAPIServer(t.Context()))
	s.start()
	s.ok(s.cluster.AwaitReady(t.Context()))
	s.awaitReconciles("shop", 2)
	s.awaitGood("shop", revision)
	check.Equal(t, "writes", s.requests(from, lab.Request.Writes), nil)
}

// A real server is in this state for a fraction of a second, and this test keeps it there.
func TestRule13TheAPIsOfAServerThatIsNotReadyDoNotCount(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	s.create(definitionsPath, definition(group))
	proxy := s.throughProxy()
	revision := s.syncPasswordChart(group + "/v1")
	from := s.requestCount()

	proxy.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/readyz":
			http.Error(w, "[-]poststarthook/crd-informer-synced failed", http.StatusInternalServerError)
		case r.URL.Path == "/apis":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind": "APIGroupList", "apiVersion": "v1", "groups": []}`)
		case strings.HasPrefix(r.URL.Path, "/apis/"+group):
			http.NotFound(w, r)
		default:
			return false
		}
		return true
	})
	s.start()
	s.awaitPolls("shop", 3)
	check.Equal(t, "writes while the server starts", s.requests(from, lab.Request.Writes), nil)

	proxy.Intercept(nil)
	s.awaitReconciles("shop", 2)
	s.awaitGood("shop", revision)
	check.Equal(t, "writes once it is ready", s.requests(from, lab.Request.Writes), nil)
}

// serveAggregatedAPI registers an API server for the kind Gauge in version v1 of a group.
// The server is down while the returned flag is set.
func (s *site) serveAggregatedAPI(group string) (down *atomic.Bool) {
	s.Helper()
	down = &atomic.Bool{}
	discovery := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case down.Load():
			lab.Down(w, r)
		case r.URL.Path == "/apis/"+group+"/v1":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "%s/v1",
  "resources": [{"name": "gauges", "kind": "Gauge", "namespaced": true, "verbs": ["get"]}]}`, group)
		default:
			http.NotFound(w, r)
		}
	})
	cert, key, err := lab.NewCertificate()
	s.ok(err)
	_, port, err := net.SplitHostPort(serveTLS(s, discovery, cert, key).Listener.Addr().String())
	s.ok(err)

	service := metadata("gauges") + "spec: {type: ExternalName, externalName: 127.0.0.1}"
	s.create("services", service)
	apiService := metadata("v1."+group) + fmt.Sprintf(`spec:
  group: %s
  version: v1
  service: {namespace: %s, name: gauges, port: %s}
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
`, group, s.ns, port)
	s.create("/apis/apiregistration.k8s.io/v1/apiservices", apiService)
	return down
}

func TestRule13AnAggregatedAPIThatIsDownAfterABootIsStillThere(t *testing.T) {
	s := newSiteOnOwnCluster(t)
	down := s.serveAggregatedAPI("metrics.lab.invalid")
	s.syncPasswordChart("metrics.lab.invalid/v1/Gauge")
	from := s.requestCount()

	down.Store(true)
	s.ok(s.cluster.RestartAPIServer(t.Context()))
	s.ok(s.cluster.AwaitReady(t.Context()))
	s.start()
	s.awaitPolls("shop", 4)
	check.Equal(t, "writes", s.requests(from, lab.Request.Writes), nil)

	// The API that is down does not stop a heal.
	password := s.password()
	s.delete("secrets/key")
	s.untilHas("secrets/key", "data.password", password)
	s.present("configmaps/monitor")
}

func TestRule13ANewAPIBringsItsObjectAndKeepsThePassword(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	s.commit(passwordChart(group + "/v1")...)
	revision := s.commit("operator/definition.yaml", definition(group))
	s.app("shop", automated)
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitGood("shop", revision)
	s.absent("configmaps/monitor")
	password := s.password()

	s.app("operator", automated)
	s.untilHas("configmaps/monitor", "data.value", "1")
	s.awaitGood("shop", revision)
	s.has("secrets/key", "data.password", password)
}

// cutShort drops the second half of a file.
func (s *site) cutShort(file string) {
	s.Helper()
	s.ok(os.Truncate(file, int64(len(s.read(file))/2)))
}

// damageEvents lists the subjects of the events that tell of damage.
func (s *site) damageEvents() (subjects []string) {
	s.Helper()
	for _, event := range rows[model.Notice](s, "events") {
		if event.Type == "damage" {
			subjects = append(subjects, event.Subject)
		}
	}
	return subjects
}

func TestRule13ADamagedManifestCacheKeepsThePassword(t *testing.T) {
	t.Parallel()
	tests := map[string]func(file string) bool{
		"the render":    func(file string) bool { return file != "last" },
		"the last file": func(file string) bool { return file == "last" },
		"both":          func(string) bool { return true },
	}
	for name, isDamaged := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			revision := s.commit(passwordChart("v1")...)
			s.app("shop", automated)
			s.run("daemon --once")
			password := s.password()
			from := s.requestCount()

			for _, file := range check.Must(filepath.Glob(s.path("state/private/renders/shop/*")))(t) {
				if isDamaged(filepath.Base(file)) {
					s.cutShort(file)
				}
			}
			s.start()
			s.run("refresh")
			s.awaitGood("shop", revision)
			s.has("secrets/key", "data.password", password)
			check.Equal(t, "writes", s.requests(from, realWrite), nil)
			check.Contains(t, strings.Join(s.damageEvents(), " "), "shop")

			// The cache has the password again, so it can be healed.
			s.delete("secrets/key")
			s.untilHas("secrets/key", "data.password", password)
		})
	}
}
