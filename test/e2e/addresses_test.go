package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestRemoteFilesAreReadAsKustomizeBuildReadsThem(t *testing.T) {
	s := newSite(t)
	files := map[string]string{
		"/install/latest":         configMap("loose", "1"),
		"/files/a%2Fb/raw?ref=v1": configMap("till", "1"),
		"/patch?for=till":         configMap("till", "patched"),
		"/menu.txt":               "tea\n",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files[r.RequestURI]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	}))
	t.Cleanup(server.Close)

	const kustomization = `
resources: ["HOST/install/latest", "HOST/files/a%2Fb/raw?ref=v1"]
patches: [{path: "HOST/patch?for=till"}]
configMapGenerator: [{name: menu, files: ["HOST/menu.txt"]}]`
	s.commit("shop/kustomization.yaml", strings.ReplaceAll(kustomization, "HOST", server.URL))
	s.define("shop", s.source("shop"))
	check.Contains(t, s.exits(2, "render shop").stderr, "repository not found", "allowHosts")

	s.configure("reckon.yaml", "allowHosts: [127.0.0.1]")
	theirs := s.runRenderer("kustomize", "build", "shop")
	s.checkSameObjects(fmt.Sprintf("repoURL: %q, path: shop", s.repoURL()), theirs)
}

func TestASubmoduleThatIsAwayStopsOnlyItsReadersAndOnlyForSoLong(t *testing.T) {
	s := newSite(t)
	base := check.Must(lab.NewRepo(t.Context(), s.path("git/base")))(t)
	check.Must(base.Commit(t.Context(), "Base", lab.Files{"b.yaml": configMap("b", "1")}))(t)
	s.runGit("submodule", "add", "-q", s.git.URL+"/base", "base")
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.git.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasPrefix(r.URL.Path, "/base") && lab.Down(w, r)
	})
	s.app("shop", automated)
	s.app("base", automated)
	s.start()
	s.awaitSync("shop", model.Synced)
	s.await("base", "the submodule's error", func(status model.Status) bool {
		return strings.Contains(status.Error, "submodule base")
	})

	s.git.Intercept(func(http.ResponseWriter, *http.Request) bool { return false })
	s.run("refresh base")
	s.awaitSync("base", model.Synced)
}

func TestASettingGetsPastAWrongDigest(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	const index = "{entries: {door: [{version: 1.0.0, digest: abc, urls: ['oci://%s/door:1.0.0']}]}}"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, index, charts.registry())
	}))
	t.Cleanup(server.Close)

	s.define("shop", fmt.Sprintf("source: {repoURL: %q, chart: door, targetRevision: 1.0.0}", server.URL))
	s.start()
	s.await("shop", "the digest's error", func(status model.Status) bool {
		return strings.Contains(status.Error, "ignoreIndexDigests")
	})
	s.configure("reckon.yaml", fmt.Sprintf("ignoreIndexDigests: [%q]", server.URL))
	s.awaitSync("shop", model.OutOfSync)
}

func TestARemoteBaseIsReadWithoutLoadRestrictions(t *testing.T) {
	s := newSite(t)
	s.commit(
		"base/kustomization.yaml", "resources: [a.yaml]",
		"base/a.yaml", configMap("from-base", "1"),
		"shop/kustomization.yaml", fmt.Sprintf("resources: [%q]", s.repoURL()+"//base"),
	)
	s.configure("conf.d/cm.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm},
  data: {kustomize.buildOptions: --load-restrictor LoadRestrictionsNone}}`)
	s.define("shop", s.source("shop"))
	check.Contains(t, s.run("render shop"), "from-base")
}
