package source

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

const (
	maxOCIManifestSize = 4 << 20
	// maxIndexEntries bounds the requests that one image index causes.
	maxIndexEntries = 32
)

// chartMediaTypes are the types of the layer that holds a chart. Early releases of Helm 3 wrote the second.
var chartMediaTypes = []string{api.ChartMediaType, "application/tar+gzip"}

// registry is an OCI registry. A tag cannot hold the plus sign of a version, so Helm writes an underscore.
type registry struct {
	url       api.RepoURL
	client    *auth.Client
	deadlines Deadlines
	plainHTTP atomic.Bool
	// digests holds the last answer for each artifact, by its key.
	digests sync.Map
	// tagLists holds the last list of each repository's tags, by its name.
	tagLists sync.Map
}

func newRegistry(from origin, client *http.Client, deadlines Deadlines) *registry {
	credential := auth.StaticCredential(from.url.WrittenHost(), auth.Credential{
		Username:    from.access.Username,
		Password:    from.access.Password,
		AccessToken: from.access.BearerToken,
	})
	r := &registry{
		url:       from.url,
		deadlines: deadlines,
		client: &auth.Client{
			Client:     client,
			Header:     http.Header{"User-Agent": {helmUserAgent}},
			Cache:      auth.NewCache(),
			Credential: credential,
		},
	}
	r.plainHTTP.Store(from.access.PlainHTTP)
	return r
}

// call runs use on a chart's repository.
func (r *registry) call(ctx context.Context, name string, use func(context.Context, *oras.Repository) error) error {
	return translateRegistryError(r.callRepository(ctx, name, use), "chart "+name, "such version of "+name)
}

// callRepository runs use on a repository below the registry's address.
// A registry on this node may speak plain HTTP without a setting.
func (r *registry) callRepository(
	ctx context.Context, name string, use func(context.Context, *oras.Repository) error,
) error {
	reference := orasregistry.Reference{
		Registry:   r.url.WrittenHost(),
		Repository: strings.Trim(r.url.Path+"/"+name, "/"),
	}
	attempt := func(plainHTTP bool) error {
		return r.deadlines.run(ctx, r.deadlines.Fetch, func(ctx context.Context) error {
			return use(ctx, &oras.Repository{Client: r.client, PlainHTTP: plainHTTP, Reference: reference})
		})
	}

	plainHTTP := r.plainHTTP.Load()
	err := attempt(plainHTTP)
	if speaksNoTLS(err) && !plainHTTP && r.isLoopback() {
		err = attempt(true)
		if err == nil {
			r.plainHTTP.Store(true)
		}
	}
	return err
}

// speaksNoTLS reports whether a server answered the TLS hello with something else. Not every plain server answers it
// with a status line, which is all that net/http recognises.
func speaksNoTLS(err error) bool {
	_, isOtherRecord := errors.AsType[tls.RecordHeaderError](err)
	return isOtherRecord || errors.Is(err, http.ErrSchemeMismatch)
}

func (r *registry) isLoopback() bool {
	return r.url.Hostname() == "localhost" || net.ParseIP(r.url.Hostname()).IsLoopback()
}

// translateRegistryError turns the registry client's errors into those that explain knows.
// repository and version are what to call the two things that may not exist.
func translateRegistryError(err error, repository, version string) error {
	response, hasResponse := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case speaksNoTLS(err):
		return explainedf("the registry does not speak TLS; " +
			"to allow plain HTTP, set insecureOCIForceHttp in its Secret")
	case hasResponse:
		return statusError(response.StatusCode, repository)
	case errors.Is(err, errdef.ErrNotFound):
		return statusError(http.StatusNotFound, version)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return transport.ErrAuthenticationRequired
	default:
		return err
	}
}

func (r *registry) probe(ctx context.Context) error {
	return r.call(ctx, "", func(ctx context.Context, repo *oras.Repository) error {
		whole := oras.Registry{RepositoryOptions: oras.RepositoryOptions{
			Client:    repo.Client,
			PlainHTTP: repo.PlainHTTP,
			Reference: repo.Reference,
		}}
		return whole.Ping(ctx)
	})
}

// versions asks for a single version by its tag, as Helm does, since a registry may allow pulls and no listing.
func (r *registry) versions(ctx context.Context, name, wanted string, asked time.Time) ([]string, error) {
	if _, err := semver.NewVersion(wanted); err != nil && !isDigest(wanted) {
		return r.listVersions(ctx, name, wanted, asked)
	}

	err := r.call(ctx, name, func(ctx context.Context, repo *oras.Repository) error {
		_, _, err := findChartLayer(ctx, repo, wanted)
		return err
	})
	if err == nil {
		return []string{wanted}, nil
	}
	if !errors.Is(err, fs.ErrNotExist) || isDigest(wanted) {
		return nil, err
	}

	// The tag may be spelled otherwise, as with a "v". Without a listing, the missing tag is the error to report.
	versions, listErr := r.listVersions(ctx, name, wanted, asked)
	if listErr != nil {
		return nil, err
	}
	return versions, nil
}

// isDigest reports whether a version names a manifest by its digest, with or without a tag before it.
func isDigest(version string) bool {
	return strings.HasPrefix(version, "sha256:") || strings.Contains(version, "@sha256:")
}

// listVersions leaves out a tag such as 2 or 20240101 unless it is the one wanted. For Helm it is in no range.
func (r *registry) listVersions(ctx context.Context, name, wanted string, asked time.Time) ([]string, error) {
	tags, err := r.tags(ctx, name, asked)
	var versions []string
	for _, tag := range tags {
		version := strings.ReplaceAll(tag, "_", "+")
		if isExactVersion(version) || version == wanted {
			versions = append(versions, version)
		}
	}
	return versions, translateRegistryError(err, "chart "+name, "such version of "+name)
}

// tags asks once for each poll, however many applications follow a range in the repository.
func (r *registry) tags(ctx context.Context, name string, asked time.Time) ([]string, error) {
	entry, _ := r.tagLists.LoadOrStore(name, &schedule.Shared[[]string]{})
	shared, _ := entry.(*schedule.Shared[[]string])
	all, _, err := shared.Get(ctx, schedule.After(asked), func(ctx context.Context) (all []string, err error) {
		err = r.callRepository(ctx, name, func(ctx context.Context, repo *oras.Repository) (err error) {
			all, err = orasregistry.Tags(ctx, repo)
			return err
		})
		return all, err
	})
	return all, err
}

func (r *registry) archive(ctx context.Context, c Chart, version string, _ time.Time) ([]byte, error) {
	data, _, err := r.pull(ctx, c.Name, version)
	return data, err
}

// pull returns a chart's archive, and the digest of its manifest.
func (r *registry) pull(ctx context.Context, name, version string) (data []byte, digest string, err error) {
	err = r.call(ctx, name, func(ctx context.Context, repo *oras.Repository) error {
		layer, manifestDigest, err := findChartLayer(ctx, repo, version)
		if err != nil {
			return err
		}
		digest = manifestDigest
		data, err = content.FetchAll(ctx, repo, layer)
		return err
	})
	return data, digest, err
}

// findChartLayer returns the layer that holds a version's archive, and the digest that the version points at.
// That may be the digest of an image index, which Helm searches for a chart.
func findChartLayer(ctx context.Context, repo *oras.Repository, version string) (ocispec.Descriptor, string, error) {
	top, digest, err := fetchManifest(ctx, repo, strings.ReplaceAll(version, "+", "_"))
	if err != nil {
		return ocispec.Descriptor{}, "", err
	}
	if len(top.Manifests) > maxIndexEntries {
		const format = "version %s is an index of over %d manifests; check its name"
		return ocispec.Descriptor{}, "", explainedf(format, version, maxIndexEntries)
	}

	layer, found := top.chartLayer()
	for _, entry := range top.Manifests {
		listed, _, err := fetchManifest(ctx, repo, entry.Digest.String())
		if err != nil {
			return ocispec.Descriptor{}, "", err
		}
		other, isChart := listed.chartLayer()
		if !isChart {
			continue
		}
		if found && other.Digest != layer.Digest {
			const format = "version %s is an index of several charts; set targetRevision to the digest of one"
			return ocispec.Descriptor{}, "", explainedf(format, version)
		}
		layer, found = other, true
	}

	if !found {
		const format = "version %s is not a Helm chart of at most %d MiB; check its name"
		return ocispec.Descriptor{}, "", explainedf(format, version, maxChartSize>>20)
	}
	return layer, digest, nil
}

// ociManifest is an image manifest, which has layers, or an image index, which lists other manifests.
type ociManifest struct {
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`
}

func (m ociManifest) chartLayer() (ocispec.Descriptor, bool) {
	for _, layer := range m.Layers {
		if slices.Contains(chartMediaTypes, layer.MediaType) && layer.Size <= maxChartSize {
			return layer, true
		}
	}
	return ocispec.Descriptor{}, false
}

// fetchManifest returns the manifest that a tag or a digest names, and its digest.
func fetchManifest(ctx context.Context, repo *oras.Repository, reference string) (ociManifest, string, error) {
	described, data, err := fetchManifestData(ctx, repo, reference)
	if err != nil {
		return ociManifest{}, "", err
	}
	var manifest ociManifest
	err = json.Unmarshal(data, &manifest)
	return manifest, described.Digest.String(), err
}

func fetchManifestData(
	ctx context.Context, repo *oras.Repository, reference string,
) (described ocispec.Descriptor, data []byte, err error) {
	described, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return described, nil, err
	}
	defer body.Close()
	if described.Size > maxOCIManifestSize {
		return described, nil, explainedf("version %s has an oversized manifest; check its name", reference)
	}

	// This also checks the manifest against its digest.
	data, err = content.ReadAll(body, described)
	return described, data, err
}
