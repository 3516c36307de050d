// Package chart cuts a timeline into the cells of a bar, for the terminal and for the web pages. It is pure.
package chart

import (
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Severity classifies a state for a chart.
type Severity int

// The severities run from the least to the most urgent.
const (
	NoRecord Severity = iota
	Good
	Progressing
	MatchesLastGood
	NotRunning
	OutOfSync
	DiffersFromLastGood
	Unknown
	Degraded
	SeverityCount
)

// SeverityOf classifies a state.
func SeverityOf(s model.State) Severity {
	switch {
	case s.Gap:
		return NotRunning
	case s.Health == model.Degraded || s.Health == model.Missing:
		return Degraded
	case s.Health == model.HealthUnknown:
		return Unknown
	case s.Sync == model.OutOfSync:
		return OutOfSync
	case s.LastGoodSync == model.OutOfSync:
		return DiffersFromLastGood
	case s.LastGoodSync == model.Synced:
		return MatchesLastGood
	case s.Good():
		return Good
	case s.Sync == model.Synced:
		return Progressing
	}
	return Unknown
}

// Cell returns part i of a period that is cut into equal cells. No cell is empty.
func Cell(period model.Period, cells, i int) model.Period {
	edge := func(i int) model.Time {
		return period.Since + (period.Until-period.Since)*model.Time(i)/model.Time(cells)
	}
	return model.Period{Since: edge(i), Until: max(edge(i+1), edge(i)+1)}
}

// Bar cuts a period into cells, and returns the severity of each.
func Bar(spans []model.Span, period model.Period, cells int) []Severity {
	levels := make([]Severity, cells)
	for i := range levels {
		cell := Cell(period, cells, i)
		for len(spans) > 0 && spans[0].Until <= cell.Since {
			spans = spans[1:]
		}
		levels[i] = worstIn(cell, spans)
	}
	return levels
}

// worstIn returns the highest severity that lasted for a hundredth of a cell's recorded time. So a short outage
// shows, and a routine sync does not.
func worstIn(cell model.Period, spans []model.Span) Severity {
	var lasted [SeverityCount]time.Duration
	var total time.Duration
	for _, span := range spans {
		if span.Since >= cell.Until {
			break
		}
		length := span.Within(cell).Length()
		lasted[SeverityOf(span.State)] += length
		total += length
	}

	for level := SeverityCount - 1; level > NoRecord; level-- {
		if lasted[level] > 0 && lasted[level] >= total/100 {
			return level
		}
	}
	return NoRecord
}
