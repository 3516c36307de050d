-- +goose Up

-- A drift record stands for this many changes of the same fields by one manager.
-- Its detail and changed_at are those of the last.
ALTER TABLE drifts ADD COLUMN count INTEGER NOT NULL DEFAULT 1;

DROP VIEW drift;
CREATE VIEW drift AS
SELECT d.id, a.name AS app, r.api_group AS "group", r.kind, r.namespace, r.name,
       CASE d.type WHEN 0 THEN 'changed' WHEN 1 THEN 'added' ELSE 'deleted' END AS type,
       d.manager,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.changed_at / 1000.0, 'unixepoch') AS changed_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.detected_at / 1000.0, 'unixepoch') AS detected_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.resolved_at / 1000.0, 'unixepoch') AS resolved_at,
       CASE d.resolution WHEN 0 THEN 'healed' WHEN 1 THEN 'synced' WHEN 2 THEN 'reverted' WHEN 3 THEN 'accepted'
                         WHEN 4 THEN 'superseded' WHEN 5 THEN 'dropped' END AS resolution,
       d.count
FROM drifts d
JOIN resources r ON r.id = d.resource
JOIN apps a ON a.id = r.app;

PRAGMA user_version = 2;
