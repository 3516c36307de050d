package render

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// release is one run of 'helm template'.
type release struct {
	chart  *chart.Chart
	values map[string]any
	// Of its options, the value files and parameters have gone into values.
	api.Helm
	skipHooks bool
}

func renderChartFolder(t task, files *files, out *collector) error {
	c, err := loadChart(files, t.Path, 0)
	if err != nil {
		return err
	}
	return renderChart(t, c, valueReader{t, files, files, t.Path}, out)
}

func renderPackagedChart(t task, files *files, out *collector) error {
	c, inside, err := fetchChart(files, opArchive, "")
	if err != nil {
		return err
	}
	return renderChart(t, c, valueReader{t, files, inside, "."}, out)
}

func renderChart(t task, c *chart.Chart, values valueReader, out *collector) (err error) {
	r := release{chart: c, Helm: t.Helm}
	r.ReleaseName, r.Namespace = cmp.Or(r.ReleaseName, t.App), cmp.Or(r.Namespace, t.Namespace)
	if r.values, err = values.merge(); err != nil {
		return err
	}
	return r.template(values.source, out, out.add)
}

// template hands each object of the release to add.
func (r release) template(files *files, out *collector, add func(place string, value any) error) error {
	rendered, err := r.run(files, out)
	if err != nil {
		return fmt.Errorf("the chart %s: %w", r.chart.Name(), err)
	}
	for _, crd := range r.chart.CRDObjects() {
		if !r.SkipCRDs {
			rendered[crd.Filename] = string(crd.File.Data)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		// A template that trims the line after a separator still splits there for Helm.
		docs, err := manifest.Split("output.yaml", gluedSeparator.ReplaceAll([]byte(rendered[name]), []byte("---\n$1")))
		for i := 0; err == nil && i < len(docs); i++ {
			var value any
			if value, err = docs[i].Value(); err == nil && value != nil && !r.skips(value) {
				if err := add(name, value); err != nil {
					return err
				}
			}
		}
		if err != nil {
			return fmt.Errorf("the output of %s:%w", name, err)
		}
	}
	return nil
}

var gluedSeparator = regexp.MustCompile(`(?m)^---([^\s-])`)

func (r release) skips(value any) bool {
	fields, _ := value.(map[string]any)
	hooks := manifest.ListAnnotation(&manifest.Object{Object: fields}, "helm.sh/hook")
	return len(hooks) > 0 && r.skipHooks || r.SkipTests && (slices.Contains(hooks, "test") || slices.Contains(hooks, "test-success"))
}

// chancy matches the functions whose results differ from run to run.
var chancy = regexp.MustCompile(`\b(rand[A-Z]\w*|uuidv4|gen[A-Z]\w*|now|htpasswd|bcrypt|shuffle|encryptAES|keys|values)\b[^.]`)

func (r release) run(files *files, out *collector) (map[string]string, error) {
	if r.chart.Metadata.Type == "library" {
		return nil, errors.New("a library chart makes no objects; name a chart that depends on it")
	}
	if err := chartutil.ValidateReleaseName(r.ReleaseName); err != nil {
		return nil, fmt.Errorf("%q cannot name a release, which has at most 53 lower-case letters, digits, '-' and '.'; set helm.releaseName", r.ReleaseName)
	}
	if err := chartutil.ProcessDependencies(r.chart, r.values); err != nil {
		return nil, err
	}
	text := r.text()
	capabilities, err := r.capabilities(files, text)
	if err != nil {
		return nil, err
	}
	options := common.ReleaseOptions{Name: r.ReleaseName, Namespace: cmp.Or(r.Namespace, "default"), Revision: 1, IsInstall: true}
	once := func(validate bool) (map[string]string, error) {
		// Helm's own validation would follow a schema's references to the host's files and the network.
		values, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, r.values, options, &capabilities.Capabilities, true)
		if err == nil && validate {
			err = validateValues(r.chart, values["Values"], out)
		}
		if err != nil {
			return nil, err
		}
		values["Capabilities"] = capabilities
		rendered, err := helmengine.Engine{}.RenderWithContext(context.Background(), r.chart, values)
		if err != nil {
			return nil, fmt.Errorf("%s; try 'helm template'", strings.Join(strings.Fields(err.Error()), " "))
		}
		return rendered, nil
	}
	rendered, err := once(!r.SkipSchemaValidation)
	if err != nil || !chancy.MatchString(text) {
		return rendered, err
	}
	again, err := once(false)
	for _, name := range slices.Sorted(maps.Keys(again)) {
		if again[name] != rendered[name] && !strings.HasSuffix(name, "NOTES.txt") && !strings.Contains(name, "/tests/") {
			out.Random = true
			out.warn(model.RenderWarning, "%s makes random values. They stay until the chart or its values change; to keep them for good, set them", name)
		}
	}
	return rendered, err
}

// text is all that could be run as a template.
func (r release) text() string {
	var all strings.Builder
	fmt.Fprint(&all, r.values)
	var add func(*chart.Chart)
	add = func(c *chart.Chart) {
		fmt.Fprint(&all, c.Values)
		for _, file := range slices.Concat(c.Templates, c.Files) {
			if bytes.Contains(file.Data, []byte("{{")) {
				all.Write(file.Data)
			}
		}
		for _, dependency := range c.Dependencies() {
			add(dependency)
		}
	}
	add(r.chart)
	return all.String()
}
