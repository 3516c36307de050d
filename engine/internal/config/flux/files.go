package flux

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// This file follows an application's references, and makes its sources and its tree of files from what they lead to.

// maxReferences bounds the work for sources that include each other many times over.
const maxReferences = 1000

// filesOf returns the files of the source that a field names. folder is the part of them that the application reads.
func (t *translation) filesOf(field string, id objectID, folder string, kinds ...string) api.Files {
	none := api.Files{Source: api.NoSource}
	t.steps++
	switch {
	case slices.Contains(t.following, id):
		t.d.Errorf(field, "the %s includes itself; remove the loop", id)
		return none
	case t.steps == maxReferences:
		t.d.Errorf(field, "its sources refer to others over %d times; use fewer", maxReferences)
		return none
	case t.steps > maxReferences:
		return none
	}
	source := t.find(field, id, kinds...)
	if source == nil {
		return none
	}

	t.following = append(t.following, id)
	defer func() { t.following = t.following[:len(t.following)-1] }()
	switch {
	case source.git != nil:
		return t.gitFiles(field, source, folder)
	case source.oci != nil:
		position := t.addSource(field, source, source.oci.connection, t.artifactRef(source.id, source.oci))
		// A layer that Flux copies is used as it is.
		filtered := source.oci.LayerSelector.Operation != "copy"
		return api.Files{Source: position, Filtered: filtered, Ignore: source.oci.Ignore}
	case source.chart != nil:
		return t.chartFiles(field, source)
	}
	return t.generatedFiles(field, source, source.generator.artifact(source.id, id))
}

func (t *translation) gitFiles(field string, source *Definition, folder string) api.Files {
	spec := source.git
	ref := api.SourceRef{RepoURL: spec.URL, Path: folder, TargetRevision: spec.targetRevision()}
	if verify := spec.Verify; verify != nil {
		ref.Signers = t.signers(source.id, verify.SecretRef)
		ref.Signers.OfCommit = verify.Mode != "Tag"
		ref.Signers.OfTag = strings.HasPrefix(verify.Mode, "Tag")
	}

	files := api.Files{
		Source: t.addSource(field, source, spec.connection, ref), Submodules: spec.RecurseSubmodules,
		Filtered: true, Ignore: spec.Ignore,
	}
	for _, name := range spec.SparseCheckout {
		files.Sparse = append(files.Sparse, api.PathFromRoot(name))
	}
	for _, include := range spec.Include {
		included := objectID{kind: gitKind, namespace: source.id.namespace, name: include.Repository.Name}
		from := api.PathFromRoot(include.FromPath)
		files.Copies = append(files.Copies, api.Copy{
			From:    t.filesOf(field, included, from, gitKind),
			Pattern: from, To: api.PathFromRoot(cmp.Or(include.ToPath, included.name)), Rename: true,
		})
	}
	return files
}

func (t *translation) generatedFiles(field string, source *Definition, artifact *artifactSpec) api.Files {
	files := api.Files{Source: api.NoSource}
	for _, step := range artifact.Copy {
		alias, pattern := splitAlias(step.From)
		_, to := splitAlias(step.To)
		from, _ := source.generator.source(alias) // An unknown alias is a problem of the generator's own.
		folder, _ := doublestar.SplitPattern(pattern)
		files.Copies = append(files.Copies, api.Copy{
			From: t.filesOf(field, from.from(source.id), api.PathFromRoot(folder),
				gitKind, ociKind, chartKind, externalArtifactKind),
			Pattern: pattern, To: to, Exclude: step.Exclude, Optional: step.Optional,
			Merge: step.Strategy == "Merge", Extract: step.Strategy == "Extract",
		})
	}
	return files
}

// chartFiles returns the files of a HelmChart that a generator copies from.
func (t *translation) chartFiles(field string, source *Definition) api.Files {
	spec := source.chart
	if spec.SourceRef.Kind != helmRepositoryKind || len(spec.valuesFiles()) > 0 {
		const format = "a generator can copy the %s only if that is from a HelmRepository and has no valuesFiles; " +
			"copy from its source instead"
		t.d.Errorf(field, format, source.id)
		return api.Files{Source: api.NoSource}
	}
	if spec.Suspend {
		t.app.SuspendedSource = source.id.String()
	}
	return t.packagedChart(field, source.id, spec.chartFields, spec.Verify)
}

// packagedChart adds a chart of a HelmRepository to the application's sources.
func (t *translation) packagedChart(field string, owner objectID, c chartFields, v *cosignVerification) api.Files {
	source := t.find(field, c.SourceRef.from(owner), helmRepositoryKind)
	if source == nil {
		return api.Files{Source: api.NoSource}
	}
	spec := source.helmRepository
	ref := api.SourceRef{RepoURL: spec.URL, Chart: c.Chart, TargetRevision: cmp.Or(c.Version, "*")}
	ref.Helm.PassCredentials = spec.PassCredentials
	if spec.PassCredentials && t.def.parent != "" {
		const format = "the %s has passCredentials, which is ignored since git may not say where credentials go; " +
			"run 'reckon repo add' for the other host"
		t.d.Warnf(field, format, source.id)
	}
	if spec.Type == "oci" {
		ref.RepoURL, ref.Chart = spec.URL.Join(c.Chart).SplitName()
		ref.PlainHTTP = spec.Insecure
	}
	if v != nil {
		ref.Signers = t.signers(owner, v.SecretRef)
		if spec.Type != "oci" {
			t.d.Errorf(field, "only a chart in an OCI registry can be verified; remove verify, or use a registry")
		}
	}
	return api.Files{Source: t.addSource(field, source, spec.connection, ref)}
}

func (t *translation) artifactRef(owner objectID, spec *ociSpec) api.SourceRef {
	ref := api.SourceRef{
		Artifact:  &api.Artifact{ByTag: true, MediaType: spec.LayerSelector.MediaType},
		PlainHTTP: spec.Insecure, TargetRevision: cmp.Or(spec.Ref.Digest, spec.Ref.SemVer, spec.Ref.Tag, "latest"),
	}
	ref.RepoURL, ref.Chart = spec.URL.SplitName()
	if spec.Ref.Digest == "" && spec.Ref.SemVer != "" {
		ref.Artifact.ByTag, ref.Artifact.ByRange, ref.Artifact.TagFilter = false, true, spec.Ref.SemVerFilter
	}
	if spec.Verify != nil {
		ref.Signers = t.signers(owner, spec.Verify.SecretRef)
	}
	return ref
}

func (t *translation) signers(owner objectID, secret localReference) *api.Signers {
	key := owner.beside("Secret", secret.Name)
	return &api.Signers{Secret: key, Keys: t.catalog.publicKeys[key]}
}

// sourceKey tells an application's sources apart. One HelmRepository may give several charts.
type sourceKey struct {
	objectID
	chart string
}

// addSource makes a repository one of the application's sources, if it is not yet, and returns its position.
func (t *translation) addSource(field string, source *Definition, c connection, ref api.SourceRef) int {
	key := sourceKey{objectID: source.id, chart: ref.Chart}
	if position, known := t.positions[key]; known {
		if added := &t.app.Sources[position]; added.Path != "" {
			added.Path = commonFolder(added.Path, ref.Path)
		}
		return position
	}

	if ref.RepoURL.Local() && (!source.mayBeLocal || !t.def.mayBeLocal) {
		const format = "the %s names a folder of this node, which a remote repository may not lead to; " +
			"give it a remote URL, or define both objects in conf.d"
		t.d.Errorf(field, format, source.id)
	}
	t.checkSecrets(field, source, c, ref)
	if c.Suspend {
		t.app.SuspendedSource = source.id.String()
	}
	t.positions[key] = len(t.app.Sources)
	t.app.Sources = append(t.app.Sources, ref)
	return len(t.app.Sources) - 1
}

// commonFolder returns the deepest folder that holds two others.
func commonFolder(a, b string) string {
	for a != "." && !strings.HasPrefix(b+"/", a+"/") {
		a = path.Dir(a)
	}
	return a
}
