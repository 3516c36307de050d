-- The tables in the schema reckon_hub are private. Only the views at the end are public.

-- +goose Up

CREATE SCHEMA reckon_hub;

CREATE TABLE reckon_hub.settings (
    missed_reports   integer  NOT NULL,
    file_stale_after interval NOT NULL,
    keep             interval NOT NULL
);
-- A second row, as from a dump that is restored over these tables, would double every site in the views.
CREATE UNIQUE INDEX ON reckon_hub.settings ((true));
INSERT INTO reckon_hub.settings VALUES (3, '168 hours', '9600 hours');

CREATE TABLE reckon_hub.tokens (
    hash       text PRIMARY KEY,
    -- The start of the hash, by which an operator names the token.
    id         text NOT NULL UNIQUE,
    use        text NOT NULL,
    note       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Every report rewrites its site's row. Spare room in each page lets PostgreSQL do that without touching an index.
CREATE TABLE reckon_hub.sites (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name           text NOT NULL UNIQUE,
    -- NULL once the site is revoked, which frees its name for another node.
    key            bytea UNIQUE,
    token          text NOT NULL,
    labels         jsonb NOT NULL DEFAULT '{}',
    version        text NOT NULL DEFAULT '',
    -- Where the exchange with the site stands. See Progress in store/hub.
    progress       jsonb NOT NULL DEFAULT '{}',
    -- By the hub's clock. due holds the seconds from then to each of the site's next reports, and is NULL for a file.
    last_report_at timestamptz,
    due            integer[],
    catching_up    boolean NOT NULL DEFAULT false,
    -- Set while the site's applications are being replaced piece by piece.
    incomplete     boolean NOT NULL DEFAULT false,
    -- By the site's clock: the oldest of these times among its applications that are keeping up.
    observed_at    timestamptz,
    reconciled_at  timestamptz,
    -- By the site's clock: the hub has all of its history up to here.
    known_until    timestamptz,
    problem        text NOT NULL DEFAULT '',
    problem_at     timestamptz,
    -- When a second node with the site's key was last heard from.
    contested_at   timestamptz
) WITH (fillfactor = 50);

CREATE TABLE reckon_hub.revoked_keys (key bytea PRIMARY KEY);

-- The hub has all of a site's records up to this position of this epoch.
CREATE TABLE reckon_hub.cursors (
    site     bigint NOT NULL REFERENCES reckon_hub.sites,
    epoch    text   NOT NULL,
    position bigint NOT NULL,
    -- Orders the cursors by when they last moved.
    serial   bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (site, epoch)
);

-- A row changes only when the application's state does. Its two times are those of that moment.
CREATE TABLE reckon_hub.applications (
    site          bigint NOT NULL REFERENCES reckon_hub.sites,
    name          text   NOT NULL,
    sync          text   NOT NULL,
    health        text   NOT NULL,
    -- See model.Category.
    category      text   NOT NULL,
    overdue       boolean NOT NULL,
    observed_at   timestamptz,
    reconciled_at timestamptz,
    -- The body has them too. Reading them from there would double the time that a list of all images takes.
    images        jsonb  GENERATED ALWAYS AS (body -> 'images') STORED,
    body          jsonb  NOT NULL,
    PRIMARY KEY (site, name)
);
CREATE INDEX ON reckon_hub.applications (name);
CREATE INDEX ON reckon_hub.applications (site, name) WHERE overdue;

-- Changes of outcome, syncs, drift and causes. The primary key is what makes a record that comes twice count once.
CREATE TABLE reckon_hub.records (
    site       bigint NOT NULL REFERENCES reckon_hub.sites,
    kind       text   NOT NULL,
    id         bigint NOT NULL,
    began_at   timestamptz NOT NULL,
    -- How often the site had been restored when the record came. Its ids count on from the backup's after that.
    generation integer NOT NULL,
    app        text   NOT NULL,
    open       boolean NOT NULL,
    ended_at   timestamptz,
    body       jsonb  NOT NULL,
    -- Orders the records of all sites by when they first came.
    arrival    bigint GENERATED ALWAYS AS IDENTITY,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (site, kind, id, began_at)
);
CREATE INDEX ON reckon_hub.records (kind, arrival);
CREATE INDEX ON reckon_hub.records (updated_at);
CREATE INDEX ON reckon_hub.records (site) WHERE open;

-- Each outcome again, so that a past moment of the whole fleet can be read from an index. All times but closed_at are
-- by the site's clock. An application's last outcome has no known_until, no closed_at, and no upper bound in during.
CREATE TABLE reckon_hub.states (
    site        bigint NOT NULL REFERENCES reckon_hub.sites,
    app         text   NOT NULL,
    -- With id, this is the key of the outcome's record.
    began_at    timestamptz NOT NULL,
    id          bigint NOT NULL,
    -- The time in which this was the last known outcome. From known_until on, nobody saw whether it still held.
    during      tstzrange NOT NULL,
    known_until timestamptz,
    category    text   NOT NULL,
    -- The outcome's sync, health, revisions and lastGood, and the types of its conditions.
    outcome     jsonb  NOT NULL,
    images      jsonb  NOT NULL,
    closed_at   timestamptz,
    PRIMARY KEY (site, app, began_at, id)
);
CREATE INDEX ON reckon_hub.states USING gist (during) INCLUDE (site, app, category, known_until);
CREATE INDEX ON reckon_hub.states (site, app) WHERE closed_at IS NULL;
CREATE INDEX ON reckon_hub.states (closed_at) WHERE closed_at IS NOT NULL;

CREATE TABLE reckon_hub.gaps (
    site     bigint NOT NULL REFERENCES reckon_hub.sites,
    position bigint NOT NULL,
    since    timestamptz,
    until    timestamptz,
    found_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (site, position)
);

-- This is the one place that says when a site is stale. Two seconds allow for a report that is on its way.
-- While two nodes report with one key, the hub cannot tell which is the site, so it trusts the state of neither.
CREATE VIEW reckon_hub.sites_with_staleness AS
SELECT s.*, s.key IS NULL AS revoked, s.last_report_at IS NOT NULL AND s.due IS NULL AS by_file, silent,
       silent OR coalesce(now() < s.contested_at + coalesce(allowance, interval '1 day'), false) AS stale
FROM reckon_hub.sites s, reckon_hub.settings c,
     LATERAL (SELECT (s.due[c.missed_reports] + 2) * interval '1 second' AS allowance) allowed,
     LATERAL (SELECT s.key IS NULL OR s.incomplete OR s.last_report_at IS NULL
         OR now() > s.last_report_at + coalesce(allowance, c.file_stale_after) AS silent) heard;

-- A quiet report moves only the site's two times, which hold for each application that was keeping up.
CREATE VIEW reckon_hub.applications_with_staleness AS
SELECT s.id AS site_id, s.name AS site, s.labels, s.stale OR a.overdue AS stale, s.last_report_at,
       a.name, a.sync, a.health, a.body,
       CASE WHEN a.overdue THEN a.observed_at ELSE greatest(a.observed_at, s.observed_at) END AS observed_at,
       CASE WHEN a.overdue OR a.reconciled_at IS NULL OR a.body ->> 'error' <> '' THEN a.reconciled_at
            ELSE greatest(a.reconciled_at, s.reconciled_at) END AS reconciled_at
FROM reckon_hub.applications a
JOIN reckon_hub.sites_with_staleness s ON s.id = a.site
WHERE NOT s.revoked;

CREATE VIEW reckon_hub.records_with_staleness AS
SELECT s.id AS site_id, s.name AS site, s.labels, s.stale, s.last_report_at,
       r.kind, r.id, r.generation, r.arrival, r.app, r.open, r.began_at, r.ended_at,
       r.body, r.body -> r.kind AS detail
FROM reckon_hub.records r
JOIN reckon_hub.sites_with_staleness s ON s.id = r.site;

CREATE VIEW sites AS
SELECT name, labels, version, last_report_at, stale, by_file, catching_up,
       CASE WHEN problem_at > now() - interval '1 day' THEN nullif(problem, '') END AS problem
FROM reckon_hub.sites_with_staleness
WHERE NOT revoked;

CREATE VIEW applications AS
SELECT site, labels, stale, last_report_at, name, body ->> 'target' AS target, sync, health,
       NOT stale AND sync = 'Synced' AND health = 'Healthy' AS ok,
       nullif(body ->> 'revision', '') AS revision,
       nullif(body ->> 'syncedRevision', '') AS synced_revision,
       reconciled_at, observed_at,
       body -> 'lastGood' ->> 'revision' AS last_good_revision,
       body -> 'lastGood' ->> 'sync' AS last_good_sync,
       nullif(body ->> 'error', '') AS error,
       body -> 'conditions' AS conditions
FROM reckon_hub.applications_with_staleness;

CREATE VIEW images AS
SELECT site, labels, stale, name AS app, image
FROM reckon_hub.applications_with_staleness, jsonb_array_elements_text(nullif(body -> 'images', 'null')) AS image;

CREATE VIEW outcomes AS
SELECT site, labels, stale, generation, id, app, began_at AS at,
       detail ->> 'sync' AS sync, detail ->> 'health' AS health,
       nullif(detail ->> 'revision', '') AS revision, nullif(detail ->> 'error', '') AS error,
       detail -> 'conditions' AS conditions, detail -> 'images' AS images
FROM reckon_hub.records_with_staleness WHERE kind = 'outcome';

CREATE VIEW syncs AS
SELECT site, labels, stale, generation, id, app, detail ->> 'trigger' AS trigger,
       nullif(detail ->> 'revision', '') AS revision, detail ->> 'phase' AS phase,
       began_at AS started_at, ended_at AS finished_at, nullif(detail ->> 'message', '') AS message,
       detail -> 'resources' AS resources, body ? 'shortened' AS shortened
FROM reckon_hub.records_with_staleness WHERE kind = 'sync';

CREATE VIEW drift AS
SELECT site, labels, stale, generation, id, app, detail ->> 'group' AS "group", detail ->> 'kind' AS kind,
       detail ->> 'namespace' AS namespace, detail ->> 'name' AS name, detail ->> 'type' AS type,
       detail ->> 'manager' AS manager, began_at AS detected_at, ended_at AS resolved_at,
       nullif(detail ->> 'resolution', '') AS resolution, (detail ->> 'count')::bigint AS count,
       detail -> 'fields' AS fields, body ? 'shortened' AS shortened
FROM reckon_hub.records_with_staleness WHERE kind = 'drift';

CREATE VIEW causes AS
SELECT site, labels, stale, generation, id, app, detail ->> 'group' AS "group", detail ->> 'kind' AS kind,
       detail ->> 'namespace' AS namespace, detail ->> 'name' AS name, detail ->> 'container' AS container,
       detail ->> 'reason' AS reason, detail ->> 'message' AS message, (detail ->> 'exitCode')::bigint AS exit_code,
       began_at AS first_seen_at, ended_at
FROM reckon_hub.records_with_staleness WHERE kind = 'cause';

CREATE VIEW gaps AS
SELECT s.name AS site, g.since, g.until
FROM reckon_hub.gaps g
JOIN reckon_hub.sites s ON s.id = g.site;
