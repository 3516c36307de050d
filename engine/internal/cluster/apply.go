package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Rejection is the API server's refusal of one object.
type Rejection struct {
	Reason string
	// Passing is set when the object itself may be fine, as when a webhook is down.
	Passing bool
	// fields are the paths that the server found fault with.
	fields []string
}

func (r *Rejection) Error() string { return r.Reason }

// Apply writes a desired object for an application, and returns it as it is
// then. It adds the marks to desired. The error may be a *Rejection.
func (c *Conn) Apply(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.apply(ctx, ref, desired, app, nil)
}

// DryRun returns what Apply would, and changes nothing in the cluster.
func (c *Conn) DryRun(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.apply(ctx, ref, desired, app, []string{metav1.DryRunAll})
}

func (c *Conn) apply(ctx context.Context, ref Ref, desired *manifest.Object, app string, dryRun []string) (*manifest.Object, error) {
	desired.SetNamespace(ref.Key.Namespace)
	mark(desired, "labels", manifest.InstanceLabel, c.instance)
	mark(desired, "annotations", manifest.AppAnnotation, app)
	body, err := desired.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: manifest.Manager, Force: new(true), DryRun: dryRun}
	applied, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Patch(ctx, ref.Key.Name, types.ApplyPatchType, body, options)
	})
	if apierrors.IsUnexpectedServerError(err) {
		c.doubtDiscovery(ref.Resource, err)
	}
	return applied, asRejection(err)
}

// Pristine returns what the server would make of a desired object if there were
// none yet, or nil if it will not say. It changes nothing.
func (c *Conn) Pristine(ctx context.Context, ref Ref, desired *manifest.Object) *manifest.Object {
	made, err := c.tryCreate(ctx, ref, desired, metav1.FieldValidationIgnore)
	if err != nil {
		return nil
	}
	return made
}

// tryCreate dry-runs the creation of an object under a name that is free.
func (c *Conn) tryCreate(ctx context.Context, ref Ref, desired *manifest.Object, validation string) (*manifest.Object, error) {
	trial := desired.DeepCopy()
	trial.SetNamespace(ref.Key.Namespace)
	trial.SetName("reckon-trial")
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: validation})
	})
}

// mark sets one key by hand: SetLabels would drop all the others if one of them
// were not text, where the server names the culprit.
func mark(o *manifest.Object, field, key, value string) {
	metadata, _ := o.Object["metadata"].(map[string]any)
	entries, ok := metadata[field].(map[string]any)
	if !ok {
		entries = map[string]any{}
		metadata[field] = entries
	}
	entries[key] = value
}

// asRejection tells a verdict on the object from trouble with the server.
func asRejection(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnexpectedServerError(err) {
		return err
	}
	reason := status.ErrStatus.Message
	switch status.ErrStatus.Code {
	case http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return err
	case http.StatusUnprocessableEntity, http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		rejection := &Rejection{Reason: reason}
		if details := status.ErrStatus.Details; details != nil {
			for _, cause := range details.Causes {
				rejection.fields = append(rejection.fields, cause.Field)
			}
		}
		return rejection
	case http.StatusNotFound:
		if details := status.ErrStatus.Details; details != nil && details.Kind == namespaces.Resource {
			reason += "; add the Namespace to git, or the sync option CreateNamespace=true"
		}
	}
	// A field that the schema lacks comes back as an internal error.
	return &Rejection{Reason: reason, Passing: !strings.Contains(reason, "typed patch object")}
}

// EnsureNamespace creates a namespace that is absent, without marks: it is not the application's.
func (c *Conn) EnsureNamespace(ctx context.Context, name string) error {
	ref := Ref{model.ResourceKey{Kind: "Namespace", Name: name}, namespaces}
	if live, err := c.Get(ctx, ref); err != nil || live != nil {
		return err
	}
	namespace := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
	_, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, namespace, metav1.CreateOptions{FieldManager: manifest.Manager})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the namespace %s: %w", name, err)
	}
	return nil
}

// conflictRetries is how often a read-then-write is redone when the object moves in between.
const conflictRetries = 8

// Delete removes an object unless spare, which sees it as it is now, objects.
// What is deleted is exactly what spare saw.
func (c *Conn) Delete(ctx context.Context, ref Ref, propagation string, spare func(live *manifest.Object) bool) error {
	policy := map[string]metav1.DeletionPropagation{
		"background": metav1.DeletePropagationBackground, "orphan": metav1.DeletePropagationOrphan,
	}[propagation]
	if policy == "" {
		policy = metav1.DeletePropagationForeground
	}
	return c.update(ctx, ref, func(live *manifest.Object) error {
		if spare(live) {
			return nil
		}
		options := metav1.DeleteOptions{
			PropagationPolicy: &policy,
			Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		}
		_, err := call(ctx, c, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.objects(ref).Delete(ctx, ref.Key.Name, options)
		})
		return err
	})
}

// update calls write with the live object, if there is one, until it meets no conflict.
func (c *Conn) update(ctx context.Context, ref Ref, write func(live *manifest.Object) error) error {
	for attempt := 1; ; attempt++ {
		live, err := c.Get(ctx, ref)
		if err != nil || live == nil {
			return err
		}
		if err = write(live); attempt == conflictRetries || !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
}
