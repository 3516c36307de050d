package source

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

// newOfflineNode returns sources that know only what is imported.
func newOfflineNode(t *testing.T) *fixture {
	node := &fixture{T: t, Sources: New(t.TempDir(), DefaultDeadlines)}
	node.Configure(api.Credentials{}, api.Settings{Offline: true})
	return node
}

// deliver packs what read reads. The folder's name has brackets, which must not be taken for a pattern.
func (f *fixture) deliver(earlier bundle.Manifest, read func()) ImportRequest {
	f.RecordUsage()
	read()

	parts := bundle.Parts(filepath.Join(f.TempDir(), "site[1]"))
	check.OK(f, os.Mkdir(string(parts), 0o700))
	manifest := check.Must(f.Pack(f.Context(), earlier, parts))(f)
	return ImportRequest{Manifest: manifest, ID: rand.Text(), Files: parts}
}

func TestBundlesMoveABranchOnlyForwards(t *testing.T) {
	f := newFixture(t)
	address := f.http(false).URL + "/repo"
	pack := func(content string, earlier bundle.Manifest) ImportRequest {
		f.commit(content)
		return f.deliver(earlier, func() { f.sees(address, "main", content) })
	}
	first := pack("first", bundle.Manifest{})
	second := pack("second", first.Manifest)
	node := newOfflineNode(t)

	_, err := node.Import(second)
	check.Fails(t, err, "this node lacks the commit")
	check.Equal(t, "has imports", node.HasImports(), false)

	check.Contains(t, check.Must(node.Import(first))(t)[0], address+" main at ")
	node.sees(address, "main", "first")
	check.Must(node.Import(second))(t)
	node.sees(address, "main", "second")
	check.Equal(t, "the bundle is remembered", node.Imported(second.ID), true)

	_, err = node.Import(first)
	check.Fails(t, err, "main would go backwards")
	node.sees(address, "main", "second")

	first.Force = true
	check.Must(node.Import(first))(t)
	node.sees(address, "main", "first")
}

func TestGitsOwnBundlesMayBeThin(t *testing.T) {
	f := newFixture(t)
	node := newOfflineNode(t)
	const address = "https://git.example/repo"
	large := strings.Repeat("a line that both versions share\n", 100)

	for i, revisions := range []string{"main", "main~1..main"} {
		content := fmt.Sprint(large, i)
		f.commit(content)
		file := filepath.Join(t.TempDir(), "git.bundle")
		f.git("bundle create " + file + " " + revisions)

		parts := bundle.Parts(t.TempDir())
		reader := bufio.NewReader(bytes.NewReader(check.Must(os.ReadFile(file))(t)))
		manifest := check.Must(bundle.ReadGit(reader, address, parts))(t)
		check.Must(node.Import(ImportRequest{Manifest: manifest, Files: parts, Plain: true}))(t)
		node.sees(address, "HEAD", content)
	}
}

func TestAnImportAnswersOnlyUntilTheRemoteDoes(t *testing.T) {
	f := newFixture(t)
	address := f.http(false).URL + "/repo"
	imported := f.commit("imported")
	delivery := f.deliver(bundle.Manifest{}, func() { f.sees(address, "main", "imported") })
	newer := f.commit("newer")

	node := &fixture{T: t, Sources: New(t.TempDir(), DefaultDeadlines)}
	defer node.Close()
	check.Must(node.Import(delivery))(t)
	src := api.SourceRef{RepoURL: check.Must(api.ParseRepoURL(address))(t), TargetRevision: "main"}
	resolve := func() string {
		return check.Must(node.Resolve(t.Context(), Query{SourceRef: src, Asked: time.Now(), Imported: true}))(t)
	}

	check.Equal(t, "before the remote answers", resolve(), imported)
	node.sees(address, "main", "newer")
	check.Equal(t, "after it has", resolve(), newer)
}

func (f *fixture) download(address string) (string, error) {
	data, err := f.Download(f.Context(), check.Must(url.Parse(address))(f), func(*url.URL) bool { return true })
	return string(data), err
}

// importFiles returns a node that has imported the chart db and /values.yaml of a server, which has no /gone.yaml.
func importFiles(t *testing.T) (*fixture, *fileServer) {
	f := newFixture(t)
	server := newFileServer(t, map[string]string{
		"/index.yaml":  chartIndex("db.tgz", "1.0.0"),
		"/db.tgz":      chartArchive,
		"/values.yaml": "a: b",
	})
	delivery := f.deliver(bundle.Manifest{}, func() {
		check.Must(f.ReadChart(t.Context(), server.chart(t), "1.0.0", time.Now()))(t)
		check.Must(f.download(server.URL + "/values.yaml"))(t)
		_, err := f.download(server.URL + "/gone.yaml")
		check.Equal(t, "a 404 is absence", errors.Is(err, fs.ErrNotExist), true)
	})

	node := newOfflineNode(t)
	check.Equal(t, "the changes", check.Must(node.Import(delivery))(t), []string{"chart db 1.0.0"})
	return node, server
}

func TestABundleCarriesChartsAndDownloads(t *testing.T) {
	node, server := importFiles(t)
	chart := server.chart(t)

	version := check.Must(node.ResolveChart(t.Context(), chart, "1.*", time.Now(), false))(t)
	archive := check.Must(node.ReadChart(t.Context(), chart, version, time.Now()))(t)
	check.Equal(t, "the chart", string(archive), chartArchive)
	check.Equal(t, "it is imported", node.ImportedChart(chart, "1.*"), true)

	check.Equal(t, "the file", check.Must(node.download(server.URL+"/values.yaml"))(t), "a: b")
	_, err := node.download(server.URL + "/gone.yaml")
	check.Equal(t, "a 404 is still absence", errors.Is(err, fs.ErrNotExist), true)
	_, err = node.download(server.URL + "/other.yaml")
	check.Fails(t, err, "offline")
}

func TestALostImportedFileIsNotTakenForA404(t *testing.T) {
	node, server := importFiles(t)
	check.OK(t, os.RemoveAll(filepath.Join(node.dir, "imports", "blobs")))

	_, err := node.download(server.URL + "/values.yaml")
	check.Fails(t, err, "what a bundle brought is damaged")
	check.Equal(t, "absence", errors.Is(err, fs.ErrNotExist), false)
}

func TestADamagedLedgerIsNotTakenForNoCharts(t *testing.T) {
	node, server := importFiles(t)
	check.OK(t, os.WriteFile(filepath.Join(node.dir, "imports", "ledger.json"), []byte("{"), 0o600))

	restarted := New(node.dir, DefaultDeadlines)
	defer restarted.Close()
	_, err := restarted.ResolveChart(t.Context(), server.chart(t), "1.*", time.Now(), true)
	check.Fails(t, err, "ledger.json", "import a full bundle")
}
