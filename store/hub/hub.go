// Package hub keeps a fleet's state and history in PostgreSQL.
//
// All that a hub knows is here, so any number of servers and commands can share one database. Each report is one
// transaction that holds its site's row. "Now" is always the database's clock.
//
// Like its parent, the package remembers and does not decide. The one judgement made here is whether a site is
// stale, because the public views need it too. A DB is safe for concurrent use.
package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	migrations "github.com/reckon-cd/reckon/migrations/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// ErrNotFound means that the database has no such row.
var ErrNotFound = errors.New("not found")

const (
	// versionTable is where goose notes the steps that it has applied.
	versionTable = "reckon_hub_version"
	// defaultConnections is the size of the pool, unless the address sets pool_max_conns.
	defaultConnections    = 8
	defaultConnectTimeout = 10 * time.Second
)

// DB is a hub's database.
type DB struct{ pool *pgxpool.Pool }

// Open connects to the database at an address in any form that libpq takes, and creates or migrates its schema.
func Open(ctx context.Context, address string) (*DB, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		// The parser's message quotes the address, and cannot always find the password in it to hide that.
		const remedy = "write it like postgres://user:password@host/reckon, with special characters escaped as %XX"
		return nil, errors.New("the address of the hub's database is malformed, or names a missing file; " + remedy)
	}
	if !strings.Contains(address, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = defaultConnectTimeout
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open the hub's database: %w", err)
	}

	db := &DB{pool: pool}
	if err := db.prepare(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("open the hub's database: %w", err)
	}
	return db, nil
}

// prepare migrates the schema if it is behind. Otherwise it writes nothing, so that a read-only role gets through.
func (db *DB) prepare(ctx context.Context) error {
	const undefinedTable = "42P01"
	var version int
	err := db.pool.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version)
	switch {
	case err != nil && sqlState(err) != undefinedTable:
		return err
	case version > migrations.Latest:
		const format = "a newer release of reckon has migrated it (schema %d, this one knows %d); upgrade reckon"
		return fmt.Errorf(format, version, migrations.Latest)
	case version < migrations.Latest:
		return db.migrate(ctx)
	}
	return nil
}

func (db *DB) migrate(ctx context.Context) error {
	// Servers that start together take turns. Each asks for the lock once a second, for up to an hour.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 3600))
	if err != nil {
		return err
	}
	connections := stdlib.OpenDB(*db.pool.Config().ConnConfig)
	defer connections.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, connections, migrations.Files,
		goose.WithTableName(versionTable), goose.WithSessionLocker(locker))
	if err != nil {
		return fmt.Errorf("load migrations: %w", err)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w; the hub needs an empty database that its user owns", err)
	}
	return nil
}

// Close ends all connections.
func (db *DB) Close() { db.pool.Close() }

// CheckWritable returns an error unless the database answers, has the hub's tables, and lets this user write them.
func (db *DB) CheckWritable(ctx context.Context) error {
	_, err := db.pool.Exec(ctx, `UPDATE reckon_hub.sites SET problem = problem WHERE false`)
	return err
}

// Now reads the hub's clock.
func (db *DB) Now(ctx context.Context) (now time.Time, err error) {
	err = db.pool.QueryRow(ctx, `SELECT now()`).Scan(&now)
	return now, err
}

// sqlState returns PostgreSQL's code for an error, or "" if the error is not the server's.
func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// Unreachable reports whether an error means that the database is down or starting, so that waiting may help.
func Unreachable(err error) bool {
	const cannotConnectNow = "57P03"
	_, whileConnecting := errors.AsType[*pgconn.ConnectError](err)
	return whileConnecting && (sqlState(err) == "" || sqlState(err) == cannotConnectNow)
}

// Denied reports whether an error means that the database's user lacks a grant.
func Denied(err error) bool {
	const insufficientPrivilege = "42501"
	return sqlState(err) == insufficientPrivilege
}

// BadData reports whether PostgreSQL has refused the values of a statement, so that trying again cannot help.
func BadData(err error) bool {
	// These are the classes for a key that is given twice, a bad value, and a value that is too large.
	class := sqlState(err)[:min(len(sqlState(err)), 2)]
	return class == "21" || class == "22" || class == "54"
}

// timestamp converts a time for a column in which NULL means never.
func timestamp(t model.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t.Std(), Valid: t != 0}
}

// timeColumn scans what timestamp has stored.
type timeColumn struct{ dest *model.Time }

func (c timeColumn) ScanTimestamptz(value pgtype.Timestamptz) error {
	*c.dest = 0
	if value.Valid {
		*c.dest = model.TimeOf(value.Time)
	}
	return nil
}

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, values ...any) (pgx.Rows, error)
}

// collect returns every row; columns says where a row's values go in a T.
func collect[T any](ctx context.Context, q querier, columns func(*T) []any, sql string, values ...any) ([]T, error) {
	rows, err := q.Query(ctx, sql, values...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (item T, err error) {
		err = row.Scan(columns(&item)...)
		return item, err
	})
}

// single is collect's columns for a query of one column.
func single[T any](value *T) []any { return []any{value} }
