package store

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/reckon-cd/reckon/store/model"
)

// The values of checks.kind.
const (
	checkRecent = iota
	checkReconciled
	checkFailed
)

// Record stores a comparison that found something new, and returns once it is on disk.
func (s *Store) Record(f model.Finding) error {
	if len(f.Receivers) > 0 {
		defer signal(s.queued)
	}
	err := s.saveAppWith(f.App, f.AppChange, func(t *tx, app int64) error {
		run, err := t.beginRun(app, f)
		if err != nil {
			return err
		}
		if err := t.addCheck(app, run, f.Check); err != nil {
			return err
		}
		if err := t.addToOutbox(f); err != nil {
			return err
		}
		if f.Outcome.Unobserved && len(f.Resources) == 0 {
			return nil
		}
		return t.recordObserved(app, run, f)
	})
	if err != nil {
		return fmt.Errorf("record a comparison of %s: %w", f.App, err)
	}
	return nil
}

// recordObserved stores the parts of a finding that come from the cluster.
func (t *tx) recordObserved(app, run int64, f model.Finding) error {
	if err := t.recordStates(app, run, f.Resources); err != nil {
		return err
	}
	if err := t.recordCauses(app, run, f.Causes); err != nil {
		return err
	}
	if f.HealthRevoked {
		if err := t.revokeHealth(app); err != nil {
			return err
		}
	}
	return t.recordImages(app, run, f.Images)
}

// Repeat stores a comparison that found what the one before it did. It does not
// wait for the disk, so that a poll of all applications is one transaction. An
// error is that of an earlier write.
func (s *Store) Repeat(c model.Check) error {
	return s.writer.later(func(t *tx) error {
		var app, run int64
		var current bool
		err := t.scan(`
			SELECT h.app, h.run, h.run >= (SELECT first FROM epochs ORDER BY id DESC LIMIT 1)
			FROM apps a JOIN heads h ON h.app = a.id
			WHERE a.name = ?`, args{c.App}, &app, &run, &current)
		if err != nil {
			return err
		}
		if !current {
			if run, err = t.carryRun(app, run); err != nil {
				return err
			}
		}
		return t.addCheck(app, run, c)
	})
}

// lastSeq is the newest sequence number. It falls back on heads, which retention
// never empties, so a number is never used twice.
const lastSeq = `coalesce((SELECT max(id) FROM checks), (SELECT max(last) FROM heads), 0)`

func (s *session) lastCheck() (id int64, err error) {
	err = s.scan(`SELECT `+lastSeq, nil, &id)
	return id, err
}

func (t *tx) beginRun(app int64, f model.Finding) (int64, error) {
	o := f.Outcome
	commit := f.Commit
	commit.SHA = o.Revision
	revision, err := t.revisionID(commit)
	if err != nil {
		return 0, err
	}
	var lastGood int64
	var lastGoodSync *int
	if o.LastGood != nil {
		if lastGood, err = t.revisionID(f.LastGoodCommit); err != nil {
			return 0, err
		}
		lastGoodSync = new(code(model.SyncStatuses, o.LastGood.Sync))
	}
	note, err := t.noteID(o)
	if err != nil {
		return 0, err
	}

	id, err := t.advanceHead(app)
	if err != nil {
		return 0, err
	}
	return id, t.exec(`
		INSERT INTO runs (id, app, revision, sync, health, last_good, last_good_sync, note, started_at, revoked)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		id, app, nullable(revision), code(model.SyncStatuses, o.Sync), code(model.Healths, o.Health),
		nullable(lastGood), lastGoodSync, note, t.now, f.NoRevisionRuns)
}

// carryRun continues a run's outcome in a new epoch.
func (t *tx) carryRun(app, run int64) (int64, error) {
	id, err := t.advanceHead(app)
	if err != nil {
		return 0, err
	}
	return id, t.exec(`
		INSERT INTO runs (id, app, revision, sync, health, last_good, last_good_sync, note, started_at, revoked)
		SELECT ?, app, revision, sync, health, last_good, last_good_sync, note, ?, revoked FROM runs WHERE id = ?`,
		id, t.now, run)
}

// advanceHead closes an application's open run, whose sums are in the table heads, and returns the id of the next.
func (t *tx) advanceHead(app int64) (int64, error) {
	last, err := t.lastCheck()
	if err != nil {
		return 0, err
	}
	err = t.exec(`
		UPDATE runs SET span = h.last - h.run, count = h.count, latest = h.latest,
			observed = h.observed_at - started_at, reconciled = h.reconciled_at - started_at
		FROM heads h WHERE h.app = ? AND runs.id = h.run`, app)
	if err != nil {
		return 0, err
	}
	return last + 1, t.exec(`
		INSERT INTO heads (app, run, count, latest, observed_at, last) VALUES (?, ?, 0, 0, 0, 0)
		ON CONFLICT DO UPDATE SET run = excluded.run, count = 0, latest = 0`, app, last+1)
}

func (t *tx) addCheck(app, run int64, c model.Check) error {
	kind := checkKind(c)
	id, err := t.insert(`INSERT INTO checks (id, run, at, kind) VALUES (`+lastSeq+` + 1, ?, ?, ?)`, run, t.now, kind)
	if err != nil {
		return err
	}
	return t.exec(`
		UPDATE heads SET count = count + 1, latest = latest + ?1, observed_at = ?2,
			reconciled_at = iif(?3, ?2, reconciled_at), last = ?4
		WHERE app = ?5`, kind != checkRecent, t.now, c.Reconciled, id, app)
}

func checkKind(c model.Check) int {
	switch {
	case c.Reconciled:
		return checkReconciled
	case c.Level == model.Latest:
		return checkFailed
	}
	return checkRecent
}

// sharedRows is how far back revisionID and noteID look for a row to share.
const sharedRows = "256"

// revisionID returns the row of a commit, or 0 for no commit. It reuses only a recent row, so a commit that is seen
// again much later is stored twice. That saves an index, which would be half the size of the table.
func (t *tx) revisionID(c model.Commit) (id int64, err error) {
	if c.SHA == "" {
		return 0, nil
	}
	var packed any = c.SHA
	if raw, err := hex.DecodeString(c.SHA); err == nil && hex.EncodeToString(raw) == c.SHA {
		packed = raw
	}

	err = t.scan(`
		SELECT id FROM revisions
		WHERE id > (SELECT max(id) FROM revisions) - `+sharedRows+`
			AND packed = ? AND others = ? AND (subject <> '' OR ? = '')
		ORDER BY id DESC LIMIT 1`, args{packed, c.Others, c.Subject}, &id)
	if errors.Is(err, ErrNotFound) {
		return t.insert(`
			INSERT INTO revisions (after, packed, author, subject, others)
			VALUES (`+lastSeq+`, ?, ?, ?, ?)`, packed, c.Author, c.Subject, c.Others)
	}
	return id, err
}

// noteID returns the row that holds an outcome's target, error and conditions. It reuses rows as revisionID does.
func (t *tx) noteID(o model.Outcome) (id int64, err error) {
	conditions, err := jsonArray(o.Conditions)
	if err != nil {
		return 0, err
	}
	values := args{o.Target, o.Error, conditions, o.Unobserved}

	err = t.scan(`
		SELECT id FROM notes
		WHERE id > (SELECT max(id) FROM notes) - `+sharedRows+`
			AND (target, error, conditions, unobserved) = (?, ?, ?, ?)
		ORDER BY id DESC LIMIT 1`, values, &id)
	if errors.Is(err, ErrNotFound) {
		return t.insert(`
			INSERT INTO notes (target, error, conditions, unobserved, used)
			VALUES (?, ?, ?, ?, `+lastSeq+` + 1)`, values...)
	}
	if err != nil {
		return 0, err
	}
	return id, t.exec(`UPDATE notes SET used = `+lastSeq+` + 1 WHERE id = ?`, id)
}
