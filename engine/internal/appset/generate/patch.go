package generate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// applyPatch fills in the templatePatch, and applies it to an Application in JSON as a strategic merge patch.
func (g generation) applyPatch(application []byte, p params) ([]byte, error) {
	text, err := g.fillText(g.TemplatePatch, p)
	if err != nil {
		return nil, fmt.Errorf("templatePatch: %w", err)
	}
	var patch params
	if err := yaml.Unmarshal([]byte(text), &patch); err != nil {
		// The parser's message is left out, because it may quote a secret value.
		return nil, errors.New("templatePatch does not give keys with values in YAML or JSON; check its indentation")
	}
	if len(patch) == 0 {
		return application, nil
	}

	// As in Argo CD, a patch cannot move a child to another project.
	unstructured.RemoveNestedField(patch, "spec", "project")
	if err := mergeFinalizers(patch, application); err != nil {
		return nil, err
	}

	clearing := extractDirectives(patch)
	cleared, err := mergePatch(application, clearing)
	if err != nil {
		return nil, err
	}
	return mergePatch(cleared, patch)
}

func mergePatch(document []byte, patch params) ([]byte, error) {
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(document, encoded)
}

// mergeFinalizers adds the application's finalizers to those in the patch, since a merge patch replaces a whole list.
func mergeFinalizers(patch params, application []byte) error {
	path := []string{"metadata", "finalizers"}
	added, found, _ := unstructured.NestedStringSlice(patch, path...)
	if !found {
		return nil
	}
	existing, _, _ := unstructured.NestedStringSlice(decodeObject(api.JSON(application)), path...)
	all := slices.Concat(existing, added)
	slices.Sort(all)
	return unstructured.SetNestedStringSlice(patch, slices.Compact(all), path...)
}

// extractDirectives turns a strategic merge patch into a plain merge patch, by taking its $patch keys out. It returns
// another merge patch to apply first, which clears the maps that are to be replaced.
func extractDirectives(patch params) params {
	clearing := params{}
	for key, value := range patch {
		inner, _ := value.(params)
		switch inner["$patch"] {
		case "delete":
			patch[key] = nil
		case "replace":
			clearing[key] = nil
		default:
			if within := extractDirectives(inner); len(within) > 0 {
				clearing[key] = within
			}
		}
		delete(inner, "$patch")
	}
	return clearing
}
