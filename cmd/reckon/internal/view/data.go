package view

import (
	"bytes"
	"encoding/json"
	"fmt"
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

// json encodes a value, and escapes the control characters that encoding/json lets through.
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
		p.fail(err)
		if i > 0 {
			p.printf("---\n")
		}
		p.printf("%s", text)
	}
}
