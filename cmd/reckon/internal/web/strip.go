package web

import (
	"fmt"
	"math"
	"time"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/chart"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

// stateStyle is how a state is drawn. Class gives it a colour, and in a strip also a height and a pattern,
// so that it can be told without the colour. Glyph does the same in a grid.
type stateStyle struct{ Class, Glyph, Meaning string }

var stateStyles = [chart.SeverityCount]stateStyle{
	chart.Good:                {"good", "✓", "Synced and Healthy"},
	chart.Progressing:         {"busy", "~", "Progressing or Suspended"},
	chart.OutOfSync:           {"out-of-sync", "≠", "OutOfSync"},
	chart.Degraded:            {"bad", "✕", "Degraded or Missing"},
	chart.MatchesLastGood:     {"no-source", "=", "Source not loaded; matches the last revision"},
	chart.DiffersFromLastGood: {"no-source-differs", "±", "Source not loaded; differs from the last revision"},
	chart.Unknown:             {"unknown", "?", "Could not tell"},
	chart.NotRunning:          {"gap", "·", "Not watched"},
}

// The grid has two more. The first takes the place of a state that is too old to be trusted.
var (
	staleStyle = stateStyle{"stale", "…", "Stale"}
	heldStyle  = stateStyle{"held", "!", "Synced and Healthy, with a condition"}
)

func legend() []stateStyle { return stateStyles[chart.NoRecord+1:] }

func severityOf(o model.Outcome) chart.Severity {
	state := model.State{Sync: o.Sync, Health: o.Health}
	if o.LastGood != nil {
		state.LastGoodSync = o.LastGood.Sync
	}
	return chart.SeverityOf(state)
}

// tones holds the class of the badge of each word that has a meaning to show. Other words get a plain badge.
var tones = map[string]string{
	"Synced": "good", "Healthy": "good", "Succeeded": "good", "Initialized": "good", "done": "good",
	"Progressing": "busy", "Running": "busy", "Suspended": "busy", "Promoting": "busy", "Finalising": "busy",
	"OutOfSync": "warn", "Interrupted": "warn", "Waiting": "warn", "WaitingPromotion": "warn", "open": "warn",
	"Degraded": "bad", "Missing": "bad", "Failed": "bad", "failed": "bad",
	"Unknown": "unknown", "Stale": "stale",
}

// toneOf takes any of the model's kinds of word.
func toneOf(word any) string { return tones[fmt.Sprint(word)] }

// percent shows a share, which is NaN if it is a share of nothing.
func percent(share float64) string {
	if math.IsNaN(share) {
		return "not known"
	}
	return view.Percent(share)
}

// These are the resolutions of a strip in a list, and of one that has the page's width.
const (
	listCells = 84
	wideCells = 336
)

// strip is a timeline as a bar. Its positions are percentages of the width.
type strip struct {
	model.Period
	Name   string
	Blocks []block
	// Marker is where the page's moment lies, if that is in the past and before the end.
	Marker string
	// Uptime leaves out what came after the page's moment.
	Uptime model.Uptime
}

// block is a stretch of a strip with one style.
type block struct {
	stateStyle
	model.Period
	X, Width string
}

func (v *pageView) newStrip(t model.Timeline, period model.Period, cells int) *strip {
	s := &strip{Period: period, Name: t.Name, Uptime: t.Uptime(min(v.moment(), period.Until))}
	position := func(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }
	if v.At != 0 && v.At < period.Until {
		s.Marker = position(float64(v.At.Sub(period.Since)) / float64(period.Length()))
	}

	levels := chart.Bar(t.Spans, period, cells)
	for first, next := 0, 0; first < cells; first = next {
		for next < cells && levels[next] == levels[first] {
			next++
		}
		if levels[first] == chart.NoRecord {
			continue
		}
		s.Blocks = append(s.Blocks, block{
			stateStyle: stateStyles[levels[first]],
			Period: model.Period{
				Since: chart.Cell(period, cells, first).Since, Until: chart.Cell(period, cells, next-1).Until,
			},
			X:     position(float64(first) / float64(cells)),
			Width: position(float64(next-first) / float64(cells)),
		})
	}
	return s
}

// stripPeriod is the time that a page's strips cover, within the time that is known. In the past it goes on a little
// after the moment, so that a later one can be picked too.
func (v *pageView) stripPeriod(length time.Duration, known model.Period) model.Period {
	until := min(v.moment().Add(length/4), known.Until)
	if v.At == 0 && known.Length() > time.Hour {
		// This keeps a quiet page the same for a minute.
		until = model.TimeOf(until.Std().Truncate(time.Minute))
	}
	since := until.Add(-length)
	if known.Since < until {
		since = max(since, min(known.Since, v.moment()))
	}
	return model.Period{Since: since, Until: until}
}

// stripLength is a value of the parameter "span". The empty one is the default.
type stripLength struct {
	param, text string
	length      time.Duration
}

// A list has only the short strips, since the long ones of fifty applications would take seconds to read.
var (
	allStripLengths = []stripLength{
		{"1h", "Hour", time.Hour}, {"1d", "Day", day}, {"", "Week", 7 * day},
		{"30d", "Month", 30 * day}, {"365d", "Year", 365 * day},
	}
	listStripLengths = allStripLengths[:3]
)

// stripLength returns the one of some lengths that the address asks for, and the links to all of them.
func (v *pageView) stripLength(offered []stripLength) (length time.Duration, choices []menuItem) {
	length = 7 * day
	for _, option := range offered {
		choices = append(choices, v.choice(option.text, "span", option.param))
		if option.param == v.param("span") {
			length = option.length
		}
	}
	return length, choices
}
