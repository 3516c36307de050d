// Package flux reads Flux's objects, and translates them into the values of package api.
//
// A Kustomization or a HelmRelease becomes an application. A source, such as a GitRepository, does nothing by itself:
// it becomes a part of each application that refers to it. So an object is translated in two steps. Read takes in its
// own fields, and Catalog.App then follows its references.
//
// The objects come from conf.d, or from the render of a Flux application. ToChildren prepares the rendered ones.
//
// A field that reckon does not implement is an error if it would change what is deployed, and else a warning.
package flux

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	kustomizationKind    = "Kustomization"
	releaseKind          = "HelmRelease"
	gitKind              = "GitRepository"
	ociKind              = "OCIRepository"
	helmRepositoryKind   = "HelmRepository"
	chartKind            = "HelmChart"
	bucketKind           = "Bucket"
	generatorKind        = "ArtifactGenerator"
	externalArtifactKind = "ExternalArtifact"

	// defaultNamespace is that of an object which names none, as with kubectl.
	defaultNamespace = "default"
	// childAPIVersion is that of a rendered Flux object once it is a child.
	childAPIVersion = model.FluxGroup + "/v1"
)

var sourceVersions = apiVersions{"source.toolkit.fluxcd.io", []string{"v1", "v1beta2", "v1beta1"}}

// kinds holds those that reckon runs.
var kinds = map[string]apiVersions{
	kustomizationKind:  {"kustomize.toolkit.fluxcd.io", []string{"v1", "v1beta2", "v1beta1"}},
	releaseKind:        {"helm.toolkit.fluxcd.io", []string{"v2", "v2beta2", "v2beta1"}},
	generatorKind:      {"source.extensions.fluxcd.io", []string{"v1beta1"}},
	gitKind:            sourceVersions,
	ociKind:            sourceVersions,
	helmRepositoryKind: sourceVersions,
	chartKind:          sourceVersions,
	bucketKind:         sourceVersions,
}

// apiVersions is a kind's API group and its versions, the current one first.
type apiVersions struct {
	group    string
	versions []string
}

// Kinds lists the kinds that reckon runs.
func Kinds() []string { return slices.Sorted(maps.Keys(kinds)) }

// checkAPIVersion says what is wrong with the apiVersion of one of the kinds.
func checkAPIVersion(apiVersion, kind string) error {
	known := kinds[kind]
	group, version, _ := strings.Cut(apiVersion, "/")
	if group != known.group || !slices.Contains(known.versions, version) {
		const format = "%q is not that of a Flux %s which reckon reads; write %s/%s"
		return fmt.Errorf(format, apiVersion, kind, known.group, known.versions[0])
	}
	return nil
}

// objectID identifies a Flux object.
type objectID struct {
	kind, namespace, name string
}

func (id objectID) String() string { return id.kind + " " + id.namespace + "/" + id.name }

var appPrefixes = map[string]string{kustomizationKind: "ks.", releaseKind: "hr."}

func (id objectID) isApp() bool { return appPrefixes[id.kind] != "" }

// fullName is the object's name in reckon, which has no namespaces. A namespace has no dot, so it can be split again.
func (id objectID) fullName() string { return appPrefixes[id.kind] + id.namespace + "." + id.name }

// splitFullName is the reverse of fullName.
func splitFullName(kind, fullName string) objectID {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(fullName, appPrefixes[kind]), ".")
	return objectID{kind: kind, namespace: namespace, name: name}
}

// check says what is wrong with the namespace or the name.
func (id objectID) check() error {
	return cmp.Or(api.CheckNamespace(id.namespace), api.CheckName(id.name), api.CheckName(id.fullName()))
}

// beside returns the key of a ConfigMap or a Secret in the object's namespace.
func (id objectID) beside(kind, name string) model.ResourceKey {
	return model.ResourceKey{Kind: kind, Namespace: id.namespace, Name: name}
}

// reference is a field that names another object. By default, that is in the same namespace.
type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Namespace  string `json:"namespace"`
}

func (r reference) from(referrer objectID) objectID {
	return objectID{kind: r.Kind, namespace: cmp.Or(r.Namespace, referrer.namespace), name: r.Name}
}

// localReference is a field that names an object of a known kind in the same namespace.
type localReference struct {
	Name string `json:"name"`
}

// require notes an error if a field is empty.
func require(d *decode.Decoder, field, value, remedy string) {
	if value == "" && !d.Failed(field) {
		d.Errorf(field, "is missing; %s", remedy)
	}
}
