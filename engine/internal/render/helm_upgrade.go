package render

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// reckon renders each chart as an install, as 'helm template' does. A chart may count on 'helm upgrade' to keep a
// generated password, though: it makes its Secret in a hook that only an install runs, or looks it up only if the
// release is an upgrade. Such values are taken from the cluster. Nothing else follows the chart's upgrade path.

// releaseState matches what tells a template whether it is rendered for an install or an upgrade.
var releaseState = regexp.MustCompile(`IsInstall|IsUpgrade|\.Revision\b`)

// podAnnotations is where a workload has the checksum of its Secret.
var podAnnotations = []string{"spec", "template", "metadata", "annotations"}

// keepInstalledValues gives Secrets and ConfigMaps the generated values that 'helm upgrade' would leave in them.
func (j *jobRun) keepInstalledValues(ctx context.Context) error {
	mayBeKept := func(o *manifest.Object) bool {
		return holdsData(o) && (j.output.AsksIfUpgrade || manifest.IsInstallOnlyHook(o))
	}
	if !j.output.Random || !slices.ContainsFunc(j.objects, mayBeKept) {
		return nil
	}

	later, err := j.probe(ctx, j.job.Later(), nil)
	if err != nil {
		return err
	}
	if later.failed {
		return errors.New("the chart fails in some renders and not in others; try 'helm template' a few times")
	}
	again := j.byID(later.objects)
	// An object whose very name is generated cannot be found in the cluster.
	objects := slices.DeleteFunc(slices.Clone(j.objects), func(o *manifest.Object) bool {
		return o.GetName() == "" || again[j.idOf(o)] == nil
	})
	candidates := slices.DeleteFunc(slices.Clone(objects), func(o *manifest.Object) bool {
		return !mayBeKept(o) || len(secrets.DifferingFields(o, again[j.idOf(o)])) == 0
	})

	installed, err := j.installedValues(ctx, candidates)
	if err != nil || len(installed) == 0 {
		return err
	}
	return j.keepGeneratedFields(objects, again, installed)
}

func holdsData(o *manifest.Object) bool {
	return manifest.IsSecret(o) || o.GetKind() == "ConfigMap" && o.GetAPIVersion() == "v1"
}

// installedValues returns by id what an upgrade would leave as it is of some objects. One that it would leave alone,
// but that has yet to be made, has a nil entry. The result is then not empty, so the generated fields are marked as
// secret from the first render on, and finding the object later causes no second sync.
func (j *jobRun) installedValues(
	ctx context.Context, candidates []*manifest.Object,
) (map[string]*manifest.Object, error) {
	upgrade := &jobRun{}
	if j.output.AsksIfUpgrade && len(candidates) > 0 {
		job := j.job
		job.AsUpgrade = true
		var err error
		if upgrade, err = j.probe(ctx, job, nil); err != nil {
			return nil, err
		}
	}

	// An upgrade that fails changes nothing. It has no objects here, so every candidate is left alone.
	upgraded := j.byID(upgrade.objects)
	installed := map[string]*manifest.Object{}
	keepsByLookup := false
	for _, o := range candidates {
		id := j.idOf(o)
		isLeftAlone := manifest.IsInstallOnlyHook(o) || upgraded[id] == nil
		if !isLeftAlone && !upgrade.hasAskedLookup() {
			continue
		}
		state, err := j.latestState(o)
		if err != nil {
			return nil, err
		}
		if !isLeftAlone && state != nil {
			if state, err = unchangedEntries(state, upgraded[id]); err != nil {
				return nil, err
			}
			keepsByLookup = keepsByLookup || state != nil
		}
		installed[id] = state
	}

	if keepsByLookup {
		addChecksums(installed, upgraded)
	}
	return installed, nil
}

// latestState returns an object as the cluster has it, or else as the previous render does, or nil. A hook is absent
// for a moment in each sync, which must not cost it its password.
func (j *jobRun) latestState(o *manifest.Object) (*manifest.Object, error) {
	j.rec.record(j.questionFor(o))
	live, err := j.findLive(o)
	if err != nil || live != nil {
		return live, err
	}
	previous, _, err := j.previous()
	return j.byID(previous)[j.idOf(o)], err
}

// unchangedEntries returns a Secret or a ConfigMap with only the entries that an upgrade leaves as they are, or nil
// if there are none.
func unchangedEntries(state, upgraded *manifest.Object) (*manifest.Object, error) {
	plainState, err := withStringData(state)
	if err != nil {
		return nil, err
	}

	unchanged := &manifest.Object{}
	unchanged.SetGroupVersionKind(state.GroupVersionKind())
	found := false
	// The entries that a Secret has under stringData in a render are under data in the cluster.
	for rendered, stored := range map[string]string{"data": "data", "stringData": "data", "binaryData": "binaryData"} {
		wanted, _ := upgraded.Object[rendered].(map[string]any)
		actual, _, _ := unstructured.NestedStringMap(plainState.Object, rendered) // The server allows only text.
		for key, value := range actual {
			if wanted[key] != value {
				continue
			}
			entry, _, _ := unstructured.NestedString(state.Object, stored, key)
			if err := unstructured.SetNestedField(unchanged.Object, entry, stored, key); err != nil {
				return nil, err
			}
			found = true
		}
	}
	if !found {
		return nil, nil
	}
	return unchanged, nil
}

// addChecksums adds the pod annotations that each workload has in an upgrade. In an install, the checksum of a
// generated Secret is random, and would restart the pods at every change of the chart's values.
func addChecksums(installed, upgraded map[string]*manifest.Object) {
	for id, o := range upgraded {
		annotations, found, _ := unstructured.NestedMap(o.Object, podAnnotations...) // Other kinds have none.
		if !found {
			continue
		}
		installed[id] = &manifest.Object{Object: map[string]any{}}
		_ = unstructured.SetNestedMap(installed[id].Object, annotations, podAnnotations...) // The object is empty.
	}
}
