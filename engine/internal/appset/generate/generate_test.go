package generate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/test/check"
)

type inputs struct{ fstest.MapFS }

func (in inputs) List(_, _, folder string) (map[string]bool, error) {
	entries, err := in.ReadDir(folder)
	names := map[string]bool{}
	for _, entry := range entries {
		names[entry.Name()] = entry.IsDir()
	}
	return names, err
}

func (in inputs) Read(_, _, name string) ([]byte, error) { return in.ReadFile(name) }

func (inputs) Plugin(configMap string, request []byte) ([]byte, error) {
	if configMap == "odd" {
		return []byte(`{}`), nil
	}
	return fmt.Appendf(nil, `{"output": {"parameters": [{"asked": %s}]}}`, request), nil
}

// generated returns each child's field "is", or the error.
func generated(t *testing.T, recipe string) string {
	t.Helper()
	job := Job{Set: "shops", Clusters: []api.Cluster{{Name: "in-cluster"}, {Name: "East_1", Labels: map[string]string{"site": "harbour"}}}}
	check.OK(t, json.Unmarshal(check.Must(yaml.YAMLToJSON([]byte(recipe)))(t), &job.Recipe))
	children, err := Children(job, inputs{fstest.MapFS{
		"sites/North_1/c.yaml": {Data: []byte("size: 1000000\nhall: {doors: [a, b]}")}, "sites/south/deep/c.yaml": {Data: []byte("[{size: 1}, {size: 2}]")},
		"sites/.hidden/x": {}, "sites/old/c.yaml": {}, "bad.yaml": {Data: []byte("just text")},
	}})
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, child := range children {
		all = append(all, cmp.Or(child.Problem, fmt.Sprint(object(api.JSON(child.Object))["is"])))
	}
	return strings.Join(all, " | ")
}

func TestGenerators(t *testing.T) {
	const (
		folders = `{git: {directories: [{path: sites/old, exclude: true}, {path: "sites/*"}]}}`
		files   = `{git: {files: [{path: "sites/*/c.yaml"}, {path: sites/old, exclude: true}]}}`
		ab      = `{list: {elements: [{k: a, v: "1"}, {k: b, v: "2"}]}}`
	)
	for _, tt := range []struct {
		goTemplate                bool
		generator, template, want string
	}{
		{false, `{list: {elements: [{k: a, values: {v: x}}], elementsYaml: "[{k: b}]"}}`, `{{ k }}{{values.v}}`, "ax | b{{values.v}}"},
		{false, `{clusters: {selector: {matchLabels: {site: harbour}}, values: {v: "{{metadata.labels.site}}"}}}`, `{{nameNormalized}} {{values.v}}`, "east-1 harbour"},
		{true, `{clusters: {flatList: true}}`, `{{range .clusters}}{{.name}},{{end}}`, "in-cluster,East_1,"},
		{false, folders, `{{path}} {{path[0]}} {{path.basenameNormalized}}`, "sites/North_1 sites north-1 | sites/south sites south"},
		{true, `{git: {pathParamPrefix: p, directories: [{path: "*/*/deep"}]}}`, `{{index .p.path.segments 1}}`, "south"},
		{false, files, `{{path.basename}}/{{path.filename}} {{size}} {{hall.doors.1}}`, "North_1/c.yaml 1e+06 b | deep/c.yaml 1 {{hall.doors.1}} | deep/c.yaml 2 {{hall.doors.1}}"},
		{true, `{git: {files: [{path: "sites/old/**/c.yaml"}]}}`, `{{.path.path}} {{.none}}`, "sites/old <no value>"},
		{true, `{plugin: {input: {parameters: {k: 1}}}}`, `{{.asked.applicationSetName}} {{.asked.input.parameters.k}} {{.generator.input.parameters.k}}`, "shops 1 1"},
		{true, `{matrix: {generators: [{git: {files: [{path: sites/North_1/c.yaml}]}}, {list: {elementsYaml: "[{{range .hall.doors}}{door: {{.}}, size: 0},{{end}}]"}}]}}`,
			`{{.door}} {{int .size}}`, "a 1000000 | b 1000000"},
		{true, `{matrix: {generators: [` + ab + `, {clusters: {selector: {matchLabels: {site: harbour}}, values: {x: "{{.k}}{{.name}}"}}}]}}`, `{{.values.x}}`, "aEast_1 | bEast_1"},
		{false, `{merge: {mergeKeys: [k], generators: [` + ab + `, {list: {elements: [{k: b, v: "3"}, {k: c}]}}]}}`, `{{k}}{{v}}`, "a1 | b3"},
		{true, `{list: {elements: [{k: {in: 1}}, {k: {in: 2}}, {}]}, selector: {matchExpressions: [{key: k.in, operator: In, values: ["2"]}]}}`, `{{toYaml .k}}`, "in: 2"},
		{true, `{list: {elements: [{k: "Feature/Big.Sale now"}]}}`, `{{normalize .k}} {{slugify 14 .k}} {{slugify 14 false .k}}`, "feature-big.sale-now feature-big feature-big-sa"},
		{false, `{list: {elements: [{k: a}], template: {is: "own {{k}}"}}}`, `shared`, "own a"},
		{false, `{list: {elements: [{k: a}], template: {is: ""}}}`, `shared`, "shared"},

		{true, `{list: {elements: [{k: a}], template: {also: "{{.k}}"}}}`, `{{/* none */}}`, ""},
		{false, `{matrix: {generators: [{list: {elements: [{evn: a}]}}, {git: {directories: [{path: "{{env}}/*"}]}}]}}`, ``,
			`generators[0].matrix: generators[1] with {evn=a}: git.directories.0.path is "{{env}}/*", since a key is missing; give the parameters that key`},
		{false, `{list: {elements: [{k: 1}]}}`, ``, "generators[0].list: elements[0].k is not text; quote it, or set goTemplate: true"},
		{false, `{git: {files: [{path: bad.yaml}]}}`, ``, "generators[0].git: bad.yaml holds neither keys with values nor a list of those; correct it, or exclude it"},
		{false, `{matrix: {generators: [` + ab + `, ` + ab + `]}}`, ``, "generators[0].matrix: both generators set k, with {k=a, v=1}; rename one, or use pathParamPrefix"},
		{false, `{merge: {mergeKeys: [z], generators: [` + ab + `, ` + ab + `]}}`, ``, "generators[0].merge: generators[0] gives {z=<nil>} twice; choose mergeKeys that tell its rows apart"},
		{false, `{plugin: {configMapRef: {name: odd}}}`, ``, `generators[0].plugin: the plugin's answer is not {"output": {"parameters": [...]}}; check its baseUrl`},
		{true, `{list: {elements: [{token: hunter22}]}}`, `{{env "HOME"}}`,
			`generators[0].list with {token=(secret)}: template.is: function "env" not defined; correct the template, or give it the key`},
	} {
		check.Equal(t, tt.generator, generated(t, fmt.Sprintf("{goTemplate: %t, generators: [%s], template: {is: %q}}", tt.goTemplate, tt.generator, tt.template)), tt.want)
	}
}

func TestTemplates(t *testing.T) {
	const one = "generators: [{list: {elements: [{k: a}]}}]\n"
	check.Contains(t, generated(t, one+`template: {metadata: {name: "{{site}}-shop"}}`), `metadata.name is "{{site}}-shop", since a key is missing`)
	check.Contains(t, generated(t, one+"goTemplate: true\ngoTemplateOptions: [missingkey=error]\ntemplate: {is: '{{.site}}'}"), "with {k=a}", `no entry for key "site"`)
	check.Equal(t, "replaced", generated(t, one+"template: {is: {a: 1}}\ntemplatePatch: 'is: {$patch: replace, b: 2}'"), "map[b:2]")
	check.Equal(t, "patched", generated(t, one+"goTemplate: true\ntemplate: {is: {'{{.k}}': [1], kept: 1}}\ntemplatePatch: 'is: {a: [{{ len .k | add 1 }}]}'"), "map[a:[2] kept:1]")
}

func TestALargeMatrixIsRefused(t *testing.T) {
	many := func(key string) string {
		return fmt.Sprintf(`{list: {elements: [%s]}}`, strings.Repeat("{"+key+": x},", 1000))
	}
	check.Contains(t, generated(t, "generators: [{matrix: {generators: ["+many("a")+", "+many("b")+"]}}]"), "about 1000000 parameter sets, over the limit of 2000")
}
