package flux

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

const (
	// defaultTimeout is how long a release may take to become healthy.
	defaultTimeout = api.Duration(5 * time.Minute)
	// A name that is longer than Helm allows is cut, and ends in the start of its hash.
	maxReleaseName, releaseHashLength = 53, 12
)

func (t *translation) addRelease(s *releaseSpec) {
	app, id := t.app, t.def.id
	t.addShared(s.sharedSpec)
	app.Namespace = cmp.Or(s.TargetNamespace, id.namespace)
	app.Sync.Prune = true
	app.Sync.SelfHeal = s.DriftDetection.Mode == "enabled"
	app.Sync.Options.CreateNamespace = s.Install.CreateNamespace
	app.Sync.Options.Replace = s.Upgrade.Force
	app.Sync.Options.SkipValidation = s.Install.DisableOpenAPIValidation || s.Upgrade.DisableOpenAPIValidation
	app.KeepFields = s.DriftDetection.Ignore.translate(true)
	app.RemovalPropagation = s.Uninstall.DeletionPropagation
	app.Release = &api.ReleaseHooks{
		SkipInstall: s.Install.DisableHooks, SkipUpgrade: s.Upgrade.DisableHooks,
		SkipUninstall: s.Uninstall.DisableHooks,
	}
	if s.MaxHistory != nil && *s.MaxHistory > 0 {
		app.HistoryLimit = *s.MaxHistory
	}

	app.ReadyWhen = api.WhenRolledOut
	if s.Install.DisableWait || s.Upgrade.DisableWait {
		app.ReadyWhen = api.WhenApplied
	}
	if s.Upgrade.rollsBack() {
		app.AutoRollback = new(api.Deadline(cmp.Or(s.Upgrade.Timeout, s.Timeout, defaultTimeout)))
		app.RollBackAfterHooks = true
	}

	app.Flux.Release = s.build(id)
	if t.d.Problems.Err() == nil {
		t.addChart(s)
	}
}

// rollsBack reports whether Flux would undo an upgrade that has failed.
func (s upgradeSpec) rollsBack() bool {
	last := s.Remediation.RemediateLastFailure
	switch {
	case s.Strategy.Name == "RetryOnFailure":
		return false
	case last != nil:
		return *last
	}
	return s.Remediation.Retries != 0
}

func (s *releaseSpec) build(id objectID) *api.FluxRelease {
	release := &api.FluxRelease{
		ReleaseName:          s.releaseName(id),
		Values:               s.Values,
		SkipSchemaValidation: s.Install.DisableSchemaValidation || s.Upgrade.DisableSchemaValidation,
		UpdateCRDs:           s.Upgrade.CRDs == "CreateReplace",
		RunTests:             s.Test.Enable && !s.Test.IgnoreFailures,
		PostRenderStrategy:   s.PostRenderStrategy,
		CommonMetadata:       s.CommonMetadata,
	}
	installSkips := s.Install.CRDs == "Skip" || s.Install.CRDs == "" && s.Install.SkipCRDs
	release.SkipCRDs = installSkips && cmp.Or(s.Upgrade.CRDs, "Skip") == "Skip"

	for _, ref := range s.ValuesFrom {
		release.ValuesFrom = append(release.ValuesFrom, api.ValuesRef{
			Object: id.beside(ref.Kind, ref.Name), Optional: ref.Optional,
			Key: cmp.Or(ref.ValuesKey, "values.yaml"), TargetPath: ref.TargetPath, Literal: ref.Literal,
		})
	}
	for _, renderer := range s.PostRenderers {
		release.PostRenderers = append(release.PostRenderers, renderer.Kustomize.translate())
	}
	for _, filter := range s.Test.Filters {
		if filter.Exclude {
			release.SkipTests = append(release.SkipTests, filter.Name)
		} else {
			release.OnlyTests = append(release.OnlyTests, filter.Name)
		}
	}
	return release
}

// releaseName must be the one that Flux gives, since selectors contain it and cannot be changed.
func (s *releaseSpec) releaseName(id objectID) string {
	name := id.name
	if s.TargetNamespace != "" {
		name = s.TargetNamespace + "-" + name
	}
	name = cmp.Or(s.ReleaseName, name)
	if len(name) <= maxReleaseName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:maxReleaseName-releaseHashLength-1] + "-" + hex.EncodeToString(sum[:])[:releaseHashLength]
}

// addChart gives the application the source of its chart.
func (t *translation) addChart(s *releaseSpec) {
	const field = "spec.chartRef"
	id, build := t.def.id, t.app.Flux
	switch {
	case s.Chart != nil && s.Chart.Kind == ociKind:
		spec := &s.Chart.Spec.ociSpec
		build.Files.Source = t.addSource("spec.chart", t.def, spec.connection, t.artifactRef(id, spec))
		build.Release.VersionSuffix = api.DigestSuffix
	case s.Chart != nil:
		t.addChartFields("spec.chart.spec.sourceRef", id, s.Chart.Spec.chartFields, s.Chart.Spec.Verify)
	case s.ChartRef.Kind == chartKind:
		source := t.find(field, s.ChartRef.from(id), chartKind)
		if source == nil {
			return
		}
		t.addChartFields(field, source.id, source.chart.chartFields, source.chart.Verify)
		if source.chart.Suspend {
			t.app.SuspendedSource = source.id.String()
		}
	case s.ChartRef.Kind == ociKind:
		build.Files = t.filesOf(field, s.ChartRef.from(id), ".", ociKind)
		build.Release.VersionSuffix = api.DigestSuffix
	default:
		build.Files = t.filesOf(field, s.ChartRef.from(id), ".", ociKind, chartKind, externalArtifactKind)
		build.Release.ChartPath = "."
	}
}

func (t *translation) addChartFields(field string, owner objectID, c chartFields, v *cosignVerification) {
	build := t.app.Flux
	build.Release.ValuesFiles = c.valuesFiles()
	build.Release.IgnoreMissingValuesFiles = c.IgnoreMissingValuesFiles
	if c.SourceRef.Kind == helmRepositoryKind {
		build.Files = t.packagedChart(field, owner, c, v)
		return
	}

	if v != nil {
		t.d.Errorf(field, "only a chart in an OCI registry can be verified; verify the GitRepository instead")
	}
	build.Release.ChartPath = api.PathFromRoot(c.Chart)
	build.Files = t.filesOf(field, c.SourceRef.from(owner), build.Release.ChartPath, helmRepositoryKind, gitKind)
	if c.ReconcileStrategy == "Revision" {
		build.Release.VersionSuffix = api.RevisionSuffix
	}
}

func (c chartFields) valuesFiles() (names []string) {
	for _, name := range append([]string{c.ValuesFile}, c.ValuesFiles...) {
		if name != "" {
			names = append(names, api.PathFromRoot(name))
		}
	}
	return names
}
