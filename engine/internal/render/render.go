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
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/store/model"
)

// Job is all that a render depends on, apart from what it asks of its World.
type Job struct {
	App, Namespace string
	Sources        []Source
	Passthrough    []string
	// NamespaceMetadata, if it has any, makes the destination namespace an object.
	NamespaceMetadata api.NamespaceMetadata
	LoadAnywhere      bool
	// Resolve has placeholders replaced in every source. Opaque is set if the Application itself holds secrets.
	Resolve, Opaque bool
	AllowEmpty      bool `json:"-"`
	// Set, in place of all else, is a generate.Job in JSON.
	Set []byte `json:"-"`
	// Manifests lists the files that held objects last time. If one of them no
	// longer parses, that is an error and not a file to pass over.
	Manifests []string `json:"-"`
}

// Source is a job's part of an api.SourceRef. It holds no address, and so no credential.
type Source struct {
	Path, Chart, Ref string
	// Tool is an api.Tool in JSON, over which files in the folder may be laid.
	Tool string
}

// NewJob describes the render of an application.
func NewJob(app *api.App, passthrough []string, custom api.Custom) Job {
	job := Job{
		App:          app.Name,
		Namespace:    app.Namespace,
		Passthrough:  passthrough,
		LoadAnywhere: custom.LoadAnywhere,
		Resolve:      app.ResolveSecrets,
		Opaque:       app.HoldsSecrets,
		AllowEmpty:   app.Sync.AllowEmpty,
	}
	for _, src := range app.Sources {
		tool, _ := json.Marshal(src.Tool) // It holds only plain values.
		job.Sources = append(job.Sources, Source{Path: src.Path, Chart: src.Chart, Ref: src.Ref, Tool: string(tool)})
	}
	if app.Sync.Options.CreateNamespace && job.Namespace != "" {
		job.NamespaceMetadata = app.Sync.NamespaceMetadata
	}
	return job
}

// Output is what a render gave.
type Output struct {
	// Objects are JSON, in the order that they were written.
	Objects    [][]byte
	Conditions []model.Condition
	// Manifests lists the plain files that held objects.
	Manifests []string
	// Random is set when the same inputs would give other objects.
	Random bool
	// Pending lists the sources whose placeholders are still to be replaced, and Plugins the plugin of each source that had one.
	Pending  []Pending
	Plugins  map[int]string
	Children []generate.Child
}

// Recipe is all that one render consulted. While it holds, so does the output.
type Recipe struct {
	Version, Job string
	Inputs       []Input
}

// Outside returns the part of the recipe that can change while the sources' revisions do not.
func (r Recipe) Outside() Recipe {
	r.Inputs = slices.DeleteFunc(slices.Clone(r.Inputs), func(in Input) bool { return !in.outside() })
	return r
}

// Renderer renders in worker processes. It is safe for concurrent use.
type Renderer struct {
	version string
	runner  runner
}

// runner does the work of one job, and has a recorder answer its questions.
type runner interface {
	run(ctx context.Context, job Job, inputs *recorder) (Output, error)
	close()
}

// New returns a renderer. A recipe made by another version of reckon never holds.
func New(version string, limits Limits) *Renderer {
	return &Renderer{version: version, runner: newPool(limits)}
}

// Close ends the workers that are idle.
func (r *Renderer) Close() { r.runner.close() }

// Render renders a job. With an error, the recipe is what led to that.
func (r *Renderer) Render(ctx context.Context, world World, job Job) (Output, Recipe, error) {
	asked := newRecorder(world)
	output, err := r.run(ctx, job, asked)
	output, err = conceal(output, err, asked.secrets)
	return output, Recipe{Version: r.version, Job: job.fingerprint(), Inputs: asked.inputs}, err
}

// run gives the worker back while a plugin runs, so that one which hangs holds up no
// other application. The job then starts again, with that answer at hand.
func (r *Renderer) run(ctx context.Context, job Job, asked *recorder) (Output, error) {
	for {
		output, err := r.runner.run(ctx, job, asked)
		if asked.putOff == nil || ctx.Err() != nil {
			return output, err
		}
		asked.catchUp()
	}
}

// Holds reports whether rendering the job would follow the recipe.
func (r *Renderer) Holds(recipe Recipe, world World, job Job) bool {
	return recipe.Version == r.version && recipe.SameInputs(world, job)
}

// SameInputs is Holds, whichever release of reckon made the recipe.
func (r Recipe) SameInputs(world World, job Job) bool {
	return r.Job == job.fingerprint() && !slices.ContainsFunc(r.Inputs, func(in Input) bool { return in.Sum != in.sumIn(world) })
}

func (j Job) fingerprint() string {
	data, _ := json.Marshal(j) // A Job holds only plain values.
	return digest(string(data))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
