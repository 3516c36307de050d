package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/store/disk"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// The tests of rule 15 are row H4.

func (s *site) privateFiles(pattern string) []string {
	s.Helper()
	return check.Must(filepath.Glob(s.path("state/private/" + pattern)))(s)
}

func TestRule15ImportsAreBounded(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	bundler.app("shop", automated)
	s.configure("reckon.yaml", offline)
	s.start()

	const fileSize = 256 << 10
	var since []string
	for i := range 30 {
		revision := s.commit("shop/a.yaml", configMap("a", fmt.Sprint(i)), "ballast", randomText(fileSize))
		file := bundler.bundle(fmt.Sprint(i), since...)
		s.run("bundle import", file)
		s.awaitGood("shop", revision)
		since = []string{"--since", file}
		if versions := check.Must(disk.Used(s.path("state/private/imports")))(t) / fileSize; versions > 5 {
			t.Fatalf("after import %d there is room for %d versions of the file", i, versions)
		}
	}
	check.Contains(t, s.run("doctor"), "imports ")
	check.Contains(t, s.run("blame cm/a"), "Change shop/a.yaml")
}

func TestRule15AChartsOldVersionsGo(t *testing.T) {
	s := newSite(t)
	charts := s.serveCharts()
	source := fmt.Sprintf("source: {repoURL: %q, chart: door, targetRevision: 1.*}", charts.http.URL)
	s.define("door", source, "syncPolicy: "+automated)
	s.commit("shop/Chart.yaml", fmt.Sprintf(
		"{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: door, version: 1.0.0, repository: %q}]}",
		charts.http.URL))
	s.app("shop", automated)
	d := s.start()
	for i := range 6 {
		version := fmt.Sprint("1.0.", i)
		charts.publish("door", version)
		s.run("refresh --hard")
		s.awaitGood("door", version)
	}
	isCollected := func() (bool, string) {
		var versions []string
		for _, file := range s.privateFiles("charts/*/*") {
			versions = append(versions, filepath.Base(file))
		}
		// The other application depends on the first version.
		return slices.Equal(versions, []string{"1.0.0.tgz", "1.0.5.tgz"}), fmt.Sprint(versions)
	}
	s.until("only the versions in use are left", isCollected)

	d.stop()
	charts.close()
	s.run("db compact")
	s.until("a new process knows them too", isCollected)
	s.run("rollback door", fmt.Sprint(s.syncs("door")[1].ID))
	s.has("configmaps/door-door", "data.value", "1.0.1")
}

func TestRule15ARemovedApplicationLeavesNothingOnDisk(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"gone", "left", "hooked", "moved"} {
		repo := check.Must(lab.NewRepo(t.Context(), s.path("git/"+name)))(t)
		files := lab.Files{"a.yaml": configMap(name, "1")}
		if name == "hooked" {
			files["hook.yaml"] = configMap("farewell", "1", argo+"hook: PostDelete")
		}
		check.Must(repo.Commit(t.Context(), "Add "+name, files))(t)
		s.define(name, fmt.Sprintf("source: {repoURL: %s/%s, path: .}", s.git.URL, name), "syncPolicy: "+automated)
	}
	s.run("daemon --once")
	check.Equal(t, "mirrors", len(s.privateFiles("mirrors/*")), 4)

	// A file that does not parse has not been removed, and may define anything.
	s.configure("conf.d/typo.yaml", "{")
	s.run("app remove gone --cascade")
	check.Equal(t, "mirrors while conf.d has a mistake", len(s.privateFiles("mirrors/*")), 4)
	s.configure("conf.d/typo.yaml", lab.Gone)

	s.run("app remove left")
	s.run("app remove hooked")
	check.Equal(t, "mirrors", len(s.privateFiles("mirrors/*")), 1)
	check.Equal(t, "renders", s.privateFiles("renders/*"), []string{
		s.path("state/private/renders/hooked"), s.path("state/private/renders/moved"),
	})
	check.Contains(t, s.run("app remove hooked --cascade"), "farewell")
	check.Equal(t, "renders", len(s.privateFiles("renders/*")), 1)
}

// This is row H5.
func TestAnApplicationThatComesBackAfterItsRendersWereCollectedIsNotDamaged(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.start()
	for range 2 {
		s.run("app add shop --repo " + s.repoURL() + " --path shop --namespace " + s.ns)
		s.run("refresh --level recent")
		s.run("sync shop")
		s.run("app remove shop")
		check.Equal(t, "renders", len(s.privateFiles("renders/*")), 0)
	}
	check.Equal(t, "the events", rows[model.Notice](s, "events"), []model.Notice{})
	check.Equal(t, "comparisons that failed", len(rows[model.Comparison](s, "history --all --sync Unknown")), 0)
}

func TestACommitThatDoesNotFitIsNotDownloadedAtEachPoll(t *testing.T) {
	s := newSite(t)
	s.mountSmallDisk()
	s.configure("reckon.yaml", polling)
	s.app("shop", automated)
	first := s.commit("shop/a.yaml", configMap("a", "1"))
	s.start()
	s.awaitGood("shop", first)
	before := check.Must(disk.Used(s.path("state/private/mirrors")))(t)

	// The pack fits, and its objects then do not.
	second := s.commit("shop/a.yaml", configMap("a", "2"), "ballast", randomText(9<<20))
	check.Contains(t, s.awaitMessageOf("shop", model.ComparisonError), "disk is full")
	fetches, listings := s.git.Fetches.Load(), s.git.Listings.Load()
	s.until("git has been polled again", func() (bool, string) { return s.git.Listings.Load() > listings+3, "" })
	check.Equal(t, "fetches", s.git.Fetches.Load(), fetches)
	check.Equal(t, "the mirror's size", check.Must(disk.Used(s.path("state/private/mirrors")))(t), before)

	s.ok(syscall.Mount("", s.path("state"), "", syscall.MS_REMOUNT, "size=64m"))
	s.awaitGood("shop", second)
}

func TestTheCollectorSparesABaseThatCameInGitsOwnBundle(t *testing.T) {
	s := newSite(t)
	base := check.Must(lab.NewRepo(t.Context(), s.path("git/base")))(t)
	baseURL := s.git.URL + "/base"
	importBase := func(value, revisions string) {
		files := lab.Files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a", value)}
		check.Must(base.Commit(t.Context(), "Write "+value, files))(t)
		check.Must(base.Git(t.Context(), "tag", "v"+value))(t)
		check.Must(base.Git(t.Context(), "bundle", "create", "-q", s.path("base"), revisions))(t)
		s.run("bundle import base --force --repo", baseURL)
	}
	s.configure("reckon.yaml", offline)
	s.commit("shop/kustomization.yaml", fmt.Sprintf("resources: ['%s?ref=v1']", baseURL+".git"))
	s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop}", s.path("git/repo")), "syncPolicy: "+automated)
	importBase("1", "--all")
	s.run("daemon --once")

	for _, value := range []string{"2", "3", "4", "5"} {
		importBase(value, "main~..main")
	}
	s.run("refresh --hard")
	check.Equal(t, "the error", s.status("shop").Error, "")
}
