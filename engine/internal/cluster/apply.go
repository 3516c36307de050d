package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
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
	// Transient is set when the object itself may be fine, as when a webhook is down.
	Transient bool
	// fields are the paths that the server found fault with.
	fields []string
}

func (r *Rejection) Error() string { return r.Reason }

// The server has no codes for these, only words.
var (
	immutable = regexp.MustCompile(`immutable|may not change|cannot change|updates? to .* forbidden|pod updates may not`)
	clash     = regexp.MustCompile(`already (allocated|defined|in use)|exceeded quota`)
)

// Immutable reports whether a field cannot change while the object exists.
func (r *Rejection) Immutable() bool { return !r.Transient && immutable.MatchString(r.Reason) }

// Clashes reports whether another object holds something that this one needs.
func (r *Rejection) Clashes() bool { return clash.MatchString(r.Reason) }

// Malformed reports whether the object does not fit its schema.
func (r *Rejection) Malformed() bool { return strings.Contains(r.Reason, "typed patch object") }

// Moved reports whether the object changed after it was read.
func (r *Rejection) Moved() bool { return strings.Contains(r.Reason, "the object has been modified") }

// LacksNamespace reports whether its namespace does not exist.
func (r *Rejection) LacksNamespace() bool { return strings.HasSuffix(r.Reason, namespaceRemedy) }

const namespaceRemedy = "; add the Namespace to git, or the sync option CreateNamespace=true"

// Apply writes a desired object for an application, and returns it as it is
// then. It adds the marks to desired. The error may be a *Rejection.
func (c *Conn) Apply(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.apply(ctx, ref, desired, app, false)
}

// DryRun returns what Apply would, and changes nothing in the cluster.
func (c *Conn) DryRun(ctx context.Context, ref Ref, desired *manifest.Object, app string) (*manifest.Object, error) {
	return c.apply(ctx, ref, desired, app, true)
}

func (c *Conn) apply(ctx context.Context, ref Ref, desired *manifest.Object, app string, dryRun bool) (*manifest.Object, error) {
	desired.SetNamespace(ref.Key.Namespace)
	c.Mark(desired, app)
	body, err := desired.MarshalJSON()
	if err != nil {
		return nil, err
	}
	request := c.rest.Patch(types.ApplyPatchType).Param("fieldManager", manifest.Manager).Param("force", "true").Body(body)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	applied, err := c.send(ctx, request, ref)
	if apierrors.IsUnexpectedServerError(err) {
		c.doubtDiscovery(ref.Resource, err)
	}
	return applied, asRejection(err)
}

// Mark puts this installation's marks for an application on an object.
func (c *Conn) Mark(o *manifest.Object, app string) {
	manifest.Mark(o, "labels", manifest.InstanceLabel, c.instance)
	manifest.Mark(o, "annotations", manifest.AppAnnotation, app)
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
			reason += namespaceRemedy
		}
	}
	// A field that the schema lacks comes back as an internal error.
	rejection := &Rejection{Reason: reason}
	rejection.Transient = !rejection.Malformed()
	return rejection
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

// RemoveFinalizers takes some finalizers off an object.
func (c *Conn) RemoveFinalizers(ctx context.Context, ref Ref, names ...string) error {
	return c.update(ctx, ref, func(live *manifest.Object) error {
		rest := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return slices.Contains(names, name) })
		if len(rest) == len(live.GetFinalizers()) {
			return nil
		}
		patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "finalizers": rest}})
		return c.patch(ctx, ref, patch)
	})
}

func (c *Conn) patch(ctx context.Context, ref Ref, patch []byte) error {
	return c.PatchAs(ctx, ref, manifest.Manager, patch)
}

// Rewrite creates or replaces an object with what change makes of the live one, which
// may be nil. change returns nil if there is nothing to write.
func (c *Conn) Rewrite(ctx context.Context, ref Ref, manager string, change func(live *manifest.Object) *manifest.Object) error {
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
		if attempt == conflictRetries || !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
}

// PatchAs merges a patch into an object.
func (c *Conn) PatchAs(ctx context.Context, ref Ref, manager string, patch []byte) error {
	_, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Patch(ctx, ref.Key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	})
	return err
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
