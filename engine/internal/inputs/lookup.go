package inputs

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// ReadCluster answers a lookup from the application's target.
type ReadCluster func(context.Context, api.Lookup) (api.Found, error)

type lookedUp struct {
	found api.Found
	err   error
}

// LooksUp reports whether Helm's lookup reads the cluster.
func (s *Set) LooksUp() bool { return s.ReadCluster != nil }

// Lookup asks the cluster once for each query, so that a render and its cache key see the same.
func (s *Set) Lookup(query api.Lookup) (api.Found, error) {
	answer, known := s.lookups[query]
	if !known {
		answer.found, answer.err = s.ReadCluster(s.ctx, query)
		s.lookups[query] = answer
	}
	// Even a refusal may pass with no change of the source, as when the node is given a role.
	s.Unreachable = s.Unreachable || answer.err != nil
	return answer.found, answer.err
}

// Values returns the data of a ConfigMap or a Secret, or with a key only that entry.
func (s *Set) Values(object model.ResourceKey, key string) (render.Values, error) {
	values, err := s.ReadValues(s.ctx, object)
	s.Unreachable = s.Unreachable || err != nil
	if value, has := values.Data[key]; key != "" {
		values.Data, values.Found = map[string]string{key: value}, has
	}
	sum := s.Hash(fmt.Appendf(nil, "%t %q", values.Found, values.Data))
	return render.Values{Values: values, Sum: sum, Unknown: s.Packing && !values.Found}, err
}
