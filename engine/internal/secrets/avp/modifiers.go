package avp

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

var modifiers = []string{"base64encode", "base64decode", "jsonPath", "jsonParse", "yamlParse", "indent", "sha256sum"}

// These limits bound what a chain of modifiers can blow a value up to.
const (
	maxValueSize = 4 << 20
	maxIndent    = 64
	// maxPathDepth bounds the ranges and recursive descents within each other, each of which multiplies the output.
	maxPathDepth = 8
)

var errTooLarge = fmt.Errorf("it has grown past %d MiB; use fewer modifiers", maxValueSize>>20)

// modify applies one modifier, such as "indent 4". It leaves out the parsers' own errors, which would quote the value.
func modify(value any, modifier string) (any, error) {
	name, argument, _ := strings.Cut(strings.Join(strings.Fields(modifier), " "), " ")
	text, isText := value.(string)
	switch {
	case !slices.Contains(modifiers, name):
		return nil, fmt.Errorf("%q is not a modifier; %s", name, suggest.Hint(name, modifiers))
	case len(text) > maxValueSize:
		return nil, errTooLarge
	case name == "jsonPath":
		return selectPath(value, argument)
	case !isText:
		return nil, fmt.Errorf("%s needs text; put jsonPath before it", name)
	}

	switch name {
	case "base64encode":
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case "base64decode":
		plain, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
		if err != nil {
			return nil, errors.New("it is not base64; leave out base64decode")
		}
		return string(plain), nil
	case "sha256sum":
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text))), nil
	case "indent":
		return indent(text, argument)
	default:
		return parse(name, text)
	}
}

// parse is the modifiers jsonParse and yamlParse.
func parse(modifier, text string) (any, error) {
	unreadable := fmt.Errorf("%s cannot read it; correct the secret", modifier)
	data := []byte(text)
	if modifier == "yamlParse" {
		converted, err := yaml.YAMLToJSON(data)
		if err != nil {
			return nil, unreadable
		}
		data = converted
	}

	var value any
	if err := kjson.Unmarshal(data, &value); err != nil || value == nil {
		return nil, unreadable
	}
	return value, nil
}

// indent trims each line, drops the empty ones, and indents all but the first.
func indent(text, argument string) (string, error) {
	spaces, err := strconv.Atoi(argument)
	if err != nil || spaces < 0 || spaces > maxIndent {
		return "", fmt.Errorf("indent needs a number of spaces, up to %d; write it like 'indent 4'", maxIndent)
	}

	var lines []string
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" {
			lines = append(lines, trimmed)
		}
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", spaces)), nil
}
