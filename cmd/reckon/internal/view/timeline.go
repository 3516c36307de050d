package view

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// maxUnderChart is how many canary runs, and how many events of targets, are listed under a chart.
const maxUnderChart = 10

// severity classifies a state for a chart.
type severity int

// The severities run from the least to the most urgent.
const (
	noRecord severity = iota
	good
	progressing
	matchesLastGood
	notRunning
	outOfSync
	differsFromLastGood
	unknown
	degraded
	severityCount
)

// stateStyle is how a state is drawn. Class names its style in report.css.
type stateStyle struct {
	Glyph, Class, Meaning string
	colour                colour
}

var stateStyles = [severityCount]stateStyle{
	noRecord:            {Glyph: " ", Class: "none", Meaning: "no record"},
	good:                {Glyph: "=", Class: "good", Meaning: "Synced and Healthy", colour: green},
	progressing:         {Glyph: "~", Class: "busy", Meaning: "Progressing or Suspended", colour: yellow},
	matchesLastGood:     {Glyph: "-", Class: "last-good", Meaning: "Unknown, matching last good", colour: yellow},
	notRunning:          {Glyph: ".", Class: "gap", Meaning: "not running"},
	outOfSync:           {Glyph: "o", Class: "out-of-sync", Meaning: "OutOfSync", colour: yellow},
	differsFromLastGood: {Glyph: "x", Class: "not-last-good", Meaning: "Unknown, not matching last good", colour: red},
	unknown:             {Glyph: "?", Class: "unknown", Meaning: "Unknown", colour: red},
	degraded:            {Glyph: "!", Class: "bad", Meaning: "Degraded or Missing", colour: red},
}

func severityOf(s model.State) severity {
	switch {
	case s.Gap:
		return notRunning
	case s.Health == model.Degraded || s.Health == model.Missing:
		return degraded
	case s.Health == model.HealthUnknown:
		return unknown
	case s.Sync == model.OutOfSync:
		return outOfSync
	case s.LastGoodSync == model.OutOfSync:
		return differsFromLastGood
	case s.LastGoodSync == model.Synced:
		return matchesLastGood
	case s.Good():
		return good
	case s.Sync == model.Synced:
		return progressing
	}
	return unknown
}

// cellOf returns part i of a period that is cut into equal cells. No cell is empty.
func cellOf(period model.Period, cells, i int) model.Period {
	edge := func(i int) model.Time {
		return period.Since + (period.Until-period.Since)*model.Time(i)/model.Time(cells)
	}
	return model.Period{Since: edge(i), Until: max(edge(i+1), edge(i)+1)}
}

// bar cuts a period into cells, and returns the severity of each.
func bar(spans []model.Span, period model.Period, cells int) []severity {
	levels := make([]severity, cells)
	for i := range levels {
		cell := cellOf(period, cells, i)
		for len(spans) > 0 && spans[0].Until <= cell.Since {
			spans = spans[1:]
		}
		levels[i] = worstIn(cell, spans)
	}
	return levels
}

// worstIn returns the highest severity that lasted for a hundredth of a cell's recorded time. So a short outage
// shows, and a routine sync does not.
func worstIn(cell model.Period, spans []model.Span) severity {
	var lasted [severityCount]time.Duration
	var total time.Duration
	for _, span := range spans {
		if span.Since >= cell.Until {
			break
		}
		length := span.Within(cell).Length()
		lasted[severityOf(span.State)] += length
		total += length
	}

	for level := severityCount - 1; level > noRecord; level-- {
		if lasted[level] > 0 && lasted[level] >= total/100 {
			return level
		}
	}
	return noRecord
}

// percent rounds down, so that 100% means all of the time.
func percent(share float64) string {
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
	p.Line("%s to %s, %s to a mark", since, until, Span(cellOf(period, cells, 0).Length()))
	p.printf("%s\n", p.paint(bold, fmt.Sprintf("%-*s  %6s  %s", width-figuresWidth, "APP", "GOOD", "OUTAGE")))

	used := map[severity]bool{}
	for _, t := range timelines {
		name := Clean(t.Name)
		if len(name) > nameWidth {
			// Names often differ only at their ends, so a long one gets a line of its own.
			p.Line("%s", name)
			name = ""
		}
		var marks strings.Builder
		for _, level := range bar(t.Spans, period, cells) {
			marks.WriteString(p.paint(stateStyles[level].colour, stateStyles[level].Glyph))
			used[level] = true
		}
		p.printf("%-*s [%s]  %6s  %s\n", nameWidth, name, &marks, percent(t.GoodShare), longestOutage(t))
	}

	p.Line("")
	p.legend(used, width)
	p.Line("GOOD: time Synced and Healthy. OUTAGE: longest otherwise.")
	p.canaryRuns(timelines, width)
}

// legend explains the glyphs that a chart has used.
func (p *Printer) legend(used map[severity]bool, width int) {
	line := ""
	for level := range severityCount {
		if !used[level] {
			continue
		}
		style := stateStyles[level]
		if level == noRecord {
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
