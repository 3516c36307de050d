package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// dropSite is a node that takes bundles from a drop folder, and the office that signs them.
type dropSite struct {
	*site
	office *site
	key    signingKey
}

func newDropSite(t *testing.T) *dropSite {
	s := &dropSite{site: newSite(t)}
	s.office, s.key = s.bundler(), s.sshKey("key")
	s.allowApps(false)
	return s
}

func (s *dropSite) allowApps(allowed bool) {
	const settings = "offline: true\n%s\ndropFolder: %q\ndropFolderApps: %t\ntrust: {bundleKeys: [%q]}"
	s.configure("reckon.yaml", fmt.Sprintf(settings, noPolling, s.path("media"), allowed, s.key.public))
}

func (s *dropSite) sign(name string, more ...string) string {
	s.Helper()
	return s.office.bundle(name, append(more, "--sign-key", s.key.private)...)
}

// drop makes some bundles appear in the drop folder at the same moment, as a stick's do.
func (s *dropSite) drop(stick string, files ...string) {
	s.Helper()
	for _, file := range files {
		s.write(stick+"/"+filepath.Base(file), s.read(file))
	}
	s.ok(os.MkdirAll(s.path("media"), 0o755))
	s.ok(os.Rename(s.path(stick), s.path("media/"+stick)))
}

func (s *site) awaitNoCondition(app string) {
	s.Helper()
	s.await(app, "has no condition", func(st model.Status) bool { return st.Good() && len(st.Conditions) == 0 })
}

// This is row H1.
func TestBundlesThatArriveTogetherAreImportedInOrder(t *testing.T) {
	s := newDropSite(t)
	s.office.app("shop", automated)
	revision := s.commit("shop/a.yaml", configMap("a", "0"))
	last := s.sign("first.bundle")
	s.run("bundle import", last)
	s.start()
	s.awaitGood("shop", revision)

	var files []string
	for _, name := range []string{"c", "a", "b"} {
		revision = s.commit("shop/a.yaml", configMap("a", name))
		last = s.sign(name+".bundle", "--since", last)
		files = append(files, last)
	}
	s.drop("stick", files...)
	check.Equal(t, "the conditions", len(s.awaitGood("shop", revision).Conditions), 0)
	check.Lacks(t, s.run("events"), "import-refused")
}

func TestARefusedBundleIsAConditionUntilItIsMended(t *testing.T) {
	s := newDropSite(t)
	s.office.app("shop", automated)
	s.commit("shop/a.yaml", configMap("a", "1"))
	first := s.sign("first.bundle")
	s.commit("shop/a.yaml", configMap("a", "2"))
	second := s.sign("second.bundle", "--since", first)
	revision := s.commit("shop/a.yaml", configMap("a", "3"), "ballast", randomText(100<<10))
	third := s.sign("third.bundle", "--since", second, "--split", "64Ki")

	// With no application yet, only the last event can tell.
	s.start()
	s.drop("early", second)
	s.until("status tells of the refusal", func() (bool, string) {
		notes := s.exits(0, "status").stderr
		return strings.Contains(notes, "import first.bundle first"), notes
	})
	s.run("bundle import", first)
	s.untilHas("configmaps/a", "data.value", "2")
	s.awaitNoCondition("shop")

	s.drop("stick", third)
	message := s.awaitMessageOf("shop", model.BundleRefused)
	check.Contains(t, message, "third.bundle.002 is missing", "copy all pieces")
	check.Contains(t, s.run("status"), "shop: BundleRefused: ")
	s.write("media/stick/third.bundle.002", s.read(third+".002"))
	s.awaitGood("shop", revision)
	s.awaitNoCondition("shop")

	s.drop("unsigned", s.office.bundle("unsigned.bundle"))
	check.Contains(t, s.awaitMessageOf("shop", model.BundleRefused), "it is not signed")
	s.ok(os.RemoveAll(s.path("media/unsigned")))
	s.awaitNoCondition("shop")
}

// This is row H2.
func TestADroppedBundleChangesApplicationsOrSaysThatItHasNot(t *testing.T) {
	s := newDropSite(t)
	charts := s.office.serveCharts()
	chartAt := func(version string) []string {
		source := fmt.Sprintf("source: {repoURL: %q, chart: door, targetRevision: %s}", charts.http.URL, version)
		return []string{source, "syncPolicy: " + automated}
	}
	release := func(version string) string {
		charts.publish("door", version)
		s.office.define("door", chartAt(version)...)
		return s.sign(version + ".bundle")
	}
	s.run("bundle import", release("1.0.0"))
	d := s.start()
	s.awaitGood("door", "1.0.0")
	written := string(s.read(s.path("config/conf.d/bundle.yaml")))

	s.drop("a", release("1.1.0"))
	message := s.awaitMessageOf("door", model.ApplicationsLeftOut)
	check.Contains(t, message, "1.1.0.bundle changes the Application door", "dropFolderApps", "--apps")
	s.allowApps(true)
	s.awaitGood("door", "1.1.0")
	s.awaitNoCondition("door")

	forgotten := release("1.1.5")
	revision := s.commit("shop/a.yaml", configMap("a", "1"))
	s.office.app("shop", automated)
	s.drop("b", release("1.2.0"))
	s.awaitGood("door", "1.2.0")
	s.awaitGood("shop", revision)
	check.Equal(t, "conf.d", string(s.read(s.path("config/conf.d/bundle.yaml"))), written)
	check.Contains(t, s.run("render door"), "1.2.0")
	check.Contains(t, s.run("events -o wide"), "changes the Application door, adds the Application shop")

	// Neither a restart nor an old stick takes the node back.
	d.stop()
	s.start()
	s.drop("c", forgotten)
	check.Contains(t, s.awaitMessageOf("door", model.BundleRefused), "it is older than 1.2.0.bundle")
	s.has("configmaps/door-door", "data.value", "1.2.0")
	s.ok(os.RemoveAll(s.path("media/c")))

	// What someone has written on the node stands.
	s.define("door", chartAt("1.2.0")...)
	s.drop("d", release("1.3.0"))
	check.Contains(t, s.awaitMessageOf("door", model.ApplicationsLeftOut), "conf.d/door.yaml")
	s.has("configmaps/door-door", "data.value", "1.2.0")
	s.configure("conf.d/door.yaml", lab.Gone)
	s.awaitGood("door", "1.3.0")

	check.Contains(t, s.exits(0, "bundle import", release("1.4.0")).stderr, "changes the Application door", "--apps")
	s.run("bundle import --apps", s.office.path("1.4.0.bundle"))
	s.awaitGood("door", "1.4.0")
}
