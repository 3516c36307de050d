package render

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/store/model"
)

// notesFile is the template for Helm's message after an install. It makes no objects.
const notesFile = "NOTES.txt"

// topKindKey matches the kind of an object, but not that of an item in it.
var topKindKey = regexp.MustCompile(`(?m)^kind:`)

// helmDocument is one document of a template's output as Helm splits it, or a whole file of crds/.
type helmDocument struct {
	file, text string
}

// readOutput hands add each object that 'helm template' would print for the output of the release's templates. They
// come in the order of their files, since a sync has an order of its own.
func (r release) readOutput(rendered map[string]string, out *collector, add func(string, any) error) error {
	maps.DeleteFunc(rendered, func(name, _ string) bool { return strings.HasSuffix(name, notesFile) })
	docs := splitOutput(rendered)
	hooks, manifests, err := releaseutil.SortManifests(rendered, nil, releaseutil.InstallOrder)
	if err != nil {
		return explainOutput(docs, rendered, err)
	}

	// Helm leaves out the documents that are not in this map.
	wanted := map[helmDocument]bool{}
	var last helmDocument
	for _, crd := range r.crds() {
		docs = append(docs, crd)
		wanted[crd] = true
		last = crd
	}
	for _, m := range manifests {
		last = helmDocument{file: m.Name, text: m.Content}
		wanted[last] = true
	}
	for _, hook := range hooks {
		isTest := slices.Contains(hook.Events, helmrelease.HookTest)
		skipped := r.skipHooks || r.SkipTests && isTest
		wanted[helmDocument{file: hook.Path, text: hook.Manifest}] = !skipped
	}

	slices.SortStableFunc(docs, func(a, b helmDocument) int { return strings.Compare(a.file, b.file) })
	for _, doc := range docs {
		isWanted, known := wanted[doc]
		if !known {
			const format = "skipped an object of %s, as Helm does, since its helm.sh/hook names no hook that Helm has"
			out.warn(model.RenderWarning, format, doc.file)
		}
		if !isWanted {
			continue
		}
		if _, isTemplate := rendered[doc.file]; isTemplate && len(topKindKey.FindAllString(doc.text, 2)) > 1 {
			const format = "the output of %s sets kind twice in one document, and the last one counts; " +
				"put --- between two objects"
			out.warn(model.RenderWarning, format, doc.file)
		}

		values, err := readPrinted(doc.printed(doc == last))
		if err != nil {
			return doc.explain(rendered[doc.file])
		}
		for _, value := range values {
			if err := add(doc.file, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func splitOutput(rendered map[string]string) (docs []helmDocument) {
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		parts := releaseutil.SplitManifests(rendered[name])
		order := releaseutil.BySplitManifestsOrder(slices.Collect(maps.Keys(parts)))
		sort.Sort(order)
		for _, key := range order {
			docs = append(docs, helmDocument{file: name, text: parts[key]})
		}
	}
	return docs
}

func (r release) crds() (docs []helmDocument) {
	if r.SkipCRDs {
		return nil
	}
	for _, crd := range r.chart.CRDObjects() {
		docs = append(docs, helmDocument{file: crd.Filename, text: string(crd.File.Data)})
	}
	return docs
}

// printed returns the document as 'helm template' prints it, which decides how a block scalar at its end reads. Helm
// adds a line break to each document, and trims the last one that comes before the hooks.
func (d helmDocument) printed(isLast bool) string {
	if isLast {
		return strings.TrimRightFunc(d.text, unicode.IsSpace) + "\n"
	}
	return d.text + "\n"
}

// readPrinted reads YAML with the code that Helm and kubectl read it with. It leaves out empty documents.
func readPrinted(text string) (values []any, err error) {
	reader := kyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		data, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, err
		}

		data, err = yaml.YAMLToJSON(data)
		if err != nil {
			return nil, err
		}
		var value any
		if err := kjson.Unmarshal(data, &value); err != nil {
			return nil, err
		}
		if value != nil {
			values = append(values, value)
		}
	}
}

// explainOutput finds the document that Helm has refused. The parser's own message may quote a secret.
func explainOutput(docs []helmDocument, rendered map[string]string, refusal error) error {
	for _, doc := range docs {
		if _, err := yaml.YAMLToJSON([]byte(doc.text)); err != nil {
			return doc.explain(rendered[doc.file])
		}
		if err := yaml.Unmarshal([]byte(doc.text), &releaseutil.SimpleHead{}); err != nil {
			const format = "the output of %s: not a Kubernetes object, " +
				"or its kind, name or an annotation is not text; try 'helm template'"
			return fmt.Errorf(format, doc.file)
		}
	}
	return refusal
}

// explain says where and why a document does not parse. output is all that its template made.
func (d helmDocument) explain(output string) error {
	before, _, _ := strings.Cut(output, d.text)
	onOwnLines := strings.Repeat("\n", strings.Count(before, "\n")) + d.text
	if err := checkSyntax("output.yaml", []byte(onOwnLines)); err != nil {
		return fmt.Errorf("the output of %s:%w", d.file, err)
	}
	return fmt.Errorf("the output of %s: not valid YAML; put each --- on a line of its own", d.file)
}
