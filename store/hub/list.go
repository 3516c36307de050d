package hub

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/reckon-cd/reckon/store/model"
)

// planEachTime goes before the values of a query whose conditions may be switched off. It keeps PostgreSQL from
// settling on one plan for all values, which could use no index.
const planEachTime = pgx.QueryExecModeCacheDescribe

// Filter selects lines of a listing. Zero values select all.
type Filter struct {
	// Sites holds the names of the sites. Nil selects all of them, and an empty slice none.
	Sites []string
	App   string
	// Since and Until select the records that were open at some time between them, by their site's clock.
	Since, Until model.Time
	// Open selects the records that have not ended.
	Open  bool
	Limit int
}

func fromSiteColumns(f *model.FromSite) []any {
	return []any{&f.Site, &f.Stale, timeColumn{&f.LastReportAt}}
}

// SiteLabels is a site's name and labels, which is all that a selector needs.
type SiteLabels struct {
	Name    string
	Labels  map[string]string
	Revoked bool
}

// SiteLabels lists every site by name, the revoked ones too.
func (db *DB) SiteLabels(ctx context.Context) ([]SiteLabels, error) {
	return collect(ctx, db.pool, func(s *SiteLabels) []any { return []any{&s.Name, &s.Labels, &s.Revoked} },
		`SELECT name, labels, key IS NULL FROM reckon_hub.sites ORDER BY name COLLATE "C"`)
}

// Sites lists the sites that have some names, or with nil all. It leaves out the revoked ones.
func (db *DB) Sites(ctx context.Context, names []string) ([]model.Site, error) {
	return collect(ctx, db.pool, func(s *model.Site) []any {
		return []any{
			&s.Name, &s.Labels, &s.Version, timeColumn{&s.LastReportAt}, &s.Stale, &s.ByFile, &s.CatchingUp,
			&s.Problem, &s.Applications, &s.Failing, &s.Gaps,
		}
	}, `
		SELECT s.name, s.labels, s.version, s.last_report_at, s.stale, s.by_file, s.catching_up,
		       coalesce(s.problem, ''), coalesce(a.total, 0), coalesce(a.failing, 0), coalesce(g.gaps, '[]')
		FROM sites s
		JOIN reckon_hub.sites known USING (name)
		LEFT JOIN (
			SELECT site, count(*) AS total,
			       count(*) FILTER (WHERE overdue OR sync <> 'Synced' OR health <> 'Healthy') AS failing
			FROM reckon_hub.applications GROUP BY site) a ON a.site = known.id
		LEFT JOIN (
			SELECT site, jsonb_agg(jsonb_build_object('since', since, 'until', until) ORDER BY found_at) AS gaps
			FROM reckon_hub.gaps GROUP BY site) g ON g.site = known.id
		WHERE $1::text[] IS NULL OR s.name IN (SELECT unnest($1))
		ORDER BY s.name COLLATE "C"`, planEachTime, names)
}

// Syncs lists syncs, newest first.
func (db *DB) Syncs(ctx context.Context, f Filter) ([]model.SiteSync, error) {
	records, err := db.records(ctx, model.KindSync, f)
	syncs := make([]model.SiteSync, len(records))
	for i, r := range records {
		syncs[i] = model.SiteSync{FromSite: r.from, Sync: *r.Sync}
	}
	return syncs, err
}

// Drifts lists drift records, newest first.
func (db *DB) Drifts(ctx context.Context, f Filter) ([]model.SiteDrift, error) {
	records, err := db.records(ctx, model.KindDrift, f)
	drifts := make([]model.SiteDrift, len(records))
	for i, r := range records {
		drifts[i] = model.SiteDrift{FromSite: r.from, Drift: *r.Drift}
	}
	return drifts, err
}

type listedRecord struct {
	model.Record
	from       model.FromSite
	generation int
}

// records lists the newest records of one site, or those of several that reached the hub last.
func (db *DB) records(ctx context.Context, kind model.RecordKind, f Filter) ([]listedRecord, error) {
	limit := pgtype.Int8{Int64: int64(f.Limit), Valid: f.Limit > 0}
	order := `arrival DESC`
	if len(f.Sites) == 1 {
		order = `generation DESC, id DESC, began_at DESC`
	}
	records, err := collect(ctx, db.pool, func(r *listedRecord) []any {
		return append(fromSiteColumns(&r.from), &r.generation, &r.Record)
	}, `
		SELECT site, stale, last_report_at, generation, body FROM reckon_hub.records_with_staleness
		WHERE kind = $1 AND ($2 = '' OR app = $2) AND ($3::text[] IS NULL OR site IN (SELECT unnest($3)))
			AND ($4::timestamptz IS NULL OR open OR ended_at >= $4) AND ($5::timestamptz IS NULL OR began_at <= $5)
			AND (open OR NOT $6)
		ORDER BY `+order+` LIMIT $7`,
		planEachTime, kind, f.App, f.Sites, timestamp(f.Since), timestamp(f.Until), f.Open, limit)
	orderWithinSites(records)
	return records, err
}

// orderWithinSites sorts each site's records by its own numbers, among the places that they have in a listing.
// They arrive in the order of their last changes, so a long sync comes after a short one that began later.
func orderWithinSites(records []listedRecord) {
	bySite := map[string][]listedRecord{}
	for _, r := range records {
		bySite[r.from.Site] = append(bySite[r.from.Site], r)
	}
	for _, own := range bySite {
		slices.SortStableFunc(own, func(a, b listedRecord) int {
			first, second := a.Header(), b.Header()
			return cmp.Or(cmp.Compare(b.generation, a.generation), cmp.Compare(second.ID, first.ID),
				cmp.Compare(second.BeganAt, first.BeganAt))
		})
	}
	for i, r := range records {
		own := bySite[r.from.Site]
		records[i], bySite[r.from.Site] = own[0], own[1:]
	}
}
