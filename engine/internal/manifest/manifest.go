// Package manifest reads YAML and JSON files as people save them, and says on
// which line each document and each mistake is. Errors never quote the file,
// which may hold secrets.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Error is a mistake on a line of a file.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

func errorAt(line int, format string, values ...any) error {
	return &Error{Line: line, Message: fmt.Sprintf(format, values...)}
}

// Document is one YAML document, or one JSON value.
type Document struct {
	// Line is where the document's text starts in its file.
	Line int
	text []byte
	json bool
}

// Split cuts a file into documents, leaving out those with no content. The file's name says whether it is JSON.
func Split(name string, data []byte) ([]Document, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(name, ".json") {
		return splitJSON(text)
	}
	return splitYAML(text), nil
}

func splitJSON(text []byte) ([]Document, error) {
	var docs []Document
	decoder := json.NewDecoder(bytes.NewReader(text))
	for len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			line := lineAt(text, syntaxErrorOffset(text, int(decoder.InputOffset())))
			return nil, errorAt(line, "not valid JSON: %v; check the commas, quotes and brackets there", err)
		}
		start := int(decoder.InputOffset()) - len(raw)
		docs = append(docs, Document{Line: lineAt(text, start), text: raw, json: true})
	}
	return docs, nil
}

// syntaxErrorOffset finds the mistake in the JSON value that begins at start. It parses the value again, because the
// offsets in a json.Decoder's errors leave out white space.
func syntaxErrorOffset(text []byte, start int) int {
	err := json.Unmarshal(text[start:], new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return start + int(syntax.Offset) - 1
	}
	return len(text)
}

// lineAt returns the number of the line that an offset is on, counting from 1.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// documentMarker matches a line that starts or ends a YAML document. YAML allows no such line within a scalar.
var documentMarker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

func splitYAML(text []byte) []Document {
	var docs []Document
	var current Document
	flush := func() {
		if current.Line != 0 {
			docs = append(docs, current)
		}
		current = Document{}
	}

	number := 0
	for line := range bytes.Lines(text) {
		number++
		// The test of the first byte spares most lines the regular expression.
		if (line[0] == '-' || line[0] == '.') && documentMarker.Match(line) {
			flush()
			line = line[len("---"):]
		}
		if current.Line == 0 {
			// Files joined with cat carry a byte-order mark each.
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
			if !hasContent(line) {
				continue
			}
			current.Line = number
		}
		current.text = append(current.text, line...)
	}
	flush()
	return docs
}

// hasContent reports whether a line of YAML is more than white space, a comment or a directive.
func hasContent(line []byte) bool {
	trimmed := bytes.TrimSpace(line)
	return len(trimmed) > 0 && trimmed[0] != '#' && line[0] != '%'
}
