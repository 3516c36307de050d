-- +goose Up

-- A position orders everything that a hub is sent, so that one number says how far the hub has come.
-- A run's position is its id shifted left by 20 bits. A sync, a drift record or a cause changes after it is made, so
-- each change moves it to the next free position, which lies between the last comparison's and the next one's.
ALTER TABLE operations ADD COLUMN position INTEGER;
ALTER TABLE drifts ADD COLUMN position INTEGER;
ALTER TABLE cause_records ADD COLUMN position INTEGER;

-- The last position that was handed out, and the highest of a record that retention has deleted.
ALTER TABLE node ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
ALTER TABLE node ADD COLUMN deleted_through INTEGER NOT NULL DEFAULT 0;

-- A restored database uses positions a second time. It does so in new epochs, so a random uid tells the two apart.
-- The position is the newest as the epoch began.
ALTER TABLE epochs ADD COLUMN uid TEXT;
ALTER TABLE epochs ADD COLUMN position INTEGER;

-- Rows that exist already and share a sequence number are kept apart by their ids, and the three tables interleave.
-- The added number stays below 2^20. Two rows would get one position, and a hub might miss one of them, only if
-- 100,000 were made between two comparisons.
UPDATE operations SET position = (after << 20) + id % 100000 * 3 + 1;
UPDATE drifts SET position = (since << 20) + id % 100000 * 3 + 2;
UPDATE cause_records SET position = (since << 20) + id % 100000 * 3 + 3;
UPDATE epochs SET uid = lower(hex(randomblob(8))), position = (first - 1) << 20;

CREATE INDEX operations_by_position ON operations (position);
CREATE INDEX drifts_by_position ON drifts (position);
CREATE INDEX cause_records_by_position ON cause_records (position);

UPDATE node SET deleted_through = dropped << 20, position = max(
    coalesce((SELECT max(position) FROM operations), 0),
    coalesce((SELECT max(position) FROM drifts), 0),
    coalesce((SELECT max(position) FROM cause_records), 0));

-- The newest position, with quiet comparisons counted.
CREATE VIEW _head AS
SELECT max(position, coalesce((SELECT max(id) FROM checks), (SELECT max(last) FROM heads), 0) << 20) AS position
FROM node;

-- Triggers move the positions, so that no write can forget to.

-- +goose StatementBegin
CREATE TRIGGER operation_added AFTER INSERT ON operations BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE operations SET position = (SELECT position FROM node) WHERE id = new.id;
END;
CREATE TRIGGER operation_changed AFTER UPDATE OF phase, message ON operations BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE operations SET position = (SELECT position FROM node) WHERE id = new.id;
END;

CREATE TRIGGER drift_added AFTER INSERT ON drifts BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE drifts SET position = (SELECT position FROM node) WHERE id = new.id;
END;
CREATE TRIGGER drift_changed AFTER UPDATE OF resolved_at, count ON drifts BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE drifts SET position = (SELECT position FROM node) WHERE id = new.id;
END;

CREATE TRIGGER cause_added AFTER INSERT ON cause_records BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE cause_records SET position = (SELECT position FROM node) WHERE id = new.id;
END;
CREATE TRIGGER cause_changed AFTER UPDATE OF until ON cause_records BEGIN
    UPDATE node SET position = (SELECT position + 1 FROM _head);
    UPDATE cause_records SET position = (SELECT position FROM node) WHERE id = new.id;
END;

CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
    UPDATE node SET deleted_through = max(deleted_through, old.id << 20);
END;
CREATE TRIGGER operation_deleted AFTER DELETE ON operations BEGIN
    UPDATE node SET deleted_through = max(deleted_through, old.position);
END;
CREATE TRIGGER drift_deleted AFTER DELETE ON drifts BEGIN
    UPDATE node SET deleted_through = max(deleted_through, old.position);
END;
CREATE TRIGGER cause_deleted AFTER DELETE ON cause_records BEGIN
    UPDATE node SET deleted_through = max(deleted_through, old.position);
END;
-- +goose StatementEnd

PRAGMA user_version = 4;
