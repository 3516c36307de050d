package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// values returns each document of a file as line:value.
func values(name, text string) ([]string, error) {
	docs, err := Split(name, []byte(text))
	if err != nil {
		return nil, err
	}
	var all []string
	for _, doc := range docs {
		value, err := doc.Value()
		if err != nil {
			return nil, err
		}
		all = append(all, fmt.Sprint(doc.Line, ":", value))
	}
	return all, nil
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	tests := map[string]struct{ name, text, want string }{
		"comments":           {"a.yaml", "# top\n---\na: 1\n--- # next\n\nb: 2\n...\n---\n", "3:map[a:1] 6:map[b:2]"},
		"dashes in a block":  {"a.yaml", "a: |\n  ---\n", "1:map[a:---\n]"},
		"indented, and flow": {"a.yaml", "  a: 1\n%YAML 1.1\n--- {b: 2} # end", "1:map[a:1] 3:map[b:2]"},
		"Windows":            {"a.yaml", "\ufeffa: 1\r\n---\r\nb: 2\r\n", "1:map[a:1] 3:map[b:2]"},
		"carriage returns":   {"a.yaml", "a: 1\r---\rb: 2\r", "1:map[a:1] 3:map[b:2]"},
		"UTF-16":             {"a.yaml", "\xff\xfea\x00:\x00 \x001\x00", "1:map[a:1]"},
		"a large integer":    {"a.yaml", "a: 9007199254740993", "1:map[a:9007199254740993]"},
		"a stream of JSON":   {"a.json", "{\"a\": 1}\n\n{\"b\":\t\"\\/\"}", "1:map[a:1] 3:map[b:/]"},
	}
	for name, tt := range tests {
		check.Equal(t, name, strings.Join(check.Must(values(tt.name, tt.text))(t), " "), tt.want)
	}
}

func TestAMistakeHasItsLineAndNeverQuotesTheFile(t *testing.T) {
	tests := []struct{ name, text, place, remedy string }{
		{"a.yaml", "a: 1\n---\nb:\n\tc: hunter22\n", "4: not valid YAML", "not tabs"},
		{"a.yaml", "a: *hunter22\n", "1: not valid YAML", "anchor"},
		{"a.yaml", "a: {{ hunter22 }}\n", "1: not valid YAML", "quote"},
		{"a.yaml", "a: 1\n<<<<<<< HEAD\nb: hunter22\n", "not valid YAML", "merge conflict"},
		{"a.yaml", "a: 1\nb: hunter22\xe6\n", "2: the file is not UTF-8", "save it"},
		{"a.yaml", "\ufeffa: 1\nb: hunter22\xe6\n", "2: the file is not UTF-8", "save it"},
		{"a.yaml", strings.Repeat("# padding\n", 2000) + "b: hunter22\xe6", "2001: the file is not UTF-8", "save it"},
		{"a.yaml", "a\x00:\x00 \x001\x00", "1: not valid YAML", "save the file as UTF-8"},
		{"a.yaml", "{a: 1}\n{b: hunter22}\n", "not valid YAML", "put --- between"},
		{"a.yaml", "kind: A\nb: hunter22\nkind: B\n", "3: kind is set twice", "put --- between"},
		{"a.json", "{\n\"a\": \"hunter22\",\n}", "3: not valid JSON", "commas"},
	}
	for _, tt := range tests {
		_, err := values(tt.name, tt.text)
		check.Fails(t, err, tt.place, tt.remedy)
		check.Lacks(t, err.Error(), "hunter22")
	}
}

func TestHugeDocumentsAreRefused(t *testing.T) {
	_, err := values("a.yaml", "a: &x "+strings.Repeat("x", 1<<20)+"\nb: ["+strings.Repeat("*x,", 17)+"]")
	check.Fails(t, err, "aliases expand to over 16 MiB")

	_, err = values("a.json", strings.Repeat("[", 2*maxDepth)+strings.Repeat("]", 2*maxDepth))
	check.Fails(t, err, "nested over 200 levels")
}
