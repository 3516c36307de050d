// Package generate turns an ApplicationSet into its Applications. Templates may
// come from git, so it runs in the render worker, and does no I/O of its own.
package generate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// Most is the limit on the parameter sets of a generator, and on a set's children.
const Most = 2000

// Job is all that a generation depends on, apart from what it asks of its Inputs.
type Job struct {
	Set      string
	Recipe   argocd.Recipe
	Clusters []api.Cluster
	// StepLabels are those that say which step a child is in.
	StepLabels []string
}

// Inputs is what generators consult.
type Inputs interface {
	// List returns the names in a folder of a revision, and which of them are folders.
	List(repo, revision, folder string) (map[string]bool, error)
	Read(repo, revision, name string) ([]byte, error)
	Plugin(configMap string, request []byte) ([]byte, error)
}

// Child is one generated Application.
type Child struct {
	Object json.RawMessage
	// From names its generator and parameters.
	From string
	// Problem is why it is not to be used.
	Problem string
	// Unplaced is set if that leaves its step unknown.
	Unplaced bool
}

type generation struct {
	Job
	filler
	inputs Inputs
}

// Children renders the template once for each set of parameters.
func Children(job Job, inputs Inputs) (children []Child, err error) {
	g := generation{job, newFiller(job.Recipe), inputs}
	for i, generator := range job.Recipe.Generators {
		kind, shared := generator.Kind()
		place := fmt.Sprintf("generators[%d].%s", i, kind)
		all, err := g.run(generator, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		if len(children)+len(all) > Most {
			return nil, fmt.Errorf("%s: the set would have over %d applications; split it", place, Most)
		}
		base := overlay(object(job.Recipe.Template), withoutEmpty(object(shared.Template)))
		for _, p := range all {
			child, err := g.child(base, p)
			if child.From = place + " with " + describe(p); err != nil {
				return nil, fmt.Errorf("%s: %w", child.From, err)
			}
			children = append(children, child)
		}
	}
	return children, nil
}

func object(text api.JSON) (fields params) {
	_ = json.Unmarshal([]byte(text), &fields) // It is an object, or empty.
	return fields
}

// withoutEmpty drops what a generator's template holds only because Argo CD's schema demands it.
func withoutEmpty(fields params) params {
	maps.DeleteFunc(fields, func(_ string, value any) bool {
		if inner, isMap := value.(params); isMap {
			withoutEmpty(inner)
		}
		return value == nil || value == ""
	})
	return fields
}

func (g generation) child(base, p params) (child Child, err error) {
	var filled any = base
	if len(p) > 0 {
		if filled, err = g.value(base, p, "template"); err != nil {
			return child, err
		}
	}
	data, err := json.Marshal(filled)
	if err == nil && g.TemplatePatch != "" {
		data, err = g.patch(data, p)
	}
	if err != nil {
		return child, err
	}
	fields := object(api.JSON(data))
	fields["apiVersion"], fields["kind"] = "argoproj.io/v1alpha1", "Application"
	flat := flatten(fields)
	for _, field := range slices.Sorted(maps.Keys(flat)) {
		// Elsewhere a key that is missing stays, as in Argo CD: it may be meant for Helm.
		label, isLabel := strings.CutPrefix(field, "metadata.labels.")
		if value, places := flat[field], isLabel && slices.Contains(g.StepLabels, label); (places || locates.MatchString(field)) && unfilled(value) {
			child.Unplaced = child.Unplaced || places
			child.Problem = fmt.Sprintf("%s is %q, since a key is missing; give the parameters that key", field, value)
		}
	}
	child.Object, err = json.Marshal(fields)
	return child, err
}

// locates matches the fields that say what is deployed where.
var locates = regexp.MustCompile(`^(metadata\.name|spec\.(project|destination\.\w+|sources?\.(\d+\.)?(repoURL|path|chart|targetRevision)))$`)

func (g generation) patch(data []byte, p params) ([]byte, error) {
	text, err := g.text(g.TemplatePatch, p)
	if err != nil {
		return nil, fmt.Errorf("templatePatch: %w", err)
	}
	var patch params
	if yaml.Unmarshal([]byte(text), &patch) != nil {
		// The parser's message may quote a value.
		return nil, errors.New("templatePatch does not give keys with values in YAML or JSON; check its indentation")
	} else if len(patch) == 0 {
		return data, nil
	}
	unstructured.RemoveNestedField(patch, "spec", "project")
	if more, found, _ := unstructured.NestedStringSlice(patch, "metadata", "finalizers"); found {
		own, _, _ := unstructured.NestedStringSlice(object(api.JSON(data)), "metadata", "finalizers")
		_ = unstructured.SetNestedStringSlice(patch, slices.Compact(slices.Sorted(slices.Values(append(own, more...)))), "metadata", "finalizers")
	}
	for _, step := range []params{directives(patch), patch} {
		encoded, _ := json.Marshal(step) // It came from JSON.
		if data, err = jsonpatch.MergePatch(data, encoded); err != nil {
			break
		}
	}
	return data, err
}

// directives takes $patch out of a strategic merge patch, and returns the merge patch that clears what those name.
func directives(patch params) params {
	cleared := params{}
	for key, value := range patch {
		inner, _ := value.(params)
		switch inner["$patch"] {
		case "delete":
			patch[key] = nil
		case "replace":
			cleared[key] = nil
		default:
			if within := directives(inner); len(within) > 0 {
				cleared[key] = within
			}
		}
		delete(inner, "$patch")
	}
	return cleared
}
