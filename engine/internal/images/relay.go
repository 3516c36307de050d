package images

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	oras "oras.land/oras-go/v2/registry/remote"
)

// serveFromMirror passes a request on to the site's mirror, so that pods pull from there with their manifests
// unchanged. It keeps nothing, since the runtime does.
func (reg Registry) serveFromMirror(w http.ResponseWriter, r *http.Request, req request) error {
	var mirror Registries
	if reg.Mirrors != nil && req.Repository != "" {
		mirror = reg.Mirrors(req.Repository)
	}
	if mirror == nil {
		return errUnknown
	}

	var unknown, begun bool
	ctx := r.Context()
	err := mirror.WithImageRepository(ctx, req.Repository, func(ctx context.Context, repo *oras.Repository) error {
		described, body, err := fetchFor(ctx, repo, req, r.Method)
		unknown = errors.Is(err, errdef.ErrNotFound)
		if err != nil {
			return err
		}
		defer body.Close()

		begun = true
		w.Header().Set("Content-Type", described.MediaType)
		w.Header().Set("Content-Length", strconv.FormatInt(described.Size, 10))
		w.Header().Set("Docker-Content-Digest", described.Digest.String())
		_, err = io.Copy(w, body)
		return err
	})
	switch {
	case unknown:
		return errUnknown
	case begun:
		// It is too late for a status. The runtime sees that the answer is short, and asks again.
		return nil
	}
	return err
}

func fetchFor(
	ctx context.Context, repo *oras.Repository, req request, method string,
) (ocispec.Descriptor, io.ReadCloser, error) {
	var from interface {
		content.Resolver
		registry.ReferenceFetcher
	} = repo.Blobs()
	if req.isManifest {
		from = repo.Manifests()
	}
	if method == http.MethodHead {
		described, err := from.Resolve(ctx, req.Reference())
		return described, http.NoBody, err
	}
	return from.FetchReference(ctx, req.Reference())
}
