package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// decodeAsKubectl reads a program's output as 'kubectl apply' would, by each object's kind and name.
func decodeAsKubectl(text string) (map[string]map[string]any, error) {
	objects := map[string]map[string]any{}
	decoder := kyaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var o lab.Object
		err := decoder.Decode(&o.Object)
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case o.Object == nil:
			continue
		case o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "":
			return nil, errors.New("a document is not an object")
		case o.GetKind() == "Secret":
			// reckon masks these.
			delete(o.Object, "data")
			delete(o.Object, "stringData")
		}
		objects[fmt.Sprint(o.GetKind(), "/", o.GetNamespace(), "/", o.GetName())] = o.Object
	}
}

// compareWithHelm checks that reckon makes the same objects of a committed chart as 'helm template' does, or fails
// where that gives nothing that could be applied. It reports whether there were objects to compare.
func (s *site) compareWithHelm(folder string) bool {
	s.Helper()
	programs := check.Must(lab.Renderers.Find(s.Context()))(s)
	command := exec.CommandContext(s.Context(), programs["helm"], "template", "shop", folder,
		"-n", s.ns, "--include-crds", "--kube-version", "1.33.0", "-a", "plant.example/v1")
	command.Dir = s.repo.Dir
	command.Env = []string{"HOME=" + s.path("tools")}
	theirs := s.runToEnd(command)
	want, err := decodeAsKubectl(theirs.stdout)

	const format = "source: {repoURL: %q, path: %s, helm: {kubeVersion: 1.33.0, apiVersions: [plant.example/v1]}}"
	s.define("shop", fmt.Sprintf(format, s.repoURL(), folder))
	ours := s.runToEnd(s.command("render", "shop"))
	usable := theirs.status == 0 && err == nil
	if usable != (ours.status == 0) {
		s.Errorf("%s: helm says %q (%v), and reckon %q", folder, theirs.stderr, err, ours.stderr)
		return false
	}
	if usable {
		check.Equal(s, folder, check.Must(decodeAsKubectl(ours.stdout))(s), want)
	}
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
	return w.pick("|", "|", "|-", "|+", ">", ">-", ">+", "|2") + w.pick(
		"\n    one", "\n    one\n\n      two  ", "\n    one\t", "\n    a\n    ---\n    b", "\n    # no comment",
		"{{ .Values.text | nindent 4 }}", "\n{{ toYaml .Values | indent 4 }}", "\n    tea\u00a0",
	)
}

// object draws an object. Helm 4.2, which lab installs, trims the white space before a separator, and the newer Helm in
// reckon does not. An object that a separator follows therefore ends in a value that reads the same in both.
func (w *templateWriter) object(beforeSeparator bool) string {
	w.objects++
	kind := w.pick("ConfigMap", "ConfigMap", "Service", "Valve")
	hook := w.pick("", "", "", "", "", "pre-install", "test", "Post-Install, post-upgrade", "crd-install")
	if hook != "" {
		hook = fmt.Sprintf(", annotations: {helm.sh/hook: %q}", hook)
	}

	text := fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: o%d%s}\ndata:", kind, w.objects, hook)
	for i := range 1 + w.IntN(2) {
		text += fmt.Sprintf("\n  k%d: %s", i, w.value())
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

func TestGeneratedChartsRenderAsInHelm(t *testing.T) {
	s := newSite(t)
	const seeds = 60
	var files []string
	for seed := range uint64(seeds) {
		w := templateWriter{Rand: rand.New(rand.NewPCG(seed, 0))}
		folder := fmt.Sprint("seed-", seed)
		files = append(files,
			folder+"/Chart.yaml", "{apiVersion: v2, name: drawn, version: 1.0.0}",
			folder+"/values.yaml", `{text: "first\n  second \n\n", large: 12345678}`,
		)
		for i := range 1 + w.IntN(4) {
			files = append(files, fmt.Sprintf("%s/templates/%d.yaml", folder, i), w.template())
		}
		if w.IntN(4) == 0 {
			crd := definition("plant.example") + "notes: " + w.pick("|", "|+") + "\n  text" + w.pick("", "\n", "\n\n")
			files = append(files, folder+"/crds/valves.yaml", crd)
		}
	}
	s.commit(files...)

	compared := 0
	for seed := range seeds {
		if s.compareWithHelm(fmt.Sprint("seed-", seed)) {
			compared++
		}
	}
	t.Logf("%d charts gave objects", compared)
	if compared < seeds/2 {
		t.Errorf("only %d of %d charts gave objects", compared, seeds)
	}
}

// filesBelow returns the files of a folder in the form that commit takes, under a new folder.
func (s *site) filesBelow(from, to string) (files []string) {
	s.Helper()
	s.ok(fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, to+"/"+name, string(s.read(filepath.Join(from, name))))
		}
		return err
	}))
	return files
}

func TestHelmsOwnTestChartsRenderAsInHelm(t *testing.T) {
	s := newSite(t)
	locate := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "helm.sh/helm/v4")
	module := check.Must(locate.Output())(t)
	charts := filepath.Join(strings.TrimSpace(string(module)), "pkg/cmd/testdata/testcharts")
	for _, name := range []string{
		"alpine", "chart-with-lib-dep", "chart-with-template-lib-dep", "chart-with-template-lib-archive-dep",
		"chart-with-secret", "object-order", "signtest", "chart-with-only-crds",
	} {
		s.commit(s.filesBelow(filepath.Join(charts, name), name)...)
		check.Equal(t, "whether "+name+" has objects", s.compareWithHelm(name), true)
	}
}

func TestPublicManifestsRenderAsInHelm(t *testing.T) {
	corpus := check.Corpus(t, "podinfo")
	s := newSite(t)
	s.commit(s.filesBelow(filepath.Join(corpus, "webapp"), "webapp/templates")...)
	s.commit("webapp/Chart.yaml", "{apiVersion: v2, name: webapp, version: 1.0.0}")
	check.Equal(t, "whether there were objects", s.compareWithHelm("webapp"), true)
}
