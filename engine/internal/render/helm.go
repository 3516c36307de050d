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
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// randomFunction matches the template functions whose results differ from run to run.
var randomFunction = regexp.MustCompile(
	`\b(rand[A-Z]\w*|uuidv4|gen[A-Z]\w*|now|htpasswd|bcrypt|shuffle|encryptAES|keys|values)\b[^.]`)

// release is one run of 'helm template'.
type release struct {
	chart  *chart.Chart
	values map[string]any
	// The value files and parameters of these options have already been merged into values.
	api.Helm
	skipHooks bool
	isUpgrade bool
	// lacksValues is set if only the node has all the values. The chart's demands for them are then passed over.
	lacksValues bool
	// functions replace those of Helm.
	functions template.FuncMap
}

func renderChartFolder(t task, files *files, out *collector) error {
	c, err := loadChart(files, t.Path, 0)
	if err != nil {
		return err
	}
	return renderChart(t, c, valueReader{task: t, source: files, chartFiles: files, folder: t.Path}, out)
}

func renderPackagedChart(t task, files *files, out *collector) error {
	c, inside, err := fetchChart(files, opArchive, "")
	if err != nil {
		return err
	}
	return renderChart(t, c, valueReader{task: t, source: files, chartFiles: inside, folder: "."}, out)
}

func renderChart(t task, c *chart.Chart, reader valueReader, out *collector) error {
	values, err := reader.merge()
	if err != nil {
		return err
	}

	r := release{chart: c, values: values, Helm: t.Helm}
	r.ReleaseName = cmp.Or(r.ReleaseName, t.App)
	r.Namespace = cmp.Or(r.Namespace, t.Namespace)
	return r.forEachObject(reader.source, out, out.add)
}

// forEachObject renders the release, and hands each object to add. Warnings go to out.
func (r release) forEachObject(files *files, out *collector, add func(origin string, value any) error) error {
	r.isUpgrade = out.job.AsUpgrade
	r.functions = template.FuncMap{"now": func() time.Time { return time.Now().Add(out.job.ClockAhead) }}
	if !out.job.WithoutLookup {
		r.functions["lookup"] = r.lookupFunction(files)
	}
	out.releases = append(out.releases, r)

	rendered, err := r.render(files, out)
	if err != nil {
		return fmt.Errorf("the chart %s: %w", r.chart.Name(), r.maskValues(err))
	}
	if err := r.readOutput(rendered, out, add); err != nil {
		return r.maskValues(err)
	}
	return nil
}

// render returns the output of each template, by the template's name.
func (r release) render(files *files, out *collector) (map[string]string, error) {
	if r.chart.Metadata.Type == "library" {
		return nil, errors.New("a library chart makes no objects; name a chart that depends on it")
	}
	if err := chartutil.ValidateReleaseName(r.ReleaseName); err != nil {
		const format = "%q cannot name a release, which has at most 53 lower-case letters, digits, '-' and '.'; " +
			"set helm.releaseName"
		return nil, fmt.Errorf(format, r.ReleaseName)
	}
	if err := chartutil.ProcessDependencies(r.chart, r.values); err != nil {
		return nil, err
	}

	text := r.templateText()
	out.AsksIfUpgrade = out.AsksIfUpgrade || releaseState.MatchString(text)
	capabilities, err := r.capabilities(files, text)
	if err != nil {
		return nil, err
	}
	data, err := r.templateData(capabilities)
	if err != nil {
		return nil, err
	}
	if !r.SkipSchemaValidation {
		if err := validateValues(r.chart, data["Values"], out); err != nil {
			return nil, err
		}
	}

	rendered, err := r.execute(data)
	if err != nil || !randomFunction.MatchString(text) {
		return rendered, err
	}
	return rendered, r.warnIfRandom(rendered, capabilities, out)
}

// templateData returns what templates see as their dot. Templates can change it, so each run needs its own.
func (r release) templateData(c *capabilities) (common.Values, error) {
	options := common.ReleaseOptions{
		Name:      r.ReleaseName,
		Namespace: cmp.Or(r.Namespace, "default"),
		Revision:  1,
		IsInstall: !r.isUpgrade,
		IsUpgrade: r.isUpgrade,
	}
	if r.isUpgrade {
		options.Revision++
	}

	// Helm's own validation would follow a schema's references to the host's files and the network.
	const skipValidation = true
	data, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, r.values, options, nil, skipValidation)
	if err != nil {
		return nil, err
	}
	data["Capabilities"] = c
	return data, nil
}

func (r release) execute(data common.Values) (map[string]string, error) {
	engine := helmengine.Engine{CustomTemplateFuncs: r.functions, LintMode: r.lacksValues}
	rendered, err := engine.RenderWithContext(context.Background(), r.chart, data)
	if err != nil {
		return nil, fmt.Errorf("%s; try 'helm template'", r.maskTemplateError(err))
	}
	return rendered, nil
}

// warnIfRandom renders the release a second time, and warns of each template whose output differs.
func (r release) warnIfRandom(first map[string]string, c *capabilities, out *collector) error {
	data, err := r.templateData(c)
	if err != nil {
		return err
	}
	second, err := r.execute(data)
	if err != nil {
		return err
	}

	for _, name := range slices.Sorted(maps.Keys(second)) {
		if second[name] == first[name] || strings.HasSuffix(name, notesFile) || strings.Contains(name, "/tests/") {
			continue
		}
		const format = "%s makes random values. They stay until the chart, its path or its values change; " +
			"to keep them for good, set them"
		out.Random = true
		out.warn(model.RenderWarning, format, name)
	}
	return nil
}

// templateText returns all that could be run as a template, which includes values because of tpl.
func (r release) templateText() string {
	var text strings.Builder
	fmt.Fprint(&text, r.values)
	writeTemplateText(&text, r.chart)
	return text.String()
}

func writeTemplateText(text *strings.Builder, c *chart.Chart) {
	fmt.Fprint(text, c.Values)
	for _, file := range slices.Concat(c.Templates, c.Files) {
		if bytes.Contains(file.Data, []byte("{{")) {
			text.Write(file.Data)
		}
	}
	for _, dependency := range c.Dependencies() {
		writeTemplateText(text, dependency)
	}
}
