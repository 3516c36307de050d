package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestRule9APlaceholdersValueStaysMaskedWhereItIsCopied(t *testing.T) {
	s := newSite(t)
	v := s.startVault()
	v.settings("root", "", "")
	v.post("secret/data/shop", `{"data": {"pw": "MARKER-first", "port": 5432}}`)
	const data = "data: {value: 'db://till:<pw>@host:<port>/x', level: info, note: none}"
	sha := s.commit("shop/a.yaml", strings.Replace(configMap("a", "1", avpPath), `data: {value: "1"}`, data, 1))
	s.defineWithPlugin("shop", "{name: argocd-vault-plugin}")
	d := s.start("--log-level", "debug")
	s.awaitGood("shop", sha)
	s.has("configmaps/a", "data.value", "db://till:MARKER-first@host:5432/x")

	s.edit("configmaps/a", "data: {added: MARKER-first, note: was MARKER-first, level: debug}")
	s.untilHas("configmaps/a", "data.note", "none")
	s.awaitGood("shop", sha)
	check.Contains(t, s.run("drift --diff"), "data.added", "data.note", "debug")

	// The copy outlives the value that it was made from.
	v.post("secret/data/shop", `{"data": {"pw": "MARKER-second", "port": 5432}}`)
	s.run("refresh --hard")
	s.untilHas("configmaps/a", "data.value", "db://till:MARKER-second@host:5432/x")
	s.awaitGood("shop", sha)
	s.run("refresh --hard")
	check.Equal(t, "the sync status", s.status("shop").Sync, model.Synced)
	d.stop()
	s.checkNoMarker(s.outputOfEveryReader() + s.contentOfStateFolder() + d.log())
}

func TestRule9AFailedRenderStoresNoValue(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}",
		"shop/templates/a.yaml", secret("a", "{{ tpl .Values.pw . }}{{ range .Values.more }}{{ end }}"),
		"patched/kustomization.yaml", "resources: [a.yaml]",
		"patched/a.yaml", secret("a", "old"),
	)
	const patch = `"- op: add\n  path: /stringData/a\n    value: MARKER-patch\n"`
	sources := map[string]string{
		"cannot parse template": "shop, helm: {valuesObject: {pw: 'MARKER-{{MARKER}}'}}",
		"can't iterate over":    "shop, helm: {valuesObject: {pw: a, more: MARKER-range}}",
		"unable to parse":       "patched, kustomize: {patches: [{target: {kind: Secret}, patch: " + patch + "}]}",
	}

	shown := ""
	for cause, source := range sources {
		s.define("shop", s.source(source))
		o := s.exits(1, "daemon --once")
		check.Contains(t, s.status("shop").Error, cause)
		shown += o.stdout + o.stderr
	}
	s.checkNoMarker(shown + s.outputOfEveryReader() + s.contentOfStateFolder())
}
