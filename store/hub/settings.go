package hub

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/store/model"
)

// Settings returns the hub's settings.
func (db *DB) Settings(ctx context.Context) (s model.HubSettings, err error) {
	err = db.pool.QueryRow(ctx, `
		SELECT missed_reports, extract(epoch FROM file_stale_after)::bigint, extract(epoch FROM keep)::bigint
		FROM reckon_hub.settings`).Scan(&s.MissedReports, &s.FileStaleSeconds, &s.KeepSeconds)
	if err != nil {
		return s, fmt.Errorf("read the hub's settings: %w", err)
	}
	return s, nil
}

// ChangeSettings stores those of the settings that are not zero.
func (db *DB) ChangeSettings(ctx context.Context, s model.HubSettings) error {
	_, err := db.pool.Exec(ctx, `
		UPDATE reckon_hub.settings SET
			missed_reports = coalesce(nullif($1, 0), missed_reports),
			file_stale_after = coalesce(nullif($2::bigint, 0) * interval '1 second', file_stale_after),
			keep = coalesce(nullif($3::bigint, 0) * interval '1 second', keep)`,
		s.MissedReports, s.FileStaleSeconds, s.KeepSeconds)
	if err != nil {
		return fmt.Errorf("change the hub's settings: %w", err)
	}
	return nil
}
