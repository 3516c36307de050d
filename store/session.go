package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// args are the values of a statement's placeholders.
type args = []any

// errStop ends session.each early, without error.
var errStop = errors.New("stop")

// session runs statements on one connection, and prepares each of them once.
// It takes no context: a statement is short, and is never abandoned halfway.
type session struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	// These two are those of the Reader. See Reader.Alive.
	aliveAt    model.Time
	hasStalled StallTest
	// schema is the version of the database that the session sees.
	schema int
}

func newSession(conn *sql.Conn) *session {
	return &session{conn: conn, prepared: map[string]*sql.Stmt{}, schema: schema.latest}
}

// These are the first schemas with some part of the history. A command that only reads may meet an older one.
const (
	driftCountSchema = 2
	causesSchema     = 3
	positionsSchema  = 4
)

// column returns the SQL for a column that came with some schema, or what stands for it in an older one.
func (s *session) column(since int, name, standIn string) string {
	if s.schema < since {
		return standIn
	}
	return name
}

func (s *session) close() {
	for _, stmt := range s.prepared {
		_ = stmt.Close()
	}
	_ = s.conn.Close()
}

func (s *session) prepare(query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared[query]; ok {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	s.prepared[query] = stmt
	return stmt, nil
}

func (s *session) run(query string, values args) (sql.Result, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(context.Background(), values...)
}

func (s *session) exec(query string, values ...any) error {
	_, err := s.run(query, values)
	return err
}

// execAll runs statements in order with the same values, and stops at the first error.
func (s *session) execAll(queries []string, values ...any) error {
	for _, query := range queries {
		if err := s.exec(query, values...); err != nil {
			return err
		}
	}
	return nil
}

// drain runs a statement to its end, as a pragma that works row by row needs.
func (s *session) drain(query string) error {
	rows, err := s.conn.QueryContext(context.Background(), query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		// The statement does its work as the rows are read.
	}
	return rows.Err()
}

// insert returns the new row's id.
func (s *session) insert(query string, values ...any) (int64, error) {
	result, err := s.run(query, values)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// each scans every row into dest and then calls fn.
func (s *session) each(query string, values args, dest []any, fn func() error) error {
	stmt, err := s.prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(context.Background(), values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		err := fn()
		if errors.Is(err, errStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// scan reads the first row, or returns ErrNotFound.
func (s *session) scan(query string, values args, dest ...any) error {
	found := false
	err := s.each(query, values, dest, func() error {
		found = true
		return errStop
	})
	if err == nil && !found {
		return ErrNotFound
	}
	return err
}

// collect returns every row; columns says where a row's values go in a T.
func collect[T any](s *session, query string, values args, columns func(*T) []any) ([]T, error) {
	all := []T{}
	var row T
	err := s.each(query, values, columns(&row), func() error {
		all = append(all, row)
		return nil
	})
	return all, err
}
