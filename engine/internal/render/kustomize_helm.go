package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// inflateChart renders one entry of helmCharts to YAML, as Kustomize would have Helm do.
func (k *kustomizeFS) inflateChart(folder string, h types.HelmChart, globals *types.HelmGlobals) ([]byte, error) {
	r, err := k.newRelease(folder, h, globals)
	if err != nil {
		return nil, err
	}

	var objects []byte
	err = r.forEachObject(k.files, k.out, func(origin string, value any) error {
		if !isObject(value) {
			return fmt.Errorf("%s: %s", origin, notAnObject)
		}
		// This annotation makes Kustomize leave the chart's own namespaces alone.
		fields, _ := value.(map[string]any)
		manifest.SetMetadata(&manifest.Object{Object: fields}, "annotations", konfig.HelmGeneratedAnnotation, "true")

		data, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		objects = append(objects, "---\n"...)
		objects = append(objects, data...)
		return nil
	})
	return objects, err
}

func (k *kustomizeFS) newRelease(folder string, h types.HelmChart, globals *types.HelmGlobals) (release, error) {
	at, err := k.locate(folder)
	if err != nil {
		return release{}, err
	}
	if strings.Contains(h.NameTemplate, "{{") {
		return release{}, errors.New("a nameTemplate with an action is not supported; set releaseName")
	}

	c, err := findChart(at.files, at.relative, h, globals)
	if err != nil {
		return release{}, err
	}
	reader := valueReader{task: k.task, source: k.files, chartFiles: at.files, folder: at.relative}
	values, err := inflationValues(reader, h, c)
	if err != nil {
		return release{}, err
	}

	options := api.Helm{
		ReleaseName: cmp.Or(h.ReleaseName, h.NameTemplate, "release-name"),
		Namespace:   h.Namespace,
		SkipCRDs:    !h.IncludeCRDs,
		SkipTests:   h.SkipTests,
		KubeVersion: cmp.Or(h.KubeVersion, k.task.Kustomize.KubeVersion),
		APIVersions: slices.Concat(h.ApiVersions, k.task.Kustomize.APIVersions),
	}
	return release{chart: c, values: values, Helm: options, skipHooks: h.SkipHooks}, nil
}

// findChart prefers a committed copy, in the place where Kustomize would have pulled the chart, to fetching it.
func findChart(in *files, folder string, h types.HelmChart, globals *types.HelmGlobals) (*chart.Chart, error) {
	home := "charts"
	if globals != nil {
		home = cmp.Or(globals.ChartHome, home)
	}
	if h.Repo != "" && h.Version != "" {
		home = path.Join(home, h.Name+"-"+h.Version)
	}
	local := path.Join(folder, home, h.Name)
	if h.Repo == "" || in.exists(local) {
		return loadChart(in, local, 0)
	}

	version := h.Version
	if h.Devel && version == "" {
		// This is the range that 'helm --devel' stands for.
		version = ">0.0.0-0"
	}
	c, _, err := fetchChart(in.atRemote(h.Repo, version), opChart, h.Name)
	return c, err
}

// inflationValues merges valuesFile, valuesInline and additionalValuesFiles by Kustomize's rules.
func inflationValues(reader valueReader, h types.HelmChart, c *chart.Chart) (values map[string]any, err error) {
	values = c.Values
	if h.ValuesFile != "" {
		values, err = reader.mergeFile(nil, h.ValuesFile)
		if err != nil {
			return nil, err
		}
	}

	if len(h.ValuesInline) > 0 {
		switch h.ValuesMerge {
		case "replace":
			values = h.ValuesInline
		case "merge":
			values = loader.MergeMaps(h.ValuesInline, values)
		default:
			values = loader.MergeMaps(values, h.ValuesInline)
		}
	}

	for _, name := range h.AdditionalValuesFiles {
		values, err = reader.mergeFile(values, name)
		if err != nil {
			return nil, err
		}
	}

	// Helm changes the map that it is given, which must therefore not be the chart's own.
	return loader.MergeMaps(nil, values), nil
}
