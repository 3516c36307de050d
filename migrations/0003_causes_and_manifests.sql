-- +goose Up

-- Why an object did not work, from one run up to another. A repeat soon after its end opens the same row again.
CREATE TABLE cause_records (
    id            INTEGER PRIMARY KEY,
    -- The name that the engine gave it, which is also that of its file of logs.
    token         TEXT NOT NULL UNIQUE,
    app           INTEGER NOT NULL,
    since         INTEGER NOT NULL,
    until         INTEGER,
    first_seen_at INTEGER NOT NULL,
    ended_at      INTEGER,
    fingerprint   TEXT NOT NULL,
    hook          INTEGER NOT NULL,
    api_group     TEXT NOT NULL,
    kind          TEXT NOT NULL,
    namespace     TEXT NOT NULL,
    name          TEXT NOT NULL,
    pod           TEXT NOT NULL,
    container     TEXT NOT NULL,
    reason        TEXT NOT NULL,
    message       TEXT NOT NULL,
    exit_code     INTEGER
);
CREATE INDEX cause_records_by_app ON cause_records (app, until);

-- The images that an application's live objects named, from a run until its next row.
CREATE TABLE images (
    app   INTEGER NOT NULL,
    since INTEGER NOT NULL,
    list  BLOB,
    PRIMARY KEY (app, since)
) WITHOUT ROWID;

-- An object as a sync deployed it, with secret values masked, until its next row. NULL body: gone.
CREATE TABLE manifests (
    resource INTEGER NOT NULL,
    since    INTEGER NOT NULL,
    digest   INTEGER NOT NULL,
    -- The since of the row that body is a difference from, or NULL if it is whole.
    base     INTEGER,
    body     BLOB,
    PRIMARY KEY (resource, since)
) WITHOUT ROWID;

-- The fields that a step changed, and the images that a sync's revision names.
ALTER TABLE steps ADD COLUMN detail BLOB;
ALTER TABLE operations ADD COLUMN images BLOB;

-- Set when a run's health is no credit to a revision: its containers had not crashed yet, or no revision ran as written.
ALTER TABLE runs ADD COLUMN revoked INTEGER NOT NULL DEFAULT 0;

DROP VIEW syncs;
CREATE VIEW syncs AS
SELECT o.id, a.name AS app,
       CASE o.cause WHEN 0 THEN 'auto' WHEN 1 THEN 'self-heal' WHEN 2 THEN 'manual' WHEN 3 THEN 'rollback'
                    ELSE 'auto-rollback' END AS "trigger",
       v.sha AS revision,
       CASE o.phase WHEN 0 THEN 'Succeeded' WHEN 1 THEN 'Running' WHEN 2 THEN 'Failed'
                    WHEN 3 THEN 'Interrupted' ELSE 'Superseded' END AS phase,
       strftime('%Y-%m-%dT%H:%M:%fZ', o.started_at / 1000.0, 'unixepoch') AS started_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', (o.started_at + o.took) / 1000.0, 'unixepoch') AS finished_at,
       o.message
FROM operations o
JOIN apps a ON a.id = o.app
LEFT JOIN revisions v ON v.id = o.revision;

CREATE VIEW causes AS
SELECT c.id, a.name AS app, c.api_group AS "group", c.kind, c.namespace, c.name, c.hook, c.pod, c.container,
       c.reason, c.message, c.exit_code,
       strftime('%Y-%m-%dT%H:%M:%fZ', c.first_seen_at / 1000.0, 'unixepoch') AS first_seen_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', c.ended_at / 1000.0, 'unixepoch') AS ended_at
FROM cause_records c
JOIN apps a ON a.id = c.app;

PRAGMA user_version = 3;
