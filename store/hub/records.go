package hub

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/reckon-cd/reckon/store/model"
)

const insertRecords = `
	INSERT INTO reckon_hub.records AS r (site, generation, kind, id, began_at, app, open, ended_at, body)
	SELECT $1, $2, * FROM unnest(
		$3::text[], $4::bigint[], $5::timestamptz[], $6::text[], $7::boolean[], $8::timestamptz[], $9::jsonb[])
	ON CONFLICT (site, kind, id, began_at) `

// SaveRecords adds records, or brings them up to date. A sync whose end is known keeps it, since a site that is
// restored from a backup calls the syncs interrupted that were running when the backup was made.
func (t Tx) SaveRecords(ctx context.Context, site Site, records []model.Record) error {
	return t.putRecords(ctx, site, records, insertRecords+`
		DO UPDATE SET open = excluded.open, ended_at = excluded.ended_at, body = excluded.body, updated_at = now()
		WHERE r.kind <> 'sync' OR r.body -> 'sync' ->> 'phase' IN ('Running', 'Interrupted')`)
}

// AddMissingRecords adds records, and leaves those alone that the hub has already.
func (t Tx) AddMissingRecords(ctx context.Context, site Site, records []model.Record) error {
	return t.putRecords(ctx, site, records, insertRecords+`DO NOTHING`)
}

func (t Tx) putRecords(ctx context.Context, site Site, records []model.Record, statement string) error {
	if len(records) == 0 {
		return nil
	}
	var (
		kinds, apps, bodies []string
		ids                 []int64
		began, ended        []pgtype.Timestamptz
		open                []bool
	)
	for _, record := range records {
		body, err := json.Marshal(record)
		if err != nil {
			return err
		}
		header := record.Header()
		kinds = append(kinds, string(header.Kind))
		ids = append(ids, header.ID)
		began = append(began, pgtype.Timestamptz{Time: header.BeganAt.Std(), Valid: true})
		apps = append(apps, header.App)
		open = append(open, header.Open)
		ended = append(ended, timestamp(header.EndedAt))
		bodies = append(bodies, string(body))
	}
	_, err := t.tx.Exec(ctx, statement, site.ID, site.Progress.Generation, kinds, ids, began, apps, open, ended, bodies)
	return err
}

// OpenRecordKeys lists the records of a site that have not ended.
func (t Tx) OpenRecordKeys(ctx context.Context, site Site) ([]model.RecordKey, error) {
	return collect(ctx, t.tx, func(k *model.RecordKey) []any { return []any{&k.Kind, &k.ID, timeColumn{&k.BeganAt}} },
		`SELECT kind, id, began_at FROM reckon_hub.records WHERE site = $1 AND open`, site.ID)
}

// Record loads one of a site's records.
func (t Tx) Record(ctx context.Context, site Site, key model.RecordKey) (record model.Record, err error) {
	err = t.tx.QueryRow(ctx, `SELECT body FROM reckon_hub.records WHERE (site, kind, id, began_at) = ($1, $2, $3, $4)`,
		site.ID, key.Kind, key.ID, key.BeganAt.Std()).Scan(&record)
	return record, err
}

func cursorColumns(c *model.Cursor) []any { return []any{&c.Epoch, &c.Position} }

// LatestCursors returns the cursors of a site that have moved last.
func (t Tx) LatestCursors(ctx context.Context, site Site, limit int) ([]model.Cursor, error) {
	return collect(ctx, t.tx, cursorColumns,
		`SELECT epoch, position FROM reckon_hub.cursors WHERE site = $1 ORDER BY serial DESC LIMIT $2`, site.ID, limit)
}

// CursorsOf returns how far the hub has come in those epochs of a lineage that it knows.
func (t Tx) CursorsOf(ctx context.Context, site Site, lineage model.Lineage) ([]model.Cursor, error) {
	epochs, _ := splitCursors(lineage)
	return collect(ctx, t.tx, cursorColumns,
		`SELECT epoch, position FROM reckon_hub.cursors WHERE site = $1 AND epoch = ANY($2)`, site.ID, epochs)
}

// AdvanceCursors notes that the hub has all of a site's records up to the ends of some epochs.
func (t Tx) AdvanceCursors(ctx context.Context, site Site, through model.Lineage) error {
	epochs, positions := splitCursors(through)
	_, err := t.tx.Exec(ctx, `
		INSERT INTO reckon_hub.cursors AS c (site, epoch, position) SELECT $1, * FROM unnest($2::text[], $3::bigint[])
		ON CONFLICT (site, epoch) DO UPDATE SET position = excluded.position, serial = DEFAULT
		WHERE c.position < excluded.position`, site.ID, epochs, positions)
	return err
}

func splitCursors(cursors []model.Cursor) (epochs []string, positions []int64) {
	for _, c := range cursors {
		epochs = append(epochs, c.Epoch)
		positions = append(positions, c.Position)
	}
	return epochs, positions
}

// AddGap notes that a site's retention has deleted records that the hub never got.
func (t Tx) AddGap(ctx context.Context, site Site, since model.Time, loss model.Loss) error {
	_, err := t.tx.Exec(ctx, `
		INSERT INTO reckon_hub.gaps (site, position, since, until) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		site.ID, loss.Position, timestamp(since), timestamp(loss.Until))
	return err
}
