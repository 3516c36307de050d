package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// ownDisk mounts a small file system as the state folder.
func (s *site) ownDisk() (fill, empty func()) {
	s.Helper()
	dir := s.path("state")
	s.ok(os.Mkdir(dir, 0o750))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m,mode=0750"); err != nil {
		s.ok(fmt.Errorf("%w: mounting a small disk needs root: %w", lab.ErrMissing, err))
	}
	s.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	ballast := filepath.Join(dir, "ballast")
	return func() { check.Fails(s, os.WriteFile(ballast, make([]byte, 16<<20), 0o600), "no space") }, func() { s.ok(os.Remove(ballast)) }
}

func TestAFullOrReadOnlyDisk(t *testing.T) {
	s := newSite(t)
	fill, empty := s.ownDisk()
	s.configure("reckon.yaml", polling)
	sha := s.commit("shop/a.yaml", configMap("a", "1"), "shop/b.yaml", configMap("b", "1"), "shop/c.yaml", configMap("c", "1"))
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)
	unchanged := func(from int) {
		t.Helper()
		check.Contains(t, s.finish(s.command("status")).stderr, "full or read-only")
		check.Equal(t, "writes that could not be recorded", s.requests(from, realWrite), nil)
	}
	recovers := func(value string) {
		t.Helper()
		s.awaitGood("shop", sha)
		s.untilHas("configmaps/a", "data.value", value)
		s.untilHas("configmaps/c", "data.value", "1")
		s.run("db check")
	}

	fill()
	d.awaitLog("the disk is full or read-only")
	from, listings := s.requestCount(), s.git.Listings.Load()
	s.edit("configmaps/c", `data: {value: edited}`)
	sha = s.commit("shop/a.yaml", configMap("a", "2"), "shop/b.yaml", lab.Gone)
	s.until("it has polled a few times", func() (bool, string) { return s.git.Listings.Load() > listings+3, d.log() })
	check.Contains(t, s.exits(2, "sync shop").stderr, "full or read-only")
	unchanged(from)
	empty()
	recovers("2")
	s.absent("configmaps/b")

	remount := func(flags uintptr) func() {
		return func() { s.ok(syscall.Mount("", s.path("state"), "", syscall.MS_REMOUNT|flags, "")) }
	}
	for value, fault := range map[string][2]func(){"full": {fill, empty}, "read-only": {remount(syscall.MS_RDONLY), remount(0)}} {
		d.stop()
		fault[0]()
		from, sha = s.requestCount(), s.commit("shop/a.yaml", configMap("a", value))
		d = s.launch()
		d.awaitLog("waiting to open the state folder again")
		unchanged(from)
		fault[1]()
		recovers(value)
	}
	check.Equal(t, "files set aside", check.Must(filepath.Glob(s.path("state/*damaged*")))(t), nil)
}

// spoil overwrites the database from an offset on, and returns what is then in it.
func (s *site) spoil(from int) []byte {
	database := s.read(s.path("state/reckon.db"))
	copy(database[from:], bytes.Repeat([]byte{0xa5}, len(database)))
	s.write("state/reckon.db", database)
	return database
}

func (s *site) setAside() []string {
	return check.Must(filepath.Glob(s.path("state/reckon.db.damaged-*[0-9]")))(s)
}

func TestADamagedDatabaseIsSetAside(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		from         int
		backup, says string
	}{
		"with a backup":        {8192, "", "the automatic backup of"},
		"its header too":       {0, "", "the automatic backup of"},
		"with no backup":       {8192, lab.Gone, "the marks in the cluster"},
		"with a broken backup": {8192, "SQLite format 3\x00 and no more", "the marks in the cluster"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			first := s.commit("shop/a.yaml", configMap("a", "1"), "shop/steady.yaml", configMaps("steady", 3))
			s.app("shop", automated)
			s.run("daemon --once")
			// The backup knows nothing of this revision.
			s.commit("shop/a.yaml", configMap("a", "2"), "shop/b.yaml", configMap("b", "1"), "shop/c.yaml", configMap("c", "1"))
			s.run("daemon --once")
			if tt.backup != "" {
				s.ok(lab.Files{"state/private/backup.db": tt.backup}.Write(s.dir))
			}
			damaged, from := s.spoil(tt.from), s.requestCount()

			s.git.SetFront(lab.Down)
			check.Contains(t, s.exits(1, "daemon --once").stderr, "the database was damaged", tt.says)
			check.Equal(t, "writes with neither git nor a fresh memory", s.requests(from, realWrite), nil)
			check.Equal(t, "whether the damaged file is kept as it was", bytes.Equal(s.read(s.setAside()[0]), damaged), true)
			check.Contains(t, s.run("history"), "the database was damaged")
			check.Equal(t, "whether the older history is back", s.sql(`SELECT count(*) FROM syncs WHERE revision = '`+first+`'`) == "1", tt.backup == "")

			s.git.SetFront(nil)
			s.commit("shop/b.yaml", lab.Gone)
			s.run("daemon --once")
			s.present("configmaps/b")
			s.commit("shop/c.yaml", lab.Gone)
			s.run("daemon --once")
			check.Equal(t, "the cluster", s.configMaps(), map[string]string{"a": "2", "b": "1", "steady0": "1", "steady1": "1", "steady2": "1"})
			s.run("db check")
		})
	}
}

func TestARunningDaemonOutlastsDamage(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	d := s.start()
	s.awaitPolls("shop", 2)
	s.spoil(4096)
	// What it has read stays in its memory, so it meets the damage in a table that it had no need of.
	s.app("signs", automated)
	s.edit("configmaps/a", `data: {value: edited}`)
	sha := s.commit("signs/b.yaml", configMap("b", "1"))
	d.awaitLog("the database was damaged")
	s.awaitGood("shop", sha)
	s.awaitGood("signs", sha)
	check.Equal(t, "the cluster", s.configMaps(), map[string]string{"a": "1", "b": "1"})
	check.Equal(t, "files set aside", len(s.setAside()), 1)
	d.stop()
}
