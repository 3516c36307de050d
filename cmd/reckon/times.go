package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

// timeLayouts without a zone are local.
var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
}

// parseTime reads RFC 3339, a local date with an optional time, or an age.
func parseTime(text string, now time.Time) (model.Time, error) {
	trimmed := strings.TrimSpace(text)
	if strings.EqualFold(trimmed, "now") {
		return model.TimeOf(now), nil
	}
	if age, err := engine.ParseDuration(strings.TrimSuffix(trimmed, " ago")); err == nil {
		return model.TimeOf(now.Add(-age)), nil
	}
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(trimmed), " ", "T", 1), now.Location()); err == nil {
			return model.TimeOf(t), nil
		}
	}
	return 0, fmt.Errorf(`%q is not a time; write RFC 3339 (2026-03-14T03:10:00Z), `+
		`a local date with optional time (2026-03-14 or "2026-03-14 03:10"), or an age (90m, 3d)`, text)
}

// time reads a TIME flag. It is zero when the flag is not given.
func (c *call) time(flag string) (model.Time, error) {
	if c.String(flag) == "" && !c.IsSet(flag) {
		return 0, nil
	}
	t, err := parseTime(c.String(flag), c.out.Now)
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, err)
	}
	return t, nil
}

func rangeFlags(since string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "since", Usage: "from this `TIME`: RFC 3339, a local date and time, or an age such as 3d", Value: since},
		&cli.StringFlag{Name: "until", Usage: "up to this `TIME`"},
	}
}

func (c *call) timeRange() (since, until model.Time, err error) {
	if since, err = c.time("since"); err != nil {
		return 0, 0, err
	}
	if until, err = c.time("until"); err == nil && until != 0 && since > until {
		err = fmt.Errorf("--since (%s) is after --until (%s); swap them", c.out.When(since), c.out.When(until))
	}
	return since, until, err
}

func atFlag() cli.Flag {
	return &cli.StringFlag{Name: "at", Usage: "as it was at this `TIME`: RFC 3339, a local date and time, or an age such as 90m"}
}

func timeoutFlag(usual time.Duration) cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Usage: "give up after this `DURATION`", Value: usual,
		Validator: func(d time.Duration) error {
			if d <= 0 {
				return fmt.Errorf("%s leaves no time; write one such as 90s or 10m", d)
			}
			return nil
		}}
}
