package store

import (
	"context"

	"github.com/reckon-cd/reckon/store/model"
)

// DriftFilter selects drift records. Zero values select all.
type DriftFilter struct {
	App string
	// Since and Until select the records that were open at some time between them.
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
		if err != nil {
			return nil, err
		}
		drifts := make([]model.Drift, len(stored))
		for i, d := range stored {
			drifts[i] = d.Drift
		}
		return drifts, nil
	})
}

// storedDrift is a row of the table drifts.
type storedDrift struct {
	model.Drift
	// since is the sequence number at which the drift was first found.
	since  int64
	detail detail
}

func (d *storedDrift) columns() []any {
	return append(keyColumns(&d.ResourceKey),
		&d.ID, &d.App, decoded(model.DriftTypes, &d.Type), &d.Manager, &d.ChangedAt,
		&d.DetectedAt, &d.ResolvedAt, decoded(model.Resolutions, &d.Resolution), &d.since, &d.detail, &d.Count)
}

func (s *session) drifts(w where, limit int) ([]storedDrift, error) {
	// In an older schema each change is a record.
	count := s.column(driftCountSchema, `d.count`, `1`)
	drifts, err := collect(s, `
		SELECT r.api_group, r.kind, r.namespace, r.name,
			d.id, a.name, d.type, d.manager, coalesce(d.changed_at, 0),
			d.detected_at, coalesce(d.resolved_at, 0), d.resolution, d.since, d.detail, `+count+`
		FROM drifts d
		JOIN resources r ON r.id = d.resource
		JOIN apps a ON a.id = r.app
		`+w.String()+`
		ORDER BY d.id DESC LIMIT ?`,
		append(w.values, sqlLimit(limit)), (*storedDrift).columns)
	for i := range drifts {
		drifts[i].Fields = orEmpty(drifts[i].detail.Fields)
	}
	return drifts, err
}
