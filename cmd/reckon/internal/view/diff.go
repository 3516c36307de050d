package view

import (
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/reckon-cd/reckon/store/model"
)

// Every diff runs from what should be, or was, to what is: from git to the cluster, and from before a sync to after it.
// These name the two sides.
const (
	gitToClusterSides = "(- git, + cluster)"
	syncSides         = "(- before, + after)"
)

// GitToCluster returns the fields in which an object differs from git, with git's value as the one before.
func GitToCluster(fields []model.FieldDiff) (changes []model.FieldChange) {
	for _, f := range fields {
		changes = append(changes, model.FieldChange{Path: f.Path, Before: f.Desired, After: f.Live})
	}
	return changes
}

// Diff shows how resources differ from git.
func (p *Printer) Diff(resources []model.Resource) {
	if !p.ForPeople() {
		Data(p, resources)
		return
	}
	titles := map[model.Difference]string{
		model.Changed: "differs " + gitToClusterSides,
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
		p.fields(GitToCluster(r.Fields))
	}
}

func (p *Printer) fields(fields []model.FieldChange) {
	for _, f := range fields {
		p.Line("  %s", f.Path)
		for _, l := range DiffLines(f) {
			p.printf("    %s\n", p.paint(signColours[l.Sign], Clean(l.Sign+" "+l.Text)))
		}
	}
}

// DiffLine is a line of a field's diff. Sign is "-" for the side before, "+" for the side after, or " " for both.
type DiffLine struct{ Sign, Text string }

var signColours = map[string]colour{"-": red, "+": green}

// DiffLines shows a file held in a field line by line, and any other value whole.
func DiffLines(f model.FieldChange) (lines []DiffLine) {
	var before, after string
	bothText := json.Unmarshal(f.Before, &before) == nil && json.Unmarshal(f.After, &after) == nil
	if bothText && strings.Contains(before+after, "\n") {
		return UnifiedDiff(before, after)
	}

	if model.Present(f.Before) != nil {
		lines = append(lines, DiffLine{Sign: "-", Text: readable(f.Before)})
	}
	if model.Present(f.After) != nil {
		lines = append(lines, DiffLine{Sign: "+", Text: readable(f.After)})
	}
	return lines
}

// UnifiedDiff compares two texts line by line. The lines of the first get the sign "-".
func UnifiedDiff(before, after string) (lines []DiffLine) {
	// A unified diff begins with the names of its two files.
	const headerLines = 2
	for i, line := range strings.Split(udiff.Unified("", "", before, after), "\n") {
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
