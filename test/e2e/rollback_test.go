package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// awaitMessageOf waits until an application has a condition, and returns its message.
func (s *site) awaitMessageOf(app string, kind model.ConditionType) string {
	s.Helper()
	status := s.await(app, "has "+string(kind), func(st model.Status) bool { return condition(st, kind) != "" })
	return condition(status, kind)
}

// annotate defines an automated application with some annotations, such as "reckon/auto-rollback: 1s".
func (s *site) annotate(app string, annotations ...string) {
	s.Helper()
	definition := s.application(app, s.source(app), "syncPolicy: "+automated)
	meta := fmt.Sprintf("{name: %s, annotations: {%s}}", app, strings.Join(annotations, ", "))
	s.configure("conf.d/"+app+".yaml", strings.Replace(definition, "{name: "+app+"}", meta, 1))
}

// waitedFor is the time that has counted against an application's deadline, as it is on disk.
func (s *site) waitedFor(app string) time.Duration {
	s.Helper()
	text := s.sql(fmt.Sprintf("select coalesce(state ->> '$.trial.waited', 0) from apps where name = '%s'", app))
	return check.Must(time.ParseDuration(text + "ns"))(s)
}

func (s *site) awaitWaited(app string, d time.Duration) {
	s.Helper()
	s.until("the deadline has begun to run", func() (bool, string) {
		waited := s.waitedFor(app)
		return waited >= d, waited.String()
	})
}

func testABadReleaseRollsItselfBackAcrossARestart(s *podSite) {
	const works = "trap exit TERM; sleep 1d & wait"
	first, fixed := s.loadImage("till:1", works, nil), s.loadImage("till:3", works, nil)
	// With no readiness probe it is ready for as long as it runs, and so reads Healthy before its first crash.
	bad := s.loadImage("till:2", "sleep 2; echo no drawer; exit 3", nil)
	good := s.commit("shop/till.yaml", podDeployment("till", first))
	s.configure("reckon.yaml", `{autoRollback: 20s, schedules: {git: "@every 1h", cluster: "@every 2s"}}`)
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", good)

	s.commitAndRefresh("shop/till.yaml", podDeployment("till", bad), "shop/new.yaml", configMap("new", "1"))
	s.awaitCause("shop", "till", model.ReasonCrashLoop)
	s.awaitWaited("shop", 2*time.Second)
	d.kill()
	check.Equal(s, "the last healthy revision", s.status("shop").LastHealthy.Revision, good)
	check.Equal(s, "the syncs so far", s.syncOutcomes("shop"), []string{"auto Succeeded", "auto Succeeded"})
	s.start()

	check.Contains(s, s.awaitMessageOf("shop", model.AutoRolledBack), "not Healthy within 20s", "exited with code 3")
	s.await("shop", "is Healthy again", func(st model.Status) bool { return st.Health == model.Healthy })
	s.has("deployments/till", image, first)
	s.absent("configmaps/new")
	check.Contains(s, s.run("explain shop"), "Cause of the rollback", "| no drawer", "(auto-rollback, Succeeded)")

	unrelated := s.commitAndRefresh("README.md", "Tills.")
	s.awaitPolls("shop", 2)
	check.Equal(s, "the revision", s.status("shop").Revision, unrelated)
	s.has("deployments/till", image, first)

	s.awaitGood("shop", s.commitAndRefresh("shop/till.yaml", podDeployment("till", fixed)))
	check.Equal(s, "the conditions", s.status("shop").Conditions, nil)
	check.Equal(s, "the triggers", s.sql(`select group_concat(trigger) from syncs`), "auto,auto,auto-rollback,auto")
	s.present("configmaps/new")
}

// startHealthy runs the daemon until an application with a till and some annotations is Healthy.
func (s *site) startHealthy(annotations ...string) (revision string) {
	s.Helper()
	revision = s.commit("shop/till.yaml", deployment("till", "till:1"))
	s.annotate("shop", annotations...)
	s.start()
	s.awaitGood("shop", revision)
	return revision
}

func TestTheDeadlineCountsOnlyWhileTheClusterIsSeen(t *testing.T) {
	s := newSite(t)
	link := s.throughLink()
	s.startHealthy("reckon/auto-rollback: 8s")
	s.commitAndRefresh("shop/till.yaml", deployment("till", "broken:2"))
	s.awaitWaited("shop", time.Millisecond)

	link.LeadTo("")
	s.awaitSync("shop", model.SyncUnknown)
	waited := s.waitedFor("shop")
	time.Sleep(8*time.Second - waited)
	check.Equal(t, "the time that has counted", s.waitedFor("shop"), waited)

	link.LeadTo(s.cluster.Address)
	back := time.Now()
	s.awaitMessageOf("shop", model.AutoRolledBack)
	if took := time.Since(back); took < 8*time.Second-waited {
		t.Errorf("it was rolled back %s after the cluster came back, with %s counted before", took, waited)
	}
	s.untilHas("deployments/till", image, "till:1")
}

func TestAResumeTriesARejectedRevisionAgain(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.startHealthy("reckon/auto-rollback: 3s")
	// The sync waits for the till, so its PostSync hook never runs and is no obstacle.
	s.commit("shop/till.yaml", deployment("till", "broken:2"),
		"shop/hook.yaml", job("smoke", "smoke:1", argo+"hook: PostSync"))
	s.awaitMessageOf("shop", model.AutoRolledBack)
	s.untilHas("deployments/till", image, "till:1")
	s.delete("deployments/till")
	s.untilHas("deployments/till", image, "till:1")

	s.run("resume shop")
	want := []string{
		"auto Succeeded", "auto Superseded", "auto-rollback Succeeded", "self-heal Succeeded",
		"auto Superseded", "auto-rollback Succeeded",
	}
	s.until("it is tried, and rolled back again", func() (bool, string) {
		got := s.syncOutcomes("shop")
		return slices.Equal(got, want), fmt.Sprint(got)
	})
	s.absent("jobs/smoke")
}

func TestARevisionWhoseHooksRanIsRolledBackOnlyIfAllowed(t *testing.T) {
	s := newSite(t)
	s.startHealthy("reckon/auto-rollback: 3s")
	s.commitAndRefresh("shop/till.yaml", deployment("till", "broken:2"),
		"shop/hook.yaml", job("migrate", "migrate:1", argo+"hook: PreSync"))
	check.Contains(t, s.awaitMessageOf("shop", model.RollbackHeld), "its hooks have run")
	s.untilHas("deployments/till", image, "broken:2")

	s.annotate("shop", "reckon/auto-rollback: 3s", `reckon/auto-rollback-after-hooks: "true"`)
	s.awaitMessageOf("shop", model.AutoRolledBack)
	s.untilHas("deployments/till", image, "till:1")
}

func TestWhatIsNeverRolledBack(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", `{autoRollback: 1s, schedules: {git: "@every 1s", cluster: "@every 1s"}}`)
	good := s.commit("first/a.yaml", deployment("first", "broken:1"), "exempt/a.yaml", deployment("exempt", "till:1"),
		"shop/web.yaml", web("web:1", "1"), "shop/canary.yaml", canary("iterations: 1"))
	s.annotate("first")
	s.annotate("shop")
	s.annotate("exempt", "reckon/auto-rollback: off")
	s.start()
	s.awaitAllGood([]string{"exempt", "shop"}, good)

	s.commit("first/a.yaml", deployment("first", "broken:2"), "exempt/a.yaml", deployment("exempt", "broken:2"),
		"shop/web.yaml", web("broken:2", "1"))
	s.awaitCause("shop", "web", model.ReasonCrashLoop)
	s.awaitPolls("shop", 5)
	for _, name := range []string{"first", "exempt", "web"} {
		s.has("deployments/"+name, image, "broken:2")
	}
	check.Equal(t, "the rollbacks", s.sql("select count(*) from syncs where trigger = 'auto-rollback'"), "0")
}

func TestARollbackSaysSoIfNothingHasBeenSynced(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", observeOnly)
	s.run("refresh shop")
	check.Contains(t, s.exits(2, "rollback shop").stderr, "no sync of it has succeeded yet")
	s.absent("configmaps/a")
}

func TestARollbackWithNoIDGoesToTheLastHealthyRevision(t *testing.T) {
	s := newSite(t)
	good := s.startHealthy()
	check.Contains(t, s.exits(2, "rollback shop").stderr, "no earlier revision is known to have been Healthy")
	for _, version := range []string{"broken:2", "broken:3"} {
		s.commitAndRefresh("shop/till.yaml", deployment("till", version))
		s.untilHas("deployments/till", image, version)
	}
	// The first bad release has a cause of its own, which ends a moment before that of the second begins.
	s.until("explain advises a rollback of the second bad release", func() (bool, string) {
		text := s.run("explain shop")
		hasSynced := strings.Contains(text, "sync 3 (auto, Succeeded)")
		return hasSynced && strings.Contains(text, "reckon rollback shop"), text
	})
	check.Contains(t, s.run("explain shop"), "Last healthy:  "+good[:7])

	check.Equal(t, "the revision", rows[model.Sync](s, "rollback shop")[0].Revision, good)
	s.has("deployments/till", image, "till:1")
	s.awaitMessageOf("shop", model.Pinned)
}

func TestAResumeAppliesTheFixThatWasJustPushed(t *testing.T) {
	s := newSite(t)
	s.startHealthy()
	s.commitAndRefresh("shop/till.yaml", deployment("till", "broken:2"))
	s.untilHas("deployments/till", image, "broken:2")
	s.run("rollback shop")
	s.awaitMessageOf("shop", model.Pinned)
	check.Contains(t, s.run("app list"), "pinned")
	before := len(rows[model.Sync](s, "syncs shop"))

	fix := s.commit("shop/till.yaml", deployment("till", "till:3"))
	s.run("resume shop")
	s.untilHas("deployments/till", image, "till:3")
	syncs := rows[model.Sync](s, "syncs shop")
	check.Equal(t, "the revision of the first sync since", syncs[len(syncs)-before-1].Revision, fix)
}

func TestARollbackSparesAnObjectThatTheBadRevisionTookOver(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.commit("signs/moves.yaml", configMap("moves", "1"), "signs/stays.yaml", configMap("stays", "1"))
	s.app("signs", automated)
	s.awaitGood("signs", s.startHealthy("reckon/auto-rollback: 3s"))

	s.commit("shop/till.yaml", deployment("till", "broken:2"),
		"signs/moves.yaml", lab.Gone, "shop/moves.yaml", configMap("moves", "1"))
	s.awaitMessageOf("shop", model.AutoRolledBack)
	s.untilHas("deployments/till", image, "till:1")
	s.awaitPolls("shop", 3)
	s.present("configmaps/moves")
}

func TestARollbackUndoesARename(t *testing.T) {
	s := newSite(t)
	s.startHealthy("reckon/auto-rollback: 3s")
	s.commitAndRefresh("shop/till.yaml", deployment("till-v2", "broken:2"))
	s.awaitMessageOf("shop", model.AutoRolledBack)
	s.untilHas("deployments/till", image, "till:1")
	s.until("the new one has gone", func() (bool, string) { return s.live("deployments/till-v2") == nil, "" })
}

// startOnPods runs the daemon, with a short deadline and no polls, until a workload is Healthy.
func (s *podSite) startOnPods(workload func(image string) string) (good string) {
	good = s.loadImage("till:1", "trap exit TERM; sleep 1d & wait", nil)
	revision := s.commit("shop/till.yaml", workload(good))
	s.configure("reckon.yaml", "autoRollback: 8s\n"+noPolling)
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", revision)
	return good
}

func testARollbackReplacesTheStuckPodOfAStatefulSet(s *podSite) {
	statefulSet := func(image string) string {
		return strings.Replace(podDeployment("till", image), "Deployment", "StatefulSet", 1)
	}
	good := s.startOnPods(statefulSet)
	s.commitAndRefresh("shop/till.yaml", statefulSet(s.imageName("typo:2")))
	s.awaitMessageOf("shop", model.AutoRolledBack)
	s.await("shop", "is Healthy again", func(st model.Status) bool { return st.Health == model.Healthy })
	s.has("pods/till-0", "spec.containers.0.image", good)
	check.Contains(s, s.syncs("shop")[2].Resources[0].Message, "deleted its pod till-0")
}

func testAReleaseThatRestartsUnseenIsRolledBack(s *podSite) {
	good := s.startOnPods(func(image string) string { return podDeployment("till", image) })
	// Its first restart comes with no pause, so the Deployment may read Healthy throughout.
	const probe = "livenessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 12, periodSeconds: 1}"
	s.commitAndRefresh("shop/till.yaml", podDeployment("till", good, probe))
	check.Contains(s, s.awaitMessageOf("shop", model.AutoRolledBack), "liveness probe")
}
