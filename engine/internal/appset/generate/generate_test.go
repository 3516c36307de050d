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

var repository = fstest.MapFS{
	"sites/North_1/c.yaml":    {Data: []byte("size: 1000000\nhall: {doors: [a, b]}")},
	"sites/south/deep/c.yaml": {Data: []byte("[{size: 1}, {size: 2}]")},
	"sites/.hidden/x":         {},
	"sites/old/c.yaml":        {},
	"bad.yaml":                {Data: []byte("just text")},
	"two.yaml":                {Data: []byte("a: 1\n---\na: 2")},
}

func newJob(t *testing.T, recipe string) Job {
	t.Helper()
	job := Job{
		Set:        "shops",
		Clusters:   []api.Cluster{{Name: "in-cluster"}, {Name: "East_1", Labels: map[string]string{"site": "harbour"}}},
		StepLabels: []string{"step"},
	}
	check.OK(t, json.Unmarshal(check.Must(yaml.YAMLToJSON([]byte(recipe)))(t), &job.Spec))
	return job
}

// generated lists each child's problem, or else its field "is". If the generation fails, it returns the error.
func generated(t *testing.T, recipe string) string {
	t.Helper()
	children, err := Children(newJob(t, recipe), inputs{MapFS: repository})
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, child := range children {
		all = append(all, cmp.Or(child.Problem, fmt.Sprint(decodeObject(api.JSON(child.Object))["is"])))
	}
	return strings.Join(all, " | ")
}

// generatorTest is a generator, a template for the field "is", and what generated returns for them.
type generatorTest struct{ generator, template, want string }

func runGeneratorTests(t *testing.T, goTemplate bool, tests map[string]generatorTest) {
	const format = "{goTemplate: %t, generators: [%s], template: {is: %q}}"
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			recipe := fmt.Sprintf(format, goTemplate, tt.generator, tt.template)
			check.Equal(t, "the children", generated(t, recipe), tt.want)
		})
	}
}

const listOfTwo = `{list: {elements: [{k: a, v: "1"}, {k: b, v: "2"}]}}`

func TestGeneratorsWithPlaceholders(t *testing.T) {
	runGeneratorTests(t, false, map[string]generatorTest{
		"a list": {
			generator: `{list: {elements: [{k: a, values: {v: x}}], elementsYaml: "[{k: b}]"}}`,
			template:  `{{ k }}{{values.v}}`,
			want:      "ax | b{{values.v}}",
		},
		"clusters": {
			generator: `{clusters: {selector: {matchLabels: {site: harbour}},
				values: {v: "{{metadata.labels.site}}"}}}`,
			template: `{{nameNormalized}} {{values.v}}`,
			want:     "east-1 harbour",
		},
		"folders": {
			generator: `{git: {directories: [{path: sites/old, exclude: true}, {path: "sites/*"}]}}`,
			template:  `{{path}} {{path[0]}} {{path.basenameNormalized}}`,
			want:      "sites/North_1 sites north-1 | sites/south sites south",
		},
		"files": {
			generator: `{git: {files: [{path: "sites/*/c.yaml"}, {path: sites/old, exclude: true}]}}`,
			template:  `{{path.basename}}/{{path.filename}} {{size}} {{hall.doors.1}}`,
			want:      "North_1/c.yaml 1e+06 b | deep/c.yaml 1 {{hall.doors.1}} | deep/c.yaml 2 {{hall.doors.1}}",
		},
		"a merge": {
			generator: `{merge: {mergeKeys: [k], generators: [` + listOfTwo + `,
				{list: {elements: [{k: b, v: "3"}, {k: c}]}}]}}`,
			template: `{{k}}{{v}}`,
			want:     "a1 | b3",
		},
		"a matrix within a matrix": {
			generator: `{matrix: {generators: [{list: {elements: [{top: sites}]}}, {matrix: {generators: [
				{git: {directories: [{path: "{{top}}/s*"}]}}, {list: {elements: [{k: "{{top}} {{path}}"}]}}]}}]}}`,
			template: `{{k}}`,
			want:     "sites sites/south",
		},
		"a generator's template wins": {
			generator: `{list: {elements: [{k: a}], template: {is: "own {{k}}"}}}`,
			template:  `shared`,
			want:      "own a",
		},
		"an empty field of a generator's template does not": {
			generator: `{list: {elements: [{k: a}], template: {is: ""}}}`,
			template:  `shared`,
			want:      "shared",
		},
	})
}

func TestGeneratorsWithGoTemplates(t *testing.T) {
	runGeneratorTests(t, true, map[string]generatorTest{
		"a flat list of clusters": {
			generator: `{clusters: {flatList: true}}`,
			template:  `{{range .clusters}}{{.name}},{{end}}`,
			want:      "in-cluster,East_1,",
		},
		"folders with a prefix": {
			generator: `{git: {pathParamPrefix: p, directories: [{path: "*/*/deep"}]}}`,
			template:  `{{index .p.path.segments 1}}`,
			want:      "south",
		},
		"an empty file": {
			generator: `{git: {files: [{path: "sites/old/**/c.yaml"}]}}`,
			template:  `{{.path.path}} {{.none}}`,
			want:      "sites/old <no value>",
		},
		"a plugin": {
			generator: `{plugin: {input: {parameters: {k: 1}}}}`,
			template:  `{{.asked.applicationSetName}} {{.asked.input.parameters.k}} {{.generator.input.parameters.k}}`,
			want:      "shops 1 1",
		},
		"a matrix whose list comes from a file": {
			generator: `{matrix: {generators: [{git: {files: [{path: sites/North_1/c.yaml}]}},
				{list: {elementsYaml: "[{{range .hall.doors}}{door: {{.}}, size: 0},{{end}}]"}}]}}`,
			template: `{{.door}} {{int .size}}`,
			want:     "a 1000000 | b 1000000",
		},
		"values that use both sides of a matrix": {
			generator: `{matrix: {generators: [` + listOfTwo + `,
				{clusters: {selector: {matchLabels: {site: harbour}}, values: {x: "{{.k}}{{.name}}"}}}]}}`,
			template: `{{.values.x}}`,
			want:     "aEast_1 | bEast_1",
		},
		"a selector": {
			generator: `{list: {elements: [{k: {in: 1}}, {k: {in: 2}}, {}]},
				selector: {matchExpressions: [{key: k.in, operator: In, values: ["2"]}]}}`,
			template: `{{toYaml .k}}`,
			want:     "in: 2",
		},
		"normalize and slugify": {
			generator: `{list: {elements: [{k: "Feature/Big.Sale now"}]}}`,
			template:  `{{normalize .k}} {{slugify 14 .k}} {{slugify 14 false .k}}`,
			want:      "feature-big.sale-now feature-big feature-big-sa",
		},
		"a template with no content": {
			generator: `{list: {elements: [{k: a}], template: {also: "{{.k}}"}}}`,
			template:  `{{/* none */}}`,
			want:      "",
		},
		"the environment is out of reach, and the error hides secrets": {
			generator: `{list: {elements: [{token: hunter22}]}}`,
			template:  `{{env "HOME"}}`,
			want: `generators[0].list with {token=(secret)}: template.is: function "env" not defined; ` +
				`correct the template, or give it the key`,
		},
	})
}

func TestGeneratorErrors(t *testing.T) {
	runGeneratorTests(t, false, map[string]generatorTest{
		"a missing key in the second generator": {
			generator: `{matrix: {generators: [{list: {elements: [{evn: a}]}},
				{git: {directories: [{path: "{{env}}/*"}]}}]}}`,
			want: `generators[0].matrix: generators[1] with {evn=a}: git.directories.0.path is "{{env}}/*", ` +
				`since a key is missing; give the parameters that key`,
		},
		"a number in a list": {
			generator: `{list: {elements: [{k: 1}]}}`,
			want:      "generators[0].list: elements[0].k is not text; quote it, or set goTemplate: true",
		},
		"a file with plain text": {
			generator: `{git: {files: [{path: bad.yaml}]}}`,
			want: "generators[0].git: bad.yaml holds neither keys with values nor a list of those; " +
				"correct it, or exclude it",
		},
		"a file with two documents": {
			generator: `{git: {files: [{path: two.yaml}]}}`,
			want:      "generators[0].git: two.yaml:3: a second document starts here; make the file one list",
		},
		"two values for one key": {
			generator: `{matrix: {generators: [` + listOfTwo + `, ` + listOfTwo + `]}}`,
			want: "generators[0].matrix: both generators set k, with {k=a, v=1}; " +
				"rename one, or use pathParamPrefix",
		},
		"merge keys that are not unique": {
			generator: `{merge: {mergeKeys: [z], generators: [` + listOfTwo + `, ` + listOfTwo + `]}}`,
			want: "generators[0].merge: generators[0] gives {z=<nil>} twice; " +
				"choose mergeKeys that tell its rows apart",
		},
		"a plugin's answer of another shape": {
			generator: `{plugin: {configMapRef: {name: odd}}}`,
			want: `generators[0].plugin: the plugin's answer is not {"output": {"parameters": [...]}}; ` +
				`check its baseUrl`,
		},
	})
}

const oneChild = "generators: [{list: {elements: [{k: a}]}}]\n"

func TestAMissingKey(t *testing.T) {
	inName := oneChild + `template: {metadata: {name: "{{site}}-shop"}}`
	check.Contains(t, generated(t, inName), `metadata.name is "{{site}}-shop", since a key is missing`)

	strict := oneChild + "goTemplate: true\ngoTemplateOptions: [missingkey=error]\ntemplate: {is: '{{.site}}'}"
	check.Contains(t, generated(t, strict), "with {k=a}", `no entry for key "site"`)

	inStepLabel := newJob(t, oneChild+`template: {metadata: {labels: {step: "{{site}}"}}}`)
	children := check.Must(Children(inStepLabel, inputs{}))(t)
	check.Equal(t, "the child is unplaced", children[0].Unplaced, true)
}

func TestTemplatePatch(t *testing.T) {
	replacing := oneChild + "template: {is: {a: 1}}\ntemplatePatch: 'is: {$patch: replace, b: 2}'"
	check.Equal(t, "replaced", generated(t, replacing), "map[b:2]")

	merging := oneChild + "goTemplate: true\ntemplate: {is: {'{{.k}}': [1], kept: 1}}\n" +
		"templatePatch: 'is: {a: [{{ len .k | add 1 }}]}'"
	check.Equal(t, "merged", generated(t, merging), "map[a:[2] kept:1]")

	job := newJob(t, oneChild+"template: {metadata: {finalizers: [b]}, spec: {project: own}}\n"+
		"templatePatch: '{metadata: {finalizers: [a]}, spec: {project: other}}'")
	children := check.Must(Children(job, inputs{}))(t)
	check.Contains(t, string(children[0].Object), `"finalizers":["a","b"]`, `"project":"own"`)
}

func TestALargeMatrixIsRefused(t *testing.T) {
	many := func(key string) string {
		return fmt.Sprintf(`{list: {elements: [%s]}}`, strings.Repeat("{"+key+": x},", 1000))
	}
	recipe := "generators: [{matrix: {generators: [" + many("a") + ", " + many("b") + "]}}]"
	check.Contains(t, generated(t, recipe), "about 1000000 parameter sets, over the limit of 2000")
}

func TestAJSONFileOfParametersIsReadAsYAML(t *testing.T) {
	tests := map[string]string{
		"plain JSON":       `{"site": "north\/1"}`,
		"a trailing comma": "{\n\t\"site\": \"north/1\",\n}\n",
		"comments":         "# The sites.\n[\n  {\"site\": \"north/1\"}, # the first\n]\n",
		"block YAML":       "site: north/1\n",
	}
	job := newJob(t, `{generators: [{git: {repoURL: /repo, files: [{path: config.json}]}}],
  template: {is: "{{site}}"}}`)
	for name, text := range tests {
		children := check.Must(Children(job, inputs{MapFS: fstest.MapFS{"config.json": {Data: []byte(text)}}}))(t)
		check.Equal[any](t, name, decodeObject(api.JSON(children[0].Object))["is"], "north/1")
	}

	_, err := Children(job, inputs{MapFS: fstest.MapFS{"config.json": {Data: []byte("{\"a\": 1}\n{\"a\": 2}")}}})
	check.Fails(t, err, "config.json:")
}
