package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/test/lab"
)

// site is a node with its own repository, namespace and identity.
type site struct {
	*bench
	// binary is the program that the site runs.
	binary         string
	dir, namespace string
	apps           int
	cluster        *lab.Cluster
	user           lab.User
	repo           *lab.Repo
	git            *lab.GitHTTP
	// settings is the content of reckon.yaml.
	settings string
}

// startCluster starts a control plane that has no controllers.
func (b *bench) startCluster() *lab.Cluster {
	return must(lab.StartCluster(b.ctx, b.newFolder(), false))
}

func (b *bench) newSite(cluster *lab.Cluster, apps int) *site {
	dir := b.newFolder()
	s := &site{
		bench:     b,
		binary:    b.binary,
		dir:       dir,
		namespace: "bench-" + filepath.Base(dir),
		apps:      apps,
		cluster:   cluster,
		user:      cluster.NewUser(),
		settings:  pollEvery(pollInterval),
	}
	s.repo = must(lab.NewRepo(b.ctx, s.path("git/repo")))
	must(s.repo.Commit(b.ctx, "Add the applications", repository(apps, s.namespace)))
	ok(s.user.WriteKubeconfig(s.path("kubeconfig"), cluster.Address))
	ok(cluster.Create(b.ctx, "/api/v1/namespaces", "bench", "metadata: {name: "+s.namespace+"}"))
	return s
}

// pollEvery returns the settings for polls of both git and the cluster at an interval.
func pollEvery(interval time.Duration) string {
	return fmt.Sprintf(`schedules: {git: "@every %s", cluster: "@every %[1]s"}`, interval)
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

const applicationFormat = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s}
spec:
  source: {repoURL: %s/repo, path: apps/%[1]s}
  destination: {name: in-cluster, namespace: %[3]s}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
`

// configure serves the repository, and writes the configuration.
func (s *site) configure() {
	s.git = must(lab.ServeHTTP(s.path("git"), false))
	files := lab.Files{"reckon.yaml": s.settings}
	for i := range s.apps {
		files["conf.d/"+appName(i)+".yaml"] = fmt.Sprintf(applicationFormat, appName(i), s.git.URL, s.namespace)
	}
	ok(files.Write(s.path("config")))
}

// deleteObjects deletes the site's objects, so that they do not slow the lists of the next site.
func (s *site) deleteObjects() {
	resourcesByPrefix := map[string][]string{
		"/api/v1":                            {"configmaps", "secrets", "services", "serviceaccounts"},
		"/apis/apps/v1":                      {"deployments"},
		"/apis/rbac.authorization.k8s.io/v1": {"roles", "rolebindings"},
	}
	for prefix, resources := range resourcesByPrefix {
		for _, resource := range resources {
			ok(s.cluster.Delete(s.ctx, prefix+"/namespaces/"+s.namespace+"/"+resource))
		}
	}
}

// configMapPath is the API path of an application's nth ConfigMap.
func (s *site) configMapPath(app, n int) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/configmaps/%s-config-%d", s.namespace, appName(app), n)
}

func (s *site) awaitVersion(app, n, version int) {
	s.until("a ConfigMap has its version", func() bool {
		live := must(s.cluster.Get(s.ctx, s.configMapPath(app, n)))
		return live.Text("data.version") == fmt.Sprint(version)
	})
}

// commitVersion commits a new version of an application's first ConfigMap.
func (s *site) commitVersion(app, version int) {
	name := appName(app)
	must(s.repo.Commit(s.ctx, "Change "+name, lab.Files{configPath(name, 0): configMap(name, 0, version)}))
}

// editByHand changes an application's nth ConfigMap in the cluster.
func (s *site) editByHand(app, n int) {
	ok(s.cluster.Patch(s.ctx, s.configMapPath(app, n), "kubectl-edit", `data: {version: "9"}`))
}

func (s *site) command(arguments ...string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, s.binary, arguments...)
	command.Env = append(os.Environ(),
		"RECKON_CONFIG="+s.path("config"), "RECKON_STATE="+s.path("state"), "KUBECONFIG="+s.path("kubeconfig"))
	command.SysProcAttr = lab.KillWithParent()
	return command
}

// run runs a command that must succeed, and returns what it printed.
func run(command *exec.Cmd) string {
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		panic(fmt.Sprintf("%s: %v: %s", command, err, &stderr))
	}
	return string(output)
}
