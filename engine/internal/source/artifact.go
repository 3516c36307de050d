package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// An OCI artifact is kept as two files. Its layer is kept like a chart, with the artifact's digest for a version.
// Its record says which digest a tag or a range has led to, and has what proves that the layer belongs to that.
// A bundle carries the record like a download, since the next bundle may replace it.

// Artifact names an OCI artifact.
type Artifact struct {
	Chart
	api.Artifact
	// Wanted is a tag, a range or a digest.
	Wanted string
	// Signers holds lists of cosign keys. The artifact needs a signature from each list.
	Signers [][]string
}

func (a Artifact) String() string { return "the artifact " + a.Repo.Join(a.Name).String() }

// key is the same for all who ask the same of a registry. Bundles hold it.
func (a Artifact) key() string {
	return bundle.Digest(fmt.Appendln(nil, a.Repo.Identity(), a.Name, a.Wanted, a.ByTag, a.ByRange, a.TagFilter))
}

// recordName is the version under which the record lies among the charts.
func (a Artifact) recordName() string { return "record-" + a.key() }

// artifactRecord is stored, and travels in bundles.
type artifactRecord struct {
	// Tag is empty if a digest was asked for.
	Tag        string                  `json:"tag,omitempty"`
	Manifest   []byte                  `json:"manifest"`
	Signatures []trust.CosignSignature `json:"signatures,omitempty"`
	// Outdates is the digest that a bundle had brought when the registry itself gave this answer.
	Outdates string `json:"outdates,omitempty"`
}

// digest is that of the artifact. It is "" for a nil record.
func (r *artifactRecord) digest() string {
	if r == nil {
		return ""
	}
	return digest.FromBytes(r.Manifest).String()
}

func (r *artifactRecord) verify(a Artifact) error {
	for _, keys := range a.Signers {
		if err := trust.VerifyCosign(keys, r.digest(), r.Signatures); err != nil {
			return fmt.Errorf("%s %w", cmp.Or(r.Tag, r.digest()), err)
		}
	}
	return nil
}

// ErrIsChart means that an artifact which may be a chart is one, and is to be known by its version.
var ErrIsChart = errors.New("it is a Helm chart")

// ResolveArtifact returns the digest that a tag or a range means at present, if that artifact is signed as demanded.
// With preferImport, a bundle answers for a registry that has not been reached since the import.
func (s *Sources) ResolveArtifact(ctx context.Context, a Artifact, asked time.Time, preferImport bool) (string, error) {
	noteReads(ctx, downloadRead(a.key()), chartRead(a.Repo.Identity(), a.Name, a.recordName()))
	record, err := s.resolveArtifact(ctx, a, asked, preferImport)
	if err == nil {
		err = record.verify(a)
	}
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", a, err)
	}
	if s.usage != nil {
		data, _ := json.Marshal(record) // It holds only plain values.
		s.usage.addDownload(a.key(), data)
	}
	return record.digest(), nil
}

func (s *Sources) resolveArtifact(
	ctx context.Context, a Artifact, asked time.Time, preferImport bool,
) (*artifactRecord, error) {
	stored, imported, err := s.artifactRecords(a)
	if err != nil {
		return nil, err
	}
	known := stored
	if imported != nil && (stored == nil || stored.Outdates != imported.digest()) {
		known = imported
	}
	isPinned := isDigest(a.Wanted) && known != nil && known.verify(a) == nil
	if known != nil && (isPinned || s.isOffline() || preferImport && known == imported) {
		return known, nil
	}

	var record *artifactRecord
	err = s.withRegistry(ctx, a.Chart, func(r *registry) (err error) {
		// A node may demand a signature that the maker of its bundles does not.
		record, err = r.describeArtifact(ctx, a, known, asked, s.usage != nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	if layer, _, err := a.layerIn(record); err != nil || a.isKnownByVersion(layer) {
		return nil, cmp.Or(err, ErrIsChart)
	}

	record.Outdates = imported.digest()
	if reflect.DeepEqual(record, stored) {
		return record, nil
	}
	data, _ := json.Marshal(record) // It holds only plain values.
	return record, storeChart(s.dir, a.Chart, a.recordName(), data)
}

// isKnownByVersion reports whether the layer is a chart that was asked for as charts are.
func (a Artifact) isKnownByVersion(layer ocispec.Descriptor) bool {
	isChart := slices.Contains(chartMediaTypes, layer.MediaType)
	asksForVersion := IsVersionOrRange(a.Wanted) || strings.Contains(a.Wanted, "@")
	return a.MayBeChart && isChart && asksForVersion && len(a.Signers) == 0
}

// IsVersionOrRange reports whether a text could ask for a version of a chart.
func IsVersionOrRange(text string) bool {
	_, err := semver.NewConstraint(text)
	return err == nil
}

// artifactRecords returns the registry's last answer, and that of the last bundle. Either may be nil.
func (s *Sources) artifactRecords(a Artifact) (stored, imported *artifactRecord, err error) {
	// A copy that cannot be read is fetched again.
	if data, found := s.storedChart(a.Chart, a.recordName()); found && json.Unmarshal(data, &stored) != nil {
		stored = nil
	}
	data, isImported, err := s.imports.download(a.key())
	if err == nil && isImported && json.Unmarshal(data, &imported) != nil {
		err = s.imports.errDamaged()
	}
	return stored, imported, err
}

// KnowsArtifact reports whether the artifact has been resolved before, here or by the maker of a bundle.
// If that cannot be told it returns true, and ResolveArtifact returns the error.
func (s *Sources) KnowsArtifact(a Artifact) bool {
	stored, imported, err := s.artifactRecords(a)
	return stored != nil || imported != nil || err != nil
}

// Layer is the content of an artifact.
type Layer struct {
	Data    []byte
	IsChart bool
}

// ReadArtifact returns the layer of an artifact that ResolveArtifact gave, and keeps it on this node.
func (s *Sources) ReadArtifact(ctx context.Context, a Artifact, digest string) (Layer, error) {
	record, err := s.recordWith(ctx, a, digest)
	if err != nil {
		return Layer{}, fmt.Errorf("fetch %s: %w", a, err)
	}
	layer, position, err := a.layerIn(record)
	if err != nil {
		return Layer{}, fmt.Errorf("fetch %s: %w", a, err)
	}
	version := digest
	if position > 0 {
		version += fmt.Sprint("-", position)
	}

	data, err := s.readOrDownload(ctx, a.Chart, version, func() (data []byte, err error) {
		err = s.withRegistry(ctx, a.Chart, func(r *registry) (err error) {
			data, err = r.fetchLayer(ctx, a, layer)
			return err
		})
		return data, err
	})
	if err == nil && bundle.Digest(data) != layer.Digest.Encoded() {
		const format = "the copy of %s on this node does not match its digest; remove it from %s, or import it again"
		err = fmt.Errorf(format, a, s.dir)
	}
	return Layer{Data: data, IsChart: slices.Contains(chartMediaTypes, layer.MediaType)}, err
}

// recordWith returns the record of a digest. It asks the registry if the tag has moved on since it was resolved.
func (s *Sources) recordWith(ctx context.Context, a Artifact, digest string) (record *artifactRecord, err error) {
	stored, imported, err := s.artifactRecords(a)
	switch {
	case err != nil:
		return nil, err
	case stored.digest() == digest:
		return stored, nil
	case imported.digest() == digest:
		return imported, nil
	}
	a.Wanted, a.Signers = digest, nil
	err = s.withRegistry(ctx, a.Chart, func(r *registry) (err error) {
		record, err = r.describeArtifact(ctx, a, nil, time.Time{}, false)
		return err
	})
	return record, err
}

// archiveMediaTypes are those of the layers that hold a folder, apart from a chart's.
var archiveMediaTypes = []string{
	ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerGzip, "application/vnd.cncf.flux.content.v1.tar+gzip",
}

// layerIn returns the layer that is meant, and its position.
func (a Artifact) layerIn(record *artifactRecord) (layer ocispec.Descriptor, position int, err error) {
	var manifest ociManifest
	if err := json.Unmarshal(record.Manifest, &manifest); err != nil || len(manifest.Layers) == 0 {
		return layer, 0, explainedf("%s is not an artifact with layers; check its name", a.Wanted)
	}
	var fitting []int
	for i, l := range manifest.Layers {
		isArchive := slices.Contains(archiveMediaTypes, l.MediaType) || slices.Contains(chartMediaTypes, l.MediaType)
		if a.MayBeChart && isArchive || !a.MayBeChart && cmp.Or(a.MediaType, l.MediaType) == l.MediaType {
			fitting = append(fitting, i)
		}
	}

	switch {
	case a.MayBeChart && len(fitting) != 1:
		return layer, 0, explainedf("%s has %d layers that are archives; push it with one", a.Wanted, len(fitting))
	case len(fitting) == 0:
		const format = "%s has no layer of the type %s; its first is %s"
		return layer, 0, explainedf(format, a.Wanted, a.MediaType, manifest.Layers[0].MediaType)
	case manifest.Layers[fitting[0]].Digest.Validate() != nil:
		return layer, 0, explainedf("%s has a layer with no valid digest; push it again", a.Wanted)
	case manifest.Layers[fitting[0]].Size > maxChartSize:
		return layer, 0, explainedf("%s is over %d MiB; push only the manifests", a.Wanted, maxChartSize>>20)
	}
	return manifest.Layers[fitting[0]], fitting[0], nil
}

func (s *Sources) withRegistry(ctx context.Context, c Chart, use func(*registry) error) error {
	return s.withChartServer(ctx, s.chartOrigin(c), func(server chartServer) error {
		inRegistry, _ := server.(*registry) // The address has the scheme oci.
		return use(inRegistry)
	})
}
