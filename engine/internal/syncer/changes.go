package syncer

import (
	"context"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// expectChanges is called before a step's write. It returns what tells, from the written object, which fields changed.
func (s *Sync) expectChanges(
	ctx context.Context, st *step,
) (func(written *manifest.Object) []model.FieldChange, error) {
	it := &st.item
	if st.Action != model.Update {
		return func(*manifest.Object) []model.FieldChange { return nil }, nil
	}
	if it.Exists() && len(it.Verdict().Fields) > 0 {
		predicted := model.ChangesOf(it.Verdict().Fields)
		return func(*manifest.Object) []model.FieldChange { return predicted }, nil
	}

	// The dry run was rejected, or could not be made.
	before, err := s.client.Get(ctx, it.Ref())
	return func(written *manifest.Object) []model.FieldChange {
		if before == nil {
			return nil
		}
		return s.client.ChangesBetween(before, written)
	}, err
}
