package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestRollbackWorksWithoutGitAndPins(t *testing.T) {
	s := newSite(t)
	first := s.commit("shop/a.yaml", configMap("a", "1"), "shop/old.yaml", configMap("old", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	second := s.commit("shop/a.yaml", configMap("a", "2"), "shop/old.yaml", configMap("new", "1"))
	s.run("daemon --once")

	s.git.Intercept(lab.Down)
	s.ok(lab.Files{"state/private/mirrors": lab.Gone}.Write(s.dir))
	check.Contains(t, s.exits(2, "rollback shop 9").stderr, "1 ("+first[:7]+"), 2 ("+second[:7]+")")
	s.run("rollback shop 1")
	s.has("configmaps/a", "data.value", "1")
	s.absent("configmaps/new")

	s.git.Intercept(nil)
	third := s.commit("shop/a.yaml", configMap("a", "3"))
	s.start()
	status := s.await("shop", "has seen the commit", func(st model.Status) bool { return st.Revision == third })
	check.Equal(t, "state", fmt.Sprint(status.Sync, " ", status.SyncedRevision), "OutOfSync "+first)
	check.Contains(t, condition(status, model.Pinned), "reckon resume shop")

	s.edit("configmaps/old", "data: {value: edited}")
	s.untilHas("configmaps/old", "data.value", "1")
	s.exits(2, "sync shop")

	s.run("resume shop")
	s.awaitGood("shop", third)
	s.absent("configmaps/old")
	check.Equal(t, "syncs", s.syncOutcomes("shop")[2:], []string{
		"rollback Succeeded",
		"self-heal Succeeded",
		"auto Succeeded",
	})
	check.Equal(t, "drift", s.drift("shop"), []string{`old changed kubectl-edit healed data.value="1"/"edited"`})
}

func TestASuspensionStopsHealingAndExpires(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.run("suspend shop --for 2h")
	s.start()
	s.edit("configmaps/a", "data: {value: repaired}")
	s.awaitSync("shop", model.OutOfSync)
	s.run("refresh")
	s.has("configmaps/a", "data.value", "repaired")
	check.Contains(t, s.run("history shop"), "Suspended")

	s.run("suspend shop --for 1s")
	s.untilHas("configmaps/a", "data.value", "1")
	check.Equal(t, "conditions", s.awaitSync("shop", model.Synced).Conditions, nil)
}

func TestDryRunAndOneResource(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/all.yaml", documents(configMaps("c", 3), job("migrate", "migrate:1", argo+"hook: PreSync")),
		"shop/bad.yaml", configMap("Bad", "1"),
	)
	s.app("shop", observeOnly)
	check.Equal(t, "the dry run", steps(rows[model.Sync](s, "sync shop --dry-run")[0])[:3], []string{
		"hook Job/migrate planned", "create ConfigMap/Bad failed", "create ConfigMap/c0 planned",
	})
	check.Equal(t, "what it left", slices.Concat(s.requests(0, realWrite), s.syncOutcomes("shop")), nil)

	s.run("sync shop --resource cm/c0 --resource :ConfigMap:c1")
	s.present("configmaps/c0", "configmaps/c1")
	s.absent("configmaps/c2", "jobs/migrate")
	check.Equal(t, "syncedRevision", s.status("shop").SyncedRevision, "")
	check.Contains(t, s.exits(2, "sync shop --resource ConfigMap/c7").stderr, "did you mean")
}
