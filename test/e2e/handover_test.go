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

// In these tests the Deployment till moves from the application east, which polls every second, to west.

const (
	till = "deployments/till"
	// pollsHourly is a line of an Application's metadata.
	pollsHourly = `annotations: {reckon/git-schedule: "@every 1h"}`
)

// startEast commits the files of east with any others, and runs the daemon until east is synced.
func (s *site) startEast(more ...string) {
	s.Helper()
	revision := s.commit(slices.Concat([]string{
		"east/a.yaml", configMap("a", "1"),
		"east/steady.yaml", configMaps("steady", 2),
		"east/till.yaml", deployment("till", "till:1"),
	}, more)...)
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitGood("east", revision)
}

// dropTill commits the removal of till from east, with any other files. The commit
// also changes the ConfigMap a, by which awaitEastApplied sees that east has acted on it.
func (s *site) dropTill(more ...string) (revision string) {
	s.Helper()
	return s.commit(append([]string{"east/till.yaml", lab.Gone, "east/a.yaml", configMap("a", "2")}, more...)...)
}

// moveTill is dropTill with till put in the folder west.
func (s *site) moveTill(more ...string) (revision string) {
	s.Helper()
	return s.dropTill(append([]string{"west/till.yaml", deployment("till", "till:1")}, more...)...)
}

// awaitEastApplied waits until east has applied the commit of dropTill, and has had further polls in which to prune.
func (s *site) awaitEastApplied() {
	s.Helper()
	s.untilHas("configmaps/a", "data.value", "2")
	s.awaitReconciles("east", 2)
}

func (s *site) uid(object string) string {
	s.Helper()
	s.present(object)
	return s.live(object).Text("metadata.uid")
}

func (s *site) wasNeverDeleted(object, uid string) {
	s.Helper()
	check.Equal(s, "the UID of "+object, s.uid(object), uid)
}

// awaitHandover waits until till belongs to west and east has let go of it, and checks that it is the same object.
func (s *site) awaitHandover(uid string) {
	s.Helper()
	s.untilHas(till, "metadata.annotations.reckon/app", "west")
	s.await("east", "is Synced with no condition", func(st model.Status) bool {
		return st.Good() && len(st.Conditions) == 0
	})
	s.wasNeverDeleted(till, uid)
}

// serveSecondRepo serves a repository on a server of its own, and returns both and the repository's URL.
func (s *site) serveSecondRepo(files lab.Files) (*lab.Repo, *lab.GitHTTP, string) {
	s.Helper()
	repo := check.Must(lab.NewRepo(s.Context(), s.path("second/repo")))(s)
	check.Must(repo.Commit(s.Context(), "Begin", files))(s)
	server := check.Must(lab.ServeHTTP(s.path("second"), false))(s)
	s.Cleanup(server.Close)
	return repo, server, server.URL + "/repo"
}

// defineWestWithSecondSource gives west its folder in the site's repository, and a source on the returned server.
func (s *site) defineWestWithSecondSource() *lab.GitHTTP {
	s.Helper()
	_, server, url := s.serveSecondRepo(lab.Files{"extras/c.yaml": configMap("c", "1")})
	s.define("west", "syncPolicy: "+automated, "sources:",
		fmt.Sprintf("- {repoURL: %q, path: west}", s.repoURL()),
		fmt.Sprintf("- {repoURL: %q, path: extras}", url))
	return server
}

// defineWestOnSecondRepo has west poll another repository once an hour.
func (s *site) defineWestOnSecondRepo() (*lab.Repo, *lab.GitHTTP) {
	s.Helper()
	repo, server, url := s.serveSecondRepo(lab.Files{"west/b.yaml": configMap("b", "1")})
	s.configure("conf.d/west.yaml", strings.Replace(s.child("west", pollsHourly), s.repoURL(), url, 1))
	return repo, server
}

func (s *site) awaitWestSynced() {
	s.Helper()
	s.await("west", "is Synced and Healthy", func(st model.Status) bool { return st.Good() })
}

func TestRule12AnObjectMovesToANewChild(t *testing.T) {
	s := newSite(t)
	s.app("root", automated)
	s.startEast("root/east.yaml", s.child("east"))
	uid := s.uid(till)

	s.moveTill("root/west.yaml", s.child("west"))
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToANewChildInALaterWave(t *testing.T) {
	s := newSite(t)
	s.app("root", automated)
	s.startEast("root/east.yaml", s.child("east"))
	uid := s.uid(till)

	// The Job holds the first wave open. Its pod comes before that of till in a list.
	west := s.child("west", "annotations: {"+wave(1)+"}")
	s.moveTill("root/migrate.yaml", job("migrate", "slow"), "root/west.yaml", west)
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	s.untilHas("pods", "items.0.metadata.labels.job-name", "migrate")
	s.finishPods()
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToANewChildOfASlowerRoot(t *testing.T) {
	s := newSite(t)
	s.configure("conf.d/root.yaml", s.child("root", pollsHourly))
	s.startEast("root/east.yaml", s.child("east"))
	uid := s.uid(till)

	s.moveTill("root/west.yaml", s.child("west"))
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)
	s.awaitCondition("east", model.PruneWaiting, "sync its parent root")

	s.run("refresh root")
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToANewFolderOfASlowerSet(t *testing.T) {
	s := newSite(t)
	s.configure("conf.d/shops.yaml", fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  generators: [{git: {repoURL: %q, directories: [{path: "*"}], requeueAfterSeconds: 3600}}]
  template:
    metadata: {name: "{{path.basename}}"}
    spec:
      source: {repoURL: %[1]q, path: "{{path}}"}
      destination: {name: in-cluster, namespace: %s}
      syncPolicy: %s
`, s.repoURL(), s.ns, automated))
	s.startEast()
	uid := s.uid(till)

	s.moveTill()
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	s.run("refresh")
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToAnApplicationWhoseSecondSourceIsDown(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	second := s.defineWestWithSecondSource()
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()
	uid := s.uid(till)

	second.Intercept(lab.Down)
	s.awaitSync("west", model.SyncUnknown)
	s.moveTill()
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	second.Intercept(nil)
	s.run("refresh west")
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToAnApplicationWhoseProjectIsMissing(t *testing.T) {
	t.Parallel()
	const project = `{kind: AppProject, metadata: {name: later},
  spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: "*"}]}}`
	tests := map[string]struct{ isChild bool }{
		"in conf.d":   {isChild: false},
		"a new child": {isChild: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			west := s.child("west") + "  project: later\n"
			s.app("root", automated)
			if !tt.isChild {
				s.configure("conf.d/west.yaml", west)
			}
			s.startEast("root/east.yaml", s.child("east"), "west/b.yaml", configMap("b", "1"))
			uid := s.uid(till)

			if tt.isChild {
				s.moveTill("root/west.yaml", west)
			} else {
				s.moveTill()
			}
			s.awaitEastApplied()
			s.wasNeverDeleted(till, uid)

			s.configure("conf.d/project.yaml", project)
			s.awaitHandover(uid)
		})
	}
}

func TestRule12AnObjectMovesWhileTheClusterIsDown(t *testing.T) {
	s := newSite(t)
	link := s.throughLink()
	s.app("east", automated)
	s.configure("conf.d/west.yaml", s.child("west", pollsHourly))
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()
	uid := s.uid(till)

	link.LeadTo("")
	s.awaitSync("east", model.SyncUnknown)
	revision := s.moveTill()
	s.await("east", "has loaded the commit", func(st model.Status) bool { return st.Revision == revision })
	s.awaitPolls("east", 2)
	link.LeadTo(s.cluster.Address)
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	s.run("refresh west")
	s.awaitHandover(uid)
}

func TestRule12AnObjectMovesToAnotherRepositoryThatHasNotBeenPolled(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	second, _ := s.defineWestOnSecondRepo()
	s.startEast()
	s.awaitWestSynced()
	uid := s.uid(till)

	takeover := lab.Files{"west/till.yaml": deployment("till", "till:1")}
	check.Must(second.Commit(t.Context(), "Take till over", takeover))(t)
	s.dropTill()
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	s.run("refresh west")
	s.awaitHandover(uid)
}

// setOver is an ApplicationSet with an application for each folder below one.
func (s *site) setOver(name, folder string) string {
	return strings.NewReplacer("name: shops", "name: "+name, "sites/*", folder+"/*").Replace(s.set())
}

func TestAChildMovesToAnotherSet(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.configure("conf.d/sets.yaml", documents(s.setOver("one", "one"), s.setOver("two", "two")))
	kustomization := "resources: [a.yaml]"
	for _, folder := range []string{"one/shop", "one/stays", "two/other"} {
		s.commit(folder+"/a.yaml", configMap("a", "1"), folder+"/kustomization.yaml", kustomization)
	}
	s.start()
	s.untilHas("configmaps/shop-a", "data.value", "1")
	uid := s.uid("configmaps/shop-a")

	revision := s.commit(
		"one/shop/a.yaml", lab.Gone, "one/shop/kustomization.yaml", lab.Gone,
		"two/shop/a.yaml", configMap("a", "2"), "two/shop/kustomization.yaml", kustomization,
	)
	s.awaitGood("shop", revision)
	s.has("configmaps/shop-a", "data.value", "2")
	s.wasNeverDeleted("configmaps/shop-a", uid)
}

func TestARenamedSetHandsItsChildrenOver(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.app("root", "{automated: {prune: true, allowEmpty: true}}")
	revision := s.commit(
		"root/set.yaml", s.setOver("old", "sites"),
		"sites/shop/a.yaml", configMap("a", "1"), "sites/shop/kustomization.yaml", "resources: [a.yaml]",
	)
	s.start()
	s.awaitGood("root", revision)
	s.untilHas("configmaps/shop-a", "data.value", "1")
	uid := s.uid("configmaps/shop-a")

	revision = s.commit("root/set.yaml", s.setOver("new", "sites"))
	s.awaitGood("root", revision)
	s.awaitGood("shop", revision)
	sets := rows[model.AppSet](s, "appsets")
	check.Equal(t, "sets", len(sets), 1)
	check.Equal(t, "the set", sets[0].Name, "new")
	s.wasNeverDeleted("configmaps/shop-a", uid)
}

func TestRule12AnObjectMovesToABaseThatABrokenApplicationHasYetToLoad(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	s.app("west", automated)
	s.startEast(
		"west/kustomization.yaml", "resources: [b.yaml]", "west/b.yaml", configMap("b", "1"),
		"base/kustomization.yaml", "resources: [c.yaml]", "base/c.yaml", configMap("c", "1"),
	)
	s.awaitWestSynced()
	uid := s.uid(till)

	s.commit("west/kustomization.yaml", "resources: [b.yaml, mistyped.yaml, ../base]")
	s.awaitSync("west", model.SyncUnknown)
	s.awaitReconciles("east", 2)
	s.dropTill(
		"base/kustomization.yaml", "resources: [c.yaml, till.yaml]", "base/till.yaml", deployment("till", "till:1"),
	)
	s.awaitEastApplied()
	s.wasNeverDeleted(till, uid)

	s.commit("west/kustomization.yaml", "resources: [b.yaml, ../base]")
	s.awaitHandover(uid)
}
