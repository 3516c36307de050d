package render

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// keepCreatedOnce puts back the objects that a chart renders only while lookup misses them. Such an object would
// otherwise be pruned for being there, and then be made again with new values. It stays as the cluster has it, until
// the chart would no longer make it. An object that the application did not make is not taken over.
func (r *Renderer) keepCreatedOnce(ctx context.Context, job Job, rec *recorder, output *Output) error {
	rendered, err := decodeObjects(output.Objects)
	if err != nil {
		return err
	}
	namespace := cmp.Or(job.Namespace, "default")

	var dropped []*manifest.Object
	for _, live := range rec.lookedUp {
		isIt := func(o *manifest.Object) bool { return StandsFor(o, live, namespace) }
		isOwn := manifest.Annotation(live, manifest.AppAnnotation) == job.App
		if isOwn && !slices.ContainsFunc(rendered, isIt) {
			dropped = append(dropped, live)
		}
	}
	if len(dropped) == 0 {
		return nil
	}

	created, err := r.probe(ctx, job, rec, hiding(dropped))
	if err != nil {
		return err
	}
	for position, o := range created {
		at := slices.IndexFunc(dropped, func(live *manifest.Object) bool { return StandsFor(o, live, namespace) })
		// A hook is never pruned, and would run again if it were put back.
		if at < 0 || manifest.HookOf(o) != nil {
			continue
		}
		data, err := json.Marshal(asItIsLive(o, dropped[at]).Object)
		if err != nil {
			return err
		}

		// In its old place it leaves the render's id as it was, but it must stay out of the ranges of Pending.
		if len(output.Pending) > 0 || position > len(output.Objects) {
			position = len(output.Objects)
		}
		output.Objects = slices.Insert(output.Objects, position, data)
	}
	return nil
}

// asItIsLive returns a rendered object with the values that its fields have in the cluster.
func asItIsLive(o, live *manifest.Object) *manifest.Object {
	if entries, unfolded := o.Object["stringData"].(map[string]any); unfolded && manifest.IsSecret(o) {
		data, _ := o.Object["data"].(map[string]any)
		maps.Copy(entries, data)
		o.Object["data"] = entries
	}

	kept := &manifest.Object{}
	kept.Object, _ = Restrict(live.Object, o.Object).(map[string]any)
	secrets.Conceal(kept, slices.Concat(secrets.FieldsOf(live), differingFields(kept.Object, o.Object, ""))...)
	return kept
}

// Restrict returns the part of a live value that a rendered one sets.
func Restrict(live, rendered any) any {
	switch rendered := rendered.(type) {
	case map[string]any:
		liveFields, isMap := live.(map[string]any)
		if !isMap {
			return live
		}
		fields := map[string]any{}
		for name, value := range rendered {
			if liveValue, isSet := liveFields[name]; isSet {
				fields[name] = Restrict(liveValue, value)
			}
		}
		return fields
	case []any:
		liveItems, _ := live.([]any)
		if len(liveItems) != len(rendered) {
			return live
		}
		items := make([]any, len(rendered))
		for i := range rendered {
			items[i] = Restrict(liveItems[i], rendered[i])
		}
		return items
	}
	return live
}
