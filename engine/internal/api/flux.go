package api

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// FluxSettings is the part of the node's settings that is for Flux's objects.
type FluxSettings struct {
	// StrictSubstitution makes it an error to use a variable that is not set.
	StrictSubstitution bool `json:"strictSubstitution"`
	// ChartDigestSuffix adds the digest of an OCIRepository to the version of its chart.
	ChartDigestSuffix bool `json:"chartDigestSuffix"`

	// ConfigMaps holds the data of those in conf.d. They stand in for the cluster's.
	ConfigMaps map[model.ResourceKey]map[string]string `json:"-"`
	OnNode     FluxOnNode                              `json:"-"`
}

// FluxOnNode has an entry for each Flux object in conf.d, by its name in reckon.
// The entry holds each field of the object's spec as JSON, to compare git's copy of the object with.
type FluxOnNode map[string]map[string]string

// PartOfLabel is the label with which Flux and Argo CD mark the objects of their own installations.
const PartOfLabel = "app.kubernetes.io/part-of"

// AgeKeysIn returns the values of a Secret that are keys for SOPS, by the ends of their names.
func AgeKeysIn(secret map[string]string) (keys []string) {
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		if path.Ext(name) == ".agekey" {
			keys = append(keys, secret[name])
		}
	}
	return keys
}

// FluxBuild says how to make the objects of a Flux Kustomization or HelmRelease. One of those two fields is set.
type FluxBuild struct {
	// Namespace and Name are those of the Flux object.
	Namespace, Name string
	Files           Files
	Kustomization   *FluxKustomization `json:",omitempty"`
	Release         *FluxRelease       `json:",omitempty"`

	// Definition is the Flux object, for the expressions of its dependencies.
	Definition JSON `json:"-"`
}

// ValuesRefs lists the ConfigMaps and Secrets that the build reads. b may be nil.
func (b *FluxBuild) ValuesRefs() []ValuesRef {
	switch {
	case b == nil:
		return nil
	case b.Release != nil:
		return b.Release.ValuesFrom
	}
	return b.Kustomization.SubstituteFrom
}

// MayMakeAnything reports whether the build can have objects that the files of its folder do not name. b may be nil.
func (b *FluxBuild) MayMakeAnything() bool {
	if b == nil || b.Kustomization == nil {
		return b != nil
	}
	k := b.Kustomization
	renames := k.NamePrefix != "" || k.NameSuffix != "" || len(k.Patches) > 0
	return renames || len(b.Files.Copies)+len(k.Components)+len(k.Substitute)+len(k.SubstituteFrom) > 0
}

// FluxKustomization is what a Kustomization says about its build.
type FluxKustomization struct {
	Path                                    string
	TargetNamespace, NamePrefix, NameSuffix string
	Edits
	Components              []string
	IgnoreMissingComponents bool
	BuildMetadata           []string
	Decrypt                 bool
	// KeySecret, if not zero, is a Secret in the cluster with more keys than the node has.
	KeySecret model.ResourceKey

	Substitute     map[string]string
	SubstituteFrom []ValuesRef
	// AlwaysSubstitute is set if substitution runs even with no variable.
	AlwaysSubstitute bool
	CommonMetadata   NamespaceMetadata
}

// Edits are the patches and images that Flux adds to a kustomization.
type Edits struct {
	Patches []Patch
	Images  []Image
}

// Image changes the name, the tag or the digest of a container image.
type Image struct {
	Name    string `json:"name"`
	NewName string `json:"newName,omitempty"`
	NewTag  string `json:"newTag,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// FluxRelease is what a HelmRelease says about its render.
type FluxRelease struct {
	ReleaseName string
	// ChartPath is the chart's folder or archive among the files. It is empty if the first source is the chart.
	ChartPath string
	// VersionSuffix says what is added to the chart's version, after a plus sign.
	VersionSuffix VersionSuffix

	// ValuesFiles, if there are any, take the place of the chart's own values.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
	ValuesFrom               []ValuesRef
	Values                   JSON `json:",omitempty"`
	SkipSchemaValidation     bool

	// SkipCRDs leaves out crds/. Without UpdateCRDs, those are only created.
	SkipCRDs, UpdateCRDs bool
	// RunTests is set if the test hooks run. OnlyTests and SkipTests choose among them by name.
	RunTests             bool
	OnlyTests, SkipTests []string

	PostRenderers []Edits
	// PostRenderStrategy says whether they see hooks. It is combined, separate or nohooks.
	PostRenderStrategy string
	CommonMetadata     NamespaceMetadata
}

// VersionSuffix is the reason for which the start of a revision is added to a chart's version.
type VersionSuffix string

// The reasons. The node's settings may turn the second off.
const (
	RevisionSuffix VersionSuffix = "revision"
	DigestSuffix   VersionSuffix = "digest"
)

// ValuesRef is a ConfigMap or a Secret that holds variables or values.
type ValuesRef struct {
	Object   model.ResourceKey
	Optional bool
	// Key is the entry with a chart's values. With TargetPath it is one value, which Literal takes as plain text.
	Key, TargetPath string
	Literal         bool
}

// Values is the data of a ConfigMap or a Secret.
type Values struct {
	Data map[string]string
	// IsSecret is true for each key of a Secret, and for each of a ConfigMap whose value has come from one.
	IsSecret map[string]bool
	Found    bool
}

// NoSource is the Source of files that are all copies.
const NoSource = -1

// Files is a tree of files that is put together from an application's sources.
type Files struct {
	// Source is the position of the source whose files these are, apart from the copies.
	Source int
	// Sparse, if not empty, lists the only folders that are taken from it.
	Sparse     []string
	Submodules bool
	Copies     []Copy
	// Filtered is set if .sourceignore files, and then Ignore, leave some of all these files out.
	Filtered bool
	Ignore   string
}

// Copy adds files from another tree.
type Copy struct {
	From Files
	// Pattern is a path or a glob there. To is where its matches go, as for cp.
	Pattern, To string
	// Rename makes To the very path of the copy. Pattern is then no glob.
	Rename   bool
	Exclude  []string
	Optional bool
	// Merge merges a YAML file into the one that is there, and Extract unpacks an archive.
	Merge, Extract bool
}

// FieldRule names fields whose live values stand.
type FieldRule struct {
	// Pointers are JSON pointers. An empty one means the whole object.
	Pointers []string
	// Target chooses the objects. A nil one chooses all.
	Target *PatchTarget
	// UntilChanged is set if a value is applied all the same when the source changes it.
	UntilChanged bool
}

// ReleaseHooks says which of a chart's hooks are left out.
type ReleaseHooks struct {
	SkipInstall, SkipUpgrade, SkipUninstall bool
}

// PathFromRoot returns a clean path from the root of a source. As in Flux, a path cannot lead above that.
func PathFromRoot(name string) string { return path.Join(".", path.Clean("/"+strings.TrimSpace(name))) }
