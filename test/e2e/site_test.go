package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// waitLimit bounds a wait for a condition. It is reached only when a test fails.
const waitLimit = time.Minute

// These are contents of reckon.yaml. With noPolling, only commands and watches cause comparisons.
const (
	noPolling = `schedules: {git: "@every 1h", cluster: "@every 1h"}`
	polling   = `{schedules: {git: "@every 1s", cluster: "@every 1s"}, watch: false}`
)

// These are values of an Application's syncPolicy.
const (
	observeOnly = `{}`
	automated   = `{automated: {prune: true, selfHeal: true}}`
)

var sites atomic.Int64

// site is one node, with its own repository and its own namespace in the shared cluster.
type site struct {
	*testing.T
	binary, dir, ns string
	cluster         *lab.Cluster
	user            lab.User
	repo            *lab.Repo
	git             *lab.GitHTTP
	// env is all that reckon finds in its environment.
	env []string
	// flags are added to every command.
	flags []string
	// runAs, if set, is the user who runs commands in place of the test's own.
	runAs *syscall.Credential
	// netns, if set, is the network in which commands run.
	netns *lab.NetNamespace
}

// newSite makes the test parallel, and gives it a site in the shared cluster.
func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, check.Must(mainCluster())(t))
}

// newSiteOnOwnCluster is for a test that restarts or breaks the API server. The cluster has no controllers.
func newSiteOnOwnCluster(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	cluster := check.Must(lab.StartCluster(t.Context(), t.TempDir(), false))(t)
	t.Cleanup(cluster.Stop)
	return siteOn(t, cluster)
}

func siteOn(t *testing.T, cluster *lab.Cluster) *site {
	t.Helper()
	name := fmt.Sprint("site-", sites.Add(1))
	s := &site{
		T:       t,
		ns:      name,
		dir:     filepath.Join(scratch, name),
		binary:  check.Must(builtBinary())(t),
		cluster: cluster,
		netns:   cluster.NetNamespace(),
		user:    cluster.NewUser(),
	}
	s.repo = check.Must(lab.NewRepo(t.Context(), s.path("git/repo")))(t)
	s.ok(s.netns.Do(func() (err error) {
		s.git, err = lab.ServeHTTP(s.path("git"), false)
		return err
	}))
	t.Cleanup(s.git.Close)

	s.env = []string{
		"PATH=",
		"HOME=" + s.path("home"),
		"TZ=UTC",
		"RECKON_CONFIG=" + s.path("config"),
		"RECKON_STATE=" + s.path("state"),
		"KUBECONFIG=" + s.path("kubeconfig"),
	}
	if lab.RaceEnabled() {
		s.failOnRaces()
	}

	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), s.cluster.Address))
	s.create("/api/v1/namespaces", namespace(s.ns))
	s.configure("reckon.yaml", noPolling)
	return s
}

// failOnRaces has every reckon process of the site write its race reports to files, and fails the test if one does.
func (s *site) failOnRaces() {
	dir := s.path("races")
	s.ok(os.Mkdir(dir, 0o755))
	// Some tests run the binary as another user.
	s.ok(os.Chmod(dir, 0o777))
	s.env = append(s.env, "GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(dir, "report"))
	s.Cleanup(func() {
		for _, report := range check.Must(os.ReadDir(dir))(s) {
			s.Errorf("reckon has a data race:\n%s", s.read(filepath.Join(dir, report.Name())))
		}
	})
}

func (s *site) ok(err error) {
	s.Helper()
	check.OK(s, err)
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }
func (s *site) repoURL() string         { return s.git.URL + "/repo" }

// configure replaces a file of the configuration in one step, as a daemon may be watching.
func (s *site) configure(name, content string) {
	s.Helper()
	file := s.path("config/" + name)
	if content == lab.Gone {
		s.ok(os.Remove(file))
		return
	}
	s.ok(lab.Files{"staged": content}.Write(s.dir))
	s.ok(os.MkdirAll(filepath.Dir(file), 0o755))
	s.ok(os.Rename(s.path("staged"), file))
}

// source is the line of an Application's spec that names a folder of the site's repository.
func (s *site) source(path string) string {
	return fmt.Sprintf("source: {repoURL: %q, path: %s}", s.repoURL(), path)
}

// app defines an application on the repository's folder of the same name.
func (s *site) app(name, policy string) {
	s.Helper()
	s.define(name, s.source(name), "syncPolicy: "+policy)
}

// define writes an Application whose spec has the given lines, and the site's namespace.
func (s *site) define(name string, spec ...string) {
	s.Helper()
	s.configure("conf.d/"+name+".yaml", s.application(name, spec...))
}

// application is the manifest that define writes.
func (s *site) application(name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: %s}\nspec:\n"+
		"  destination: {name: in-cluster, namespace: %s}\n  %s\n", name, s.ns, strings.Join(spec, "\n  "))
}

// commit commits files given as name, content, name, content.
func (s *site) commit(namesAndContents ...string) string {
	s.Helper()
	return s.commitAs("Change "+namesAndContents[0], namesAndContents...)
}

func (s *site) commitAs(subject string, namesAndContents ...string) string {
	s.Helper()
	files := lab.Files{}
	for i := 0; i < len(namesAndContents); i += 2 {
		files[namesAndContents[i]] = namesAndContents[i+1]
	}
	return check.Must(s.repo.Commit(s.Context(), subject, files))(s)
}

// until waits for a condition. The condition also returns what it saw, for the message of a failure.
func (s *site) until(what string, holds func() (bool, string)) {
	s.Helper()
	s.ok(lab.Until(s.Context(), waitLimit, func() error {
		if done, saw := holds(); !done {
			return fmt.Errorf("waiting until %s; saw %s", what, saw)
		}
		return nil
	}))
}

// apiPrefixes holds the start of the API path of each resource that is not in the core group.
var apiPrefixes = map[string]string{
	"deployments":              "/apis/apps/v1",
	"daemonsets":               "/apis/apps/v1",
	"statefulsets":             "/apis/apps/v1",
	"cronjobs":                 "/apis/batch/v1",
	"jobs":                     "/apis/batch/v1",
	"horizontalpodautoscalers": "/apis/autoscaling/v2",
	"ingresses":                "/apis/networking.k8s.io/v1",
	"httproutes":               "/apis/gateway.networking.k8s.io/v1",
	"traefikservices":          "/apis/traefik.io/v1alpha1",
	"roles":                    "/apis/rbac.authorization.k8s.io/v1",
	"rolebindings":             "/apis/rbac.authorization.k8s.io/v1",
}

// apiPath is the API path of an object in the site's namespace, such as "configmaps/a". A full path is left as it is.
func (s *site) apiPath(object string) string {
	if strings.HasPrefix(object, "/") {
		return object
	}
	resource, _, _ := strings.Cut(object, "/")
	return cmp.Or(apiPrefixes[resource], "/api/v1") + "/namespaces/" + s.ns + "/" + object
}

// live returns an object, or nil.
func (s *site) live(object string) *lab.Object {
	s.Helper()
	return check.Must(s.cluster.Get(s.Context(), s.apiPath(object)))(s)
}

// create makes an object behind reckon's back. The resource is a name such as "configmaps", or a full API path.
func (s *site) create(resource, manifest string) {
	s.Helper()
	s.ok(s.cluster.Create(s.Context(), s.apiPath(resource), "test", manifest))
}

// edit changes an object by hand, with a merge patch.
func (s *site) edit(object, patch string) {
	s.Helper()
	s.ok(s.cluster.Patch(s.Context(), s.apiPath(object), "kubectl-edit", patch))
}

func (s *site) delete(object string) {
	s.Helper()
	s.ok(s.cluster.Delete(s.Context(), s.apiPath(object)))
}

// has checks the value of a live object's field, which is given as a dotted path.
func (s *site) has(object, field, want string) {
	s.Helper()
	check.Equal(s, object+" "+field, s.live(object).Text(field), want)
}

func (s *site) untilHas(object, field, want string) {
	s.Helper()
	s.until(fmt.Sprintf("%s has %s = %q", object, field, want), func() (bool, string) {
		got := s.live(object).Text(field)
		return got == want, got
	})
}

func (s *site) present(objects ...string) {
	s.Helper()
	for _, object := range objects {
		if live := s.live(object); live == nil || live.GetDeletionTimestamp() != nil {
			s.Fatalf("%s has gone", object)
		}
	}
}

func (s *site) absent(objects ...string) {
	s.Helper()
	for _, object := range objects {
		if s.live(object) != nil {
			s.Fatalf("%s is in the cluster", object)
		}
	}
}

// requests returns what reckon has asked of the API server, from the nth request on.
func (s *site) requests(from int, keep func(lab.Request) bool) (kept []string) {
	s.Helper()
	for _, r := range check.Must(s.user.Requests())(s)[from:] {
		if keep == nil || keep(r) {
			kept = append(kept, r.String())
		}
	}
	return kept
}

func (s *site) requestCount() int { return len(s.requests(0, nil)) }

// realWrite reports whether a request is a write and not a dry run.
func realWrite(r lab.Request) bool { return r.Writes() && !r.DryRun() }

// serve runs an HTTP server on loopback, in the network of the site's commands, until the test ends.
func (s *site) serve(handler http.Handler) (server *httptest.Server) {
	s.Helper()
	s.ok(s.netns.Do(func() error {
		server = httptest.NewServer(handler)
		return nil
	}))
	s.Cleanup(server.Close)
	return server
}

// throughLink leads the kubeconfig through a link that the test can cut.
func (s *site) throughLink() *lab.Link {
	link := check.Must(lab.NewLink(context.WithoutCancel(s.Context()), s.cluster.Address))(s)
	s.Cleanup(link.Close)
	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), link.Address))
	return link
}

// throughProxy leads the kubeconfig through a server that can answer in the cluster's place.
func (s *site) throughProxy() *lab.APIProxy {
	proxy := check.Must(s.cluster.NewAPIProxy())(s)
	s.Cleanup(proxy.Close)
	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), proxy.Address))
	return proxy
}
