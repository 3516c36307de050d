package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

func (r fluxRender) renderKustomization() ([]*manifest.Object, error) {
	tree, err := r.compose(r.Files)
	if err != nil {
		return nil, err
	}
	k := r.Kustomization
	objects, undecrypted, err := r.kustomize(tree, k)
	if err != nil {
		return nil, err
	}

	extended, err := flux.WithCopyInGit(r.FluxBuild, objects, r.OnNode)
	if err == nil && extended != nil {
		k = extended
		objects, undecrypted, err = r.kustomize(tree, k)
	}
	if err != nil {
		return nil, err
	}
	if undecrypted != "" {
		const format = "%s is used as it is, though SOPS has encrypted it; %s"
		r.out.warn(model.RenderWarning, format, undecrypted, decryptionRemedy)
	}

	if err := r.decryptObjects(k, objects); err != nil {
		return nil, err
	}
	r.concealInputs(objects)
	if err := r.substitute(k, objects); err != nil {
		return nil, err
	}
	for _, o := range objects {
		r.addMetadata(o, k.CommonMetadata, manifest.FluxPrefix)
		role := manifest.RoleObject
		if manifest.HandsOffMark(o) != "" {
			role = manifest.RoleSkipped
		}
		setRole(o, role)
	}
	return objects, nil
}

// kustomize builds a Kustomization's folder, with its edits made in the folder's own kustomization file.
// undecrypted names a file that the build would have decrypted, had it been told to.
func (r fluxRender) kustomize(
	tree Tree, k *api.FluxKustomization,
) (objects []*manifest.Object, undecrypted string, err error) {
	source := r.inputs.mount(tree)
	if err := checkKustomizationPath(k.Path, source); err != nil {
		return nil, "", err
	}
	name, file, err := r.kustomizationFile(k.Path, source)
	if err != nil {
		return nil, "", err
	}
	editForFlux(&file, k, source)
	// Kustomize refuses a file with nothing in it, and Flux takes an empty folder for no objects.
	if reflect.ValueOf(file).IsZero() {
		return nil, "", nil
	}
	content, err := yaml.Marshal(file)
	if err != nil {
		return nil, "", err
	}

	t := task{Job: r.out.job, Path: k.Path}
	t.LoadAnywhere = true
	fsys := newKustomizeFS(t, r.inputs.mount(withFile(tree, name, content)), r.out)
	fsys.flux = &fluxReader{build: k, inputs: r.inputs, decryptable: map[string]bool{}}
	objects, err = fsys.buildObjects(name)
	// Flux drops a kustomization file that has been listed as a resource.
	isKustomizes := func(o *manifest.Object) bool { return o.GroupVersionKind().Group == "kustomize.config.k8s.io" }
	return slices.DeleteFunc(objects, isKustomizes), fsys.flux.undecrypted, err
}

func checkKustomizationPath(name string, source *files) error {
	_, mode, err := source.stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		const format = "the path does not exist at this revision, or is ignored; check spec.path%s"
		return fmt.Errorf(format, suggestFolder(name, source))
	case err == nil && !mode.IsDir():
		return errors.New("the path is a file; set spec.path to its folder")
	}
	return err
}

// kustomizationFile reads the kustomization of a folder, or generates one.
func (r fluxRender) kustomizationFile(folder string, source *files) (name string, file types.Kustomization, err error) {
	name = kustomizationIn(folder, source)
	if name == "" {
		file.Resources, err = listManifests(folder, ".", source)
		return path.Join(folder, konfig.DefaultKustomizationFileName()), file, err
	}

	data, err := source.read(name)
	if err != nil {
		return "", file, err
	}
	data = manifest.OnlyDocument(data)
	if err := yaml.Unmarshal(data, &file); err != nil {
		return "", file, explainKustomize(fmt.Errorf("%s: %w", name, err), source)
	}
	if err := yaml.UnmarshalStrict(data, &types.Kustomization{}); err != nil {
		const format = "%s has a key that is unknown or set twice, which Flux passes over too; try 'kustomize build'"
		r.out.warn(model.RenderWarning, format, name)
	}
	if len(file.Resources) == 0 {
		// Flux does this so that Kustomize accepts an empty file, and the objects then have its annotation.
		file.BuildMetadata = []string{types.OriginAnnotations}
	}
	return name, file, nil
}

// listManifests returns the YAML files below root/folder, and in their place each folder that has a kustomization.
func listManifests(root, folder string, source *files) (resources []string, err error) {
	names, err := source.list(path.Join(root, folder))
	if err != nil {
		return nil, err
	}
	for _, base := range slices.Sorted(maps.Keys(names)) {
		name := path.Join(folder, base)
		var found []string
		switch isFolder := names[base].IsDir(); {
		case isFolder && kustomizationIn(path.Join(root, name), source) == "":
			found, err = listManifests(root, name, source)
		case isFolder:
			found = []string{"./" + name}
		case path.Ext(base) == ".yaml" || path.Ext(base) == ".yml":
			found, err = []string{"./" + name}, checkManifests(path.Join(root, name), source)
		}
		if err != nil {
			return nil, err
		}
		resources = append(resources, found...)
	}
	return resources, nil
}

// checkManifests refuses a file with anything but objects in it. To skip it might prune an object with a typing error.
func checkManifests(name string, source *files) error {
	data, err := source.read(name)
	if err != nil {
		return err
	}
	docs, err := manifest.Split(name, data)
	if err != nil {
		return fmt.Errorf("%s:%w", name, err)
	}
	return forEachDocument(name, docs, func(line int, value any) error {
		if fields, isMap := value.(map[string]any); isObject(value) || isMap && len(fields) == 0 {
			return nil
		}
		const format = "%s:%d: not a Kubernetes object, since it has no kind; " +
			"name the file in .sourceignore, or give the folder a kustomization.yaml"
		return fmt.Errorf(format, name, line)
	})
}

func editForFlux(file *types.Kustomization, k *api.FluxKustomization, source *files) {
	file.Namespace = cmp.Or(k.TargetNamespace, file.Namespace)
	file.NamePrefix = cmp.Or(k.NamePrefix, file.NamePrefix)
	file.NameSuffix = cmp.Or(k.NameSuffix, file.NameSuffix)
	addEdits(file, k.Edits)
	for _, component := range k.Components {
		if !k.IgnoreMissingComponents || source.exists(path.Join(k.Path, component)) {
			file.Components = append(file.Components, component)
		}
	}
	if len(k.BuildMetadata) > 0 {
		file.BuildMetadata = k.BuildMetadata
	}
}

func addEdits(file *types.Kustomization, edits api.Edits) {
	for _, patch := range edits.Patches {
		file.Patches = append(file.Patches, kustomizePatch(patch))
	}
	for _, image := range edits.Images {
		i := slices.IndexFunc(file.Images, func(other types.Image) bool { return other.Name == image.Name })
		if i < 0 {
			i = len(file.Images)
			file.Images = append(file.Images, types.Image{Name: image.Name})
		}
		entry := &file.Images[i]
		entry.NewName = cmp.Or(image.NewName, entry.NewName)
		if image.NewTag != "" || image.Digest != "" {
			entry.NewTag, entry.Digest = image.NewTag, image.Digest
		}
	}
}
