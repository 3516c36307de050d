package hub

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/reckon-cd/reckon/store/model"
)

// Site is an enrolled site, as the receiver of a report needs it.
type Site struct {
	ID   int64
	Name string
	// Silent is set if it has missed its reports.
	Silent, ByFile bool
	Progress       Progress
}

// Progress is where the exchange with a site stands.
type Progress struct {
	// Ticket is what the site's next report must carry. It changes with each report that is accepted.
	Ticket string `json:"ticket"`
	// Digest is the site's own checksum of the status that the hub holds.
	Digest string `json:"digest"`
	// Head is how far the site's history went at its last report, and SentAt what its clock said then.
	Head   model.Cursor `json:"head"`
	SentAt model.Time   `json:"sentAt"`
	// Generation counts how often the site has gone on from an earlier state, as after a restore.
	// FormerHead is what Head was before the last time.
	Generation int          `json:"generation,omitempty"`
	FormerHead model.Cursor `json:"formerHead,omitzero"`
	// CaughtUpAt is the site's time when the hub last had all of its history. A gap begins there.
	CaughtUpAt model.Time `json:"caughtUpAt"`
}

// Tx is the transaction in which a report, or a file of reports, is stored.
type Tx struct{ tx pgx.Tx }

// Update runs write in a transaction, which it commits if write returns nil.
func (db *DB) Update(ctx context.Context, write func(Tx) error) error {
	return pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error { return write(Tx{tx: tx}) })
}

// LockSite returns the site that has a key, or ErrNotFound. Its other reports wait until the transaction ends.
func (t Tx) LockSite(ctx context.Context, key []byte) (Site, error) {
	var site Site
	// The view is read in a statement of its own, so that it shows what was committed during a wait for the lock.
	var batch pgx.Batch
	batch.Queue(`SELECT FROM reckon_hub.sites WHERE key = $1 FOR NO KEY UPDATE`, key)
	batch.Queue(`SELECT id, name, silent, by_file, progress FROM reckon_hub.sites_with_staleness WHERE key = $1`, key).
		QueryRow(func(row pgx.Row) error {
			err := row.Scan(&site.ID, &site.Name, &site.Silent, &site.ByFile, &site.Progress)
			if errors.Is(err, pgx.ErrNoRows) {
				// An error here would make pgx prepare both statements again.
				return nil
			}
			return err
		})
	if err := t.tx.SendBatch(ctx, &batch).Close(); err != nil {
		return site, err
	}
	if site.ID == 0 {
		return site, ErrNotFound
	}
	return site, nil
}

// IsRevoked reports whether a key was that of a site that has been revoked.
func (t Tx) IsRevoked(ctx context.Context, key []byte) (revoked bool, err error) {
	err = t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM reckon_hub.revoked_keys WHERE key = $1)`, key).Scan(&revoked)
	return revoked, err
}

// Enrol gives a name to a key, unless another key has that name. A revoked site's history goes on under the new key.
func (t Tx) Enrol(ctx context.Context, name string, key []byte, tokenID string) error {
	_, err := t.tx.Exec(ctx, `
		INSERT INTO reckon_hub.sites AS s (name, key, token) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET key = $2, token = $3, last_report_at = NULL, problem = '',
			contested_at = NULL
		WHERE s.key IS NULL`, name, key, tokenID)
	return err
}

// SaveProgress stores a site's Progress.
func (t Tx) SaveProgress(ctx context.Context, site Site) error {
	_, err := t.tx.Exec(ctx, `UPDATE reckon_hub.sites SET progress = $2 WHERE id = $1`, site.ID, site.Progress)
	return err
}

// Contact is what every complete report says of its site.
type Contact struct {
	// Due holds the seconds to each of the site's next reports. It is nil for a file.
	Due                      []int32
	ObservedAt, ReconciledAt model.Time
	CatchingUp               bool
}

// SaveContact is SaveProgress for a site whose status is now current.
func (t Tx) SaveContact(ctx context.Context, site Site, c Contact) error {
	_, err := t.tx.Exec(ctx, `
		UPDATE reckon_hub.sites
		SET progress = $2, last_report_at = now(), due = $3, observed_at = $4, reconciled_at = $5, catching_up = $6,
			incomplete = false,
			known_until = CASE WHEN $6 THEN known_until
				ELSE coalesce($4, (SELECT max(observed_at) FROM reckon_hub.applications WHERE site = $1)) END
		WHERE id = $1`,
		site.ID, site.Progress, c.Due, timestamp(c.ObservedAt), timestamp(c.ReconciledAt), c.CatchingUp)
	return err
}

// MarkStale makes a site stale until its next complete report, and keeps the time of its last.
func (t Tx) MarkStale(ctx context.Context, site Site) error {
	_, err := t.tx.Exec(ctx, `UPDATE reckon_hub.sites SET incomplete = true WHERE id = $1`, site.ID)
	return err
}

// SetProblem notes what is wrong with the reports in a site's name. An empty text clears that.
func (t Tx) SetProblem(ctx context.Context, name, problem string) error {
	_, err := t.tx.Exec(ctx, `UPDATE reckon_hub.sites SET problem = $2, problem_at = now() WHERE name = $1`,
		name, problem)
	return err
}

// SetContested notes that a second node has just reported with a site's key, or that no such node is known.
func (t Tx) SetContested(ctx context.Context, name string, contested bool) error {
	_, err := t.tx.Exec(ctx, `UPDATE reckon_hub.sites SET contested_at = CASE WHEN $2 THEN now() END WHERE name = $1`,
		name, contested)
	return err
}

// RevokeSite refuses a site's key from now on, and frees its name. Its history stays.
func (db *DB) RevokeSite(ctx context.Context, name string) error {
	result, err := db.pool.Exec(ctx, `
		WITH site AS (SELECT id, key FROM reckon_hub.sites WHERE name = $1 AND key IS NOT NULL FOR UPDATE),
		     noted AS (INSERT INTO reckon_hub.revoked_keys SELECT key FROM site)
		UPDATE reckon_hub.sites SET key = NULL WHERE id IN (SELECT id FROM site)`, name)
	if err != nil {
		return fmt.Errorf("revoke %s: %w", name, err)
	}
	if result.RowsAffected() == 0 {
		return ErrNotFound
	}
	return nil
}
