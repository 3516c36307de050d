package flux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// After 'flux bootstrap', git holds a copy of the two objects that lead to it. Flux follows that copy. In reckon the
// objects of conf.d hold, so that git cannot point the node elsewhere. Git's copy of a Kustomization may only add to
// the fields of its build, which is how people turn on decryption or patch all its children.

// buildFields are those that git's copy may add.
var buildFields = []string{
	"patches", "patchesStrategicMerge", "patchesJson6902", "images", "components", "ignoreMissingComponents",
	"targetNamespace", "namePrefix", "nameSuffix", "commonMetadata", "buildMetadata", "decryption", "postBuild",
}

// nodeFields are those in which a difference means nothing, since the node has settings of its own for them.
var nodeFields = []string{"interval", "retryInterval", "timeout", "secretRef", "certSecretRef", "proxySecretRef"}

// OnNode lists the fields of the objects in conf.d.
func OnNode(definitions []*Definition) api.FluxOnNode {
	all := api.FluxOnNode{}
	for _, def := range definitions {
		var o manifest.Object
		_ = json.Unmarshal([]byte(def.written), &o.Object) // An object that is not JSON has an error of its own.
		all[def.Name()] = specFields(&o)
	}
	return all
}

// specFields returns each field of an object's spec as JSON.
func specFields(o *manifest.Object) map[string]string {
	fields := map[string]string{}
	spec, _ := o.Object["spec"].(map[string]any)
	for name, value := range spec {
		if text, isText := value.(string); isText && name == "path" {
			value = api.PathFromRoot(text)
		}
		data, _ := json.Marshal(value) // It was decoded from JSON.
		fields[name] = string(data)
	}
	return fields
}

// differencesFromNode warns of each field that git's copy of an object sets in vain.
func differencesFromNode(o *manifest.Object, onNode map[string]string) (warnings []string) {
	inGit := specFields(o)
	for _, name := range slices.Sorted(maps.Keys(inGit)) {
		nodes, isOnNode := onNode[name]
		isAdded := !isOnNode && o.GetKind() == kustomizationKind && slices.Contains(buildFields, name)
		if inGit[name] == cmp.Or(nodes, "false") || isAdded || slices.Contains(nodeFields, name) {
			continue
		}
		const format = "git gives the %s another spec.%s than conf.d does, and conf.d holds; " +
			"to follow git, change it there"
		warnings = append(warnings, fmt.Sprintf(format, idOf(o), name))
	}
	return warnings
}

// WithCopyInGit returns the build of a Kustomization of conf.d, with what its copy among some objects adds.
// It returns nil if there is no such copy, or that adds nothing.
func WithCopyInGit(
	build api.FluxBuild, objects []*manifest.Object, onNode api.FluxOnNode,
) (*api.FluxKustomization, error) {
	id := objectID{kind: kustomizationKind, namespace: build.Namespace, name: build.Name}
	fields := maps.Clone(onNode[id.fullName()])
	isCopy := func(o *manifest.Object) bool { return isFluxGroup(o.GroupVersionKind().Group) && idOf(o) == id }
	i := slices.IndexFunc(objects, isCopy)
	if i < 0 || fields == nil {
		return nil, nil
	}

	own := len(fields)
	for name, value := range specFields(objects[i]) {
		if _, isOnNode := fields[name]; !isOnNode && slices.Contains(buildFields, name) {
			fields[name] = value
		}
	}
	if len(fields) == own {
		return nil, nil
	}
	return readBuild(id, fields)
}

func readBuild(id objectID, fields map[string]string) (*api.FluxKustomization, error) {
	spec := map[string]api.JSON{}
	for name, value := range fields {
		spec[name] = api.JSON(value)
	}
	data, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	node, err := decode.ParseRendered(data)
	if err != nil {
		return nil, err
	}

	d := decode.New("git's copy of the " + id.String())
	read := readSpec[kustomizationSpec](d, node)
	read.checkBuild(d)
	return new(read.build(id)), d.ProblemsWithoutLines().Err()
}
