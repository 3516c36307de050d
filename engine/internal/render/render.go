// Package render turns a snapshot of a repository into Kubernetes objects.
//
// The work is done in a worker process under a time and a memory limit. The
// worker sees files only by asking for them, which keeps it inside the snapshot
// and yields the exact list of what a render depends on.
package render

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// Job is all that a render depends on, apart from files.
type Job struct {
	App         string
	Path        string
	Directory   spec.Directory
	Kustomize   spec.Kustomize
	Passthrough []string
	// Manifests lists the files that held objects last time. If one of them no
	// longer parses, that is an error and not a file to pass over.
	Manifests []string `json:"-"`
}

// NewJob describes the render of an application at a commit.
func NewJob(app *spec.Application, commit string, passthrough []string) Job {
	src := app.Spec.Source
	variables := buildVariables(app, commit)
	k := src.Kustomize
	k.Images = slices.Clone(k.Images)
	for i, image := range k.Images {
		k.Images[i] = variables.expand(image)
	}
	k.CommonLabels = variables.expandValues(k.CommonLabels)
	if k.CommonAnnotationsEnvsubst {
		k.CommonAnnotations = variables.expandValues(k.CommonAnnotations)
	}
	return Job{App: app.Name(), Path: src.Path, Directory: src.Directory, Kustomize: k, Passthrough: passthrough}
}

type variables map[string]string

func buildVariables(app *spec.Application, commit string) variables {
	src := app.Spec.Source
	return variables{
		"$":                                 "$",
		"ARGOCD_APP_NAME":                   app.Name(),
		"ARGOCD_APP_NAMESPACE":              app.Spec.Destination.Namespace,
		"ARGOCD_APP_PROJECT_NAME":           app.Spec.ProjectName(),
		"ARGOCD_APP_REVISION":               commit,
		"ARGOCD_APP_REVISION_SHORT":         model.ShortSHA(commit),
		"ARGOCD_APP_REVISION_SHORT_8":       commit[:min(len(commit), 8)],
		"ARGOCD_APP_SOURCE_PATH":            src.Path,
		"ARGOCD_APP_SOURCE_REPO_URL":        src.RepoURL.String(),
		"ARGOCD_APP_SOURCE_TARGET_REVISION": src.TargetRevision,
	}
}

func (v variables) expand(text string) string {
	return os.Expand(text, func(name string) string { return v[name] })
}

func (v variables) expandValues(values map[string]string) map[string]string {
	expanded := maps.Clone(values)
	for key, value := range expanded {
		expanded[key] = v.expand(value)
	}
	return expanded
}

// Output is what a render gave.
type Output struct {
	// Objects are JSON, in the order that they were written.
	Objects    [][]byte
	Conditions []model.Condition
	// Manifests lists the plain files that held objects.
	Manifests []string
}

// Recipe is all that one render consulted. While it holds, so does the output.
type Recipe struct {
	Job    string
	Inputs []Input
}

// Renderer renders in worker processes. It is safe for concurrent use.
type Renderer struct {
	version string
	pool    *pool
}

// New returns a renderer. A recipe made by another version of reckon never holds.
func New(version string, limits Limits) *Renderer {
	return &Renderer{version: version, pool: newPool(limits)}
}

// Close ends the workers that are idle.
func (r *Renderer) Close() { r.pool.close() }

// Render renders a job from a tree. With an error, the recipe is what led to that.
func (r *Renderer) Render(ctx context.Context, tree Tree, job Job) (Output, Recipe, error) {
	files := newRecorder(tree)
	output, err := r.pool.run(ctx, job, files)
	if err != nil {
		err = fmt.Errorf("render %s: %w", job.Path, err)
	}
	return output, Recipe{Job: r.fingerprint(job), Inputs: files.inputs}, err
}

// Holds reports whether rendering the job from the tree would follow the recipe.
func (r *Renderer) Holds(recipe Recipe, tree Tree, job Job) bool {
	return recipe.Job == r.fingerprint(job) &&
		!slices.ContainsFunc(recipe.Inputs, func(in Input) bool { return in.Sum != in.sumIn(tree) })
}

func (r *Renderer) fingerprint(job Job) string {
	data, _ := json.Marshal(job) // A Job holds only plain values.
	return digest(r.version + string(data))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
