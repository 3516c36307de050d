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

// FuzzDocuments checks that a mistake has a line of the file, and that what is read survives being written as JSON.
func FuzzDocuments(f *testing.F) {
	for _, text := range []string{
		"# top\n---\nkind: A\nlist: [1, 2.5, yes, ~]\n--- # next\nb: |\n  ---\n...\n", "a: &x {b: 1}\nc: {<<: *x}\n", "\ufeffa: 1\r\n---\rb: 2\r",
		"\xff\xfea\x00:\x00 \x001\x00", "a: [\n", "? [a]\n: !!binary aGk=\n", "{\"a\": 1}\n\n{\"b\":\t\"\\/\"}", "a: 1\u2028\u2028\u2028b: [",
	} {
		f.Add([]byte(text), false)
		f.Add([]byte(text), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, isJSON bool) {
		text, err := Text(data)
		if err != nil {
			text = data
		} else if !utf8.Valid(text) {
			t.Fatalf("the text %q is not UTF-8", text)
		}
		lines := 1 + bytes.Count(text, []byte("\n"))
		placed := func(err error) bool {
			if at, ok := errors.AsType[*Error](err); err != nil && (!ok || at.Line < 1 || at.Line > lines) {
				t.Fatalf("the error is not on one of the %d lines: %v", lines, err)
			}
			return err != nil
		}
		docs, err := Split(map[bool]string{true: "a.json", false: "a.yaml"}[isJSON], data)
		placed(err)
		for _, doc := range docs {
			_, err := doc.Node()
			placed(err)
			value, err := doc.Value()
			if placed(err) {
				continue
			}
			written := check.Must(json.Marshal(value))(t)
			again := check.Must(Split("a.json", written))(t)
			check.Equal(t, "documents in the JSON", len(again), 1)
			// The encoder's -0 is read as the whole number 0.
			if !bytes.Contains(written, []byte("-0")) {
				check.Equal(t, "the JSON", string(check.Must(json.Marshal(check.Must(again[0].Value())(t)))(t)), string(written))
			}
		}
	})
}

// FuzzNothingIsDropped checks that an object after any text is read or refused, since one that is passed over would be pruned.
func FuzzNothingIsDropped(f *testing.F) {
	for _, before := range []string{"a: 1\n---", "a: 1", "{a: 1}", "  a: 1", "a: 1\u2028---", "[a]", "{}:", "a: 1\n%TAG ! a", "a: 1\n%YAML 1.1\n---"} {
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
	for _, around := range [][2]string{
		{"a: *", ""}, {"a: {{ ", " }}"}, {"a: !!int ", ""}, {"a: &", " [*hunter22]"}, {"? [", "]\n: b"}, {"~: ", ""}, {"a: !!binary ", "!"}, {`{"a": `, "}"},
		{"a: !!int \"`\\n", "\""},
	} {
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
