package view

import (
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestTimelineFitsEightyColumnsWithoutColour(t *testing.T) {
	start := model.TimeOf(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	hour := func(n float64) model.Time { return start.Add(time.Duration(n * float64(time.Hour))) }
	hours := func(from, to float64) model.Period { return model.Period{Since: hour(from), Until: hour(to)} }
	good := model.State{Sync: model.Synced, Health: model.Healthy}
	gitIsDown := model.State{Sync: model.SyncUnknown, Health: model.Healthy, LastGoodSync: model.Synced}
	spans := []model.Span{
		{Period: hours(0, 5), State: good},
		{Period: hours(5, 5.001), State: model.State{Sync: model.OutOfSync, Health: model.Healthy}},
		{Period: hours(5.001, 10), State: good},
		{Period: hours(10, 20), State: gitIsDown},
		{Period: hours(20, 20.1), State: model.State{Sync: model.Synced, Health: model.Degraded}},
		{Period: hours(20.1, 30), State: good},
		{Period: hours(35, 41), State: good},
	}
	var out strings.Builder
	p := &Printer{Out: &out, Format: Table, Now: start.Std()}
	p.Timelines([]model.Timeline{
		model.NewTimeline("shop", hours(0, 41), spans),
		model.NewTimeline("a-very-long-name-for-the-signs", hours(35, 41), spans[6:]),
	}, hours(0, 41), 80)
	check.Equal(t, "the chart", out.String(), `2026-03-01 00:00:00 to 2026-03-02 17:00:00, 1h to a mark
APP                                                                 GOOD  OUTAGE
shop                 [==========----------!=========.....======]   63.1%  10h6m
a-very-long-name-for-the-signs
                     [                                   ======]  100.0%  none

blank: no record   = Synced and Healthy   - no source; matches last loaded
. reckon not running   ! Degraded or Missing
GOOD is the share of time Synced and Healthy. OUTAGE is the longest other time.
`)
}
