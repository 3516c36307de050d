package live

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// NewTakeover returns the takeover that comes before an ordinary apply of an object.
func (c Client) NewTakeover(ref cluster.Ref, want *manifest.Object, adopting bool) compare.Takeover {
	takeover := compare.Takeover{
		Adopting:       adopting,
		KeepClientSide: c.Options(want).KeepClientSideFields,
		LastSynced:     func() *manifest.Object { return c.lastSynced.find(ref.Key) },
	}
	for _, rule := range c.IgnoredFields(ref) {
		takeover.IgnoredManagers = append(takeover.IgnoredManagers, rule.ManagedFieldsManagers...)
	}
	return takeover
}

// ClaimFields makes reckon the only owner of the fields that a takeover selects.
// withDerived adds the fields that the server derives.
func (c Client) ClaimFields(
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

// Diagnosis is what further dry runs say about a rejected apply. At most one field is set.
type Diagnosis struct {
	// Clearable is set if the cause is a field of the live object that ClearFields can remove.
	Clearable bool
	// Immutable is set if the server refuses the desired object even in place of all that the live one has.
	Immutable bool
}

// Diagnose finds out whether a rejection comes from what is left over in the live object. It changes nothing.
func (c Client) Diagnose(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object,
	takeover compare.Takeover, rejection *cluster.Rejection,
) (Diagnosis, error) {
	if IsInternal(ref) || rejection.Malformed() || rejection.Conflict() {
		return Diagnosis{}, nil
	}
	_, err := c.Conn.DryRunReplace(ctx, ref, current, want)
	if again, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		return Diagnosis{Immutable: !again.Transient}, nil
	}
	if err != nil {
		return Diagnosis{}, err
	}
	clearable, err := c.canClear(ctx, ref, want, current, widenFor(rejection, takeover))
	return Diagnosis{Clearable: clearable}, err
}

// canClear tries the takeover as it is, and then with all that was set by hand.
func (c Client) canClear(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object, takeover compare.Takeover,
) (clearable bool, err error) {
	if takeover.Derived, err = c.derivedFields(ctx, ref, current); err != nil {
		return false, err
	}
	err = c.dryRunTakeover(ctx, ref, want, current, takeover)
	if IsInvalid(err) {
		takeover.AllManualFields = true
		err = c.dryRunTakeover(ctx, ref, want, current, takeover)
	}
	if _, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		return false, nil
	}
	return err == nil, err
}

// IsInvalid reports whether an error is a rejection that will not lift by itself.
func IsInvalid(err error) bool {
	rejection, rejected := errors.AsType[*cluster.Rejection](err)
	return rejected && !rejection.Transient
}

// ClearFields readies an object for another apply after a rejection, by claiming the fields that may cause it.
// If a dry run shows that this would not help, it writes nothing and returns that *cluster.Rejection,
// because the next apply to succeed would remove the claimed fields for no reason.
func (c Client) ClearFields(
	ctx context.Context, ref cluster.Ref, want *manifest.Object,
	takeover compare.Takeover, rejection *cluster.Rejection,
) error {
	current, err := c.Get(ctx, ref)
	if err != nil || current == nil {
		return err
	}
	takeover = widenFor(rejection, takeover)
	if takeover.Derived, err = c.derivedFields(ctx, ref, current); err != nil {
		return err
	}
	if err := c.dryRunTakeover(ctx, ref, want, current, takeover); err != nil {
		return err
	}

	if rejection.LiveMalformed() {
		// The server can neither apply to such an object nor edit its managedFields, but a plain patch gets through.
		simulate := func(live *manifest.Object) (*manifest.Object, error) { return takeover.Simulate(live, want) }
		if err := c.Conn.Replace(ctx, ref, simulate); err != nil {
			return err
		}
	}
	return c.ClaimFields(ctx, ref, want, takeover, false)
}

// widenFor adds to a takeover what may have caused a rejection.
func widenFor(rejection *cluster.Rejection, takeover compare.Takeover) compare.Takeover {
	takeover.RejectedPaths = rejection.Fields
	takeover.RewriteAPIVersions = true
	return takeover
}

// dryRunTakeover returns the error that an apply would meet after a takeover.
func (c Client) dryRunTakeover(
	ctx context.Context, ref cluster.Ref, want, current *manifest.Object, takeover compare.Takeover,
) error {
	merged, err := takeover.Simulate(current, want)
	if err != nil {
		return err
	}
	_, err = c.Conn.DryRunReplace(ctx, ref, current, merged)
	return err
}
