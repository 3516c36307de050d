package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

const (
	maxIndexSize = 256 << 20
	// helmUserAgent names Helm first, because servers and firewalls tell chart clients by it.
	helmUserAgent = "Helm/4 (reckon)"
)

// chartRepo is an HTTP repository. Its index can be tens of megabytes, so it stays
// on disk, and is fetched again only when the server says that it has changed.
type chartRepo struct {
	origin
	// sources reaches the registries that the index names.
	sources      *Sources
	client       *http.Client
	deadlines    Deadlines
	ignoreDigest bool
	indexFile    string
	refreshed    schedule.Shared[struct{}]
	// validator is that of indexFile. Only fetchIndex uses it.
	validator validator
}

func (s *Sources) newChartRepoLocked(address api.RepoURL, from origin, client *http.Client) *chartRepo {
	isThis := func(u api.RepoURL) bool {
		return u.Identity() == address.Identity() || u.Identity() == from.url.Identity()
	}
	return &chartRepo{
		origin:       from,
		sources:      s,
		client:       client,
		deadlines:    s.deadlines,
		ignoreDigest: slices.ContainsFunc(s.ignoredDigests, isThis),
		indexFile:    filepath.Join(s.dir, string(indexRead(address))),
	}
}

func (r *chartRepo) probe(ctx context.Context) error { return r.refreshIndex(ctx, time.Now()) }

func (r *chartRepo) versions(ctx context.Context, name, _ string, asked time.Time) ([]string, error) {
	entries, err := r.entries(ctx, name, asked)
	if err != nil {
		return nil, err
	}

	var versions []string
	for _, entry := range entries {
		if len(entry.URLs) > 0 {
			versions = append(versions, entry.Version)
		}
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

	address, err := r.resolve(entry.URLs[0])
	if err != nil || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme) {
		const format = "the index gives version %s no http, https or oci address; check the repository"
		return nil, explainedf(format, version)
	}
	// Like Helm, this sends the repository's login to no other server unless it is told to.
	// That was said of the original's login, and not of a mirror's.
	sendLogin := c.PassCredentials && !r.isMirror || r.url.SameServer(api.FromURL(address))

	var data []byte
	var manifestDigest string
	if address.Scheme == "oci" {
		data, manifestDigest, err = r.pull(ctx, address, version, sendLogin)
	} else {
		data, err = r.download(ctx, address, sendLogin)
	}
	if err != nil {
		return nil, err
	}
	return data, r.checkDigest(entry, bundle.Digest(data), manifestDigest)
}

// resolve returns the address that a reference in the repository means. As in Helm,
// a relative one gets the repository's query, which is how some servers take a token.
func (r *chartRepo) resolve(reference string) (*url.URL, error) {
	written, query, _ := strings.Cut(r.url.Address(), "?")
	base, err := url.Parse(written + "/")
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(reference)
	if err != nil || parsed.IsAbs() {
		return parsed, err
	}

	address := base.ResolveReference(parsed)
	if parsed.Host == "" {
		address.RawQuery = cmp.Or(query, parsed.RawQuery)
	}
	return address, nil
}

func (r *chartRepo) download(ctx context.Context, address *url.URL, sendLogin bool) ([]byte, error) {
	var access api.Access
	if sendLogin {
		access = r.access
	}
	// An index that was copied to a mirror may still have the addresses of the original.
	if mirror, from := r.sources.redirectFile(address); from.isMirror && !r.url.SameServer(api.FromURL(address)) {
		return r.downloadFromMirror(ctx, mirror, from)
	}
	return r.get(ctx, r.client, address, access)
}

func (r *chartRepo) downloadFromMirror(ctx context.Context, address *url.URL, from origin) ([]byte, error) {
	if r.url.SameServer(from.url) {
		return r.get(ctx, r.client, address, r.access)
	}
	transport, err := newHTTPClient(from.url, from.access, &atomic.Int64{})
	if err != nil {
		return nil, err
	}
	defer transport.close()
	return r.get(ctx, &http.Client{Transport: transport}, address, from.access)
}

func (r *chartRepo) get(
	ctx context.Context, client *http.Client, address *url.URL, access api.Access,
) (data []byte, err error) {
	header := http.Header{
		"User-Agent": {helmUserAgent},
		// GitHub's API describes a release's file in JSON, unless it is asked for the file itself.
		"Accept": {"application/gzip,application/octet-stream"},
		// Otherwise Go would unpack a chart that its server labels as gzip-encoded.
		"Accept-Encoding": {"identity"},
	}
	err = r.deadlines.run(ctx, r.deadlines.Fetch, func(ctx context.Context) (err error) {
		data, err = download(ctx, client, address.String(), access, header)
		return err
	})
	return data, err
}

// pull gets an archive that the index keeps in a registry, as oci://host/path/name[:tag][@digest].
func (r *chartRepo) pull(
	ctx context.Context, address *url.URL, version string, sendLogin bool,
) (data []byte, manifestDigest string, err error) {
	folder, last := path.Split(address.Path)
	tagged, digest, _ := strings.Cut(last, "@")
	name, tag, _ := strings.Cut(tagged, ":")
	c := Chart{Repo: api.FromURL(&url.URL{Scheme: "oci", Host: address.Host, Path: folder}), Name: name}

	from := r.sources.chartOrigin(c)
	if from.access.From == "" && sendLogin {
		from.access = r.access
	}
	err = r.sources.withChartServer(ctx, from, func(server chartServer) (err error) {
		inRegistry, _ := server.(*registry) // The address has the scheme oci.
		data, manifestDigest, err = inRegistry.pull(ctx, name, cmp.Or(digest, tag, version))
		return err
	})
	if err != nil {
		return nil, "", explainedf("its index points to %s: %w", c, err)
	}
	return data, manifestDigest, nil
}

// checkDigest compares the digest in the index, if it has one, with those of what was fetched.
func (r *chartRepo) checkDigest(entry indexEntry, fetched ...string) error {
	bare := func(digest string) string { return strings.TrimPrefix(strings.ToLower(digest), "sha256:") }
	matches := func(digest string) bool { return bare(digest) == bare(entry.Digest) }
	if entry.Digest == "" || r.ignoreDigest || slices.ContainsFunc(fetched, matches) {
		return nil
	}
	const format = "version %s does not match the digest in the index; " +
		"have the index corrected, or to use the chart as it is, add %s to ignoreIndexDigests in reckon.yaml"
	return explainedf(format, entry.Version, r.url)
}

func (r *chartRepo) entries(ctx context.Context, name string, asked time.Time) ([]indexEntry, error) {
	if err := r.refreshIndex(ctx, asked); err != nil {
		return nil, err
	}
	return readIndex(r.indexFile, name)
}

// refreshIndex makes sure that the server has been asked for its index since a time.
func (r *chartRepo) refreshIndex(ctx context.Context, asked time.Time) error {
	_, _, err := r.refreshed.Get(ctx, schedule.After(asked), func(ctx context.Context) (struct{}, error) {
		fetch := func() error { return r.deadlines.run(ctx, r.deadlines.Fetch, r.fetchIndex) }
		return struct{}{}, r.sources.fullDisk.try(r.indexFile, "", fetch)
	})
	return err
}

func (r *chartRepo) fetchIndex(ctx context.Context) error {
	if _, err := os.Stat(r.indexFile); err != nil {
		r.validator = validator{}
	}
	address, err := r.resolve("index.yaml")
	if err != nil {
		return explainedf("the address is not a URL; correct it")
	}
	header := http.Header{"User-Agent": {helmUserAgent}}
	maps.Copy(header, r.validator.conditions())

	response, err := httpGet(ctx, r.client, address.String(), r.access, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		if !r.validator.isContradictedBy(response.Header) {
			return nil
		}
		r.validator = validator{}
		return r.fetchIndex(ctx)
	}

	if err := r.saveIndex(response.Body); err != nil {
		return err
	}
	r.validator = validatorOf(response.Header)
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
