package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Value reads the document as kubectl would: YAML 1.1, with whole numbers as int64.
func (d Document) Value() (any, error) {
	data, err := d.toJSON()
	if err != nil {
		return nil, err
	}

	var value any
	if err := kjson.Unmarshal(data, &value); err != nil {
		return nil, errorAt(d.Line, "holds a number that is out of range; quote it")
	}
	if err := CheckDepth(value); err != nil {
		return nil, errorAt(d.Line, "%v", err)
	}
	return value, nil
}

func (d Document) toJSON() ([]byte, error) {
	if d.json {
		return d.text, nil
	}
	if err := d.checkOneKind(); err != nil {
		return nil, err
	}
	if err := d.checkAliases(); err != nil {
		return nil, err
	}

	data, err := yaml.YAMLToJSON(d.text)
	if err != nil {
		return nil, d.explain(err)
	}
	return data, d.checkNothingFollows()
}

func (d Document) contains(part string) bool { return bytes.Contains(d.text, []byte(part)) }

var kindKey = regexp.MustCompile(`(?m)^kind:`)

// checkOneKind refuses two objects with no --- between them. The parser would keep the last and drop the first, which
// would then be pruned.
func (d Document) checkOneKind() error {
	kinds := kindKey.FindAllIndex(d.text, 2)
	if len(kinds) < 2 {
		return nil
	}
	line := d.Line + lineAt(d.text, kinds[1][0]) - 1
	return errorAt(line, "kind is set twice in one document; put --- between two objects")
}

var (
	startsWithKey = regexp.MustCompile(`^\w+:\s`)
	// unicodeBreaks end a line for the parser, but not for editors or git.
	unicodeBreaks = []string{"\u0085", "\u2028", "\u2029"}
)

// checkNothingFollows refuses text after the document's value. The parser would drop that text, and the objects in it
// would then be pruned.
func (d Document) checkNothingFollows() error {
	if startsWithKey.Match(d.text) && !d.contains("\n%") && !slices.ContainsFunc(unicodeBreaks, d.contains) {
		// Nothing else can end a mapping that starts in the first column, so most files are parsed only once.
		return nil
	}

	// The added marker completes a directive that is meant for the next document.
	decoder := yamlv3.NewDecoder(strings.NewReader(string(d.text) + "\n---\n"))
	for i := 0; ; i++ {
		var root yamlv3.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return d.explain(err)
		}

		switch value := root.Content[0]; {
		case i == 0 && startsWithFlowKey(value):
			// kubectl's parser takes such a key for the whole document.
			return errorAt(d.Line, "not valid YAML: its first key is in brackets; quote it")
		case i > 0 && value.Tag != "!!null":
			return errorAt(d.fileLine(value.Line), "a second document starts here; put --- on a line of its own")
		}
	}
}

func startsWithFlowKey(node *yamlv3.Node) bool {
	return node.Kind == yamlv3.MappingNode && len(node.Content) > 0 && node.Content[0].Style == yamlv3.FlowStyle
}

// fileLine turns the parser's line number within the document into a line number of the file.
func (d Document) fileLine(parserLine int) int {
	line := d.Line
	breaksLeft := parserLine - 1
	for _, r := range string(d.text) {
		switch {
		case breaksLeft <= 0:
			return line
		case r == '\n':
			line++
			breaksLeft--
		case slices.Contains(unicodeBreaks, string(r)):
			breaksLeft--
		}
	}
	return line
}

// jsonToYAML replaces the only forms of JSON that are not valid YAML. An escaped backslash is matched first, so that
// it is not taken for the start of \/.
var jsonToYAML = strings.NewReplacer(`\\`, `\\`, `\/`, "/", "\t", " ")

// Node reads the document as a tree whose nodes have their line numbers in the file.
func (d Document) Node() (*yamlv3.Node, error) {
	text := d.text
	if d.json {
		text = []byte(jsonToYAML.Replace(string(text)))
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(text, &root); err != nil {
		return nil, d.explain(err)
	}
	if len(root.Content) == 0 {
		return &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: "!!null", Line: d.Line}, nil
	}

	// Value refuses anchors that contain themselves or expand without bound.
	if _, err := d.Value(); err != nil {
		return nil, err
	}
	shiftLines(root.Content[0], d.Line-1)
	return root.Content[0], nil
}

func shiftLines(node *yamlv3.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shiftLines(child, lines)
	}
}

var (
	// yamlError matches any error of the parsers. It captures the line, if there is one, and the cause.
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)$`)
	// quotedInput matches the pieces of the file that the parsers put in a message.
	quotedInput = regexp.MustCompile("(?s) `.*`| '[^']{2,}'|: map\\[.*|: \\[\\].*|, key: .*")
)

// explain turns a parser's error into an Error that has a remedy and quotes nothing from the file.
func (d Document) explain(err error) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // An error with no line is placed at the start of the document.
	cause := quotedInput.ReplaceAllString(match[2], "")
	return errorAt(d.fileLine(line), "not valid YAML: %s; %s", cause, d.remedy(cause))
}

func (d Document) remedy(cause string) string {
	const conflictMarker = "<<<<<<< "
	switch {
	case d.contains("\n"+conflictMarker) || bytes.HasPrefix(d.text, []byte(conflictMarker)):
		return "resolve the merge conflict in it"
	case strings.Contains(cause, "control characters"):
		return "remove them, or save the file as UTF-8"
	case d.contains("\n\t"):
		return "indent with spaces, not tabs"
	case d.contains("\u00a0"):
		return "replace its no-break spaces with plain ones"
	case strings.Contains(cause, "<document start>"):
		return "put --- between two objects, and indent the first line as the others"
	case strings.Contains(cause, "anchor"):
		return "define the anchor first, or quote a value that starts with *"
	case strings.Contains(cause, "map key"):
		return "quote a value that starts with {{"
	}
	return "check the indentation, quotes and brackets there"
}
