package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// releaseObjects are those of one release, by how Helm treats them.
type releaseObjects struct {
	crds, hooks, manifests []*manifest.Object
}

func (r fluxRender) renderRelease() ([]*manifest.Object, error) {
	values, incomplete, err := r.releaseValues()
	if err != nil {
		return nil, err
	}
	// Helm changes the values that it is given.
	disguised, _ := disguise(values, r.inputs.secretInputs).(map[string]any)
	objects, err := r.renderReleaseWith(values, incomplete)
	if err != nil || len(r.inputs.secretInputs) == 0 {
		return objects, err
	}
	r.concealInputs(objects)
	r.concealDifferences(objects, disguised, incomplete)
	return objects, nil
}

func (r fluxRender) renderReleaseWith(values map[string]any, incomplete bool) ([]*manifest.Object, error) {
	spec := r.Release
	c, err := r.loadReleaseChart()
	if err != nil {
		return nil, err
	}
	if err := r.addVersionSuffix(c); err != nil {
		return nil, err
	}

	helm := release{chart: c, values: values, lacksValues: incomplete, Helm: api.Helm{
		ReleaseName: spec.ReleaseName, Namespace: r.out.job.Namespace, SkipCRDs: spec.SkipCRDs,
		SkipTests: !spec.RunTests, SkipSchemaValidation: spec.SkipSchemaValidation || incomplete,
	}}
	var all releaseObjects
	err = helm.forEachObject(r.inputs, r.out, func(origin string, value any) error {
		objects, err := asObjects(origin, value)
		isCRD := slices.ContainsFunc(c.CRDObjects(), func(crd chart.CRD) bool { return crd.Filename == origin })
		all.add(objects, isCRD)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := r.postRender(&all); err != nil {
		return nil, helm.maskValues(err)
	}
	return r.finishRelease(all), nil
}

func (all *releaseObjects) add(objects []*manifest.Object, areCRDs bool) {
	for _, o := range objects {
		switch {
		case areCRDs:
			all.crds = append(all.crds, o)
		case manifest.IsHelmHook(o):
			all.hooks = append(all.hooks, o)
		default:
			all.manifests = append(all.manifests, o)
		}
	}
}

// loadReleaseChart returns the chart, with the values of valuesFiles in the place of its own.
func (r fluxRender) loadReleaseChart() (*chart.Chart, error) {
	c, around, err := r.findReleaseChart()
	if err != nil {
		return nil, err
	}
	var values map[string]any
	for _, name := range r.Release.ValuesFiles {
		data, err := around.read(name)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && r.Release.IgnoreMissingValuesFiles:
			continue
		case missing:
			const format = "valuesFiles: %s does not exist; check its path, or set ignoreMissingValuesFiles"
			return nil, fmt.Errorf(format, name)
		case err != nil:
			return nil, err
		}
		if values, err = mergeValues(values, name, data); err != nil {
			return nil, err
		}
	}
	if len(values) > 0 {
		c.Values = values
	}
	return c, nil
}

// findReleaseChart returns the chart, and the files that the paths of valuesFiles start from.
func (r fluxRender) findReleaseChart() (*chart.Chart, *files, error) {
	name := r.Release.ChartPath
	if name == "" {
		return fetchChart(r.inputs, opArchive, "")
	}
	tree, err := r.compose(r.Files)
	if err != nil {
		return nil, nil, err
	}
	source := r.inputs.mount(tree)

	_, mode, err := source.stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		const format = "the path does not exist at this revision, or is ignored; check the chart's path%s"
		return nil, nil, fmt.Errorf(format, suggestFolder(name, source))
	case err != nil:
		return nil, nil, err
	case !mode.IsDir():
		return fetchChart(source, opRead, name)
	}
	// A generator's artifact has the chart in its only folder, as a packaged chart does.
	if name == "." && !source.exists(chartFileName) {
		if entries, _ := source.list(name); len(entries) == 1 {
			name = slices.Collect(maps.Keys(entries))[0]
		}
	}
	c, err := loadChart(source, name, 0)
	return c, source, err
}

// addVersionSuffix makes the start of the revision the build metadata of the chart's version.
func (r fluxRender) addVersionSuffix(c *chart.Chart) error {
	const length = 12
	if r.Release.VersionSuffix != api.RevisionSuffix && !r.DigestSuffix {
		return nil
	}
	revision := strings.TrimPrefix(r.inputs.expand("$ARGOCD_APP_REVISION"), "sha256:")
	version, err := semver.NewVersion(c.Metadata.Version)
	if err != nil {
		return fmt.Errorf("the chart's version: %w; correct Chart.yaml", err)
	}
	suffixed, err := version.SetMetadata(revision[:min(length, len(revision))])
	c.Metadata.Version = suffixed.String()
	return err
}

// finishRelease gives the objects the metadata that they have under Flux, and says how reckon is to treat each.
func (r fluxRender) finishRelease(all releaseObjects) []*manifest.Object {
	spec := r.Release
	for _, o := range all.crds {
		r.addMetadata(o, api.NamespaceMetadata{}, manifest.FluxHelmPrefix)
		setRole(o, manifest.RoleObject)
		// Helm never deletes these, and other releases may bring the same ones.
		manifest.SetMetadata(o, "annotations", manifest.UntrackedAnnotation, "true")
		if !spec.UpdateCRDs {
			manifest.SetMetadata(o, "annotations", manifest.FluxCreateOnly.Key, manifest.FluxCreateOnly.Value)
		}
	}
	for _, o := range all.manifests {
		r.addMetadata(o, spec.CommonMetadata, manifest.FluxHelmPrefix)
		setRole(o, manifest.RoleObject)
		manifest.SetMetadata(o, "labels", "app.kubernetes.io/managed-by", "Helm")
		manifest.SetMetadata(o, "annotations", "meta.helm.sh/release-name", spec.ReleaseName)
		manifest.SetMetadata(o, "annotations", "meta.helm.sh/release-namespace", r.out.job.Namespace)
	}

	hooks := slices.DeleteFunc(all.hooks, func(o *manifest.Object) bool {
		isChosen := len(spec.OnlyTests) == 0 || slices.Contains(spec.OnlyTests, o.GetName())
		return manifest.IsHelmTest(o) && (!isChosen || slices.Contains(spec.SkipTests, o.GetName()))
	})
	for _, o := range hooks {
		if spec.PostRenderStrategy != "nohooks" {
			r.addMetadata(o, spec.CommonMetadata, manifest.FluxHelmPrefix)
		}
		role := manifest.RoleHook
		if manifest.IsHelmTest(o) {
			role = manifest.RoleTest
		}
		setRole(o, role)
	}
	return slices.Concat(all.crds, all.manifests, hooks)
}
