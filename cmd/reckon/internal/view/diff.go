package view

import (
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/reckon-cd/reckon/store/model"
)

// Diff shows how resources differ from git, as a change from live to desired.
func (p *Printer) Diff(resources []model.Resource) {
	if !p.ForPeople() {
		Data(p, resources)
		return
	}
	titles := map[model.Difference]string{
		model.Changed: "differs (- live, + git)",
		model.Absent:  "is in git, but not in the cluster",
		model.Extra:   "is in the cluster, but no longer in git",
	}
	for i, r := range resources {
		if i > 0 {
			p.Line("")
		}
		p.printf("%s %s\n", p.paint(bold, Clean(r.String())), titles[r.Difference])
		if r.Message != "" && len(r.Fields) == 0 {
			p.Line("  %s", r.Message)
		}
		p.fields(r.Fields)
	}
}

func (p *Printer) fields(fields []model.FieldDiff) {
	for _, f := range fields {
		p.Line("  %s", f.Path)
		for _, l := range DiffLines(f) {
			p.printf("    %s\n", p.paint(signColours[l.Sign], Clean(l.Sign+" "+l.Text)))
		}
	}
}

// DiffLine is a line of a field's diff. Sign is "-" for live, "+" for desired, or " ".
type DiffLine struct{ Sign, Text string }

var signColours = map[string]colour{"-": red, "+": green}

// DiffLines shows a file held in a field line by line, and any other value whole.
func DiffLines(f model.FieldDiff) (lines []DiffLine) {
	var live, desired string
	bothText := json.Unmarshal(f.Live, &live) == nil && json.Unmarshal(f.Desired, &desired) == nil
	if bothText && strings.Contains(live+desired, "\n") {
		return UnifiedDiff(live, desired)
	}

	if f.Live != nil {
		lines = append(lines, DiffLine{Sign: "-", Text: readable(f.Live)})
	}
	if f.Desired != nil {
		lines = append(lines, DiffLine{Sign: "+", Text: readable(f.Desired)})
	}
	return lines
}

// UnifiedDiff compares two texts line by line. The lines of the first get the sign "-".
func UnifiedDiff(live, desired string) (lines []DiffLine) {
	// A unified diff begins with the names of its two files.
	const headerLines = 2
	for i, line := range strings.Split(udiff.Unified("", "", live, desired), "\n") {
		switch {
		case i < headerLines || line == "":
			continue
		case line[0] == '@' || line[0] == '\\':
			lines = append(lines, DiffLine{Sign: " ", Text: line})
		default:
			lines = append(lines, DiffLine{Sign: line[:1], Text: line[1:]})
		}
	}
	return lines
}

// unescaper undoes the escapes that encoding/json adds for the sake of HTML.
var unescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

func readable(value json.RawMessage) string { return unescaper.Replace(string(value)) }
