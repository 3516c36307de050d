package generate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// run returns a generator's parameter sets. outer is the set of the matrix that it is the second of.
func (g generation) run(generator argocd.Generator, outer params) (all []params, err error) {
	if err := generator.Selector.Check(); err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	kind, shared := generator.Kind()
	switch kind {
	case "list":
		all, err = g.list(generator.List)
	case "clusters":
		all, err = g.clusters(generator.Clusters)
	case "git":
		all, err = g.git(generator.Git)
	case "plugin":
		all, err = g.plugin(generator.Plugin)
	case "matrix":
		all, err = g.matrix(generator.Matrix.Generators, outer)
	case "merge":
		all, err = g.merge(generator.Merge, outer)
	}
	if len(all) > Most {
		return nil, fmt.Errorf("it gives %d parameter sets, over the limit of %d; narrow it", len(all), Most)
	}
	for i := 0; err == nil && i < len(all); i++ {
		all[i], err = g.withValues(all[i], shared.Values, outer)
	}
	if kind == "clusters" && generator.Clusters.FlatList {
		all = []params{{"clusters": all}}
	}
	return slices.DeleteFunc(all, func(p params) bool { return !generator.Selector.Empty() && !generator.Selector.Matches(flatten(p)) }), err
}

// inMode returns nested parameters as the templates' mode has them.
func (g generation) inMode(nested params) params {
	if g.GoTemplate {
		return nested
	}
	flat := params{}
	for key, value := range flatten(nested) {
		flat[key] = value
	}
	return flat
}

func (g generation) withValues(p params, values map[string]string, outer params) (params, error) {
	if len(values) == 0 {
		return p, nil
	}
	filled := params{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		var err error
		if filled[key], err = g.text(values[key], overlay(p, outer)); err != nil {
			return nil, fmt.Errorf("values.%s with %s: %w", key, describe(p), err)
		}
	}
	return overlay(p, g.inMode(params{"values": filled})), nil
}

func (g generation) list(list *argocd.ListGenerator) (all []params, err error) {
	for i, element := range list.Elements {
		p := object(element)
		for _, key := range slices.Sorted(maps.Keys(p)) {
			_, isText := p[key].(string)
			if _, isMap := p[key].(params); !g.GoTemplate && !isText && (!isMap || key != "values") {
				return nil, fmt.Errorf("elements[%d].%s is not text; quote it, or set goTemplate: true", i, key)
			}
		}
		all = append(all, g.inMode(p))
	}
	var more []params
	if yaml.Unmarshal([]byte(list.ElementsYAML), &more) != nil {
		return nil, errors.New("elementsYaml is not a list of keys with values; check what its template gives")
	}
	return append(all, more...), nil
}

func (g generation) clusters(generator *argocd.ClustersGenerator) (all []params, err error) {
	if err := generator.Selector.Check(); err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	for _, c := range g.Clusters {
		p := params{"name": c.Name, "nameNormalized": normalize(c.Name), "server": c.Server, "project": c.Project}
		for field, entries := range map[string]map[string]string{"labels": c.Labels, "annotations": c.Annotations} {
			if len(entries) > 0 {
				p = overlay(p, params{"metadata": params{field: entries}})
			}
		}
		if generator.Selector.Matches(c.Labels) {
			all = append(all, g.inMode(p))
		}
	}
	return all, nil
}

func (g generation) plugin(generator *argocd.PluginGenerator) ([]params, error) {
	input := params{"parameters": overlay(nil, object(generator.Input.Parameters))}
	request, _ := json.Marshal(params{"applicationSetName": g.Set, "input": input}) // It came from JSON.
	data, err := g.inputs.Plugin(generator.ConfigMapRef.Name, request)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Output struct{ Parameters *[]params }
	}
	// An answer of another shape must not pass for an empty one, which would remove every child.
	if json.Unmarshal(data, &reply) != nil || reply.Output.Parameters == nil {
		return nil, errors.New(`the plugin's answer is not {"output": {"parameters": [...]}}; check its baseUrl`)
	}
	all := *reply.Output.Parameters
	for i, p := range all {
		if all[i] = g.inMode(p); g.GoTemplate {
			all[i] = overlay(p, params{"generator": params{"input": input}})
		}
	}
	return all, nil
}

func (g generation) matrix(pair []argocd.Generator, outer params) (all []params, err error) {
	firsts, err := g.run(pair[0], outer)
	if err != nil {
		return nil, fmt.Errorf("generators[0]: %w", err)
	}
	// All of the second side is counted before any pair is made.
	seconds, total := make([][]params, len(firsts)), 0
	for i, first := range firsts {
		second, err := g.interpolate(pair[1], overlay(first, outer))
		if err == nil {
			seconds[i], err = g.run(second, overlay(first, outer))
		}
		if err != nil {
			return nil, fmt.Errorf("generators[1] with %s: %w", describe(first), err)
		}
		if total += len(seconds[i]); total > Most {
			return nil, fmt.Errorf("it would give about %d parameter sets, over the limit of %d; narrow its generators", total*len(firsts)/(i+1), Most)
		}
	}
	for i, first := range firsts {
		for _, second := range seconds[i] {
			for _, key := range slices.Sorted(maps.Keys(second)) {
				if value, clashes := first[key]; clashes && !g.GoTemplate && !reflect.DeepEqual(value, second[key]) {
					return nil, fmt.Errorf("both generators set %s, with %s; rename one, or use pathParamPrefix", key, describe(first))
				}
			}
			all = append(all, overlay(second, first))
		}
	}
	return all, nil
}

// interpolate fills a generator in. Its values wait for its own parameters, and
// the second of a matrix within it for those of the first.
func (g generation) interpolate(generator argocd.Generator, p params) (filled argocd.Generator, err error) {
	if inner := cmp.Or(generator.Matrix, generator.Merge); inner != nil {
		copied := *inner
		copied.Generators = slices.Clone(inner.Generators)
		for i := 0; err == nil && i < len(copied.Generators) && (i == 0 || generator.Merge != nil); i++ {
			copied.Generators[i], err = g.interpolate(copied.Generators[i], p)
		}
		if generator.Matrix != nil {
			return argocd.Generator{Matrix: &copied, Selector: generator.Selector}, err
		}
		return argocd.Generator{Merge: &copied, Selector: generator.Selector}, err
	}
	kind, shared := generator.Kind()
	data, _ := json.Marshal(generator) // It holds only plain values.
	fields := object(api.JSON(data))
	unstructured.RemoveNestedField(fields, kind, "values")
	unstructured.RemoveNestedField(fields, kind, "template")
	value, err := g.value(fields, p, "generator")
	flat := flatten(params{"": value})
	for _, field := range slices.Sorted(maps.Keys(flat)) {
		// It would match nothing, and so remove children.
		if err == nil && unfilled(flat[field]) && !strings.HasPrefix(field, ".list.") {
			err = fmt.Errorf("%s is %q, since a key is missing; give the parameters that key", field[1:], flat[field])
		}
	}
	if err == nil {
		data, _ = json.Marshal(value)
		err = json.Unmarshal(data, &filled)
	}
	_, own := filled.Kind()
	own.Values = shared.Values
	return filled, err
}

func (g generation) merge(merge *argocd.Combination, outer params) (all []params, err error) {
	rows := map[string]int{}
	for i, generator := range merge.Generators {
		sets, err := g.run(generator, outer)
		if err != nil {
			return nil, fmt.Errorf("generators[%d]: %w", i, err)
		}
		seen := map[string]bool{}
		for _, p := range sets {
			keys := params{}
			for _, key := range merge.MergeKeys {
				keys[key] = p[key]
			}
			id := fmt.Sprintf("%#v", keys)
			switch row, matched := rows[id]; {
			case seen[id]:
				return nil, fmt.Errorf("generators[%d] gives %s twice; choose mergeKeys that tell its rows apart", i, describe(keys))
			case i == 0:
				rows[id], all = len(all), append(all, p)
			case matched:
				all[row] = overlay(all[row], p)
			}
			seen[id] = true
		}
	}
	return all, nil
}
