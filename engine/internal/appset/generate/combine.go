package generate

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// matrix pairs each set of the first generator with each set that the second generator gives for it.
func (g generation) matrix(pair []argocd.Generator, outer params) ([]params, error) {
	firsts, err := g.run(pair[0], outer)
	if err != nil {
		return nil, fmt.Errorf("generators[0]: %w", err)
	}

	// The pairs are counted before any is made, so that a huge matrix is refused before it takes much memory.
	seconds := make([][]params, len(firsts))
	total := 0
	for i, first := range firsts {
		if seconds[i], err = g.runSecond(pair[1], overlay(first, outer)); err != nil {
			return nil, fmt.Errorf("generators[1] with %s: %w", describe(first), err)
		}
		total += len(seconds[i])
		if total > MaxChildren {
			const format = "it would give about %d parameter sets, over the limit of %d; narrow its generators"
			return nil, fmt.Errorf(format, total*len(firsts)/(i+1), MaxChildren)
		}
	}

	var sets []params
	for i, first := range firsts {
		for _, second := range seconds[i] {
			if err := g.checkNoConflict(first, second); err != nil {
				return nil, err
			}
			sets = append(sets, overlay(second, first))
		}
	}
	return sets, nil
}

// runSecond runs the second generator of a matrix for one set of the first.
func (g generation) runSecond(generator argocd.Generator, first params) ([]params, error) {
	filled, err := g.fillGenerator(generator, first)
	if err != nil {
		return nil, err
	}
	return g.run(filled, first)
}

// checkNoConflict refuses two values for one key. With Go templates that is allowed, and the first generator wins.
func (g generation) checkNoConflict(first, second params) error {
	if g.GoTemplate {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(second)) {
		if value, ok := first[key]; ok && !reflect.DeepEqual(value, second[key]) {
			const format = "both generators set %s, with %s; rename one, or use pathParamPrefix"
			return fmt.Errorf(format, key, describe(first))
		}
	}
	return nil
}

// fillGenerator returns a copy of a generator with the templates in its fields filled in.
func (g generation) fillGenerator(generator argocd.Generator, p params) (argocd.Generator, error) {
	switch {
	case generator.Matrix != nil:
		// The second generator of a matrix is filled in later, when the parameters of the first are known.
		matrix, err := g.fillCombination(*generator.Matrix, 1, p)
		return argocd.Generator{Matrix: matrix, Selector: generator.Selector}, err
	case generator.Merge != nil:
		merge, err := g.fillCombination(*generator.Merge, len(generator.Merge.Generators), p)
		return argocd.Generator{Merge: merge, Selector: generator.Selector}, err
	}
	return g.fillSimpleGenerator(generator, p)
}

// fillCombination fills in the first count generators of a matrix or a merge.
func (g generation) fillCombination(c argocd.Combination, count int, p params) (*argocd.Combination, error) {
	c.Generators = slices.Clone(c.Generators)
	for i := range min(count, len(c.Generators)) {
		var err error
		if c.Generators[i], err = g.fillGenerator(c.Generators[i], p); err != nil {
			return nil, err
		}
	}
	return &c, nil
}

// fillSimpleGenerator leaves the generator's values as they are, because they may use its own parameters.
func (g generation) fillSimpleGenerator(generator argocd.Generator, p params) (argocd.Generator, error) {
	var fields params
	if err := convert(generator, &fields); err != nil {
		return argocd.Generator{}, err
	}
	kind, shared := generator.Kind()
	unstructured.RemoveNestedField(fields, kind, "values")
	unstructured.RemoveNestedField(fields, kind, "template")

	fields, err := g.fillMap(fields, p, "generator")
	if err != nil {
		return argocd.Generator{}, err
	}
	flat := flatten(fields)
	for _, field := range slices.Sorted(maps.Keys(flat)) {
		// A path or a selector with a placeholder in it would match nothing, and so remove children.
		if unfilled(flat[field]) && !strings.HasPrefix(field, "list.") {
			return argocd.Generator{}, fmt.Errorf(missingKeyFormat, field, flat[field])
		}
	}

	var filled argocd.Generator
	if err := convert(fields, &filled); err != nil {
		return argocd.Generator{}, err
	}
	_, filledShared := filled.Kind()
	filledShared.Values = shared.Values
	return filled, nil
}

// convert copies a value into another type by way of JSON.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// merge returns the sets of the first generator. Each is overlaid with the sets of the later generators that have the
// same values for the merge keys.
func (g generation) merge(merge *argocd.Combination, outer params) ([]params, error) {
	var merged []params
	positions := map[string]int{}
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
			if seen[id] {
				const format = "generators[%d] gives %s twice; choose mergeKeys that tell its rows apart"
				return nil, fmt.Errorf(format, i, describe(keys))
			}
			seen[id] = true

			switch position, matched := positions[id]; {
			case i == 0:
				positions[id] = len(merged)
				merged = append(merged, p)
			case matched:
				merged[position] = overlay(merged[position], p)
			}
		}
	}
	return merged, nil
}
