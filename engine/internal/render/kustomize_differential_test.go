package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// kustomizeBuild returns what the real kustomize makes of the folder "app", in the form that reckon applies.
func kustomizeBuild(t *testing.T, files tree) ([]any, error) {
	t.Helper()
	programs := check.Must(lab.Renderers.Find(t.Context()))(t)
	command := exec.CommandContext(t.Context(), programs["kustomize"], "build", "app")
	command.Dir = t.TempDir()
	check.OK(t, lab.Files(files).Write(command.Dir))
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}

	var objects []any
	// Each document keeps its last newline, which belongs to a block that ends there.
	for document := range strings.SplitAfterSeq(string(output), "\n---\n") {
		o := &manifest.Object{}
		data := check.Must(yaml.YAMLToJSON([]byte(strings.TrimSuffix(document, "---\n"))))(t)
		check.OK(t, kjson.Unmarshal(data, &o.Object))
		dropServerFields(o)
		if manifest.IsSecret(o) {
			check.OK(t, foldSecret(o.Object))
		}
		objects = append(objects, o.Object)
	}
	return objects, nil
}

// checkSameAsKustomize requires the same objects in the same order, or a failure of both. It reports which it was.
func checkSameAsKustomize(t *testing.T, r *Renderer, files tree) (built bool) {
	t.Helper()
	want, theirs := kustomizeBuild(t, files)
	job := jobFor(t, "")
	job.Passthrough = []string{"Application", "ApplicationSet", "Canary"}
	output, _, ours := r.Render(t.Context(), files, job)
	if (theirs == nil) != (ours == nil) {
		t.Fatalf("kustomize: %v\nreckon: %v", theirs, ours)
	}

	got := make([]any, len(output.Objects))
	for i, data := range output.Objects {
		check.OK(t, kjson.Unmarshal(data, &got[i]))
	}
	check.Equal(t, "the objects", got, want)
	return ours == nil
}

// corpusAsBases puts each YAML file below a folder in a base of its own, since many have objects of the same name.
func corpusAsBases(t *testing.T, dir string) tree {
	t.Helper()
	files := tree{}
	bases := ""
	check.OK(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".yaml" || path.Base(name) == "kustomization.yaml" {
			return err
		}
		base := fmt.Sprint("b", len(files))
		bases += "- ../" + base + "\n"
		files[base+"/a.yaml"] = string(check.Must(os.ReadFile(name))(t))
		files[base+"/kustomization.yaml"] = "resources: [a.yaml]\nnamePrefix: " + base + "-\n"
		return nil
	}))
	return files.with("app/kustomization.yaml", "labels: [{pairs: {site: north}}]\nresources:\n"+bases)
}

func TestKustomizeBuildAgreesOnTheCorpus(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	podinfo := check.Corpus(t, "podinfo/kustomize")
	files := tree{}
	for _, entry := range check.Must(os.ReadDir(podinfo))(t) {
		files["app/"+entry.Name()] = string(check.Must(os.ReadFile(filepath.Join(podinfo, entry.Name())))(t))
	}
	check.Equal(t, "podinfo builds", checkSameAsKustomize(t, r, files), true)

	folders := check.Must(filepath.Glob(check.Corpus(t, "custom-health") + "/*"))(t)
	folders = slices.DeleteFunc(folders, func(name string) bool { return path.Ext(name) == ".tsv" })
	folders = append(folders, check.Corpus(t, "health"), check.Corpus(t, "podinfo"))
	built := 0
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			if checkSameAsKustomize(t, r, corpusAsBases(t, folder)) {
				built++
			}
		})
	}
	if built < len(folders)*3/4 {
		t.Errorf("only %d of %d folders build, so little was compared", built, len(folders))
	}
}

var (
	// awkwardTexts are those whose white space or type is easily lost.
	awkwardTexts = []string{
		"plain", "", " ", " lead", "trail ", "a  b", "a\tb", "one\ntwo", "one\ntwo\n", "one\n\n\n", "\n\nlate\n",
		"  indented\nless\n", "spaces  \nat ends \n", "dos\r\nlines\r\n", "a\n---\nb\n", "café ☕", "no\u00a0break",
		"yes", "null", "007", "1e3", "12:30", "2026-01-02", "a: b", "a #b", "<a> & 'b' \"c\" \\", "$(VAR)",
		strings.Repeat("a long line  of words ", 12),
	}
	// awkwardScalars are written in YAML as they are, since versions of YAML read them differently.
	awkwardScalars = []string{
		"yes", "Off", "y", "true", "~", "0644", "0o17", "0x1F", "1_000", "1e3", "1.0", "1.50", "-0.0", "+12", "12:30",
		"9007199254740993", "12345678901234567890", "2026-01-02", "2026-01-02T03:04:05Z",
		"2026-01-02T03:04:05.10+01:00", "2026-01-02 03:04:05",
		"!!str 12", "!!binary aGk=", "!!float 3", "{}", "[]", "{1: a, true: b}", "{on: a}",
	}
	blockHeaders = []string{"|2", "|2-", "|2+", ">2", ">2-", ">2+"}
)

// kustomizationDraw makes random parts of a kustomization.
type kustomizationDraw struct{ *rand.Rand }

func (d kustomizationDraw) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func doubleQuoted(text string) string {
	data, _ := json.Marshal(text) // Any string can be encoded.
	return string(data)
}

// text returns a string for a key at an indent, either in quotes or as a block.
func (d kustomizationDraw) text(indent string) string {
	text := d.oneOf(awkwardTexts...)
	if d.IntN(2) == 0 {
		return doubleQuoted(text)
	}
	return d.oneOf(blockHeaders...) + strings.ReplaceAll("\n"+text, "\n", "\n  "+indent)
}

func (d kustomizationDraw) value(indent string) string {
	return d.oneOf(d.text(indent), d.oneOf(awkwardScalars...))
}

func (d kustomizationDraw) resources() string {
	documents := []string{
		configMap("settings") + "data:\n  a: " + d.text("  ") + "\n  b: " + d.text("  "),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: pin}\nstringData:\n  a: " + d.text("  "),
		"apiVersion: plant.example/v1\nkind: Valve\nmetadata: {name: valve}\nspec:\n" +
			"  shared: &shared\n    a: " + d.value("    ") + "\n  merged: {<<: *shared, b: 1}\n  a: " + d.value("  "),
		"apiVersion: plant.example/v1\nkind: Pump\nmetadata: {name: pump}\nspec:\n  a: " + d.value("  "),
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: till}, spec: {template: {spec: {containers: [
  {name: main, image: "till:1", envFrom: [{configMapRef: {name: made}}, {secretRef: {name: pin}}]}]}}}}`,
	}
	d.Shuffle(len(documents), func(i, j int) { documents[i], documents[j] = documents[j], documents[i] })
	separator := d.oneOf("\n---\n", "\n--- # next\n", "\n---\n# nothing\n---\n")
	return d.oneOf("", "---\n", "# top\n") + strings.Join(documents, separator) + d.oneOf("", "\n", "\n\n", "\n---\n")
}

// overlay returns a kustomization with some of Kustomize's features, in any order.
func (d kustomizationDraw) overlay() string {
	jsonPatch := "- op: add\n  path: /spec/b\n  value: " + d.value("  ")
	features := []string{
		"namespace: north",
		"namePrefix: n-",
		"nameSuffix: -s",
		"components: [../part]",
		"sortOptions: {order: " + d.oneOf("fifo", "legacy") + "}",
		"generatorOptions: {disableNameSuffixHash: true}",
		"labels: [{pairs: {site: '1'}, includeSelectors: true}]",
		"images: [{name: till, newTag: '" + d.oneOf("2", "1.10", "1e3") + "'}]",
		"replicas: [{name: till, count: 3}]",
		"commonAnnotations:\n  note: " + d.text("  "),
		"configMapGenerator:\n- name: made\n  behavior: merge\n  literals: [" +
			doubleQuoted("b="+d.oneOf(awkwardTexts...)) + "]",
		"secretGenerator: [{name: key, files: [file.txt], envs: [a.env]}]",
		"patches:\n- path: merge.yaml\n- target: {kind: Valve}\n  patch: " + doubleQuoted(jsonPatch),
		"replacements: [{source: {kind: Pump, fieldPath: spec.a}, targets: [{select: {kind: Valve}, " +
			"fieldPaths: [spec." + d.oneOf("a", "c") + "], options: {create: true}}]}]",
	}
	d.Shuffle(len(features), func(i, j int) { features[i], features[j] = features[j], features[i] })
	chosen := features[:1+d.IntN(len(features))]
	return "resources: [../base]\n" + strings.Join(chosen, "\n") + d.oneOf("", "\n", "\n\n")
}

func (d kustomizationDraw) files() tree {
	return tree{
		"base/kustomization.yaml": "resources: [all.yaml]\nconfigMapGenerator: [{name: made, files: [file.txt]}]\n",
		"base/all.yaml":           d.resources(),
		"base/file.txt":           d.oneOf(awkwardTexts...) + d.oneOf("", "", "\r", "\xff\xfe"),
		"part/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" +
			"commonAnnotations:\n  part: " + d.text("  "),
		"app/kustomization.yaml": d.overlay(),
		"app/file.txt":           d.oneOf("", "\ufeff") + d.oneOf(awkwardTexts...),
		"app/a.env":              "# pins\nA=" + d.oneOf("1", " a ", `"quoted"`, "a=b", "") + d.oneOf("", "\n", "\r\n"),
		"app/merge.yaml": "apiVersion: plant.example/v1\nkind: Pump\nmetadata: {name: pump}\nspec:\n  " +
			d.oneOf("a", "b") + ": " + d.value("  "),
	}
}

// RECKON_SEED draws other kustomizations.
func TestKustomizeBuildAgreesOnGeneratedKustomizations(t *testing.T) {
	const count = 150
	r := newRenderer(t, DefaultLimits)
	_, random := check.Torture(t)
	built := 0
	for i := range count {
		files := kustomizationDraw{Rand: random}.files()
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the files: %q", files)
				}
			})
			if checkSameAsKustomize(t, r, files) {
				built++
			}
		})
	}
	if built < count*2/3 {
		t.Errorf("only %d of %d kustomizations build, so little was compared", built, count)
	}
}
