package view

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// Data writes rows as JSON, YAML or CSV. A listing is an array, even when empty.
func Data[T any](p *Printer, rows []T) {
	if rows == nil {
		rows = []T{}
	}
	switch p.Format {
	case CSV:
		writeCSV(p, rows, true)
	case YAML:
		text, err := yaml.JSONToYAML(p.json(rows, ""))
		p.fail(err)
		p.printf("%s", text)
	default:
		p.printf("%s\n", p.json(rows, "  "))
	}
}

// json escapes the control characters that encoding/json lets through.
func (p *Printer) json(value any, indent string) []byte {
	var raw, safe bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	p.fail(encoder.Encode(value))
	for _, r := range strings.TrimSpace(raw.String()) {
		if r != '\n' && unsafeRune(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes()
}

// Documents writes Kubernetes objects: as YAML documents, unless JSON was asked for.
func (p *Printer) Documents(objects []json.RawMessage) {
	if p.Format == JSON {
		Data(p, objects)
		return
	}
	for i, object := range objects {
		text, err := yaml.JSONToYAML(p.json(object, ""))
		if p.fail(err); i > 0 {
			p.printf("---\n")
		}
		p.printf("%s", text)
	}
}

type csvField struct {
	name  string
	index []int
}

// csvFields lists a struct's JSON keys. Those of a nested struct get its key as a prefix.
func csvFields(t reflect.Type, prefix string, parent []int) (fields []csvField) {
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		index := append(parent[:len(parent):len(parent)], f.Index...)
		switch {
		case name == "" || name == "-":
		case f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct:
			fields = append(fields, csvFields(f.Type.Elem(), prefix+name+".", index)...)
		default:
			fields = append(fields, csvField{prefix + name, index})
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

func number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
