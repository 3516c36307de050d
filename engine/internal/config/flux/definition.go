package flux

import (
	"cmp"
	"encoding/json"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// Definition is a Flux object whose own fields have been read, and whose references are still to be followed.
type Definition struct {
	// Problems are those of its own fields.
	Problems api.Problems

	id          objectID
	annotations map[string]string
	// written is the whole object.
	written api.JSON
	// decoder knows the line of each field.
	decoder *decode.Decoder
	// parent is the application that has rendered it. It is empty for an object of conf.d.
	parent string
	// mayBeLocal is set if it may name a folder on this node.
	mayBeLocal bool
	// embedded holds the sources that were rendered together with it.
	embedded []*Definition

	// The field for its kind is set.
	kustomization  *kustomizationSpec
	release        *releaseSpec
	git            *gitSpec
	oci            *ociSpec
	helmRepository *helmRepositorySpec
	chart          *chartSpec
	generator      *generatorSpec
}

// Name is that of the application, or for a source its kind and its name. It is unique on a node.
func (def *Definition) Name() string {
	if def.IsApp() {
		return def.id.fullName()
	}
	return def.id.kind + "/" + def.id.fullName()
}

// IsApp reports whether the object is a Kustomization or a HelmRelease.
func (def *Definition) IsApp() bool { return def.id.isApp() }

// object has the fields that all kinds share.
type object struct {
	decode.TypeMeta
	Metadata decode.Metadata `json:"metadata"`
	Spec     yaml.Node       `json:"spec"`
	Status   yaml.Node       `json:"status"`
	// Sources is written by ToChildren.
	Sources []api.JSON `json:"sources"`
}

// Read reads an object of conf.d, of one of Kinds. It returns nil if the object has no usable name.
func Read(d *decode.Decoder, node *yaml.Node) *Definition {
	var doc object
	d.Decode(node, &doc)
	if err := checkAPIVersion(doc.APIVersion, doc.Kind); err != nil {
		d.Errorf("apiVersion", "%v", err)
	}
	if d.Has("sources") {
		d.Errorf("sources", "unknown key; make each source an object of its own")
	}
	id := objectID{kind: doc.Kind, namespace: cmp.Or(doc.Metadata.Namespace, defaultNamespace), name: doc.Metadata.Name}
	if err := id.check(); err != nil {
		d.Errorf("metadata.name", "%v", err)
		return nil
	}

	def := &Definition{id: id, annotations: doc.Metadata.Annotations, decoder: d, mayBeLocal: true}
	// d has noted any mistake that this finds.
	decode.New(d.File).Decode(node, &def.written)
	def.readSpec(&doc.Spec)
	def.Problems = slices.Clone(d.Problems)
	return def
}

// ReadChild reads an object that ToChildren has made. It returns nil for any other.
func ReadChild(data []byte, from api.Lineage) *Definition {
	if !isChild(data) {
		return nil
	}
	node, err := decode.ParseRendered(data)
	if err != nil {
		return nil
	}
	d := decode.New("rendered by " + from.Parent)
	// The render has read the version 1.10 as the number 1.1 by now, and Flux too refuses a number.
	d.RefusesUnquoted = true
	var doc object
	d.Decode(node, &doc)
	id := splitFullName(doc.Kind, doc.Metadata.Name)
	if _, known := kinds[id.kind]; !known || id.check() != nil || id.fullName() != doc.Metadata.Name {
		return nil
	}

	def := &Definition{
		id: id, annotations: doc.Metadata.Annotations, written: api.JSON(data), decoder: d,
		parent: from.Parent, mayBeLocal: from.Local,
	}
	def.readSpec(&doc.Spec)
	def.Problems = secrets.RedactProblems(d.ProblemsWithoutLines(), secrets.ValuesInJSON(data))
	for _, source := range doc.Sources {
		if embedded := ReadChild([]byte(source), from); embedded != nil {
			def.embedded = append(def.embedded, embedded)
		}
	}
	return def
}

func isChild(data []byte) bool {
	var head decode.TypeMeta
	return json.Unmarshal(data, &head) == nil && head.APIVersion == childAPIVersion
}

func (def *Definition) readSpec(node *yaml.Node) {
	d := def.decoder
	switch def.id.kind {
	case kustomizationKind:
		def.kustomization = readSpec[kustomizationSpec](d, node)
		def.kustomization.check(d)
	case releaseKind:
		def.release = readSpec[releaseSpec](d, node)
		def.release.check(d)
	case gitKind:
		def.git = readSpec[gitSpec](d, node)
		def.git.check(d)
	case ociKind:
		def.oci = readSpec[ociSpec](d, node)
		def.oci.check(d, "spec")
	case helmRepositoryKind:
		def.helmRepository = readSpec[helmRepositorySpec](d, node)
		def.helmRepository.check(d)
	case chartKind:
		def.chart = readSpec[chartSpec](d, node)
		def.chart.check(d, "spec", def.chart.Verify)
	case generatorKind:
		def.generator = readSpec[generatorSpec](d, node)
		def.generator.check(d)
	case bucketKind:
		d.Errorf("kind", "a Bucket is not supported; put its files in git, or push them as an OCI artifact")
	}
}

func readSpec[T any](d *decode.Decoder, node *yaml.Node) *T {
	spec := new(T)
	if !node.IsZero() {
		d.DecodeField(node, "spec", spec)
	}
	return spec
}

// Cascades reports whether a child asks that its objects be deleted with it. JSON that is not of a Flux
// application asks for nothing.
func Cascades(data []byte) bool {
	def := ReadChild(data, api.Lineage{})
	switch {
	case def == nil || !def.IsApp():
		return false
	case def.release != nil:
		return !def.release.Suspend
	}
	return def.kustomization.cascades()
}
