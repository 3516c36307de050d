package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestTheConfigurationIsReloaded(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"), "signs/b.yaml", configMap("b", "1"))
	d := s.start()
	s.app("shop", automated)
	s.awaitGood("shop", sha)

	// An edit through a hard link elsewhere is one that no watch of the folder sees.
	s.ok(os.Link(s.path("config/conf.d/shop.yaml"), s.path("link")))
	s.ok(os.WriteFile(s.path("link"), []byte(s.application("signs", s.source("signs"))), 0o644))
	s.ok(d.process.Process.Signal(syscall.SIGHUP))
	s.awaitSync("signs", model.OutOfSync)
	check.Equal(t, "the application that left", s.status("shop").Name, "")
	s.present("configmaps/a")
}

func TestABrokenFileKeepsItsLastGoodDefinition(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)

	mistakes := []struct{ content, logged string }{
		{content: "", logged: "the file is empty"},
		{content: "kind: [Application\n", logged: "not valid YAML"},
	}
	for _, mistake := range mistakes {
		s.configure("conf.d/shop.yaml", mistake.content)
		d.awaitLog(mistake.logged)
		d.stop()
		d = s.start()
		s.edit("configmaps/a", `data: {value: edited}`)
		s.untilHas("configmaps/a", "data.value", "1")
		check.Contains(t, condition(s.status("shop"), model.ConfigWarning), "shop.yaml", "last good definition")
	}
}

func TestOneBrokenApplicationStopsNoOther(t *testing.T) {
	s := newSite(t)
	silent := check.Must(lab.ServeHTTP(s.path("git"), false))(t)
	t.Cleanup(silent.Close)
	silent.Intercept(lab.Silent)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.define("hung", fmt.Sprintf("source: {repoURL: %s/repo, path: shop}", silent.URL))
	s.define("revision", fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: mian}", s.repoURL()))
	s.app("typo", `{automated: {selfheal: true}}`)
	s.app("shop", automated)

	d := s.start()
	s.awaitGood("shop", sha)
	check.Contains(t, s.awaitSync("revision", model.SyncUnknown).Error, `"mian"`, `did you mean "main"`)
	typo := s.awaitSync("typo", model.SyncUnknown)
	check.Contains(t, condition(typo, model.InvalidSpecError), "typo.yaml:7", `did you mean "selfHeal"`)
	check.Equal(t, "requests to the silent server", silent.Requests.Load(), 1)
	d.stop()
}

func TestAnApplicationHasItsOwnSchedules(t *testing.T) {
	s := newSite(t)
	s.commit("fast/a.yaml", configMap("a", "1"), "slow/b.yaml", configMap("b", "1"))
	s.app("slow", automated)
	fast := s.application("fast", s.source("fast"), "syncPolicy: "+automated)
	const everySecond = `{name: fast, annotations: {reckon/git-schedule: "* * * * * *"}}`
	s.configure("conf.d/fast.yaml", strings.Replace(fast, "{name: fast}", everySecond, 1))
	s.start()
	s.run("wait slow")

	s.commit("fast/a.yaml", configMap("a", "2"), "slow/b.yaml", configMap("b", "2"))
	s.untilHas("configmaps/a", "data.value", "2")
	s.awaitPolls("fast", 2)
	s.has("configmaps/b", "data.value", "1")
}

func TestASecondDaemonIsRefused(t *testing.T) {
	s := newSite(t)
	d := s.start()
	for _, line := range []string{"daemon", "daemon --once"} {
		check.Contains(t, s.exits(2, line).stderr,
			"in use by another reckon", fmt.Sprint("process ", d.process.Process.Pid))
	}

	s.run("refresh")
	d.stop()
	if _, err := os.Stat(s.path("state/reckon.sock")); err == nil {
		t.Fatal("the socket outlived the daemon")
	}
}

func TestASecondDaemonIsRefusedThoughTheLockFileIsGone(t *testing.T) {
	s := newSite(t)
	s.start()
	check.OK(t, os.Remove(s.path("state/reckon.lock")))
	check.Contains(t, s.exits(2, "daemon").stderr, "in use by another reckon")
	s.run("refresh")
}

func TestStoppingInterruptsAStuckSync(t *testing.T) {
	s := newSite(t)
	s.commit("shop/web.yaml", deployment("web", "web:1"))
	s.app("shop", automated)
	hook := s.stall("deployments")
	d := s.start()
	hook.awaitCall()
	d.stop()
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Interrupted"})
}

func TestPrivateRepositories(t *testing.T) {
	s := newSite(t)
	https := check.Must(lab.ServeHTTP(s.path("git"), true))(t)
	ssh := check.Must(lab.ServeSSH(t.Context(), s.path("git")))(t)
	t.Cleanup(https.Close)
	t.Cleanup(ssh.Close)
	https.Intercept(lab.Password("right-token"))

	s.commit("web/a.yaml", configMap("a", "1"), "shell/b.yaml", configMap("b", "1"))
	s.ok(lab.Files{
		"ca":    https.CA,
		"wrong": "wrong-token\n",
		"token": "right-token\r\n",
		"key":   ssh.ClientKey,
		"hosts": ssh.KnownHosts[1],
	}.Write(s.dir))
	s.run("app add web --auto --path web --namespace", s.ns, "--repo", https.URL+"/repo")
	s.run("app add shell --auto --path shell --namespace", s.ns, "--repo", ssh.URL+"/repo")
	check.Contains(t, s.exits(1, "daemon --once").stdout, "--ca-file", "--ssh-key-file")

	refusal := s.exits(2, "repo add --ca-file ca --token-file wrong", https.URL+"/repo").stderr
	check.Contains(t, refusal, "authentication failed", "nothing was written")
	check.Contains(t, s.exits(2, "repo add --ssh-key-file key", ssh.URL+"/repo").stderr, "not in known_hosts")
	s.run("repo add --ssh-key-file key --known-hosts hosts", ssh.URL+"/repo")

	words := strings.Fields(s.run("repo add --ca-file ca --token-file token", https.URL+"/repo"))
	check.Equal(t, "the Secret's mode", check.Must(os.Stat(words[len(words)-1]))(t).Mode(), 0o600)
	s.run("daemon --once")
	s.present("configmaps/a", "configmaps/b")
}

// hasKeys checks the JSON keys that users script against. It uses no Go type, since a renamed key would go unnoticed.
func hasKeys(s *site, what string, object json.RawMessage, keys string) map[string]json.RawMessage {
	s.Helper()
	var fields map[string]json.RawMessage
	s.ok(json.Unmarshal(object, &fields))
	for key := range strings.FieldsSeq(keys) {
		if fields[key] == nil {
			s.Fatalf("%s lacks the key %s: %s", what, key, object)
		}
	}
	return fields
}

func firstOf(s *site, list json.RawMessage) json.RawMessage {
	var items []json.RawMessage
	s.ok(json.Unmarshal(list, &items))
	return items[0]
}

func TestJSONKeysAndViews(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	s.git.Intercept(lab.Down)
	s.run("refresh")
	first := func(line string) json.RawMessage { return rows[json.RawMessage](s, line)[0] }

	status := hasKeys(s, "status", first("status"), "name target sync health revision revisions "+
		"syncedRevision reconciledAt observedAt lastGood conditions resources")
	hasKeys(s, "lastGood", status["lastGood"], "revision sync")
	hasKeys(s, "a condition", firstOf(s, status["conditions"]), "type message")
	hasKeys(s, "a resource", firstOf(s, status["resources"]), "group kind namespace name sync health")
	check.Equal(t, "the length of a time", len(status["observedAt"]), len(`"2026-01-02T03:04:05.678Z"`))

	line := hasKeys(s, "history", first("history --all"),
		"id app level observedAt reconciledAt revision sync health lastGood error count")
	check.Equal(t, "reconciledAt of a failed comparison", string(line["reconciledAt"]), "null")
	hasKeys(s, "syncs", first("syncs"), "id app trigger revision phase startedAt finishedAt resources")

	applications := s.sql(`select name, target, sync, health, synced_revision, last_good_revision, last_good_sync,
	julianday(observed_at) > julianday(reconciled_at) from applications`)
	check.Equal(t, "applications", applications, "shop|in-cluster|Unknown|Healthy|"+sha+"|"+sha+"|Synced|1")
	comparisons := s.sql(`select app, level, sync, health, reconciled_at is null, error is null, count ` +
		`from comparisons order by id`)
	check.Equal(t, "comparisons", comparisons,
		"shop|latest|OutOfSync|Missing|0|1|1\nshop|recent|Synced|Healthy|1|1|1\nshop|latest|Unknown|Healthy|1|0|1")
	syncs := s.sql(`select id, app, trigger, revision, phase, finished_at >= started_at from syncs`)
	check.Equal(t, "syncs", syncs, "1|shop|auto|"+sha+"|Succeeded|1")
	check.Equal(t, "the journal mode", s.sql(`pragma journal_mode`), "wal")
}

func TestAQuietPollShowsANewWarningAboutTheSameObjects(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	revision := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", revision)
	s.awaitPolls("shop", 2)

	s.commit("shop/project.yaml", "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: site}}")
	check.Contains(t, s.awaitMessageOf("shop", model.ExcludedResourceWarning), "git may not configure the node")
}
