package live

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Flux's marks on an object count only in an application that was defined as a Flux object.

func (c Client) isFlux() bool { return c.Config.App.Flux != nil }

func (c Client) keepPolicy(o *manifest.Object) string {
	if c.isFlux() {
		return cmp.Or(manifest.HandsOffMark(o), manifest.KeepPolicy(o))
	}
	return manifest.KeepPolicy(o)
}

// keepFluxFields gives want the live values that its marks, or the application's rules, say are to stand.
func (c Client) keepFluxFields(key model.ResourceKey, want, current *manifest.Object) error {
	rules := slices.Clone(c.Config.App.KeepFields)
	switch wholeObject := []string{""}; {
	case manifest.FluxCreateOnly.On(want) || manifest.HandsOffMark(current) != "":
		rules = append(rules, api.FieldRule{Pointers: wholeObject})
	case c.Config.App.Release != nil && manifest.FluxAllowsDrift.On(want):
		rules = append(rules, api.FieldRule{Pointers: wholeObject, UntilChanged: true})
	}

	var kept api.Ignore
	for _, rule := range rules {
		// A mistake in the target has been reported with the definition.
		if selected, _ := manifest.Selects(rule.Target, want, key.Namespace); !selected {
			continue
		}
		for _, pointer := range expandPointers(rule.Pointers, want, current) {
			if !rule.UntilChanged || !c.sourceHasChanged(key, want, pointer) {
				kept.JSONPointers = append(kept.JSONPointers, pointer)
			}
		}
	}
	if len(kept.JSONPointers) == 0 {
		return nil
	}

	secretFields := secrets.FieldsOf(want)
	err := compare.KeepIgnoredFields(want, current, []api.Ignore{kept})
	// The list is an annotation, and may have gone with the others.
	secrets.Conceal(want, secretFields...)
	return err
}

// expandPointers replaces the pointer to a whole object by those to its parts.
func expandPointers(pointers []string, want, current *manifest.Object) []string {
	if !slices.Contains(pointers, "") {
		return pointers
	}
	parts := []string{"/metadata/labels", "/metadata/annotations", "/metadata/finalizers"}
	for _, o := range []*manifest.Object{want, current} {
		for field := range o.Object {
			if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, field) {
				parts = append(parts, "/"+field)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(parts)))
}

// sourceHasChanged reports whether a field of a desired object is another than in the last sync.
func (c Client) sourceHasChanged(key model.ResourceKey, want *manifest.Object, pointer string) bool {
	last := c.lastSynced.find(key)
	return last != nil && !reflect.DeepEqual(compare.ValueAt(last, pointer), compare.ValueAt(want, pointer))
}

// handsOffWarnings names the objects that count as Synced only because a mark in the cluster says to leave them alone.
func handsOffWarnings(wanted []*Item) (warnings []model.Condition) {
	for _, it := range wanted {
		if it.Exists() && manifest.IsHandsOffMark(it.Live.KeepPolicy) {
			const format = "%s is neither compared nor updated, since it has %s in the cluster; remove that to resume"
			message := fmt.Sprintf(format, it.Key, it.Live.KeepPolicy)
			warnings = append(warnings, model.Condition{Type: model.ExcludedResourceWarning, Message: message})
		}
	}
	return warnings
}
