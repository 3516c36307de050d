// Package generate turns an ApplicationSet into its Applications. Templates may come from git, so the package runs
// in the render worker. It does no I/O of its own.
package generate

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// MaxChildren is the limit on the parameter sets of a generator, and on a set's children.
const MaxChildren = 2000

// Job is everything that a set's children depend on, apart from what comes from Inputs.
type Job struct {
	Set      string
	Spec     argocd.GenerationSpec
	Clusters []api.Cluster
	// StepLabels are the labels that decide which rollout step a child is in.
	StepLabels []string
}

// Inputs gives the generators access to git and to plugins.
type Inputs interface {
	// List returns the names in a folder of a revision, and which of them are folders.
	List(repo, revision, folder string) (map[string]bool, error)
	// Read returns a file of a revision.
	Read(repo, revision, name string) ([]byte, error)
	// Plugin sends a request to the plugin that a ConfigMap describes, and returns its answer.
	Plugin(configMap string, request []byte) ([]byte, error)
}

// Child is one generated Application.
type Child struct {
	Object json.RawMessage
	// From names the generator and the parameters that produced the child.
	From string
	// Problem says why the child must not be used.
	Problem string
	// Unplaced is set if the problem leaves the child's rollout step unknown.
	Unplaced bool
}

// generation is one run of a Job.
type generation struct {
	Job
	templater
	inputs Inputs
}

// Children renders the template once for each set of parameters.
func Children(job Job, inputs Inputs) ([]Child, error) {
	g := generation{Job: job, templater: newTemplater(job.Spec), inputs: inputs}
	var children []Child
	for i, generator := range job.Spec.Generators {
		kind, shared := generator.Kind()
		place := fmt.Sprintf("generators[%d].%s", i, kind)
		sets, err := g.run(generator, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		if len(children)+len(sets) > MaxChildren {
			return nil, fmt.Errorf("%s: the set would have over %d applications; split it", place, MaxChildren)
		}

		template := overlay(decodeObject(job.Spec.Template), withoutEmpty(decodeObject(shared.Template)))
		for _, p := range sets {
			from := place + " with " + describe(p)
			child, err := g.renderChild(template, p)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", from, err)
			}
			child.From = from
			children = append(children, child)
		}
	}
	return children, nil
}

// withoutEmpty drops the empty fields that a generator's template has only because Argo CD's schema requires them.
func withoutEmpty(fields params) params {
	maps.DeleteFunc(fields, func(_ string, value any) bool {
		if inner, isMap := value.(params); isMap {
			withoutEmpty(inner)
		}
		return value == nil || value == ""
	})
	return fields
}

func (g generation) renderChild(template, p params) (Child, error) {
	data, err := g.renderTemplate(template, p)
	if err != nil {
		return Child{}, err
	}

	application := decodeObject(api.JSON(data))
	application["apiVersion"] = "argoproj.io/v1alpha1"
	application["kind"] = "Application"

	var child Child
	child.Problem, child.Unplaced = g.findMissingKeys(application)
	child.Object, err = json.Marshal(application)
	return child, err
}

// renderTemplate fills in the template and applies the templatePatch. It returns JSON.
func (g generation) renderTemplate(template, p params) ([]byte, error) {
	var filled any = template
	if len(p) > 0 {
		var err error
		if filled, err = g.fillValue(template, p, "template"); err != nil {
			return nil, err
		}
	}

	data, err := json.Marshal(filled)
	if err != nil || g.TemplatePatch == "" {
		return data, err
	}
	return g.applyPatch(data, p)
}

// essentialField matches the fields that say what is deployed where.
var essentialField = regexp.MustCompile(
	`^(metadata\.name|spec\.(project|destination\.\w+|sources?\.(\d+\.)?(repoURL|path|chart|targetRevision)))$`)

// findMissingKeys looks for placeholders that were left in essential fields and in step labels. A placeholder
// anywhere else stays, as in Argo CD, because it may be meant for Helm.
func (g generation) findMissingKeys(application params) (problem string, inStepLabel bool) {
	flat := flatten(application)
	for _, field := range slices.Sorted(maps.Keys(flat)) {
		label, isLabel := strings.CutPrefix(field, "metadata.labels.")
		isStepLabel := isLabel && slices.Contains(g.StepLabels, label)
		if (isStepLabel || essentialField.MatchString(field)) && unfilled(flat[field]) {
			problem = fmt.Sprintf(missingKeyFormat, field, flat[field])
			inStepLabel = inStepLabel || isStepLabel
		}
	}
	return problem, inStepLabel
}
