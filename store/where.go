package store

import "strings"

// where gathers the conditions of a filter that were asked for, so that SQLite
// can choose an index for them.
type where struct {
	clauses []string
	values  args
}

func (w *where) and(wanted bool, clause string, values ...any) {
	if wanted {
		w.clauses = append(w.clauses, clause)
		w.values = append(w.values, values...)
	}
}

func (w *where) String() string {
	if len(w.clauses) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(w.clauses, " AND ")
}

// sqlLimit turns "no limit" from 0 into SQLite's -1.
func sqlLimit(limit int) int {
	if limit <= 0 {
		return -1
	}
	return limit
}
