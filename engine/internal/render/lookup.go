package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// ClusterReader is the part of Inputs that answers Helm's lookup. Without it, every lookup misses.
type ClusterReader interface {
	// Lookup gives the same answer each time that it is asked the same.
	Lookup(api.Lookup) (api.Found, error)
	// LooksUp is false if lookup is turned off.
	LooksUp() bool
}

func encodeLookup(query api.Lookup) string {
	encoded, _ := json.Marshal(query) // It holds only text.
	return string(encoded)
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
	objects, err := manifest.ParseAll(found.Objects)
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

// SameResource reports whether a rendered object is a given live one. namespace is for an object that names none.
func SameResource(o, live *manifest.Object, namespace string) bool {
	sameKind := o.GroupVersionKind().GroupKind() == live.GroupVersionKind().GroupKind()
	samePlace := live.GetNamespace() == "" || live.GetNamespace() == cmp.Or(o.GetNamespace(), namespace)
	return sameKind && samePlace && o.GetName() == live.GetName()
}
