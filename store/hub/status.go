package hub

import (
	"context"

	"github.com/reckon-cd/reckon/store/model"
)

// SaveProfile stores what a site says of itself.
func (t Tx) SaveProfile(ctx context.Context, site Site, profile model.SiteProfile) error {
	_, err := t.tx.Exec(ctx, `
		UPDATE reckon_hub.sites SET labels = coalesce($2, '{}'::jsonb), version = $3 WHERE id = $1`,
		site.ID, profile.Labels, profile.Version)
	return err
}

// ClearApplications forgets all of a site's applications.
func (t Tx) ClearApplications(ctx context.Context, site Site) error {
	_, err := t.tx.Exec(ctx, `DELETE FROM reckon_hub.applications WHERE site = $1`, site.ID)
	return err
}

// HasApplications reports whether the hub holds the state of any of a site's applications.
func (t Tx) HasApplications(ctx context.Context, site Site) (has bool, err error) {
	err = t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM reckon_hub.applications WHERE site = $1)`, site.ID).Scan(&has)
	return has, err
}

// RemoveApplications forgets some of a site's applications.
func (t Tx) RemoveApplications(ctx context.Context, site Site, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := t.tx.Exec(ctx, `DELETE FROM reckon_hub.applications WHERE site = $1 AND name = ANY($2)`, site.ID, names)
	return err
}

// SaveApplications stores the states of some of a site's applications, and returns how many the site then has.
func (t Tx) SaveApplications(ctx context.Context, site Site, apps []model.AppSummary) (total int, err error) {
	categories := make([]string, len(apps))
	for i, app := range apps {
		categories[i] = string(app.Category())
	}
	_, err = t.tx.Exec(ctx, `
		INSERT INTO reckon_hub.applications
			(site, name, sync, health, category, overdue, observed_at, reconciled_at, body)
		SELECT $1, body ->> 'name', body ->> 'sync', body ->> 'health', category, (body ->> 'overdue')::boolean,
		       (body ->> 'observedAt')::timestamptz, (body ->> 'reconciledAt')::timestamptz, body
		FROM ROWS FROM (jsonb_array_elements($2), unnest($3::text[])) AS app (body, category)
		ON CONFLICT (site, name) DO UPDATE SET
			sync = excluded.sync, health = excluded.health, category = excluded.category, overdue = excluded.overdue,
			observed_at = excluded.observed_at, reconciled_at = excluded.reconciled_at, body = excluded.body`,
		site.ID, apps, categories)
	if err != nil {
		return 0, err
	}
	err = t.tx.QueryRow(ctx, `SELECT count(*) FROM reckon_hub.applications WHERE site = $1`, site.ID).Scan(&total)
	return total, err
}

// Statuses lists the last known states of the applications that a filter selects, by site and name.
// It uses only the filter's App and Sites.
func (db *DB) Statuses(ctx context.Context, f Filter) ([]model.SiteStatus, error) {
	type row struct {
		model.SiteStatus
		observedAt, reconciledAt model.Time
	}
	rows, err := collect(ctx, db.pool, func(r *row) []any {
		return append(fromSiteColumns(&r.FromSite),
			&r.AppSummary, timeColumn{&r.observedAt}, timeColumn{&r.reconciledAt})
	}, `
		SELECT site, stale, last_report_at, body, observed_at, reconciled_at FROM reckon_hub.applications_with_staleness
		WHERE ($1 = '' OR name = $1) AND ($2::text[] IS NULL OR site IN (SELECT unnest($2)))
		ORDER BY site COLLATE "C", name COLLATE "C"`, planEachTime, f.App, f.Sites)

	statuses := make([]model.SiteStatus, len(rows))
	for i, r := range rows {
		// An application that was Healthy at its last comparison has stayed so, or the site would have said.
		if r.LastHealthy != nil && r.LastHealthy.At == r.ObservedAt {
			r.LastHealthy.At = r.observedAt
		}
		r.ObservedAt, r.ReconciledAt = r.observedAt, r.reconciledAt
		statuses[i] = r.SiteStatus
	}
	return statuses, err
}

// AppNames lists the name of every application that some site has.
func (db *DB) AppNames(ctx context.Context) ([]string, error) {
	return collect(ctx, db.pool, single[string], `SELECT DISTINCT name FROM reckon_hub.applications ORDER BY name`)
}

// AppCount is the number of sites at which an application is in one state.
type AppCount struct {
	App string
	// State is ok, failing or stale.
	State string
	Sites int
}

// CountApplications sums up the fleet by application.
func (db *DB) CountApplications(ctx context.Context) ([]AppCount, error) {
	return collect(ctx, db.pool, func(c *AppCount) []any { return []any{&c.App, &c.State, &c.Sites} }, `
		SELECT name, CASE WHEN stale THEN 'stale' WHEN ok THEN 'ok' ELSE 'failing' END, count(*)
		FROM applications GROUP BY 1, 2`)
}
