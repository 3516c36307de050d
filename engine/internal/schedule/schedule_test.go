package schedule

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"@every 90s": 90 * time.Second, "*/5 * * * *": 5 * time.Minute, "*/10  * * * * *": 10 * time.Second,
		"@hourly": time.Hour, "CRON_TZ=Europe/Oslo 0 3 * * *": 24 * time.Hour,
	} {
		check.Equal(t, text, check.Must(Parse(text))(t).Interval(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)), want)
	}
	for text, cause := range map[string]string{
		"often": "5 to 6 fields", "": "empty", "TZ=UTC": "nothing follows", "0 0 30 2 *": "never comes",
		"@every 10ms": "shortest interval", "CRON_TZ=Nowhere 0 3 * * *": "Nowhere",
	} {
		_, err := Parse(text)
		check.Fails(t, err, cause, `try "@every 5m"`)
	}
}

func TestAStepOfTheClockNeitherStopsNorFloodsPolls(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 30, 0, time.UTC)
	tests := map[string]struct {
		wall, steady time.Duration
		want         []model.Level
	}{
		"nothing is due":                       {time.Second, time.Second, nil},
		"an interval ignores a step back":      {-24 * time.Hour, 10 * time.Second, []model.Level{model.Recent}},
		"a step forward fires cron once":       {24 * time.Hour, time.Second, []model.Level{model.Latest}},
		"a git poll stands for a cluster poll": {time.Minute, time.Minute, []model.Level{model.Latest}},
	}
	for name, tt := range tests {
		var fired []model.Level
		e := Entry{
			Git: check.Must(Parse("* * * * *"))(t), Cluster: Every(10 * time.Second),
			Request: func(r Request) { fired = append(fired, r.Level) },
		}
		sleep := fire([]Entry{e}, instant{wall: noon}, instant{noon.Add(tt.wall), tt.steady}, noon)
		check.Equal(t, name, fired, tt.want)
		if sleep <= 0 || sleep > 10*time.Second {
			t.Errorf("%s: sleeps for %s", name, sleep)
		}
	}
}

func TestSharedAnswersThoseWhoAskedBeforeItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[int]
		var failure error
		calls := 0
		get := func(since Since) (int, error) {
			n, _, err := shared.Get(t.Context(), since, func(context.Context) (int, error) {
				calls++
				time.Sleep(time.Second)
				return calls, failure
			})
			return n, err
		}
		asked := time.Now()
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() { _, _ = get(After(asked)) })
		}
		all.Wait()
		check.Equal(t, "an old answer, where that will do", check.Must(get(Since{Asked: time.Now()}))(t), 1)

		failure = errors.New("down")
		_, err := get(After(time.Now()))
		check.Fails(t, err, "down")
		failure = nil
		check.Equal(t, "the answer after a failure", check.Must(get(Since{Asked: time.Now()}))(t), 3)
	})
}

func TestSchedulesThroughDaylightSaving(t *testing.T) {
	spring, autumn := time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC), time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC)
	tests := map[string]struct {
		schedule string
		from     time.Time
		want     int
	}{
		"a time that is left out fires when the clock jumps": {"CRON_TZ=Europe/Oslo 30 2 * * *", spring, 1},
		"a time after the jump fires once":                   {"CRON_TZ=Europe/Oslo 30 3 * * *", spring, 1},
		"a time that comes twice fires twice":                {"CRON_TZ=Europe/Oslo 30 2 * * *", autumn, 2},
		"hours go on in spring":                              {"CRON_TZ=Europe/Oslo 0 * * * *", spring, 24},
		"hours go on in autumn":                              {"CRON_TZ=Europe/Oslo 0 * * * *", autumn, 24},
		"a node that boots in 1970":                          {"0 * * * *", time.Unix(0, 0), 24},
	}
	for name, tt := range tests {
		s, fired := check.Must(Parse(tt.schedule))(t), 0
		for at := time.Duration(0); at < 24*time.Hour; at += recheck {
			if s.due(instant{tt.from.Add(at), at}, instant{tt.from.Add(at + recheck), at + recheck}) {
				fired++
			}
		}
		check.Equal(t, name, fired, tt.want)
	}
}
