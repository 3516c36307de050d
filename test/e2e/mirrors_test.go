package e2e

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestGitChartsAndImagesComeFromTheSitesMirrors(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	o := s.office()
	_, digest := o.pushWeb("1", "")
	revision := s.commit(
		"shop/kustomization.yaml", "resources: ['https://git.invalid/acme/repo//base']",
		"base/kustomization.yaml", "resources: [a.yaml]",
		"base/a.yaml", configMap("a", "1"),
	)

	address := s.freeAddress()
	s.configure("reckon.yaml", fmt.Sprintf(`registry: {listen: %q}
mirrors:
- {from: "https://git.invalid/", to: "%[2]s/nowhere/"}
- {from: "https://git.invalid/acme/", to: %[2]q}
- {from: "https://charts.invalid", to: %[3]q}
- {from: "oci://registry.invalid/charts", to: "oci://%[4]s"}
- {from: docker.io/acme/, to: %[5]s/shop/}
`, address, s.git.URL, charts.http.URL, charts.registry(), o.registry.Address))
	s.run("repo add oci://"+o.registry.Address+" --username "+lab.RegistryUser+" --token-file",
		s.write("token", []byte(lab.RegistryPassword)))
	s.define("shop", "source: {repoURL: https://git.invalid/acme/repo, path: shop}", "syncPolicy: "+automated)
	const policy = "syncPolicy: " + automated
	s.define("http", "source: {repoURL: https://charts.invalid, chart: door, targetRevision: 1.*}", policy)
	s.define("oci", "source: {repoURL: registry.invalid/charts, chart: door, targetRevision: 1.0.0}", policy)
	s.start()
	s.awaitGood("shop", revision)
	s.awaitAllGood([]string{"http", "oci"}, "1.0.0")

	// The runtime asks the node's registry, and that asks the mirror.
	index := s.fetch("http://" + address + "/v2/acme/web/manifests/1?ns=docker.io")
	check.Equal(t, "the index", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(index))), digest)
	check.Contains(t, s.fetch("http://"+address+"/v2/acme/web/manifests/2?ns=docker.io"), "MANIFEST_UNKNOWN")
	check.Contains(t, s.fetch("http://"+address+"/v2/shop/web/manifests/1?ns="+o.registry.Address), "MANIFEST_UNKNOWN")

	// A bundle knows a repository by the address in the manifest, so a node without the mirror can use it.
	check.Contains(t, s.run("bundle inspect", s.bundle("b")), "https://git.invalid/acme/repo: HEAD at")
	s.git.Intercept(lab.Down)
	s.run("refresh shop")
	message := s.status("shop").Conditions[0].Message
	check.Contains(t, message, "fetch https://git.invalid/acme/repo: its mirror "+s.git.URL)
}
