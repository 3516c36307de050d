package render

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"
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

func renderKustomize(job Job, files *files, out *collector) error {
	name := kustomizationIn(job.Path, files)
	if name == "" {
		return errors.New("spec.source.kustomize is set, but the folder has no kustomization.yaml; add one, or remove the setting")
	}
	disk := &kustomizeFS{files: files, edited: map[string][]byte{}}
	if job.Kustomize.IsSet() {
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
	built, err := krusty.MakeKustomizer(options).Run(disk, path.Join(mountPoint, job.Path))
	if err != nil {
		return explainKustomize(err, files)
	}
	for _, resource := range built.Resources() {
		var value any
		data, err := resource.MarshalJSON()
		if err == nil {
			err = kjson.Unmarshal(data, &value)
		}
		if err != nil {
			return explainKustomize(err, files)
		}
		if err := out.add(name, value); err != nil {
			return err
		}
	}
	return nil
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

func (k *kustomizeFS) override(name string, job Job) error {
	name, _, err := k.files.stat(name)
	if err != nil {
		return err
	}
	data, err := k.files.read(name)
	if err != nil {
		return err
	}
	var kustomization types.Kustomization
	if err := kustomization.Unmarshal(data); err != nil {
		return explainKustomize(err, k.files)
	}
	kustomization.FixKustomization()
	overrides := job.Kustomize
	if overrides.IgnoreMissingComponents {
		overrides.Components = slices.DeleteFunc(slices.Clone(overrides.Components),
			func(component string) bool { return !k.files.exists(path.Join(job.Path, component)) })
	}
	if err := edit(&kustomization, overrides); err != nil {
		return err
	}
	k.edited[name], err = yaml.Marshal(kustomization)
	return err
}

// remoteReference matches what Kustomize would clone or download.
var remoteReference = regexp.MustCompile(`(?i)^(git::|[a-z]+://|[a-z][a-z0-9-]*@[^/]*[:/]|github\.com[:/])`)

// inspect refuses a kustomization that needs another program or the network.
func (k *kustomizeFS) inspect(name string, data []byte) error {
	var kustomization types.Kustomization
	if kustomization.Unmarshal(data) != nil {
		return nil //nolint:nilerr // Kustomize reports it, with more to say.
	}
	kustomization.FixKustomization()
	k.customSchema = k.customSchema || len(kustomization.OpenAPI) > 0
	if len(kustomization.HelmCharts) > 0 {
		return fmt.Errorf("%s: helmCharts is not supported; commit the output of 'helm template'", name)
	}
	references := slices.Concat(kustomization.Resources, kustomization.Components, kustomization.Generators, kustomization.Transformers)
	for i, reference := range references {
		if remoteReference.MatchString(reference) {
			// The address itself may hold a token.
			return fmt.Errorf("%s: entry %d of its resources and components is remote, which is not supported; "+
				"commit a copy, as 'kustomize localize' makes, or use a submodule", name, i+1)
		}
	}
	return nil
}
