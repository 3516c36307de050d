package hub

import (
	"context"

	"github.com/reckon-cd/reckon/store/model"
)

// The queries of this file ask about one moment: a time by each site's own clock, or with zero the present.
// Each begins with one of the two definitions of "moment" below, and has the time as its first value.

// presentMoment has the states that the sites have last reported.
const presentMoment = `
	WITH moment AS NOT MATERIALIZED (
		SELECT a.site, a.name AS app, a.observed_at AS since, s.stale OR a.overdue AS stale,
		       a.category, a.body AS outcome, a.images
		FROM reckon_hub.applications a JOIN reckon_hub.sites_with_staleness s ON s.id = a.site
		WHERE NOT s.revoked AND $1::timestamptz IS NULL) `

// lastStateUntil is how far the last state of an application at the site s reaches. While the site is reporting and
// comparing, that is up to the present by its own clock, which may be a little behind the hub's.
const lastStateUntil = `
	CASE WHEN s.stale OR s.by_file OR s.catching_up OR s.observed_at IS NULL THEN s.known_until
	     ELSE (s.progress ->> 'sentAt')::timestamptz + (now() - s.last_report_at) + interval '2 minutes' END`

// pastMoment has the last state that each application had been seen in by the time.
// That is stale unless the hub knows that it still held. A revoked site is left out after its last report.
const pastMoment = `
	WITH known AS MATERIALIZED (
		SELECT s.id, coalesce($1 <= ` + lastStateUntil + `, false) AS reaches FROM reckon_hub.sites_with_staleness s
		WHERE NOT s.revoked OR $1 <= s.known_until),
	moment AS NOT MATERIALIZED (
		SELECT t.site, t.app, lower(t.during) AS since,
		       coalesce($1 >= t.known_until, $1 > overdue.observed_at OR NOT known.reaches, false) AS stale,
		       t.category, t.outcome, t.images, t.id,
		       coalesce(t.known_until, overdue.observed_at) AS known_until
		FROM reckon_hub.states t JOIN known ON known.id = t.site
		LEFT JOIN reckon_hub.applications overdue ON overdue.overdue AND (overdue.site, overdue.name) = (t.site, t.app)
		WHERE t.during @> $1::timestamptz) `

func momentAt(at model.Time) string {
	if at == 0 {
		return presentMoment
	}
	return pastMoment
}

// SiteSummaries sums up every site at a moment, by name.
func (db *DB) SiteSummaries(ctx context.Context, at model.Time) ([]model.SiteSummary, error) {
	return collect(ctx, db.pool, func(s *model.SiteSummary) []any {
		return []any{
			&s.Name, &s.Labels, &s.Stale, timeColumn{&s.LastReportAt},
			&s.Applications, &s.StaleApps, &s.UnknownApps, &s.NeedAttention,
		}
	}, momentAt(at)+`
		SELECT s.name, s.labels, CASE WHEN $1 IS NULL THEN s.stale ELSE coalesce(m.stale = m.total, true) END,
		       s.last_report_at, coalesce(m.total, 0), coalesce(m.stale, 0), coalesce(m.unknown, 0), m.attention
		FROM reckon_hub.sites_with_staleness s
		LEFT JOIN (
			SELECT site, count(*) AS total, count(*) FILTER (WHERE stale) AS stale,
			       count(*) FILTER (WHERE NOT stale AND category = 'unknown') AS unknown,
			       array_agg(app) FILTER (WHERE NOT stale AND category = 'attention') AS attention
			FROM moment GROUP BY site) m ON m.site = s.id
		WHERE NOT s.revoked OR m.site IS NOT NULL
		ORDER BY s.name COLLATE "C"`, planEachTime, timestamp(at))
}

// StateFilter selects states. Zero values select all, but an empty slice of Sites selects none.
type StateFilter struct {
	Sites      []string
	App, Image string
	Limit      int
}

// States lists the states of applications at a moment, by site and name. It is much quicker than Statuses, and fills
// in only Site, Stale, Name, Sync, Health, the revisions, LastGood and the conditions.
// ObservedAt is the first comparison that found the state, and not the last.
func (db *DB) States(ctx context.Context, at model.Time, f StateFilter) ([]model.SiteStatus, error) {
	return collect(ctx, db.pool, func(s *model.SiteStatus) []any {
		return []any{
			&s.Site, &s.Stale, &s.Name, timeColumn{&s.ObservedAt},
			&s.Sync, &s.Health, &s.Revision, &s.Revisions, &s.LastGood, &s.Conditions,
		}
	}, momentAt(at)+`
		SELECT DISTINCT ON (s.name COLLATE "C", m.app COLLATE "C") s.name, m.stale, m.app, m.since,
		       m.outcome ->> 'sync', m.outcome ->> 'health', m.outcome ->> 'revision', m.outcome -> 'revisions',
		       m.outcome -> 'lastGood', m.outcome -> 'conditions'
		FROM moment m JOIN reckon_hub.sites s ON s.id = m.site
		WHERE ($2::text[] IS NULL OR s.name IN (SELECT unnest($2))) AND ($3 = '' OR m.app = $3)
			AND ($4 = '' OR m.images ? $4)
		-- A clock that was set back shows a time twice. The state that was seen, and was not in order, then counts.
		ORDER BY s.name COLLATE "C", m.app COLLATE "C", m.stale, m.category = 'ok' LIMIT nullif($5, 0)`,
		planEachTime, timestamp(at), f.Sites, f.App, f.Image, f.Limit)
}

// AppNamesAt lists the name of every application that some site has at a moment.
func (db *DB) AppNamesAt(ctx context.Context, at model.Time) ([]string, error) {
	return collect(ctx, db.pool, single[string], momentAt(at)+`
		SELECT app FROM moment GROUP BY app ORDER BY app COLLATE "C"`, planEachTime, timestamp(at))
}

// ImageUses lists the first images at a moment whose names contain a text, by name.
func (db *DB) ImageUses(ctx context.Context, at model.Time, text string, limit int) ([]model.ImageUse, error) {
	// Most sites have the same lists, so each list is taken apart only once.
	return collect(ctx, db.pool, func(u *model.ImageUse) []any { return []any{&u.Image, &u.Sites, &u.StaleSites} },
		momentAt(at)+`
		SELECT image, count(DISTINCT site), count(DISTINCT site) FILTER (WHERE stale)
		FROM (SELECT images, stale, array_agg(site) AS sites FROM moment GROUP BY images, stale) lists,
		     jsonb_array_elements_text(nullif(images, 'null')) AS image, unnest(sites) AS site
		WHERE strpos(lower(image), lower($2)) > 0
		GROUP BY image ORDER BY image COLLATE "C" LIMIT $3`, planEachTime, timestamp(at), text, limit)
}

// StatusesAt lists what one site's applications were at a past time, with their conditions, images and causes.
// ObservedAt is when a stale one had last been seen.
func (db *DB) StatusesAt(ctx context.Context, site string, at model.Time) ([]model.SiteStatus, error) {
	return collect(ctx, db.pool, func(s *model.SiteStatus) []any {
		return []any{&s.Site, &s.Name, &s.Stale, timeColumn{&s.ObservedAt}, &s.Outcome, &s.Images, &s.Causes}
	}, pastMoment+`
		SELECT DISTINCT ON (m.app COLLATE "C") s.name, m.app, m.stale, coalesce(m.known_until, s.known_until),
		       coalesce(r.body -> 'outcome', m.outcome), m.images,
		       (SELECT coalesce(jsonb_agg(body -> 'cause' ORDER BY id), '[]') FROM reckon_hub.records
		        WHERE site = m.site AND kind = 'cause' AND app = m.app AND began_at <= $1 AND (open OR ended_at > $1))
		FROM moment m JOIN reckon_hub.sites s ON s.id = m.site
		-- The record of a state that has lasted may have expired.
		LEFT JOIN reckon_hub.records r ON (r.site, r.kind, r.id, r.began_at) = (m.site, 'outcome', m.id, m.since)
		WHERE s.name = $2
		ORDER BY m.app COLLATE "C", m.stale, m.category = 'ok'`, planEachTime, timestamp(at), site)
}

// Timelines returns the states of a site's applications over a period, by name. Each timeline begins with the first
// state that the hub has of the application. What the hub knows nothing of is a gap.
func (db *DB) Timelines(ctx context.Context, site string, period model.Period) ([]model.Timeline, error) {
	type row struct {
		app   string
		first model.Time
		model.Span
	}
	rows, err := collect(ctx, db.pool, func(r *row) []any {
		return []any{
			&r.app, timeColumn{&r.first}, timeColumn{&r.Since}, timeColumn{&r.Until},
			&r.Sync, &r.Health, &r.LastGoodSync,
		}
	}, `
		SELECT t.app, (SELECT min(began_at) FROM reckon_hub.states WHERE site = t.site AND app = t.app), t.began_at,
		       coalesce(t.known_until, overdue.observed_at, `+lastStateUntil+`, t.began_at),
		       t.outcome ->> 'sync', t.outcome ->> 'health', coalesce(t.outcome -> 'lastGood' ->> 'sync', '')
		FROM reckon_hub.states t JOIN reckon_hub.sites_with_staleness s ON s.id = t.site
		LEFT JOIN reckon_hub.applications overdue ON overdue.overdue AND (overdue.site, overdue.name) = (t.site, t.app)
		WHERE s.name = $1 AND t.during && tstzrange($2, $3)
		ORDER BY t.app COLLATE "C", t.began_at`, planEachTime, site, period.Since.Std(), period.Until.Std())

	var timelines []model.Timeline
	var spans []model.Span
	reached := period.Since
	for i, r := range rows {
		// States overlap where the site's clock was set back.
		r.Period = r.Within(model.Period{Since: reached, Until: period.Until})
		if r.Length() > 0 {
			spans, reached = append(spans, r.Span), r.Until
		}
		if i == len(rows)-1 || rows[i+1].app != r.app {
			life := model.Period{Since: max(r.first, period.Since), Until: period.Until}
			timelines = append(timelines, model.NewTimeline(r.app, life, spans))
			spans, reached = nil, period.Since
		}
	}
	return timelines, err
}

// StateSince returns, for each of a site's applications that was not Synced and Healthy at a time, when it ceased to
// be so. If it never was, that is the start of the first state that the hub has.
func (db *DB) StateSince(ctx context.Context, site string, at model.Time) (map[string]model.Time, error) {
	type row struct {
		app   string
		since model.Time
	}
	rows, err := collect(ctx, db.pool, func(r *row) []any { return []any{&r.app, timeColumn{&r.since}} }, `
		SELECT app, min(began_at) FROM (
			SELECT t.app, t.began_at,
			       max(t.began_at) FILTER (WHERE t.outcome @> '{"sync": "Synced", "health": "Healthy"}')
			           OVER (PARTITION BY t.app) AS last_good
			FROM reckon_hub.states t JOIN reckon_hub.sites s ON s.id = t.site
			WHERE s.name = $1 AND ($2::timestamptz IS NULL OR t.began_at <= $2)) states
		WHERE last_good IS NULL OR began_at > last_good GROUP BY app`, planEachTime, site, timestamp(at))
	since := map[string]model.Time{}
	for _, r := range rows {
		since[r.app] = r.since
	}
	return since, err
}
