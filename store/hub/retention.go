package hub

import (
	"context"
	"fmt"
)

// expired is the time before which a change is too old to keep. It is by the hub's clock, so a site whose own clock is
// wrong loses nothing early.
const expired = `now() - (SELECT keep FROM reckon_hub.settings)`

// expiryStatements each delete a bounded number of rows, so that no report waits for them. They skip locked rows, so
// several servers can run them at once. A cursor is small, and the newest thousand cover any backup worth restoring.
var expiryStatements = []string{
	`DELETE FROM reckon_hub.records WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM reckon_hub.records WHERE updated_at < ` + expired + ` AND NOT open
		LIMIT 5000 FOR UPDATE SKIP LOCKED))`,
	`DELETE FROM reckon_hub.states WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM reckon_hub.states WHERE closed_at < ` + expired + `
		LIMIT 5000 FOR UPDATE SKIP LOCKED))`,
	`DELETE FROM reckon_hub.gaps WHERE found_at < ` + expired,
	`DELETE FROM reckon_hub.cursors WHERE (site, epoch) IN (
		SELECT site, epoch FROM (
			SELECT site, epoch, row_number() OVER (PARTITION BY site ORDER BY serial DESC) AS rank
			FROM reckon_hub.cursors) ranked
		WHERE rank > 1000 LIMIT 5000)`,
}

// ApplyRetention deletes the records that have ended, and reached the hub longer ago than the settings allow.
func (db *DB) ApplyRetention(ctx context.Context) error {
	for _, statement := range expiryStatements {
		for more := true; more; {
			result, err := db.pool.Exec(ctx, statement)
			if err != nil {
				return fmt.Errorf("delete old records: %w", err)
			}
			more = result.RowsAffected() > 0
		}
	}
	return nil
}
