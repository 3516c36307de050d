package render

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// postRender runs a release's post-renderers. They never see the files of crds/.
func (r fluxRender) postRender(all *releaseObjects) error {
	var groups [][]*manifest.Object
	done := releaseObjects{crds: all.crds}
	switch r.Release.PostRenderStrategy {
	case "nohooks":
		groups, done.hooks = append(groups, all.manifests), all.hooks
	case "separate":
		groups = append(groups, all.manifests, all.hooks)
	default:
		groups = append(groups, slices.Concat(all.manifests, all.hooks))
	}

	for _, objects := range groups {
		for i, edits := range r.Release.PostRenderers {
			var err error
			if objects, err = r.applyEdits(objects, edits); err != nil {
				return fmt.Errorf("postRenderers[%d]: %w", i, err)
			}
		}
		done.add(objects, false)
	}
	*all = done
	return nil
}

// applyEdits runs Kustomize on some objects.
func (r fluxRender) applyEdits(objects []*manifest.Object, edits api.Edits) ([]*manifest.Object, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	const name = "chart-output.yaml"
	var text []byte
	for _, o := range objects {
		data, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), data...)
	}
	file := types.Kustomization{Resources: []string{name}}
	addEdits(&file, edits)
	content, err := yaml.Marshal(file)
	if err != nil {
		return nil, err
	}

	tree := newFileTree()
	tree.addBytes(name, text)
	tree.addBytes(konfig.DefaultKustomizationFileName(), content)
	fsys := newKustomizeFS(task{Job: r.out.job, Path: "."}, r.inputs.mount(tree), r.out)
	fsys.flux = &fluxReader{decryptable: map[string]bool{}}
	return fsys.buildObjects(name)
}
