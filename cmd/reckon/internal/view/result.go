package view

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Result shows the answer to a query. Its columns keep their order in every format.
func (p *Printer) Result(columns []string, rows [][]any) {
	names := distinct(columns)
	records := make([]record, len(rows))
	for i, row := range rows {
		records[i] = record{names: names, cells: make([]any, len(row))}
		for j, cell := range row {
			records[i].cells[j] = plainCell(cell)
		}
	}

	switch p.Format {
	case JSON, YAML:
		Data(p, records)
	case CSV:
		p.resultCSV(columns, records)
	default:
		p.resultTable(columns, records)
	}
}

func (p *Printer) resultCSV(columns []string, records []record) {
	lines := make([][]string, len(records)+1)
	for j, name := range columns {
		lines[0] = append(lines[0], p.csvCell(name))
		for i, r := range records {
			lines[i+1] = append(lines[i+1], p.csvCell(r.cells[j]))
		}
	}
	p.fail(csv.NewWriter(p.Out).WriteAll(lines))
}

func (p *Printer) resultTable(columns []string, records []record) {
	cells := make([][]string, len(columns))
	for j, name := range columns {
		cells[j] = []string{Clean(name)}
		for _, r := range records {
			cells[j] = append(cells[j], Clean(cellText(r.cells[j])))
		}
	}
	p.grid(cells)
}

func cellText(cell any) string {
	if cell == nil {
		return ""
	}
	if document, ok := cell.(json.RawMessage); ok {
		return string(document)
	}
	return fmt.Sprint(cell)
}

// plainCell turns the values that JSON cannot hold into text.
func plainCell(cell any) any {
	switch cell := cell.(type) {
	case []byte:
		return fmt.Sprintf("x'%x'", cell)
	case float64:
		if math.IsInf(cell, 0) {
			return fmt.Sprint(cell)
		}
	}
	return cell
}

// distinct numbers the names that are repeated, as SQLite does in a view.
func distinct(names []string) (unique []string) {
	for _, name := range names {
		numbered := name
		for n := 1; slices.Contains(unique, numbered); n++ {
			numbered = fmt.Sprint(name, ":", n)
		}
		unique = append(unique, numbered)
	}
	return unique
}

// record is a row that keeps the order of its columns as JSON.
type record struct {
	names []string
	cells []any
}

func (r record) MarshalJSON() ([]byte, error) {
	var fields []string
	for i, cell := range r.cells {
		name, err := json.Marshal(r.names[i])
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(cell)
		if err != nil {
			return nil, err
		}
		fields = append(fields, string(name)+":"+readable(value))
	}
	return []byte("{" + strings.Join(fields, ",") + "}"), nil
}
