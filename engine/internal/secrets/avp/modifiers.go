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
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

var modifiers = []string{"base64encode", "base64decode", "jsonPath", "jsonParse", "yamlParse", "indent", "sha256sum"}

// maxValue bounds what a chain of modifiers can blow a value up to.
const maxValue = 4 << 20

// modify applies one modifier. The parsers' own errors would quote the value.
func modify(value any, words []string) (result any, err error) {
	name, arguments := strings.Join(words[:min(len(words), 1)], ""), words[min(len(words), 1):]
	text, isText := value.(string)
	switch {
	case !slices.Contains(modifiers, name):
		return nil, fmt.Errorf("%q is not a modifier; %s", name, suggest.Hint(name, modifiers))
	case len(text) > maxValue:
		return nil, fmt.Errorf("it has grown past %d MiB; use fewer modifiers", maxValue>>20)
	case name == "jsonPath":
		return selectPath(value, strings.Join(arguments, " "))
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
		return indent(text, strings.Join(arguments, " "))
	}
	data := []byte(text)
	if name == "yamlParse" {
		data, err = yaml.YAMLToJSON(data)
	}
	if err != nil || kjson.Unmarshal(data, &result) != nil || result == nil {
		return nil, fmt.Errorf("%s cannot read it; correct the secret", name)
	}
	return result, nil
}

func indent(text, argument string) (string, error) {
	n, err := strconv.Atoi(argument)
	if err != nil || n < 0 || n > 64 {
		return "", errors.New("indent needs a number of spaces, up to 64; write it like 'indent 4'")
	}
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", n)), nil
}

func selectPath(value any, expression string) (string, error) {
	selector := jsonpath.New("")
	if err := selector.Parse(expression); err != nil || expression == "" || strings.Count(expression, "..")+strings.Count(expression, "{") > 8 {
		return "", fmt.Errorf("%q is not a JSON path; write it like {.user}", expression)
	}
	if text, isText := value.(string); isText && kjson.Unmarshal([]byte(text), &value) != nil {
		return "", errors.New("jsonPath needs JSON, which it is not; correct the secret")
	}
	var out strings.Builder
	if selector.Execute(&out, value) != nil {
		return "", fmt.Errorf("it has nothing at %s; correct the path", expression)
	}
	return out.String(), nil
}
