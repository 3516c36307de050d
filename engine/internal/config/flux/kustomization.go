package flux

import (
	"cmp"
	"regexp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

type kustomizationSpec struct {
	sharedSpec
	edits
	SourceRef     reference    `json:"sourceRef"`
	Path          string       `json:"path"`
	RetryInterval api.Duration `json:"retryInterval"`

	NamePrefix              string   `json:"namePrefix"`
	NameSuffix              string   `json:"nameSuffix"`
	Components              []string `json:"components"`
	IgnoreMissingComponents bool     `json:"ignoreMissingComponents"`
	BuildMetadata           []string `json:"buildMetadata"`
	Decryption              *struct {
		Provider           string             `json:"provider"`
		SecretRef          localReference     `json:"secretRef"`
		ServiceAccountName decode.Unsupported `json:"serviceAccountName"`
	} `json:"decryption"`
	PostBuild struct {
		Substitute         map[string]string `json:"substitute"`
		SubstituteFrom     []valuesReference `json:"substituteFrom"`
		SubstituteStrategy string            `json:"substituteStrategy"`
	} `json:"postBuild"`

	Prune          *bool       `json:"prune"`
	Force          bool        `json:"force"`
	DeletionPolicy string      `json:"deletionPolicy"`
	Ignore         ignoreRules `json:"ignore"`
	Wait           bool        `json:"wait"`
	HealthChecks   []reference `json:"healthChecks"`

	// Validation is of the beta versions.
	Validation decode.Ignored `json:"validation"`
}

// remoteComponent matches what Kustomize would not take for a folder beside the kustomization.
var remoteComponent = regexp.MustCompile(`(?i)^(/|git::|git@|gh:|github\.com[:/]|[a-z]+://)`)

func (s *kustomizationSpec) check(d *decode.Decoder) {
	s.sharedSpec.check(d)
	require(d, "spec.sourceRef.name", s.SourceRef.Name, "name a GitRepository or an OCIRepository")
	if s.Prune == nil {
		d.Errorf("spec.prune", "is missing; write true to delete what leaves the source, or false to keep it")
	}
	d.CheckChoice("spec.deletionPolicy", s.DeletionPolicy, "MirrorPrune", "Delete", "WaitForTermination", "Orphan")
	s.Ignore.check(d, "spec.ignore")
	for i, check := range s.HealthChecks {
		field := decode.Item("spec.healthChecks", i)
		require(d, field+".kind", check.Kind, "give that of the object to wait for")
		require(d, field+".name", check.Name, "give that of the object to wait for")
	}
	s.checkBuild(d)
}

func (s *kustomizationSpec) checkBuild(d *decode.Decoder) {
	for i, component := range s.Components {
		if remoteComponent.MatchString(component) {
			d.Errorf(decode.Item("spec.components", i), "is not in the source; write a path from spec.path")
		}
	}
	for i, option := range s.BuildMetadata {
		d.CheckChoice(decode.Item("spec.buildMetadata", i), option, "originAnnotations", "transformerAnnotations")
	}
	if s.Decryption != nil {
		d.CheckChoice("spec.decryption.provider", s.Decryption.Provider, "sops")
	}
	d.CheckChoice("spec.postBuild.substituteStrategy", s.PostBuild.SubstituteStrategy, "WithVariables", "Always")
	for i, ref := range s.PostBuild.SubstituteFrom {
		ref.check(d, decode.Item("spec.postBuild.substituteFrom", i))
	}
}

func (s *kustomizationSpec) prunes() bool { return s.Prune != nil && *s.Prune }

// cascades reports whether the Kustomization's objects are deleted with it.
func (s *kustomizationSpec) cascades() bool {
	switch {
	case s.Suspend:
		return false
	case s.DeletionPolicy == "" || s.DeletionPolicy == "MirrorPrune":
		return s.prunes()
	}
	return s.DeletionPolicy == "Delete" || s.DeletionPolicy == "WaitForTermination"
}

func (t *translation) addKustomization(s *kustomizationSpec) {
	app, id := t.app, t.def.id
	t.addShared(s.sharedSpec)
	app.Namespace = s.TargetNamespace
	app.Sync.Prune, app.Sync.SelfHeal = s.prunes(), true
	app.Sync.Options.Force = s.Force
	app.KeepFields = s.Ignore.translate(false)

	app.ReadyWhen = api.WhenRolledOut
	if !s.Wait {
		app.ReadyWhen = api.WhenApplied
		for _, check := range s.HealthChecks {
			t.addHealthCheck(check)
		}
	}

	build := s.build(id)
	app.Flux.Kustomization = &build
	if s.SourceRef.Name != "" {
		source := s.SourceRef.from(id)
		app.Flux.Files = t.filesOf("spec.sourceRef", source, build.Path, gitKind, ociKind, externalArtifactKind)
	}
}

func (t *translation) addHealthCheck(check reference) {
	checked := check.from(t.def.id)
	gvk := schema.FromAPIVersionAndKind(cmp.Or(check.APIVersion, "apps/v1"), check.Kind)
	switch {
	case !isFluxGroup(gvk.Group):
		key := model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Namespace: checked.namespace, Name: checked.name}
		t.app.HealthChecks = append(t.app.HealthChecks, api.ObjectRef{Key: key, Version: gvk.Version})
	case checked.isApp():
		t.app.HealthCheckApps = append(t.app.HealthCheckApps, checked.fullName())
	default:
		const format = "the check of the %s is skipped, since that does nothing by itself in reckon; remove it"
		t.d.Warnf("spec.healthChecks", format, checked)
	}
}

func (s *kustomizationSpec) build(id objectID) api.FluxKustomization {
	build := api.FluxKustomization{
		Path:            api.PathFromRoot(s.Path),
		TargetNamespace: s.TargetNamespace, NamePrefix: s.NamePrefix, NameSuffix: s.NameSuffix,
		Edits:      s.translate(),
		Components: s.Components, IgnoreMissingComponents: s.IgnoreMissingComponents,
		BuildMetadata: s.BuildMetadata,
		Decrypt:       s.Decryption != nil,
		Substitute:    s.PostBuild.Substitute, AlwaysSubstitute: s.PostBuild.SubstituteStrategy == "Always",
		CommonMetadata: s.CommonMetadata,
	}
	if build.Decrypt && s.Decryption.SecretRef.Name != "" {
		build.KeySecret = id.beside("Secret", s.Decryption.SecretRef.Name)
	}
	for _, ref := range s.PostBuild.SubstituteFrom {
		from := api.ValuesRef{Object: id.beside(ref.Kind, ref.Name), Optional: ref.Optional}
		build.SubstituteFrom = append(build.SubstituteFrom, from)
	}
	return build
}
