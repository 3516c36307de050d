package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestAKeyThatLeavesStringDataLeavesTheSecret(t *testing.T) {
	s := newSite(t)
	s.commit("shop/key.yaml", strings.Replace(secret("key", "hunter22"), "{password", "{old: gone, password", 1))
	s.app("shop", automated)
	s.run("daemon --once")
	s.has("secrets/key", "data.old", "Z29uZQ==")

	s.commit("shop/key.yaml", secret("key", "hunter22"))
	s.run("daemon --once")
	s.has("secrets/key", "data", "map[password:aHVudGVyMjI=]")
	private := check.Must(os.Stat(s.path("state/private")))(t)
	check.Equal(t, "the mode of the folder with the kept renders", private.Mode().Perm(), 0o700)
}

func TestADuplicatePortOrVariableIsNamed(t *testing.T) {
	s := newSite(t)
	with := func(name, field string) string {
		return strings.Replace(deployment(name, "web:1"), "resources:", field+", resources:", 1)
	}
	s.commit("shop/all.yaml", documents(
		configMap("a", "1"),
		with("ports", "ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]"),
		with("variables", "env: [{name: MODE, value: a}, {name: MODE, value: b}]"),
	))
	s.app("shop", observeOnly)
	check.Contains(t, s.exits(1, "sync shop").stdout,
		"Deployment", "/ports", "containerPort=80", "/variables", `name="MODE"`, "duplicate")
	s.present("configmaps/a")
}

func TestEmptyMapsAndNullsCauseNoSecondWrite(t *testing.T) {
	s := newSite(t)
	const empty = "apiVersion: v1\nkind: ConfigMap\n" +
		"metadata: {name: a, creationTimestamp: null, labels: {}, annotations: null}\ndata: {}\n"
	const emptyFields = "env: [], args: null, securityContext: {}, resources:"
	sparse := strings.Replace(deployment("web", "web:1"), "resources:", emptyFields, 1) +
		"      nodeSelector: {}\n      volumes: null\n  strategy: {}\n"
	s.commit("shop/all.yaml", documents(empty, sparse))
	s.app("shop", automated)
	s.run("daemon --once")

	from := s.requestCount()
	// This gives the object a new resourceVersion, and leaves its content the same.
	s.edit("deployments/web/status", `status: {collisionCount: 1}`)
	s.run("daemon --once")
	s.run("refresh --hard")
	check.Equal(t, "sync", s.status("shop").Sync, model.Synced)
	check.Equal(t, "writes", s.requests(from, realWrite), nil)
}

func TestAnObjectOfUnknownScopeIsNoLeftover(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	crd := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	inlet := "/apis/" + group + "/v1/valves/inlet"
	s.create(crd, strings.Replace(definition(group), "Namespaced", "Cluster", 1))
	s.untilHas(crd+"/valves."+group, "status.conditions.1.status", "True")

	s.commit("shop/a.yaml", configMaps("a", 3), "shop/valve.yaml", valve(group, "inlet"))
	s.app("shop", automated)
	s.until("the kind is served", func() (bool, string) {
		return s.runToEnd(s.command("daemon", "--once")).status == 0, ""
	})
	uid := s.live(inlet).Text("metadata.uid")

	changes := []struct {
		old, replacement string
		status           int
	}{
		{old: "{name: inlet}", replacement: "{name: inlet, namespace: stray}", status: 0},
		{old: "/v1", replacement: "/v9", status: 1},
	}
	for _, change := range changes {
		s.commit("shop/valve.yaml", strings.Replace(valve(group, "inlet"), change.old, change.replacement, 1))
		s.exits(change.status, "daemon --once")
		s.present(inlet)
		s.has(inlet, "metadata.uid", uid)
	}
}

func TestALinkOutOfTheRepositoryReadsNothingOfTheHost(t *testing.T) {
	s := newSite(t)
	s.ok(lab.Files{"outside.yaml": configMap("outside", "hunter22")}.Write(s.dir))
	s.commit("shop/a.yaml", configMap("a", "1"))
	// In a local repository's work tree, the link does lead to the file.
	s.ok(os.Symlink("../../../outside.yaml", s.repo.Dir+"/shop/link.yaml"))
	s.commit("README", "")
	s.run("app add shop --auto --path shop --namespace", s.ns, "--repo", s.repo.Dir)
	shown := s.exits(1, "daemon --once").stdout
	check.Contains(t, shown, "leads out of the repository")
	check.Lacks(t, shown, "hunter22")
	s.absent("configmaps/outside", "configmaps/a")
}
