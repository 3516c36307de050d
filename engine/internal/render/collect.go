package render

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	maxObjects  = 10000
	maxSize     = 64 << 20
	maxWarnings = 20
	notAnObject = "not a Kubernetes object, since it has no kind; give it one, or leave the file out with directory.exclude"
)

// collector checks what a tool made, and brings each object to the form that is applied.
type collector struct {
	job Job
	Output
	hasNamespace bool
	size         int
	// targets are those of the Canaries.
	targets []model.ResourceKey
	// These are of the source at hand: its placeholders are to be replaced; all of its values may be secret.
	pending *Pending
	opaque  bool
}

// addNamespace makes an object of managedNamespaceMetadata, unless git has one.
func (c *collector) addNamespace() error {
	m := c.job.NamespaceMetadata
	if c.hasNamespace || len(m.Labels)+len(m.Annotations) == 0 {
		return nil
	}
	o := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	annotations := map[string]string{manifest.UntrackedAnnotation: "true"}
	maps.Copy(annotations, m.Annotations)
	o.SetName(c.job.Namespace)
	o.SetLabels(m.Labels)
	o.SetAnnotations(annotations)
	return c.addObject(o)
}

func (c *collector) warn(kind model.ConditionType, format string, values ...any) {
	condition := model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)}
	if len(c.Conditions) < maxWarnings && !slices.Contains(c.Conditions, condition) {
		c.Conditions = append(c.Conditions, condition)
	}
}

func isObject(value any) bool {
	fields, _ := value.(map[string]any)
	kind, _ := fields["kind"].(string)
	return kind != ""
}

// listItems returns the items of a List.
func listItems(fields map[string]any) ([]any, bool) {
	value, has := fields["items"]
	items, isList := value.([]any)
	return items, isList || has && value == nil && fields["spec"] == nil && fields["status"] == nil
}

// add takes an object or a list. place says where it came from.
func (c *collector) add(place string, value any) error {
	if !isObject(value) {
		return fmt.Errorf("%s: %s", place, notAnObject)
	}
	fields, _ := value.(map[string]any)
	if items, ok := listItems(fields); ok {
		for i, item := range items {
			if err := c.add(fmt.Sprintf("%s: items[%d]", place, i), item); err != nil {
				return err
			}
		}
		return nil
	}
	if err := c.addObject(&manifest.Object{Object: fields}); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

func (c *collector) addObject(o *manifest.Object) error {
	if keep, err := c.admit(o); err != nil || !keep {
		return err
	}
	if err := checkIdentity(o); err != nil {
		return err
	}
	err := cmp.Or(manifest.CheckDepth(o.Object), tidy(o))
	if err == nil && manifest.IsSecret(o) && c.pending == nil {
		err = foldSecret(o.Object)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
	}
	if c.opaque {
		secrets.Conceal(o, secrets.Everything)
	}
	if len(c.Objects) == maxObjects {
		return fmt.Errorf("there are over %d objects; split the application", maxObjects)
	}
	c.hasNamespace = c.hasNamespace || o.GetKind() == "Namespace" && o.GetName() == c.job.Namespace
	data, err := json.Marshal(o.Object)
	if c.size += len(data); c.size > maxSize {
		return fmt.Errorf("the objects are over %d MiB in all; split the application", maxSize>>20)
	}
	c.Objects = append(c.Objects, data)
	return err
}

func checkIdentity(o *manifest.Object) error {
	metadata, _ := o.Object["metadata"].(map[string]any)
	_, textual := metadata["namespace"].(string)
	switch version, err := schema.ParseGroupVersion(o.GetAPIVersion()); {
	case err != nil || version.Version == "":
		return fmt.Errorf("the %s has no usable apiVersion; give it one, such as v1 or apps/v1", o.GetKind())
	case o.GetName() == "" && metadata["name"] != nil, !textual && metadata["namespace"] != nil:
		return fmt.Errorf("the name or namespace of the %s is not text; quote it", o.GetKind())
	case o.GetName() == "" && (o.GetGenerateName() == "" || manifest.HookOf(o) == nil):
		return fmt.Errorf("the %s has no metadata.name; give it one, since only a hook may have generateName alone", o.GetKind())
	}
	return nil
}

// admit decides whether an object goes to the cluster.
func (c *collector) admit(o *manifest.Object) (bool, error) {
	kind, name := o.GroupVersionKind().GroupKind().String(), o.GetKind()+" "+o.GetName()
	configures := kind == "AppProject.argoproj.io" || kind == "ConfigManagementPlugin.argoproj.io" ||
		manifest.IsSecret(o) && o.GetLabels()[argocd.SecretTypeLabel] != ""
	switch {
	case strings.HasSuffix(kind, ".kustomize.config.k8s.io"):
		return false, errors.New("this is a kustomization, which a directory source does not build; remove spec.source.directory, or exclude the file")
	case configures && !slices.Contains(c.job.Passthrough, "Application"):
		c.warn(model.ExcludedResourceWarning, "skipped %s, since git may not configure the node; put it in conf.d/%s.yaml there", name, o.GetName())
		return false, nil
	case slices.Contains(c.job.Passthrough, "Canary"):
	case kind == "AlertProvider.flagger.app":
		c.warn(model.ExcludedResourceWarning, "skipped %s, since reckon has notifications of its own; set those in reckon.yaml", name)
		return false, nil
	case kind == "Canary.flagger.app":
		c.noteTarget(o)
	}
	c.checkAnnotations(o, name)
	return true, nil
}

func (c *collector) checkAnnotations(o *manifest.Object, name string) {
	for _, option := range manifest.ListAnnotation(o, manifest.SyncOptionsAnnotation) {
		if err := manifest.CheckSyncOption(option); err != nil {
			c.warn(model.RenderWarning, "the sync options of %s: %v", name, err)
		}
	}
	policies := []string{"BeforeHookCreation", "HookSucceeded", "HookFailed"}
	for _, policy := range manifest.ListAnnotation(o, manifest.ArgoPrefix+"hook-delete-policy") {
		if !slices.Contains(policies, policy) {
			c.warn(model.RenderWarning, "%s has the unknown hook-delete-policy %q; %s", name, policy, suggest.Hint(policy, policies))
		}
	}
	if _, valid := manifest.WaveOf(o); !valid {
		c.warn(model.RenderWarning, "the sync wave of %s is not a whole number, so it counts as 0", name)
	}
	for _, stage := range manifest.ListAnnotation(o, manifest.ArgoPrefix+"hook") {
		if !slices.Contains(model.Stages, model.Stage(stage)) && stage != "Skip" {
			c.warn(model.RenderWarning, "%s has the hook %q, which never runs", name, stage)
		}
	}
}

// tidy drops what a server wrote, as in the output of kubectl get.
func tidy(o *manifest.Object) error {
	delete(o.Object, "status")
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, field)
	}
	annotations, _ := metadata["annotations"].(map[string]any)
	delete(annotations, manifest.LastApplied)
	for _, field := range []string{"labels", "annotations"} {
		if _, isMap := metadata[field].(map[string]any); !isMap && metadata[field] != nil {
			return fmt.Errorf("metadata.%s must hold keys with values; check its indentation", field)
		}
	}
	return nil
}

// foldSecret moves stringData into data, since a key applied through stringData
// is never removed. It checks the values here because the server's errors quote them.
func foldSecret(secret map[string]any) error {
	folded := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret[field].(map[string]any)
		if !isMap && secret[field] != nil {
			return fmt.Errorf("%s must hold keys with values; check its indentation", field)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			text, isText := entries[key].(string)
			if !isText && entries[key] != nil {
				return fmt.Errorf("%s.%s is not text; quote it", field, key)
			}
			plain := []byte(text)
			if field == "data" {
				var err error
				if plain, err = base64.StdEncoding.DecodeString(text); err != nil {
					return fmt.Errorf("data.%s is not base64; encode it, or move it under stringData", key)
				}
			}
			folded[key] = base64.StdEncoding.EncodeToString(plain)
		}
		delete(secret, field)
	}
	if len(folded) > 0 {
		secret["data"] = folded
	}
	return nil
}
