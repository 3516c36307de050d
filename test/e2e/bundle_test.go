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

// office is the machine on which the site's bundles are made. It has no cluster.
func (s *site) office() *site {
	office := *s
	office.dir, office.netns = s.path("office"), nil
	office.env = []string{"PATH=", "HOME=" + office.path("home"), "RECKON_CONFIG=" + office.path("config"), "RECKON_STATE=" + office.path("state")}
	office.configure("reckon.yaml", "{}")
	return &office
}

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

func (s *site) write(name string, data []byte) string {
	s.ok(lab.Files{name: string(data)}.Write(s.dir))
	return s.path(name)
}

const offline = `{offline: true, schedules: {git: "@every 1h", cluster: "@every 1h"}}`

func TestAnAirgappedNodeSyncsFromABundleAndThenAnIncrementalOne(t *testing.T) {
	s := newSite(t)
	office := s.office()
	charts := office.serveCharts()
	charts.publish("door", "1.0.0")
	base := check.Must(lab.NewRepo(t.Context(), s.path("git/base")))(t)
	check.Must(base.Commit(t.Context(), "Base", lab.Files{"b.yaml": configMap("b", "1")}))(t)
	var ballast string
	for i := range 2000 {
		ballast += fmt.Sprintf("%x\n", sha256.Sum256(fmt.Append(nil, i)))
	}
	s.runGit("submodule", "add", "-q", s.git.URL+"/base", "web/base")
	s.commit("root/apps.yaml", documents(s.child("web"), s.application("door", fmt.Sprintf("source: {repoURL: %q, chart: door, targetRevision: 1.*}", charts.http.URL), "syncPolicy: "+automated)),
		"web/kustomization.yaml", "resources: [a.yaml, till.yaml, base/b.yaml]", "web/a.yaml", configMap("a", "1"), "web/till.yaml", deployment("till", "till:1"),
		"ballast", ballast)
	office.app("root", automated)
	full := office.bundle("full.bundle")
	check.Equal(t, "images", office.run("bundle images", full), "till:1\n")

	s.isolate(check.Must(lab.NewNetNamespace())(t))
	s.configure("reckon.yaml", offline)
	check.Contains(t, s.run("bundle import", full), "conf.d/bundle.yaml")
	s.run("daemon --once")
	s.present("configmaps/a", "configmaps/b", "configmaps/door-door", "deployments/till")

	s.start()
	s.commitAs("Raise a", "web/a.yaml", configMap("a", "2"))
	sha := s.commit("README", "more")
	charts.publish("door", "1.1.0")
	more := office.bundle("more.bundle", "--since", full)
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
	office := s.office()
	s.commit("shop/a.yaml", configMap("a", "1"))
	office.app("shop", automated)
	first := office.bundle("first.bundle")
	s.commit("shop/a.yaml", configMap("a", "2"))
	good := s.read(first)
	altered := slices.Clone(good)
	altered[bytes.Index(good, []byte("PACK"))+20] ^= 1
	var escaping bytes.Buffer
	archive := tar.NewWriter(&escaping)
	escaping.Write(good[:len(good)-1024])
	s.ok(errors.Join(archive.WriteHeader(&tar.Header{Name: "../../escaped"}), archive.Close()))

	s.configure("reckon.yaml", offline)
	s.app("shop", automated)
	for file, want := range map[string]string{
		s.write("cut", good[:len(good)-1500]):                                         "truncated",
		s.write("altered", altered):                                                   "altered",
		s.write("edited", bytes.Replace(good, []byte(`"shop"`), []byte(`"shoe"`), 1)): "altered",
		s.write("escaping", escaping.Bytes()):                                         "escapes",
		s.write("text", []byte("hello")):                                              "not a bundle",
		office.bundle("second.bundle", "--since", first):                              "lacks the commit",
	} {
		check.Contains(t, s.exits(2, "bundle import", file).stderr, filepath.Base(file), want)
	}
	check.Equal(t, "what was imported", check.Must(filepath.Glob(s.path("state/private/imports/*")))(t), nil)
	s.git.SetFront(func(http.ResponseWriter, *http.Request) bool {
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
	office := s.office()
	s.commit("shop/a.yaml", configMap("a", "1"), "till/b.yaml", configMap("b", "1"))
	s.runGit("branch", "prod")
	s.commit("shop/a.yaml", configMap("a", "2"))
	office.app("till", automated)
	office.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: prod}", s.repoURL()), "syncPolicy: "+automated)
	s.configure("reckon.yaml", offline)
	first := office.bundle("first")
	s.run("bundle import", first)
	s.commit("shop/a.yaml", configMap("a", "3"), "more/c.yaml", configMap("c", "1"))
	s.runGit("branch", "-f", "prod")
	office.app("more", automated)
	second := office.bundle("second", "--since", first)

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
	office := s.office()
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	office.app("shop", automated)
	s.run("daemon --once")
	s.commit("shop/a.yaml", configMap("a", "2"))
	carried := office.bundle("b.bundle")
	s.git.SetFront(lab.Down)
	s.run("bundle import", carried)
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "2")
	s.git.SetFront(nil)
	s.commit("shop/a.yaml", configMap("a", "3"))
	s.run("daemon --once")
	s.git.SetFront(lab.Down)
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "3")
}
