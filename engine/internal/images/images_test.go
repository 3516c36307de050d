package images

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

func TestANameIsNormalizedAsTheRuntimeDoes(t *testing.T) {
	sum := "sha256:" + strings.Repeat("a", 64)
	tests := map[string]string{
		"nginx":                      "docker.io/library/nginx:latest",
		"acme/till:1":                "docker.io/acme/till:1",
		"index.docker.io/nginx:1":    "docker.io/library/nginx:1",
		"localhost:5000/till":        "localhost:5000/till:latest",
		"ghcr.io/acme/till:1@" + sum: "ghcr.io/acme/till@" + sum,
	}
	for written, want := range tests {
		check.Equal(t, written, check.Must(ParseName(written))(t).String(), want)
	}
	_, err := ParseName("<path:secret/data/till#image>")
	check.Fails(t, err, "not the name of an image")
}

func TestAGlobSkipsAnImageUnderAnySpelling(t *testing.T) {
	tests := map[string]bool{
		"nginx": true, "nginx:1.*": true, "docker.io/*": true, "docker.io/library/nginx": true, "*": true,
		"nginx:2*": false, "ngin": false, "quay.io/*": false,
	}
	for glob, want := range tests {
		check.Equal(t, glob, Skipped([]string{glob}, "library/nginx:1.27"), want)
	}
}

func TestWhichPlatformRunsWhich(t *testing.T) {
	tests := []struct {
		node, built string
		want        bool
	}{
		{"linux/arm64", "linux/arm64/v8", true},
		{"linux/arm64/v8", "linux/arm64", true},
		{"aarch64", "linux/arm64", true},
		{"linux/arm/v7", "linux/arm/v6", true},
		{"linux/arm/v6", "linux/arm/v7", false},
		{"linux/amd64", "linux/arm64", false},
		{"linux/amd64", "windows/amd64", false},
		{"all", "windows/amd64", true},
	}
	for _, tt := range tests {
		node := check.Must(ParsePlatform(tt.node))(t)
		check.Equal(t, tt.node+" runs "+tt.built, node.Runs([]string{tt.built}), tt.want)
	}
	for _, text := range []string{"", "linux", "linux/arm46", "darwin/arm64", "linux/arm/v7/x"} {
		_, err := ParsePlatform(text)
		check.Fails(t, err, "is not a platform")
	}
}

const testManifestType = "application/vnd.oci.image.manifest.v1+json"

// add gives a store an image that consists of a manifest and a layer, and returns it.
func add(t *testing.T, s Store, name, manifest, layer string) bundle.Image {
	t.Helper()
	staged := bundle.Parts(t.TempDir())
	image := bundle.Image{
		Name: name, Digest: bundle.Digest([]byte(manifest)), Platforms: []string{ThisPlatform().String()},
		Content: map[string]int64{},
	}
	image.MediaTypes = map[string]string{image.Digest: testManifestType}
	for _, text := range []string{manifest, layer} {
		digest := bundle.Digest([]byte(text))
		image.Content[digest] = int64(len(text))
		check.OK(t, os.WriteFile(staged.Path(digest), []byte(text), 0o600))
	}
	check.Must(s.Add(bundle.Manifest{Carried: []bundle.Image{image}}, staged))(t)
	return image
}

func TestTheRegistryAnswersAsTheSpecificationSays(t *testing.T) {
	s := Store(t.TempDir())
	manifest := FullDigest(add(t, s, "docker.io/library/nginx:1", "of the hub", "a layer").Digest)
	add(t, s, "quay.io/library/nginx:1", "of quay", "a layer")
	layer := FullDigest(bundle.Digest([]byte("a layer")))

	tests := map[string]struct {
		status int
		body   string
	}{
		"GET /v2/": {200, "{}"},
		"GET /v2/library/nginx/manifests/1?ns=docker.io": {200, "of the hub"},
		"GET /v2/library/nginx/manifests/1?ns=quay.io":   {200, "of quay"},
		"GET /v2/quay.io/library/nginx/manifests/1":      {200, "of quay"},
		"GET /v2/nginx/manifests/1":                      {200, "of the hub"},
		"GET /v2/other/manifests/" + manifest:            {200, "of the hub"},
		"GET /v2/library/nginx/blobs/" + layer:           {200, "a layer"},
		"GET /v2/library/nginx/manifests/1?ns=ghcr.io":   {404, "MANIFEST_UNKNOWN"},
		"GET /v2/library/nginx/manifests/2?ns=docker.io": {404, "MANIFEST_UNKNOWN"},
		"GET /v2/library/nginx/manifests/" + layer:       {404, "MANIFEST_UNKNOWN"},
		"GET /v2/library/nginx/blobs/sha256:00":          {404, "BLOB_UNKNOWN"},
		"GET /v2/library/nginx/blobs/..":                 {404, "BLOB_UNKNOWN"},
		"GET /v2/_catalog":                               {404, "UNSUPPORTED"},
		"PUT /v2/library/nginx/manifests/1?ns=docker.io": {405, "pull-only"},
		"POST /v2/library/nginx/blobs/uploads/":          {405, "pull-only"},
	}
	ask := func(line string, header http.Header) *httptest.ResponseRecorder {
		method, target, _ := strings.Cut(line, " ")
		req := httptest.NewRequestWithContext(t.Context(), method, target, nil)
		maps.Copy(req.Header, header)
		answer := httptest.NewRecorder()
		Registry{Store: s}.ServeHTTP(answer, req)
		return answer
	}
	for line, tt := range tests {
		answer := ask(line, nil)
		check.Equal(t, line, answer.Code, tt.status)
		check.Contains(t, answer.Body.String(), tt.body)
	}

	head := ask("HEAD /v2/library/nginx/manifests/1?ns=docker.io", nil).Header()
	got := []string{head.Get("Content-Type"), head.Get("Content-Length"), head.Get("Docker-Content-Digest")}
	check.Equal(t, "the headers", got, []string{testManifestType, "10", manifest})
	part := ask("GET /v2/nginx/blobs/"+layer, http.Header{"Range": {"bytes=2-"}})
	check.Equal(t, "a range", fmt.Sprint(part.Code, " ", part.Body), "206 layer")

	check.OK(t, os.WriteFile(s.catalogFile(), []byte("{"), 0o600))
	check.Equal(t, "with a damaged catalog", ask("GET /v2/nginx/manifests/1", nil).Code, http.StatusInternalServerError)
}

func TestAnImageIsLackingUnlessItCanBeServedHere(t *testing.T) {
	s := Store(t.TempDir())
	held := add(t, s, "docker.io/library/held:1", "held", "a")
	torn := add(t, s, "docker.io/library/torn:1", "torn", "b")
	check.OK(t, os.Remove(s.Content().Path(torn.Digest)))
	foreign := held
	foreign.Name, foreign.Platforms = "docker.io/library/foreign:1", []string{"windows/amd64"}
	shop := bundle.Manifest{Applications: []string{"shop"}, SkippedImages: []string{"office"}}
	check.Must(s.Add(shop, ""))(t)
	check.Must(s.Add(bundle.Manifest{Applications: []string{"till"}, Carried: []bundle.Image{foreign}}, ""))(t)

	pinned := "held@" + FullDigest(held.Digest)
	needed := []string{"held:1", pinned, "held:2", "torn:1", "foreign:1", "office:1", "node:1"}
	lacking := check.Must(s.Lacking("shop", needed, []string{"node"}))(t)
	check.Equal(t, "lacking", lacking, []string{"held:2", "torn:1", "foreign:1"})
	onNodes := []string{"docker.io/library/torn:1"}
	check.Equal(t, "not on a node", Without(lacking, onNodes), []string{"held:2", "foreign:1"})
}

func TestCollectSparesWhatIsInUseOrInABundle(t *testing.T) {
	s := Store(t.TempDir())
	add(t, s, "docker.io/library/old:1", "old", "only old")
	add(t, s, "docker.io/library/tagged:1", "tagged", "shared")
	pinned := add(t, s, "docker.io/library/pinned:1", "pinned", "shared")
	newest := add(t, s, "docker.io/library/newest:1", "newest", "only newest")
	counts := func() []int {
		return []int{len(check.Must(s.Catalog())(t).Images), len(check.Must(os.ReadDir(string(s.Content())))(t))}
	}

	add(t, s, "docker.io/library/extra:1", "extra", "shared")
	ofCommit := []bundle.Repository{{Commits: []string{"abc"}}}
	check.Must(s.Add(bundle.Manifest{Repositories: ofCommit, ExtraImages: []string{"extra:1"}}, ""))(t)

	needs := Needs{OfBundles: newest.Content, Revisions: []string{"abc"}}
	needs.InUse = func() ([]string, error) { return nil, errors.New("the cluster is away") }
	check.Fails(t, s.Collect(needs), "the cluster is away")
	check.Equal(t, "images and files after a failure", counts(), []int{5, 8})

	inUse := []string{"tagged:1", "pinned@" + FullDigest(pinned.Digest), "Not an image"}
	needs.InUse = func() ([]string, error) { return inUse, nil }
	check.OK(t, s.Collect(needs))
	check.Equal(t, "images and files", counts(), []int{4, 6})

	needs.Revisions = nil
	check.OK(t, s.Collect(needs))
	check.Equal(t, "once no rollback leads to the extra image's commit", counts(), []int{3, 5})
}

func TestADownloadGoesOnWhereItStopped(t *testing.T) {
	const layer = "0123456789"
	digest := bundle.Digest([]byte(layer))
	tests := map[string]struct {
		left, served string
		offsets      []int64
		failure      string
	}{
		"over a link that breaks":   {"", layer, []int64{0, 4, 8}, ""},
		"after an interrupted run":  {"012345", layer, []int64{6}, ""},
		"after a power cut":         {"012\x00\x00\x00", layer, []int64{6, 0, 4, 8}, ""},
		"from a registry that lies": {"", "9876543210", []int64{0, 4, 8}, "does not match its digest"},
		"from one that has gone":    {"", "0123", []int64{0, 4, 4, 4}, "the link broke"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := check.Must(OpenCache(t.Context(), t.TempDir()))(t)
				defer c.Close()
				check.OK(t, os.WriteFile(c.Path(digest)+unfinishedSuffix, []byte(tt.left), 0o600))

				var offsets []int64
				size := int64(len(layer))
				err := c.download(t.Context(), digest, size, io.Discard, func(offset int64, out io.Writer) error {
					offsets = append(offsets, offset)
					rest := tt.served[offset:]
					check.Must(io.WriteString(out, rest[:min(len(rest), 4)]))(t)
					return errors.New("the link broke")
				})
				check.Equal(t, "the offsets", offsets, tt.offsets)
				check.Equal(t, "whether it is whole", c.parts.HasIntact(digest, io.Discard), tt.failure == "")
				if tt.failure != "" {
					check.Fails(t, err, tt.failure)
				}
			})
		})
	}
}
