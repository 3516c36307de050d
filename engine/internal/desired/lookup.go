package desired

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/generated"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
)

// This file keeps pods from restarting when a chart looks up a value that it has generated itself:
//
//  1. At the first render, lookup misses the chart's Secret. The chart makes a random password for the Secret, and
//     another when it renders the same template again for a checksum on its Deployment.
//  2. Once the Secret is deployed, lookup finds it, which causes a new render. The password stays, but the checksum
//     is now that of the real Secret. To deploy it would restart the pods, though nothing has changed.
//  3. So a field that is random while lookup misses the chart's own objects counts as generated, and keeps its deployed
//     value. That lasts until the source changes, or a lookup finds something other than what was deployed.

// ownLookedUpObjects returns the chart's own objects that its lookups found. It returns none if a lookup has found
// something other than what the last render deployed, since that change must take effect.
func (b *build) ownLookedUpObjects(output render.Output, key render.CacheKey) ([]*manifest.Object, error) {
	lookedUp, err := key.LookedUp(b.inputs)
	if err != nil || len(lookedUp) == 0 {
		return nil, err
	}
	rendered, err := manifest.ParseAll(output.Objects)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(lookedUp, func(live *manifest.Object) bool { return b.renderedAs(live, rendered) == nil })

	last, err := b.loader.cache.get(b.last.Raw)
	if err != nil {
		// With no last render to compare with, what is live counts as what was deployed.
		return own, nil //nolint:nilerr // keepGenerated reports the damage.
	}
	deployed, err := manifest.ParseAll(last.Objects)
	if err != nil {
		return nil, err
	}
	differsFromDeployed := func(live *manifest.Object) bool { return !hasContentOf(live, b.renderedAs(live, deployed)) }
	for _, changed := range key.LookupsSince(b.last.Recipe) {
		found, err := changed.LookedUp(b.inputs)
		if err != nil || len(found) == 0 || slices.ContainsFunc(found, differsFromDeployed) {
			return nil, err
		}
	}
	return own, nil
}

// renderedAs returns the object of a render that stands for a live one, or nil.
func (b *build) renderedAs(live *manifest.Object, rendered []*manifest.Object) *manifest.Object {
	isSame := func(o *manifest.Object) bool { return render.SameResource(o, live, b.namespace()) }
	at := slices.IndexFunc(rendered, isSame)
	if at < 0 {
		return nil
	}
	return rendered[at]
}

// hasContentOf reports whether a live object has the values that a rendered one sets outside its metadata.
func hasContentOf(live, rendered *manifest.Object) bool {
	if rendered == nil {
		return false
	}
	for name, value := range rendered.Object {
		if name != "metadata" && !reflect.DeepEqual(render.Restrict(live.Object[name], value), value) {
			return false
		}
	}
	return true
}

// markDependentFieldsGenerated changes the fields of a second render that are random if lookup misses the chart's own
// objects. They then differ from the first render, so generated.Keep takes them for generated.
func (b *build) markDependentFieldsGenerated(
	ctx context.Context, job render.Job, again [][]byte, own []*manifest.Object,
) ([][]byte, error) {
	renderer := b.loader.pipeline.Renderer
	first, firstErr := renderer.RenderWithout(ctx, b.inputs, job, own)
	second, secondErr := renderer.RenderWithout(ctx, b.inputs, job, own)
	objects, parseErr := manifest.ParseAll(again)
	if err := errors.Join(firstErr, secondErr, parseErr); err != nil {
		return nil, err
	}

	for _, o := range objects {
		one, other := b.renderedAs(o, first), b.renderedAs(o, second)
		if one != nil && other != nil {
			copyDifferingLeaves(o.Object, one.Object, other.Object)
		}
	}
	return manifest.EncodeAll(objects)
}

// copyDifferingLeaves gives a value the leaves of one wherever one and other differ. It changes maps and lists in
// place, and returns the result.
func copyDifferingLeaves(value, one, other any) any {
	if reflect.DeepEqual(one, other) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		oneFields, _ := one.(map[string]any)
		otherFields, _ := other.(map[string]any)
		for name := range value {
			value[name] = copyDifferingLeaves(value[name], oneFields[name], otherFields[name])
		}
		return value
	case []any:
		oneItems, _ := one.([]any)
		otherItems, _ := other.([]any)
		for i := range value {
			oneItem := generated.Counterpart(value, i, oneItems)
			otherItem := generated.Counterpart(value, i, otherItems)
			value[i] = copyDifferingLeaves(value[i], oneItem, otherItem)
		}
		return value
	}
	return one
}
