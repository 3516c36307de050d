package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// maxResult bounds the memory that the result of a query takes.
const maxResult = 256 << 20

// Query runs one statement in a read-only transaction, until ctx ends.
// Besides the cells of a store.Table, a row may hold a bool, a json.Number or a json.RawMessage.
func (db *DB) Query(ctx context.Context, statement string) (table store.Table, err error) {
	if strings.Trim(statement, "; \t\r\n") == "" {
		return table, errors.New("the query is empty; try 'select * from applications'")
	}
	tx, err := db.pool.BeginTx(ctx, pgx.TxOptions{AccessMode: pgx.ReadOnly})
	if err != nil {
		return table, err
	}
	// Nothing was written, and a connection on which the rollback fails is closed.
	defer func() { _ = tx.Rollback(ctx) }()

	if deadline, ok := ctx.Deadline(); ok {
		// Otherwise the server would go on working after this process has given up.
		limit := fmt.Sprint(time.Until(deadline).Milliseconds() + time.Second.Milliseconds())
		if _, err := tx.Exec(ctx, `SELECT set_config('statement_timeout', $1, true)`, limit); err != nil {
			return table, err
		}
	}
	table, err = fetch(ctx, tx, statement)
	if err != nil && ctx.Err() != nil {
		return table, context.Cause(ctx)
	}
	return table, withQueryRemedy(err)
}

func fetch(ctx context.Context, tx pgx.Tx, statement string) (table store.Table, err error) {
	const cellOverhead = 64
	// This mode takes a single statement, and asks for every value as text.
	rows, err := tx.Query(ctx, statement, pgx.QueryExecModeExec)
	if err != nil {
		return table, err
	}
	defer rows.Close()

	size := 0
	for rows.Next() {
		row := make([]any, len(rows.RawValues()))
		for i, text := range rows.RawValues() {
			size += cellOverhead + len(text)
			if row[i], err = cell(tx.Conn().TypeMap(), rows.FieldDescriptions()[i].DataTypeOID, text); err != nil {
				return table, err
			}
		}
		if size > maxResult {
			return table, fmt.Errorf("the result is over %d MiB; narrow it with WHERE or LIMIT", maxResult>>20)
		}
		table.Rows = append(table.Rows, row)
	}
	for _, field := range rows.FieldDescriptions() {
		table.Columns = append(table.Columns, field.Name)
	}
	return table, rows.Err()
}

// cell converts PostgreSQL's text for a value to the type that JSON has for it. Any other value stays text.
func cell(types *pgtype.Map, oid uint32, text []byte) (any, error) {
	if text == nil {
		return nil, nil
	}
	switch oid {
	case pgtype.BoolOID:
		return string(text) == "t", nil
	case pgtype.JSONOID, pgtype.JSONBOID:
		return json.RawMessage(string(text)), nil
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		// JSON has no number for NaN or Infinity.
		if value, _ := json.Number(text).Float64(); !math.IsNaN(value) && !math.IsInf(value, 0) {
			return json.Number(text), nil
		}
	case pgtype.TimestamptzOID:
		var at pgtype.Timestamptz
		if err := types.Scan(oid, pgtype.TextFormatCode, text, &at); err != nil {
			return nil, err
		}
		if at.InfinityModifier == pgtype.Finite {
			return model.TimeOf(at.Time).String(), nil
		}
	}
	return string(text), nil
}

func withQueryRemedy(err error) error {
	const readOnly, undefinedTable = "25006", "42P01"
	switch sqlState(err) {
	case readOnly:
		return errors.New("a query may only read; write a SELECT")
	case undefinedTable:
		return fmt.Errorf("%w; the views are sites, applications, images, outcomes, syncs, drift, causes and gaps", err)
	}
	return err
}
