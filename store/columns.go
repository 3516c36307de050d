package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// single is collect's columns for a query of one column.
func single[T any](value *T) []any { return []any{value} }

// singleJSON is like single, for a column that holds JSON.
func singleJSON[T any](value *T) []any { return []any{fromJSON(value)} }

// code is the number under which a value of one of model's lists is stored.
func code[T comparable](list []T, value T) int { return slices.Index(list, value) }

// coded scans a stored number back into its value.
type coded[T any] struct {
	list []T
	dest *T
}

func decoded[T any](list []T, dest *T) sql.Scanner { return coded[T]{list: list, dest: dest} }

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
func fromJSON[T any](dest *T) sql.Scanner { return jsonColumn[T]{dest: dest} }

type jsonColumn[T any] struct{ dest *T }

func (c jsonColumn[T]) Scan(src any) error {
	var zero T
	*c.dest = zero
	data, _ := src.([]byte)
	if text, ok := src.(string); ok {
		data = []byte(text)
	}
	data, err := inflate(data)
	if err != nil || len(data) == 0 {
		return err
	}
	return json.Unmarshal(data, c.dest)
}

// jsonArray encodes a slice as JSON text. A nil slice gives [], not null.
func jsonArray[T any](items []T) (string, error) {
	data, err := json.Marshal(orEmpty(items))
	return string(data), err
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
