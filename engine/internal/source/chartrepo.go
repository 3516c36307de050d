package source

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	maxIndexSize = 256 << 20
	// smallIndexSize is the size below which an index is parsed whole. It also bounds one line of a larger one.
	smallIndexSize = 1 << 20
	// maxParsedIndexSize bounds the part of an index that is parsed.
	maxParsedIndexSize = 16 << 20
)

// chartRepo is an HTTP repository. Its index can be tens of megabytes, so it stays
// on disk, and is fetched again only when the server says that it has changed.
type chartRepo struct {
	origin
	client    *http.Client
	deadlines Deadlines
	indexFile string
	refreshed schedule.Shared[struct{}]
	// conditions are the request headers that ask whether indexFile is still current. Only fetchIndex uses them.
	conditions http.Header
}

type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

func (r *chartRepo) probe(ctx context.Context) error { return r.refreshIndex(ctx, time.Now()) }

func (r *chartRepo) versions(ctx context.Context, name string, asked time.Time) ([]string, error) {
	entries, err := r.entries(ctx, name, asked)
	if err != nil {
		return nil, err
	}

	var versions []string
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	return versions, nil
}

func (r *chartRepo) archive(ctx context.Context, c Chart, version string, asked time.Time) ([]byte, error) {
	entries, err := r.entries(ctx, c.Name, asked)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == version && len(e.URLs) > 0 })
	if i < 0 {
		return nil, explainedf("the index has no address for version %s; check the repository", version)
	}
	entry := entries[i]

	address, access, err := r.locate(entry, c.PassCredentials)
	if err != nil {
		return nil, err
	}
	var data []byte
	err = r.deadlines.run(ctx, r.deadlines.Fetch, func(ctx context.Context) (err error) {
		data, err = download(ctx, r.client, address, access)
		return err
	})
	if err != nil {
		return nil, err
	}

	digest := strings.TrimPrefix(entry.Digest, "sha256:")
	if digest != "" && digest != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, explainedf("version %s does not match the digest in the index; check the repository", version)
	}
	return data, nil
}

// locate returns the address of a version's archive, and the credentials that may be sent there.
func (r *chartRepo) locate(entry indexEntry, passCredentials bool) (string, api.Access, error) {
	base, err := url.Parse(r.url.String() + "/")
	if err != nil {
		return "", api.Access{}, err
	}
	address, err := base.Parse(entry.URLs[0])
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		const format = "the index gives version %s an address that is not HTTP; " +
			"if it is in a registry, name that as the repository"
		return "", api.Access{}, explainedf(format, entry.Version)
	}

	sameServer := address.Scheme == base.Scheme && address.Host == base.Host
	if sameServer || passCredentials {
		return address.String(), r.access, nil
	}
	return address.String(), api.Access{}, nil
}

func (r *chartRepo) entries(ctx context.Context, name string, asked time.Time) ([]indexEntry, error) {
	if err := r.refreshIndex(ctx, asked); err != nil {
		return nil, err
	}
	text, err := readIndexFor(r.indexFile, name)
	if err != nil {
		return nil, err
	}

	var index struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	if err := yaml.Unmarshal(text, &index); err != nil || index.Entries == nil {
		return nil, explainedf("its index.yaml is not a chart index; " +
			"check repoURL, and that no proxy or login page is in the way")
	}
	if len(index.Entries[name]) == 0 {
		hint := suggest.Hint(name, slices.Collect(maps.Keys(index.Entries)))
		return nil, explainedf("the repository has no chart %q; %s", name, hint)
	}
	return index.Entries[name], nil
}

// refreshIndex makes sure that the server has been asked for its index since a time.
func (r *chartRepo) refreshIndex(ctx context.Context, asked time.Time) error {
	_, _, err := r.refreshed.Get(ctx, schedule.After(asked), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, r.deadlines.run(ctx, r.deadlines.Fetch, r.fetchIndex)
	})
	return err
}

func (r *chartRepo) fetchIndex(ctx context.Context) error {
	if _, err := os.Stat(r.indexFile); err != nil {
		r.conditions = nil
	}
	response, err := httpGet(ctx, r.client, r.url.String()+"/index.yaml", r.access, r.conditions)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return nil
	}

	if err := r.saveIndex(response.Body); err != nil {
		return err
	}
	r.conditions = conditionsFor(response.Header)
	return nil
}

func (r *chartRepo) saveIndex(body io.Reader) error {
	dir := filepath.Dir(r.indexFile)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".tmp-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())

	size, copyErr := io.Copy(file, io.LimitReader(body, maxIndexSize))
	if err := errors.Join(copyErr, file.Close()); err != nil {
		return err
	}
	if size == maxIndexSize {
		return explainedf("its index is over %d MiB; use an OCI registry, or a smaller repository", maxIndexSize>>20)
	}
	return os.Rename(file.Name(), r.indexFile)
}

// conditionsFor returns the headers of a request that asks whether a response is still current.
func conditionsFor(response http.Header) http.Header {
	if tag := response.Get("ETag"); tag != "" {
		return http.Header{"If-None-Match": {tag}}
	}

	// The time is in whole seconds, so a very recent one could hide a second change.
	modified, modifiedErr := http.ParseTime(response.Get("Last-Modified"))
	served, servedErr := http.ParseTime(response.Get("Date"))
	if modifiedErr == nil && servedErr == nil && served.Sub(modified) > time.Second {
		return http.Header{"If-Modified-Since": {response.Get("Last-Modified")}}
	}
	return nil
}

// readIndexFor returns a small index whole. From a large one that is laid out as Helm writes it,
// it keeps the entries of one chart and only the names of the others, to save memory.
func readIndexFor(indexFile, chart string) ([]byte, error) {
	file, err := os.Open(indexFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	reader := bufio.NewReaderSize(file, smallIndexSize)
	start, err := reader.Peek(smallIndexSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(start) < smallIndexSize || !bytes.Contains(start, []byte("\nentries:\n  ")) {
		return io.ReadAll(io.LimitReader(reader, maxParsedIndexSize))
	}
	return filterIndex(reader, chart)
}

// chartHeading matches the line that starts a chart's entries.
var chartHeading = regexp.MustCompile(`^  [^\s#-][^\s]*:\s*$`)

func filterIndex(index io.Reader, chart string) ([]byte, error) {
	lines := bufio.NewScanner(index)
	lines.Buffer(nil, smallIndexSize)

	kept := []byte("entries:\n")
	inChart := false
	for lines.Scan() && len(kept) < maxParsedIndexSize {
		line := lines.Bytes()
		isHeading := chartHeading.Match(line)
		switch {
		case isHeading:
			inChart = strings.Trim(string(line), ` :"'`) == chart
		case len(line) > 0 && line[0] != ' ':
			inChart = false
		}

		if isHeading || inChart {
			kept = append(kept, line...)
			kept = append(kept, '\n')
		}
	}
	return kept, lines.Err()
}
