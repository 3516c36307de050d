package render

import (
	"encoding/json"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Job is all that a render depends on, apart from what it asks of its Inputs.
//
// A digest of its JSON form is stored in each CacheKey, so its field names and their order must not change.
type Job struct {
	App         string
	Namespace   string
	Sources     []Source
	Passthrough []string
	// NamespaceMetadata, if it has any, makes the destination namespace an object.
	NamespaceMetadata api.NamespaceMetadata
	LoadAnywhere      bool
	// Resolve has placeholders replaced in every source.
	Resolve bool
	// Opaque is set if the Application itself holds secrets, so that any rendered value may be one.
	Opaque bool
	// Flux, if not nil, says what to make of the sources, in the place of their paths and tools.
	Flux       *FluxJob `json:",omitempty"`
	AllowEmpty bool     `json:"-"`
	// WithoutLookup makes every lookup of a chart miss, and leaves it out of the cache key.
	WithoutLookup bool `json:"-"`
	// AsUpgrade has charts rendered as for 'helm upgrade', and ClockAhead is added to what their 'now' returns.
	// Only a render that is made for comparison sets them.
	AsUpgrade  bool          `json:"-"`
	ClockAhead time.Duration `json:"-"`
	// Previous, if set, returns the application's previous render. Being a function, it is not sent to a worker.
	Previous func() Previous `json:"-"`
	// Set is a generate.Job in JSON. If it is there, the other fields are not used.
	Set []byte `json:"-"`
	// Manifests lists the files that held objects in the previous render. If one of
	// them fails to parse, the render fails instead of skipping the file.
	Manifests []string `json:"-"`
}

// Source is a job's part of an api.SourceRef. It holds no address, and so no credential.
type Source struct {
	Path, Chart, Ref string
	// Tool is an api.Tool in JSON. The .argocd-source files in the folder may override it.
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

// Later returns the job for a second render, in which every generated value differs. A chart's clock is put forward
// for it, since a time that is printed to the second or the day would otherwise pass for a fixed value.
func (j Job) Later() Job {
	j.ClockAhead += 25*time.Hour + time.Minute + time.Second
	return j
}

func (j Job) fingerprint() string {
	data, _ := json.Marshal(j) // A Job holds only plain values.
	return digest(string(data))
}
