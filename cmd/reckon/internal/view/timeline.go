package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// look is how a state is drawn. Class names its style in the report.
type look struct {
	Glyph, Class, Meaning string
	colour                colour
}

// looks runs from the least to the most pressing.
var looks = []look{
	{" ", "none", "no record", ""},
	{"=", "good", "Synced and Healthy", green},
	{"~", "busy", "Progressing or Suspended", yellow},
	{"-", "blind", "Unknown, matching last good", yellow},
	{".", "gap", "not running", ""},
	{"o", "apart", "OutOfSync", yellow},
	{"x", "adrift", "Unknown, not matching last good", red},
	{"?", "unknown", "Unknown", red},
	{"!", "bad", "Degraded or Missing", red},
}

func lookOf(s model.State) int {
	class := "unknown"
	switch {
	case s.Gap:
		class = "gap"
	case s.Health == model.Degraded || s.Health == model.Missing:
		class = "bad"
	case s.Health == model.HealthUnknown:
	case s.Sync == model.OutOfSync:
		class = "apart"
	case s.LastGoodSync == model.OutOfSync:
		class = "adrift"
	case s.LastGoodSync == model.Synced:
		class = "blind"
	case s.Good():
		class = "good"
	case s.Sync == model.Synced:
		class = "busy"
	}
	return slices.IndexFunc(looks, func(l look) bool { return l.Class == class })
}

func cellOf(period model.Period, cells, i int) model.Period {
	edge := func(i int) model.Time {
		return period.Since + (period.Until-period.Since)*model.Time(i)/model.Time(cells)
	}
	return model.Period{Since: edge(i), Until: max(edge(i+1), edge(i)+1)}
}

// bar cuts a period into cells, and gives each the most pressing look that held
// for a hundredth of it. So a short outage shows, and a routine sync does not.
func bar(spans []model.Span, period model.Period, cells int) []int {
	drawn := make([]int, cells)
	for i := range drawn {
		cell := cellOf(period, cells, i)
		for len(spans) > 0 && spans[0].Until <= cell.Since {
			spans = spans[1:]
		}
		held, total := make([]time.Duration, len(looks)), time.Duration(0)
		for j := 0; j < len(spans) && spans[j].Since < cell.Until; j++ {
			length := spans[j].Within(cell).Length()
			held[lookOf(spans[j].State)] += length
			total += length
		}
		for l, length := range held {
			if length > 0 && length >= total/100 {
				drawn[i] = l
			}
		}
	}
	return drawn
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
	if len(timelines) == 0 {
		p.Line("Nothing was recorded from %s to %s.", p.When(period.Since), p.When(period.Until))
		return
	}
	names := len("APP")
	for _, t := range timelines {
		names = max(names, len(t.Name))
	}
	const figures = len("  100.0%  23h59m")
	names = min(names, width/4)
	cells := width - names - figures - 3
	p.Line("%s to %s, %s to a mark", p.When(period.Since), p.When(period.Until), Span(cellOf(period, cells, 0).Length()))
	p.printf("%s\n", p.paint(bold, fmt.Sprintf("%-*s  %6s  %s", width-figures, "APP", "GOOD", "OUTAGE")))
	used := map[int]bool{}
	for _, t := range timelines {
		name := Clean(t.Name)
		if len(name) > names {
			// Names often differ only at their ends, so a long one gets a line of its own.
			p.Line("%s", name)
			name = ""
		}
		var marks strings.Builder
		for _, l := range bar(t.Spans, period, cells) {
			marks.WriteString(p.paint(looks[l].colour, looks[l].Glyph))
			used[l] = true
		}
		p.printf("%-*s [%s]  %6s  %s\n", names, name, &marks, percent(t.GoodShare), longestOutage(t))
	}
	p.Line("")
	p.legend(used, width)
	p.Line("GOOD: time Synced and Healthy. OUTAGE: longest otherwise.")
	p.canaryRuns(timelines, width)
}

func (p *Printer) legend(used map[int]bool, width int) {
	line := ""
	for i, l := range looks {
		if !used[i] {
			continue
		} else if i == 0 {
			l.Glyph = "blank:"
		}
		if len(line)+len(l.Glyph+l.Meaning)+1 > width {
			p.Line("%s", strings.TrimSpace(line))
			line = ""
		}
		line += l.Glyph + " " + l.Meaning + "   "
	}
	p.Line("%s", strings.TrimSpace(line))
}
