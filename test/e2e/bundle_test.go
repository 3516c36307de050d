package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// isolate moves the site to a network in which only the cluster answers.
func (s *site) isolate(netns *lab.NetNamespace) (address string) {
	s.Helper()
	s.Cleanup(netns.Close)
	var link *lab.Link
	s.ok(netns.Do(func() (err error) {
		link, err = lab.NewLink(context.WithoutCancel(s.Context()), s.cluster.Address)
		return err
	}))
	s.Cleanup(link.Close)
	s.ok(s.user.WriteKubeconfig(s.path("kubeconfig"), link.Address))
	s.netns = netns
	return link.Address
}

// bundler returns the machine on which the site's bundles are made. It has no cluster.
func (s *site) bundler() *site {
	bundler := *s
	bundler.dir = s.path("office")
	bundler.netns = nil
	bundler.env = []string{
		"PATH=",
		"HOME=" + bundler.path("home"),
		"RECKON_CONFIG=" + bundler.path("config"),
		"RECKON_STATE=" + bundler.path("state"),
	}
	bundler.configure("reckon.yaml", "{}")
	return &bundler
}

// bundle creates a bundle, and returns its path.
func (s *site) bundle(name string, more ...string) string {
	s.Helper()
	s.run("bundle create --out", append([]string{s.path(name)}, more...)...)
	return s.path(name)
}

func (s *site) runGit(arguments ...string) string {
	s.Helper()
	return check.Must(s.repo.Git(s.Context(), arguments...))(s)
}

func (s *site) read(file string) []byte { return check.Must(os.ReadFile(file))(s) }

// write writes a file in the site's folder, and returns its path.
func (s *site) write(name string, data []byte) string {
	s.ok(lab.Files{name: string(data)}.Write(s.dir))
	return s.path(name)
}

const offline = `{offline: true, schedules: {git: "@every 1h", cluster: "@every 1h"}}`

func TestAnAirgappedNodeSyncsFromABundleAndThenAnIncrementalOne(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	charts := bundler.serveCharts()
	charts.publish("door", "1.0.0")
	base := check.Must(lab.NewRepo(t.Context(), s.path("git/base")))(t)
	check.Must(base.Commit(t.Context(), "Base", lab.Files{"b.yaml": configMap("b", "1")}))(t)
	// The padding does not compress, so it shows in the size of any bundle that holds it.
	var padding string
	for i := range 2000 {
		padding += fmt.Sprintf("%x\n", sha256.Sum256(fmt.Append(nil, i)))
	}
	s.runGit("submodule", "add", "-q", s.git.URL+"/base", "web/base")
	chartSource := fmt.Sprintf("source: {repoURL: %q, chart: door, targetRevision: 1.*}", charts.http.URL)
	s.commit(
		"root/apps.yaml", documents(s.child("web"), s.application("door", chartSource, "syncPolicy: "+automated)),
		"web/kustomization.yaml", "resources: [a.yaml, till.yaml, base/b.yaml]",
		"web/a.yaml", configMap("a", "1"),
		"web/till.yaml", deployment("till", "till:1"),
		"ballast", padding,
	)

	bundler.app("root", automated)
	full := bundler.bundle("full.bundle")
	check.Equal(t, "images", bundler.run("bundle images", full), "till:1\n")

	s.isolate(check.Must(lab.NewNetNamespace())(t))
	s.configure("reckon.yaml", offline)
	check.Contains(t, s.run("bundle import", full), "conf.d/bundle.yaml")
	s.run("daemon --once")
	s.present("configmaps/a", "configmaps/b", "configmaps/door-door", "deployments/till")

	s.start()
	s.commitAs("Raise a", "web/a.yaml", configMap("a", "2"))
	sha := s.commit("README", "more")
	charts.publish("door", "1.1.0")
	more := bundler.bundle("more.bundle", "--since", full)
	if whole, part := len(s.read(full)), len(s.read(more)); part > whole/4 {
		t.Fatalf("the incremental bundle has %d bytes, and the full one %d", part, whole)
	}

	s.run("bundle import", more)
	if st := s.awaitGood("web", sha); st.ReconciledAt == 0 {
		t.Fatal("an import is the latest revision, so reconciledAt must move")
	}
	s.has("configmaps/a", "data.value", "2")
	s.untilHas("configmaps/door-door", "data.value", "1.1.0")
	check.Contains(t, s.run("blame cm/a"), "Raise a")
	check.Contains(t, s.run("history"), "imported more.bundle")

	check.Contains(t, s.exits(2, "bundle import", full).stderr, "backwards", "--force")
	s.run("bundle import --force", full)
	s.untilHas("configmaps/a", "data.value", "1")
}

func TestABadBundleIsRefusedByNameAndChangesNothing(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	s.commit("shop/a.yaml", configMap("a", "1"))
	bundler.app("shop", automated)
	first := bundler.bundle("first.bundle")
	s.commit("shop/a.yaml", configMap("a", "2"))

	good := s.read(first)
	altered := slices.Clone(good)
	altered[bytes.Index(good, []byte("PACK"))+20] ^= 1
	var escaping bytes.Buffer
	archive := tar.NewWriter(&escaping)
	const tarTrailerSize = 1024
	escaping.Write(good[:len(good)-tarTrailerSize])
	s.ok(errors.Join(archive.WriteHeader(&tar.Header{Name: "../../escaped"}), archive.Close()))

	s.configure("reckon.yaml", offline)
	s.app("shop", automated)
	problems := map[string]string{
		s.write("cut", good[:len(good)-1500]):                                         "truncated",
		s.write("altered", altered):                                                   "altered",
		s.write("edited", bytes.Replace(good, []byte(`"shop"`), []byte(`"shoe"`), 1)): "altered",
		s.write("escaping", escaping.Bytes()):                                         "escapes",
		s.write("text", []byte("hello")):                                              "not a bundle",
		bundler.bundle("second.bundle", "--since", first):                             "lacks the commit",
	}
	for file, want := range problems {
		check.Contains(t, s.exits(2, "bundle import", file).stderr, filepath.Base(file), want)
	}
	check.Equal(t, "what was imported", check.Must(filepath.Glob(s.path("state/private/imports/*")))(t), nil)

	s.git.Intercept(func(http.ResponseWriter, *http.Request) bool {
		t.Error("an offline node dialled git")
		return false
	})
	check.Contains(t, s.exits(1, "daemon --once").stdout, "no bundle has brought this")
}

func TestGitsOwnBundles(t *testing.T) {
	s := newSite(t)
	padded := func(value string) string {
		return configMap("a", value) + strings.Repeat("# a line to make a delta of\n", 50)
	}
	s.configure("reckon.yaml", offline)
	s.app("shop", automated)
	s.commit("shop/a.yaml", padded("1"))
	s.runGit("bundle", "create", "-q", s.path("full"), "--all")
	s.commit("shop/a.yaml", padded("2"))
	s.runGit("bundle", "create", "-q", s.path("more"), "main~..main")

	check.Contains(t, s.exits(2, "bundle import full").stderr, "--repo")
	check.Contains(t, s.exits(2, "bundle import more --repo", s.repoURL()).stderr, "lacks the commit")
	for i, name := range []string{"full", "more"} {
		s.run("bundle import --repo", s.repoURL(), name)
		s.run("daemon --once")
		s.has("configmaps/a", "data.value", fmt.Sprint(i+1))
	}
	check.Contains(t, s.exits(2, "bundle import full --repo", s.repoURL()).stderr, "backwards")
}

func TestABranchIsPromotedAndAnApplicationAddedInAnIncrementalBundle(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	s.commit("shop/a.yaml", configMap("a", "1"), "till/b.yaml", configMap("b", "1"))
	s.runGit("branch", "prod")
	s.commit("shop/a.yaml", configMap("a", "2"))
	bundler.app("till", automated)
	prodSource := fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: prod}", s.repoURL())
	bundler.define("shop", prodSource, "syncPolicy: "+automated)
	s.configure("reckon.yaml", offline)
	first := bundler.bundle("first")
	s.run("bundle import", first)

	s.commit("shop/a.yaml", configMap("a", "3"), "more/c.yaml", configMap("c", "1"))
	s.runGit("branch", "-f", "prod")
	bundler.app("more", automated)
	second := bundler.bundle("second", "--since", first)

	s.app("more", observeOnly)
	check.Contains(t, s.exits(2, "bundle import --apps", second).stderr, "more is defined in")
	check.Lacks(t, s.run("events"), "second")
	s.run("app remove more")
	check.Contains(t, s.exits(0, "bundle import", second).stderr, "also defines more")
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "3")
}

func TestAnImportStandsInUntilTheRemoteAnswers(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	bundler.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/a.yaml", configMap("a", "2"))
	carried := bundler.bundle("b.bundle")
	s.git.Intercept(lab.Down)
	s.run("bundle import", carried)
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "2")

	s.git.Intercept(nil)
	s.commit("shop/a.yaml", configMap("a", "3"))
	s.run("daemon --once")

	s.git.Intercept(lab.Down)
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "3")
}
