package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	oras "oras.land/oras-go/v2/registry/remote"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/progress"
)

// parallelPulls is how many requests are made at once. It is Docker's default.
const parallelPulls = 3

// Wanted holds the applications that need each image, by its name as it is written.
type Wanted map[string][]string

// Pull is the images of one bundle, from the moment that their manifests are known.
type Pull struct {
	registries Registries
	images     []resolved
}

// Resolve asks the registries what some images consist of. Its error names every image that cannot be had.
func Resolve(ctx context.Context, registries Registries, wanted Wanted, platforms []Platform) (*Pull, error) {
	applications, errs := normalize(wanted)
	names := slices.SortedFunc(maps.Keys(applications), func(a, b Name) int {
		return strings.Compare(a.String(), b.String())
	})

	p := &Pull{registries: registries, images: make([]resolved, len(names))}
	failures := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for i, name := range names {
		group.Go(func() error {
			progress.Report(ctx, "asking for %s", name)
			image, err := resolve(ctx, registries, name, platforms)
			if err != nil {
				failures[i] = describeFailure(name.String(), applications[name], err)
			}
			image.Applications = applications[name]
			p.images[i] = image
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := errors.Join(append(errs, failures...)...); err != nil {
		const format = "%w\nto leave an image out, add it to images.skip in reckon.yaml, or take it out of images.extra"
		return nil, fmt.Errorf(format, err)
	}
	return p, nil
}

// normalize merges the spellings of each image, and lists the errors of the names that are none.
func normalize(wanted Wanted) (applications map[Name][]string, errs []error) {
	applications = map[Name][]string{}
	for _, written := range slices.Sorted(maps.Keys(wanted)) {
		name, err := ParseName(written)
		if err != nil {
			errs = append(errs, describeFailure(written, wanted[written], err))
			continue
		}
		applications[name] = union(applications[name], wanted[written])
	}
	return applications, errs
}

// union returns the texts of both lists, in order and once each. It is never nil.
func union(a, b []string) []string {
	all := append(append([]string{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}

func describeFailure(image string, applications []string, err error) error {
	if len(applications) == 0 {
		return fmt.Errorf("pull %s, from images.extra: %w", image, err)
	}
	return fmt.Errorf("pull %s, for %s: %w", image, strings.Join(applications, ", "), err)
}

// Images describes the images for a bundle's manifest.
func (p *Pull) Images() (all []bundle.Image) {
	for _, image := range p.images {
		all = append(all, image.Image)
	}
	return all
}

// Fetch puts some of the images' content into a cache. parts holds the size of each piece by its digest.
func (p *Pull) Fetch(ctx context.Context, parts map[string]int64, cache *Cache) error {
	meter := progress.NewMeter(ctx, "pulling images", bundle.Total(parts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPulls)

	// Images share layers, and each is fetched once.
	left := maps.Clone(parts)
	for _, image := range p.images {
		for _, digest := range slices.Sorted(maps.Keys(image.Content)) {
			if _, due := left[digest]; !due {
				continue
			}
			delete(left, digest)
			group.Go(func() error {
				if err := p.fetchPart(ctx, image, digest, cache, meter); err != nil {
					return describeFailure(image.Name, image.Applications, err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w\nwhat has arrived is kept in %s; run the command again to go on", err, cache.parts)
	}
	return nil
}

func (p *Pull) fetchPart(ctx context.Context, image resolved, digest string, cache *Cache, meter io.Writer) error {
	if text, isManifest := image.manifests[digest]; isManifest {
		return os.WriteFile(cache.Path(digest), text, 0o600)
	}
	size := image.Content[digest]
	return cache.download(ctx, digest, size, meter, func(offset int64, out io.Writer) error {
		use := func(ctx context.Context, repo *oras.Repository) error {
			return copyBlob(ctx, repo, digest, size, offset, out)
		}
		return p.registries.WithImageRepository(ctx, image.name.Repository, use)
	})
}

// copyBlob writes a blob from an offset on.
func copyBlob(ctx context.Context, repo *oras.Repository, part string, size, offset int64, out io.Writer) error {
	body, err := repo.Blobs().Fetch(ctx, ocispec.Descriptor{Digest: digest.Digest(FullDigest(part)), Size: size})
	if err != nil {
		return err
	}
	defer body.Close()

	// The body can seek if the registry serves ranges.
	if seeker, canSeek := body.(io.Seeker); canSeek {
		_, err = seeker.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, body, offset)
	}
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, body, size-offset)
	return err
}
