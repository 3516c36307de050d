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
		model.Changed: "differs (- live, + git)", model.Absent: "is in git, but not in the cluster", model.Extra: "is in the cluster, but no longer in git",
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
		for _, l := range diffLines(f) {
			p.printf("    %s\n", p.paint(map[string]colour{"-": red, "+": green}[l.Sign], Clean(l.Sign+" "+l.Text)))
		}
	}
}

// diffLine is a line of a field's diff. Sign is "-" for live, "+" for desired, or " ".
type diffLine struct{ Sign, Text string }

// diffLines shows a file held in a field line by line, and any other value whole.
func diffLines(f model.FieldDiff) (lines []diffLine) {
	var live, desired string
	if json.Unmarshal(f.Live, &live) == nil && json.Unmarshal(f.Desired, &desired) == nil && strings.Contains(live+desired, "\n") {
		for i, line := range strings.Split(strings.TrimSuffix(udiff.Unified("", "", live, desired), "\n"), "\n") {
			switch {
			case i < 2 || line == "": // The names of the two files.
			case line[0] == '@' || line[0] == '\\':
				lines = append(lines, diffLine{" ", line})
			default:
				lines = append(lines, diffLine{line[:1], line[1:]})
			}
		}
		return lines
	}
	if f.Live != nil {
		lines = append(lines, diffLine{"-", readable(f.Live)})
	}
	if f.Desired != nil {
		lines = append(lines, diffLine{"+", readable(f.Desired)})
	}
	return lines
}

// readable undoes the escapes that encoding/json adds for the sake of HTML.
var unescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

func readable(value json.RawMessage) string { return unescaper.Replace(string(value)) }
