package render

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// fluxBuild returns what Flux's own library makes of a Kustomization, with the labels that its controller adds.
func fluxBuild(t *testing.T, files tree, definition string) (objects []*manifest.Object, err error) {
	t.Helper()
	dir := t.TempDir()
	check.OK(t, lab.Files{"definition.yaml": strings.TrimSuffix(definition, "---\n")}.Write(dir))
	check.OK(t, lab.Files(files).Write(filepath.Join(dir, "source")))
	program := check.Must(lab.Flux.Find(t.Context()))(t)["fluxbuild"]
	command := exec.CommandContext(t.Context(), program, "../definition.yaml")
	command.Dir = filepath.Join(dir, "source")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}

	isBlank := func(line []byte) bool { return len(line) == 0 }
	objects = check.Must(manifest.ParseAll(slices.DeleteFunc(bytes.Split(output, []byte("\n")), isBlank)))(t)
	for _, o := range objects {
		manifest.SetMetadata(o, "labels", manifest.FluxPrefix+"name", "shop")
		manifest.SetMetadata(o, "labels", manifest.FluxPrefix+"namespace", "site")
	}
	return objects, nil
}

// checkSameAsFlux requires the same objects, or a failure of both. It reports which it was.
func checkSameAsFlux(t *testing.T, files tree, spec string) (built bool) {
	t.Helper()
	byName := func(objects []*manifest.Object) map[string]map[string]any {
		all := map[string]map[string]any{}
		for _, o := range objects {
			all[describe(o)] = o.Object
		}
		return all
	}
	want, theirs := fluxBuild(t, files, kustomization(spec))
	output, ours := renderFlux(t, fluxInputs{tree: files}, kustomization(spec))
	if (theirs == nil) != (ours == nil) {
		t.Fatalf("Flux: %v\nreckon: %v", theirs, ours)
	}
	check.Equal(t, "the objects", byName(check.Must(manifest.ParseAll(output.Objects))(t)), byName(want))
	return ours == nil
}

func TestKustomizationsBuildAsInFlux(t *testing.T) {
	generated := maps.Clone(kustomized)
	delete(generated, "app/kustomization.yaml")
	maps.Copy(generated, tree{
		"app/a/b/deep.yml": configMap("deep"), "app/skipped.json": `{"kind": 1}`, "app/empty.yaml": "# Nothing.\n",
		"app/own/kustomization.yml": "resources: [../../base]", "app/own/unlisted.yaml": "no: object",
	})
	folders := map[string]tree{
		"a kustomization": kustomized,
		"a generated one": generated,
		"one with images and a namespace": kustomized.with("app/kustomization.yaml",
			"{resources: [../base/till.yaml], namespace: own, images: [{name: till, newName: own, newTag: '2'}]}"),
		"one with a key that is unknown": kustomized.with(
			"app/kustomization.yaml",
			"{resources: [../base], colour: red}",
		),
		"one with only a generator": kustomized.with("app/kustomization.yaml",
			"configMapGenerator: [{name: own, files: [../base/till.yaml]}]"),
	}
	specs := []string{
		"",
		"targetNamespace: shop, namePrefix: a-, nameSuffix: -z",
		"images: [{name: till, digest: 'sha256:abc'}]",
		"images: [{name: till, newName: other}]",
		"components: [../extra, ../gone], ignoreMissingComponents: true",
		"buildMetadata: [originAnnotations]",
		`patches: [{target: {kind: Deployment}, patch: '[{"op": "add", "path": "/spec/replicas", "value": 3}]'}]`,
		`patchesJson6902: [{target: {version: v1, kind: Deployment, name: .*till},
			patch: [{op: add, path: /spec/paused, value: true}]}]`,
	}
	for name, files := range folders {
		for _, spec := range specs {
			t.Run(name+" with "+spec, func(t *testing.T) {
				check.Equal(t, "built", checkSameAsFlux(t, files, spec), true)
			})
		}
	}
	check.Equal(t, "a missing component builds", checkSameAsFlux(t, kustomized, "components: [../gone]"), false)
	check.Equal(t, "an empty folder builds", checkSameAsFlux(t, tree{"app/README.md": "Empty."}, ""), true)
}

func TestSubstitutionWorksAsInFlux(t *testing.T) {
	const variables = `postBuild: {substitute: {v: "a/b/a.tar.gz", id: "004", quote: '"',
		empty: "", lines: "a\nb", flag: "true"}}`
	builds := []string{
		"${v}",
		"$v",
		"$$",
		"$${v}",
		"${unset:=d}",
		"${empty:-d}",
		"${unset=${v}}",
		"${v:?d}",
		"${v:+d}",
		"${#v}",
		"${v:2}",
		"${v:2:3}",
		"${v^}",
		"${v^^}",
		"${v,,}",
		"${v#*/}",
		"${v##*/}",
		"${v%.*}",
		"${v%%.*}",
		"${v/a/x}",
		"${v//a/x}",
		"${v/#a/x}",
		"${v/%gz/x}",
		`${v//\//-}`,
		"${lines}",
		"${flag}",
		"${id}",
		"${quote}${id}${quote}",
		`a\\b \d ${v}`,
		strings.Repeat("a long line that is folded ${v} ", 9),
		"two\nlines ${v}\n",
	}
	fails := []string{"${unset}", "${unset^^}", "${v:=${unset}}", "${v-d}", "${v+d}", "${a.b}", "${v"}
	for _, text := range slices.Concat(builds, fails) {
		t.Run(text, func(t *testing.T) {
			built := checkSameAsFlux(t, withData(fmt.Sprintf("{a: %q}", text)), variables)
			check.Equal(t, "built", built, slices.Contains(builds, text))
		})
	}

	defaulted := withData(`{a: "${unset:=d} $$"}`)
	optedOut := tree{"app/a.yaml": strings.Replace(defaulted["app/a.yaml"], "{name: a}",
		"{name: a, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}", 1)}
	checkSameAsFlux(t, defaulted, "")
	checkSameAsFlux(t, defaulted, "postBuild: {substituteStrategy: Always}")
	checkSameAsFlux(t, optedOut, variables)
	check.Equal(t, "a bad name builds", checkSameAsFlux(t, defaulted, "postBuild: {substitute: {a-b: c}}"), false)
}
