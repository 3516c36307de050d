package source

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhichBundlesAreKept(t *testing.T) {
	const repo = "https://charts.example"
	chartRepo := check.Must(api.ParseChartURL(repo))(t)
	atVersion := func(version string) []Position {
		return []Position{{Source: api.SourceRef{RepoURL: chartRepo, Chart: "db"}, Revision: version}}
	}
	// Each bundle is written as id:application, or id:application:the id that it follows.
	tests := map[string]struct {
		bundles string
		needs   Needs
		want    string
	}{
		"the last of some full ones":         {"1:a 2:a 3:a", Needs{}, "3"},
		"the last, and the one it follows":   {"1:a 2:a:1 3:a:2 4:a:3", Needs{}, "3 4"},
		"the base of every update":           {"1:a 2:a:1 3:a:1 4:a:1", Needs{}, "1 4"},
		"the one that a source is still at":  {"1:a 2:a 3:a", Needs{Positions: atVersion("1")}, "1 3"},
		"another office's":                   {"1:b 2:a 3:a 4:a 5:a 6:a", Needs{Applications: []string{"b"}}, "1 6"},
		"one whose application may yet come": {"1:b 2:a 3:a", Needs{}, "1 3"},
		"not one that has waited too long":   {"1:b 2:a 3:a 4:a 5:a 6:a", Needs{}, "6"},
		"not that of a removed application":  {"1:b 2:a", Needs{Removed: []string{"b"}}, "2"},
		"the last, whatever it is for":       {"1:a 2:b", Needs{Removed: []string{"a", "b"}}, "2"},
	}
	for name, tt := range tests {
		var all []Receipt
		for text := range strings.FieldsSeq(tt.bundles) {
			fields := append(strings.Split(text, ":"), "")
			all = append(all, Receipt{ID: fields[0], Manifest: bundle.Manifest{
				Applications: fields[1:2], Follows: bundle.Predecessor{ID: fields[2]},
				Charts: []bundle.Chart{{Repo: chartRepo.Identity(), Name: "db", Version: fields[0]}},
			}})
		}
		var kept []string
		for _, r := range neededReceipts(all, tt.needs) {
			kept = append(kept, r.ID)
		}
		check.Equal(t, name, strings.Join(kept, " "), tt.want)
	}
}

func TestCollectingImportsSparesAPinnedCommitAndDropsOldTags(t *testing.T) {
	f := newFixture(t)
	address := f.http(false).URL + "/repo"
	node := newOfflineNode(t)
	src := api.SourceRef{RepoURL: check.Must(api.ParseRepoURL(address))(t)}

	var commits []string
	for i := range 6 {
		content := fmt.Sprint(i)
		commits = append(commits, f.commit(content))
		f.git("tag v1.0." + content)
		check.Must(node.Import(f.deliver(bundle.Manifest{}, func() { f.sees(address, "1.*", content) })))(t)
		check.OK(t, node.CollectImports(Needs{Positions: []Position{{Source: src, Revision: commits[0]}}}))
		node.sees(address, "1.*", content)
	}
	node.sees(address, commits[0], "0")
	node.fails(address, "v1.0.2")
	node.fails(address, commits[2], "no bundle has brought this")
}

func TestWhatTheFirstReleaseImportedStaysWhileAnApplicationMayRestOnIt(t *testing.T) {
	node, server := importFiles(t)
	old := *check.Must(node.imports.read())(t)
	old.Receipts = nil
	check.OK(t, node.imports.write(&old))
	needs := Needs{Unrendered: []string{"shop"}}

	check.OK(t, node.CollectImports(Needs{}))
	check.Must(node.Import(ImportRequest{ID: "new"}))(t)
	check.OK(t, node.CollectImports(needs))

	// Once the application has rendered, it is known what that reads.
	var log ReadLog
	address := check.Must(url.Parse(server.URL + "/values.yaml"))(t)
	check.Must(node.Download(log.Begin(t.Context()), address, nil))(t)
	check.OK(t, node.CollectImports(Needs{Reads: log.All()}))
	check.Equal(t, "the file", check.Must(node.download(address.String()))(t), "a: b")

	check.OK(t, node.CollectImports(Needs{}))
	check.Equal(t, "files", len(check.Must(os.ReadDir(filepath.Join(node.dir, "imports", "blobs")))(t)), 0)
}

func TestACollectedMirrorIsFetchedAgain(t *testing.T) {
	f := newFixture(t)
	address := f.http(false).URL + "/repo"
	f.commit("a")
	f.sees(address, "main", "a")
	check.OK(t, f.CollectFetched(Needs{}))
	check.Equal(t, "mirrors", len(check.Must(os.ReadDir(filepath.Join(f.dir, "mirrors")))(t)), 0)
	f.commit("b")
	f.sees(address, "main", "b")
}

func TestADownloadThatDidNotFitWaitsLongerEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The free space of a folder that does not exist never changes.
		full := fullDisk{dir: filepath.Join(t.TempDir(), "none"), failures: map[string]diskFailure{}}
		var triedAt []int
		for minute := range 80 {
			err := full.try("mirror", "commit", func() error {
				triedAt = append(triedAt, minute)
				return syscall.ENOSPC
			})
			check.Fails(t, err, "disk is full")
			time.Sleep(time.Minute)
		}
		check.Equal(t, "the minutes of the attempts", triedAt, []int{0, 10, 30, 70})
		check.OK(t, full.try("mirror", "a smaller commit", func() error { return nil }))
	})
}
