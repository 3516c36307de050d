// Package schedule turns cron expressions into requests for comparisons, and
// merges the requests that pile up for one application.
package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Edge images often ship no zone files.

	"github.com/robfig/cron/v3"
)

var parser = cron.NewParser(
	cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor,
)

// Schedule is a checked cron expression.
type Schedule struct {
	text string
	// every is set for "@every", which runs on the steady clock.
	every time.Duration
	cron  cron.Schedule
}

// Parse reads five or six cron fields or a descriptor, after an optional CRON_TZ=.
func Parse(text string) (Schedule, error) {
	text = strings.Join(strings.Fields(text), " ")
	s, err := parse(text)
	if err != nil {
		return s, fmt.Errorf(`%q is not a cron expression (%w); try "@every 5m" or "*/5 * * * *"`, text, err)
	}
	return s, nil
}

// Every returns the schedule "@every d".
func Every(d time.Duration) Schedule { return Schedule{text: "@every " + d.String(), every: d} }

func parse(text string) (Schedule, error) {
	fields := text
	if strings.HasPrefix(text, "TZ=") || strings.HasPrefix(text, "CRON_TZ=") {
		var found bool
		// The library panics on a zone with nothing after it.
		if _, fields, found = strings.Cut(text, " "); !found {
			return Schedule{}, errors.New("nothing follows the time zone")
		}
	}
	if slices.ContainsFunc(strings.Fields(fields), func(field string) bool { return strings.Trim(field, ",") == "" }) {
		// The library would search five years for it, second by second.
		return Schedule{}, errors.New("a field has only commas")
	}
	parsed, err := parser.Parse(text)
	if err != nil {
		return Schedule{}, err
	}
	if interval, ok := strings.CutPrefix(fields, "@every "); ok {
		every, err := time.ParseDuration(interval)
		if err == nil && every < time.Second {
			err = errors.New("the shortest interval is 1s")
		}
		return Every(every), err
	}
	if parsed.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("that date never comes")
	}
	return Schedule{text: text, cron: parsed}, nil
}

// UnmarshalText lets a configuration hold a Schedule.
func (s *Schedule) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// IsZero reports whether s was never set.
func (s Schedule) IsZero() bool { return s.text == "" }

func (s Schedule) String() string { return s.text }

// Interval is the time between two runs, around now.
func (s Schedule) Interval(now time.Time) time.Duration {
	if s.every > 0 {
		return s.every
	}
	next := s.cron.Next(now)
	return s.cron.Next(next).Sub(next)
}

// Next is the first time after t at which a calendar schedule fires, or zero for an interval.
func (s Schedule) Next(t time.Time) time.Time {
	if s.cron == nil {
		return time.Time{}
	}
	return s.cron.Next(t)
}

// due reports whether s fires in (from, to]. Intervals count from origin, so
// that "@every 30s" and "@every 1m" fall on the same tick.
func (s Schedule) due(from, to instant) bool {
	if s.every > 0 {
		return to.steady/s.every > from.steady/s.every
	}
	return !s.cron.Next(from.wall).After(to.wall) || s.skipped(from.wall, to.wall)
}

// skipped reports whether daylight saving began in (from, to], and left out a time at which s fires.
func (s Schedule) skipped(from, to time.Time) bool {
	spec, ok := s.cron.(*cron.SpecSchedule)
	if !ok {
		return false
	}
	_, before := from.In(spec.Location).Zone()
	_, after := to.In(spec.Location).Zone()
	if after <= before {
		return false
	}
	unmoved := *spec
	unmoved.Location = time.FixedZone("", before)
	return !unmoved.Next(from).After(to.Add(time.Duration(after-before) * time.Second))
}

// until returns how long after now s next fires.
func (s Schedule) until(now instant) time.Duration {
	if s.every > 0 {
		return s.every - now.steady%s.every
	}
	return s.cron.Next(now.wall).Sub(now.wall)
}

// instant is a reading of the wall clock and of the time since the ticker began.
type instant struct {
	wall   time.Time
	steady time.Duration
}

// AfterRuns returns the time by which the schedule has fired a number of times since a moment.
func (s Schedule) AfterRuns(since time.Time, runs int) time.Time {
	if s.every > 0 {
		return since.Add(time.Duration(runs) * s.every)
	}
	for range runs {
		since = s.cron.Next(since)
	}
	return since
}

// overdueAfter is how many runs may be missed before what the last one found counts as old.
const overdueAfter = 3

// IsOverdue reports whether the schedule has missed several runs since its last.
func (s Schedule) IsOverdue(last, now time.Time) bool {
	// A time in the future is from before the clock was set back, and says nothing of how long ago it was.
	inFuture := last.After(s.AfterRuns(now, 1))
	return inFuture || now.After(s.AfterRuns(last, overdueAfter))
}
