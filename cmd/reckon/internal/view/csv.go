package view

import (
	"encoding/csv"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

type csvField struct {
	name  string
	index []int
}

// csvFields lists a struct's JSON keys. Those of a nested struct get its key as a prefix.
func csvFields(t reflect.Type, prefix string, parent []int) (fields []csvField) {
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		index := slices.Concat(parent, f.Index)
		switch {
		case name == "" || name == "-":
			continue
		case f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct:
			fields = append(fields, csvFields(f.Type.Elem(), prefix+name+".", index)...)
		default:
			fields = append(fields, csvField{name: prefix + name, index: index})
		}
	}
	return fields
}

func writeCSV[T any](p *Printer, rows []T, header bool) {
	fields := csvFields(reflect.TypeFor[T](), "", nil)
	var records [][]string
	if header {
		records = [][]string{nil}
		for _, f := range fields {
			records[0] = append(records[0], f.name)
		}
	}

	for _, row := range rows {
		record := make([]string, len(fields))
		for i, f := range fields {
			// A field of a nil struct cannot be reached, and its cell stays empty.
			if value, err := reflect.ValueOf(row).FieldByIndexErr(f.index); err == nil {
				record[i] = p.csvCell(value.Interface())
			}
		}
		records = append(records, record)
	}
	p.fail(csv.NewWriter(p.Out).WriteAll(records))
}

// csvCell is a value's JSON, unquoted. Text that a spreadsheet would run as a
// formula gets a leading apostrophe.
func (p *Printer) csvCell(value any) string {
	data := p.json(value, "")
	var text string
	if json.Unmarshal(data, &text) != nil {
		return string(data)
	}
	text = Clean(text)
	if trimmed := strings.TrimSpace(text); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + text
	}
	return text
}
