package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// In these tests the application east drops the Deployment till, and in the end nobody else wants it.

// awaitPrune waits until till has gone, and east is Synced with no condition.
func (s *site) awaitPrune(revision string) {
	s.Helper()
	s.await("east", "is Synced with no condition", func(st model.Status) bool {
		return st.Good() && st.Revision == revision && len(st.Conditions) == 0
	})
	s.untilHas(till, "kind", "")
}

// goesOnWhileItsPruneWaits checks that east names west as awaited, and still heals and applies.
func (s *site) goesOnWhileItsPruneWaits() (revision string) {
	s.Helper()
	s.awaitCondition("east", model.PruneWaiting, "west")
	s.untilHas("configmaps/a", "data.value", "2")

	s.edit("configmaps/steady0", "data: {value: edited}")
	s.untilHas("configmaps/steady0", "data.value", "1")
	revision = s.commit("east/a.yaml", configMap("a", "3"))
	s.untilHas("configmaps/a", "data.value", "3")

	s.awaitCondition("east", model.PruneWaiting, "west")
	check.Equal(s, "the status while the prune waits", s.status("east").Sync, model.OutOfSync)
	s.present(till)
	return revision
}

// trickle makes a server answer without end, and returns once a request is caught in that.
func (s *site) trickle(server *lab.GitHTTP) {
	s.Helper()
	var caught atomic.Bool
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		caught.Store(true)
		return lab.Trickle(w, r)
	})
	s.until("a request trickles", func() (bool, string) { return caught.Load(), "none" })
}

func TestRule12ABrokenApplicationThatTheCommitDidNotTouchHoldsNoPrune(t *testing.T) {
	t.Parallel()
	tests := map[string]func(s *site, second *lab.GitHTTP){
		"it does not render":        func(s *site, _ *lab.GitHTTP) { s.commit("west/b.yaml", "kind: [") },
		"its second source is down": func(_ *site, second *lab.GitHTTP) { second.Intercept(lab.Down) },
	}
	for name, breakWest := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.app("east", automated)
			second := s.defineWestWithSecondSource()
			s.startEast("west/b.yaml", configMap("b", "1"))
			s.awaitWestSynced()
			breakWest(s, second)
			s.awaitSync("west", model.SyncUnknown)
			s.awaitReconciles("east", 2)

			s.awaitPrune(s.dropTill())
			check.Equal(t, "the broken application", s.status("west").Sync, model.SyncUnknown)
		})
	}
}

func TestRule12APruneWaitsUntilABrokenApplicationLoads(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	s.app("west", automated)
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()

	s.dropTill("west/till.yaml", deployment("till", "till:1")+"  replicas: [\n")
	s.goesOnWhileItsPruneWaits()
	s.awaitPrune(s.commit("west/till.yaml", lab.Gone))
}

func TestRule12APruneWaitsUntilASlowApplicationLoads(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	second := s.defineWestWithSecondSource()
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()

	s.trickle(second)
	s.dropTill("west/b.yaml", configMap("b", "2"))
	revision := s.goesOnWhileItsPruneWaits()

	second.Intercept(nil)
	second.CloseClientConnections()
	s.awaitPrune(revision)
}

func TestASlowApplicationOnTheSameRepositoryStopsNoHeal(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	second := s.defineWestWithSecondSource()
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()

	s.trickle(second)
	revision := s.commit("east/till.yaml", lab.Gone)
	s.await("east", "is compared with the commit", func(st model.Status) bool { return st.Revision == revision })
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.awaitPolls("east", 2)

	// The load of west has neither ended nor timed out, so east did all that without it.
	west := s.status("west")
	check.Equal(t, "the error of the slow application", west.Error, "")
	check.Equal(t, "whether it has seen the commit", slices.Contains(west.Revisions, revision), false)
}

func TestRule12AnUnreachableOtherRepositoryDoesNotHoldAPruneForEver(t *testing.T) {
	t.Parallel()
	tests := map[string]lab.Interceptor{
		"it is down":         lab.Down,
		"its answer is slow": lab.Trickle,
	}
	for name, outage := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.app("east", automated)
			_, second := s.defineWestOnSecondRepo()
			s.startEast()
			s.awaitWestSynced()

			second.Intercept(outage)
			s.awaitPrune(s.dropTill())
		})
	}
}

func TestRule12APruneThatCameInABundleNeedsNoRemote(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		// ref is west's targetRevision. With none it is pinned to the first commit.
		ref    string
		broken bool
	}{
		"west names the branch in another way": {ref: "main"},
		"and does not render":                  {ref: "main", broken: true},
		"west follows another branch":          {ref: "prod"},
		"west is pinned to a commit":           {},
		"at which it does not render":          {broken: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			first := s.commit("east/a.yaml", configMap("a", "1"), "east/old.yaml", configMap("old", "1"),
				"west/b.yaml", configMap("b", "1"), "broken/kustomization.yaml", "resources: [missing.yaml]")
			s.runGit("branch", "prod")
			bundler := s.bundler()
			westAt := func(folder string) string {
				const format = "source: {repoURL: %q, path: %s, targetRevision: %q}"
				return fmt.Sprintf(format, s.repoURL(), folder, cmp.Or(tt.ref, first))
			}
			for _, machine := range []*site{s, bundler} {
				machine.app("east", automated)
				machine.define("west", westAt("west"))
			}
			s.run("sync east")

			s.commit("east/old.yaml", lab.Gone)
			carried := bundler.bundle("b.bundle")
			s.git.Intercept(lab.Down)
			s.run("bundle import", carried)
			if tt.broken {
				s.define("west", westAt("broken"))
			} else {
				// Once an application has applied an import, its own polls report the outage again.
				s.run("sync west")
			}

			s.run("sync east --prune")
			s.has("configmaps/old", "kind", "")
		})
	}
}

func TestRule12AnApplicationWhoseRevisionDoesNotExistHoldsOnlyWhatMovesToItsFolder(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"mian", "9.x", strings.Repeat("1234567890", 4)} {
		t.Run(revision, func(t *testing.T) {
			s := newSite(t)
			s.app("east", automated)
			const format = "source: {repoURL: %q, path: west, targetRevision: %q}"
			s.define("west", fmt.Sprintf(format, s.repoURL(), revision))
			s.startEast("east/old.yaml", configMap("old", "1"))
			uid := s.uid(till)

			s.moveTill("east/old.yaml", lab.Gone)
			s.untilHas("configmaps/old", "kind", "")
			s.awaitCondition("east", model.PruneWaiting, "west")
			s.wasNeverDeleted(till, uid)
		})
	}
}

func TestAnApplicationThatHoldsAPruneShowsItsErrorAheadOfItsSchedule(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	s.configure("conf.d/west.yaml", s.child("west", pollsHourly))
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()

	s.moveTill("west/b.yaml", "kind: [")
	s.awaitCondition("east", model.PruneWaiting, "west")
	s.awaitSync("west", model.SyncUnknown)
}

func TestAnApplicationThatHeldAPruneTakesTheObjectOverAheadOfItsSchedule(t *testing.T) {
	s := newSite(t)
	s.app("east", automated)
	_, second, url := s.serveSecondRepo(lab.Files{"more/c.yaml": configMap("c", "1")})
	sources := fmt.Sprintf("sources: [{repoURL: %q, path: west}, {repoURL: %q, path: more}]", s.repoURL(), url)
	s.configure("conf.d/west.yaml", strings.Replace(s.child("west", pollsHourly), s.source("west"), sources, 1))
	s.startEast("west/b.yaml", configMap("b", "1"))
	s.awaitWestSynced()
	uid := s.uid(till)

	second.Intercept(lab.Down)
	s.moveTill()
	s.awaitSync("west", model.SyncUnknown)
	second.Intercept(nil)
	s.awaitHandover(uid)
}

func TestRule12AMistypedBranchIsLookedForOnEachRefOfThePruningApplication(t *testing.T) {
	s := newSite(t)
	first := s.commit("east/a.yaml", configMap("a", "1"), "east/moving.yaml", configMap("moving", "1"),
		"lib/b.yaml", configMap("b", "1"))
	const format = "sources: [{repoURL: %[1]q, path: lib, targetRevision: %[2]q}, {repoURL: %[1]q, path: east}]"
	s.define("east", fmt.Sprintf(format, s.repoURL(), first), "syncPolicy: "+automated)
	s.run("daemon --once")

	s.define("west", fmt.Sprintf("source: {repoURL: %q, path: west, targetRevision: mian}", s.repoURL()))
	s.commit("east/moving.yaml", lab.Gone, "west/moving.yaml", configMap("moving", "1"))
	s.exits(1, "daemon --once")
	check.Contains(t, s.run("status east"), "may have moved to the application west")
}

func TestRule12ABranchThatABundleLacksMayStillWantAnObject(t *testing.T) {
	s := newSite(t)
	s.commit("east/a.yaml", configMap("a", "1"), "east/moving.yaml", configMap("moving", "1"))
	bundler := s.bundler()
	bundler.app("east", automated)
	s.app("east", automated)
	s.run("daemon --once")

	s.commit("east/moving.yaml", lab.Gone)
	carried := bundler.bundle("b.bundle")
	s.git.Intercept(lab.Down)
	s.define("west", fmt.Sprintf("source: {repoURL: %q, path: west, targetRevision: release}", s.repoURL()))
	s.run("bundle import", carried)
	s.exits(1, "daemon --once")
	check.Contains(t, s.run("status east"), "may have moved to the application west")
}
