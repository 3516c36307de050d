package main

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/timearg"
	"github.com/reckon-cd/reckon/test/check"
)

// FuzzParseTime checks that a time reads back from the form in which reckon prints it,
// and that no age is in the future.
func FuzzParseTime(f *testing.F) {
	for _, text := range []string{
		"now", "2026-03-01T03:10:00.5Z", "2026-03-01t03:10+02:00", "2026-03-01", "2026-03-01 03:10",
		"90m", "1.5w2h ago", "-3d", "106751d23h", "1970-01-01T00:00:00Z",
	} {
		f.Add(text)
	}
	now := time.Date(2026, 3, 14, 12, 0, 0, 0, time.FixedZone("site", 3600))
	f.Fuzz(func(t *testing.T, text string) {
		at, err := timearg.Parse(text, now)
		switch {
		case err != nil:
			check.Fails(t, err, strconv.Quote(text), "RFC 3339")
		case at == 0:
			t.Fatalf("%q is read as never", text)
		case !strings.Contains(text, "-") && at.Std().After(now):
			t.Fatalf("the age %q is in the future: %s", text, at)
		case at.Std().Year() >= 0 && at.Std().Year() <= 9999: // RFC 3339 has no other years.
			check.Equal(t, "the time read back", check.Must(timearg.Parse(at.String(), now))(t), at)
		}
	})
}
