package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"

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
	aliveAt  model.Time
}

func newSession(conn *sql.Conn) *session {
	return &session{conn: conn, prepared: map[string]*sql.Stmt{}}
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
	if err == nil {
		s.prepared[query] = stmt
	}
	return stmt, err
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

// drain runs a statement to its end, as a pragma that works row by row needs.
func (s *session) drain(query string) error {
	rows, err := s.conn.QueryContext(context.Background(), query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		// Stepping is the work.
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
		if err := fn(); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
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

// single is collect's columns for a query of one column.
func single[T any](value *T) []any { return []any{value} }

// code is the number under which a value of one of model's lists is stored.
func code[T comparable](list []T, value T) int { return slices.Index(list, value) }

// coded scans a stored number back into its value.
type coded[T any] struct {
	list []T
	dest *T
}

func decoded[T any](list []T, dest *T) sql.Scanner { return coded[T]{list, dest} }

func (c coded[T]) Scan(src any) error {
	var zero T
	n, ok := src.(int64)
	switch {
	case src == nil:
		*c.dest = zero
	case !ok || n < 0 || n >= int64(len(c.list)):
		return errors.New("a stored code is out of range; the database may be damaged")
	default:
		*c.dest = c.list[n]
	}
	return nil
}

// nullable stores a zero value as NULL.
func nullable[T comparable](value T) sql.Null[T] {
	var zero T
	return sql.Null[T]{V: value, Valid: value != zero}
}

// fromJSON scans JSON, which may be deflated, into a new value. NULL gives the zero one.
func fromJSON[T any](dest *T) sql.Scanner { return jsonColumn[T]{dest} }

type jsonColumn[T any] struct{ dest *T }

func (c jsonColumn[T]) Scan(src any) error {
	var value T
	data, _ := src.([]byte)
	if text, ok := src.(string); ok {
		data = []byte(text)
	}
	data, err := inflate(data)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &value)
	}
	*c.dest = value
	return err
}

// keyArgs returns the values that identify an object within an application or a target.
func keyArgs[Owner int64 | string](owner Owner, key model.ResourceKey) args {
	return args{owner, key.Group, key.Kind, key.Namespace, key.Name}
}

// orEmpty turns a nil slice into an empty one, which JSON writes as [] and not as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
