package hub

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/reckon-cd/reckon/store/model"
)

// AddToken stores the hash of a new token. It uses the token's ID, Use and Note.
func (db *DB) AddToken(ctx context.Context, hash string, token model.Token) error {
	_, err := db.pool.Exec(ctx, `INSERT INTO reckon_hub.tokens (hash, id, use, note) VALUES ($1, $2, $3, $4)`,
		hash, token.ID, token.Use, token.Note)
	if err != nil {
		return fmt.Errorf("store the token: %w", err)
	}
	return nil
}

//nolint:gosec // It is a query, and no credential.
const selectTokens = `
	SELECT id, use, note, created_at, revoked_at, (SELECT count(*) FROM reckon_hub.sites WHERE token = t.id)
	FROM reckon_hub.tokens t `

func tokenColumns(t *model.Token) []any {
	return []any{&t.ID, &t.Use, &t.Note, timeColumn{&t.CreatedAt}, timeColumn{&t.RevokedAt}, &t.Sites}
}

// Tokens lists all tokens, oldest first.
func (db *DB) Tokens(ctx context.Context) ([]model.Token, error) {
	return collect(ctx, db.pool, tokenColumns, selectTokens+`ORDER BY created_at`)
}

// Token returns the token that has a hash, or ErrNotFound. It does not count the token's sites.
func (t Tx) Token(ctx context.Context, hash string) (token model.Token, err error) {
	err = t.tx.QueryRow(ctx, `SELECT id, use, note, created_at, revoked_at, 0 FROM reckon_hub.tokens WHERE hash = $1`,
		hash).Scan(tokenColumns(&token)...)
	if errors.Is(err, pgx.ErrNoRows) {
		return token, ErrNotFound
	}
	return token, err
}

// RevokeToken ends the use of a token, or returns ErrNotFound. The sites that it has enrolled go on reporting.
func (db *DB) RevokeToken(ctx context.Context, id string) error {
	result, err := db.pool.Exec(ctx,
		`UPDATE reckon_hub.tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1`, id)
	if err != nil {
		return fmt.Errorf("revoke the token: %w", err)
	}
	if result.RowsAffected() == 0 {
		return ErrNotFound
	}
	return nil
}
