package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// maxWriteAttempts bounds how often a read and a write are done if the object keeps changing between them.
const maxWriteAttempts = 8

// Apply writes a desired object for an application, and returns the resulting live object.
// It adds reckon's marks to desired. The error may be a *Rejection.
func (c *Conn) Apply(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.applyWithoutNulls(ctx, ref, desired, app, false)
}

// DryRun returns what Apply would, and changes nothing in the cluster.
func (c *Conn) DryRun(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.applyWithoutNulls(ctx, ref, desired, app, true)
}

// applyWithoutNulls drops from desired each null that the server refuses, as the server itself does
// in a plain create. Any other null stays, since in a field such as a chart's values it has a meaning.
func (c *Conn) applyWithoutNulls(
	ctx context.Context, ref Ref, desired *manifest.Object, app string, dryRun bool,
) (*manifest.Object, error) {
	desired.SetNamespace(ref.Key.Namespace)
	c.Mark(desired, app)
	for {
		applied, err := c.sendApply(ctx, ref, desired, dryRun)
		rejection, rejected := errors.AsType[*Rejection](err)
		if !rejected || !dropNulls(desired, rejection.Fields) {
			return applied, err
		}
	}
}

// dropNulls deletes those of some fields that are null, and reports whether any was.
func dropNulls(o *manifest.Object, paths []string) (dropped bool) {
	for _, path := range paths {
		visitField(o.Object, path, func(parent map[string]any, key string) {
			if parent[key] == nil {
				delete(parent, key)
				dropped = true
			}
		})
	}
	return dropped
}

func (c *Conn) sendApply(
	ctx context.Context, ref Ref, desired *manifest.Object, dryRun bool,
) (*manifest.Object, error) {
	body, err := desired.MarshalJSON()
	if err != nil {
		return nil, err
	}
	request := c.rest.Patch(types.ApplyPatchType).Param("fieldManager", manifest.Manager).Param("force", "true")
	// An apply with an unknown field fails in any case. All that validation adds is a warning about repeated keys,
	// which a marshalled object cannot have. The server would parse the body a second time to look for them.
	request.Param("fieldValidation", metav1.FieldValidationIgnore)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}

	applied, err := c.send(ctx, request.Body(body), ref)
	if apierrors.IsUnexpectedServerError(err) {
		c.forgetDiscoveryIfGone(ref.Resource, err)
	}
	return applied, asRejection(err)
}

// EditManagedFields gives an object, if it exists, the entries that edit makes of its live state.
// edit returns nil if there is nothing to change.
func (c *Conn) EditManagedFields(
	ctx context.Context, ref Ref, edit func(live *manifest.Object) ([]metav1.ManagedFieldsEntry, error),
) error {
	return c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		entries, err := edit(live)
		if err != nil || entries == nil {
			return err
		}
		metadata := map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": entries}
		patch, err := json.Marshal(map[string]any{"metadata": metadata})
		if err != nil {
			return err
		}
		return c.PatchAs(ctx, ref, manifest.Manager, patch)
	})
}

// Unmark takes reckon's marks off an object, if it exists, and gives it the managedFields that edit makes of
// its live state. It leaves the object alone if edit says so.
func (c *Conn) Unmark(
	ctx context.Context, ref Ref,
	edit func(live *manifest.Object) (entries []metav1.ManagedFieldsEntry, leave bool, err error),
) error {
	return c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		entries, leave, err := edit(live)
		if err != nil || leave {
			return err
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
			"resourceVersion": live.GetResourceVersion(),
			"managedFields":   entries,
			"labels":          map[string]any{manifest.InstanceLabel: nil},
			"annotations":     map[string]any{manifest.AppAnnotation: nil, manifest.UntrackedAnnotation: nil},
		}})
		if err != nil {
			return err
		}
		return c.PatchAs(ctx, ref, manifest.Manager, patch)
	})
}

// Mark puts this installation's marks for an application on an object.
func (c *Conn) Mark(o *manifest.Object, app string) {
	manifest.SetMetadata(o, "labels", manifest.InstanceLabel, c.instance)
	manifest.SetMetadata(o, "annotations", manifest.AppAnnotation, app)
}

// MarkedFor names the application for which this installation marked a live object.
func (c *Conn) MarkedFor(live *manifest.Object) string {
	if live.GetLabels()[manifest.InstanceLabel] != c.instance {
		return ""
	}
	return manifest.Annotation(live, manifest.AppAnnotation)
}

// EnsureNamespace creates a namespace that is absent. It gets no marks, because it is not the application's.
func (c *Conn) EnsureNamespace(ctx context.Context, name string) error {
	ref := Ref{Key: model.ResourceKey{Kind: "Namespace", Name: name}, Resource: namespaces}
	live, err := c.Get(ctx, ref)
	if err != nil || live != nil {
		return err
	}

	namespace := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	namespace.SetName(name)
	_, err = call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, namespace, metav1.CreateOptions{FieldManager: manifest.Manager})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the namespace %s: %w", name, err)
	}
	return nil
}

// Delete removes an object unless keep returns true for its live state.
// If the object changes before the server deletes it, keep is asked again.
func (c *Conn) Delete(ctx context.Context, ref Ref, propagation string, keep func(live *manifest.Object) bool) error {
	return c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		if keep(live) {
			return nil
		}

		options := metav1.DeleteOptions{
			PropagationPolicy: new(propagationPolicy(propagation)),
			Preconditions: &metav1.Preconditions{
				UID:             new(live.GetUID()),
				ResourceVersion: new(live.GetResourceVersion()),
			},
		}
		_, err := call(ctx, c, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.objects(ref).Delete(ctx, ref.Key.Name, options)
		})
		return err
	})
}

// propagationPolicy translates a value of the sync option PrunePropagationPolicy.
func propagationPolicy(option string) metav1.DeletionPropagation {
	switch option {
	case "background":
		return metav1.DeletePropagationBackground
	case "orphan":
		return metav1.DeletePropagationOrphan
	default:
		return metav1.DeletePropagationForeground
	}
}

// RemoveFinalizers takes some finalizers off an object.
func (c *Conn) RemoveFinalizers(ctx context.Context, ref Ref, names ...string) error {
	return c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		remaining := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool {
			return slices.Contains(names, name)
		})
		if len(remaining) == len(live.GetFinalizers()) {
			return nil
		}

		metadata := map[string]any{"resourceVersion": live.GetResourceVersion(), "finalizers": remaining}
		patch, err := json.Marshal(map[string]any{"metadata": metadata})
		if err != nil {
			return err
		}
		return c.PatchAs(ctx, ref, manifest.Manager, patch)
	})
}

// PatchAs merges a patch into an object, as a field manager.
func (c *Conn) PatchAs(ctx context.Context, ref Ref, manager string, patch []byte) error {
	options := metav1.PatchOptions{FieldManager: manager}
	_, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Patch(ctx, ref.Key.Name, types.MergePatchType, patch, options)
	})
	return err
}

// Rewrite creates or replaces an object with what change makes of the live one, which
// may be nil. change returns nil if there is nothing to write.
func (c *Conn) Rewrite(
	ctx context.Context, ref Ref, manager string, change func(live *manifest.Object) *manifest.Object,
) error {
	for attempt := 1; ; attempt++ {
		live, err := c.Get(ctx, ref)
		if err != nil {
			return err
		}
		next := change(live)
		if next == nil {
			return nil
		}

		_, err = call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
			if live == nil {
				return c.objects(ref).Create(ctx, next, metav1.CreateOptions{FieldManager: manager})
			}
			return c.objects(ref).Update(ctx, next, metav1.UpdateOptions{FieldManager: manager})
		})
		changedMeanwhile := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !changedMeanwhile || attempt == maxWriteAttempts {
			return err
		}
	}
}

// updateExisting calls write with the live object, if there is one, until the write meets no conflict.
func (c *Conn) updateExisting(ctx context.Context, ref Ref, write func(live *manifest.Object) error) error {
	for attempt := 1; ; attempt++ {
		live, err := c.Get(ctx, ref)
		if err != nil || live == nil {
			return err
		}

		err = write(live)
		changedMeanwhile := apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		if !changedMeanwhile || attempt == maxWriteAttempts {
			return err
		}
	}
}
