package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// edit applies an Application's overrides as 'kustomize edit' would.
func edit(k *types.Kustomization, o api.Kustomize) (err error) {
	k.NamePrefix, k.NameSuffix = cmp.Or(o.NamePrefix, k.NamePrefix), cmp.Or(o.NameSuffix, k.NameSuffix)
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
	if k.CommonAnnotations, err = addPairs(k.CommonAnnotations, o.CommonAnnotations, o.ForceCommonAnnotations, "Annotations"); err != nil {
		return err
	}
	if !o.LabelWithoutSelector {
		k.CommonLabels, err = addPairs(k.CommonLabels, o.CommonLabels, o.ForceCommonLabels, "Labels") //nolint:staticcheck // What Argo CD sets.
		return err
	}
	i := slices.IndexFunc(k.Labels, func(l types.Label) bool { return !l.IncludeSelectors && l.IncludeTemplates == o.LabelIncludeTemplates })
	if i < 0 {
		i, k.Labels = len(k.Labels), append(k.Labels, types.Label{IncludeTemplates: o.LabelIncludeTemplates})
	}
	k.Labels[i].Pairs, err = addPairs(k.Labels[i].Pairs, o.CommonLabels, o.ForceCommonLabels, "Labels")
	return err
}

func addPairs(pairs, added map[string]string, force bool, field string) (map[string]string, error) {
	if pairs == nil {
		return added, nil
	}
	for _, key := range slices.Sorted(maps.Keys(added)) {
		if _, taken := pairs[key]; taken && !force {
			return nil, fmt.Errorf("spec.source.kustomize.common%s: the kustomization already sets %q; set forceCommon%[1]s to replace it", field, key)
		}
		pairs[key] = added[key]
	}
	return pairs, nil
}

// parseImage reads [old=]new[:tag][@digest].
func parseImage(text string) (image types.Image) {
	old, reference, renamed := strings.Cut(text, "=")
	if !renamed {
		reference = text
	}
	image.Name, image.Digest, _ = strings.Cut(reference, "@")
	// A colon before the last slash is a registry's port.
	if colon := strings.LastIndex(image.Name, ":"); colon > strings.LastIndex(image.Name, "/") {
		image.Name, image.NewTag = image.Name[:colon], image.Name[colon+1:]
	}
	if renamed {
		image.Name, image.NewName = old, image.Name
	}
	return image
}

// setImage replaces an image's entry. A part given as * keeps its value.
func setImage(images []types.Image, image types.Image) []types.Image {
	i := slices.IndexFunc(images, func(other types.Image) bool { return other.Name == image.Name })
	if i < 0 {
		i, images = len(images), append(images, types.Image{})
	}
	keep := func(given, old string) string {
		if given == "*" {
			return old
		}
		return given
	}
	old := images[i]
	images[i] = types.Image{
		Name: image.Name, NewName: keep(image.NewName, old.NewName),
		NewTag: keep(image.NewTag, old.NewTag), Digest: keep(image.Digest, old.Digest),
	}
	return images
}

func kustomizePatch(p api.Patch) types.Patch {
	patch := types.Patch{Path: p.Path, Patch: p.Patch}
	if len(p.Options) > 0 {
		patch.Options = &types.PatchArgs{AllowNameChange: p.Options["allowNameChange"], AllowKindChange: p.Options["allowKindChange"]}
	}
	if t := p.Target; t != nil {
		patch.Target = &types.Selector{
			ResId:         resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace},
			LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
		}
	}
	return patch
}
