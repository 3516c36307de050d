package canary

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

func (t *tick) write(ctx context.Context, w work) error {
	for _, o := range slices.Concat(w.objects, w.restored) {
		if err := t.put(ctx, o, slices.Contains(w.handedOver, o.ResourceKey)); err != nil {
			return fmt.Errorf("write %s: %w", o.ResourceKey, err)
		}
	}
	// Only now, with the traffic where it belongs, may the target lose its pods.
	if w.replicas != keepReplicas {
		if err := t.scale(ctx, w.replicas); err != nil {
			return fmt.Errorf("scale %s: %w", t.spec.Target(), err)
		}
	}
	if !w.tidy {
		return nil
	}

	next := t.state
	for _, old := range t.state.Created {
		if slices.ContainsFunc(w.objects, func(o shape.Object) bool { return o.CreatedObject == old }) {
			continue
		}
		if err := t.remove(ctx, old); err != nil {
			return fmt.Errorf("delete %s: %w", old.ResourceKey, err)
		}
		next.Created = slices.DeleteFunc(slices.Clone(next.Created), func(o model.CreatedObject) bool {
			return o == old
		})
	}
	return t.save(next, nil)
}

func (t *tick) scale(ctx context.Context, replicas int64) error {
	ref, err := t.locate(ctx, t.spec.Target(), "v1")
	if err != nil {
		return err
	}
	return t.conn.PatchAs(ctx, ref, manifest.CanaryManager, shape.Scale(t.target, replicas))
}

// put writes an object if it is not as it should be. One that
// is handed over outlives the canary, and goes with the target.
func (t *tick) put(ctx context.Context, o shape.Object, handedOver bool) error {
	ref, err := t.locate(ctx, o.ResourceKey, o.Version)
	if err != nil {
		return err
	}
	return t.conn.Rewrite(ctx, ref, manifest.CanaryManager, func(live *manifest.Object) *manifest.Object {
		next := o.ApplyTo(live, t.deps.Key.Hash)
		switch {
		case next == nil:
		case handedOver && t.conn.MarkedFor(next) == "":
			next.SetOwnerReferences([]metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: t.target.GetKind(), Name: t.target.GetName(), UID: t.target.GetUID()},
			})
		case o.ResourceKey != t.spec.Target():
			// With Flagger's reference, the object would go when its Canary is deleted from the cluster.
			owners := next.GetOwnerReferences()
			next.SetOwnerReferences(slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool {
				return owner.Kind == "Canary" || t.target != nil && owner.UID == t.target.GetUID()
			}))
		}
		return next
	})
}

// remove deletes an object that the canary has written, unless an application or the target now has it.
func (t *tick) remove(ctx context.Context, o model.CreatedObject) error {
	ref, err := t.locate(ctx, o.ResourceKey, o.Version)
	if err != nil || ref.Resource.Empty() {
		return err
	}
	return t.conn.Delete(ctx, ref, "background", func(live *manifest.Object) (keep bool) {
		hasOwner := t.conn.MarkedFor(live) != "" || len(live.GetOwnerReferences()) > 0
		return hasOwner || !shape.Written(live) || shape.IsOtherTargetsCopy(t.spec, live)
	})
}
