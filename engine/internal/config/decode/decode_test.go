package decode

import (
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/test/check"
)

type sample struct {
	Name     string      `json:"name"`
	Count    int         `json:"count"`
	Enabled  bool        `json:"enabled"`
	Items    []sample    `json:"items"`
	Values   api.JSON    `json:"values"`
	Legacy   Unsupported `json:"legacy"`
	Metadata Metadata    `json:"metadata"`
}

func decodeSample(t *testing.T, text string) (sample, api.Problems) {
	t.Helper()
	var s sample
	d := New("a.yaml")
	d.Decode(check.Must(Parse(d.File, []byte(text)))(t)[0], &s)
	return s, d.Problems
}

func TestValues(t *testing.T) {
	tests := map[string]sample{
		"name: 1.10":                     {Name: "1.10"},
		"{count: '3', enabled: yes}":     {Count: 3, Enabled: true},
		"{name: ~, legacy: false}":       {},
		"metadata: {uid: x}":             {},
		"values: {a: yes, b: 'yes'}":     {Values: `{"a":true,"b":"yes"}`},
		"{name: own, <<: {name: other}}": {Name: "own"},
		"<<: [{count: 1}, {count: 2}]":   {Count: 1},
	}
	for text, want := range tests {
		got, problems := decodeSample(t, text)
		check.Equal(t, text, problems, nil)
		check.Equal(t, text, got, want)
	}
}

func TestEveryMistakeIsReportedWithItsLine(t *testing.T) {
	_, problems := decodeSample(t, `name: a
name: b
count: 1.5
items:
- nmae: c
- text
legacy: [x]
metadata: {anotations: {}}`)
	check.Fails(t, problems.Err(),
		"a.yaml:2: name: is set twice, first on line 1",
		`a.yaml:3: count: "1.5" is not a whole number`,
		`a.yaml:5: items[0].nmae: unknown key; did you mean "name"?`,
		"a.yaml:6: items[1]: holds a single value where keys with values should be",
		"a.yaml:7: legacy: is not supported",
		`a.yaml:8: metadata.anotations: unknown key; did you mean "annotations"?`,
	)
}
