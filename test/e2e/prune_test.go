package e2e

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const syncOption = "argocd.argoproj.io/sync-options: "

func TestALargePruneIsHeld(t *testing.T) {
	s := newSite(t)
	s.commit("shop/many.yaml", configMaps("c", 5), "shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/many.yaml", lab.Gone, "shop/a.yaml", configMap("a", "2"))
	s.exits(1, "daemon --once")
	check.Contains(t, condition(s.status("shop"), model.PruneHeld),
		"5 of the application's 6", "reckon sync shop --prune")
	s.has("configmaps/a", "data.value", "2")

	// Neither a heal nor a commit that makes the application larger lifts the hold.
	s.edit("configmaps/a", `data: {value: edited}`)
	s.commit("shop/more.yaml", configMaps("d", 8))
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "2")
	s.present("configmaps/c0", "configmaps/c4", "configmaps/d7")

	s.run("sync shop --prune")
	s.absent("configmaps/c0", "configmaps/c4")
	check.Equal(t, "conditions", s.status("shop").Conditions, nil)
}

func TestPruningEverythingNeedsAllowEmpty(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/README", "")
	s.app("shop", automated)
	s.run("daemon --once")
	s.commit("shop/a.yaml", lab.Gone)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "PruneHeld")
	s.present("configmaps/a")

	s.app("shop", `{automated: {prune: true, allowEmpty: true}}`)
	s.run("daemon --once")
	s.absent("configmaps/a")
}

func TestProtectedKindsNeedConsent(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	crd := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/valves." + group
	space := "/api/v1/namespaces/" + s.ns + "-extra"
	s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/rest.yaml", documents(
			namespace(s.ns+"-extra"),
			definition(group),
			claim("data"),
			claim("cache", syncOption+"Prune=true"),
			configMap("pinned", "1", syncOption+"Prune=false"),
		),
	)
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/rest.yaml", lab.Gone)
	s.exits(1, "daemon --once")
	s.absent("persistentvolumeclaims/cache")
	s.run("sync shop --prune")
	s.present(crd, space, "persistentvolumeclaims/data", "configmaps/pinned")
	check.Contains(t, s.run("status shop"), "--prune --force", "Prune=false")

	s.run("sync shop --prune --force")
	for _, object := range []string{crd, space, "persistentvolumeclaims/data"} {
		s.untilHas(object, "kind", "")
	}
	s.present("configmaps/pinned")
}

func TestOnlyWhatReckonMadeIsPruned(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMaps("a", 3), "shop/b.yaml", configMap("b", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	// Both carry reckon's marks: one is a copy, and one has replaced reckon's object.
	instance := s.live("configmaps/b").GetLabels()["reckon/instance"]
	marks := "  labels: {reckon/instance: '" + instance + "'}\n  annotations: {reckon/app: shop}\n"
	s.delete("configmaps/b")
	for _, name := range []string{"b", "copy"} {
		s.ok(s.cluster.Create(t.Context(), s.apiPath("configmaps"), "operator", "metadata:\n  name: "+name+"\n"+marks))
	}
	s.commit("shop/b.yaml", lab.Gone)
	s.run("daemon --once")
	s.run("sync shop --prune --force")
	s.present("configmaps/b", "configmaps/copy")
}

func TestAnObjectThatMovesIsHandedOver(t *testing.T) {
	s := newSite(t)
	s.commit(
		"east/a.yaml", configMap("a", "1"),
		"east/moving.yaml", configMap("moving", "1"),
		"west/b.yaml", configMap("b", "1"),
	)
	s.app("east", automated)
	s.app("west", automated)
	s.run("daemon --once")
	uid := s.live("configmaps/moving").Text("metadata.uid")

	s.commit("east/moving.yaml", lab.Gone, "west/moving.yaml", configMap("moving", "2"))
	s.run("sync east --prune")
	s.has("configmaps/moving", "metadata.uid", uid)
	s.run("daemon --once")
	s.has("configmaps/moving", "metadata.uid", uid)
	s.has("configmaps/moving", "metadata.annotations.reckon/app", "west")

	s.commit("east/moving.yaml", configMap("moving", "3"))
	s.exits(1, "daemon --once")
	check.Contains(t, condition(s.status("east"), model.SharedResourceWarning), "belongs to the application west")
	s.run("sync east")
	s.has("configmaps/moving", "data.value", "2")
}

func TestAnObjectThatMovesToABrokenApplicationIsKept(t *testing.T) {
	s := newSite(t)
	s.commit(
		"east/a.yaml", configMaps("a", 2),
		"east/old.yaml", configMap("old", "1"),
		"east/moving.yaml", configMap("moving", "1"),
		"west/b.yaml", configMap("b", "1"),
	)
	s.app("east", automated)
	s.app("west", automated)
	s.run("daemon --once")
	uid := s.live("configmaps/moving").Text("metadata.uid")

	s.commit(
		"east/old.yaml", lab.Gone,
		"east/moving.yaml", lab.Gone,
		"west/moving.yaml", configMap("moving", "2"),
		"west/b.yaml", "kind: [",
	)
	s.exits(1, "daemon --once")
	s.absent("configmaps/old")
	check.Contains(t, s.run("status east"), "may have moved to the application west")

	s.commit("west/b.yaml", configMap("b", "1"))
	s.run("daemon --once")
	s.has("configmaps/moving", "metadata.uid", uid)
}

func TestRemovingAnApplicationDeletesOnlyWithCascade(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", documents(
		configMap("a", "1"),
		configMap("kept", "1", syncOption+"Delete=false"),
		claim("data"),
	))
	s.app("shop", automated)
	s.start()

	s.run("wait shop")

	s.run("app remove shop")
	check.Equal(t, "status", s.run("status -o json"), "[]\n")
	check.Contains(t, s.run("history shop"), "Synced")
	s.present("configmaps/a")

	s.run("app remove shop --cascade")
	s.absent("configmaps/a")
	s.present("configmaps/kept", "persistentvolumeclaims/data")
}
