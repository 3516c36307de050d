package model

import (
	"math"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestWhatCouldNotBeSeenWasNotDown(t *testing.T) {
	hour := func(n int) Time { return Time(1).Add(time.Duration(n) * time.Hour) }
	span := func(from, to int, sync SyncStatus, health Health) Span {
		return Span{Period: Period{Since: hour(from), Until: hour(to)}, State: State{Sync: sync, Health: health}}
	}
	timeline := NewTimeline("shop", Period{Since: hour(0), Until: hour(20)}, []Span{
		span(0, 4, Synced, Healthy),
		// Git is down, and then the cluster cannot be read.
		span(4, 7, SyncUnknown, Healthy),
		span(7, 9, SyncUnknown, HealthUnknown),
		span(9, 10, Synced, Progressing),
		span(10, 11, OutOfSync, Degraded),
		// Nothing is recorded for two hours, so the downtime before and after is not one stretch.
		span(13, 14, Synced, Degraded),
		span(14, 20, OutOfSync, Suspended),
	})

	all := timeline.Uptime(hour(20))
	check.Equal(t, "the times", all, Uptime{
		Up: 13 * time.Hour, Down: 3 * time.Hour, NotRunning: 2 * time.Hour, Unreadable: 2 * time.Hour,
		NoSource: 3 * time.Hour, LongestDown: Period{Since: hour(9), Until: hour(11)},
	})
	check.Equal(t, "availability", all.Availability(), 13.0/16)
	check.Equal(t, "connectivity", all.Connectivity(), 13.0/20)
	check.Equal(t, "availability of two", all.Plus(timeline.Uptime(hour(4))).Availability(), 17.0/20)

	early := timeline.Uptime(hour(8))
	check.Equal(t, "availability before the failure", early.Availability(), 1)
	check.Equal(t, "connectivity then", early.Connectivity(), 0.5)
	check.Equal(t, "whether no time gives no figure", math.IsNaN(timeline.Uptime(hour(0)).Availability()), true)
}
