package children

import (
	"net/url"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// CanaryKey returns the key of a child that is a Canary or a MetricTemplate, and its target.
func (c Child) CanaryKey() (key model.ResourceKey, target string, ok bool) {
	parts := strings.Split(c.ID, "/")
	if len(parts) != 4 {
		return key, "", false
	}
	target, _ = url.PathUnescape(parts[1]) // api.ChildID has escaped it.
	return model.ResourceKey{Group: api.CanaryGroup, Kind: parts[0], Namespace: parts[2], Name: parts[3]}, target, true
}

// CanaryFields is the fields of an object that a canary writes, so that a sync must leave them alone.
type CanaryFields struct {
	// Canary is that one's id. It is empty for an object that no canary writes.
	Canary   string
	Pointers []string
}

type targetObject struct {
	target string
	key    model.ResourceKey
}

// CanaryFields returns those of an object in a target.
func (s *Store) CanaryFields(target string, key model.ResourceKey) CanaryFields {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.canaryFields == nil {
		s.canaryFields = indexCanaryFields(s.all)
	}
	return s.canaryFields[targetObject{target, key}]
}

func indexCanaryFields(all map[string]Child) map[targetObject]CanaryFields {
	fields := map[targetObject]CanaryFields{}
	for _, child := range all {
		own, target, _ := child.CanaryKey()
		if own.Kind != "Canary" {
			continue
		}
		// The proven definition counts too, so that a mistyped name lets no sync wake a version that has failed.
		for _, definition := range [][]byte{child.Object, child.Proven} {
			for key, pointers := range flagger.ReadCanary(definition, own.Namespace).OwnedFields() {
				fields[targetObject{target, key}] = CanaryFields{Canary: child.ID, Pointers: pointers}
			}
		}
	}
	return fields
}

// HasSuccessor reports whether another Canary, which is to stay, has the same workload as the one with an id.
func (s *Store) HasSuccessor(id string, workload model.ResourceKey) bool {
	_, ownTarget, _ := Child{ID: id}.CanaryKey()
	return slices.ContainsFunc(s.All(), func(other Child) bool {
		key, target, _ := other.CanaryKey()
		if key.Kind != "Canary" || target != ownTarget || other.ID == id || other.Removal != nil {
			return false
		}
		canary := flagger.ReadCanary(other.Object, key.Namespace)
		return canary.Target() == workload && canary.Problems.Err() == nil
	})
}
