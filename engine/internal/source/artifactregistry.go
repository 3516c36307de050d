package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	oras "oras.land/oras-go/v2/registry/remote"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

const (
	// maxSignatures bounds the requests that one artifact's signatures cause, and maxSignatureSize each of them.
	maxSignatures    = 32
	maxSignatureSize = 1 << 20

	sigstoreBundleType  = "application/vnd.dev.sigstore.bundle.v0.3+json"
	simpleSigningType   = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
)

// taggedDigest is what a tag or a range has led to.
type taggedDigest struct{ tag, digest string }

func (r *registry) callFor(ctx context.Context, a Artifact, use func(context.Context, *oras.Repository) error) error {
	return translateRegistryError(r.callRepository(ctx, a.Name, use), "repository "+a.Name, a.Name+":"+a.Wanted)
}

// describeArtifact returns a new record. It fetches only what known, which may be nil, lacks.
func (r *registry) describeArtifact(
	ctx context.Context, a Artifact, known *artifactRecord, asked time.Time, withSignatures bool,
) (*artifactRecord, error) {
	found, err := r.findDigest(ctx, a, asked)
	if err != nil {
		return nil, err
	}
	record := &artifactRecord{Tag: found.tag}
	if known.digest() == found.digest {
		record.Manifest, record.Signatures = known.Manifest, known.Signatures
	}
	err = r.callFor(ctx, a, func(ctx context.Context, repo *oras.Repository) (err error) {
		if record.Manifest == nil {
			if _, record.Manifest, err = fetchManifestData(ctx, repo, found.digest); err != nil {
				return err
			}
		}
		if withSignatures && len(a.Signers) == 0 {
			// Nobody here needs them, so a registry that cannot list them is no obstacle.
			record.Signatures, _ = fetchSignatures(ctx, repo, found.digest)
		} else if record.verify(a) != nil {
			record.Signatures, err = fetchSignatures(ctx, repo, found.digest)
		}
		return err
	})
	return record, err
}

// findDigest asks once for each poll, however many applications share the artifact.
func (r *registry) findDigest(ctx context.Context, a Artifact, asked time.Time) (taggedDigest, error) {
	if isDigest(a.Wanted) {
		return taggedDigest{digest: a.Wanted[strings.LastIndex(a.Wanted, "sha256:"):]}, nil
	}
	entry, _ := r.digests.LoadOrStore(a.key(), &schedule.Shared[taggedDigest]{})
	shared, _ := entry.(*schedule.Shared[taggedDigest])
	found, _, err := shared.Get(ctx, schedule.After(asked), func(ctx context.Context) (found taggedDigest, err error) {
		err = r.callFor(ctx, a, func(ctx context.Context, repo *oras.Repository) (err error) {
			found, err = r.resolveTag(ctx, repo, a, asked)
			return err
		})
		return found, err
	})
	return found, err
}

func (r *registry) resolveTag(
	ctx context.Context, repo *oras.Repository, a Artifact, asked time.Time,
) (taggedDigest, error) {
	tag := strings.ReplaceAll(a.Wanted, "+", "_")
	mayBeRange := a.ByRange && IsVersionOrRange(a.Wanted)
	if a.ByTag {
		described, err := repo.Resolve(ctx, tag)
		isNoTag := errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errdef.ErrInvalidReference)
		if !isNoTag || !mayBeRange {
			return taggedDigest{tag: tag, digest: described.Digest.String()}, err
		}
	}

	tags, err := r.tags(ctx, a.Name, asked)
	if err == nil {
		tag, err = highestTag(tags, a)
	}
	if err != nil {
		return taggedDigest{}, err
	}
	described, err := repo.Resolve(ctx, tag)
	return taggedDigest{tag: tag, digest: described.Digest.String()}, err
}

func highestTag(tags []string, a Artifact) (string, error) {
	constraint, rangeErr := semver.NewConstraint(a.Wanted)
	filter, filterErr := regexp.Compile(a.TagFilter)
	if err := cmp.Or(rangeErr, filterErr); err != nil {
		return "", explainedf("%w; correct the range of versions", err)
	}
	var versions []string
	for _, tag := range tags {
		if version := strings.ReplaceAll(tag, "_", "+"); filter.MatchString(tag) && isExactVersion(version) {
			versions = append(versions, version)
		}
	}
	version, found := highestInRange(versions, constraint)
	if !found {
		return "", explainedf("no tag is in the range %q; push one, or widen the range", a.Wanted)
	}
	return strings.ReplaceAll(version, "+", "_"), nil
}

func (r *registry) fetchLayer(ctx context.Context, a Artifact, layer ocispec.Descriptor) (data []byte, err error) {
	err = r.callFor(ctx, a, func(ctx context.Context, repo *oras.Repository) (err error) {
		data, err = content.FetchAll(ctx, repo.Blobs(), layer)
		return err
	})
	return data, err
}

// fetchSignatures looks where cosign 3 puts them, among an artifact's referrers, and under the tag of cosign 2.
func fetchSignatures(ctx context.Context, repo *oras.Repository, of string) (all []trust.CosignSignature, err error) {
	references := []string{strings.Replace(of, ":", "-", 1) + ".sig"}
	subject := ocispec.Descriptor{Digest: digest.Digest(of)}
	err = repo.Referrers(ctx, subject, "", func(referrers []ocispec.Descriptor) error {
		for _, referrer := range referrers {
			references = append(references, referrer.Digest.String())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	for _, reference := range references[:min(len(references), maxSignatures)] {
		manifest, _, err := fetchManifest(ctx, repo, reference)
		if err != nil && !errors.Is(err, errdef.ErrNotFound) {
			return nil, err
		}
		for _, layer := range manifest.Layers {
			isSignature := layer.MediaType == sigstoreBundleType || layer.MediaType == simpleSigningType
			if !isSignature || layer.Size > maxSignatureSize || len(all) == maxSignatures {
				continue
			}
			var signature trust.CosignSignature
			if signature.Layer, err = content.FetchAll(ctx, repo.Blobs(), layer); err != nil {
				return nil, err
			}
			if encoded := layer.Annotations[signatureAnnotation]; encoded != "" {
				// One that does not decode will not verify.
				signature.Detached, _ = base64.StdEncoding.DecodeString(encoded)
			}
			all = append(all, signature)
		}
	}
	return all, nil
}
