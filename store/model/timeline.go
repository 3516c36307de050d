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
	return Period{max(p.Since, other.Since), min(p.Until, other.Until)}
}

// State is how an application stood for a while.
type State struct {
	Sync   SyncStatus `json:"sync"`
	Health Health     `json:"health"`
	// LastGoodSync is set while the newest revision cannot be loaded.
	LastGoodSync SyncStatus `json:"lastGoodSync"`
	// Gap is set while reckon was not looking.
	Gap bool `json:"gap"`
}

// Unseen is the state of a gap.
var Unseen = State{Sync: SyncUnknown, Health: HealthUnknown, Gap: true}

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
	// GoodShare is the part of the period spent Synced and Healthy. A gap is not.
	GoodShare float64 `json:"goodShare"`
	// LongestOutage is the longest time that it was seen to be anything else.
	LongestOutage        *Period     `json:"longestOutage"`
	LongestOutageSeconds float64     `json:"longestOutageSeconds"`
	GapSeconds           float64     `json:"gapSeconds"`
	Spans                []Span      `json:"spans"`
	Canaries             []CanaryRun `json:"canaries"`
	// Events are its moves, and what happened to the targets that it ran on.
	Events []Notice `json:"events"`
}

// NewTimeline sums up spans that are in order, and makes gaps of the time that they leave open.
func NewTimeline(name string, period Period, seen []Span) Timeline {
	t := Timeline{Name: name, Period: period, Spans: []Span{}}
	reached := period.Since
	for _, span := range seen {
		t.extend(Span{Period{reached, span.Since}, Unseen})
		t.extend(span)
		reached = span.Until
	}
	t.extend(Span{Period{reached, period.Until}, Unseen})

	var good, gap time.Duration
	outage := Period{Since: period.Since}
	for _, span := range t.Spans {
		switch {
		case span.Good():
			good, outage.Since = good+span.Length(), span.Until
		case span.Gap:
			gap, outage.Since = gap+span.Length(), span.Until
		default:
			if outage.Until = span.Until; outage.Length().Seconds() > t.LongestOutageSeconds {
				t.LongestOutage, t.LongestOutageSeconds = new(outage), outage.Length().Seconds()
			}
		}
	}
	if t.GapSeconds = gap.Seconds(); good > 0 {
		t.GoodShare = float64(good) / float64(period.Length())
	}
	return t
}

func (t *Timeline) extend(span Span) {
	switch last := len(t.Spans) - 1; {
	case span.Length() == 0:
	case last >= 0 && t.Spans[last].State == span.State:
		t.Spans[last].Until = span.Until
	default:
		t.Spans = append(t.Spans, span)
	}
}
