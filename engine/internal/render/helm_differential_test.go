package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// helmTemplate returns what the real helm makes of the folder "app", read as 'kubectl apply' would read it and in the
// form that reckon applies.
func helmTemplate(t *testing.T, files tree) ([]*manifest.Object, error) {
	t.Helper()
	programs := check.Must(lab.Renderers.Find(t.Context()))(t)
	command := exec.CommandContext(t.Context(), programs["helm"], "template", "shop", "app",
		"-n", "default", "--include-crds", "--kube-version", "1.33.0", "-a", "plant.example/v1")
	command.Dir = t.TempDir()
	command.Env = []string{"HOME=" + command.Dir}
	check.OK(t, lab.Files(files).Write(command.Dir))
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}

	var objects []*manifest.Object
	decoder := kyaml.NewYAMLToJSONDecoder(bytes.NewReader(output))
	for {
		o := &manifest.Object{}
		var document json.RawMessage
		err := decoder.Decode(&document)
		if err == nil && len(document) > 0 {
			// The decoder itself would round a large number.
			err = kjson.Unmarshal(document, &o.Object)
		}
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case o.Object == nil:
			continue
		case o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "":
			return nil, errors.New("a document is not an object")
		case manifest.IsSecret(o):
			if err := storeAsServer(o, document); err != nil {
				return nil, err
			}
		}
		objects = append(objects, o)
	}
}

// storeAsServer gives a Secret the data that the API server would store for its JSON, or fails as the server would.
// It does not use foldSecret, since that is under test.
func storeAsServer(o *manifest.Object, document []byte) error {
	secret := struct {
		Data       map[string][]byte `json:"data"`
		StringData map[string]string `json:"stringData"`
	}{}
	if err := json.Unmarshal(document, &secret); err != nil {
		return err
	}

	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	delete(o.Object, "stringData")
	if len(data) > 0 {
		o.Object["data"] = data
	}
	return nil
}

// inJSON returns each object's JSON by its kind and name, since reckon does not keep Helm's order.
func inJSON(t *testing.T, objects []*manifest.Object) map[string]string {
	t.Helper()
	byName := map[string]string{}
	for i, data := range check.Must(manifest.EncodeAll(objects))(t) {
		byName[path.Join(objects[i].GetKind(), objects[i].GetNamespace(), objects[i].GetName())] = string(data)
	}
	return byName
}

// checkSameAsHelm requires the objects that 'helm template' makes, or a failure where that gives nothing that could be
// applied. It reports whether there were objects to compare.
func checkSameAsHelm(t *testing.T, r *Renderer, files tree) bool {
	t.Helper()
	want, theirs := helmTemplate(t, files)
	job := jobFor(t, "helm: {kubeVersion: 1.33.0, apiVersions: [plant.example/v1]}")
	output, _, ours := r.Render(t.Context(), files, job)
	if (theirs == nil) != (ours == nil) {
		t.Fatalf("helm: %v\nreckon: %v", theirs, ours)
	}
	check.Equal(t, "the objects", inJSON(t, check.Must(manifest.ParseAll(output.Objects))(t)), inJSON(t, want))
	return len(want) > 0
}

// templateWriter draws templates whose output has white space wherever real charts leave it.
type templateWriter struct {
	*rand.Rand
	objects int
}

func (w *templateWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *templateWriter) value() string {
	if w.IntN(4) == 0 {
		return w.pick(
			"plain", `"quoted \n"`, "'two\n\n    lines'", "yes", "0o17", "012", "1e3", "~", "{a: [b]}",
			"12345678901234567",
			"{{ .Values.text | quote }}", "{{ .Values.large }}", "{{ .Values.absent }}", "{{ toJson .Values }}",
			"{{- toYaml .Values | nindent 4 }}", "{{ .Capabilities.KubeVersion }}", "2027-03-14",
			"{{ toJson .Capabilities.KubeVersion }}", `{{ .Capabilities.APIVersions.Has "plant.example/v1" }}`,
			"{{ toJson .Capabilities | fromJson | keys | sortAlpha | toJson }}",
			`{{ print .Capabilities | splitList "[" | first | quote }}`,
		)
	}
	return w.block()
}

func (w *templateWriter) block() string {
	return w.pick("|", "|", "|-", "|+", ">", ">-", ">+", "|2") + w.pick(
		"\n    one", "\n    one\n\n      two  ", "\n    one\t", "\n    a\n    ---\n    b", "\n    # no comment",
		"{{ .Values.text | nindent 4 }}", "\n{{ toYaml .Values | indent 4 }}", "\n    tea\u00a0",
	)
}

// object draws an object. Helm 4.2, which lab installs, trims the white space before a separator, and the newer Helm in
// reckon does not. An object that a separator follows therefore ends in a value that reads the same in both.
func (w *templateWriter) object(beforeSeparator bool) string {
	w.objects++
	kind := w.pick("ConfigMap", "ConfigMap", "Secret", "Service", "Valve")
	hook := w.pick("", "", "", "", "", "pre-install", "test", "Post-Install, post-upgrade", "crd-install")
	if hook != "" {
		hook = fmt.Sprintf(", annotations: {helm.sh/hook: %q}", hook)
	}

	field, value := "data", w.value
	if kind == "Secret" {
		// The server takes only text there.
		field, value = "stringData", w.block
	}
	text := fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: o%d%s}\n%s:", kind, w.objects, hook, field)
	for i := range 1 + w.IntN(2) {
		text += fmt.Sprintf("\n  k%d: %s", i, value())
	}
	if beforeSeparator {
		text += "\n  last: " + w.pick("|", "|-", ">", ">-") + "\n    one  \n\n    two"
	}
	if w.IntN(2) == 0 {
		return w.pick("", "", "# A comment\n", "\n\n", "  ") + text
	}
	return w.pick("{{- if true }}\n", "  {{ if true -}}\n", "{{ if true }}\n", "\t{{ if true -}}\n") +
		text + w.pick("\n{{- end -}}", "\n{{- end }}", "\n{{ end }}", "\n  {{ end }}")
}

func (w *templateWriter) template() string {
	text := w.pick("", "", "---\n", "  ---\n", "\n---\n# Nothing\n---\n")
	for range w.IntN(3) {
		text += w.object(true) + w.pick("\n", "\n\n")
		// Two separators with nothing between them are left out, since Helm 4.2 misses the second.
		text += w.pick("---\n", "---\n", "--- # Next\n", "---  \n", "---\n#\n---\n", "---", "...\n---\n")
	}
	end := w.pick("", "", "", "\n", "\n\n\n", "\n    ", "\n---", "\n---\n")
	text += w.object(strings.Contains(end, "---")) + end
	if w.IntN(8) == 0 {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

func (w *templateWriter) chart() tree {
	files := tree{"app/Chart.yaml": chartFile, "app/values.yaml": `{text: "first\n  second \n\n", large: 12345678}`}
	for i := range 1 + w.IntN(4) {
		files[fmt.Sprintf("app/templates/%d.yaml", i)] = w.template()
	}
	if w.IntN(4) == 0 {
		const head = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: valves}\n"
		files["app/crds/valves.yaml"] = head + "notes: " + w.pick("|", "|+") + "\n  text" + w.pick("", "\n", "\n\n")
	}
	return files
}

// RECKON_SEED draws other charts.
func TestGeneratedChartsRenderAsInHelm(t *testing.T) {
	const count = 60
	check.Must(lab.Renderers.Find(t.Context()))(t) // Without helm, the whole test is skipped.
	r := newRenderer(t, DefaultLimits)
	_, random := check.Torture(t)
	compared := 0
	for i := range count {
		files := (&templateWriter{Rand: random}).chart()
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the files: %q", files)
				}
			})
			if checkSameAsHelm(t, r, files) {
				compared++
			}
		})
	}
	if compared < count/2 {
		t.Errorf("only %d of %d charts gave objects", compared, count)
	}
}

// filesBelow returns the files of a folder, under a new folder.
func filesBelow(t *testing.T, from, to string) tree {
	t.Helper()
	files := tree{}
	check.OK(t, fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[to+"/"+name] = string(check.Must(os.ReadFile(filepath.Join(from, name)))(t))
		}
		return err
	}))
	return files
}

func TestHelmsOwnTestChartsRenderAsInHelm(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	locate := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "helm.sh/helm/v4")
	module := check.Must(locate.Output())(t)
	charts := filepath.Join(strings.TrimSpace(string(module)), "pkg/cmd/testdata/testcharts")
	for _, name := range []string{
		"alpine", "chart-with-lib-dep", "chart-with-template-lib-dep", "chart-with-template-lib-archive-dep",
		"chart-with-secret", "object-order", "signtest", "chart-with-only-crds",
	} {
		t.Run(name, func(t *testing.T) {
			files := filesBelow(t, filepath.Join(charts, name), "app")
			check.Equal(t, "whether there were objects", checkSameAsHelm(t, r, files), true)
		})
	}
}

func TestPublicManifestsRenderAsInHelm(t *testing.T) {
	files := filesBelow(t, check.Corpus(t, "podinfo/webapp"), "app/templates").with("app/Chart.yaml", chartFile)
	check.Equal(t, "whether there were objects", checkSameAsHelm(t, newRenderer(t, DefaultLimits), files), true)
}
