package desired

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
)

// clusterReader returns what answers the lookups of one load, or nil if they are to miss.
func (l *Loader) clusterReader(config *api.AppConfig, asked time.Time) inputs.ReadCluster {
	// The preview of an application that has yet to be placed has some cluster, but not its own.
	unplaced := l.isPreview() && config.App.Placement != nil && config.Target == ""
	if config.App.NoHelmLookup || l.pipeline.Packing || unplaced {
		return nil
	}

	// The answers of the load before spare this one the reading of objects that have not changed.
	before := l.lookups
	l.lookups = map[api.Lookup]api.Found{}
	return func(ctx context.Context, query api.Lookup) (api.Found, error) {
		known, isNewer := l.lookups[query]
		if !isNewer {
			known = before[query]
		}
		found, err := l.cluster.Lookup(ctx, query, config.Project, known, asked)
		if err == nil {
			l.lookups[query] = found
		}
		return found, err
	}
}

// predatesLookup reports whether the source is still the one that a release with no lookup rendered. It is rendered
// with none until it changes, so that an upgrade of reckon changes no live value.
func (b *build) predatesLookup() bool {
	return b.last.Raw != "" && !b.last.HasLookup && b.last.Recipe.SameSource(b.inputs, b.job)
}

// A chart that generates a value and then looks it up gives the same value again, but not always the same render. A
// checksum of its Secret, for one, is first made from another random value than the Secret itself. Such a field counts
// as generated while lookup only echoes what the application has deployed, so that no pod restarts because of it.

// echoes returns the chart's own objects that its lookups found. It returns none if a lookup has brought news since
// the last render, which must then take effect.
func (b *build) echoes(output render.Output, key render.CacheKey) ([]*manifest.Object, error) {
	lookedUp, err := key.LookedUp(b.inputs)
	if err != nil || len(lookedUp) == 0 {
		return nil, err
	}
	rendered, err := parseAll(output.Objects)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(lookedUp, func(live *manifest.Object) bool { return b.renderedAs(live, rendered) == nil })

	last, err := b.loader.cache.get(b.last.Raw)
	if err != nil {
		// The generated values then come from the cluster, which has nothing new to tell itself.
		return own, nil //nolint:nilerr // keepGenerated reports the damage.
	}
	deployed, err := parseAll(last.Objects)
	if err != nil {
		return nil, err
	}
	isNews := func(live *manifest.Object) bool { return !hasContentOf(live, b.renderedAs(live, deployed)) }
	for _, changed := range key.LookupsSince(b.last.Recipe) {
		found, err := changed.LookedUp(b.inputs)
		if err != nil || len(found) == 0 || slices.ContainsFunc(found, isNews) {
			return nil, err
		}
	}
	return own, nil
}

// renderedAs returns the object of a render that stands for a live one, or nil.
func (b *build) renderedAs(live *manifest.Object, rendered []*manifest.Object) *manifest.Object {
	at := slices.IndexFunc(rendered, func(o *manifest.Object) bool { return render.StandsFor(o, live, b.namespace()) })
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

// varyEchoed changes the fields of a second render that are random if lookup misses the echoes. KeepGenerated then
// takes them for generated.
func (b *build) varyEchoed(
	ctx context.Context, job render.Job, again [][]byte, echoes []*manifest.Object,
) ([][]byte, error) {
	renderer := b.loader.pipeline.Renderer
	first, firstErr := renderer.RenderWithout(ctx, b.inputs, job, echoes)
	second, secondErr := renderer.RenderWithout(ctx, b.inputs, job, echoes)
	objects, parseErr := parseAll(again)
	if err := errors.Join(firstErr, secondErr, parseErr); err != nil {
		return nil, err
	}

	varied := slices.Clone(again)
	for i, o := range objects {
		one, other := b.renderedAs(o, first), b.renderedAs(o, second)
		if one == nil || other == nil {
			continue
		}
		data, err := json.Marshal(vary(o.Object, one.Object, other.Object))
		if err != nil {
			return nil, err
		}
		varied[i] = data
	}
	return varied, nil
}

// vary gives a value the leaves of one wherever one and other differ, and returns the result.
func vary(value, one, other any) any {
	if reflect.DeepEqual(one, other) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		oneFields, _ := one.(map[string]any)
		otherFields, _ := other.(map[string]any)
		for name := range value {
			value[name] = vary(value[name], oneFields[name], otherFields[name])
		}
		return value
	case []any:
		oneItems, _ := one.([]any)
		otherItems, _ := other.([]any)
		for i := range value {
			value[i] = vary(value[i], counterpart(value, i, oneItems), counterpart(value, i, otherItems))
		}
		return value
	}
	return one
}
