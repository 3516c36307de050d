-- Times are Unix milliseconds. Small integers stand for the values listed in
-- store/model, by position. Only the views at the end are public.

-- +goose Up

-- Controller state. Retention deletes nothing from these tables.

CREATE TABLE node (
    instance TEXT NOT NULL,
    -- Retention has dropped the changes up to this sequence number.
    dropped  INTEGER NOT NULL DEFAULT 0,
    -- And the copies that had been replaced by the one with this id, epoch and time.
    dropped_copies INTEGER NOT NULL DEFAULT 0,
    dropped_epoch  INTEGER NOT NULL DEFAULT 0,
    dropped_at     INTEGER NOT NULL DEFAULT 0
);
INSERT INTO node (instance) VALUES (lower(hex(randomblob(8))));

CREATE TABLE clusters (
    target TEXT PRIMARY KEY,
    uid    TEXT NOT NULL,
    -- Cleared when the target is removed, so that its name is free for another cluster.
    bound  INTEGER NOT NULL DEFAULT 1
) WITHOUT ROWID;

CREATE TABLE targets (
    name     TEXT PRIMARY KEY,
    state    TEXT NOT NULL,
    -- When it was last saved, which is a sign that reckon was running.
    epoch    INTEGER NOT NULL,
    saved_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE placements (
    app    TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    chosen INTEGER NOT NULL
) WITHOUT ROWID;

-- What is to be deleted is the application's inventory in that target.
CREATE TABLE removals (
    app    TEXT NOT NULL,
    target TEXT NOT NULL,
    held   INTEGER NOT NULL,
    PRIMARY KEY (app, target)
) WITHOUT ROWID;

CREATE TABLE upsyncs (
    name  TEXT PRIMARY KEY,
    state TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE apps (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    managed INTEGER NOT NULL DEFAULT 1,
    synced  TEXT,
    state   TEXT NOT NULL DEFAULT '{}'
);

-- The target of a child Application or ApplicationSet is empty: it is in no cluster.
CREATE TABLE inventory (
    target    TEXT NOT NULL,
    api_group TEXT NOT NULL,
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    app       INTEGER NOT NULL,
    version   TEXT NOT NULL,
    uid       TEXT NOT NULL,
    hook      INTEGER NOT NULL,
    PRIMARY KEY (target, api_group, kind, namespace, name)
) WITHOUT ROWID;
CREATE INDEX inventory_by_app ON inventory (app);

CREATE TABLE observations (
    app       INTEGER NOT NULL,
    api_group TEXT NOT NULL,
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    observed  TEXT NOT NULL,
    PRIMARY KEY (app, api_group, kind, namespace, name)
) WITHOUT ROWID;

CREATE TABLE appsets (
    name    TEXT PRIMARY KEY,
    managed INTEGER NOT NULL DEFAULT 1,
    state   TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE canaries (
    id        INTEGER PRIMARY KEY,
    target    TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    app       TEXT NOT NULL,
    managed   INTEGER NOT NULL DEFAULT 1,
    state     TEXT NOT NULL,
    UNIQUE (target, namespace, name)
);

-- Changes of state that a webhook has not had yet. A receiver is a hash of its URL.
CREATE TABLE outbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    receiver TEXT NOT NULL,
    app      TEXT NOT NULL,
    at       INTEGER NOT NULL,
    previous TEXT NOT NULL,
    outcome  TEXT NOT NULL
);

-- History. A comparison's id is the sequence number that orders all of it.

-- An epoch is a stretch in which one process ran and the clock did not jump, so
-- within it time and sequence agree. The time between epochs is a gap.
CREATE TABLE epochs (
    id         INTEGER PRIMARY KEY,
    first      INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    -- Set when a jump of the clock, not a start, began it.
    stepped    INTEGER NOT NULL
);

CREATE TABLE revisions (
    id      INTEGER PRIMARY KEY,
    -- The last comparison before it was stored.
    after   INTEGER NOT NULL,
    -- The bytes of a commit's name, or the text of any other revision.
    packed  NOT NULL,
    author  TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- The revisions of further sources, with spaces between.
    others  TEXT NOT NULL,
    sha     TEXT AS (CASE typeof(packed) WHEN 'blob' THEN lower(hex(packed)) ELSE packed END)
);

-- The wordy part of an outcome, shared between runs.
CREATE TABLE notes (
    id         INTEGER PRIMARY KEY,
    target     TEXT NOT NULL,
    error      TEXT NOT NULL,
    conditions TEXT NOT NULL,
    unobserved INTEGER NOT NULL,
    -- The last run that began with it.
    used       INTEGER NOT NULL
);

-- A run is a series of one application's comparisons that found the same, in
-- one epoch. Its id is its first comparison's.
CREATE TABLE runs (
    id             INTEGER PRIMARY KEY,
    app            INTEGER NOT NULL,
    revision       INTEGER,
    sync           INTEGER NOT NULL,
    health         INTEGER NOT NULL,
    last_good      INTEGER,
    last_good_sync INTEGER,
    note           INTEGER NOT NULL,
    started_at     INTEGER NOT NULL,
    -- These are copied from heads when the run ends. Times count from
    -- started_at, and span from id to the last comparison's.
    span           INTEGER NOT NULL DEFAULT 0,
    count          INTEGER NOT NULL DEFAULT 0,
    latest         INTEGER NOT NULL DEFAULT 0,
    observed       INTEGER NOT NULL DEFAULT 0,
    reconciled     INTEGER,
    -- Set when the application left the configuration after this run.
    final          INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_app ON runs (app);

-- Each application's open run. The rows are narrow and share a page, so that a
-- quiet poll dirties two pages in all: this one and the last of checks.
CREATE TABLE heads (
    app           INTEGER PRIMARY KEY,
    run           INTEGER NOT NULL,
    count         INTEGER NOT NULL,
    latest        INTEGER NOT NULL,
    observed_at   INTEGER NOT NULL,
    reconciled_at INTEGER,
    last          INTEGER NOT NULL
);

-- One row per comparison, with no index on purpose.
CREATE TABLE checks (
    id   INTEGER PRIMARY KEY,
    run  INTEGER NOT NULL,
    at   INTEGER NOT NULL,
    -- 0 recent, 1 latest and completed, 2 latest and failed.
    kind INTEGER NOT NULL
);

-- Retention deletes the oldest checks, and a run then stands for its own. This
-- sums up the deleted ones of a run that still has others, or may get more.
CREATE TABLE folds (
    run           INTEGER PRIMARY KEY,
    last          INTEGER NOT NULL,
    count         INTEGER NOT NULL,
    latest        INTEGER NOT NULL,
    observed_at   INTEGER NOT NULL,
    reconciled_at INTEGER
);

CREATE TABLE resources (
    id        INTEGER PRIMARY KEY,
    app       INTEGER NOT NULL,
    api_group TEXT NOT NULL,
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    -- The run that last dropped it, or NULL while it belongs to the application.
    gone      INTEGER,
    UNIQUE (name, kind, namespace, api_group, app)
);
CREATE INDEX resources_by_app ON resources (app, gone);

-- A state holds from its run until the resource's next state. NULL sync: gone.
CREATE TABLE states (
    resource   INTEGER NOT NULL,
    since      INTEGER NOT NULL,
    sync       INTEGER,
    health     INTEGER NOT NULL,
    difference INTEGER NOT NULL,
    detail     BLOB,
    PRIMARY KEY (resource, since)
) WITHOUT ROWID;

CREATE TABLE operations (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    app        INTEGER NOT NULL,
    -- The last comparison before it began.
    after      INTEGER NOT NULL,
    cause      INTEGER NOT NULL,
    revision   INTEGER,
    phase      INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    took       INTEGER,
    message    TEXT,
    -- Set when it left its revision applied in full.
    whole      INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX operations_by_app ON operations (app, after);
CREATE INDEX operations_running ON operations (phase) WHERE phase = 1;

CREATE TABLE steps (
    operation INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    resource  INTEGER NOT NULL,
    action    INTEGER NOT NULL,
    result    INTEGER NOT NULL,
    stage     INTEGER NOT NULL,
    wave      INTEGER NOT NULL,
    message   TEXT,
    PRIMARY KEY (operation, position)
) WITHOUT ROWID;
CREATE INDEX steps_by_resource ON steps (resource);

-- A change of an object's desired state. With no revision, the Application made it.
CREATE TABLE edits (
    resource INTEGER NOT NULL,
    since    INTEGER NOT NULL,
    position INTEGER NOT NULL,
    revision INTEGER,
    kind     INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (resource, since, position)
) WITHOUT ROWID;

CREATE TABLE drifts (
    id          INTEGER PRIMARY KEY,
    resource    INTEGER NOT NULL,
    -- The last comparisons as it was found, and as it ended.
    since       INTEGER NOT NULL,
    until       INTEGER,
    type        INTEGER NOT NULL,
    manager     TEXT NOT NULL,
    changed_at  INTEGER,
    detected_at INTEGER NOT NULL,
    resolved_at INTEGER,
    resolution  INTEGER,
    detail      BLOB
);
CREATE INDEX drifts_by_resource ON drifts (resource);
CREATE INDEX drifts_open ON drifts (resource) WHERE resolved_at IS NULL;

CREATE TABLE notices (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    after   INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    type    TEXT NOT NULL,
    subject TEXT NOT NULL,
    message TEXT NOT NULL
);

CREATE TABLE canary_steps (
    id       INTEGER PRIMARY KEY,
    canary   INTEGER NOT NULL,
    after    INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    run      INTEGER NOT NULL,
    revision TEXT NOT NULL,
    phase    TEXT NOT NULL,
    weight   INTEGER NOT NULL,
    -- A metric or webhook, if the step is a check.
    subject  TEXT NOT NULL,
    passed   INTEGER,
    value    REAL,
    message  TEXT NOT NULL
);
CREATE INDEX canary_steps_by_run ON canary_steps (canary, run);

-- An object born in a cluster. The row with no name stands for the faults of its kind.
CREATE TABLE mirrors (
    id        INTEGER PRIMARY KEY,
    target    TEXT NOT NULL,
    api_group TEXT NOT NULL,
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    UNIQUE (target, api_group, kind, namespace, name)
);

-- A copy holds until the mirror's next. Copies come without comparisons, so their
-- own id orders them. NULL body: gone.
CREATE TABLE copies (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    mirror  INTEGER NOT NULL,
    epoch   INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    version TEXT NOT NULL,
    digest  INTEGER NOT NULL,
    body    BLOB
);
CREATE INDEX copies_by_mirror ON copies (mirror);
CREATE INDEX copies_by_time ON copies (epoch, at);

-- Runs with their words, open ones included.
CREATE VIEW _runs AS
SELECT r.id, r.app AS app_id, a.name AS app, n.target, r.started_at,
       coalesce(h.last, r.id + r.span) AS last,
       coalesce(h.count, r.count) AS count,
       coalesce(h.latest, r.latest) AS latest,
       coalesce(h.observed_at, r.started_at + r.observed) AS observed_at,
       coalesce(h.reconciled_at, r.started_at + r.reconciled) AS reconciled_at,
       v.sha AS revision, v.others,
       CASE r.sync WHEN 0 THEN 'Synced' WHEN 1 THEN 'OutOfSync' ELSE 'Unknown' END AS sync,
       CASE r.health WHEN 0 THEN 'Healthy' WHEN 1 THEN 'Suspended' WHEN 2 THEN 'Progressing'
                     WHEN 3 THEN 'Missing' WHEN 4 THEN 'Degraded' ELSE 'Unknown' END AS health,
       g.sha AS last_good_revision,
       CASE r.last_good_sync WHEN 0 THEN 'Synced' WHEN 1 THEN 'OutOfSync' WHEN 2 THEN 'Unknown' END AS last_good_sync,
       nullif(n.error, '') AS error, n.conditions, n.unobserved, r.final
FROM runs r
LEFT JOIN apps a ON a.id = r.app
LEFT JOIN notes n ON n.id = r.note
LEFT JOIN heads h ON h.app = r.app AND h.run = r.id
LEFT JOIN revisions v ON v.id = r.revision
LEFT JOIN revisions g ON g.id = r.last_good;

CREATE VIEW applications AS
SELECT a.name, r.target,
       coalesce(r.sync, 'Unknown') AS sync,
       coalesce(r.health, 'Unknown') AS health,
       r.revision, a.synced AS synced_revision,
       strftime('%Y-%m-%dT%H:%M:%fZ', r.reconciled_at / 1000.0, 'unixepoch') AS reconciled_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', r.observed_at / 1000.0, 'unixepoch') AS observed_at,
       r.last_good_revision, r.last_good_sync, r.error
FROM apps a
LEFT JOIN heads h ON h.app = a.id
LEFT JOIN _runs r ON r.id = h.run
WHERE a.managed;

CREATE VIEW comparisons AS
SELECT c.id, r.app,
       CASE c.kind WHEN 0 THEN 'recent' ELSE 'latest' END AS level,
       strftime('%Y-%m-%dT%H:%M:%fZ', c.at / 1000.0, 'unixepoch') AS observed_at,
       CASE c.kind WHEN 1 THEN strftime('%Y-%m-%dT%H:%M:%fZ', c.at / 1000.0, 'unixepoch') END AS reconciled_at,
       r.revision, r.sync, r.health, r.last_good_revision, r.last_good_sync, r.error, 1 AS count
FROM checks c
JOIN _runs r ON r.id = c.run
UNION ALL
SELECT coalesce(f.last, r.last), r.app,
       CASE coalesce(f.latest, r.latest) WHEN 0 THEN 'recent' ELSE 'latest' END,
       strftime('%Y-%m-%dT%H:%M:%fZ', coalesce(f.observed_at, r.observed_at) / 1000.0, 'unixepoch'),
       CASE WHEN coalesce(f.latest, r.latest) > 0 AND r.error IS NULL
            THEN strftime('%Y-%m-%dT%H:%M:%fZ', coalesce(f.reconciled_at, r.reconciled_at) / 1000.0, 'unixepoch') END,
       r.revision, r.sync, r.health, r.last_good_revision, r.last_good_sync, r.error, coalesce(f.count, r.count)
FROM _runs r
LEFT JOIN folds f ON f.run = r.id
WHERE r.id < coalesce((SELECT min(id) FROM checks), 9223372036854775807);

CREATE VIEW syncs AS
SELECT o.id, a.name AS app,
       CASE o.cause WHEN 0 THEN 'auto' WHEN 1 THEN 'self-heal' WHEN 2 THEN 'manual' ELSE 'rollback' END AS "trigger",
       v.sha AS revision,
       CASE o.phase WHEN 0 THEN 'Succeeded' WHEN 1 THEN 'Running' WHEN 2 THEN 'Failed'
                    WHEN 3 THEN 'Interrupted' ELSE 'Superseded' END AS phase,
       strftime('%Y-%m-%dT%H:%M:%fZ', o.started_at / 1000.0, 'unixepoch') AS started_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', (o.started_at + o.took) / 1000.0, 'unixepoch') AS finished_at,
       o.message
FROM operations o
JOIN apps a ON a.id = o.app
LEFT JOIN revisions v ON v.id = o.revision;

CREATE VIEW drift AS
SELECT d.id, a.name AS app, r.api_group AS "group", r.kind, r.namespace, r.name,
       CASE d.type WHEN 0 THEN 'changed' WHEN 1 THEN 'added' ELSE 'deleted' END AS type,
       d.manager,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.changed_at / 1000.0, 'unixepoch') AS changed_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.detected_at / 1000.0, 'unixepoch') AS detected_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.resolved_at / 1000.0, 'unixepoch') AS resolved_at,
       CASE d.resolution WHEN 0 THEN 'healed' WHEN 1 THEN 'synced' WHEN 2 THEN 'reverted' WHEN 3 THEN 'accepted'
                         WHEN 4 THEN 'superseded' WHEN 5 THEN 'dropped' END AS resolution
FROM drifts d
JOIN resources r ON r.id = d.resource
JOIN apps a ON a.id = r.app;

CREATE VIEW events AS
SELECT id, strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at, type, subject, message FROM notices;

PRAGMA user_version = 1;
