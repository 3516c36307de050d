package model

import "time"

// Period is a stretch of time, from Since up to Until.
type Period struct {
	Since Time `json:"since"`
	Until Time `json:"until"`
}

// Length is how long the period lasts.
func (p Period) Length() time.Duration { return max(0, p.Until.Sub(p.Since)) }

// Within returns the part of p that is inside other. It may have no length.
func (p Period) Within(other Period) Period {
	return Period{Since: max(p.Since, other.Since), Until: min(p.Until, other.Until)}
}

// State is how an application stood for a while.
type State struct {
	Sync   SyncStatus `json:"sync"`
	Health Health     `json:"health"`
	// LastGoodSync is set while the newest revision cannot be loaded.
	LastGoodSync SyncStatus `json:"lastGoodSync"`
	// Gap is set while reckon was not observing the application.
	Gap bool `json:"gap"`
}

// GapState is the state of a gap.
var GapState = State{Sync: SyncUnknown, Health: HealthUnknown, Gap: true}

// Good reports whether the state is Synced and Healthy.
func (s State) Good() bool { return s.Sync == Synced && s.Health == Healthy }

// Span is a period in one state.
type Span struct {
	Period
	State
}

// Timeline is an application's states over a period, in order and with no hole.
type Timeline struct {
	Name string `json:"name"`
	Period
	// GoodShare is the part of the period spent Synced and Healthy. A gap does not count as good.
	GoodShare float64 `json:"goodShare"`
	// LongestOutage is the longest time that it was seen to be anything else.
	LongestOutage        *Period     `json:"longestOutage"`
	LongestOutageSeconds float64     `json:"longestOutageSeconds"`
	GapSeconds           float64     `json:"gapSeconds"`
	Spans                []Span      `json:"spans"`
	Canaries             []CanaryRun `json:"canaries"`
	// Events are the application's moves, and what happened to the targets that it ran on.
	Events []Notice `json:"events"`
}

// NewTimeline sums up spans that are in order, and makes gaps of the time that they leave open.
func NewTimeline(name string, period Period, seen []Span) Timeline {
	t := Timeline{Name: name, Period: period, Spans: []Span{}}
	reached := period.Since
	for _, span := range seen {
		t.extend(gapBetween(reached, span.Since))
		t.extend(span)
		reached = span.Until
	}
	t.extend(gapBetween(reached, period.Until))
	t.summarize()
	return t
}

func gapBetween(since, until Time) Span {
	return Span{Period: Period{Since: since, Until: until}, State: GapState}
}

// extend appends a span, or lengthens the last one if that has the same state.
func (t *Timeline) extend(span Span) {
	if span.Length() == 0 {
		return
	}
	if last := len(t.Spans) - 1; last >= 0 && t.Spans[last].State == span.State {
		t.Spans[last].Until = span.Until
		return
	}
	t.Spans = append(t.Spans, span)
}

// summarize computes the figures from the spans. An outage is a series of spans that are neither good nor gaps.
func (t *Timeline) summarize() {
	var good, gap time.Duration
	outage := Period{Since: t.Since}
	for _, span := range t.Spans {
		switch {
		case span.Good():
			good += span.Length()
			outage.Since = span.Until
		case span.Gap:
			gap += span.Length()
			outage.Since = span.Until
		default:
			outage.Until = span.Until
			if outage.Length().Seconds() > t.LongestOutageSeconds {
				t.LongestOutage = new(outage)
				t.LongestOutageSeconds = outage.Length().Seconds()
			}
		}
	}

	t.GapSeconds = gap.Seconds()
	if good > 0 {
		t.GoodShare = float64(good) / float64(t.Length())
	}
}
