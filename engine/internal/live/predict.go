package live

import (
	"context"
	"errors"
	"reflect"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// An apply alone leaves behind what another tool owns, and what the server has derived from a field that git has
// since changed or dropped. A sync takes such fields over first. The functions here have the server say what
// that would lead to, so that a comparison shows it.

// Prediction is what a sync would make of an object.
type Prediction struct {
	Object *manifest.Object
	// NeedsTakeover is set if the sync must take fields over before its apply.
	NeedsTakeover bool
}

// Predict returns what a takeover and an apply would make of an object, and changes nothing.
// The error may be a *cluster.Rejection.
func (c Client) Predict(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object, takeover compare.Takeover,
) (Prediction, error) {
	applied, err := c.DryRun(ctx, ref, want)
	if err != nil || IsInternal(ref) {
		return Prediction{Object: applied}, err
	}
	result, err := c.afterTakeover(ctx, ref, want, current, applied, takeover)
	if err != nil {
		return Prediction{}, err
	}
	isShared := !takeover.Adopting && compare.SharesWithDeployTool(current, want)
	return Prediction{Object: result, NeedsTakeover: isShared || !sameContent(result, applied)}, nil
}

// afterTakeover corrects the result of a plain apply for the fields that a takeover would have it remove.
func (c Client) afterTakeover(
	ctx context.Context, ref cluster.Ref, want, current, applied *manifest.Object, takeover compare.Takeover,
) (*manifest.Object, error) {
	dropped, err := takeover.Dropped(current, want)
	if err != nil || dropped.Empty() && sameContent(applied, current) {
		return applied, err
	}

	if takeover.Derived, err = c.derivedFields(ctx, ref, current); err != nil {
		return nil, err
	}
	if dropped, err = takeover.Dropped(current, want); err != nil {
		return nil, err
	}
	stripped := compare.Without(applied, dropped)
	if sameContent(stripped, applied) {
		return applied, nil
	}
	return c.Conn.DryRunReplace(ctx, ref, current, stripped)
}

func sameContent(a, b *manifest.Object) bool {
	return reflect.DeepEqual(compare.Content(a, nil), compare.Content(b, nil))
}

// derivedFields returns the fields with no owner that the server would put back if they were removed.
// Removing those loses nothing. The other fields with no owner must stay, because they came from
// something that will not run again, such as a webhook for creates.
func (c Client) derivedFields(ctx context.Context, ref cluster.Ref, current *manifest.Object) (*fieldpath.Set, error) {
	unowned := compare.Unowned(current)
	if unowned.Empty() {
		return unowned, nil
	}
	again, err := c.Conn.DryRunReplace(ctx, ref, current, compare.Without(current, unowned))
	if isFinalRefusal(err) {
		// The server needs some of these fields as they are, as it does a Job's selector.
		return &fieldpath.Set{}, nil
	}
	if err != nil {
		return nil, err
	}
	return compare.Restored(unowned, current, again), nil
}

// isFinalRefusal reports whether an error is the server's verdict on an object's content.
// After an outage, a conflict or a missing permission, that verdict is still unknown.
func isFinalRefusal(err error) bool {
	rejection, rejected := errors.AsType[*cluster.Rejection](err)
	return rejected && (!rejection.Transient || rejection.Denied())
}
