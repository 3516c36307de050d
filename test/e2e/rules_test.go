package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestRule1TwoTimestamps(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", `schedules: {git: "@every 1h", cluster: "@every 1s"}`)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.git.Intercept(lab.Down)
	s.start()
	check.Equal(t, "reconciledAt before any load has succeeded", s.awaitSync("shop", model.SyncUnknown).ReconciledAt, 0)

	s.git.Intercept(nil)
	s.run("refresh")
	first := s.awaitGood("shop", sha)

	asked := s.git.Requests.Load()
	s.commit("shop/a.yaml", configMap("a", "2"))
	s.awaitPolls("shop", 3)
	polled := s.status("shop")
	check.Equal(t, "requests to git by cluster polls", s.git.Requests.Load()-asked, 0)
	check.Equal(t, "the revision after cluster polls", polled.Revision, sha)
	if first.ReconciledAt == 0 || polled.ReconciledAt != first.ReconciledAt || polled.ObservedAt <= first.ObservedAt {
		t.Fatalf("cluster polls must move observedAt alone: %+v, then %+v", first, polled)
	}

	for _, c := range s.comparisons("shop") {
		completed := c.Level == model.Latest && c.Error == ""
		check.Equal(t, fmt.Sprintf("whether %+v moved reconciledAt", c), c.ReconciledAt == c.ObservedAt, completed)
	}

	s.git.Intercept(lab.Down)
	check.Equal(t, "reconciledAt after a failed fetch", rows[model.Status](s, "refresh")[0].ReconciledAt,
		first.ReconciledAt)
	s.git.Intercept(nil)
	if after := rows[model.Status](s, "refresh")[0]; after.ReconciledAt <= first.ReconciledAt {
		t.Fatalf("a latest comparison did not move reconciledAt: %+v", after)
	}
}

// checkStaysUnknown checks that every comparison since the first Unknown one is Unknown too, at both levels.
func (s *site) checkStaysUnknown(app string) {
	s.Helper()
	levels := map[model.Level]bool{}
	failing := false
	for _, c := range s.comparisons(app) {
		failing = failing || c.Sync == model.SyncUnknown
		if failing {
			check.Equal(s, "the sync status during the fault", c.Sync, model.SyncUnknown)
			levels[c.Level] = true
		}
	}
	check.Equal(s, "levels compared during the fault", len(levels), 2)
}

func TestRule2AnErrorIsUnknown(t *testing.T) {
	good := documents(configMap("a", "1"), deployment("till", "till:1"))
	faults := map[string]struct {
		cause func(*site)
		says  []string
	}{
		"git outage": {
			cause: func(s *site) { s.git.Intercept(lab.Down) },
			says:  []string{"503", "check the git server"},
		},
		"missing path": {
			cause: func(s *site) { s.commit("shop", lab.Gone, "shops/a.yaml", good) },
			says:  []string{"does not exist", `did you mean "shops"`},
		},
		"broken YAML": {
			cause: func(s *site) { s.commit("shop/a.yaml", strings.Replace(good, "{value", "[value", 1)) },
			says:  []string{"shop/a.yaml:", "not valid YAML"},
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.configure("reckon.yaml", `schedules: {git: "@every 2s", cluster: "@every 1s"}`)
			sha := s.commit("shop/a.yaml", good)
			s.app("shop", automated)
			s.start()
			s.awaitGood("shop", sha)
			writes := s.requestCount()

			fault.cause(s)
			broken := s.awaitSync("shop", model.SyncUnknown)
			check.Contains(t, condition(broken, model.ComparisonError), fault.says...)
			check.Equal(t, "health", broken.Health, model.Healthy)
			check.Equal(t, "lastGood", broken.LastGood, &model.LastGood{Revision: sha, Sync: model.Synced})

			check.Equal(t, "resources", len(broken.Resources), 2)
			for _, r := range broken.Resources {
				check.Equal(t, r.String(), fmt.Sprint(r.Sync, " ", r.Health), "Unknown Healthy")
			}

			s.awaitPolls("shop", 4)
			s.checkStaysUnknown("shop")
			check.Equal(t, "reconciledAt", s.status("shop").ReconciledAt, broken.ReconciledAt)
			check.Equal(t, "writes during the fault", s.requests(writes, lab.Request.Writes), nil)

			s.git.Intercept(nil)
			mended := s.awaitGood("shop", s.commit("shop/a.yaml", good))
			check.Equal(t, "what is left of the fault", fmt.Sprint(mended.LastGood, mended.Conditions), "<nil> []")
		})
	}
}

func TestRule2AnUnreachableClusterIsUnknown(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	link := s.throughLink()
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	link.LeadTo("")
	cut := s.await("shop", "has lost the cluster", func(st model.Status) bool {
		return strings.Contains(st.Error, "reach the cluster at https://"+link.Address)
	})
	state := fmt.Sprint(cut.Sync, " ", cut.Health, " ", cut.Resources[0].Sync, " ", cut.Resources[0].Health)
	check.Equal(t, "state", state, "Unknown Unknown Unknown Unknown")
	next := s.commit("shop/a.yaml", configMap("a", "2"))
	s.await("shop", "has seen the commit", func(st model.Status) bool { return st.Revision == next })

	link.LeadTo(s.cluster.Address)
	s.awaitGood("shop", next)
	s.has("configmaps/a", "data.value", "2")
}

func TestRule3AnErrorIsNeverAbsence(t *testing.T) {
	s := newSite(t)
	s.user = s.cluster.NewLimitedUser()
	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), s.cluster.Address))
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	rules := func(resources string) string {
		return `rules: [{apiGroups: [""], resources: [namespaces, ` + resources + `], verbs: ["*"]}]`
	}

	s.create(rbac+"clusterroles", metadata(s.ns)+rules("configmaps, secrets"))
	binding := fmt.Sprintf("roleRef: {kind: ClusterRole, name: %s}\nsubjects: [{kind: User, name: %s}]",
		s.ns, s.user.Name)
	s.create(rbac+"clusterrolebindings", metadata(s.ns)+binding)

	s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/b.yaml", configMap("b", "1"),
		"shop/key.yaml", secret("key", "hunter22"),
	)
	s.app("shop", automated)
	s.until("the rights hold", func() (bool, string) { return rows[model.Status](s, "refresh")[0].Error == "", "" })
	s.run("daemon --once")

	s.edit(rbac+"clusterroles/"+s.ns, rules("configmaps"))
	s.until("the Secret cannot be read", func() (bool, string) {
		return rows[model.Status](s, "refresh")[0].Error != "", ""
	})
	s.commit("shop/b.yaml", lab.Gone)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "Unknown", "forbidden")
	s.present("configmaps/b", "secrets/key")

	s.edit(rbac+"clusterroles/"+s.ns, rules("configmaps, secrets"))
	s.start()
	s.until("the prune goes ahead", func() (bool, string) { return rows[model.Status](s, "refresh")[0].Good(), "" })
	s.absent("configmaps/b")
}

func TestRule4OfflineIsNormal(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", documents(configMap("a", "1"), secret("key", "hunter22")))
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)
	d.kill()

	s.git.Close()
	// The git mirror is disposable, because the applied revision's render is kept outside it.
	s.ok(lab.Files{"state/private/mirrors": lab.Gone}.Write(s.dir))
	s.edit("configmaps/a", `data: {value: edited}`)

	s.start()
	s.untilHas("configmaps/a", "data.value", "1")
	s.delete("secrets/key")
	s.untilHas("secrets/key", "data.password", "aHVudGVyMjI=")
	status := s.await("shop", "matches the last good revision", func(st model.Status) bool {
		return st.LastGood != nil && st.LastGood.Sync == model.Synced
	})
	check.Equal(t, "sync", status.Sync, model.SyncUnknown)
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{
		"auto Succeeded",
		"self-heal Succeeded",
		"self-heal Succeeded",
	})
}

func TestRule5IntentFirst(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/keep.yaml", configMap("keep", "1"),
		"shop/web.yaml", deployment("web", "web:1"),
	)
	s.app("shop", automated)
	hook := s.stall("deployments")
	d := s.start()
	hook.awaitCall()
	s.present("configmaps/a")
	check.Equal(t, "syncs while one writes", s.syncOutcomes("shop"), []string{"auto Running"})
	d.kill()
	hook.release()

	// Only the inventory can tell that a is reckon's, since git no longer has it.
	s.commit("shop/a.yaml", lab.Gone)
	s.run("daemon --once")
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Interrupted", "auto Succeeded"})
	s.absent("configmaps/a")
	s.present("configmaps/keep", "deployments/web")
}

func TestRule6ARevisionIsNeverLost(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/web.yaml", deployment("web", "web:1"))
	s.app("shop", automated)
	hook := s.stall("deployments")
	s.start()
	hook.awaitCall()
	second := s.commit("shop/a.yaml", configMap("a", "2"))
	check.Equal(t, "the revision compared during a sync", rows[model.Status](s, "refresh")[0].Revision, second)
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Running"})

	hook.release()
	check.Equal(t, "syncedRevision", s.awaitGood("shop", second).SyncedRevision, second)
	s.has("configmaps/a", "data.value", "2")
}

func TestRule6SelfHealRestoresWhatWasTakenUp(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "taken"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/a.yaml", configMap("a", "only rendered"))
	check.Contains(t, s.run("refresh"), "OutOfSync")

	s.git.Intercept(lab.Down)
	s.edit("configmaps/a", `data: {value: edited}`)
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "taken")

	s.git.Intercept(nil)
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "only rendered")
}

func heartbeat(r lab.Request) bool {
	return r.Verb == "get" && strings.HasPrefix(r.URI, "/api/v1/namespaces/kube-system")
}

func TestRule7NoRedundantWork(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	sha := s.commit(
		"shop/a.yaml", documents(configMap("a", "1"), deployment("till", "till:1")),
		"signs/b.yaml", configMap("b", "1"),
		"signs/more.yaml", configMaps("more", 3),
	)
	s.app("shop", automated)
	s.app("signs", automated)
	d := s.start("--log-level", "debug")
	s.awaitGood("shop", sha)
	s.awaitGood("signs", sha)
	s.awaitPolls("shop", 2)

	logged := len(d.log())
	from := s.requestCount()
	fetches := s.git.Fetches.Load()
	listings := s.git.Listings.Load()
	polls := len(s.comparisons("shop"))
	s.awaitPolls("shop", 3)
	check.Equal(t, "requests other than lists and the heartbeat", s.requests(from, func(r lab.Request) bool {
		return r.Verb != "list" && !heartbeat(r)
	}), nil)
	check.Equal(t, "fetches", s.git.Fetches.Load(), fetches)
	listings = s.git.Listings.Load() - listings
	polls = len(s.comparisons("shop")) - polls
	// A poll's row may be up to one poll behind its listing.
	if listings > int64(polls)+2 {
		t.Fatalf("%d ref listings in %d polls; two applications must share one", listings, polls)
	}
	check.Lacks(t, d.log()[logged:], "level=INFO", "level=WARN", "rendering")

	logged = len(d.log())
	from = s.requestCount()
	sha = s.commit("signs/b.yaml", configMap("b", "2"))
	s.awaitGood("shop", sha)
	s.awaitGood("signs", sha)
	check.Contains(t, d.log()[logged:], "msg=rendering app=signs")
	check.Lacks(t, d.log()[logged:], "msg=rendering app=shop")
	check.Equal(t, "writes for one changed object", len(s.requests(from, realWrite)), 1)
	check.Lacks(t, strings.Join(s.requests(from, lab.Request.Writes), " "), "configmaps/more")

	d.stop()
	from = s.requestCount()
	check.Lacks(t, s.exits(0, "daemon --once --log-level debug").stderr, "rendering")
	check.Equal(t, "writes after a restart", s.requests(from, lab.Request.Writes), nil)
}

func TestRule7AQuietPollListsEachKindOnce(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", `{schedules: {git: "@every 1h", cluster: "@every 1h"}, watch: false}`)
	apps := []string{"a", "b", "c", "d"}
	for _, app := range apps {
		s.commit(app+"/all.yaml", documents(configMaps(app, 2), secret(app, "hunter22")))
		s.app(app, automated)
	}
	s.run("daemon --once")
	s.start()

	// The first refresh returns once the comparisons of the start are over.
	s.run("refresh")
	from := s.requestCount()
	listings := s.git.Listings.Load()
	s.run("refresh")

	var asked []string
	for _, request := range s.requests(from, func(r lab.Request) bool { return !heartbeat(r) }) {
		path, _, _ := strings.Cut(request, "?")
		asked = append(asked, path)
	}
	slices.Sort(asked)
	check.Equal(t, "requests", asked, []string{"list /api/v1/configmaps", "list /api/v1/secrets"})
	check.Equal(t, "ref listings", s.git.Listings.Load()-listings, 1)
}
