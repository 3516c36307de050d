package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// child is an Application to commit to git. It syncs the repository's folder of the same name.
func (s *site) child(name string, metadata ...string) string {
	app := s.application(name, s.source(name), "syncPolicy: "+automated)
	more := strings.Join(metadata, ", ")
	return strings.Replace(app, "{name: "+name+"}", "{name: "+name+", namespace: argocd, "+more+"}", 1)
}

const cascadeFinalizer = "finalizers: [resources-finalizer.argocd.argoproj.io]"

func TestChildrenRunInWavesAndOutliveARestart(t *testing.T) {
	s := newSite(t)
	sha := s.commit("root/apps.yaml", documents(s.child("db"), s.child("web", "annotations: {"+wave(1)+"}")),
		"db/job.yaml", job("setup", "slow"), "web/a.yaml", configMap("a", "1"))
	s.app("root", automated)
	d := s.start()
	s.awaitWaiting("root", "Application db to be Healthy")
	s.absent("configmaps/a")

	s.finishPods()
	root := s.awaitGood("root", sha)
	resources := fmt.Sprint(root.Resources[0].ResourceKey, ", ", root.Resources[1].ResourceKey)
	check.Equal(t, "the parent's resources", resources, "Application db, Application web")
	s.present("configmaps/a")
	check.Lacks(t, strings.Join(s.requests(0, nil), " "), "argoproj.io")
	check.Contains(t, s.run("render web"), "name: a")
	check.Contains(t, s.exits(2, "app remove web").stderr, "rendered by root")

	s.commit("web/bad.yaml", job("bad", "broken"))
	s.run("refresh web")
	s.await("root", "has its child's health", func(st model.Status) bool { return st.Health == model.Degraded })

	d.stop()
	s.git.Intercept(lab.Down)
	s.edit("configmaps/a", "data: {value: edited}")
	s.start()
	s.untilHas("configmaps/a", "data.value", "1")
}

func TestAPrunedChildTakesItsObjectsOnlyWithTheFinalizer(t *testing.T) {
	s := newSite(t)
	s.commit(
		"root/keep.yaml", configMaps("k", 8),
		"root/apps.yaml", documents(s.child("going", cascadeFinalizer), s.child("plain")),
		"going/all.yaml", documents(
			s.child("inner", cascadeFinalizer),
			configMap("first", "1", wave(1)),
			configMap("kept", "1", syncOption+"Delete=confirm"),
			job("drain", "drain:1", argo+"hook: PreDelete"),
			job("sweep", "sweep:1", "helm.sh/hook: post-delete"),
		),
		"inner/a.yaml", configMap("inner", "1"),
		"plain/a.yaml", configMap("plain", "1"),
	)
	s.app("root", automated)
	s.run("daemon --once")
	s.present("configmaps/inner")

	s.commit("root/apps.yaml", lab.Gone)
	s.run("daemon --once")
	s.absent("configmaps/first", "configmaps/inner")
	s.present("configmaps/plain", "configmaps/kept")
	check.Equal(t, "the removal", steps(s.syncs("going")[1]), []string{
		"hook Job/drain done",
		"prune ConfigMap/first done",
		"prune ConfigMap/kept skipped",
		"prune Application/inner done",
		"hook Job/sweep done",
	})

	check.Equal(t, "applications", len(rows[model.Status](s, "status")), 1)
	s.run("app remove going --cascade --force")
	s.absent("configmaps/kept")
}

func TestAChildCountsWithItsObjects(t *testing.T) {
	s := newSite(t)
	s.commit(
		"root/keep.yaml", configMaps("k", 3),
		"root/big.yaml", s.child("big", cascadeFinalizer),
		"big/all.yaml", configMaps("c", 6),
	)
	s.app("root", automated)
	s.run("daemon --once")

	s.commit("root/big.yaml", lab.Gone)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "PruneHeld")
	s.present("configmaps/c0")
	s.run("sync root --prune")
	s.absent("configmaps/c0")
}

func TestRule10AChildGetsNoMoreThanItsParent(t *testing.T) {
	s := newSite(t)
	inProject := func(app string) string { return app + "  project: site\n" }
	const project = `{kind: AppProject, metadata: {name: site}, ` +
		`spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: %s}]}}`
	s.configure("conf.d/project.yaml", fmt.Sprintf(project, s.ns))

	const projectInGit = `{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default}, ` +
		`spec: {sourceRepos: ["*"]}}` + "\n"
	children := documents(
		s.child("root"),
		s.child("mine"),
		s.child("free"),
		inProject(s.child("loop")),
		inProject(strings.Replace(s.child("local"), s.repoURL(), s.repo.Dir, 1)),
		inProject(strings.Replace(s.child("away"), "namespace: "+s.ns, "namespace: default", 1)),
		projectInGit,
	)
	s.commit(
		"root/apps.yaml", children,
		"loop/root.yaml", s.child("root"),
		"mine/a.yaml", configMap("a", "1"),
		"free/b.yaml", configMap("b", "1"),
		"local/b.yaml", configMap("b", "1"),
	)
	s.configure("conf.d/root.yaml", inProject(s.child("root")))
	s.app("mine", observeOnly)

	check.Contains(t, s.exits(1, "daemon --once").stdout,
		"cycle: root renders root",
		"cycle: root renders loop renders root",
		"clashes with the one at",
		"put it in conf.d/default.yaml",
		"free: InvalidSpecError: rendered by root: spec.project: would have no limits",
		"names a folder of this node",
		`does not allow the namespace "default"`,
	)
	s.absent("configmaps/a", "configmaps/b")
}

func TestObjectsThatTheProjectForbidsAreNotCalledMissing(t *testing.T) {
	s := newSite(t)
	s.configure("conf.d/project.yaml", `{kind: AppProject, metadata: {name: default}, `+
		`spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: "*"}]}}`)
	s.commit("shop/a.yaml", namespace(s.ns))
	s.app("shop", observeOnly)
	s.exits(1, "daemon --once")
	check.Equal(t, "the health", s.status("shop").Health, model.HealthUnknown)
}

func TestAForbiddenObjectFailsTheSyncUpFront(t *testing.T) {
	s := newSite(t)
	s.configure("conf.d/project.yaml", `{kind: AppProject, metadata: {name: default}, `+
		`spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: "*"}]}}`)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/a.yaml", documents(configMap("a", "2"), namespace(s.ns+"-more")))
	check.Contains(t, s.exits(1, "sync shop").stdout, "clusterResourceWhitelist")

	s.start()
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.absent("/api/v1/namespaces/" + s.ns + "-more")
}

func TestARevisionWaitsForItsWindow(t *testing.T) {
	s := newSite(t)
	setWindow := func(text string) {
		s.configure("conf.d/project.yaml", `{kind: AppProject, metadata: {name: default},
  spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: "*"}],
  syncWindows: [{applications: ["*"], timeZone: Asia/Kathmandu, `+text+`}]}}`)
	}

	setWindow(`kind: deny, schedule: "* * * * *", duration: 1h`)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	status := s.awaitSync("shop", model.OutOfSync)
	check.Contains(t, condition(status, model.SyncWindow), "revision "+sha[:7]+" is waiting")
	check.Contains(t, s.exits(2, "sync shop").stderr, "manualSync")
	s.absent("configmaps/a")

	opens := time.Now().Add(3 * time.Second).Truncate(time.Second)
	zone := check.Must(time.LoadLocation("Asia/Kathmandu"))(t)
	// In a time layout, "5 4 15" stands for the second, the minute and the hour.
	setWindow(opens.In(zone).Format(`kind: allow, schedule: "5 4 15 * * *", duration: `) + "1h")
	s.awaitGood("shop", sha)
	if began := s.syncs("shop")[0].StartedAt.Std(); began.Before(opens) {
		t.Fatalf("the sync began at %s, and the window opened at %s", began, opens)
	}
}

func TestARenamedChildHandsItsObjectsOver(t *testing.T) {
	s := newSite(t)
	named := func(i int) string {
		return strings.Replace(s.child("z", cascadeFinalizer), "name: z,", fmt.Sprintf("name: z%d,", i), 1)
	}
	s.commit("root/keep.yaml", configMaps("k", 6), "root/z.yaml", named(0), "z/a.yaml", configMap("a", "1"))
	s.app("root", automated)
	s.run("daemon --once")
	uid := s.live("configmaps/a").GetUID()

	// The first three renames meet one-shot runs, and the others a daemon.
	for i := 1; i <= 6; i++ {
		if i == 4 {
			s.start()
		}
		sha := s.commit("root/z.yaml", named(i))
		if i < 4 {
			s.run("daemon --once")
		} else {
			s.run("refresh root")
			s.awaitGood("root", sha)
		}
		s.has("configmaps/a", "metadata.uid", string(uid))
	}
}

func TestADeletionThatIsStuckShowsAndYieldsToAFix(t *testing.T) {
	s := newSite(t)
	drain := func(image string) string { return job("drain", image, argo+"hook: PreDelete") }
	sha := s.commit(
		"root/keep.yaml", configMaps("k", 6),
		"root/d.yaml", s.child("d", cascadeFinalizer),
		"d/a.yaml", configMap("a", "1"),
		"d/hook.yaml", drain("broken"),
	)
	s.app("root", automated)
	s.start()
	s.awaitGood("root", sha)

	s.commit("root/d.yaml", lab.Gone)
	s.run("refresh root")
	s.await("d", "says that it is stuck", func(st model.Status) bool {
		return strings.Contains(condition(st, model.DeletionError), "Job")
	})

	s.commit("root/more.yaml", configMap("more", "1"))
	s.run("refresh root")
	s.await("root", "says so too", func(st model.Status) bool { return condition(st, model.DeletionError) != "" })
	s.present("configmaps/a")

	sha = s.commit("d/hook.yaml", drain("drain:1"))
	s.run("refresh")
	s.awaitGood("root", sha)
	s.absent("configmaps/a")
}

func TestADeletionWaitsWhileSuspendedAndEndsWithARevert(t *testing.T) {
	s := newSite(t)
	sha := s.commit(
		"root/keep.yaml", configMaps("k", 6),
		"root/e.yaml", s.child("e", cascadeFinalizer),
		"e/a.yaml", configMap("a", "1"),
		"e/hook.yaml", job("drain", "slow", argo+"hook: PreDelete"),
	)
	s.app("root", automated)
	s.start()
	s.awaitGood("root", sha)
	uid := s.live("configmaps/a").GetUID()

	s.run("suspend e")
	removed := s.commit("root/e.yaml", lab.Gone)
	s.run("refresh root")
	s.await("e", "waits", func(st model.Status) bool {
		return strings.Contains(condition(st, model.Deleting), "suspended")
	})
	s.absent("jobs/drain")

	s.run("resume e")
	s.awaitWaiting("e", "the PreDelete hook")

	sha = s.commit("root/e.yaml", s.child("e", cascadeFinalizer))
	s.run("refresh root")
	s.awaitGood("root", sha)
	s.until("the removal has ended", func() (bool, string) {
		return s.syncs("e")[1].Phase == model.Superseded, fmt.Sprint(s.syncOutcomes("e"))
	})
	check.Equal(t, "its cause", fmt.Sprint(s.syncs("e")[1].Trigger, s.syncs("e")[1].Revision), "auto"+removed)
	s.has("configmaps/a", "metadata.uid", string(uid))
}

func TestRule9AChildsHelmValuesAreMasked(t *testing.T) {
	s := newSite(t)
	childWith := func(value string) string {
		source := "path: c, helm: {parameters: [{name: pw, value: " + value + "}]}}"
		return strings.Replace(s.child("c"), "path: c}", source, 1)
	}
	s.commit("root/c.yaml", childWith("marker-one"), "c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
	s.app("root", observeOnly)
	s.run("sync root")

	s.commit("root/c.yaml", childWith("marker-two"))
	s.run("refresh root")
	shown := s.exits(1, "diff root").stdout + s.run("render root")
	check.Contains(t, shown, "parameters", "(secret")
	check.Lacks(t, shown, "marker-")
}

func TestAMistypedGuardWarnsAndStillGuards(t *testing.T) {
	s := newSite(t)
	s.commit("shop/keep.yaml", configMaps("k", 3), "shop/a.yaml", configMap("a", "1", syncOption+"Prune=False"))
	s.app("shop", automated)
	check.Contains(t, s.run("daemon --once"), `"False" is no value of Prune`)
	s.commit("shop/a.yaml", lab.Gone)
	s.exits(1, "daemon --once")
	s.present("configmaps/a")
}

func TestAPartialSyncGetsPastAStuckWave(t *testing.T) {
	s := newSite(t)
	s.commit("shop/all.yaml", documents(deployment("first", "slow"), configMap("after", "1", wave(1))))
	s.app("shop", automated)
	s.start()
	s.await("shop", "says what it waits for", func(st model.Status) bool {
		return strings.Contains(condition(st, model.SyncWaiting), "first to be Healthy")
	})

	s.run("sync shop --resource cm/after")
	s.present("configmaps/after")
	check.Contains(t, s.syncs("shop")[0].Message, "an operator's sync took its place")
}
