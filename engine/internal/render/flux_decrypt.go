package render

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
	"github.com/reckon-cd/reckon/store/model"
)

// Flux decrypts objects after the build, so that Kustomize can edit their plain fields. Only the files that Kustomize
// takes apart are decrypted before it.

// fluxReader reads the files of a Kustomization's build.
type fluxReader struct {
	build  *api.FluxKustomization
	inputs *files
	// decryptable holds the patches and the inputs of secretGenerators, by their paths in a kustomizeFS.
	decryptable map[string]bool
	// undecrypted is the first of those that is encrypted, if the build does not decrypt.
	undecrypted string
}

// note takes in a kustomization file that the build has read, which may be a component's.
func (f *fluxReader) note(folder string, file types.Kustomization) error {
	if len(file.HelmCharts) > 0 {
		return errors.New("helmCharts is not available in a Flux Kustomization; use a HelmRelease")
	}
	var names []string
	for _, generator := range file.SecretGenerator {
		names = append(names, generator.EnvSources...)
		for _, source := range generator.FileSources {
			names = append(names, source[strings.Index(source, "=")+1:])
		}
	}
	for _, patch := range file.Patches {
		names = append(names, patch.Path)
	}
	for _, patch := range file.PatchesStrategicMerge { //nolint:staticcheck // Repositories still have this field.
		names = append(names, string(patch))
	}
	for _, name := range names {
		f.decryptable[path.Join(folder, name)] = true
	}
	return nil
}

func (f *fluxReader) read(name string, at location) ([]byte, error) {
	data, err := at.files.read(at.relative)
	switch {
	case err != nil || !f.decryptable[name] || !sops.Encrypted(data):
		return data, err
	case !f.build.Decrypt:
		f.undecrypted = cmp.Or(f.undecrypted, at.relative)
		return data, nil
	}
	a, err := f.inputs.unsealEdited(unsealQuestion{Name: at.relative, Data: data, Keys: f.build.KeySecret})
	f.inputs.secretInputs = append(f.inputs.secretInputs, a.Secrets...)
	return a.Data, err
}

const decryptionRemedy = "add 'decryption: {provider: sops}' to the Kustomization"

func isEncrypted(o *manifest.Object) bool {
	mac, _, _ := unstructured.NestedString(o.Object, "sops", "mac")
	return mac != ""
}

// decryptObjects decrypts whole objects, and those values of Secrets that are encrypted files.
func (r fluxRender) decryptObjects(k *api.FluxKustomization, objects []*manifest.Object) error {
	for _, o := range objects {
		var err error
		switch decrypts := k.Decrypt && !manifest.FluxNoDecrypt.On(o); {
		case decrypts && isEncrypted(o):
			err = r.decryptObject(o, k.KeySecret)
		case decrypts && manifest.IsSecret(o):
			err = r.decryptEntries(o, k.KeySecret)
		case isEncrypted(o) && manifest.IsSecret(o):
			err = fmt.Errorf("%s is encrypted with SOPS; %s", describe(o), decryptionRemedy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r fluxRender) decryptObject(o *manifest.Object, keys model.ResourceKey) error {
	data, err := json.Marshal(o.Object)
	if err != nil {
		return err
	}
	// The name's ending chooses the format of the answer.
	const name = "object.json"
	a, err := r.inputs.unsealEdited(unsealQuestion{Name: name, Data: data, Keys: keys})
	if err != nil {
		r.inputs.failure = errors.New(strings.Replace(err.Error(), name, describe(o), 1))
		return r.inputs.failure
	}

	var plain manifest.Object
	if err := kjson.Unmarshal(a.Data, &plain.Object); err != nil {
		return err
	}
	secrets.Conceal(&plain, secrets.DifferingFields(&plain, o)...)
	*o = plain
	return nil
}

func (r fluxRender) decryptEntries(secret *manifest.Object, keys model.ResourceKey) error {
	entries, _ := secret.Object["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		// An entry that is not base64 is refused later.
		data, _ := secretEntry("data", key, entries[key])
		if !sops.Encrypted(data) {
			continue
		}
		name := describe(secret) + ": " + strings.Replace(key, ".dockerconfigjson", ".dockerconfig.json", 1)
		a, err := r.inputs.unsealEdited(unsealQuestion{Name: name, Data: data, Keys: keys})
		if err != nil {
			return err
		}
		entries[key] = base64.StdEncoding.EncodeToString(a.Data)
	}
	return nil
}
