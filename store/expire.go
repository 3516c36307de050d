package store

// fold deletes the comparisons up to a sequence number, and keeps their sums for each run.
func (t *tx) fold(to int64) error {
	err := t.exec(`
		INSERT INTO folds
		SELECT run, max(id), count(*), sum(kind > 0), max(at), max(iif(kind = 1, at, NULL))
		FROM checks WHERE id <= ? GROUP BY run
		ON CONFLICT DO UPDATE SET
			last = excluded.last,
			count = count + excluded.count,
			latest = latest + excluded.latest,
			observed_at = excluded.observed_at,
			reconciled_at = coalesce(excluded.reconciled_at, reconciled_at)`, to)
	if err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM checks WHERE id <= ?`, to); err != nil {
		return err
	}
	// A run that has ended has the same sums itself.
	return t.exec(`DELETE FROM folds WHERE count = (SELECT count FROM runs WHERE id = folds.run)`)
}

// firstAbove is the id of a table's first row whose column is above ?1. The
// column rises with the id, so this reads only the rows that are due.
func firstAbove(table, column string) string {
	return `coalesce(
		(SELECT id FROM ` + table + ` WHERE ` + column + ` > ?1 ORDER BY id LIMIT 1),
		(SELECT max(id) + 1 FROM ` + table + `))`
}

// expiredOperations spares each application's last full sync, which says what was synced from then on.
var expiredOperations = `
	SELECT id FROM operations o
	WHERE id < ` + firstAbove("operations", "after") + ` AND phase <> 1 AND id IS NOT (
		SELECT id FROM operations WHERE app = o.app AND after <= ?1 AND whole ORDER BY after DESC, id DESC LIMIT 1)`

// oldRuns selects the runs that are left and may refer to a note or a revision from before ?1. Each application's
// oldest is among them, however new, because a run that was carried into a new epoch shares its forerunner's.
const oldRuns = `FROM runs WHERE id IN (
	SELECT id FROM runs WHERE id <= ?1 UNION ALL SELECT (SELECT min(id) FROM runs WHERE app = apps.id) FROM apps)`

// expiryStatements delete all that had ended by the sequence number ?1, and then the rows that nothing refers to.
var expiryStatements = []string{
	`UPDATE node SET dropped = ?1`,
	`DELETE FROM runs WHERE id <= ?1 AND id + span <= ?1 AND id NOT IN (SELECT run FROM heads)`,
	`DELETE FROM folds WHERE run <= ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = folds.run)`,
	`DELETE FROM steps WHERE operation IN (` + expiredOperations + `)`,
	`DELETE FROM operations WHERE id IN (` + expiredOperations + `)`,
	`DELETE FROM drifts WHERE id < ` + firstAbove("drifts", "since") + ` AND until <= ?1`,
	`DELETE FROM notices WHERE id < ` + firstAbove("notices", "after + 1"),
	`DELETE FROM canary_steps WHERE id < ` + firstAbove("canary_steps", "after + 1"),
	`DELETE FROM edits WHERE resource IN (SELECT id FROM resources) AND since <= ?1`,

	// A state stays while it is the one that held as the application's oldest run began.
	`DELETE FROM states WHERE (resource, since) IN (
		SELECT s.resource, s.since
		FROM resources r CROSS JOIN states s ON s.resource = r.id AND s.since <= ?1 AND s.since < (
			SELECT since + (sync IS NULL) FROM states
			WHERE resource = r.id AND since <= (SELECT min(id) FROM runs WHERE app = r.app)
			ORDER BY since DESC LIMIT 1))`,
	`DELETE FROM cause_records WHERE until <= ?1`,
	// The same goes for a list of images, and for a manifest with the whole one that it is a difference from.
	`DELETE FROM images WHERE (app, since) IN (
		SELECT i.app, i.since FROM apps a CROSS JOIN images i ON i.app = a.id AND i.since < (
			SELECT max(since) FROM images WHERE app = a.id AND since <= ?1))`,
	`DELETE FROM manifests WHERE (resource, since) IN (
		SELECT m.resource, m.since
		FROM resources r
		CROSS JOIN manifests held ON held.resource = r.id
			AND held.since = (SELECT max(since) FROM manifests WHERE resource = r.id AND since <= ?1)
		CROSS JOIN manifests m ON m.resource = r.id
			AND m.since < held.since + (held.body IS NULL) AND m.since IS NOT held.base)`,
	`DELETE FROM resources WHERE coalesce(gone, 0) <= ?1
		AND NOT EXISTS (SELECT 1 FROM states WHERE resource = resources.id)
		AND NOT EXISTS (SELECT 1 FROM steps WHERE resource = resources.id)
		AND NOT EXISTS (SELECT 1 FROM drifts WHERE resource = resources.id)
		AND NOT EXISTS (SELECT 1 FROM manifests WHERE resource = resources.id)
		AND NOT EXISTS (SELECT 1 FROM edits WHERE resource = resources.id)`,
	`DELETE FROM notes WHERE used <= ?1 AND id NOT IN (SELECT note ` + oldRuns + `)`,

	// A later row can share only a revision that was among the last few as it was written.
	`DELETE FROM revisions WHERE id < ` + firstAbove("revisions", "after + 1") + ` - ` + sharedRows + ` AND id NOT IN (
		SELECT coalesce(revision, 0) ` + oldRuns + `
		UNION SELECT coalesce(last_good, 0) ` + oldRuns + `
		UNION SELECT coalesce(revision, 0) FROM operations WHERE id < ` + firstAbove("operations", "after") + `)`,
	`DELETE FROM epochs WHERE id < ` + firstAbove("epochs", "first") + ` - 1
		AND NOT EXISTS (SELECT 1 FROM copies WHERE epoch = epochs.id)
		AND NOT EXISTS (
			SELECT 1 FROM runs
			WHERE id >= epochs.first
				AND id < (SELECT first FROM epochs next WHERE next.id > epochs.id ORDER BY id LIMIT 1))`,
}

// drop deletes the oldest changes between the sequence numbers done and limit: at most about a batch each of runs,
// syncs and drift records.
func (t *tx) drop(done, limit, batch int64) error {
	var to int64
	err := t.scan(`
		SELECT min(?2,
			coalesce((SELECT id FROM runs WHERE id > ?1 ORDER BY id LIMIT 1 OFFSET ?3), ?2),
			coalesce((SELECT after FROM operations WHERE after > ?1 ORDER BY id LIMIT 1 OFFSET ?3), ?2),
			coalesce((SELECT since FROM drifts WHERE since > ?1 ORDER BY id LIMIT 1 OFFSET ?3), ?2))`,
		args{done, limit, batch}, &to)
	if err != nil {
		return err
	}
	return t.execAll(expiryStatements, to)
}

// copyExpiryStatements delete what the copies with ids above ?1 and up to ?2 have replaced or ended.
var copyExpiryStatements = []string{
	`UPDATE node SET (dropped_copies, dropped_epoch, dropped_at) = (SELECT id, epoch, at FROM copies WHERE id = ?2)`,
	`DELETE FROM copies
		WHERE mirror IN (SELECT mirror FROM copies WHERE id > ?1 AND id <= ?2)
		AND id < (SELECT max(id) FROM copies later WHERE later.mirror = copies.mirror AND later.id <= ?2)`,
	`DELETE FROM mirrors
		WHERE id IN (SELECT mirror FROM copies WHERE id > ?1 AND id <= ?2 AND body IS NULL)
		AND NOT EXISTS (SELECT 1 FROM copies WHERE mirror = mirrors.id AND id > ?2)`,
	`DELETE FROM copies WHERE id > ?1 AND id <= ?2 AND body IS NULL`,
}

// dropCopies forgets what the copies after done, up to to, have replaced.
func (t *tx) dropCopies(done, to int64) error { return t.execAll(copyExpiryStatements, done, to) }
