package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestChartsFromServersAndThenOffline(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	charts.publish("door", "1.0.0")
	const chart = "{apiVersion: v2, name: own, version: 0.1.0, " +
		"dependencies: [{name: door, version: 1.x, repository: 'oci://%s'}]}"
	s.commit(chartFiles("own", "own", "0.1.0", "own/Chart.yaml", fmt.Sprintf(chart, charts.registry()))...)
	s.app("own", automated)
	httpSource := fmt.Sprintf("source: {repoURL: %s/private, chart: door, targetRevision: 1.*}", charts.http.URL)
	s.define("web", httpSource, "syncPolicy: "+automated)
	ociSource := fmt.Sprintf("source: {repoURL: oci://%s/door, path: ., targetRevision: 1.0.0}", charts.registry())
	s.define("oci", ociSource, "syncPolicy: "+automated)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "authentication failed")

	s.ok(lab.Files{"token": "hunter22"}.Write(s.dir))
	s.run("repo add --helm --username site --token-file token", charts.http.URL+"/private")
	s.run("daemon --once")
	s.present("configmaps/web-door", "configmaps/oci-door", "configmaps/own-door")

	charts.publish("door", "1.1.0")
	s.run("daemon --once")
	s.has("configmaps/web-door", "data.value", "1.1.0")
	check.Equal(t, "the revision", s.status("web").Revision, "1.1.0")

	charts.close()
	s.commit("own/values.yaml", "door: {value: offline}")
	s.exits(1, "daemon --once")
	s.has("configmaps/own-door", "data.value", "offline")
	check.Equal(t, "a pinned version, and a range", fmt.Sprint(s.status("oci").Sync, " ", s.status("web").Sync),
		"Synced Unknown")
	check.Contains(t, s.run("render own"), "own-door")
}

func TestAChartSeesTheRealCluster(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	s.commit(chartFiles("shop", "own", "0.1.0", "shop/values.yaml", "api: "+group+"/v1/Valve")...)
	s.app("shop", automated)
	s.start()
	s.run("wait shop")
	s.has("configmaps/shop-own", "data.valves", "false")
	version := check.Must(s.cluster.Version(t.Context()))(t)
	check.Contains(t, version, "v1."+s.live("configmaps/shop-own").Text("data.kube")+".")

	s.create(definitionsPath, definition(group))
	s.until("the chart sees the new kind", func() (bool, string) {
		s.run("refresh")
		return s.live("configmaps/shop-own").Text("data.valves") == "true", ""
	})
}

func TestRandomValuesStay(t *testing.T) {
	s := newSite(t)
	s.commit(chartFiles("shop", "own", "0.1.0", "shop/templates/key.yaml", secret("key", "{{ randAlphaNum 16 }}"))...)
	s.app("shop", automated)
	s.run("daemon --once")
	check.Contains(t, condition(s.status("shop"), model.RenderWarning), "own/templates/key.yaml makes random values")

	password := s.live("secrets/key").Text("data.password")
	from := s.requestCount()
	s.commit("README", "another commit")
	s.run("daemon --once")
	check.Equal(t, "writes", s.requests(from, lab.Request.Writes), nil)

	s.run("refresh --hard")
	s.delete("secrets/key")
	s.run("daemon --once")
	s.has("secrets/key", "data.password", password)
}

func TestARunawayChartFailsItsApplicationAlone(t *testing.T) {
	s := newSite(t)
	var bomb bytes.Buffer
	zipped := gzip.NewWriter(&bomb)
	packed := tar.NewWriter(zipped)
	s.ok(packed.WriteHeader(&tar.Header{Name: "bomb/zeros", Size: 200 << 20}))
	_, err := packed.Write(make([]byte, 200<<20))
	s.ok(errors.Join(err, packed.Close(), zipped.Close()))

	const doubling = `{{ $a := "x" }}{{ range until 64 }}{{ $a = print $a $a }}{{ end }}`
	s.commit(slices.Concat(
		chartFiles("archive", "own", "0.1.0",
			"archive/charts/bomb.tgz", bomb.String(),
			"shop/a.yaml", configMap("a", "1"),
		),
		chartFiles("loop", "own", "0.1.0", "loop/templates/a.yaml", doubling),
	)...)
	for _, name := range []string{"archive", "loop", "shop"} {
		s.app(name, automated)
	}

	s.exits(1, "daemon --once")
	check.Contains(t, s.status("archive").Error, "larger than the maximum")
	check.Contains(t, s.status("loop").Error, "MiB of memory")
	check.Equal(t, "the other", s.status("shop").Sync, model.Synced)
}

func TestSeveralSourcesWithJsonnetAndOverrides(t *testing.T) {
	s := newSite(t)
	sites := check.Must(lab.NewRepo(t.Context(), s.path("git/sites")))(t)
	setValue := func(value string) string {
		return check.Must(sites.Commit(t.Context(), "Set "+value, lab.Files{"north/shop.yaml": "value: " + value}))(t)
	}
	values := setValue("first")

	const library = "function(name, value) " +
		"{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: {value: value}}"
	const program = "local map = import 'map.libsonnet'; " +
		"function(count) [map('m' + i, std.extVar('app')) for i in std.range(1, count)]"
	sha := s.commit(chartFiles("chart", "own", "0.1.0",
		"chart/.argocd-source.yaml", "helm: {releaseName: lost}",
		"chart/.argocd-source-shop.yaml", "{path: elsewhere, helm: {releaseName: overridden}}",
		"lib/map.libsonnet", library,
		"code/maps.jsonnet", program,
		"code/again.yaml", configMap("overridden-own", "repeated"),
	)...)
	const jsonnetSource = "- {repoURL: %q, path: code, directory: {jsonnet: {libs: [lib], " +
		"extVars: [{name: app, value: $ARGOCD_APP_NAME}], tlas: [{name: count, value: 1 + 1, code: true}]}}}"
	const helmSource = "- {repoURL: %q, path: chart, helm: {valueFiles: [$values/north/$ARGOCD_APP_NAME.yaml]}}"
	s.define("shop", "syncPolicy: "+automated, "sources:",
		fmt.Sprintf(jsonnetSource, s.repoURL()),
		fmt.Sprintf(helmSource, s.repoURL()),
		fmt.Sprintf("- {repoURL: %s/sites, ref: values}", s.git.URL))

	s.run("daemon --once")
	s.has("configmaps/m2", "data.value", "shop")
	s.has("configmaps/overridden-own", "data.value", "first")
	status := s.status("shop")
	check.Equal(t, "revisions", status.Revisions, []string{sha, sha, values})
	check.Contains(t, condition(status, model.RepeatedResourceWarning), "overridden-own")

	values = setValue("second")
	s.run("daemon --once")
	s.has("configmaps/overridden-own", "data.value", "second")
	check.Equal(t, "the third revision", s.status("shop").Revisions[2], values)
	check.Contains(t, s.run("blame cm/overridden-own"), "changed: Set second")
}
