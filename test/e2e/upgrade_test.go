package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// upgradedApps are the applications that setUpForUpgrade makes. web is a child of root, and north one of a set.
var upgradedApps = []string{"plain", "overlay", "shop", "root", "web", "north"}

// setUpForUpgrade gives a node an application of each sort, and a history of syncs, a prune and drift.
// It leaves no daemon running.
func (s *site) setUpForUpgrade() (revision string) {
	s.Helper()
	s.commit(passwordChart("apps/v1")...)
	s.commit(
		"plain/a.yaml", documents(configMap("a", "1"), deployment("door", "door:1")),
		"plain/first.yaml", configMap("first", "1"),
		"plain/second.yaml", configMap("second", "1"),
		"overlay/kustomization.yaml", "{namePrefix: overlay-, configMapGenerator: [{name: b, literals: [value=1]}]}",
		"root/web.yaml", s.child("web", cascadeFinalizer),
		"web/c.yaml", documents(configMap("c", "1"), job("migrate", "migrate:1", argo+"hook: PreSync")),
	)
	revision = s.commitSites("till:1", "north")
	for _, name := range []string{"plain", "overlay", "shop", "root"} {
		s.app(name, automated)
	}
	s.configure("conf.d/shops.yaml", s.set())
	s.configure("reckon.yaml", polling)
	d := s.start()
	s.awaitAllGood(upgradedApps, revision)

	s.commit("plain/first.yaml", lab.Gone)
	revision = s.commitSites("till:2")
	s.awaitAllGood(upgradedApps, revision)
	s.edit("configmaps/a", "data: {value: edited, extra: stays}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.awaitReconciles("plain", 1)
	s.awaitAllGood(upgradedApps, revision)
	d.stop()
	return revision
}

func (s *site) awaitAllGood(apps []string, revision string) {
	s.Helper()
	for _, app := range apps {
		s.awaitGood(app, revision)
	}
}

// oldestFirst returns the rows of a listing that has the newest first.
func (s *site) oldestFirst(listing string) []any {
	s.Helper()
	all := rows[any](s, listing)
	slices.Reverse(all)
	return all
}

func TestANodeOfTheFirstReleaseUpgradesWithNoWrite(t *testing.T) {
	s := newSite(t)
	current := s.binary
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	revision := s.setUpForUpgrade()
	password := s.password()
	before := map[string][]any{}
	for _, listing := range []string{"syncs", "drift", "events", "history --all"} {
		before[listing] = s.oldestFirst(listing)
		if len(before[listing]) == 0 {
			t.Fatalf("%s has no row that the upgrade could lose", listing)
		}
	}
	from := s.requestCount()

	s.binary = current
	s.start()
	for _, app := range upgradedApps {
		s.awaitReconciles(app, 2)
	}
	s.awaitAllGood(upgradedApps, revision)
	check.Equal(t, "writes, dry runs included", s.requests(from, lab.Request.Writes), nil)
	s.run("db check")
	for listing, want := range before {
		got := s.oldestFirst(listing)
		if listing == "history --all" {
			// Only comparisons have been added since.
			got = got[:min(len(got), len(want))]
		}
		s.ok(checkKept(got, want, listing))
	}

	// The new binary heals, prunes and rolls back from what the old one stored.
	s.delete("secrets/key")
	s.untilHas("secrets/key", "data.password", password)
	s.awaitAllGood(upgradedApps, s.commit("plain/second.yaml", lab.Gone))
	s.absent("configmaps/second")
	s.run("rollback north", fmt.Sprint(s.syncs("north")[0].ID))
	s.has("deployments/north-till", image, "till:1")
}
