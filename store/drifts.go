package store

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

type openDrift struct {
	id      int64
	kind    model.DriftType
	manager string
	detail  detail
}

// recordDrifts makes an object's open records those of its observation, which is nil once it is forgotten.
func (t *tx) recordDrifts(app int64, key model.ResourceKey, observed *model.Observed) error {
	stale, err := collect(t.session, `
		SELECT d.id, d.type, d.manager, d.detail FROM resources r JOIN drifts d INDEXED BY drifts_open ON d.resource = r.id
		WHERE (r.app, r.api_group, r.kind, r.namespace, r.name) = (?, ?, ?, ?, ?) AND d.resolved_at IS NULL`,
		args{app, key.Group, key.Kind, key.Namespace, key.Name},
		func(d *openDrift) []any {
			return []any{&d.id, decoded(model.DriftTypes, &d.kind), &d.manager, &d.detail}
		})
	if err != nil {
		return err
	}
	var trail model.DriftState
	if observed != nil {
		trail = observed.DriftState
	}
	if trail.Replaced {
		id, err := t.beginDrift(app, key, model.Deviation{Type: model.DriftDeleted})
		if err := errors.Join(err, t.endDrifts(`id = ?`, id, model.Reverted)); err != nil {
			return err
		}
	}
	begun := map[model.DriftType]bool{}
	for _, d := range trail.Open {
		if i := slices.IndexFunc(stale, func(o openDrift) bool {
			return o.kind == d.Type && o.manager == d.Manager && reflect.DeepEqual(o.detail.Fields, d.Fields)
		}); i >= 0 {
			stale = slices.Delete(stale, i, i+1)
			continue
		}
		if _, err := t.beginDrift(app, key, d); err != nil {
			return err
		}
		begun[d.Type] = true
	}
	for _, d := range stale {
		resolution := cmp.Or(trail.Ended, model.Dropped)
		if begun[d.kind] || begun[model.DriftDeleted] {
			resolution = model.Overtaken
		}
		err = errors.Join(err, t.endDrifts(`id = ?`, d.id, resolution))
	}
	return err
}

func (t *tx) beginDrift(app int64, key model.ResourceKey, d model.Deviation) (int64, error) {
	packed, err := detail{Fields: d.Fields}.encode()
	if err != nil {
		return 0, err
	}
	resource, err := t.resourceID(app, key)
	if err != nil {
		return 0, err
	}
	return t.insert(`
		INSERT INTO drifts (resource, since, type, manager, changed_at, detected_at, detail) VALUES (?, `+lastSeq+`, ?, ?, ?, ?, ?)`,
		resource, code(model.DriftTypes, d.Type), d.Manager, nullable(int64(d.ChangedAt)), t.now, packed)
}

func (t *tx) endDrifts(which string, id int64, resolution model.Resolution) error {
	return t.exec(`UPDATE drifts SET until = `+lastSeq+`, resolved_at = ?, resolution = ? WHERE resolved_at IS NULL AND `+which,
		t.now, code(model.Resolutions, resolution), id)
}

// DriftFilter selects drift records. Zero values select all.
type DriftFilter struct {
	App string
	// Since and Until select those that were open at some time between them.
	Since, Until model.Time
	Type         model.DriftType
	Open         bool
	Limit        int
}

// Drifts lists drift records, newest first.
func (r *Reader) Drifts(ctx context.Context, f DriftFilter) ([]model.Drift, error) {
	return read(ctx, r, "drift", func(s *session) ([]model.Drift, error) {
		var w where
		w.and(f.App != "", `a.name = ?`, f.App)
		w.and(f.Since != 0, `(d.resolved_at IS NULL OR d.resolved_at >= ?)`, f.Since)
		w.and(f.Until != 0, `d.detected_at <= ?`, f.Until)
		w.and(f.Type != "", `d.type = ?`, code(model.DriftTypes, f.Type))
		w.and(f.Open, `d.resolved_at IS NULL`)
		stored, err := s.drifts(w, f.Limit)
		drifts := make([]model.Drift, len(stored))
		for i, d := range stored {
			drifts[i] = d.Drift
		}
		return drifts, err
	})
}

type storedDrift struct {
	model.Drift
	since  int64
	detail detail
}

func (s *session) drifts(w where, limit int) ([]storedDrift, error) {
	drifts, err := collect(s, `
		SELECT r.api_group, r.kind, r.namespace, r.name, d.id, a.name, d.type, d.manager, coalesce(d.changed_at, 0),
			d.detected_at, coalesce(d.resolved_at, 0), d.resolution, d.since, d.detail
		FROM drifts d JOIN resources r ON r.id = d.resource JOIN apps a ON a.id = r.app
		`+w.String()+` ORDER BY d.id DESC LIMIT ?`, append(w.values, sqlLimit(limit)),
		func(d *storedDrift) []any {
			return append(keyColumns(&d.ResourceKey), &d.ID, &d.App, decoded(model.DriftTypes, &d.Type), &d.Manager, &d.ChangedAt,
				&d.DetectedAt, &d.ResolvedAt, decoded(model.Resolutions, &d.Resolution), &d.since, &d.detail)
		})
	for i := range drifts {
		drifts[i].Fields = append([]model.FieldDiff{}, drifts[i].detail.Fields...)
	}
	return drifts, err
}
