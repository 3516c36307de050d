package view

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// printed returns what show writes in a format.
func printed(t *testing.T, format Format, show func(*Printer)) string {
	t.Helper()
	var out strings.Builder
	p := &Printer{Out: &out, Format: format, Now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
	show(p)
	check.OK(t, p.Err())
	return out.String()
}

func TestClean(t *testing.T) {
	tests := map[string]struct{ text, want string }{
		"line breaks become spaces": {text: "a\nb\tc", want: "a b c"},
		"colours go":                {text: "\x1b[31mred\x1b[0m", want: "red"},
		"a window title goes":       {text: "\x1b]0;title\aleft", want: "left"},
		"changes of direction go":   {text: "a\u202eb", want: "ab"},
		"other scripts stay":        {text: "店 é", want: "店 é"},
	}
	for name, tt := range tests {
		check.Equal(t, name, Clean(tt.text), tt.want)
	}
}

func TestSpan(t *testing.T) {
	tests := map[time.Duration]string{
		-time.Second:            "0s",
		250 * time.Millisecond:  "250ms",
		90 * time.Second:        "1m30s",
		time.Hour + time.Second: "1h",
		50 * time.Hour:          "2d2h",
	}
	for length, want := range tests {
		check.Equal(t, length.String(), Span(length), want)
	}
}

func TestEachFormatOfATable(t *testing.T) {
	type row struct {
		Name string `json:"name"`
	}
	columns := []column[row]{
		{"NAME", always, func(r row) string { return r.Name }},
		{"EMPTY", ifUsed, func(row) string { return "" }},
		{"EXTRA", ifWide, func(row) string { return "x" }},
	}
	tests := map[Format]string{
		Table: "NAME\n=1\n店\n",
		Wide:  "NAME  EMPTY  EXTRA\n=1    -      x\n店    -      x\n",
		CSV:   "name\n'=1\n店\n",
		YAML:  "- name: =1\n- name: 店\n",
	}
	for format, want := range tests {
		got := printed(t, format, func(p *Printer) { list(p, []row{{Name: "=1"}, {Name: "店"}}, columns) })
		check.Equal(t, string(format), got, want)
	}
	check.Equal(t, "no rows in JSON", printed(t, JSON, func(p *Printer) { list(p, nil, columns) }), "[]\n")
}

func TestAStreamHasOneHeader(t *testing.T) {
	for format, header := range map[Format]string{Table: "OBSERVED", CSV: "observedAt"} {
		got := printed(t, format, func(p *Printer) {
			p.Follow(nil)
			p.Follow([]model.Comparison{{App: "shop"}})
			p.Follow([]model.Comparison{{App: "signs"}})
		})
		check.Equal(t, "headers in "+string(format), strings.Count(got, header), 1)
		check.Contains(t, got, "shop", "signs")
	}
}

func TestRowsShareALineForOneCondition(t *testing.T) {
	outage := model.Outcome{Conditions: []model.Condition{{Type: model.ComparisonError, Message: "git is down"}}}
	var statuses []model.Status
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		statuses = append(statuses, model.Status{Name: name, Outcome: outage})
	}
	got := printed(t, Table, func(p *Printer) { p.Statuses(statuses) })
	check.Contains(t, got, "\n\na, b, c and 2 more: ComparisonError: git is down\n")
}

func TestDiffLines(t *testing.T) {
	tests := map[string]struct {
		field model.FieldChange
		want  []string
	}{
		"a value is shown whole": {
			field: model.FieldChange{Before: []byte(`1`), After: []byte(`"\u003c2"`)},
			want:  []string{`-1`, `+"<2"`},
		},
		"an absent side has no line": {
			field: model.FieldChange{Before: []byte(`null`), After: []byte(`1`)},
			want:  []string{"+1"},
		},
		"a file is shown by line": {
			field: model.FieldChange{Before: []byte(`"a\nb\n"`), After: []byte(`"a\nc\n"`)},
			want:  []string{" @@ -1,2 +1,2 @@", " a", "-b", "+c"},
		},
	}
	for name, tt := range tests {
		var got []string
		for _, line := range DiffLines(tt.field) {
			got = append(got, line.Sign+line.Text)
		}
		check.Equal(t, name, got, tt.want)
	}
}

func TestEveryDiffRunsFromGitToTheClusterAndSaysSo(t *testing.T) {
	fields := []model.FieldDiff{{Path: "data.price", Desired: []byte(`"2.80"`), Live: []byte(`"free"`)}}
	const want = "(- git, + cluster)\n  data.price\n    - \"2.80\"\n    + \"free\"\n"
	resources := []model.Resource{{Difference: model.Changed, Fields: fields}}
	check.Contains(t, printed(t, Table, func(p *Printer) { p.Diff(resources) }), want)
	drifts := []model.Drift{{}}
	drifts[0].Fields = fields
	check.Contains(t, printed(t, Table, func(p *Printer) { p.Drifts(drifts, true) }), want)
	check.Contains(t, printed(t, Table, func(p *Printer) { p.Drifts(drifts, false) }),
		"(GIT -> CLUSTER)", `"2.80" -> "free"`)
}

func TestTheStatusOfAMirror(t *testing.T) {
	tests := map[string]string{
		"Running":      `{"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}`,
		"ErrImagePull": `{"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}`,
		"Error":        `{"initContainerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]}`,
		"NotReady":     `{"conditions": [{"type": "Ready", "status": "Unknown"}]}`,
		"Available":    `{"conditions": [{"type": "Available", "status": "True"}]}`,
	}
	for want, status := range tests {
		var row mirrorRow
		check.OK(t, json.Unmarshal([]byte(status), &row.Status))
		check.Equal(t, status, row.status(), want)
	}
}
