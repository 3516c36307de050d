package generate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// run returns a generator's parameter sets. If the generator is the second of a matrix, outer is the current set of
// the first.
func (g generation) run(generator argocd.Generator, outer params) ([]params, error) {
	if err := generator.Selector.Check(); err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	sets, err := g.runKind(generator, outer)
	if err != nil {
		return nil, err
	}
	if len(sets) > MaxChildren {
		return nil, fmt.Errorf("it gives %d parameter sets, over the limit of %d; narrow it", len(sets), MaxChildren)
	}

	kind, shared := generator.Kind()
	for i, p := range sets {
		if sets[i], err = g.withValues(p, shared.Values, outer); err != nil {
			return nil, err
		}
	}
	if kind == "clusters" && generator.Clusters.FlatList {
		sets = []params{{"clusters": sets}}
	}

	if generator.Selector.Empty() {
		return sets, nil
	}
	return slices.DeleteFunc(sets, func(p params) bool { return !generator.Selector.Matches(flatten(p)) }), nil
}

func (g generation) runKind(generator argocd.Generator, outer params) ([]params, error) {
	switch kind, _ := generator.Kind(); kind {
	case "list":
		return g.list(generator.List)
	case "clusters":
		return g.clusters(generator.Clusters)
	case "git":
		return g.git(generator.Git)
	case "plugin":
		return g.plugin(generator.Plugin)
	case "matrix":
		return g.matrix(generator.Matrix.Generators, outer)
	case "merge":
		return g.merge(generator.Merge, outer)
	}
	return nil, nil
}

// flattenIfLegacy returns nested parameters in the form that the set's templates use.
func (g generation) flattenIfLegacy(nested params) params {
	if g.GoTemplate {
		return nested
	}
	flat := params{}
	for key, value := range flatten(nested) {
		flat[key] = value
	}
	return flat
}

// withValues fills in a generator's values, and adds them to one of its parameter sets.
func (g generation) withValues(p params, values map[string]string, outer params) (params, error) {
	if len(values) == 0 {
		return p, nil
	}
	filled := params{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, err := g.fillText(values[key], overlay(p, outer))
		if err != nil {
			return nil, fmt.Errorf("values.%s with %s: %w", key, describe(p), err)
		}
		filled[key] = text
	}
	return overlay(p, g.flattenIfLegacy(params{"values": filled})), nil
}

func (g generation) list(list *argocd.ListGenerator) ([]params, error) {
	var sets []params
	for i, element := range list.Elements {
		p := decodeObject(element)
		for _, key := range slices.Sorted(maps.Keys(p)) {
			if !g.GoTemplate && !isLegacyElement(key, p[key]) {
				return nil, fmt.Errorf("elements[%d].%s is not text; quote it, or set goTemplate: true", i, key)
			}
		}
		sets = append(sets, g.flattenIfLegacy(p))
	}

	var fromYAML []params
	if err := yaml.Unmarshal([]byte(list.ElementsYAML), &fromYAML); err != nil {
		// The parser's message is left out, because it may quote a secret value.
		return nil, errors.New("elementsYaml is not a list of keys with values; check what its template gives")
	}
	return append(sets, fromYAML...), nil
}

// isLegacyElement reports whether a list element may have a value without Go templates.
func isLegacyElement(key string, value any) bool {
	switch value.(type) {
	case string:
		return true
	case params:
		return key == "values"
	}
	return false
}

func (g generation) clusters(generator *argocd.ClustersGenerator) ([]params, error) {
	if err := generator.Selector.Check(); err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	var sets []params
	for _, cluster := range g.Clusters {
		if generator.Selector.Matches(cluster.Labels) {
			sets = append(sets, g.flattenIfLegacy(clusterParams(cluster)))
		}
	}
	return sets, nil
}

func clusterParams(c api.Cluster) params {
	metadata := params{}
	if len(c.Labels) > 0 {
		metadata["labels"] = c.Labels
	}
	if len(c.Annotations) > 0 {
		metadata["annotations"] = c.Annotations
	}

	p := params{"name": c.Name, "nameNormalized": normalize(c.Name), "server": c.Server, "project": c.Project}
	if len(metadata) > 0 {
		p["metadata"] = metadata
	}
	return p
}

func (g generation) plugin(generator *argocd.PluginGenerator) ([]params, error) {
	// The overlay turns absent parameters into an empty object, where the plugin would otherwise get null.
	input := params{"parameters": overlay(nil, decodeObject(generator.Input.Parameters))}
	request, err := json.Marshal(params{"applicationSetName": g.Set, "input": input})
	if err != nil {
		return nil, err
	}
	data, err := g.inputs.Plugin(generator.ConfigMapRef.Name, request)
	if err != nil {
		return nil, err
	}

	var reply struct {
		Output struct{ Parameters *[]params }
	}
	// An answer of another shape must not count as an empty one, which would remove every child.
	if err := json.Unmarshal(data, &reply); err != nil || reply.Output.Parameters == nil {
		return nil, errors.New(`the plugin's answer is not {"output": {"parameters": [...]}}; check its baseUrl`)
	}

	var sets []params
	for _, p := range *reply.Output.Parameters {
		if g.GoTemplate {
			p = overlay(p, params{"generator": params{"input": input}})
		}
		sets = append(sets, g.flattenIfLegacy(p))
	}
	return sets, nil
}
