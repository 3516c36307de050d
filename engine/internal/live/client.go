package live

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/health"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Client reads and writes one application's objects wherever they are: in the cluster
// or, for a child Application or a Canary, in reckon itself. Its users treat both alike.
type Client struct {
	// Conn is for what only makes sense in a cluster.
	Conn   *cluster.Conn
	Config *api.AppConfig
	Key    *secrets.Key

	target     string
	children   children.Tree
	lastSynced *lastSyncedRender
	// rendered lists the objects of the render that is being compared, and reader hands them out.
	rendered []desired.Object
	reader   desired.Reader
}

// childResource stands for the resource of every object that reckon keeps itself.
var childResource = schema.GroupVersionResource{Group: "reckon", Resource: "applications"}

// IsInternal reports whether an object is kept by reckon itself.
func IsInternal(ref cluster.Ref) bool { return ref.Resource == childResource }

func (c Client) app() string { return c.Config.App.Name }

func (c Client) runsCanary(key model.ResourceKey) bool {
	return api.IsCanaryKind(key) && !slices.Contains(c.Config.Settings.Passthrough, "Canary")
}

// Kind looks up how a kind is served.
func (c Client) Kind(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (cluster.Kind, error) {
	key := model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind}
	runsChild := key.IsChild() && !slices.Contains(c.Config.Settings.Passthrough, key.Kind)
	if runsChild || c.runsCanary(key) {
		return cluster.Kind{Resource: childResource, Namespaced: !runsChild}, nil
	}
	return c.Conn.Kind(ctx, gvk, asked)
}

// KindOfOwned looks up an object of the inventory, in any version that is still served.
func (c Client) KindOfOwned(ctx context.Context, entry model.InventoryEntry, asked time.Time) (cluster.Kind, error) {
	if entry.Key.IsChild() || c.runsCanary(entry.Key) {
		return cluster.Kind{Resource: childResource}, nil
	}
	gvk := schema.GroupVersionKind{Group: entry.Key.Group, Version: entry.Version, Kind: entry.Key.Kind}
	return c.Conn.AnyVersion(ctx, gvk, asked)
}

// Listed returns an object's version from a shared list, and when that list was begun.
func (c Client) Listed(
	ctx context.Context, i cluster.Interest, since schedule.Since,
) (model.LiveVersion, time.Time, error) {
	if !IsInternal(i.Ref) {
		return c.Conn.Listed(ctx, i, since)
	}
	object, err := c.getChild(i.Key)
	return cluster.VersionOf(object), time.Now(), err
}

// Get reads an object in full. It returns nil if there is none.
func (c Client) Get(ctx context.Context, ref cluster.Ref) (*manifest.Object, error) {
	if IsInternal(ref) {
		return c.getChild(ref.Key)
	}
	return c.Conn.Get(ctx, ref)
}

// DryRun returns what Apply would, and changes nothing.
func (c Client) DryRun(ctx context.Context, ref cluster.Ref, want *manifest.Object) (*manifest.Object, error) {
	if IsInternal(ref) {
		return c.applyChild(ref.Key, want, true)
	}
	return c.Conn.DryRun(ctx, ref, want, c.app())
}

// Apply writes an object, and returns it as it is then. The error may be a *cluster.Rejection.
func (c Client) Apply(ctx context.Context, ref cluster.Ref, want *manifest.Object) (*manifest.Object, error) {
	if IsInternal(ref) {
		return c.applyChild(ref.Key, want, false)
	}
	return c.Conn.Apply(ctx, ref, want, c.app())
}

// Delete deletes an object unless keep returns true for its current state. removal is for a child.
func (c Client) Delete(
	ctx context.Context, ref cluster.Ref, removal api.Removal, keep func(*manifest.Object) bool,
) error {
	if !IsInternal(ref) {
		return c.Conn.Delete(ctx, ref, c.Config.App.Sync.Options.Propagation, keep)
	}
	object, err := c.getChild(ref.Key)
	if err != nil || object == nil || keep(object) {
		return err
	}
	return c.children.Store.Prune(api.ChildID(ref.Key, c.target), removal)
}

// Options returns the sync options that hold for an object: the application's, and over them its own.
func (c Client) Options(o *manifest.Object) api.SyncOptions {
	options := c.Config.App.Sync.Options
	if c.isFlux() {
		options.Force = options.Force || manifest.FluxForce.On(o)
		options.KeepClientSideFields = manifest.FluxMerge.On(o)
	}
	return manifest.OptionsOf(o, options)
}

// IgnoredFields returns the rules that name the fields of an object whose live values stand.
func (c Client) IgnoredFields(ref cluster.Ref) []api.Ignore {
	if IsInternal(ref) {
		// Nothing but its parent writes a child, so it has no live values to respect.
		return nil
	}
	rules := slices.Concat(c.Config.App.Ignore, c.Config.Custom.Ignore)
	rules = slices.DeleteFunc(rules, func(rule api.Ignore) bool { return !rule.Selects(ref.Key) })
	if written := c.children.Store.CanaryFields(c.target, ref.Key); written.Pointers != nil {
		rules = append(rules, api.Ignore{JSONPointers: written.Pointers})
	}
	return rules
}

// Prepare makes of a desired object what is to be applied. current may be nil.
func (c Client) Prepare(ctx context.Context, ref cluster.Ref, want, current *manifest.Object) error {
	if c.Options(want).SkipValidation && !IsInternal(ref) {
		c.Conn.DropUnknown(ctx, ref, want)
	}
	if current == nil {
		return nil
	}
	compare.DropEmptyControllerFields(want, current)
	if rules := c.IgnoredFields(ref); len(rules) > 0 {
		if err := compare.KeepIgnoredFields(want, current, rules); err != nil {
			return fmt.Errorf("ignoreDifferences: %w", err)
		}
	}
	if c.isFlux() && !IsInternal(ref) {
		if err := c.keepFluxFields(ref.Key, want, current); err != nil {
			return err
		}
	}
	return c.keepAutoscaledReplicas(ctx, ref, want, current)
}

// NeedsLiveObject reports whether what Prepare makes of a desired object may depend on the live one.
func (c Client) NeedsLiveObject(it *Item, want *manifest.Object) bool {
	mayKeepValues := compare.HasEmptyValue(want.Object) || compare.OmitsReplicas(want) || c.isFlux()
	return len(c.IgnoredFields(it.Ref())) > 0 || !it.Absent() && !IsInternal(it.Ref()) && mayKeepValues
}

// summaryFormat must go up when Summarize notes more, or when a rule of package health changes.
// Each object is then read once more.
const summaryFormat = 1

// Summarize makes the entry of a live object, which is nil if absent. The verdicts of
// earlier, which may be nil too, hold for as long as only status and bookkeeping change.
func (c Client) Summarize(o *manifest.Object, readAt time.Time, earlier *Entry) *Entry {
	if o == nil {
		return &Entry{Observed: model.Observed{Health: model.Missing}, ReadAt: readAt}
	}
	content, _ := json.Marshal(compare.Content(o, nil)) // It came from JSON.
	result, scriptErr := c.health(o)
	own := manifest.OptionsOf(o, api.SyncOptions{})
	wave, _ := manifest.WaveOf(o)
	e := &Entry{ReadAt: readAt, Observed: model.Observed{
		LiveVersion:   cluster.VersionOf(o),
		Format:        summaryFormat,
		Content:       c.Key.Hash(content),
		Images:        secrets.Images(o, c.Key.Mask),
		Unstarted:     isUnstarted(o),
		Health:        result.Health,
		Message:       model.Clip(result.Message),
		HealthMayLast: result.MayLast,
		ScriptFailed:  scriptErr != nil,
		IgnoreHealth:  manifest.IgnoresHealth(o),
		MarkedFor:     c.Conn.MarkedFor(o),
		PruneOption:   string(own.Prune),
		KeepPolicy:    c.keepPolicy(o),
		PruneLast:     own.PruneLast,
		Wave:          wave,
		Extraneous:    manifest.IsExtraneous(o),
		Untracked:     manifest.Annotation(o, manifest.UntrackedAnnotation) != "",
		Deleting:      o.GetDeletionTimestamp() != nil,
		HasOwner:      len(o.GetOwnerReferences()) > 0,
	}}

	if earlier == nil || earlier.UID != e.UID {
		return e
	}
	if e.MarkedFor == "" {
		e.Concealed = earlier.Concealed
	}
	if earlier.Content == e.Content {
		e.Verdicts, e.DriftState = earlier.Verdicts, earlier.DriftState
	}
	return e
}

func isUnstarted(o *manifest.Object) bool {
	generation, _, _ := unstructured.NestedInt64(o.Object, "status", "observedGeneration")
	return o.GroupVersionKind().Group == "apps" && generation == 0
}

func (c Client) health(o *manifest.Object) (result health.Result, scriptErr error) {
	gvk := o.GroupVersionKind()
	key := model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Namespace: o.GetNamespace()}
	rule, script := c.Config.App.HealthRuleFor(gvk.Group, gvk.Kind), c.Config.Custom.HealthOf(gvk.Group, gvk.Kind)
	switch {
	case key.IsChild() || c.runsCanary(key) || rule == nil && script == nil:
		result = health.Of(o)
	case rule != nil:
		result = health.ByRule(o, *rule)
	default:
		result, scriptErr = health.Scripted(o, script.Lua, script.OpenLibs)
	}
	if result.Message != "" {
		result.Message = secrets.Redact(result.Message, secrets.Values(o))
	}
	return result, scriptErr
}

// Redact words an error about objects without their secret values.
func Redact(err error, objects ...*manifest.Object) string {
	var values []string
	for _, o := range objects {
		values = append(values, secrets.Values(o)...)
	}
	return model.Clip(secrets.Redact(err.Error(), values))
}

// ChangesBetween lists the fields in which two states of a live object differ, with secret values masked.
func (c Client) ChangesBetween(before, after *manifest.Object) []model.FieldChange {
	// A place that is secret on either side is masked on both.
	before, after = before.DeepCopy(), after.DeepCopy()
	secrets.Conceal(before, secrets.FieldsOf(after)...)
	secrets.Conceal(after, secrets.FieldsOf(before)...)
	return model.ChangesOf(compare.Fields(compare.Content(after, c.Key.Mask), compare.Content(before, c.Key.Mask)))
}
