package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// startRealNode makes the test parallel, and starts a node with real pods for it and its subtests to share.
func startRealNode(t *testing.T) *lab.RealNode {
	t.Helper()
	t.Parallel()
	// The path of t.TempDir can be too long for containerd's socket.
	dir := check.Must(os.MkdirTemp(scratch, "node-"))(t)
	t.Cleanup(func() {
		if t.Failed() {
			logNodeLogs(t, dir)
		}
	})
	node := check.Must(lab.StartRealNode(t.Context(), dir))(t)
	t.Cleanup(func() { check.OK(t, node.Stop()) })
	return node
}

// logNodeLogs shows the last lines that the kubelet and containerd wrote, since their folder goes with the tests.
func logNodeLogs(t *testing.T, dir string) {
	for _, name := range []string{"kubelet.log", "containerd.log"} {
		log, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Log(err)
			continue
		}
		lines := strings.Split(string(log), "\n")
		t.Logf("the end of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
}

// podSite is a site whose pods really run. Its commands, and the servers that it starts, are in the node's network.
type podSite struct {
	*site
	node *lab.RealNode
}

// newPodSite makes the test parallel, and gives it a site on the node.
func newPodSite(t *testing.T, node *lab.RealNode) *podSite {
	t.Helper()
	t.Parallel()
	return &podSite{site: siteOn(t, node.Cluster), node: node}
}

// imageName gives an image such as "till:1" a full name that no other site uses.
func (s *podSite) imageName(name string) string { return "lab.invalid/" + s.ns + "/" + name }

// loadImage gives the node an image that runs a script in busybox's shell, and returns the image's full name.
func (s *podSite) loadImage(name, script string, files lab.Files) string {
	s.Helper()
	built := check.Must(lab.BuildImage(s.imageName(name), []string{"sh", "-c", script}, files))(s)
	s.ok(s.node.LoadImage(s.Context(), built))
	return built.Name
}

// podDeployment is a Deployment of one pod, with any further fields of its container, such as "envFrom: [...]".
// It requests no CPU or memory, because the scheduler would soon find a shared node full.
func podDeployment(name, image string, containerFields ...string) string {
	fields := append([]string{"name: main", "image: " + image}, containerFields...)
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - %s
`, name, strings.Join(fields, "\n        "))
}

// items returns the objects of a resource in the site's namespace, such as "pods".
func (s *site) items(resource string) []*lab.Object {
	s.Helper()
	return check.Must(s.cluster.List(s.Context(), s.apiPath(resource)))(s)
}

// podsOf returns the pods whose names begin with prefix.
func (s *podSite) podsOf(prefix string) []*lab.Object {
	s.Helper()
	isOther := func(pod *lab.Object) bool { return !strings.HasPrefix(pod.GetName(), prefix) }
	return slices.DeleteFunc(s.items("pods"), isOther)
}

// awaitPod waits for a pod whose name begins with prefix to have a value at a dotted path, and returns its name.
func (s *podSite) awaitPod(prefix, field, want string) (name string) {
	s.Helper()
	s.until(fmt.Sprintf("a pod of %s has %s = %q", prefix, field, want), func() (bool, string) {
		var seen []string
		for _, pod := range s.podsOf(prefix) {
			name = pod.GetName()
			if pod.Text(field) == want {
				return true, ""
			}
			seen = append(seen, name+": "+pod.Text("status"))
		}
		return false, strings.Join(seen, "\n")
	})
	return name
}

// podLog returns what a pod's only container has printed.
func (s *podSite) podLog(pod string) string {
	s.Helper()
	return check.Must(s.cluster.Read(s.Context(), s.apiPath("pods/"+pod+"/log")))(s)
}

// askService gets a path from a Service, such as "web:80", through the API server. An error status is an error.
func (s *podSite) askService(service, path string) (body string, err error) {
	return s.cluster.Read(s.Context(), s.apiPath("services/"+service+"/proxy"+path))
}

// awaitAnswer waits until a Service gives an answer.
func (s *podSite) awaitAnswer(service, path, want string) {
	s.Helper()
	s.until(service+" answers "+want, func() (bool, string) {
		answer, err := s.askService(service, path)
		return answer == want, fmt.Sprint(answer, err)
	})
}
