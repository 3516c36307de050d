package view

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/chart"
	"github.com/reckon-cd/reckon/store/model"
)

// maxUnderChart is how many canary runs, and how many events of targets, are listed under a chart.
const maxUnderChart = 10

// stateStyle is how a state is drawn.
type stateStyle struct {
	Glyph, Meaning string
	colour         colour
}

var stateStyles = [chart.SeverityCount]stateStyle{
	chart.NoRecord:            {Glyph: " ", Meaning: "no record"},
	chart.Good:                {Glyph: "=", Meaning: "Synced and Healthy", colour: green},
	chart.Progressing:         {Glyph: "~", Meaning: "Progressing or Suspended", colour: yellow},
	chart.MatchesLastGood:     {Glyph: "-", Meaning: "no source; matches last loaded", colour: yellow},
	chart.NotRunning:          {Glyph: ".", Meaning: "reckon not running"},
	chart.OutOfSync:           {Glyph: "o", Meaning: "OutOfSync", colour: yellow},
	chart.DiffersFromLastGood: {Glyph: "x", Meaning: "no source; differs from last loaded", colour: red},
	chart.Unknown:             {Glyph: "?", Meaning: "Unknown", colour: red},
	chart.Degraded:            {Glyph: "!", Meaning: "Degraded or Missing", colour: red},
}

// Percent rounds down, so that 100% means all of the time.
func Percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*1000)/10, 'f', 1, 64) + "%"
}

func longestOutage(t model.Timeline) string {
	if t.LongestOutage == nil {
		return "none"
	}
	return Span(t.LongestOutage.Length())
}

// Timelines draws a bar for each application, within a number of columns.
func (p *Printer) Timelines(timelines []model.Timeline, period model.Period, width int) {
	if !p.ForPeople() {
		Data(p, timelines)
		return
	}
	since, until := p.When(period.Since), p.When(period.Until)
	if len(timelines) == 0 {
		p.Line("Nothing was recorded from %s to %s.", since, until)
		return
	}

	const figuresWidth = len("  100.0%  23h59m")
	nameWidth := len("APP")
	for _, t := range timelines {
		nameWidth = max(nameWidth, len(t.Name))
	}
	nameWidth = min(nameWidth, width/4)
	cells := width - nameWidth - len(" []") - figuresWidth
	p.Line("%s to %s, %s to a mark", since, until, Span(chart.Cell(period, cells, 0).Length()))
	p.printf("%s\n", p.paint(bold, fmt.Sprintf("%-*s  %6s  %s", width-figuresWidth, "APP", "GOOD", "OUTAGE")))

	used := map[chart.Severity]bool{}
	for _, t := range timelines {
		name := Clean(t.Name)
		if len(name) > nameWidth {
			// Names often differ only at their ends, so a long one gets a line of its own.
			p.Line("%s", name)
			name = ""
		}
		var marks strings.Builder
		for _, level := range chart.Bar(t.Spans, period, cells) {
			marks.WriteString(p.paint(stateStyles[level].colour, stateStyles[level].Glyph))
			used[level] = true
		}
		p.printf("%-*s [%s]  %6s  %s\n", nameWidth, name, &marks, Percent(t.GoodShare), longestOutage(t))
	}

	p.Line("")
	p.legend(used, width)
	p.Line("GOOD is the share of time Synced and Healthy. OUTAGE is the longest other time.")
	p.canaryRuns(timelines, width)
}

// legend explains the glyphs that a chart has used.
func (p *Printer) legend(used map[chart.Severity]bool, width int) {
	line := ""
	for level := range chart.SeverityCount {
		if !used[level] {
			continue
		}
		style := stateStyles[level]
		if level == chart.NoRecord {
			style.Glyph = "blank:"
		}
		entry := style.Glyph + " " + style.Meaning
		if len(line)+len(entry) > width {
			p.Line("%s", strings.TrimSpace(line))
			line = ""
		}
		line += entry + "   "
	}
	p.Line("%s", strings.TrimSpace(line))
}
