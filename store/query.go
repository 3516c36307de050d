package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Table is the result of a query. A cell is nil, an int64, a float64, a string or a []byte.
type Table struct {
	Columns []string
	Rows    [][]any
}

// maxResult bounds the memory of a query, and of its result.
const maxResult = 256 << 20

// Query runs one statement that only reads, until ctx ends.
func (r *Reader) Query(ctx context.Context, statement string) (Table, error) {
	if err := onlyReads(statement); err != nil {
		return Table{}, err
	}
	var table Table
	done := make(chan error, 1)
	go func() {
		var err error
		table, err = r.query(ctx, statement)
		done <- err
	}()
	select {
	case err := <-done:
		return table, err
	case <-ctx.Done():
		// The driver interrupts a statement only before its first row. One that runs on ends with the process.
		return Table{}, context.Cause(ctx)
	}
}

func (r *Reader) query(ctx context.Context, statement string) (Table, error) {
	conn, err := r.db.Conn(ctx)
	if err != nil {
		return Table{}, err
	}
	defer conn.Close()

	// The file is open read-only; these cover the temporary database and other files.
	if _, err := sqlite.Limit(conn, sqlite3.SQLITE_LIMIT_ATTACHED, 0); err != nil {
		return Table{}, err
	}
	_, err = conn.ExecContext(ctx, fmt.Sprint(`PRAGMA query_only = 1; PRAGMA hard_heap_limit = `, maxResult))
	if err != nil {
		return Table{}, err
	}

	table, err := fetch(ctx, conn, statement)
	_, fromSQLite := errors.AsType[*sqlite.Error](err)
	switch {
	case hasCode(err, sqlite3.SQLITE_READONLY):
		return Table{}, errReadOnly
	case err != nil && ctx.Err() != nil:
		return Table{}, context.Cause(ctx)
	case fromSQLite:
		return Table{}, fmt.Errorf("%w; the views are applications, comparisons, syncs, drift, causes and events", err)
	}
	return table, err
}

func fetch(ctx context.Context, conn *sql.Conn, statement string) (table Table, err error) {
	rows, err := conn.QueryContext(ctx, statement)
	if err != nil {
		return table, err
	}
	defer rows.Close()
	if table.Columns, err = rows.Columns(); err != nil {
		return table, err
	}

	size := 0
	for rows.Next() {
		row := make([]any, len(table.Columns))
		dest := make([]any, len(row))
		for i := range row {
			dest[i] = &row[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return table, err
		}
		size += rowSize(row)
		if size > maxResult {
			return table, fmt.Errorf("the result is over %d MiB; narrow it with WHERE or LIMIT", maxResult>>20)
		}
		table.Rows = append(table.Rows, row)
	}
	return table, rows.Err()
}

// rowSize estimates the memory that a row takes.
func rowSize(row []any) (size int) {
	const cellOverhead = 64
	for _, cell := range row {
		text, _ := cell.(string)
		data, _ := cell.([]byte)
		size += cellOverhead + len(text) + len(data)
	}
	return size
}

var (
	errReadOnly = errors.New("a query may only read; write a SELECT")

	// token matches a comment, a quoted name or text, a word, or any other character.
	token = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|'[^']*'|"[^"]*"|` + "`[^`]*`" + `|\[[^\]]*\]|\w+|\S`)
	// readingPragma matches the pragmas that change nothing, with a space after each token.
	readingPragma = regexp.MustCompile(`^pragma (main \. )?(` +
		`(table_x?info|table_list|index_x?info|index_list|integrity_check|quick_check) (\( \S+ \) )?|` +
		`(application_id|user_version|schema_version|page_count|page_size|freelist_count|journal_mode|` +
		`auto_vacuum|encoding|compile_options|function_list) )$`)
)

// onlyReads refuses what a read-only connection would let through, such as a
// pragma, which takes effect as it is prepared.
func onlyReads(statement string) error {
	words := slices.DeleteFunc(token.FindAllString(strings.ToLower(statement), -1), func(word string) bool {
		return strings.HasPrefix(word, "--") || strings.HasPrefix(word, "/*")
	})
	for len(words) > 0 && words[len(words)-1] == ";" {
		words = words[:len(words)-1]
	}
	for _, prefix := range []string{"explain", "query", "plan"} {
		if len(words) > 0 && words[0] == prefix {
			words = words[1:]
		}
	}

	switch {
	case len(words) == 0:
		return errors.New("the query is empty; try 'select * from applications'")
	case slices.Contains(words, ";"):
		return errors.New("a query is one statement, and may only read; run each by itself")
	case slices.Contains([]string{"select", "with", "values"}, words[0]):
		return nil
	case readingPragma.MatchString(strings.Join(words, " ") + " "):
		return nil
	}
	return errReadOnly
}
