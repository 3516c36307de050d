package schedule

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

// FuzzParse checks that a schedule that is accepted fires, at most once a second, and reads back from its own text.
func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"@every 90s", "*/5 * * * *", "*/10  * * * * *", "@hourly", "CRON_TZ=Europe/Oslo 30 2 * * sun",
		"TZ=UTC", "TZ=UTC @every 1h", "0 0 29 2 ?", "0 0 30 2 *",
		"1-5/2,7 0 1 jan-mar *", ", * * * * *",
	} {
		f.Add(text, uint32(1774747800))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		s, err := Parse(text)
		if err != nil {
			check.Fails(t, err, "is not a cron expression", `try "@every 5m"`)
			return
		}
		// The library looks five years ahead, and 2100 has no leap day.
		now := instant{wall: time.Unix(int64(seconds>>1), 0).UTC()}
		wait := s.until(now)
		if wait <= 0 || s.Interval(now.wall) < time.Second {
			t.Fatalf("at %s, %q fires in %s and then every %s", now.wall, text, wait, s.Interval(now.wall))
		}
		check.Equal(t, "whether it is due after the wait", s.due(now, instant{now.wall.Add(wait), wait}), true)
		check.Equal(t, "whether it is due before", s.due(now, instant{now.wall.Add(wait - 1), wait - 1}), false)
		check.Equal(t, "the wait of its own text", check.Must(Parse(s.String()))(t).until(now), wait)
	})
}
