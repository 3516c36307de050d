package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/reckon-cd/reckon/test/check"
)

// FuzzDocuments checks that every mistake is on a line of the file, and that what is read survives being written as
// JSON.
func FuzzDocuments(f *testing.F) {
	seeds := []string{
		"# top\n---\nkind: A\nlist: [1, 2.5, yes, ~]\n--- # next\nb: |\n  ---\n...\n",
		"a: &x {b: 1}\nc: {<<: *x}\n",
		"\ufeffa: 1\r\n---\rb: 2\r",
		"\xff\xfea\x00:\x00 \x001\x00",
		"a: [\n",
		"? [a]\n: !!binary aGk=\n",
		"{\"a\": 1}\n\n{\"b\":\t\"\\/\"}",
		"a: 1\u2028\u2028\u2028b: [",
	}
	for _, text := range seeds {
		f.Add([]byte(text), false)
		f.Add([]byte(text), true)
	}

	f.Fuzz(func(t *testing.T, data []byte, isJSON bool) {
		text, err := Text(data)
		check.Equal(t, "the text is UTF-8", utf8.Valid(text), true)
		if err != nil {
			text = data
		}
		name := "a.yaml"
		if isJSON {
			name = "a.json"
		}

		docs, err := Split(name, data)
		checkErrorLine(t, err, text)
		for _, doc := range docs {
			_, err := doc.Node()
			checkErrorLine(t, err, text)
			value, err := doc.Value()
			checkErrorLine(t, err, text)
			if err == nil {
				checkSurvivesJSON(t, value)
			}
		}
	})
}

// checkErrorLine checks that an error, if there is one, is on a line of the text.
func checkErrorLine(t *testing.T, err error, text []byte) {
	t.Helper()
	if err == nil {
		return
	}
	lines := 1 + bytes.Count(text, []byte("\n"))
	if at, ok := errors.AsType[*Error](err); !ok || at.Line < 1 || at.Line > lines {
		t.Fatalf("the error is not on one of the %d lines: %v", lines, err)
	}
}

func checkSurvivesJSON(t *testing.T, value any) {
	t.Helper()
	written := check.Must(json.Marshal(value))(t)
	docs := check.Must(Split("a.json", written))(t)
	check.Equal(t, "documents in the JSON", len(docs), 1)
	if bytes.Contains(written, []byte("-0")) {
		// The encoder's -0 is read as the whole number 0.
		return
	}
	again := check.Must(docs[0].Value())(t)
	check.Equal(t, "the JSON", string(check.Must(json.Marshal(again))(t)), string(written))
}

// FuzzNothingIsDropped checks that an object after any text is either read or refused. An object that was silently
// skipped would be pruned.
func FuzzNothingIsDropped(f *testing.F) {
	seeds := []string{
		"a: 1\n---", "a: 1", "{a: 1}", "  a: 1", "a: 1\u2028---", "[a]", "{}:",
		"a: 1\n%TAG ! a", "a: 1\n%YAML 1.1\n---",
	}
	for _, before := range seeds {
		f.Add(before)
	}
	f.Fuzz(func(t *testing.T, before string) {
		if text, _ := Text([]byte(before)); !utf8.ValidString(before) || bytes.Contains(text, []byte("last")) {
			t.Skip("what follows would not be a new key")
		}
		if all, err := values("a.yaml", before+"\nlast: 1\n"); err == nil {
			check.Contains(t, strings.Join(all, " "), "last")
		}
	})
}

// FuzzErrorsNeverQuote puts a secret between two pieces of a file.
func FuzzErrorsNeverQuote(f *testing.F) {
	seeds := [][2]string{
		{"a: *", ""}, {"a: {{ ", " }}"}, {"a: !!int ", ""}, {"a: &", " [*hunter22]"},
		{"? [", "]\n: b"}, {"~: ", ""}, {"a: !!binary ", "!"}, {`{"a": `, "}"}, {"a: !!int \"`\\n", "\""},
	}
	for _, around := range seeds {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, name := range []string{"a.yaml", "a.json"} {
			if _, err := values(name, before+"hunter22"+after); err != nil {
				check.Lacks(t, err.Error(), "hunter22")
			}
		}
	})
}
