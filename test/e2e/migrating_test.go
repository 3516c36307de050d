package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestHelmCanDropAndChangeFieldsAfterTheWayBack(t *testing.T) {
	s := newSite(t)
	template := withSpec(tillWith("{{ if .Values.debug }}"+debugVariable+"{{ end }}"), "replicas: {{ .Values.n }}")
	s.commit(lookupChart("shop/values.yaml", "{debug: true, 'n': 2}", "shop/templates/till.yaml", template)...)
	helm := func(line string) {
		s.runRenderer("helm", append(strings.Fields(line), "-n", s.ns, "--kubeconfig", s.path("kubeconfig"))...)
	}
	helm("install shop shop")
	s.app("shop", observeOnly)
	s.run("sync shop")
	spec := s.live("deployments/till").Text("spec")

	check.Contains(t, s.run("app remove shop --transfer-to helm"), "now belong to helm")
	s.has("deployments/till", "spec", spec)
	check.Lacks(t, s.live("deployments/till").Text("metadata"), "reckon")

	helm("upgrade shop shop --take-ownership --set debug=false,n=3")
	s.has("deployments/till", firstContainer+"env", "")
	s.has("deployments/till", "spec.replicas", "3")

	// The objects are no longer reckon's to delete.
	s.run("app remove shop --cascade")
	s.present("deployments/till")
}

func TestAChildIsObservedThroughACopyInTheConfiguration(t *testing.T) {
	s := newSite(t)
	s.commit("root/web.yaml", s.child("web"), "web/a.yaml", configMap("a", "1"))
	s.app("root", observeOnly)
	s.app("web", observeOnly)
	s.run("sync root")
	s.run("refresh")
	check.Equal(t, "the child", s.status("web").Sync, model.OutOfSync)
	s.absent("configmaps/a")

	s.run("sync web")
	uid := s.uid("configmaps/a")
	s.run("app remove web")
	s.run("sync root")
	s.commit("web/a.yaml", configMap("a", "2"))
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "2")
	s.wasNeverDeleted("configmaps/a", uid)
}

func TestWhatHelmOrFluxWouldKeepIsNotPruned(t *testing.T) {
	s := newSite(t)
	current := s.binary
	marked := documents(
		configMap("helm", "1", "helm.sh/resource-policy: keep"),
		configMap("flux", "1", "kustomize.toolkit.fluxcd.io/prune: disabled"),
	)
	s.commit("shop/a.yaml", configMaps("a", 2), "shop/marked.yaml", marked)
	s.app("shop", automated)
	// What the first release stored of these objects says nothing of their marks.
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	s.run("daemon --once")
	s.binary = current

	s.commit("shop/marked.yaml", lab.Gone)
	s.exits(1, "daemon --once")
	syncs := len(s.syncs("shop"))
	s.exits(1, "daemon --once")
	check.Equal(t, "the number of syncs", len(s.syncs("shop")), syncs)
	check.Contains(t, s.run("status shop -o json"), "it has helm.sh/resource-policy: keep", "prune: disabled")
	s.run("sync shop --prune")
	s.present("configmaps/helm", "configmaps/flux")

	s.run("sync shop --prune --force")
	s.absent("configmaps/helm", "configmaps/flux")
}
