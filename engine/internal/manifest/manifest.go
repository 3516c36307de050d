// Package manifest reads YAML and JSON files as people save them, and says on
// which line each document and each mistake is. Errors never quote the file,
// which may hold secrets.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
		if err := d.checkRest(); err != nil {
			return nil, err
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

var (
	startsWithKey = regexp.MustCompile(`^\w+:\s`)
	// oddBreaks end a line for the parser, but not for editors or git.
	oddBreaks = []string{"\u0085", "\u2028", "\u2029"}
)

// checkRest refuses text after the document's value. The parser would drop it, and its objects would then be pruned.
func (d Document) checkRest() error {
	has := func(part string) bool { return bytes.Contains(d.text, []byte(part)) }
	if startsWithKey.Match(d.text) && !has("\n%") && !slices.ContainsFunc(oddBreaks, has) {
		// Nothing else can end keys that start in the first column, so most files are parsed once.
		return nil
	}
	// The marker completes a directive that is meant for the next document.
	decoder := yamlv3.NewDecoder(strings.NewReader(string(d.text) + "\n---\n"))
	for first := true; ; first = false {
		var root yamlv3.Node
		switch err := decoder.Decode(&root); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return d.explain(err)
		case first && root.Content[0].Kind == yamlv3.MappingNode && len(root.Content[0].Content) > 0 && root.Content[0].Content[0].Style == yamlv3.FlowStyle:
			// The other parser takes such a key for the whole document.
			return &Error{d.Line, "not valid YAML: its first key is in brackets; quote it"}
		case !first && root.Content[0].Tag != "!!null":
			return &Error{d.fileLine(root.Content[0].Line), "a second document starts here; put --- on a line of its own"}
		}
	}
}

// fileLine turns the parser's line in the document into a line of the file.
func (d Document) fileLine(parsed int) int {
	line := d.Line
	for _, r := range string(d.text) {
		if parsed <= 1 {
			break
		}
		if r == '\n' {
			line, parsed = line+1, parsed-1
		} else if r >= utf8.RuneSelf && slices.Contains(oddBreaks, string(r)) {
			parsed--
		}
	}
	return line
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
	case strings.Contains(cause, "<document start>"):
		remedy = "put --- between two objects, and indent the first line as the others"
	case strings.Contains(cause, "anchor"):
		remedy = "define the anchor first, or quote a value that starts with *"
	case strings.Contains(cause, "map key"):
		remedy = "quote a value that starts with {{"
	}
	return &Error{d.fileLine(line), "not valid YAML: " + cause + "; " + remedy}
}
