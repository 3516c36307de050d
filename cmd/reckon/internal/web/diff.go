package web

import (
	"strings"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

// A field may hold a whole file. These keep one such from filling a page.
const (
	maxDiffLines = 200
	maxLineBytes = 2000
)

// diff is the difference in one field or one object, with the name of its side before each line.
type diff struct {
	Title string
	Lines []diffLine
	// Omitted counts the lines that there is no room for.
	Omitted int
}

// diffLine has no Class and no Side if it is on both sides.
type diffLine struct{ Class, Side, Text string }

func newDiff(title string, lines []view.DiffLine, oldSide, newSide string) diff {
	d := diff{Title: title, Omitted: max(len(lines)-maxDiffLines, 0)}
	for _, line := range lines[:len(lines)-d.Omitted] {
		shown := diffLine{Text: line.Text}
		if len(line.Text) > maxLineBytes {
			shown.Text = strings.ToValidUTF8(line.Text[:maxLineBytes], "") + " … (the rest of this line is left out)"
		}
		switch line.Sign {
		case "-":
			shown.Class, shown.Side = "old", oldSide
		case "+":
			shown.Class, shown.Side = "new", newSide
		}
		d.Lines = append(d.Lines, shown)
	}
	return d
}

func fieldDiffs(fields []model.FieldChange, oldSide, newSide string) (diffs []diff) {
	for _, f := range fields {
		diffs = append(diffs, newDiff(f.Path, view.DiffLines(f), oldSide, newSide))
	}
	return diffs
}

func liveDiff(fields []model.FieldDiff) []diff {
	return fieldDiffs(view.GitToCluster(fields), "git", "cluster")
}

func syncDiff(changes []model.FieldChange) []diff { return fieldDiffs(changes, "before", "after") }
