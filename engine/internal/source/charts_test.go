package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

// chartArchive starts like a gzip file, which is all that this package checks.
const chartArchive = "\x1f\x8b chart"

// fileServer serves files by path under an ETag, and records what it was asked.
type fileServer struct {
	*httptest.Server
	mu    sync.Mutex
	files map[string]string
	// sent counts the responses with a body, and password is that of the last request.
	sent     int
	password string
}

func newFileServer(t *testing.T, files map[string]string) *fileServer {
	s := &fileServer{files: files}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *fileServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, s.password, _ = r.BasicAuth()

	content, exists := s.files[r.URL.Path]
	tag := bundle.Digest([]byte(content))
	switch {
	case !exists:
		http.NotFound(w, r)
	case r.Header.Get("If-None-Match") == tag:
		w.WriteHeader(http.StatusNotModified)
	default:
		s.sent++
		w.Header().Set("ETag", tag)
		fmt.Fprint(w, content)
	}
}

// chartIndex returns an index in which each version of the chart db is at address.
func chartIndex(address string, versions ...string) string {
	index := "apiVersion: v1\nentries:\n  db:\n"
	for _, version := range versions {
		index += fmt.Sprintf("  - version: %s\n    urls: [%q]\n", version, address)
	}
	return index
}

func (s *fileServer) chart(t *testing.T) Chart {
	return Chart{Repo: check.Must(api.ParseRepoURL(s.URL))(t), Name: "db"}
}

func TestAChartOnThisNodeStandsInForItsServer(t *testing.T) {
	f := newFixture(t)
	index := chartIndex("db.tgz", "1.2.0", "1.10.0")
	server := newFileServer(t, map[string]string{"/index.yaml": index, "/db.tgz": chartArchive})
	chart := server.chart(t)
	resolve := func(wanted string, allowStored bool) (string, error) {
		return f.ResolveChart(t.Context(), chart, wanted, time.Now(), allowStored)
	}

	check.Equal(t, "a range", check.Must(resolve("1.*", false))(t), "1.10.0")
	_, err := resolve("2.*", true)
	check.Fails(t, err, "no version is 2.*")
	check.Must(f.ReadChart(t.Context(), chart, "1.2.0", time.Now()))(t)
	server.Close()
	check.Equal(t, "the files sent", server.sent, 2)

	check.Equal(t, "a stored version", check.Must(resolve("1.2.0", false))(t), "1.2.0")
	check.Equal(t, "a range that may fall back", check.Must(resolve("1.*", true))(t), "1.2.0")
	_, err = resolve("1.*", false)
	check.Fails(t, err, "connection refused")
	archive := check.Must(f.ReadChart(t.Context(), chart, "1.2.0", time.Now()))(t)
	check.Equal(t, "its archive", string(archive), chartArchive)
}

func TestBadChartRepositories(t *testing.T) {
	index := chartIndex("db.tgz", "1.0.0")
	tests := map[string]struct{ index, archive, want string }{
		"a login page for the index": {"<html>", chartArchive, "not a chart index"},
		"a login page for the chart": {index, "<html>", "is not a chart"},
		"another chart":              {strings.Replace(index, "db:", "dbs:", 1), chartArchive, `has no chart "db"`},
		"a wrong digest":             {index + "    digest: abc\n", chartArchive, "does not match the digest"},
		"an address for a plugin":    {chartIndex("s3://bucket/db", "1.0.0"), chartArchive, "no http, https or oci"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			server := newFileServer(t, map[string]string{"/index.yaml": tt.index, "/db.tgz": tt.archive})
			_, err := newFixture(t).ReadChart(t.Context(), server.chart(t), "1.0.0", time.Now())
			check.Fails(t, err, tt.want)
		})
	}
}

func TestCredentialsGoToAnotherHostOnlyIfAllowed(t *testing.T) {
	for pass, want := range map[bool]string{false: "", true: "hunter22"} {
		t.Run(fmt.Sprint(pass), func(t *testing.T) {
			f := newFixture(t)
			other := newFileServer(t, map[string]string{"/db.tgz": chartArchive})
			server := newFileServer(t, map[string]string{"/index.yaml": chartIndex(other.URL+"/db.tgz", "1.0.0")})
			f.secret(server.URL, map[string]string{"username": "site", "password": "hunter22"})
			chart := server.chart(t)
			chart.PassCredentials = pass

			check.Must(f.ReadChart(t.Context(), chart, "1.0.0", time.Now()))(t)
			check.Equal(t, "the repository's password", server.password, "hunter22")
			check.Equal(t, "the other host's password", other.password, want)
		})
	}
}

func TestAChartIsReadFromARegistry(t *testing.T) {
	f := newFixture(t)
	layer := "sha256:" + bundle.Digest([]byte(chartArchive))
	const format = `{"layers": [{"mediaType": "application/tar+gzip", "digest": %q, "size": %d}]}`
	manifest := fmt.Sprintf(format, layer, len(chartArchive))
	server := newFileServer(t, map[string]string{
		"/v2/":                             "",
		"/v2/team/db/tags/list":            `{"tags": ["1.0.0", "1.1.0_site"]}`,
		"/v2/team/db/blobs/" + layer:       chartArchive,
		"/v2/team/db/manifests/1.1.0_site": manifest,
	})
	address := strings.Replace(server.URL, "http", "oci", 1) + "/team"
	chart := Chart{Repo: check.Must(api.ParseRepoURL(address))(t), Name: "db"}

	check.OK(t, f.ProbeCharts(t.Context(), chart.Repo, api.Access{}))
	version := check.Must(f.ResolveChart(t.Context(), chart, "1.*", time.Now(), false))(t)
	check.Equal(t, "the version", version, "1.1.0+site")
	archive := check.Must(f.ReadChart(t.Context(), chart, version, time.Now()))(t)
	check.Equal(t, "the archive", string(archive), chartArchive)
}
