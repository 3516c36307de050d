package source

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// registry is an OCI registry. A tag cannot hold a plus sign, so Helm writes an underscore.
type registry struct {
	url       api.RepoURL
	client    *auth.Client
	deadlines Deadlines
	plain     atomic.Bool
}

func newRegistry(u api.RepoURL, access api.Access, client *http.Client, deadlines Deadlines) *registry {
	credential := auth.Credential{Username: access.Username, Password: access.Password, AccessToken: access.BearerToken}
	r := &registry{url: u, deadlines: deadlines, client: &auth.Client{Client: client, Cache: auth.NewCache(), Credential: auth.StaticCredential(u.Host, credential)}}
	r.plain.Store(access.PlainHTTP)
	return r
}

// call runs use on a chart's repository. A registry on this node may speak plain HTTP.
func (r *registry) call(ctx context.Context, name string, use func(context.Context, *oras.Repository) error) error {
	err := within(ctx, r.deadlines.Fetch, r.deadlines.Silence, func(ctx context.Context) error {
		return use(ctx, &oras.Repository{
			Client: r.client, PlainHTTP: r.plain.Load(),
			Reference: orasregistry.Reference{Registry: r.url.Host, Repository: strings.Trim(r.url.Path+"/"+name, "/")},
		})
	})
	loopback := r.url.Hostname() == "localhost" || net.ParseIP(r.url.Hostname()).IsLoopback()
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, http.ErrSchemeMismatch) && loopback && !r.plain.Swap(true):
		return r.call(ctx, name, use)
	case errors.Is(err, http.ErrSchemeMismatch):
		return advise("the registry speaks plain HTTP; to allow that, set insecureOCIForceHttp in its Secret")
	case answered:
		return statusError(answer.StatusCode, "chart "+name)
	case errors.Is(err, errdef.ErrNotFound):
		return statusError(http.StatusNotFound, "such version of "+name)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return transport.ErrAuthenticationRequired
	}
	return err
}

func (r *registry) versions(ctx context.Context, name string, _ time.Time) (versions []string, err error) {
	err = r.call(ctx, name, func(ctx context.Context, repo *oras.Repository) error {
		if name == "" {
			whole := oras.Registry{RepositoryOptions: oras.RepositoryOptions{Client: repo.Client, PlainHTTP: repo.PlainHTTP, Reference: repo.Reference}}
			return whole.Ping(ctx)
		}
		return repo.Tags(ctx, "", func(tags []string) error {
			for _, tag := range tags {
				versions = append(versions, strings.ReplaceAll(tag, "_", "+"))
			}
			return nil
		})
	})
	return versions, err
}

func (r *registry) archive(ctx context.Context, c Chart, version string, _ time.Time) (data []byte, err error) {
	err = r.call(ctx, c.Name, func(ctx context.Context, repo *oras.Repository) error {
		_, body, err := repo.FetchReference(ctx, strings.ReplaceAll(version, "+", "_"))
		if err != nil {
			return err
		}
		defer body.Close()
		var manifest ocispec.Manifest
		if err := json.NewDecoder(io.LimitReader(body, 4<<20)).Decode(&manifest); err != nil {
			return err
		}
		for _, layer := range manifest.Layers {
			if slices.Contains([]string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}, layer.MediaType) && layer.Size <= maxChartSize {
				data, err = content.FetchAll(ctx, repo, layer)
				return err
			}
		}
		return advise("version %s is not a Helm chart of at most %d MiB; check its name", version, maxChartSize>>20)
	})
	return data, err
}
