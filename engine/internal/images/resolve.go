package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	oras "oras.land/oras-go/v2/registry/remote"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

const (
	// maxManifestSize is what containerd accepts.
	maxManifestSize = 4 << 20
	// maxManifests bounds the requests that one image causes.
	maxManifests = 200

	dockerManifestType = "application/vnd.docker.distribution.manifest.v2+json"
	dockerIndexType    = "application/vnd.docker.distribution.manifest.list.v2+json"
)

// Registries reaches the registries that images come from.
type Registries interface {
	// WithImageRepository calls use with a repository such as docker.io/library/nginx, and explains its error.
	WithImageRepository(ctx context.Context, name string, use func(context.Context, *oras.Repository) error) error
}

// manifestOrIndex has the fields of both. An image's manifest has a configuration and layers, and an index lists
// other manifests.
type manifestOrIndex struct {
	Config    ocispec.Descriptor   `json:"config"`
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`
}

// resolved is what an image consists of. Its layers have not been fetched.
type resolved struct {
	bundle.Image
	name Name
	// manifests holds the text of each manifest and index by its digest.
	manifests map[string][]byte
}

// resolver walks the manifests of one image.
type resolver struct {
	repo      *oras.Repository
	platforms []Platform
	found     resolved
	// offered lists the platforms that the image has, wanted or not.
	offered []string
}

// resolve finds what an image consists of on some platforms.
func resolve(ctx context.Context, registries Registries, name Name, platforms []Platform) (resolved, error) {
	var r *resolver
	var refusal error
	err := registries.WithImageRepository(ctx, name.Repository, func(ctx context.Context, repo *oras.Repository) error {
		r = &resolver{repo: repo, platforms: platforms, found: resolved{
			name: name, manifests: map[string][]byte{},
			Image: bundle.Image{Name: name.String(), Content: map[string]int64{}, MediaTypes: map[string]string{}},
		}}
		digest, err := r.addManifest(ctx, name.Reference(), nil)
		r.found.Digest = digest
		if _, isRefusal := errors.AsType[unusableError](err); isRefusal {
			refusal = err
			return nil
		}
		return err
	})
	if err := errors.Join(err, refusal); err != nil {
		return resolved{}, err
	}

	if len(r.offered) > 0 && len(r.found.Platforms) == 0 {
		const format = "it is built only for %s; name the nodes' platform with --platform"
		return resolved{}, fmt.Errorf(format, strings.Join(r.offered, ", "))
	}
	if len(r.found.Content) == len(r.found.manifests) {
		return resolved{}, unusable("its index lists nothing to run")
	}
	return r.found, nil
}

// unusableError is about the image itself, where all other errors are about reaching its registry.
type unusableError struct{ error }

func unusable(format string, values ...any) error {
	return unusableError{fmt.Errorf(format+"; build and push it again", values...)}
}

// addManifest adds a manifest or an index with all that it leads to, and returns its digest.
// platform is what the index above it says that it is for, if there is one.
func (r *resolver) addManifest(ctx context.Context, reference string, platform *ocispec.Platform) (string, error) {
	if len(r.found.manifests) >= maxManifests {
		return "", unusable("it has over %d manifests", maxManifests)
	}
	described, text, err := r.fetchManifest(ctx, reference)
	if err != nil {
		return "", err
	}
	digest, err := r.addContent(described)
	if err != nil || r.found.manifests[digest] != nil {
		return digest, err
	}
	r.found.manifests[digest] = text
	r.found.MediaTypes[digest] = described.MediaType

	var parsed manifestOrIndex
	if err := json.Unmarshal(text, &parsed); err != nil {
		const message = "the answer is not a manifest; check that no proxy or login page is in the way"
		return "", unusableError{errors.New(message)}
	}
	switch described.MediaType {
	case ocispec.MediaTypeImageIndex, dockerIndexType:
		return digest, r.addIndex(ctx, parsed)
	case ocispec.MediaTypeImageManifest, dockerManifestType:
		return digest, r.addImage(ctx, parsed, platform)
	default:
		return "", unusable("its manifest has the type %q, which containerd no longer runs", described.MediaType)
	}
}

func (r *resolver) fetchManifest(ctx context.Context, reference string) (ocispec.Descriptor, []byte, error) {
	described, body, err := r.repo.FetchReference(ctx, reference)
	if err != nil {
		return described, nil, err
	}
	defer body.Close()
	if described.Size > maxManifestSize {
		return described, nil, unusable("its manifest is over %d MiB", maxManifestSize>>20)
	}
	// This also checks the manifest against its digest.
	text, err := content.ReadAll(body, described)
	return described, text, err
}

func (r *resolver) addContent(described ocispec.Descriptor) (digest string, err error) {
	digest, err = partName(described.Digest)
	if err != nil {
		return "", unusable("%v", err)
	}
	if described.Size < 0 {
		return "", unusable("its manifest gives a negative size")
	}
	r.found.Content[digest] = described.Size
	return digest, nil
}

func (r *resolver) addIndex(ctx context.Context, index manifestOrIndex) error {
	for _, entry := range index.Manifests {
		// A runtime also looks into an entry that names no platform.
		if entry.Platform != nil && !r.notePlatform(*entry.Platform) {
			continue
		}
		if _, err := r.addManifest(ctx, entry.Digest.String(), entry.Platform); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) addImage(ctx context.Context, image manifestOrIndex, platform *ocispec.Platform) error {
	for _, blob := range append(image.Layers, image.Config) {
		// The licence of Windows' own layers forbids copying them, and the registry need not have them.
		if strings.Contains(blob.MediaType, ".foreign.") || strings.Contains(blob.MediaType, ".nondistributable.") {
			continue
		}
		if _, err := r.addContent(blob); err != nil {
			return err
		}
	}
	if platform != nil || image.Config.Size > maxManifestSize {
		return nil
	}

	// With no index to say so, only the configuration tells what the image is for.
	text, err := content.FetchAll(ctx, r.repo.Blobs(), image.Config)
	if err != nil {
		return err
	}
	var config ocispec.Platform
	// What an image volume mounts may have any configuration, and is for every platform.
	if json.Unmarshal(text, &config) == nil && config.Architecture != "" {
		r.notePlatform(config)
	}
	return nil
}

// notePlatform records that the image has a platform, and reports whether that one is wanted.
func (r *resolver) notePlatform(described ocispec.Platform) (wanted bool) {
	built := platformOf(described)
	wanted = slices.ContainsFunc(r.platforms, func(p Platform) bool { return p.runs(built) })
	// Attestations are listed under this architecture.
	if built.Architecture == "unknown" || slices.Contains(r.offered, built.String()) {
		return wanted
	}
	r.offered = append(r.offered, built.String())
	if wanted {
		r.found.Platforms = append(r.found.Platforms, built.String())
	}
	return wanted
}
