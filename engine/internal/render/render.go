// Package render turns a snapshot of a repository into Kubernetes objects.
//
// The work is done in a worker process under a time and a memory limit. The
// worker sees files only by asking for them, which keeps it inside the snapshot
// and yields the exact list of what a render depends on.
package render

import (
	"context"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Output is the result of a render.
type Output struct {
	// Objects are JSON, in the order that they were written.
	Objects    [][]byte
	Conditions []model.Condition
	// Manifests lists the plain files that held objects.
	Manifests []string
	// Random is set when the same inputs would give other objects.
	Random bool
	// AsksIfUpgrade is set if a chart may render otherwise for 'helm upgrade'.
	AsksIfUpgrade bool
	// MadeOnce is to be handed to the next render, as a part of Previous.
	MadeOnce MadeOnce
	// Pending lists the sources whose placeholders are still to be replaced.
	Pending []Pending
	// Plugins names the plugin of each source that had one, by the source's position.
	Plugins map[int]string
	// Children are the applications of an ApplicationSet.
	Children []generate.Child
}

// Renderer renders in worker processes. It is safe for concurrent use.
type Renderer struct {
	version string
	runner  runner
}

// runner does the work of one job, and has a recorder answer its questions.
type runner interface {
	run(ctx context.Context, job Job, rec *recorder) (Output, error)
	prepare()
	close()
}

// New returns a renderer. A cache key made by another version of reckon never holds.
func New(version string, limits Limits) *Renderer {
	return &Renderer{version: version, runner: newPool(limits)}
}

// Prepare starts a worker ahead of a likely render, so that its start overlaps the fetch of the source.
// A worker that gets no job ends as any idle one does.
func (r *Renderer) Prepare() { r.runner.prepare() }

// Close ends the workers that are idle.
func (r *Renderer) Close() { r.runner.close() }

// Render renders a job. If it fails, the cache key lists the inputs that led to the error.
func (r *Renderer) Render(ctx context.Context, inputs Inputs, job Job) (Output, CacheKey, error) {
	rec := newRecorder(inputs)
	output, err := r.run(ctx, job, rec)
	first := &jobRun{renderer: r, job: job, rec: rec, output: output}
	if err == nil {
		output, err = first.allowForCluster(ctx)
	} else {
		err = first.maskLookedUp(ctx, err)
	}
	key := CacheKey{Version: r.version, Job: job.fingerprint(), Inputs: rec.recorded}
	if err != nil {
		return Output{}, key, redactError(err, slices.Concat(rec.secrets, rec.unquotable, lookedUpValues(rec.lookedUp)))
	}
	return output, key, concealSecrets(output.Objects, rec.secrets)
}

// allowForCluster returns the output once it is safe to record, and to deploy over what the cluster already has.
func (j *jobRun) allowForCluster(ctx context.Context) (Output, error) {
	readsCluster := looksUp(j.rec.inputs) && !j.job.WithoutLookup
	if !readsCluster || len(j.rec.lookedUp) == 0 && !j.output.Random {
		return j.output, nil
	}

	var err error
	if j.objects, err = manifest.ParseAll(j.output.Objects); err != nil {
		return Output{}, err
	}
	if err := j.concealLookedUp(ctx); err != nil {
		return Output{}, err
	}
	if err := j.keepMadeOnce(ctx); err != nil {
		return Output{}, err
	}
	if err := j.keepInstalledValues(ctx); err != nil {
		return Output{}, err
	}
	j.output.Objects, err = manifest.EncodeAll(j.objects)
	return j.output, err
}

// run releases the worker while a plugin runs, so that a plugin which hangs holds up no
// other application. The job then starts again, and finds the plugin's answer ready.
func (r *Renderer) run(ctx context.Context, job Job, rec *recorder) (Output, error) {
	for {
		output, err := r.runner.run(ctx, job, rec)
		if rec.deferred == nil || ctx.Err() != nil {
			return output, err
		}
		rec.answerDeferred()
	}
}

// Holds reports whether rendering the job would give the output that the key was made for.
func (r *Renderer) Holds(key CacheKey, inputs Inputs, job Job) bool {
	return key.Version == r.version && key.SameInputs(inputs, job)
}
