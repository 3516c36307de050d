package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestAChildWhoseSizeCannotBeReadIsNotPruned(t *testing.T) {
	s := newSite(t)
	s.commit(
		"root/keep.yaml", configMaps("k", 3),
		"root/big.yaml", s.child("big", cascadeFinalizer),
		"big/all.yaml", configMaps("c", 6),
	)
	s.app("root", automated)
	s.run("daemon --once")

	// Text in this column makes a read of the child's inventory fail, and no other.
	s.sql("update inventory set hook = 'unreadable' where name = 'c0'")
	s.commit("root/big.yaml", lab.Gone)
	once := s.runToEnd(s.command("daemon", "--once", "--timeout", "30s"))
	check.Contains(t, once.stdout+once.stderr, "the inventory of big")
	check.Equal(t, "the parent's syncs", s.syncOutcomes("root"), []string{"auto Succeeded"})

	// Its true size makes the prune a large one.
	s.sql("update inventory set hook = 0 where name = 'c0'")
	check.Contains(t, s.exits(1, "daemon --once").stdout, "PruneHeld")
	s.present("configmaps/c0", "configmaps/c5")
}

func TestADamagedRecordOfAChildIsShownAndLosesNothing(t *testing.T) {
	s := newSite(t)
	revision := s.commit("root/web.yaml", s.child("web", cascadeFinalizer), "web/a.yaml", configMap("a", "1"))
	s.app("root", automated)
	s.run("daemon --once")
	from := s.requestCount()

	s.cutShort(s.path("state/private/children/web"))
	s.start()
	s.run("refresh root")
	s.awaitGood("root", revision)
	s.awaitGood("web", revision)
	check.Contains(t, strings.Join(s.damageEvents(), " "), "web")
	check.Equal(t, "writes", s.requests(from, realWrite), nil)
}

// failingSync is a PreSync hook that fails, and a SyncFail hook called alarm.
func failingSync(alarmImage string) string {
	return documents(job("migrate", "broken", argo+"hook: PreSync"), job("alarm", alarmImage, argo+"hook: SyncFail"))
}

func TestASyncSaysThatItsSyncFailHookFailed(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/hooks.yaml", failingSync("broken"))
	s.app("shop", automated)
	s.exits(1, "daemon --once")
	check.Contains(t, s.syncs("shop")[0].Message, "migrate", "SyncFail", "alarm")
}

func TestASyncSaysThatItsSyncFailHookWasCutOff(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/hooks.yaml", failingSync("slow"))
	s.app("shop", automated)
	s.start()
	s.awaitWaiting("shop", "SyncFail hook")

	revision := s.commit("shop/a.yaml", configMap("a", "2"), "shop/hooks.yaml", lab.Gone)
	s.run("refresh")
	s.awaitGood("shop", revision)
	first := s.syncs("shop")[0]
	check.Equal(t, "the phase", first.Phase, model.Failed)
	check.Contains(t, first.Message, "migrate", "SyncFail", "alarm")
}

// This test and the next are chiefly for the race detector.
func TestDryRunsBesideSyncsAndHeals(t *testing.T) {
	s := newSite(t)
	version := func(n int) string {
		return documents(configMap("a", fmt.Sprint(n)), configMap(fmt.Sprint("b", n), "1"), configMaps("steady", 8))
	}
	revision := s.commit("shop/all.yaml", version(0))
	s.app("shop", automated)
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitGood("shop", revision)

	for n := 1; n <= 4; n++ {
		revision = s.commit("shop/all.yaml", version(n))
		s.edit(fmt.Sprint("configmaps/steady", n), "data: {value: edited}")
		s.runAtOnce("sync shop --dry-run --prune", "refresh shop", "sync shop --dry-run", "refresh shop --level recent")
		s.awaitGood("shop", revision)
	}
	check.Lacks(t, strings.Join(s.syncOutcomes("shop"), " "), "manual")
	s.has("configmaps/a", "data.value", "4")
	s.absent("configmaps/b3")
}

// runAtOnce runs command lines side by side, each of which must succeed.
func (s *site) runAtOnce(lines ...string) {
	s.Helper()
	outputs := make([][]byte, len(lines))
	errs := make([]error, len(lines))
	var running sync.WaitGroup
	for i, line := range lines {
		running.Go(func() { outputs[i], errs[i] = s.command(strings.Fields(line)...).CombinedOutput() })
	}
	running.Wait()
	for i, err := range errs {
		if err != nil {
			s.Fatalf("reckon %s: %v:\n%s", lines[i], err, outputs[i])
		}
	}
}

func TestAOneShotRunSeesChildrenAndSetsThrough(t *testing.T) {
	s := newSite(t)
	s.commit(
		"root/all.yaml", documents(s.child("middle"), s.child("web"), s.set()),
		"middle/inner.yaml", s.child("inner"),
		"inner/a.yaml", configMap("a", "1"),
		"web/b.yaml", configMap("b", "1"),
	)
	s.app("root", automated)
	for _, version := range []string{"1", "2"} {
		s.commit("inner/a.yaml", configMap("a", version))
		revision := s.commitSites("till:"+version, "north", "south")
		s.run("daemon --once")
		s.has("configmaps/a", "data.value", version)
		for _, app := range []string{"root", "middle", "inner", "web", "north", "south"} {
			check.Equal(t, "the revision of "+app, s.status(app).Revision, revision)
		}
		s.has("deployments/south-till", image, "till:"+version)
	}
}
