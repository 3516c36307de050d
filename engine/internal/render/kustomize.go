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
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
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

func renderKustomize(job task, files *files, out *collector) error {
	name := kustomizationIn(job.Path, files)
	if name == "" {
		return errors.New("spec.source.kustomize is set, but the folder has no kustomization.yaml; add one, or remove the setting")
	}
	disk := &kustomizeFS{job: job, files: files, out: out, edited: map[string][]byte{}, made: map[string][]byte{}, inherited: map[string]string{}}
	if api.IsSet(job.Kustomize) {
		if err := disk.override(name, job); err != nil {
			return err
		}
	}
	defer func() {
		// The schema is global, and one application's must not reach the next.
		if disk.customSchema {
			openapi.ResetOpenAPI()
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	if job.LoadAnywhere {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	built, err := krusty.MakeKustomizer(options).Run(disk, path.Join(mountPoint, job.Path))
	if err != nil {
		return explainKustomize(err, files)
	}
	for _, resource := range built.Resources() {
		value, err := valueOf(&resource.RNode)
		if err != nil {
			return explainKustomize(err, files)
		}
		if err := out.add(name, value); err != nil {
			return err
		}
	}
	return nil
}

// valueOf reads a built object. Kustomize's own way writes it as YAML and parses that, which is a fifth of a render.
func valueOf(node *kyaml.RNode) (value any, err error) {
	fields, err := node.Map()
	var data []byte
	if err == nil {
		data, err = json.Marshal(fields)
	}
	if err != nil || retyped(node.YNode()) {
		data, err = node.MarshalJSON()
	}
	if err == nil {
		err = kjson.Unmarshal(data, &value)
	}
	return value, err
}

// retyped reports whether a patch has put a number or a boolean in quotes, which only writing it out makes a string.
func retyped(node *kyaml.Node) bool {
	if node.Kind == kyaml.ScalarNode {
		return node.Style != 0 && node.Tag != "" && node.Tag != kyaml.NodeTagString
	}
	return slices.ContainsFunc(node.Content, retyped)
}

// explainKustomize prefers a syntax error with its file and line to Kustomize's
// own message, which counts lines from the start of a document.
func explainKustomize(err error, files *files) error {
	if strings.Contains(err.Error(), "yaml: ") {
		if syntax := files.syntaxError(); syntax != nil {
			return syntax
		}
	}
	text := strings.NewReplacer(mountPoint+"/", "", mountPoint, ".").Replace(err.Error())
	return fmt.Errorf("kustomize: %s; try 'kustomize build' on the folder", strings.Join(strings.Fields(text), " "))
}

func (k *kustomizeFS) override(name string, job task) error {
	name, _, err := k.files.stat(name)
	if err != nil {
		return err
	}
	data, err := k.files.read(name)
	if err != nil {
		return err
	}
	var kustomization types.Kustomization
	if err := kustomization.Unmarshal(manifest.Sole(data)); err != nil {
		return explainKustomize(err, k.files)
	}
	kustomization.FixKustomization()
	overrides := job.Kustomize
	for i, image := range overrides.Images {
		overrides.Images[i] = k.files.expand(image)
	}
	for key, value := range overrides.CommonLabels {
		overrides.CommonLabels[key] = k.files.expand(value)
	}
	for key, value := range overrides.CommonAnnotations {
		if overrides.CommonAnnotationsEnvsubst {
			overrides.CommonAnnotations[key] = k.files.expand(value)
		}
	}
	if overrides.IgnoreMissingComponents {
		overrides.Components = slices.DeleteFunc(slices.Clone(overrides.Components),
			func(component string) bool { return !k.files.exists(path.Join(job.Path, component)) })
	}
	if err := edit(&kustomization, overrides); err != nil {
		return err
	}
	k.edited[path.Join(mountPoint, name)], err = yaml.Marshal(kustomization)
	return err
}
