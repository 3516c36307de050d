package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
)

// collector checks what a tool made, and brings each object to the form that is applied.
type collector struct {
	Output
	job Job
	// hasNamespace is set once the destination namespace is among the objects.
	hasNamespace bool
	// size is the number of bytes in Objects.
	size          int
	canaryTargets []model.ResourceKey
	// releases are the charts that the current source has rendered.
	releases []release

	// sourceStart is the position in Objects of the current source's first object.
	sourceStart int
	// pending is set if the current source's placeholders are to be replaced.
	pending *Pending
	// opaque is set if any value of the current source may be a secret.
	opaque bool
}

func newCollector(job Job) *collector {
	return &collector{job: job, Output: Output{Plugins: map[int]string{}}}
}

func (c *collector) beginSource(position int, src Source) {
	c.sourceStart = len(c.Objects)
	c.opaque = c.job.Opaque
	if c.job.Resolve {
		c.pending = &Pending{Source: position, Folder: src.Path}
	}
}

func (c *collector) endSource() {
	if c.pending != nil {
		c.pending.First = c.sourceStart
		c.pending.End = len(c.Objects)
		c.Pending = append(c.Pending, *c.pending)
	}
	c.pending = nil
	c.releases = nil
	c.opaque = false
}

// addNamespace makes an object of managedNamespaceMetadata, unless git has one.
func (c *collector) addNamespace() error {
	metadata := c.job.NamespaceMetadata
	if c.hasNamespace || len(metadata.Labels)+len(metadata.Annotations) == 0 {
		return nil
	}

	annotations := map[string]string{manifest.UntrackedAnnotation: "true"}
	maps.Copy(annotations, metadata.Annotations)

	o := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	o.SetName(c.job.Namespace)
	o.SetLabels(metadata.Labels)
	o.SetAnnotations(annotations)
	return c.addObject(o)
}

func (c *collector) warn(kind model.ConditionType, format string, values ...any) {
	condition := model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)}
	if len(c.Conditions) < maxWarnings && !slices.Contains(c.Conditions, condition) {
		c.Conditions = append(c.Conditions, condition)
	}
}

// add takes an object or a list. Its errors start with origin, which says where the value came from.
func (c *collector) add(origin string, value any) error {
	if !isObject(value) {
		return fmt.Errorf("%s: %s", origin, notAnObject)
	}
	fields, _ := value.(map[string]any)

	if items, ok := listItems(fields); ok {
		for i, item := range items {
			if err := c.add(fmt.Sprintf("%s: items[%d]", origin, i), item); err != nil {
				return err
			}
		}
		return nil
	}

	if err := c.addObject(&manifest.Object{Object: fields}); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}

func (c *collector) addObject(o *manifest.Object) error {
	keep, err := c.admit(o)
	if err != nil || !keep {
		return err
	}
	if err := checkIdentity(o); err != nil {
		return err
	}
	if err := c.normalize(o); err != nil {
		return fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), c.maskSecretKey(err))
	}
	if c.opaque {
		secrets.Conceal(o, secrets.Everything)
	}

	if len(c.Objects) == maxObjects {
		return fmt.Errorf("there are over %d objects; split the application", maxObjects)
	}
	data, err := json.Marshal(o.Object)
	if err != nil {
		return err
	}
	c.size += len(data)
	if c.size > maxSize {
		return fmt.Errorf("the objects are over %d MiB in all; split the application", maxSize>>20)
	}

	c.Objects = append(c.Objects, data)
	if o.GetKind() == "Namespace" && o.GetName() == c.job.Namespace {
		c.hasNamespace = true
	}
	return nil
}

func (c *collector) normalize(o *manifest.Object) error {
	if err := manifest.CheckDepth(o.Object); err != nil {
		return err
	}
	dropServerFields(o)
	if err := checkMetadataMaps(o); err != nil {
		return err
	}

	if !manifest.IsSecret(o) {
		return nil
	}
	if err := checkSecret(o.Object); err != nil {
		return err
	}
	if c.pending != nil {
		// A Secret with placeholders is folded by Resolve, once they have been replaced.
		return nil
	}
	return foldSecret(o.Object)
}

// admit decides whether an object goes to the cluster.
func (c *collector) admit(o *manifest.Object) (bool, error) {
	kind := o.GroupVersionKind().GroupKind().String()
	name := o.GetKind() + " " + o.GetName()
	runsCanaries := !slices.Contains(c.job.Passthrough, "Canary")

	switch {
	case strings.HasSuffix(kind, ".kustomize.config.k8s.io"):
		return false, errors.New("this is a kustomization, which a directory source does not build; " +
			"remove spec.source.directory, or exclude the file")
	case o.GroupVersionKind().Group == model.FluxGroup && c.job.Flux == nil:
		const format = "%s has the apiVersion %s, which is only for the node's own configuration; " +
			"put it in conf.d there"
		return false, fmt.Errorf(format, name, o.GetAPIVersion())
	case configuresNode(o) && !slices.Contains(c.job.Passthrough, "Application"):
		const format = "skipped %s, since git may not configure the node; put it in conf.d/%s.yaml there"
		c.warn(model.ExcludedResourceWarning, format, name, o.GetName())
		return false, nil
	case runsCanaries && kind == "AlertProvider.flagger.app":
		const format = "skipped %s, since reckon has notifications of its own; set those in reckon.yaml"
		c.warn(model.ExcludedResourceWarning, format, name)
		return false, nil
	case runsCanaries && kind == "Canary.flagger.app":
		c.addCanaryTarget(o)
	}

	if c.job.Flux == nil {
		c.checkAnnotations(o, name)
	}
	return true, nil
}

// configuresNode reports whether an object is of a kind that reckon reads only from the node's own configuration.
func configuresNode(o *manifest.Object) bool {
	switch o.GroupVersionKind().GroupKind().String() {
	case "AppProject.argoproj.io", "ConfigManagementPlugin.argoproj.io":
		return true
	default:
		return manifest.IsSecret(o) && o.GetLabels()[argocd.SecretTypeLabel] != ""
	}
}

// checkAnnotations warns of Argo CD annotations that will not do what their author meant.
func (c *collector) checkAnnotations(o *manifest.Object, name string) {
	for _, option := range manifest.ListAnnotation(o, manifest.SyncOptionsAnnotation) {
		if err := manifest.CheckSyncOption(option); err != nil {
			c.warn(model.RenderWarning, "the sync options of %s: %v", name, err)
		}
	}

	policies := []string{"BeforeHookCreation", "HookSucceeded", "HookFailed"}
	for _, policy := range manifest.ListAnnotation(o, manifest.ArgoPrefix+"hook-delete-policy") {
		if !slices.Contains(policies, policy) {
			hint := suggest.Hint(policy, policies)
			c.warn(model.RenderWarning, "%s has the unknown hook-delete-policy %q; %s", name, policy, hint)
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
