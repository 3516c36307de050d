package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// overrideKustomization replaces the source's kustomization by a copy with the Application's overrides.
func (k *kustomizeFS) overrideKustomization(name string) error {
	name, _, err := k.files.stat(name)
	if err != nil {
		return err
	}
	data, err := k.files.read(name)
	if err != nil {
		return err
	}
	var kustomization types.Kustomization
	if err := kustomization.Unmarshal(manifest.OnlyDocument(data)); err != nil {
		return explainKustomize(err, k.files)
	}
	kustomization.FixKustomization()

	if err := applyOverrides(&kustomization, k.expandedOverrides()); err != nil {
		return err
	}
	k.edited[path.Join(mountPoint, name)], err = yaml.Marshal(kustomization)
	return err
}

// expandedOverrides returns spec.source.kustomize with its build variables replaced,
// and without the missing components that it allows to be ignored.
func (k *kustomizeFS) expandedOverrides() api.Kustomize {
	o := k.task.Kustomize
	for i, image := range o.Images {
		o.Images[i] = k.files.expand(image)
	}
	for key, value := range o.CommonLabels {
		o.CommonLabels[key] = k.files.expand(value)
	}
	if o.CommonAnnotationsEnvsubst {
		for key, value := range o.CommonAnnotations {
			o.CommonAnnotations[key] = k.files.expand(value)
		}
	}

	if o.IgnoreMissingComponents {
		isMissing := func(component string) bool { return !k.files.exists(path.Join(k.task.Path, component)) }
		o.Components = slices.DeleteFunc(slices.Clone(o.Components), isMissing)
	}
	return o
}

// applyOverrides applies an Application's overrides as 'kustomize edit' would.
func applyOverrides(k *types.Kustomization, o api.Kustomize) error {
	k.NamePrefix = cmp.Or(o.NamePrefix, k.NamePrefix)
	k.NameSuffix = cmp.Or(o.NameSuffix, k.NameSuffix)
	k.Namespace = cmp.Or(o.Namespace, k.Namespace)

	for _, text := range o.Images {
		k.Images = setImage(k.Images, parseImage(text))
	}
	for _, replica := range o.Replicas {
		k.Replicas = slices.DeleteFunc(k.Replicas, func(r types.Replica) bool { return r.Name == replica.Name })
		k.Replicas = append(k.Replicas, types.Replica{Name: replica.Name, Count: replica.Count})
	}
	for _, patch := range o.Patches {
		k.Patches = append(k.Patches, kustomizePatch(patch))
	}
	for _, component := range o.Components {
		if !slices.Contains(k.Components, component) {
			k.Components = append(k.Components, component)
		}
	}

	if err := addPairs(&k.CommonAnnotations, o.CommonAnnotations, o.ForceCommonAnnotations, "Annotations"); err != nil {
		return err
	}
	return addPairs(labelsToEdit(k, o), o.CommonLabels, o.ForceCommonLabels, "Labels")
}

// labelsToEdit returns the map of the kustomization that the Application's labels belong in.
func labelsToEdit(k *types.Kustomization, o api.Kustomize) *map[string]string {
	if !o.LabelWithoutSelector {
		return &k.CommonLabels //nolint:staticcheck // The field is deprecated, but it is the one that Argo CD sets.
	}

	i := slices.IndexFunc(k.Labels, func(l types.Label) bool {
		return !l.IncludeSelectors && l.IncludeTemplates == o.LabelIncludeTemplates
	})
	if i < 0 {
		i = len(k.Labels)
		k.Labels = append(k.Labels, types.Label{IncludeTemplates: o.LabelIncludeTemplates})
	}
	return &k.Labels[i].Pairs
}

// addPairs adds labels or annotations. Without force, it refuses a key that is already set.
func addPairs(pairs *map[string]string, added map[string]string, force bool, field string) error {
	if *pairs == nil {
		*pairs = added
		return nil
	}

	for _, key := range slices.Sorted(maps.Keys(added)) {
		if _, isSet := (*pairs)[key]; isSet && !force {
			const format = "spec.source.kustomize.common%s: the kustomization already sets %q; " +
				"set forceCommon%[1]s to replace it"
			return fmt.Errorf(format, field, key)
		}
		(*pairs)[key] = added[key]
	}
	return nil
}

// parseImage reads [old=]new[:tag][@digest].
func parseImage(text string) types.Image {
	old, reference, renamed := strings.Cut(text, "=")
	if !renamed {
		reference = text
	}
	name, imageDigest, _ := strings.Cut(reference, "@")

	// A colon before the last slash belongs to a registry's port.
	tag := ""
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}

	if renamed {
		return types.Image{Name: old, NewName: name, NewTag: tag, Digest: imageDigest}
	}
	return types.Image{Name: name, NewTag: tag, Digest: imageDigest}
}

// setImage replaces an image's entry. A part given as * keeps its value.
func setImage(images []types.Image, image types.Image) []types.Image {
	i := slices.IndexFunc(images, func(other types.Image) bool { return other.Name == image.Name })
	if i < 0 {
		i = len(images)
		images = append(images, types.Image{})
	}

	choose := func(given, old string) string {
		if given == "*" {
			return old
		}
		return given
	}
	old := images[i]
	images[i] = types.Image{
		Name:    image.Name,
		NewName: choose(image.NewName, old.NewName),
		NewTag:  choose(image.NewTag, old.NewTag),
		Digest:  choose(image.Digest, old.Digest),
	}
	return images
}

func kustomizePatch(p api.Patch) types.Patch {
	patch := types.Patch{Path: p.Path, Patch: p.Patch}
	if len(p.Options) > 0 {
		patch.Options = &types.PatchArgs{
			AllowNameChange: p.Options["allowNameChange"],
			AllowKindChange: p.Options["allowKindChange"],
		}
	}
	if t := p.Target; t != nil {
		kind := resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}
		patch.Target = &types.Selector{
			ResId:              resid.ResId{Gvk: kind, Name: t.Name, Namespace: t.Namespace},
			LabelSelector:      t.LabelSelector,
			AnnotationSelector: t.AnnotationSelector,
		}
	}
	return patch
}
