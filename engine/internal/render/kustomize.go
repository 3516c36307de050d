package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// kustomizationIn returns the path of a folder's kustomization, or "".
func kustomizationIn(folder string, files *files) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if files.exists(path.Join(folder, name)) {
			return path.Join(folder, name)
		}
	}
	return ""
}

func renderKustomize(t task, files *files, out *collector) error {
	name := kustomizationIn(t.Path, files)
	if name == "" {
		return errors.New("spec.source.kustomize is set, but the folder has no kustomization.yaml; " +
			"add one, or remove the setting")
	}

	fsys := newKustomizeFS(t, files, out)
	if api.IsSet(t.Kustomize) {
		if err := fsys.overrideKustomization(name); err != nil {
			return err
		}
	}
	return fsys.build(func(value any) error { return out.add(name, value) })
}

// build runs Kustomize on the task's folder, and hands each object to add.
func (k *kustomizeFS) build(add func(value any) error) error {
	t, files := k.task, k.files
	defer func() {
		// The schema is global, and one application's must not reach the next.
		if k.customSchema {
			openapi.ResetOpenAPI()
		}
	}()

	files.kustomizing = files
	defer func() { files.kustomizing = nil }()

	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	if t.LoadAnywhere {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	built, err := krusty.MakeKustomizer(options).Run(k, path.Join(mountPoint, t.Path))
	if err != nil {
		return explainKustomize(err, files)
	}

	for _, resource := range built.Resources() {
		value, err := nodeValue(&resource.RNode)
		if err != nil {
			return explainKustomize(err, files)
		}
		if err := add(value); err != nil {
			return err
		}
	}
	return nil
}

// nodeValue converts an object that Kustomize has built.
func nodeValue(node *kyaml.RNode) (any, error) {
	data, err := nodeJSON(node)
	if err != nil {
		return nil, err
	}
	var value any
	err = kjson.Unmarshal(data, &value)
	return value, err
}

// nodeJSON avoids Kustomize's own MarshalJSON where it can. That writes the node as YAML
// and parses it again, which takes a fifth of a render's time.
func nodeJSON(node *kyaml.RNode) ([]byte, error) {
	if changesWhenWritten(node.YNode()) {
		return node.MarshalJSON()
	}
	fields, err := node.Map()
	if err != nil {
		return node.MarshalJSON()
	}
	data, err := json.Marshal(fields)
	if err != nil {
		return node.MarshalJSON()
	}
	return data, nil
}

// changesWhenWritten reports whether a node has a value that may read otherwise once it has been written as YAML,
// as 'kustomize build' does. A number that a patch has put in quotes becomes a string, a folded block may gain line
// breaks, and a time keeps its spelling.
func changesWhenWritten(node *kyaml.Node) bool {
	if node.Kind != kyaml.ScalarNode {
		return slices.ContainsFunc(node.Content, changesWhenWritten)
	}
	isQuotedNonString := node.Style != 0 && node.Tag != "" && node.Tag != kyaml.NodeTagString
	return isQuotedNonString || node.Style&kyaml.FoldedStyle != 0 || node.ShortTag() == "!!timestamp"
}

// explainKustomize prefers a syntax error with its file and line to Kustomize's
// own message, which counts lines from the start of a document.
func explainKustomize(err error, files *files) error {
	if strings.Contains(err.Error(), "yaml: ") {
		if syntaxErr := files.syntaxError(); syntaxErr != nil {
			return syntaxErr
		}
	}
	text := strings.NewReplacer(mountPoint+"/", "", mountPoint, ".").Replace(maskKustomizeError(err))
	return fmt.Errorf("kustomize: %s; try 'kustomize build' on the folder", oneLine(text))
}
