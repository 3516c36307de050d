package render

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// ClusterReader is the part of Inputs that answers Helm's lookup. Without it, every lookup misses.
type ClusterReader interface {
	// Lookup gives the same answer each time that it is asked the same.
	Lookup(api.Lookup) (api.Found, error)
	// LooksUp is false if lookup is turned off.
	LooksUp() bool
}

func decodeLookup(encoded string) (query api.Lookup, err error) {
	err = json.Unmarshal([]byte(encoded), &query)
	return query, err
}

func looksUp(inputs Inputs) bool {
	reader, ok := inputs.(ClusterReader)
	return ok && reader.LooksUp()
}

// askCluster answers an opLookup question, and decodes the objects in the answer.
func askCluster(inputs Inputs, encoded string) (api.Found, []*manifest.Object, error) {
	reader, ok := inputs.(ClusterReader)
	if !ok || !reader.LooksUp() {
		return api.Found{}, nil, nil
	}
	query, err := decodeLookup(encoded)
	if err != nil {
		return api.Found{}, nil, err
	}
	found, err := reader.Lookup(query)
	if err != nil {
		return api.Found{}, nil, fmt.Errorf("%s: %w", query, err)
	}
	objects, err := decodeObjects(found.Objects)
	return found, objects, err
}

// lookupSum digests the answer to a lookup, without the fields that change with every write. While the cluster is
// away the recorded answer stands, so that an outage causes no render.
func (in Input) lookupSum(inputs Inputs) string {
	if !looksUp(inputs) {
		return "off"
	}
	found, objects, err := askCluster(inputs, in.Path)
	if errors.Is(err, api.ErrNoAnswer) {
		return in.Sum
	}
	if err != nil {
		return err.Error()
	}

	content := []any{found.Unserved}
	for _, o := range objects {
		o.SetResourceVersion("")
		o.SetManagedFields(nil)
		content = append(content, o.Object)
	}
	data, _ := json.Marshal(content) // It was decoded from JSON.
	return digest(string(data))
}

// answerLookup answers a worker, and notes the objects that it has been shown.
func (r *recorder) answerLookup(encoded string) (api.Found, error) {
	found, objects, err := askCluster(r.inputs, encoded)
	if err != nil {
		r.clusterAway = r.clusterAway || errors.Is(err, api.ErrNoAnswer)
		// The worker must not take it for a missing file.
		return api.Found{}, errors.New(err.Error())
	}
	r.lookedUp = append(r.lookedUp, objects...)
	if r.view == nil {
		return found, nil
	}

	found.Objects = nil
	for _, o := range objects {
		shown := r.view(o)
		if shown == nil {
			continue
		}
		data, err := json.Marshal(shown.Object)
		if err != nil {
			return api.Found{}, err
		}
		found.Objects = append(found.Objects, data)
	}
	return found, nil
}

// settleLookups makes the output of a chart that has called lookup safe to record and to deploy.
func (r *Renderer) settleLookups(ctx context.Context, job Job, rec *recorder, output *Output) error {
	asked := looksUp(rec.inputs) && slices.ContainsFunc(rec.recorded, func(in Input) bool { return in.Op == opLookup })
	if !asked || len(rec.lookedUp) == 0 && !output.Random {
		return nil
	}

	values := lookedUpValues(rec.lookedUp)
	for i, condition := range output.Conditions {
		output.Conditions[i].Message = secrets.Redact(condition.Message, values)
	}
	if err := r.concealLookedUp(ctx, job, rec, output); err != nil {
		return err
	}
	return r.keepCreatedOnce(ctx, job, rec, output)
}

// lookupView returns what lookup shows in place of a live object, or nil to hide it.
type lookupView func(live *manifest.Object) *manifest.Object

// hiding returns the view of a cluster that lacks some objects.
func hiding(hidden []*manifest.Object) lookupView {
	return func(live *manifest.Object) *manifest.Object {
		if slices.ContainsFunc(hidden, func(o *manifest.Object) bool { return StandsFor(o, live, "") }) {
			return nil
		}
		return live
	}
}

// withView returns a recorder for another render of the same inputs. No plugin runs a second time for it.
func (r *recorder) withView(view lookupView) *recorder {
	other := newRecorder(r.inputs)
	other.view = view
	other.deferredAnswers = r.deferredAnswers
	return other
}

// probe renders a job again with another view of the cluster, to learn what depends on its lookups. It returns no
// objects if the chart fails in that view, as one does that requires what has been hidden.
func (r *Renderer) probe(ctx context.Context, job Job, first *recorder, view lookupView) ([]*manifest.Object, error) {
	rec := first.withView(view)
	output, err := r.run(ctx, job, rec)
	if _, chartFailed := errors.AsType[jobError](err); chartFailed && !rec.clusterAway {
		return nil, nil
	}
	if err != nil {
		return nil, redactError(err, slices.Concat(rec.secrets, lookedUpValues(rec.lookedUp)))
	}
	return decodeObjects(output.Objects)
}

// RenderWithout returns the objects that a job makes if lookup misses some live objects, or none if it fails then.
// They are only for comparison, since their secrets are not marked.
func (r *Renderer) RenderWithout(
	ctx context.Context, inputs Inputs, job Job, hidden []*manifest.Object,
) ([]*manifest.Object, error) {
	return r.probe(ctx, job, newRecorder(inputs), hiding(hidden))
}

// LookedUp returns the live objects that a key's lookups find.
func (k CacheKey) LookedUp(inputs Inputs) (all []*manifest.Object, err error) {
	for _, in := range k.Inputs {
		if in.Op != opLookup {
			continue
		}
		_, objects, err := askCluster(inputs, in.Path)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// LookupsSince returns a key for each lookup that an earlier key lacks, or has another answer to.
func (k CacheKey) LookupsSince(earlier CacheKey) (changed []CacheKey) {
	for _, in := range k.Inputs {
		if in.Op == opLookup && !slices.Contains(earlier.Inputs, in) {
			changed = append(changed, CacheKey{Inputs: []Input{in}})
		}
	}
	return changed
}

// StandsFor reports whether a rendered object is a given live one. namespace is for an object that names none.
func StandsFor(o, live *manifest.Object, namespace string) bool {
	sameKind := o.GroupVersionKind().GroupKind() == live.GroupVersionKind().GroupKind()
	samePlace := live.GetNamespace() == "" || live.GetNamespace() == cmp.Or(o.GetNamespace(), namespace)
	return sameKind && samePlace && o.GetName() == live.GetName()
}

func decodeObjects(encoded [][]byte) ([]*manifest.Object, error) {
	objects := make([]*manifest.Object, len(encoded))
	for i, data := range encoded {
		objects[i] = &manifest.Object{}
		if err := kjson.Unmarshal(data, &objects[i].Object); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
