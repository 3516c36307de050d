package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// upsync defines an Upsync for kinds of the core group, in the site's namespace.
func (s *site) upsync(name, more string, kinds ...string) {
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("{apiVersion: v1, kind: %s, namespace: %s}", kind, s.ns)
	}
	if more == "" && s.exists("config/conf.d/east.yaml") {
		more = "targetSelector: site=harbour"
	}
	const format = "apiVersion: reckon/v1\nkind: Upsync\nmetadata: {name: %s}\nspec:\n  resources: [%s]\n  %s\n"
	s.configure("conf.d/upsync-"+name+".yaml", fmt.Sprintf(format, name, strings.Join(kinds, ", "), more))
}

func (s *site) exists(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// createPod makes a pod that git knows nothing of.
func (s *site) createPod(name string) {
	s.create("pods", `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`, labels: {app: `+name+`}}, `+
		`spec: {containers: [{name: main, image: till}]}}`)
}

// mirrors sums up the upsynced objects that 'reckon get' lists for the arguments.
func (s *site) mirrors(arguments string) string {
	s.Helper()
	var lines []string
	for _, m := range rows[model.Mirror](s, "get "+arguments) {
		freshness := "fresh"
		if m.Stale {
			freshness = "stale"
		}
		lines = append(lines, fmt.Sprint(m.Target, " ", m.Name, " ", m.State, " ", freshness))
	}
	return strings.Join(lines, ", ")
}

func (s *site) awaitMirrors(arguments, want string) {
	s.Helper()
	s.until("the mirrors are "+want, func() (bool, string) {
		got := s.mirrors(arguments)
		return got == want, got
	})
}

func (s *site) awaitOutput(line string, part string) {
	s.Helper()
	s.until(line+" shows "+part, func() (bool, string) {
		shown := s.runToEnd(s.command(strings.Fields(line)...)).stdout
		return strings.Contains(shown, part), shown
	})
}

func TestWhichPodsRanAndWhyOneRestarted(t *testing.T) {
	s := newSite(t)
	s.upsync("pods", "", "Pod")
	s.createPod("till")
	s.createPod("scales")
	s.untilHas("pods/till", "status.phase", "Running")
	d := s.start()
	s.awaitMirrors("po", "in-cluster scales Upsync fresh, in-cluster till Upsync fresh")
	before := now()

	// The schedule is an hour, so only the watch can see these.
	s.editAs("kubelet", "pods/till/status", `status: {containerStatuses: [
  {name: main, image: till, imageID: "", ready: true, restartCount: 1,
  state: {running: {}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`)
	s.delete("pods/scales")
	s.awaitMirrors("pods", "in-cluster till Upsync fresh")
	d.stop()

	check.Contains(t, s.run("get pod/till -n "+s.ns), "1/1", "Running", "main: OOMKilled (137)")
	check.Lacks(t, s.run("get pods till --at "+before), "OOMKilled")
	check.Equal(t, "then, by label", s.mirrors("pods -l app=scales --at "+before), "in-cluster scales Upsync fresh")
	check.Contains(t, s.run("get pods scales --history"), "gone")
	s.exits(1, "get pods scales")
	check.Contains(t, s.exits(2, "get pods --target east").stderr, "in-cluster")

	// An unchanged pod is neither read nor written again.
	copies := s.sql("select count(*) from copies")
	from := s.requestCount()
	s.run("daemon --once")
	check.Equal(t, "copies", s.sql("select count(*) from copies"), copies)
	readsPod := func(r lab.Request) bool { return strings.Contains(r.URI, "/pods/") }
	check.Equal(t, "reads of pods", s.requests(from, readsPod), nil)

	s.configure("conf.d/upsync-pods.yaml", lab.Gone)
	s.run("refresh")
	check.Equal(t, "with no Upsync", s.mirrors("pods"), "")
}

func TestRule3AFailedListOrAMistakeEndsNoMirror(t *testing.T) {
	s := newSite(t)
	s.upsync("pods", "", "Pod")
	s.upsync("odd", "", "Pood", "ServiceAccount")
	s.createPod("till")
	s.run("daemon --once")
	check.Contains(t, s.run("upsyncs"), "odd: KindNotServed: in-cluster does not serve Pood in v1")
	check.Equal(t, "the mirrors", s.mirrors("pods"), "in-cluster till Upsync fresh")

	s.upsync("pods", "targets: [in-clsuter]", "Pod")
	s.configure("conf.d/future.yaml", "{apiVersion: reckon/v1, kind: Upsync, metadata: {name: future}, "+
		"spec: {resources: [{apiVersion: v2, kind: Pod}]}}")
	s.run("daemon --once")
	check.Equal(t, "beside an unserved version, and with its target mistyped", s.mirrors("pods"),
		"in-cluster till Upsync fresh")

	s.configure("conf.d/future.yaml", lab.Gone)
	s.upsync("pods", "", "Pod")
	s.run("daemon --once")

	s.upsync("pods", "targetz: [east]", "Pod")
	s.createPod("scales")
	s.exits(1, "daemon --once")
	check.Equal(t, "with a mistake", s.mirrors("pods"), "in-cluster scales Upsync fresh, in-cluster till Upsync fresh")

	limited := s.cluster.NewLimitedUser()
	s.grant(limited, `{apiGroups: [""], resources: [namespaces], verbs: [get]}`)
	s.ok(limited.WriteKubeconfig(s.path("kubeconfig"), s.cluster.Address))
	s.delete("pods/till")
	s.until("the list is refused", func() (bool, string) {
		s.run("refresh")
		return strings.Contains(s.run("upsyncs"), "pods is forbidden"), s.run("upsyncs")
	})
	check.Equal(t, "with no right to list", s.mirrors("pods"),
		"in-cluster scales Upsync stale, in-cluster till Upsync stale")
}

// grant gives a limited user some rules in the whole cluster.
func (s *site) grant(user lab.User, rules string) {
	const rbac = "rbac.authorization.k8s.io"
	s.create("/apis/"+rbac+"/v1/clusterroles", fmt.Sprintf("{metadata: {name: %s}, rules: [%s]}", s.ns, rules))
	const binding = "{metadata: {name: %s}, roleRef: {apiGroup: %s, kind: ClusterRole, name: %[1]s}, " +
		"subjects: [{kind: User, name: %[3]s}]}"
	s.create("/apis/"+rbac+"/v1/clusterrolebindings", fmt.Sprintf(binding, s.ns, rbac, user.Name))
}

func TestRule9NeitherSecretsNorManagedObjectsAreMirrored(t *testing.T) {
	s := newSite(t)
	const marker = "plum-marker"
	s.create("secrets", secret("born", marker))
	s.create("secrets", secret("adopted", "1"))
	s.upsync("all", "", "Secret", "Pod")
	s.start()
	s.awaitMirrors("secrets", "in-cluster adopted Upsync fresh, in-cluster born Upsync fresh")

	// The pods of this Deployment get the Secret's value under a name that gives nothing away.
	container := `name: main, env: [{name: FRUIT, value: "<path:` + s.ns + `:born#password>"}],`
	withFruit := strings.Replace(deployment("till", "till:1"), "name: main,", container, 1)
	sha := s.commit("shop/a.yaml", documents(secret("adopted", "1"), withFruit))
	s.defineWithPlugin("shop", "{name: argocd-vault-plugin, env: [{name: AVP_TYPE, value: kubernetessecret}]}")
	s.awaitGood("shop", sha)
	s.has("deployments/till", "spec.template.spec.containers.0.env.0.value", marker)
	s.awaitMirrors("secrets", "in-cluster born Upsync fresh")
	s.awaitOutput("get pods -o json", "FRUIT")
	shown := s.run("get pods --history -o json") + s.run("get secrets --history -o json")
	check.Lacks(t, shown, marker, base64.StdEncoding.EncodeToString([]byte(marker)))
}

// now is the present, for --at. It returns once that has passed.
func now() string {
	at := model.TimeOf(time.Now())
	for model.TimeOf(time.Now()) == at {
		runtime.Gosched()
	}
	return at.String()
}
