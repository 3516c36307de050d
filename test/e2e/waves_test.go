package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const argo = "argocd.argoproj.io/"

func wave(n int) string { return fmt.Sprintf("%ssync-wave: '%d'", argo, n) }

// job makes a Job. A name that ends in a dash is a generateName.
func job(name, image string, annotations ...string) string {
	meta := metadata(name, annotations...)
	if strings.HasSuffix(name, "-") {
		meta = strings.Replace(meta, "name:", "generateName:", 1)
	}
	const spec = "spec:\n  backoffLimit: 0\n" +
		"  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}\n"
	return "apiVersion: batch/v1\nkind: Job\n" + meta + fmt.Sprintf(spec, image)
}

// awaitWaiting waits until the message of an application's running sync contains what.
func (s *site) awaitWaiting(app, what string) {
	s.Helper()
	s.until(app+" waits for "+what, func() (bool, string) {
		all := s.syncs(app)
		if len(all) == 0 {
			return false, fmt.Sprint(all)
		}
		last := all[len(all)-1]
		return last.Phase == model.Running && strings.Contains(last.Message, what), fmt.Sprint(all)
	})
}

// finishPods makes the pod of a slow Job succeed. That pod must be the first in the namespace's list.
func (s *site) finishPods() {
	s.Helper()
	s.until("a pod runs", func() (bool, string) { return s.live("pods").Text("items.0.status.phase") == "Running", "" })
	s.edit("pods/"+s.live("pods").Text("items.0.metadata.name")+"/status", "status: {phase: Succeeded}")
}

var runNumber = regexp.MustCompile(`-\d{10}`)

func TestHooksAndWavesRunInOrder(t *testing.T) {
	s := newSite(t)
	all := documents(
		job("migrate-", "migrate:1", argo+"hook: PreSync"),
		job("seed", "seed:1", "helm.sh/hook: pre-install,pre-upgrade", "helm.sh/hook-weight: '-1'"),
		job("smoke", "smoke:1", argo+"hook: PostSync", argo+"hook-delete-policy: HookSucceeded")+
			"  ttlSecondsAfterFinished: 0\n",
		job("alarm", "alarm:1", argo+"hook: SyncFail"),
		job("test", "broken", "helm.sh/hook: test"),
		configMap("skipped", "1", argo+"hook: Skip"),
		deployment("db", "db:1", wave(-1)),
	)
	sha := s.commit("shop/all.yaml", all, "shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	check.Equal(t, "the sync", runNumber.ReplaceAllString(strings.Join(steps(s.syncs("shop")[0]), ", "), "-N"),
		"hook Job/seed done, hook Job/migrate-"+sha[:7]+"-presync-N done, "+
			"create Deployment/db done, create ConfigMap/a done, hook Job/smoke done")
	s.absent("jobs/smoke", "jobs/alarm", "jobs/test", "configmaps/skipped")
	check.Equal(t, "resources", len(s.status("shop").Resources), 2)
	seed := s.live("jobs/seed").Text("metadata.uid")

	// Neither a heal nor a commit that changes no object runs a hook.
	s.edit("configmaps/a", "data: {value: edited}")
	s.commit("README", "")
	s.run("daemon --once")
	s.has("jobs/seed", "metadata.uid", seed)

	s.commit("shop/a.yaml", configMap("a", "2"))
	s.run("daemon --once")
	if s.live("jobs/seed").Text("metadata.uid") == seed {
		t.Fatal("the hook's earlier object was not replaced")
	}

	s.run("app remove shop --cascade")
	s.untilHas("jobs", "items", "[]")
}

func TestAFailedHookStopsTheSync(t *testing.T) {
	s := newSite(t)
	rest := documents(job("alarm", "alarm:1", argo+"hook: SyncFail"), configMap("a", "1"))
	s.commit(
		"shop/rest.yaml", rest,
		"shop/hook.yaml", job("migrate", "broken", argo+"hook: PreSync", argo+"hook-delete-policy: HookFailed"),
	)
	s.app("shop", automated)
	s.exits(1, "daemon --once")
	check.Equal(t, "the sync", steps(s.syncs("shop")[0]), []string{
		"hook Job/migrate failed",
		"create ConfigMap/a skipped",
		"hook Job/alarm done",
	})
	s.absent("configmaps/a", "jobs/migrate")
	s.present("jobs/alarm")

	// An object that cannot be applied stops it before any hook, SyncFail included.
	s.delete("jobs/alarm")
	s.commit("shop/hook.yaml", documents(
		job("migrate", "migrate:1", argo+"hook: PreSync"),
		valve(s.ns+".lab.invalid", "inlet"),
	))
	check.Contains(t, s.exits(1, "sync shop").stdout, "does not serve Valve")
	s.absent("jobs/migrate", "jobs/alarm")
}

func TestAStuckSyncHoldsNothingUpAndIsSuperseded(t *testing.T) {
	s := newSite(t)
	sha := s.commit(
		"shop/db.yaml", deployment("db", "slow"),
		"shop/a.yaml", configMap("a", "1", wave(1)),
		"signs/b.yaml", configMap("b", "1"),
	)
	s.app("shop", automated)
	s.app("signs", automated)
	d := s.start()
	s.awaitWaiting("shop", "Deployment "+s.ns+"/db to be Healthy")
	s.awaitGood("signs", sha)
	check.Equal(t, "health, as compared meanwhile", rows[model.Status](s, "refresh shop")[0].Health, model.Progressing)

	// The wave has nothing left to apply, and is waited for all the same.
	d.kill()
	s.start()
	s.until("it is redone", func() (bool, string) { return len(s.syncs("shop")) == 2, "" })
	s.awaitWaiting("shop", "db to be Healthy")
	s.absent("configmaps/a")

	sha = s.commit("shop/db.yaml", deployment("db", "db:1"))
	s.run("refresh")
	s.awaitGood("shop", sha)
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Interrupted", "auto Superseded", "auto Succeeded"})
	check.Equal(t, "drift", s.drift("shop"), nil)
}

func TestARunningHookIsTakenUpAfterARestart(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/all.yaml", documents(job("migrate-", "slow", argo+"hook: PreSync"), configMap("a", "1")))
	s.app("shop", automated)
	d := s.start()
	s.awaitWaiting("shop", "PreSync hook")

	d.kill()
	s.start()
	s.finishPods()
	s.awaitGood("shop", sha)
	s.has("jobs", "items.1", "")
}

func TestADegradedWaveFailsAndPruneLastWaitsForHealth(t *testing.T) {
	s := newSite(t)
	pod := func(name, image string) string {
		return "apiVersion: v1\nkind: Pod\n" + metadata(name) + "" +
			"spec: {containers: [{name: main, image: " + image + "}]}\n"
	}
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/old.yaml", configMap("old", "1", syncOption+"PruneLast=true"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/old.yaml", pod("bad", "broken"))
	check.Contains(t, s.exits(1, "sync shop --prune").stdout, "/bad is Degraded", "not reached")
	s.present("configmaps/old")

	s.commit("shop/old.yaml", pod("good", "till"))
	s.run("sync shop --prune")
	s.absent("configmaps/old", "pods/bad")
}
