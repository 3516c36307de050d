package render

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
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

// remoteReference matches what Kustomize would clone or download.
var remoteReference = regexp.MustCompile(`(?i)^(git::|[a-z]+://|[a-z][a-z0-9-]*@[^/\s]*[:/]|github\.com[:/])`)

// localize rewrites a kustomization so that it needs neither the network nor
// another program: each remote base, download and chart becomes a path.
func (k *kustomizeFS) localize(folder string, data []byte) ([]byte, error) {
	var kustomization types.Kustomization
	if kustomization.Unmarshal(data) != nil {
		return data, nil //nolint:nilerr // Kustomize reports it, with more to say.
	}
	kustomization.FixKustomization()
	k.customSchema = k.customSchema || len(kustomization.OpenAPI) > 0
	changed, namespace := len(kustomization.HelmCharts) > 0, cmp.Or(kustomization.Namespace, k.inherited[folder])
	lists := [][]string{kustomization.Resources, kustomization.Components, kustomization.Generators, kustomization.Transformers, kustomization.Crds}
	for _, list := range lists {
		for i, reference := range list {
			if remoteReference.MatchString(reference) {
				local, err := k.bringHere(folder, reference)
				if err != nil {
					return nil, err
				}
				list[i], changed = local, true
			}
			k.inherited[path.Join(folder, list[i])] = namespace
		}
	}
	for _, helm := range kustomization.HelmCharts {
		helm.Namespace = cmp.Or(helm.Namespace, namespace)
		objects, err := k.inflate(folder, helm, kustomization.HelmGlobals)
		if err != nil {
			return nil, fmt.Errorf("helmCharts: %w", err)
		}
		kustomization.Resources = append(kustomization.Resources, k.stand(folder, objects))
	}
	if !changed {
		return data, nil
	}
	kustomization.HelmCharts, kustomization.HelmGlobals = nil, nil
	return yaml.Marshal(kustomization)
}

// stand makes a file in a folder, and returns its name.
func (k *kustomizeFS) stand(folder string, content []byte) string {
	name := fmt.Sprintf(".reckon-%d.yaml", len(k.made))
	k.made[path.Join(folder, name)] = append([]byte{'\n'}, content...)
	return name
}

// bringHere returns a path from folder to what a remote reference names.
func (k *kustomizeFS) bringHere(folder, reference string) (string, error) {
	repo, inside, ref := splitRemote(reference)
	if isFile := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(repo+inside)); isFile && strings.HasPrefix(reference, "http") {
		a, err := k.files.get(opDownload, reference)
		return k.stand(folder, a.Data), err
	}
	place := Place{k.files.place.Source, repo, ref}
	if !slices.Contains(k.remotes, place) {
		k.remotes = append(k.remotes, place)
	}
	if _, _, err := k.files.at(place).stat(path.Join(".", inside)); err != nil {
		return "", fmt.Errorf("a remote base: %w", err)
	}
	return filepath.Rel(folder, path.Join(remoteMount(slices.Index(k.remotes, place)), inside))
}

var (
	remoteHost = regexp.MustCompile(`^([a-zA-Z]+://[^/]*/|[^/@]+@[^/:]+[:/])`)
	// repoEnd finds where a repository's path ends, by the first of Kustomize's conventions that applies.
	repoEnd = []*regexp.Regexp{
		regexp.MustCompile(`^(.*/_git/[^/]+)(.*)$`), regexp.MustCompile(`^(.*?)/(/.*)$`),
		regexp.MustCompile(`^(.*?\.git)(/.*)?$`), regexp.MustCompile(`^([^/]*/?[^/]*)(.*)$`),
	}
)

// splitRemote reads host/repository//folder?ref=revision.
func splitRemote(reference string) (repo, folder, ref string) {
	address, query, _ := strings.Cut(strings.TrimPrefix(reference, "git::"), "?")
	options, _ := url.ParseQuery(query)
	if lower := strings.ToLower(address); strings.HasPrefix(lower, "github.com") {
		address = "https://github.com/" + address[len("github.com/"):]
	}
	host := remoteHost.FindString(address)
	for _, convention := range repoEnd {
		if match := convention.FindStringSubmatch(address[len(host):]); match != nil {
			repo, folder = host+match[1], match[2]
			break
		}
	}
	return repo, folder, cmp.Or(options.Get("ref"), options.Get("version"))
}

// inflate renders one of helmCharts, as Kustomize would have Helm do.
func (k *kustomizeFS) inflate(folder string, h types.HelmChart, globals *types.HelmGlobals) (objects []byte, err error) {
	in, _, folder, err := k.locate(folder)
	if err != nil {
		return nil, err
	}
	if h.NameTemplate != "" && strings.Contains(h.NameTemplate, "{{") {
		return nil, errors.New("a nameTemplate with an action is not supported; set releaseName")
	}
	r := release{skipHooks: h.SkipHooks, Helm: api.Helm{
		ReleaseName: cmp.Or(h.ReleaseName, h.NameTemplate, "release-name"), Namespace: h.Namespace, SkipCRDs: !h.IncludeCRDs, SkipTests: h.SkipTests,
		KubeVersion: cmp.Or(h.KubeVersion, k.job.Kustomize.KubeVersion), APIVersions: slices.Concat(h.ApiVersions, k.job.Kustomize.APIVersions),
	}}
	if r.chart, err = findChart(in, folder, h, globals); err != nil {
		return nil, err
	}
	if r.values, err = inflationValues(valueReader{k.job, k.files, in, folder}, h, r.chart); err != nil {
		return nil, err
	}
	err = r.template(k.files, k.out, func(place string, value any) error {
		if !isObject(value) {
			return fmt.Errorf("%s: %s", place, notAnObject)
		}
		// By this mark Kustomize leaves the chart's own namespaces alone.
		fields, _ := value.(map[string]any)
		manifest.Mark(&manifest.Object{Object: fields}, "annotations", konfig.HelmGeneratedAnnotation, "true")
		data, err := yaml.Marshal(value)
		objects = append(append(objects, "---\n"...), data...)
		return err
	})
	return objects, err
}

func findChart(in *files, folder string, h types.HelmChart, globals *types.HelmGlobals) (c *chart.Chart, err error) {
	home := "charts"
	if globals != nil {
		home = cmp.Or(globals.ChartHome, home)
	}
	if h.Repo != "" && h.Version != "" {
		home = path.Join(home, h.Name+"-"+h.Version)
	}
	if local := path.Join(folder, home, h.Name); h.Repo == "" || in.exists(local) {
		return loadChart(in, local, 0)
	}
	if h.Devel && h.Version == "" {
		h.Version = ">0.0.0-0"
	}
	c, _, err = fetchChart(in.at(Place{in.place.Source, h.Repo, h.Version}), opChart, h.Name)
	return c, err
}

func inflationValues(v valueReader, h types.HelmChart, c *chart.Chart) (map[string]any, error) {
	values := c.Values
	load := func(name string) (err error) {
		data, err := v.read(name)
		if err == nil {
			values, err = mergeValues(values, name, data)
		}
		return err
	}
	if h.ValuesFile != "" {
		values = nil
		if err := load(h.ValuesFile); err != nil {
			return nil, err
		}
	}
	switch {
	case len(h.ValuesInline) == 0:
	case h.ValuesMerge == "replace":
		values = h.ValuesInline
	case h.ValuesMerge == "merge":
		values = loader.MergeMaps(h.ValuesInline, values)
	default:
		values = loader.MergeMaps(values, h.ValuesInline)
	}
	for _, name := range h.AdditionalValuesFiles {
		if err := load(name); err != nil {
			return nil, err
		}
	}
	return loader.MergeMaps(nil, values), nil
}
