package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestRetentionRunsByItself(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", `{schedules: {git: "@every 1h", cluster: "@every 1s"}, history: {detail: 1s}}`)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	early := moment()
	s.until("comparisons fold", func() (bool, string) {
		all := s.comparisons("shop")
		return slices.ContainsFunc(all, func(c model.Comparison) bool { return c.Count > 2 }), fmt.Sprint(all)
	})
	s.run("status --check --at", early)

	s.configure("reckon.yaml", `{schedules: {git: "@every 1h", cluster: "@every 1s"}, history: {detail: 1s, keep: 1s}}`)
	s.until("the first outcome is dropped", func() (bool, string) {
		return s.comparisons("shop")[0].Sync == model.Synced, ""
	})
	check.Contains(t, s.run("db compact"), "went from")
	s.run("db check")

	// The inventory has outlived the history.
	s.commit("shop/a.yaml", configMap("b", "1"))
	s.run("refresh")
	s.untilHas("configmaps/a", "kind", "")
}

func TestBackupAndRestore(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	d := s.start()
	s.awaitGood("shop", sha)

	s.run("db backup backup.db")
	s.run("db backup backup.db")
	s.exits(2, "db backup state/reckon.db")
	check.Contains(t, s.exits(2, "db restore backup.db").stderr, "stop the daemon")
	d.stop()

	database := check.Must(os.ReadFile(s.path("state/reckon.db")))(t)
	copy(database[len(database)/2:], bytes.Repeat([]byte{0xff}, len(database)))
	s.ok(lab.Files{
		"state/reckon.db":     string(database),
		"damaged.db":          string(database),
		"state/reckon.db-wal": "",
	}.Write(s.dir))
	check.Contains(t, s.exits(1, "db check").stderr, "reckon db restore")
	check.Contains(t, s.exits(2, "db restore damaged.db").stderr, "damaged")

	check.Contains(t, s.run("db restore backup.db"), "reckon.db.replaced-")
	s.run("db check")
	from := s.requestCount()
	s.run("daemon --once")
	check.Equal(t, "syncs", s.syncOutcomes("shop"), []string{"auto Succeeded"})
	check.Equal(t, "writes", s.requests(from, realWrite), nil)
}

func TestRootLeavesNoFileThatTheServiceCannotWrite(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this is about root")
	}
	s := newSite(t)
	const service = 65534
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.ok(os.Mkdir(s.path("state"), 0o750))
	s.ok(os.Chown(s.path("state"), service, service))
	s.ok(os.Chmod(s.path("kubeconfig"), 0o644))

	lines := []string{
		"daemon --once",
		"db backup backup.db",
		"db restore backup.db",
		"db compact",
		"report --out report.html",
	}
	for _, line := range lines {
		s.ok(lab.Files{"state/reckon.db-wal": lab.Gone, "state/reckon.db-shm": lab.Gone}.Write(s.dir))
		s.run(line)
		s.ok(filepath.Walk(s.path("state"), func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != service {
				return fmt.Errorf("%s left %s to root", line, path)
			}
			return nil
		}))
	}
}

func TestHistoryFollows(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)

	out := check.Must(os.Create(s.path("followed")))(t)
	defer out.Close()
	follower := s.command("history", "--follow")
	follower.Stdout, follower.Stderr = out, out
	s.ok(follower.Start())
	defer func() { _ = follower.Process.Kill() }()
	awaitOutput := func(text string) (seen string) {
		s.until("the follower prints "+text, func() (bool, string) {
			seen = string(check.Must(os.ReadFile(out.Name()))(t))
			return strings.Contains(seen, text), seen
		})
		return seen
	}

	s.start()
	s.awaitGood("shop", sha)
	awaitOutput(" Synced")

	s.run("refresh")
	s.git.Intercept(lab.Down)
	s.run("refresh")
	seen := awaitOutput("503")
	counts := fmt.Sprint(strings.Count(seen, "OBSERVED"), strings.Count(seen, " Synced"))
	check.Equal(t, "headers, and lines that are Synced", counts, "1 1")
	s.ok(errors.Join(follower.Process.Signal(os.Interrupt), follower.Wait()))
}
