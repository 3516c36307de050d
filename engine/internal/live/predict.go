package live

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// An apply alone leaves behind what another tool owns, and what the server has derived from a field that git has
// since changed or dropped. A sync takes such fields over first. The functions here have the server say what
// that would lead to, so that a comparison shows it.

// Prediction is what a sync would make of an object.
type Prediction struct {
	Object *manifest.Object
	// NeedsTakeover is set if an apply alone would make something else of it.
	NeedsTakeover bool
}

// Takeover returns the one that comes before an apply of an object.
func (c Client) Takeover(key model.ResourceKey, want *manifest.Object, adopting bool) compare.Takeover {
	return compare.Takeover{
		Adopting:       adopting,
		KeepClientSide: c.Options(want).KeepClientSideFields,
		LastSynced:     func() *manifest.Object { return c.lastSynced(key) },
	}
}

// readLastSynced returns a function that finds an object in the render that open returns. Its result is nil if
// there is no such object, or if the render is no longer kept. An edit by hand then counts as an added field.
func readLastSynced(open func() (*desired.Manifests, error)) func(model.ResourceKey) *manifest.Object {
	opened := sync.OnceValues(func() ([]desired.Object, desired.Reader) {
		if open == nil {
			return nil, desired.Reader{}
		}
		m, err := open()
		if err != nil {
			return nil, desired.Reader{}
		}
		return m.Objects, m.Reader()
	})
	return func(key model.ResourceKey) *manifest.Object {
		objects, reader := opened()
		i := slices.IndexFunc(objects, func(o desired.Object) bool { return o.Is(key) })
		if i < 0 {
			return nil
		}
		object, _ := reader.Read(objects[i])
		return object
	}
}

// Predict changes nothing. Its error may be a *cluster.Rejection.
func (c Client) Predict(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object, takeover compare.Takeover,
) (Prediction, error) {
	applied, err := c.DryRun(ctx, ref, want)
	if err != nil || IsInternal(ref) {
		return Prediction{Object: applied}, err
	}
	dropped, err := takeover.Dropped(current, want)
	if err != nil || dropped.Empty() && sameContent(applied, current) {
		return Prediction{Object: applied}, err
	}

	if takeover.Derived, err = c.derivedFields(ctx, ref, current); err != nil {
		return Prediction{}, err
	}
	if dropped, err = takeover.Dropped(current, want); err != nil {
		return Prediction{}, err
	}
	stripped := compare.Without(applied, dropped)
	if sameContent(stripped, applied) {
		return Prediction{Object: applied}, nil
	}
	replaced, err := c.Conn.DryRunReplace(ctx, ref, current, stripped)
	if err != nil {
		return Prediction{}, err
	}
	return Prediction{Object: replaced, NeedsTakeover: !sameContent(replaced, applied)}, nil
}

func sameContent(a, b *manifest.Object) bool {
	return reflect.DeepEqual(compare.Content(a, nil), compare.Content(b, nil))
}

// derivedFields returns the fields with no owner that the server would put back if they were removed. To
// remove those loses nothing. Any other has come from something that will not run again, such as a webhook for creates.
func (c Client) derivedFields(ctx context.Context, ref cluster.Ref, current *manifest.Object) (*fieldpath.Set, error) {
	unowned := compare.Unowned(current)
	if unowned.Empty() {
		return unowned, nil
	}
	again, err := c.Conn.DryRunReplace(ctx, ref, current, compare.Without(current, unowned))
	if _, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		// Some of them cannot change, as with a Job's selector.
		return &fieldpath.Set{}, nil
	}
	if err != nil {
		return nil, err
	}
	return compare.Restored(unowned, current, again), nil
}

// CanClear reports whether a rejection comes from what is left over in the live object, and not from the desired one.
func (c Client) CanClear(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object, rejection *cluster.Rejection,
) (bool, error) {
	if current == nil || IsInternal(ref) || rejection.Malformed() || rejection.Conflict() {
		return false, nil
	}
	_, err := c.Conn.DryRunReplace(ctx, ref, current, want)
	if _, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		return false, nil
	}
	return err == nil, err
}

// TakeOver makes reckon the only owner of some fields of an object, and with withDerived of those that the server
// derives.
func (c Client) TakeOver(
	ctx context.Context, ref cluster.Ref, want *manifest.Object, takeover compare.Takeover, withDerived bool,
) error {
	edit := func(current *manifest.Object) (_ []metav1.ManagedFieldsEntry, err error) {
		if withDerived {
			if takeover.Derived, err = c.derivedFields(ctx, ref, current); err != nil {
				return nil, err
			}
		}
		entries, changed, err := takeover.ManagedFields(current, want)
		if !changed {
			return nil, err
		}
		return entries, err
	}
	if err := c.Conn.EditManagedFields(ctx, ref, edit); err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}
