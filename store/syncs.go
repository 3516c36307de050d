package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/store/model"
)

// BeginSync stores the intent to sync together with a change, which sets the applied
// revision and extends the inventory. It fills in the sync's id and start.
func (s *Store) BeginSync(sync *model.Sync, commit model.Commit, change model.AppChange) error {
	err := s.saveAppWith(sync.App, change, func(t *tx, app int64) error {
		revision, err := t.revisionID(commit)
		if err != nil {
			return err
		}
		after, err := t.lastCheck()
		if err != nil {
			return err
		}

		images, err := packImages(sync.Images)
		if err != nil {
			return err
		}
		sync.Phase = model.Running
		sync.StartedAt = t.now
		sync.ID, err = t.insert(`
			INSERT INTO operations (app, after, cause, revision, phase, started_at, images)
			VALUES (?, ?, ?, ?, ?, ?, ?)`,
			app, after, code(model.Triggers, sync.Trigger), nullable(revision), code(model.Phases, sync.Phase),
			t.now, images)
		if err != nil {
			return err
		}
		return t.putSteps(app, sync)
	})
	if err != nil {
		return fmt.Errorf("record the start of a sync of %s: %w", sync.App, err)
	}
	return nil
}

// UpdateSync stores how far a running sync has come, together with a change.
func (s *Store) UpdateSync(sync *model.Sync, change model.AppChange) error {
	return s.saveAppWith(sync.App, change, func(t *tx, app int64) error {
		err := t.exec(`UPDATE operations SET message = ? WHERE id = ?`, nullable(sync.Message), sync.ID)
		if err != nil {
			return err
		}
		return t.putSteps(app, sync)
	})
}

// FinishSync stores how a sync ended together with a change, and fills in its end.
// With synced set, the sync's revision becomes the last one synced with success.
func (s *Store) FinishSync(sync *model.Sync, synced bool, change model.AppChange) error {
	err := s.saveAppWith(sync.App, change, func(t *tx, app int64) error {
		sync.FinishedAt = t.now
		err := t.exec(`UPDATE operations SET phase = ?, took = ? - started_at, message = ?, whole = ? WHERE id = ?`,
			code(model.Phases, sync.Phase), t.now, nullable(sync.Message), synced, sync.ID)
		if err != nil {
			return err
		}
		if synced {
			if err := t.exec(`UPDATE apps SET synced = ? WHERE id = ?`, nullable(sync.Revision), app); err != nil {
				return err
			}
		}
		return t.putSteps(app, sync)
	})
	if err != nil {
		return fmt.Errorf("record the end of sync %d: %w", sync.ID, err)
	}
	return nil
}

func (t *tx) putSteps(app int64, sync *model.Sync) error {
	for position, step := range sync.Resources {
		resource, err := t.resourceID(app, step.ResourceKey)
		if err != nil {
			return err
		}
		fields, err := detail{Fields: model.DiffsOf(step.Fields)}.encode()
		if err != nil {
			return err
		}
		stage := cmp.Or(step.Stage, model.SyncStage)
		err = t.exec(`INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			sync.ID, position, resource, code(model.Actions, step.Action), code(model.Results, step.Result),
			code(model.Stages, stage), step.Wave, nullable(step.Message), fields)
		if err != nil {
			return err
		}
	}
	return nil
}

// interruptSyncs closes the syncs that an earlier process left running.
func (t *tx) interruptSyncs() error {
	return t.exec(`
		UPDATE operations SET phase = ?, took = ? - started_at, message = 'reckon stopped before this sync ended'
		WHERE phase = 1`, code(model.Phases, model.Interrupted), t.now)
}

// SyncFilter selects syncs. Zero values select all.
type SyncFilter struct {
	App          string
	ID           int64
	Since, Until model.Time
	Limit        int
}

// Syncs lists syncs with their steps, newest first.
func (r *Reader) Syncs(ctx context.Context, f SyncFilter) ([]model.Sync, error) {
	return read(ctx, r, "syncs", func(s *session) ([]model.Sync, error) {
		var w where
		w.and(f.App != "", `a.name = ?`, f.App)
		w.and(f.ID != 0, `o.id = ?`, f.ID)
		w.and(f.Since != 0, `o.started_at >= ?`, f.Since)
		w.and(f.Until != 0, `o.started_at <= ?`, f.Until)
		if f.App != "" {
			// This is the same order, written so that SQLite can use the index on the application.
			return s.syncs(w, `o.after DESC, o.id DESC`, f.Limit)
		}
		return s.syncs(w, `o.id DESC`, f.Limit)
	})
}

func (s *session) syncs(w where, order string, limit int) ([]model.Sync, error) {
	syncs, err := collect(s, `
		SELECT o.id, a.name, o.cause, coalesce(v.sha, ''),
			o.phase, o.started_at, coalesce(o.started_at + o.took, 0), coalesce(o.message, ''),
			`+s.column(causesSchema, `o.images`, `NULL`)+`
		FROM operations o JOIN apps a ON a.id = o.app LEFT JOIN revisions v ON v.id = o.revision
		`+w.String()+` ORDER BY `+order+` LIMIT ?`,
		append(w.values, sqlLimit(limit)),
		func(o *model.Sync) []any {
			return []any{
				&o.ID, &o.App, decoded(model.Triggers, &o.Trigger), &o.Revision,
				decoded(model.Phases, &o.Phase), &o.StartedAt, &o.FinishedAt, &o.Message, fromJSON(&o.Images),
			}
		})
	if err != nil {
		return nil, err
	}
	for i := range syncs {
		syncs[i].Images = orEmpty(syncs[i].Images)
		if syncs[i].Resources, err = s.steps(syncs[i].ID); err != nil {
			return nil, err
		}
	}
	return syncs, nil
}

func (s *session) steps(sync int64) ([]model.Step, error) {
	return collect(s, `
		SELECT r.api_group, r.kind, r.namespace, r.name, s.stage, s.wave, s.action, s.result, coalesce(s.message, ''),
			`+s.column(causesSchema, `s.detail`, `NULL`)+`
		FROM steps s JOIN resources r ON r.id = s.resource
		WHERE s.operation = ? ORDER BY s.position`,
		args{sync},
		func(step *model.Step) []any {
			return append(keyColumns(&step.ResourceKey), decoded(model.Stages, &step.Stage), &step.Wave,
				decoded(model.Actions, &step.Action), decoded(model.Results, &step.Result), &step.Message,
				changedFields{&step.Fields})
		})
}

// changedFields scans the detail of a step.
type changedFields struct{ dest *[]model.FieldChange }

func (c changedFields) Scan(src any) error {
	var d detail
	err := d.Scan(src)
	*c.dest = model.ChangesOf(d.Fields)
	return err
}
