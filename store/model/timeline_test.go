package model

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestNewTimeline(t *testing.T) {
	seconds := func(since, until Time) Period { return Period{Since: since * 1000, Until: until * 1000} }
	good := State{Sync: Synced, Health: Healthy}
	degraded := State{Sync: Synced, Health: Degraded}
	outOfSync := State{Sync: OutOfSync, Health: Healthy}
	tests := map[string]struct {
		seen                  []Span
		wantSpans             int
		wantShare, wantOutage float64
		wantGap               float64
	}{
		"nothing seen is one gap": {wantSpans: 1, wantGap: 10},
		"neighbours in one state are joined": {
			seen:      []Span{{Period: seconds(0, 4), State: good}, {Period: seconds(4, 10), State: good}},
			wantSpans: 1, wantShare: 1,
		},
		"different bad states are one outage": {
			seen: []Span{
				{Period: seconds(0, 5), State: good},
				{Period: seconds(5, 7), State: degraded},
				{Period: seconds(7, 10), State: outOfSync},
			},
			wantSpans: 3, wantShare: 0.5, wantOutage: 5,
		},
		"a gap ends an outage": {
			seen:      []Span{{Period: seconds(0, 3), State: degraded}, {Period: seconds(8, 10), State: degraded}},
			wantSpans: 3, wantOutage: 3, wantGap: 5,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got := NewTimeline("shop", seconds(0, 10), tt.seen)
			check.Equal(t, "spans", len(got.Spans), tt.wantSpans)
			check.Equal(t, "the good share", got.GoodShare, tt.wantShare)
			check.Equal(t, "the longest outage", got.LongestOutageSeconds, tt.wantOutage)
			check.Equal(t, "the gaps", got.GapSeconds, tt.wantGap)
		})
	}
}
