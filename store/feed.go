package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// This file reads the history in the order of its positions, for a hub. migrations/0004_positions.sql explains them.

// One batch looks at so many records, and passes so many epochs, at most.
const (
	maxBatchRecords = 500
	maxBatchEpochs  = 100
)

var errNoPositions = errors.New("an older release wrote this database; start 'reckon daemon' once to upgrade it")

// Lineage returns where each epoch ends.
func (r *Reader) Lineage(ctx context.Context) (model.Lineage, error) {
	return read(ctx, r, "the epochs", (*session).lineage)
}

func (s *session) lineage() (model.Lineage, error) {
	if s.schema < positionsSchema {
		return nil, errNoPositions
	}
	return collect(s, `
		SELECT uid, started_at, coalesce(lead(position) OVER (ORDER BY id), (SELECT position FROM _head))
		FROM epochs ORDER BY id`, nil,
		func(c *model.Cursor) []any { return []any{&c.Epoch, &c.EpochBegan, &c.Position} })
}

// Feed returns the records that were made or changed after a cursor, oldest change first. It passes each to take,
// which may shorten it, and ends the batch after one for which take reports that the batch is full.
func (r *Reader) Feed(
	ctx context.Context, after model.Cursor, take func(*model.Record) (full bool),
) (model.Batch, error) {
	return read(ctx, r, "the history for the hub", func(s *session) (batch model.Batch, err error) {
		lineage, err := s.lineage()
		if err != nil || len(lineage) == 0 {
			return batch, err
		}
		// If retention has deleted the cursor's epoch, all that are left came after it.
		first := slices.IndexFunc(lineage, func(end model.Cursor) bool { return end.Epoch == after.Epoch })
		lineage = lineage[max(first, 0):]
		batch.More = len(lineage) > maxBatchEpochs
		lineage = lineage[:min(len(lineage), maxBatchEpochs)]

		reached, finished, err := s.fillBatch(&batch, after.Position, lineage.Head().Position, take)
		if err != nil {
			return batch, err
		}
		if finished {
			if reached, err = s.endOfBatch(lineage, reached); err != nil {
				return batch, err
			}
		} else {
			batch.More = true
			// The epochs that begin after the last record are left for the next batch.
			last := slices.IndexFunc(lineage, func(end model.Cursor) bool { return end.Position >= reached })
			lineage = lineage[:last+1]
		}
		lineage[len(lineage)-1].Position = reached
		batch.Through = lineage
		batch.Loss, err = s.lossBetween(after.Position, reached)
		return batch, err
	})
}

// endOfBatch returns the position at which a batch ends when it has every record of some epochs. That is the latest
// of its last record, the start of its last epoch, and what retention has deleted within those epochs.
// It leaves out the quiet comparisons after that, so that a cursor stands still while nothing happens.
func (s *session) endOfBatch(lineage model.Lineage, lastRecord int64) (int64, error) {
	head := lineage.Head()
	var epochStart, deletedThrough int64
	err := s.scan(`SELECT (SELECT position FROM epochs WHERE uid = ?), deleted_through FROM node`,
		args{head.Epoch}, &epochStart, &deletedThrough)
	return max(lastRecord, epochStart, min(deletedThrough, head.Position)), err
}

// feedEntry says where to find a record.
type feedEntry struct {
	position, id int64
	kind         model.RecordKind
}

// fillBatch adds the records between two positions. It returns the position of the last one that it looked at, and
// whether that was the last there is.
func (s *session) fillBatch(
	batch *model.Batch, after, limit int64, take func(*model.Record) bool,
) (reached int64, finished bool, err error) {
	entries, err := collect(s, `
		SELECT * FROM (SELECT id << 20, id, 'outcome' FROM runs WHERE id > ?1 >> 20 AND id <= ?2 >> 20
			ORDER BY id LIMIT ?3)
		UNION ALL `+changedRows("operations", model.KindSync)+`
		UNION ALL `+changedRows("drifts", model.KindDrift)+`
		UNION ALL `+changedRows("cause_records", model.KindCause)+`
		ORDER BY 1 LIMIT ?3`,
		args{after, limit, maxBatchRecords}, func(e *feedEntry) []any { return []any{&e.position, &e.id, &e.kind} })
	if err != nil {
		return 0, false, err
	}

	reached = after
	for _, entry := range entries {
		reached = entry.position
		record, found, err := s.record(entry)
		if err != nil {
			return 0, false, fmt.Errorf("%s %d: %w", entry.kind, entry.id, err)
		}
		if !found {
			continue
		}
		full := take(&record)
		batch.Records = append(batch.Records, record)
		if full {
			return reached, false, nil
		}
	}
	return reached, len(entries) < maxBatchRecords, nil
}

func changedRows(table string, kind model.RecordKind) string {
	return `SELECT * FROM (SELECT position, id, '` + string(kind) + `' FROM ` + table + `
		WHERE position > ?1 AND position <= ?2 ORDER BY position LIMIT ?3)`
}

// record loads an entry. It finds none for a run that only continues the outcome before it.
func (s *session) record(entry feedEntry) (record model.Record, found bool, err error) {
	record.Position = entry.position
	var w where
	switch entry.kind {
	case model.KindOutcome:
		record.Outcome, err = s.outcomeChange(entry.id)
	case model.KindSync:
		w.and(true, `o.id = ?`, entry.id)
		var syncs []model.Sync
		if syncs, err = s.syncs(w, `o.id`, 1); len(syncs) > 0 {
			record.Sync = &syncs[0]
		}
	case model.KindDrift:
		w.and(true, `d.id = ?`, entry.id)
		var drifts []storedDrift
		if drifts, err = s.drifts(w, 1); len(drifts) > 0 {
			record.Drift = &drifts[0].Drift
		}
	case model.KindCause:
		record.Cause, err = s.causeRecord(entry.id)
	}
	return record, record.Header().Kind != "", err
}

// outcomeChange describes the start of a run. It returns nil if the run only goes on with the outcome and the images
// of the one before.
func (s *session) outcomeChange(id int64) (*model.OutcomeChange, error) {
	var app, firstOfEpoch int64
	var newImages bool
	err := s.scan(`
		SELECT app, EXISTS (SELECT 1 FROM images WHERE app = runs.app AND since = ?1),
			coalesce((SELECT first FROM epochs WHERE first <= ?1 ORDER BY id DESC LIMIT 1), 0)
		FROM runs WHERE id = ?1`, args{id}, &app, &newImages, &firstOfEpoch)
	if err != nil {
		return nil, err
	}
	runs, err := s.runsBefore(app, id+1, 2)
	if err != nil {
		return nil, err
	}

	change := &model.OutcomeChange{ID: id, App: runs[0].app, At: runs[0].startedAt}
	switch {
	case len(runs) == 1:
		// It is the application's first, or retention has deleted the others.
	case runs[1].final || runs[1].id < firstOfEpoch:
		change.PreviousUntil = runs[1].observedAt
	case runs[0].sameOutcome(&runs[1]) && !newImages:
		return nil, nil
	default:
		change.PreviousUntil = change.At
	}
	if change.Outcome, err = runs[0].decodeOutcome(); err != nil {
		return nil, err
	}
	change.Images, err = s.imagesAt(app, id)
	return change, err
}

func (s *session) causeRecord(id int64) (*model.CauseRecord, error) {
	c := &model.CauseRecord{Number: id}
	err := s.scan(`
		SELECT `+causeColumns+`, (SELECT name FROM apps WHERE id = c.app), coalesce(ended_at, 0)
		FROM cause_records c WHERE id = ?`, args{id}, append(scanCause(&c.Cause), &c.App, &c.EndedAt)...)
	return c, err
}

// lossBetween returns what retention has deleted, if that ends between two positions, and otherwise nil.
func (s *session) lossBetween(after, through int64) (*model.Loss, error) {
	var loss model.Loss
	err := s.scan(`
		SELECT deleted_through, coalesce(
			(SELECT started_at FROM runs WHERE id > deleted_through >> 20 ORDER BY id LIMIT 1),
			(SELECT max(observed_at) FROM heads), 0)
		FROM node WHERE deleted_through > ? AND deleted_through <= ?`,
		args{after, through}, &loss.Position, &loss.Until)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return &loss, err
}

// OpenRecords lists the syncs that run, and the drift records and causes that hold.
func (r *Reader) OpenRecords(ctx context.Context) ([]model.RecordKey, error) {
	return read(ctx, r, "the open records", func(s *session) ([]model.RecordKey, error) {
		return collect(s, `
			SELECT 'sync', id, started_at FROM operations WHERE phase = 1
			UNION ALL SELECT 'drift', id, detected_at FROM drifts WHERE resolved_at IS NULL
			UNION ALL SELECT 'cause', id, first_seen_at FROM cause_records WHERE until IS NULL`, nil,
			func(k *model.RecordKey) []any { return []any{&k.Kind, &k.ID, &k.BeganAt} })
	})
}
