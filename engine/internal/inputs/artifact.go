package inputs

import (
	"context"
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
)

// A source in a registry is known either as a chart, by its version, or as an artifact, by its digest:
//
//	An OCIRepository                                         an artifact
//	A chart that must be signed                              an artifact, since a signature is of a digest
//	An Application's oci:// address that holds a chart,
//	and is asked for by a version or a range                 a chart
//	Any other such address                                   an artifact

// artifact returns a source as an OCI artifact, if it may be one.
func (r Resolver) artifact(src api.SourceRef) (a source.Artifact, mayBe bool) {
	a = source.Artifact{Chart: r.chart(src), Wanted: src.TargetRevision}
	if keys := r.Settings.Trust.ArtifactKeys; len(keys) > 0 {
		a.Signers = append(a.Signers, keys)
	}
	if src.Signers != nil && len(src.Signers.Keys) > 0 {
		a.Signers = append(a.Signers, src.Signers.Keys)
	}
	if src.Artifact != nil {
		a.Artifact = *src.Artifact
		return a, true
	}
	a.Artifact = api.Artifact{ByTag: true, ByRange: true, MediaType: api.ChartMediaType}
	return a, src.RepoURL.Scheme == "oci" && (len(a.Signers) > 0 || src.Signers != nil)
}

// resolveChartOrArtifact is for an address that has not been an artifact so far.
func (r Resolver) resolveChartOrArtifact(ctx context.Context, src api.SourceRef, a source.Artifact) (string, error) {
	if r.Sources.HasChart(a.Chart, a.Wanted) {
		return r.resolveChart(ctx, src)
	}
	digest, err := r.Sources.ResolveArtifact(ctx, a, r.Asked, r.Imported)
	if err == nil {
		return digest, nil
	}
	version, chartErr := r.resolveChart(ctx, src)
	// If both fail, the error that helps is the one of what the revision looks like.
	if chartErr != nil && !source.IsVersionOrRange(a.Wanted) {
		return "", err
	}
	return version, chartErr
}

// withKeys returns the signers with their keys, which it reads from the cluster if the node's configuration lacks
// them. The maker of a bundle has no cluster, and leaves that check to the node.
func (r Resolver) withKeys(ctx context.Context, signers *api.Signers) (*api.Signers, error) {
	if signers == nil || len(signers.Keys) > 0 || r.Packing {
		return signers, nil
	}
	secret, err := r.ReadValues(ctx, signers.Secret)
	if err != nil {
		return nil, fmt.Errorf("read the %s: %w", signers.Secret, err)
	}
	filled := *signers
	if filled.Keys = api.PublicKeysIn(secret.Data); len(filled.Keys) == 0 {
		const format = "the %s is missing, or has no key named *.pub, *.asc or *.sshpub; " +
			"create it in the cluster, or put it in conf.d"
		return nil, fmt.Errorf(format, signers.Secret)
	}
	return &filled, nil
}

// Archive returns the chart of a chart source, or the layer of an artifact.
func (s *Set) Archive(i int) (render.Archive, error) {
	src, revision := s.App.Sources[i], s.revisions[i]
	artifact, mayBe := s.artifact(src)
	if mayBe && strings.HasPrefix(revision, "sha256:") && s.Sources.KnowsArtifact(artifact) {
		layer, err := s.Sources.ReadArtifact(s.ctx, artifact, revision)
		return render.Archive{Data: layer.Data, IsChart: layer.IsChart}, s.noteFailure(err)
	}
	data, err := s.Sources.ReadChart(s.ctx, s.chart(src), revision, s.Asked)
	return render.Archive{Data: data, IsChart: true}, s.noteFailure(err)
}
