package api

import (
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Upsync asks for copies of objects that are created in a cluster and not in git.
type Upsync struct {
	Name     string
	Spec     model.UpsyncSpec
	File     string
	Line     int
	Problems Problems
}

// Mirrors reports whether an Upsync copies from the target.
func (t *Target) Mirrors(spec model.UpsyncSpec) bool {
	if len(spec.Targets) > 0 {
		return slices.Contains(spec.Targets, t.ID) || slices.Contains(spec.Targets, t.Name)
	}
	return t.Fits(spec.TargetSelector)
}
