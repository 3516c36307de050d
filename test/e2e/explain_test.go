package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// observedAt is the value of --at for an application's last comparison.
func (s *site) observedAt(app string) string { return "--at=" + s.status(app).ObservedAt.String() }

func TestTheHistoryHasWhatEachSyncChangedAndDeployed(t *testing.T) {
	s := newSite(t)
	s.commit("shop/till.yaml", deployment("till", "till:1"), "shop/key.yaml", secret("key", "hunter22"),
		"shop/old.yaml", configMap("old", "1"), "shop/hook.yaml", job("check-", "check:1", argo+"hook: PreSync"))
	s.app("shop", observeOnly)
	s.run("refresh")
	check.Contains(t, s.exits(2, "render shop", s.observedAt("shop")).stderr, "had not been synced yet")
	s.run("sync shop")
	s.run("wait shop")
	first, firstRender := s.observedAt("shop"), rows[map[string]any](s, "render shop")

	change := s.commitAs("Update the till", "shop/till.yaml", deployment("till", "till:2"),
		"shop/key.yaml", secret("key", "hunter23"), "shop/old.yaml", lab.Gone)
	s.commitAs("Mend a typo", "README.md", "Tills.")
	s.run("sync shop --prune")
	s.run("wait shop")

	sync := s.syncs("shop")[1]
	check.Equal(t, "the sync's images", sync.Images, []string{"check:1", "till:2"})
	check.Equal(t, "the live images", s.status("shop").Images, []string{"till:2"})
	check.Equal(t, "those before", rows[model.Status](s, "status", first)[0].Images, []string{"till:1"})
	check.Contains(t, s.run("syncs --id 2"), `- "till:1"`, `+ "till:2"`, "data.password")

	e := s.explain("shop")
	check.Equal(t, "the commits", len(e.LastChange.Commits), 1)
	check.Equal(t, "the commit", e.LastChange.Commits[0].SHA, change)
	check.Equal(t, "the last change", e.Changes[len(e.Changes)-1].Fields, []model.FieldChange{{
		Path:   "spec.template.spec.containers[name=main].image",
		Before: json.RawMessage(`"till:1"`), After: json.RawMessage(`"till:2"`),
	}})
	check.Contains(t, s.run("explain shop"), "shop is Synced and Healthy", ": Update the till", "/old was pruned")

	// A backup alone has it all, with git and the node's own folder gone.
	s.run("db backup site.db")
	s.flags = []string{"--db", "site.db", "--state", s.path("nowhere")}
	deployed := rows[map[string]any](s, "render shop", first)
	check.Equal(t, "the objects at first", len(deployed), len(firstRender))
	for _, want := range firstRender {
		for _, got := range deployed {
			if got["kind"] == want["kind"] && got["kind"] != "Secret" {
				check.Equal(t, "an object at first", got, want)
			}
		}
	}
	now := s.run("render shop", s.observedAt("shop"))
	check.Contains(t, now, "till:2", "password: (secret ", "generateName: check-")
	check.Lacks(t, now, "name: old")
	check.Lacks(t, now+s.run("render shop", first)+s.run("explain shop -o json"), "hunter2", "aHVudGVyMj")
}

func TestRenderAtShowsASyncThatIsHalfWay(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", documents(deployment("till", "till:1"), configMap("later", "first", wave(1))))
	s.app("shop", automated)
	s.start()
	s.run("wait shop")
	s.commitAndRefresh("shop/a.yaml", documents(deployment("till", "slow:2"), configMap("later", "second", wave(1))))
	s.awaitMessageOf("shop", model.SyncWaiting)

	check.Contains(t, s.run("render shop --at now"), "slow:2", "value: first")
	check.Contains(t, s.run("explain shop"), "SyncWaiting: ", "(auto, Running)",
		"/later differs from git in data.value")
}

func TestAnUpgradedNodeKnowsWhatIsDeployed(t *testing.T) {
	s := newSite(t)
	current := s.binary
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	sha := s.commit("shop/till.yaml", deployment("till", "till:1"))
	s.app("shop", automated)
	s.run("daemon --once")
	s.run("wait shop")

	s.binary = current
	check.Equal(t, "before the migration", s.explain("shop").LastHealthy.Revision, sha)
	s.run("refresh")
	check.Equal(t, "the images", s.status("shop").Images, []string{"till:1"})
	check.Contains(t, s.run("render shop", s.observedAt("shop")), "till:1")

	s.commit("shop/till.yaml", deployment("till", "broken:2"))
	s.run("daemon --once")
	check.Equal(t, "where a rollback goes", rows[model.Sync](s, "rollback shop")[0].Revision, sha)
}

func TestExplainCoversWhatIsNoMatterOfHealth(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMaps("c", 6))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/a.yaml", configMaps("c", 1))
	s.exits(1, "daemon --once")
	check.Contains(t, s.run("explain shop"), "OutOfSync", "PruneHeld: ", "reckon sync shop --prune")

	s.commit("shop/a.yaml", "kind: [")
	s.exits(1, "daemon --once")
	check.Contains(t, s.run("explain shop"), "shop is Unknown and Healthy", "ComparisonError: ", "a.yaml")

	s.commit("shop/a.yaml", configMaps("c", 6))
	s.run("suspend shop")
	s.edit("configmaps/c0", "data: {value: edited}")
	s.run("refresh")
	check.Contains(t, s.run("explain shop"), "Suspended: ", "/c0 differs from git in data.value", "reckon resume shop")
	check.Contains(t, s.run("explain shop --at now"), "Gap: reckon was not running")
}

func TestStatusStrict(t *testing.T) {
	s := newSite(t)
	check.Contains(t, s.exits(1, "status --strict").stderr, "No application")
	s.commit("shop/a.yaml", configMap("a", "1"), "signs/a.yaml", deployment("signs", "slow:1"))
	s.app("shop", automated)
	s.app("signs", automated)
	s.run("daemon --once")
	s.run("status --check")
	s.run("status shop --strict")
	failure := s.exits(1, "status --strict").stderr
	check.Contains(t, failure, "signs is Synced and Progressing")
	check.Lacks(t, failure, "shop")

	s.annotate("shop", `reckon/cluster-schedule: "@every 1s"`)
	s.run("daemon --once")
	s.until("shop is overdue", func() (bool, string) {
		o := s.runToEnd(s.command("status", "shop", "--strict"))
		return o.status == 1 && strings.Contains(o.stderr, "shop has not been observed since"), o.stderr
	})
}
