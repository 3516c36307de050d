package render

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// jobRun is one run of a job. A chart does not say what it does with a lookup, so reckon finds out with probes: more
// runs of the same job, in which something is different.
type jobRun struct {
	renderer *Renderer
	job      Job
	rec      *recorder

	output Output
	// objects are those of output, and take their place once they have been changed.
	objects []*manifest.Object
	// failed is set for a probe in which the chart failed. That says nothing of which objects the chart has.
	failed bool
}

// lookupView returns what lookup shows in place of a live object, or nil to hide it. A nil view changes nothing.
type lookupView func(live *manifest.Object) *manifest.Object

// hiding returns the view of a cluster that lacks some objects.
func hiding(isHidden func(live *manifest.Object) bool) lookupView {
	return func(live *manifest.Object) *manifest.Object {
		if isHidden(live) {
			return nil
		}
		return live
	}
}

func emptyCluster(*manifest.Object) *manifest.Object { return nil }

// withView returns a recorder for another render of the same inputs. No plugin runs a second time for it.
func (r *recorder) withView(view lookupView) *recorder {
	other := newRecorder(r.inputs)
	other.view = view
	other.deferredAnswers = r.deferredAnswers
	return other
}

// probe runs a variant of the job with a view of the cluster.
func (j *jobRun) probe(ctx context.Context, job Job, view lookupView) (*jobRun, error) {
	other := &jobRun{renderer: j.renderer, job: job, rec: j.rec.withView(view)}
	var err error
	other.output, err = j.renderer.run(ctx, job, other.rec)
	if _, chartFailed := errors.AsType[jobError](err); chartFailed && !other.rec.clusterAway {
		other.failed = true
		return other, nil
	}
	if err != nil {
		return nil, redactError(err, slices.Concat(other.rec.secrets, lookedUpValues(other.rec.lookedUp)))
	}
	other.objects, err = manifest.ParseAll(other.output.Objects)
	return other, err
}

// RenderWithout returns the objects that a job makes if lookup misses some live objects, or none if it fails then.
// They are only for comparison, since their secrets are not marked.
func (r *Renderer) RenderWithout(
	ctx context.Context, inputs Inputs, job Job, hidden []*manifest.Object,
) ([]*manifest.Object, error) {
	isHidden := func(live *manifest.Object) bool {
		return slices.ContainsFunc(hidden, func(o *manifest.Object) bool { return SameResource(o, live, "") })
	}
	first := &jobRun{renderer: r, job: job, rec: newRecorder(inputs)}
	without, err := first.probe(ctx, job, hiding(isHidden))
	if err != nil {
		return nil, err
	}
	return without.objects, nil
}

func (j *jobRun) namespace() string { return cmp.Or(j.job.Namespace, "default") }

// idOf names an object, for comparing two rendered objects or two live ones. MadeOnce stores such names.
func (j *jobRun) idOf(o *manifest.Object) string {
	namespace := cmp.Or(o.GetNamespace(), j.namespace())
	// A chart may have two hooks of one name, such as one for an install and one for an upgrade.
	hook := manifest.Annotation(o, "helm.sh/hook")
	return path.Join(o.GroupVersionKind().GroupKind().String(), namespace, o.GetName(), hook)
}

func (j *jobRun) byID(objects []*manifest.Object) map[string]*manifest.Object {
	index := make(map[string]*manifest.Object, len(objects))
	for _, o := range objects {
		index[j.idOf(o)] = o
	}
	return index
}

// renders reports whether the run has made the object that a live one is.
func (j *jobRun) renders(live *manifest.Object) bool {
	return slices.ContainsFunc(j.objects, func(o *manifest.Object) bool { return SameResource(o, live, j.namespace()) })
}

// hasAskedLookup reports whether a template has called lookup, whatever it found.
func (j *jobRun) hasAskedLookup() bool {
	return slices.ContainsFunc(j.rec.recorded, func(in Input) bool { return in.Op == opLookup })
}
