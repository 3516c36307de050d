package render

import (
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// releaseValues merges those of valuesFrom, then the inline ones, and then sets each targetPath.
// incomplete is set in making a bundle, if the node will have more of them.
func (r fluxRender) releaseValues() (values map[string]any, incomplete bool, err error) {
	type entry struct {
		api.ValuesRef
		from Values
	}
	var withTarget []entry
	for _, ref := range r.Release.ValuesFrom {
		from, err := r.inputs.readValues(ref)
		if err != nil {
			return nil, false, fmt.Errorf("valuesFrom: %w", err)
		}
		incomplete = incomplete || from.Unknown
		switch {
		case !from.Found:
		case ref.TargetPath != "":
			withTarget = append(withTarget, entry{ValuesRef: ref, from: from})
		default:
			more, err := mergeValues(nil, ref.Key, []byte(from.Data[ref.Key]))
			if err != nil {
				return nil, false, fmt.Errorf("valuesFrom: the %s: %w", ref.Object, err)
			}
			r.noteIfSecret(from.IsSecret[ref.Key], more)
			values = loader.MergeMaps(values, more)
		}
	}

	if values, err = mergeValues(values, "spec.values", []byte(r.Release.Values)); err != nil {
		return nil, false, err
	}
	for _, e := range withTarget {
		if err := r.setTarget(values, e.ValuesRef, e.from); err != nil {
			return nil, false, err
		}
	}
	return values, incomplete, nil
}

// setTarget sets the value of an entry with a targetPath. Flux's manual says that it beats an inline value, and its
// code does so only in some cases. So a clash is worth a warning.
func (r fluxRender) setTarget(values map[string]any, ref api.ValuesRef, from Values) error {
	// These have been read once without a mistake.
	inline, _ := mergeValues(nil, "", []byte(r.Release.Values))
	overridden, _ := mergeValues(nil, "", []byte(r.Release.Values))
	alone := map[string]any{}
	for _, into := range []map[string]any{values, overridden, alone} {
		if err := setValue(into, ref, from.Data[ref.Key]); err != nil {
			// Helm's own message may quote the value.
			const format = "valuesFrom: %s cannot be set from the %s; check the path, " +
				"and set 'literal: true' if the value has a comma"
			return fmt.Errorf(format, ref.TargetPath, ref.Object)
		}
	}
	r.noteIfSecret(from.IsSecret[ref.Key], alone)
	if !holdsAll(overridden, inline) {
		const format = "spec.values sets %s too, and the value of the %s is used; remove one of the two"
		r.out.warn(model.RenderWarning, format, ref.TargetPath, ref.Object)
	}
	return nil
}

// setValue is 'helm --set', unless the content is in quotes or is to be taken literally.
func setValue(values map[string]any, ref api.ValuesRef, content string) error {
	if ref.Literal {
		return strvals.ParseIntoFile(ref.TargetPath+"=file", values, func([]rune) (any, error) { return content, nil })
	}
	for _, quote := range []string{`"`, "'"} {
		if strings.HasPrefix(content, quote) && strings.HasSuffix(content, quote) {
			return strvals.ParseIntoString(ref.TargetPath+"="+strings.Trim(content, `"'`), values)
		}
	}
	return strvals.ParseInto(ref.TargetPath+"="+content, values)
}

// holdsAll reports whether a value has all that another has, and perhaps more.
func holdsAll(value, other any) bool {
	switch other := other.(type) {
	case map[string]any:
		entries, _ := value.(map[string]any)
		for key, entry := range other {
			if !holdsAll(entries[key], entry) {
				return false
			}
		}
		return true
	case []any:
		items, _ := value.([]any)
		return len(items) >= len(other) && slices.EqualFunc(items[:len(other)], other, holdsAll)
	}
	return other == nil || fmt.Sprint(value) == fmt.Sprint(other)
}

// noteIfSecret has secret values masked wherever the chart puts them.
func (r fluxRender) noteIfSecret(isSecret bool, values map[string]any) {
	if !isSecret {
		return
	}
	var leaves origins
	leaves.addValue(values)
	isSwitch := func(value string) bool { return value == "true" || value == "false" || value == "<nil>" }
	r.inputs.secretInputs = append(r.inputs.secretInputs, slices.DeleteFunc(leaves.data, isSwitch)...)
}

// disguise returns a copy of some values in which each text that is among the secrets is another.
func disguise(value any, secretValues []string) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			entries[key] = disguise(entry, secretValues)
		}
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = disguise(item, secretValues)
		}
		return items
	case string:
		if value != "" && slices.Contains(secretValues, value) {
			return differentWord(value)
		}
	}
	return value
}

// concealDifferences marks the fields that change with the secret values, whatever a template has made of them.
// If the chart refuses other values, only the fields that hold a secret as it is stay marked.
func (r fluxRender) concealDifferences(objects []*manifest.Object, disguised map[string]any, incomplete bool) {
	r.out = newCollector(r.out.job)
	failure := r.inputs.failure
	others, _ := r.renderReleaseWith(disguised, incomplete)
	r.inputs.failure = failure

	byName := map[string]*manifest.Object{}
	for _, other := range others {
		byName[describe(other)] = other
	}
	for _, o := range objects {
		if other := byName[describe(o)]; other != nil {
			secrets.Conceal(o, secrets.DifferingFields(o, other)...)
		}
	}
}
