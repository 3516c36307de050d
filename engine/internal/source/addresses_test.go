package source

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func (f *fixture) serve(handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	f.Cleanup(server.Close)
	return server
}

// pull resolves a version of the chart db, checks its archive, and returns the version.
func (f *fixture) pull(repo, wanted string) (string, error) {
	c := Chart{Repo: check.Must(api.ParseChartURL(repo))(f), Name: "db"}
	version, err := f.ResolveChart(f.Context(), c, wanted, time.Now(), false)
	if err != nil {
		return "", err
	}
	archive, err := f.ReadChart(f.Context(), c, version, time.Now())
	if err == nil {
		check.Equal(f, "the archive", string(archive), chartArchive)
	}
	return version, err
}

var chartManifest = fmt.Sprintf(
	`{"layers": [{"mediaType": "application/tar+gzip", "digest": "sha256:%s", "size": %d}]}`,
	bundle.Digest([]byte(chartArchive)), len(chartArchive))

// serveRegistry starts a registry with the chart priv/db, and returns its host.
// With no tags to list, it refuses the listing. An empty password lets everyone in.
func (f *fixture) serveRegistry(password, listed string, references ...string) string {
	const prefix = "/v2/priv/db/"
	files := map[string]string{prefix + "blobs/sha256:" + bundle.Digest([]byte(chartArchive)): chartArchive}
	for _, reference := range references {
		files[prefix+"manifests/"+reference] = chartManifest
	}
	files[prefix+"tags/list"] = `{"tags": [` + listed + `]}`

	content := &fileServer{files: files}
	server := f.serve(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		switch {
		case given != password:
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		case listed == "" && strings.HasSuffix(r.URL.Path, "/tags/list"):
			w.WriteHeader(http.StatusForbidden)
		default:
			content.ServeHTTP(w, r)
		}
	})
	return server.Listener.Addr().String()
}

func TestAnIndexMayPointIntoARegistry(t *testing.T) {
	digest := "sha256:" + bundle.Digest([]byte(chartManifest))
	for suffix, reference := range map[string]string{":tag": "tag", "": "1.0.0_a", ":tag@" + digest: digest} {
		t.Run(reference, func(t *testing.T) {
			f := newFixture(t)
			host := f.serveRegistry("", "", reference)
			index := chartIndex("oci://"+host+"/priv/db"+suffix, "1.0.0+a") + "    digest: " + digest
			server := newFileServer(t, map[string]string{"/index.yaml": index})
			f.secret(server.URL, map[string]string{"username": "site", "password": "hunter22"})
			check.Must(f.pull(server.URL, "1.*"))(t)
		})
	}
}

func TestARegistryThatAnIndexNamesGetsOnlyItsOwnLogin(t *testing.T) {
	f := newFixture(t)
	host := f.serveRegistry("hunter22", "", "1.0.0")
	server := newFileServer(t, map[string]string{"/index.yaml": chartIndex("oci://"+host+"/priv/db", "1.0.0")})

	f.secret(server.URL, map[string]string{"username": "site", "password": "hunter22"})
	_, err := f.pull(server.URL, "1.0.0")
	check.Fails(t, err, "its index points to the chart db of oci://"+host, "authentication failed")
	f.secret("oci://"+host, map[string]string{"username": "site", "password": "hunter22"})
	check.Must(f.pull(server.URL, "1.0.0"))(t)
}

func TestASecretMayNameARegistrysHostOrOneChart(t *testing.T) {
	for _, below := range []string{"", "/priv", "/priv/db"} {
		t.Run(below, func(t *testing.T) {
			f := newFixture(t)
			host := f.serveRegistry("hunter22", "", "1.0.0")
			f.secret(host+below, map[string]string{"enableOCI": "true", "username": "site", "password": "hunter22"})
			check.Must(f.pull("oci://"+host+"/priv", "1.0.0"))(t)
		})
	}
}

func TestVersionsInARegistry(t *testing.T) {
	digest := "sha256:" + bundle.Digest([]byte(chartManifest))
	tests := map[string]struct{ listed, wanted, want, fails string }{
		"a version needs no listing": {wanted: "1.0.0", want: "1.0.0"},
		"nor does a digest":          {wanted: digest, want: digest},
		"a missing version is named": {wanted: "3.0.0", fails: "no such version"},
		"a range needs one":          {wanted: "1.*", fails: "authentication failed"},
		"a date is in no range":      {listed: `"1.0.0", "20240101"`, wanted: ">=1", want: "1.0.0"},
		"a tag with a v is found":    {listed: `"v2.0.0"`, wanted: "2.0.0", want: "v2.0.0"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			version, err := f.pull(f.serveRegistry("", tt.listed, "1.0.0", "v2.0.0", digest)+"/priv", tt.wanted)
			if tt.fails != "" {
				check.Fails(t, err, tt.fails)
				return
			}
			check.OK(t, err)
			check.Equal(t, "the version", version, tt.want)
		})
	}
}

// The test's server is the proxy, so that it can stand for a host on the default port.
func TestChartAddressesReachTheServerAsWritten(t *testing.T) {
	tests := map[string]struct{ repo, inIndex, wantIndex, wantArchive string }{
		"a default port in the index": {
			"http://charts.invalid", "http://charts.invalid:80/db.tgz",
			"charts.invalid/index.yaml", "charts.invalid:80/db.tgz",
		},
		"a default port in the repository": {
			"http://charts.invalid:80", "http://charts.invalid/db.tgz",
			"charts.invalid:80/index.yaml", "charts.invalid/db.tgz",
		},
		"escapes": {
			"http://charts.invalid/a%2Fb//c/", "db%2B1.tgz?x=%2f&a",
			"charts.invalid/a%2Fb//c/index.yaml", "charts.invalid/a%2Fb//c/db%2B1.tgz?x=%2f&a",
		},
		"a token in the query": {
			"http://charts.invalid/a?sig=b%3D", "../db.tgz",
			"charts.invalid/a/index.yaml?sig=b%3D", "charts.invalid/db.tgz?sig=b%3D",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			proxy := f.serve(func(w http.ResponseWriter, r *http.Request) {
				_, password, _ := r.BasicAuth()
				asked := strings.TrimPrefix(r.RequestURI, "http://")
				switch {
				case password != "hunter22" || !strings.HasPrefix(r.UserAgent(), "Helm/"):
					w.WriteHeader(http.StatusUnauthorized)
				case asked == tt.wantIndex:
					fmt.Fprint(w, chartIndex(tt.inIndex, "1.0.0"))
				case asked == tt.wantArchive && strings.Contains(r.Header.Get("Accept"), "application/octet-stream"):
					fmt.Fprint(w, chartArchive)
				default:
					t.Errorf("the server was asked for %s", asked)
				}
			})
			f.secret(tt.repo, map[string]string{"type": "helm", "password": "hunter22", "proxy": proxy.URL})
			check.Must(f.pull(tt.repo, "1.0.0"))(t)
		})
	}
}

func TestAWrongDigestNamesTheSettingThatGetsPastIt(t *testing.T) {
	f := newFixture(t)
	index := chartIndex("db.tgz", "1.0.0") + "    digest: abc\n"
	server := newFileServer(t, map[string]string{"/index.yaml": index, "/db.tgz": chartArchive})
	ignore := func(address string) {
		ignored := []api.RepoURL{check.Must(api.ParseChartURL(address))(t)}
		f.Configure(api.Credentials{}, api.Settings{IgnoreIndexDigests: ignored})
	}

	ignore(server.URL + "/other")
	_, err := f.pull(server.URL, "1.0.0")
	check.Fails(t, err, "add "+server.URL+" to ignoreIndexDigests")
	ignore(server.URL + "/")
	check.Must(f.pull(server.URL, "1.0.0"))(t)
}

func TestALargeIndexIsReadInAnyLayout(t *testing.T) {
	padding := strings.Repeat("x", 1000)
	// These are too large to be parsed whole.
	block := func(indent, dash string) string {
		entry := func(version string) string {
			inside := indent + strings.Repeat(" ", len(dash))
			return indent + dash + "version: " + version + "\n" + inside + "note: " + padding + "\n"
		}
		return "entries:\n\n# charts\n" + indent + "aa: []\n" + indent + "\"db\":\n" + entry("1.0.0") +
			indent + "zz:\n" + strings.Repeat(entry("9.0.0"), 17_000) + "generated: today\n"
	}
	filler := func(count int) string { return strings.Repeat(`{"note": "`+padding+`"}, `, count) + "{}" }

	for name, index := range map[string]string{
		"as Helm writes it":  block("  ", "- "),
		"as Gitea writes it": block("    ", "    - "),
		"with CRLF":          strings.ReplaceAll(block("  ", "- "), "\n", "\r\n"),
		"JSON":               `{"entries": {"aa": [` + filler(17_000) + `], "db": [{"version": "1.0.0"}]}}`,
		"flow style":         "entries: {aa: [" + filler(1100) + "], db: [{version: 1.0.0}]}",
		"with an alias":      "entries:\n  aa:\n  - &a {version: 1.0.0}\n  - {b: [" + filler(1100) + "]}\n  db: [*a]\n",
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "index")
			check.OK(t, os.WriteFile(file, []byte(index), 0o600))
			check.Equal(t, "the entries", check.Must(readIndex(file, "db"))(t), []indexEntry{{Version: "1.0.0"}})
			_, err := readIndex(file, "dbs")
			check.Fails(t, err, `has no chart "dbs"`, `"db"`)
		})
	}
}

func TestDownloads(t *testing.T) {
	f := newFixture(t)
	server := f.serve(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/latest":
			w.Header().Set("Location", "/a%2Fb//c?sig=%2b&z")
			w.WriteHeader(http.StatusFound)
		case "/a%2Fb//c?sig=%2b&z":
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			_, err := io.WriteString(zipped, "a: b")
			check.OK(t, errors.Join(err, zipped.Close()))
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			w.WriteHeader(http.StatusNotModified)
		}
	})

	check.Equal(t, "the file", check.Must(f.download(server.URL+"/latest"))(t), "a: b")
	_, err := f.download(server.URL + "/loop")
	check.Fails(t, err, "without end")
	_, err = f.download(server.URL + "/unasked")
	check.Fails(t, err, "answered 304")
}

func TestAGitServerGetsItsPathAsWrittenAndAsRedirected(t *testing.T) {
	const written = "/a%2Fb//100%25"
	for _, start := range []string{written, "/moved"} {
		t.Run(start, func(t *testing.T) {
			f := newFixture(t)
			f.commit("first")
			git := f.http(false)
			server := f.serve(func(w http.ResponseWriter, r *http.Request) {
				if rest, moved := strings.CutPrefix(r.RequestURI, "/moved"); moved {
					w.Header().Set("Location", written+rest)
					w.WriteHeader(http.StatusMovedPermanently)
					return
				}
				rest, found := strings.CutPrefix(r.URL.EscapedPath(), written)
				if !found {
					http.NotFound(w, r)
					return
				}
				r.URL.Path = "/repo" + rest
				git.Config.Handler.ServeHTTP(w, r)
			})

			// Another spelling of the same repository must not spoil this one.
			f.fails(server.URL+"/a/b/100%25", "", "not found")
			f.sees(server.URL+start, "", "first")
		})
	}
}

func TestALocalRepositorysPacksMayHaveAnyName(t *testing.T) {
	f := newFixture(t)
	f.commit("packed")
	f.git("maintenance run --task=loose-objects")
	f.git("maintenance run --task=loose-objects")
	packs := check.Must(filepath.Glob(f.repo.Dir + "/.git/objects/pack/loose-*.pack"))(t)
	check.Equal(t, "the packs", len(packs), 1)
	f.sees(f.repo.Dir, "", "packed")

	f.git("clone -q --bare --shared . ../borrower.git")
	f.sees(f.root+"/borrower", "", "packed")

	stem := strings.TrimSuffix(packs[0], ".pack")
	misnamed := filepath.Join(filepath.Dir(stem), "pack-"+strings.Repeat("1", 40))
	unfinished := filepath.Join(filepath.Dir(stem), "pack-"+strings.Repeat("2", 40)+".pack")
	check.OK(t, cmp.Or(
		os.Rename(stem+".pack", misnamed+".pack"),
		os.Rename(stem+".idx", misnamed+".idx"),
		os.WriteFile(unfinished, nil, 0o600),
	))
	f.sees(f.repo.Dir, "", "packed")
}

func TestASubmoduleIsFetchedOnlyIfItIsRead(t *testing.T) {
	f := newFixture(t)
	url := f.http(false).URL + "/repo"
	for _, name := range []string{"near", "far"} {
		repo := check.Must(lab.NewRepo(t.Context(), filepath.Join(f.root, name)))(t)
		check.Must(repo.Commit(t.Context(), "Pin", lab.Files{"file": name}))(t)
		f.git("submodule add ../" + name + " " + name)
	}
	elsewhere := f.http(false)
	elsewhere.Intercept(lab.Answer(http.StatusNotFound))
	f.git("config -f .gitmodules submodule.far.url " + elsewhere.URL + "/far")
	f.commit("top")

	f.sees(url, "", "top")
	check.Equal(t, "the requests for the submodule", elsewhere.Requests.Load(), 0)
	_, err := f.read(url, "", "far/file")
	check.Fails(t, err, "submodule far", "not found")
	check.Equal(t, "taken for a missing file", errors.Is(err, fs.ErrNotExist), false)

	// A bundle carries those that can be had, whether read or not.
	node := newOfflineNode(t)
	check.Must(node.Import(f.deliver(bundle.Manifest{}, func() { f.sees(url, "main", "top") })))(t)
	check.Equal(t, "the carried file", check.Must(node.read(url, "main", "near/file"))(t), "near")
}
