package secrets

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

var (
	// toolInput matches the paths at which an Application hands values to a tool, which may make a Secret of any.
	toolInput = regexp.MustCompile(`\.(` +
		`helm\.(values|valuesObject\..*|parameters\.value)|` +
		`plugin\.(env\.value|parameters\.(string|array|map\..*))|` +
		`jsonnet\.(extVars|tlas)\.value|` +
		`kustomize\.patches\.patch|` +
		`list\.elements\..*(?i:pass|secret|token).*)$`)
	// fluxInput is the same for a Kustomization or a HelmRelease.
	fluxInput = regexp.MustCompile(`^\.(values|postBuild\.substitute|patchesStrategicMerge)\.|\.patches\.patch$`)
	// dataKey matches a Secret's data in a copy of it in YAML or JSON.
	dataKey = regexp.MustCompile(`\b(data|stringData)["']?\s*:`)
)

// MayHold reports whether MaskObject could find anything to mask in an object.
func MayHold(o *manifest.Object) bool {
	return len(FieldsOf(o)) > 0 || manifest.IsSecret(o) || toolInputsOf(o) != nil
}

// toolInputsOf returns nil for an object that defines no application.
func toolInputsOf(o *manifest.Object) *regexp.Regexp {
	switch {
	case strings.HasPrefix(o.GetAPIVersion(), "argoproj.io/") && strings.HasPrefix(o.GetKind(), "Application"):
		return toolInput
	case strings.HasPrefix(o.GetAPIVersion(), model.FluxGroup+"/"):
		return fluxInput
	}
	return nil
}

// Images lists the container images in an object, in order. One that comes from a secret is masked.
func Images(o *manifest.Object, mask func(string) string) []string {
	if len(FieldsOf(o)) > 0 {
		o = o.DeepCopy()
		MaskObject(o, mask)
	}
	images := manifest.Images(o)
	slices.Sort(images)
	return slices.Compact(images)
}

// MaskObject replaces, in place, each secret value in an object by mask's result.
func MaskObject(o *manifest.Object, mask func(string) string) {
	// The list is read once, since masking may change the annotation that holds it.
	fields := FieldsOf(o)
	maskFields(o, fields, mask)
	if slices.Contains(fields, Everything) {
		return
	}

	if inputs := toolInputsOf(o); inputs != nil {
		o.Object["spec"] = maskToolInputs(o.Object["spec"], "", inputs, mask)
	}
	if manifest.IsSecret(o) {
		maskSecret(o, mask)
	}
}

// maskFields masks an object's listed fields, and any other to which one of their values has been copied.
func maskFields(o *manifest.Object, fields Fields, mask func(string) string) {
	if len(fields) == 0 {
		return
	}

	isCopy := func(leaf) bool { return false }
	if fields[0] != Everything {
		isCopy = newCopyFinder(o).isCopy
	}

	masked, _ := mapLeaves(o.Object, "", false, func(l leaf) any {
		if fields.covers(l) || isCopy(l) {
			return mask(l.text())
		}
		return l.value
	}).(map[string]any)
	maps.Copy(o.Object, masked)
}

func maskSecret(o *manifest.Object, mask func(string) string) {
	values := newRedactor(Values(o))

	// Every map but the metadata is masked, since a misspelt data holds secrets too.
	for field, content := range o.Object {
		entries, isMap := content.(map[string]any)
		if !isMap || field == "metadata" {
			continue
		}
		masked := make(map[string]any, len(entries))
		for name, value := range entries {
			masked[name] = mask(fmt.Sprint(value))
		}
		o.Object[field] = masked
	}

	// Tools keep whole copies of an object in its annotations, and people keep values there.
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range []string{"annotations", "labels"} {
		entries, _ := metadata[field].(map[string]any)
		for name, value := range entries {
			text := fmt.Sprint(value)
			if dataKey.MatchString(text) || values.finds(text) {
				entries[name] = mask(text)
			}
		}
	}
}

// maskToolInputs returns a masked copy of the value at a path, whose keys are joined by dots.
func maskToolInputs(value any, path string, inputs *regexp.Regexp, mask func(string) string) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			entries[key] = maskToolInputs(entry, path+"."+key, inputs, mask)
		}
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = maskToolInputs(item, path, inputs, mask)
		}
		return items
	}

	if inputs.MatchString(path) {
		return mask(fmt.Sprint(value))
	}
	return value
}
