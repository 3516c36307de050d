package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// mountSmallDisk mounts a small file system as the state folder. It returns functions that fill and empty it.
func (s *site) mountSmallDisk() (fill, empty func()) {
	s.Helper()
	dir := s.path("state")
	s.ok(os.Mkdir(dir, 0o750))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m,mode=0750"); err != nil {
		s.ok(fmt.Errorf("%w: mounting a small disk needs root: %w", lab.ErrMissing, err))
	}
	s.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })

	filler := filepath.Join(dir, "ballast")
	fill = func() { check.Fails(s, os.WriteFile(filler, make([]byte, 16<<20), 0o600), "no space") }
	empty = func() { s.ok(os.Remove(filler)) }
	return fill, empty
}

func (s *site) remountState(flags uintptr) {
	s.Helper()
	s.ok(syscall.Mount("", s.path("state"), "", syscall.MS_REMOUNT|flags, ""))
}

func TestAFullOrReadOnlyDisk(t *testing.T) {
	s := newSite(t)
	fill, empty := s.mountSmallDisk()
	s.configure("reckon.yaml", polling)
	sha := s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/b.yaml", configMap("b", "1"),
		"shop/c.yaml", configMap("c", "1"),
	)
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)

	checkNoWrites := func(from int) {
		t.Helper()
		check.Contains(t, s.runToEnd(s.command("status")).stderr, "full or read-only")
		check.Equal(t, "writes that could not be recorded", s.requests(from, realWrite), nil)
	}
	awaitRecovery := func(value string) {
		t.Helper()
		s.awaitGood("shop", sha)
		s.untilHas("configmaps/a", "data.value", value)
		s.untilHas("configmaps/c", "data.value", "1")
		s.run("db check")
	}

	fill()
	d.awaitLog("the disk is full or read-only")
	from := s.requestCount()
	requests := s.git.Requests.Load()
	s.edit("configmaps/c", `data: {value: edited}`)
	sha = s.commit("shop/a.yaml", configMap("a", "2"), "shop/b.yaml", lab.Gone)
	s.until("it has polled a few times", func() (bool, string) { return s.git.Requests.Load() > requests+3, d.log() })
	check.Contains(t, s.exits(2, "sync shop").stderr, "full or read-only")
	checkNoWrites(from)
	empty()
	awaitRecovery("2")
	s.absent("configmaps/b")

	// The daemon also starts on a disk that has the fault already.
	faults := map[string]struct{ begin, end func() }{
		"full":      {begin: fill, end: empty},
		"read-only": {begin: func() { s.remountState(syscall.MS_RDONLY) }, end: func() { s.remountState(0) }},
	}
	for value, fault := range faults {
		d.stop()
		fault.begin()
		from = s.requestCount()
		sha = s.commit("shop/a.yaml", configMap("a", value))
		d = s.launch()
		d.awaitLog("waiting to open the state folder again")
		checkNoWrites(from)
		fault.end()
		awaitRecovery(value)
	}
	check.Equal(t, "files set aside", check.Must(filepath.Glob(s.path("state/*damaged*")))(t), nil)
}

// corruptDatabase overwrites the database from an offset on, and returns what is then in it.
func (s *site) corruptDatabase(from int) []byte {
	database := s.read(s.path("state/reckon.db"))
	copy(database[from:], bytes.Repeat([]byte{0xa5}, len(database)))
	s.write("state/reckon.db", database)
	return database
}

func (s *site) damagedCopies() []string {
	return check.Must(filepath.Glob(s.path("state/reckon.db.damaged-*[0-9]")))(s)
}

func TestADamagedDatabaseIsSetAside(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		from         int
		backup, says string
	}{
		"with a backup":  {from: 8192, backup: "", says: "the automatic backup of"},
		"its header too": {from: 0, backup: "", says: "the automatic backup of"},
		"with no backup": {from: 8192, backup: lab.Gone, says: "the marks in the cluster"},
		"with a broken backup": {
			from:   8192,
			backup: "SQLite format 3\x00 and no more",
			says:   "the marks in the cluster",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			first := s.commit("shop/a.yaml", configMap("a", "1"), "shop/steady.yaml", configMaps("steady", 3))
			s.app("shop", automated)
			s.run("daemon --once")

			// The backup knows nothing of this revision.
			s.commit(
				"shop/a.yaml", configMap("a", "2"),
				"shop/b.yaml", configMap("b", "1"),
				"shop/c.yaml", configMap("c", "1"),
			)
			s.run("daemon --once")
			if tt.backup != "" {
				s.ok(lab.Files{"state/private/backup.db": tt.backup}.Write(s.dir))
			}
			damaged := s.corruptDatabase(tt.from)
			from := s.requestCount()

			s.git.Intercept(lab.Down)
			check.Contains(t, s.exits(1, "daemon --once").stderr, "the database was damaged", tt.says)
			check.Equal(t, "writes with neither git nor a fresh memory", s.requests(from, realWrite), nil)
			setAside := s.read(s.damagedCopies()[0])
			check.Equal(t, "whether the damaged file is kept as it was", bytes.Equal(setAside, damaged), true)
			check.Contains(t, s.run("history"), "the database was damaged")
			olderSyncs := s.sql(`SELECT count(*) FROM syncs WHERE revision = '` + first + `'`)
			check.Equal(t, "whether the older history is back", olderSyncs == "1", tt.backup == "")

			s.git.Intercept(nil)
			s.commit("shop/b.yaml", lab.Gone)
			s.run("daemon --once")
			s.present("configmaps/b")
			s.commit("shop/c.yaml", lab.Gone)
			s.run("daemon --once")
			check.Equal(t, "the cluster", s.configMaps(), map[string]string{
				"a":       "2",
				"b":       "1",
				"steady0": "1",
				"steady1": "1",
				"steady2": "1",
			})
			s.run("db check")
		})
	}
}

func TestEveryLossOfTheDatabaseIsRecoveredFrom(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	flip := func(offset int, value byte) func() {
		return func() {
			database := s.read(s.path("state/reckon.db"))
			database[offset] = value
			s.write("state/reckon.db", database)
		}
	}
	losses := map[string]func(){
		"gone":               func() { s.ok(os.Remove(s.path("state/reckon.db"))) },
		"empty":              func() { s.write("state/reckon.db", nil) },
		"its write version":  flip(18, 3),
		"its schema format":  flip(47, 12),
		"a byte of its JSON": func() { s.sql(`UPDATE apps SET state = ';' || substr(state, 2)`) },
	}
	for name, lose := range losses {
		lose()
		check.Contains(t, name+": "+s.exits(0, "daemon --once").stderr, "goes on from the automatic backup")
		check.Equal(t, name+": syncs", s.syncOutcomes("shop"), []string{"auto Succeeded"})
	}
}

func TestARecoveryUndoesNeitherAHandoverNorARollback(t *testing.T) {
	s := newSite(t)
	s.commit(
		"shop/a.yaml", configMap("a", "1"),
		"shop/k.yaml", configMap("k", "1"),
		"signs/b.yaml", configMap("b", "1"),
	)
	s.app("shop", automated)
	s.app("signs", automated)
	s.run("daemon --once")

	s.commit("shop/a.yaml", lab.Gone, "signs/a.yaml", configMap("a", "1"))
	s.runToEnd(s.command("daemon", "--once"))
	s.run("daemon --once")

	s.configure("conf.d/signs.yaml", lab.Gone)
	s.corruptDatabase(8192)
	s.run("daemon --once")
	s.present("configmaps/a")

	s.commit("shop/k.yaml", configMap("k", "good"))
	s.run("daemon --once")
	good := s.syncs("shop")
	s.commit("shop/k.yaml", configMap("k", "bad"))
	s.run("daemon --once")
	s.run("rollback shop", fmt.Sprint(good[len(good)-1].ID))
	s.corruptDatabase(8192)
	s.exits(1, "daemon --once")
	s.has("configmaps/k", "data.value", "good")
}

func TestARecoveryPromotesNoVersionThatMayHaveFailed(t *testing.T) {
	s := newSite(t)
	webhooks := s.serveWebhooks()
	webhooks.refusing.Store("/confirm-promotion", true)
	d := s.startCanary(canary("iterations: 1, " + webhooks.hooks("confirm-promotion")))
	s.commitAndRefresh("shop/web.yaml", web("web:2", "2"))
	s.awaitCanary("WaitingPromotion")
	s.run("canaries abort web")
	webhooks.refusing.Delete("/confirm-promotion")

	for _, source := range []string{"the automatic backup", "the marks in the cluster"} {
		d.stop()
		s.corruptDatabase(8192)
		d = s.start()
		d.awaitLog(source)
		s.awaitCanary("Failed weight 0 pending false: held")
		s.has("deployments/web-primary", image, "web:1")
		s.ok(os.RemoveAll(s.path("state/private/backup.db")))
	}

	s.run("canaries retry web")
	s.untilHas("deployments/web-primary", image, "web:2")
}

func TestWavesAndDroppedBundlesWaitForRoom(t *testing.T) {
	s := newSite(t)
	fill, empty := s.mountSmallDisk()
	bundler := s.bundler()
	key := s.sshKey("key")
	bundler.app("shop", automated)
	s.app("shop", automated)
	const settings = `{offline: true, schedules: {git: "@every 1s", cluster: "@every 1s"}, ` +
		`dropFolder: %q, trust: {bundleKeys: [%q]}}`
	s.configure("reckon.yaml", fmt.Sprintf(settings, s.path("media"), key.public))
	sha := s.commit("shop/hook.yaml", job("migrate", "slow", argo+"hook: PreSync"), "shop/a.yaml", configMap("a", "1"))
	d := s.start()

	s.awaitSync("shop", model.SyncUnknown)
	fill()
	s.write("media/b.bundle", s.read(bundler.bundle("b", "--sign-key", key.private)))
	d.awaitLog("was not imported")
	empty()

	s.awaitWaiting("shop", "Job")
	logged := len(d.log())
	fill()
	s.until("a write has failed", func() (bool, string) {
		return strings.Contains(d.log()[logged:], "full or read-only"), d.log()
	})
	s.finishPods()

	s.untilHas("jobs/migrate", "status.succeeded", "1")
	from := s.requestCount()
	s.until("it has looked a few times", func() (bool, string) { return s.requestCount() > from+4, "" })
	s.absent("configmaps/a")

	empty()
	// The sync may have failed for want of room, and then runs its hook again.
	finishAgain := sync.OnceFunc(s.finishPods)
	s.await("shop", "is synced", func(st model.Status) bool {
		if strings.Contains(condition(st, model.SyncWaiting), "sync 2") {
			finishAgain()
		}
		return st.Good() && st.Revision == sha
	})
}

func TestARunningDaemonOutlastsDamage(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	d := s.start()
	s.awaitPolls("shop", 2)

	s.corruptDatabase(4096)
	// The daemon caches what it has read, so it meets the damage only in a table that it has not needed yet.
	s.app("signs", automated)
	s.edit("configmaps/a", `data: {value: edited}`)
	sha := s.commit("signs/b.yaml", configMap("b", "1"))

	d.awaitLog("the database was damaged")
	s.awaitGood("shop", sha)
	s.awaitGood("signs", sha)
	check.Equal(t, "the cluster", s.configMaps(), map[string]string{"a": "1", "b": "1"})
	check.Equal(t, "files set aside", len(s.damagedCopies()), 1)
	d.stop()
}
