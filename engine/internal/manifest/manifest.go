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
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Error is a mistake on a line of a file.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

// Document is one YAML document, or one JSON value.
type Document struct {
	// Line is where the document's text starts in its file.
	Line int
	text []byte
	json bool
}

// Split cuts a file into documents, leaving out those with no content.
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
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	for decoder := json.NewDecoder(bytes.NewReader(text)); len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			// The decoder's offsets leave out white space; Unmarshal's do not.
			start := decoder.InputOffset()
			line := lineAt(int64(len(text)))
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], &raw)); ok {
				line = lineAt(start + syntax.Offset - 1)
			}
			return nil, &Error{line, "not valid JSON: " + err.Error() + "; check the commas, quotes and brackets there"}
		}
		docs = append(docs, Document{Line: lineAt(decoder.InputOffset() - int64(len(raw))), text: raw, json: true})
	}
	return docs, nil
}

// marker matches a line that starts or ends a YAML document. No scalar may hold one.
var marker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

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
		if (line[0] == '-' || line[0] == '.') && marker.Match(line) {
			flush()
			line = line[3:]
		}
		if current.Line == 0 {
			// Files joined with cat carry a byte-order mark each.
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
			if trimmed := bytes.TrimSpace(line); len(trimmed) == 0 || trimmed[0] == '#' || line[0] == '%' {
				continue
			}
			current.Line = number
		}
		current.text = append(current.text, line...)
	}
	flush()
	return docs
}

var kindKey = regexp.MustCompile(`(?m)^kind:`)

// Value reads the document as kubectl would: YAML 1.1, with whole numbers as int64.
func (d Document) Value() (any, error) {
	data := d.text
	if !d.json {
		// The parser would keep the last object and drop the others, which would then be pruned.
		if kinds := kindKey.FindAllIndex(data, 2); len(kinds) > 1 {
			return nil, &Error{d.Line + bytes.Count(data[:kinds[1][0]], []byte("\n")), "kind is set twice in one document; put --- between two objects"}
		}
		err := d.checkAliases()
		if err != nil {
			return nil, err
		}
		if data, err = yaml.YAMLToJSON(data); err != nil {
			return nil, d.explain(err)
		}
	}
	var value any
	if err := kjson.Unmarshal(data, &value); err != nil {
		return nil, &Error{d.Line, "holds a number that is out of range; quote it"}
	}
	if err := CheckDepth(value); err != nil {
		return nil, &Error{d.Line, err.Error()}
	}
	return value, nil
}

// Node reads the document as a tree that knows its lines in the file.
func (d Document) Node() (*yamlv3.Node, error) {
	text := d.text
	if d.json {
		// These are JSON's only forms that YAML lacks.
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, "/", "\t", " ").Replace(string(text)))
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(text, &root); err != nil {
		return nil, d.explain(err)
	}
	if len(root.Content) == 0 {
		return &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: "!!null", Line: d.Line}, nil
	}
	// Value refuses anchors that hold themselves or expand without bound.
	if _, err := d.Value(); err != nil {
		return nil, err
	}
	shift(root.Content[0], d.Line-1)
	return root.Content[0], nil
}

func shift(node *yamlv3.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shift(child, lines)
	}
}

var (
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)$`)
	// quoted matches the pieces of the file that the parsers put in a message.
	quoted = regexp.MustCompile("(?s) `.*`| '[^']{2,}'|: map\\[.*|: \\[\\].*|, key: .*")
)

func (d Document) explain(err error) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	cause := quoted.ReplaceAllString(match[2], "")
	remedy := "check the indentation, quotes and brackets there"
	switch {
	case bytes.Contains(d.text, []byte("\n<<<<<<< ")) || bytes.HasPrefix(d.text, []byte("<<<<<<< ")):
		remedy = "resolve the merge conflict in it"
	case bytes.Contains(d.text, []byte("\n\t")):
		remedy = "indent with spaces, not tabs"
	case bytes.Contains(d.text, []byte("\u00a0")):
		remedy = "replace its no-break spaces with plain ones"
	case strings.Contains(cause, "anchor"):
		remedy = "define the anchor first, or quote a value that starts with *"
	case strings.Contains(cause, "map key"):
		remedy = "quote a value that starts with {{"
	}
	return &Error{d.Line + max(line, 1) - 1, "not valid YAML: " + cause + "; " + remedy}
}
