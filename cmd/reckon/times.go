package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/timearg"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// time reads a TIME flag. It is zero when the flag is not given.
func (c *call) time(flag string) (model.Time, error) {
	if c.String(flag) == "" && !c.IsSet(flag) {
		return 0, nil
	}
	t, err := timearg.Parse(c.String(flag), c.out.Now)
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, err)
	}
	return t, nil
}

func rangeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:  "since",
			Usage: "from this `TIME`: RFC 3339, a local date and time, or an age such as 3d",
		},
		&cli.StringFlag{Name: "until", Usage: "up to this `TIME`"},
	}
}

// timeRange reads --since and --until. An end whose flag is not given is zero.
func (c *call) timeRange() (p model.Period, err error) {
	if p.Since, err = c.time("since"); err != nil {
		return p, err
	}
	if p.Until, err = c.time("until"); err != nil {
		return p, err
	}
	if p.Until != 0 && p.Since > p.Until {
		return p, fmt.Errorf("--since (%s) is after --until (%s); swap them", c.out.When(p.Since), c.out.When(p.Until))
	}
	return p, nil
}

func atFlag() cli.Flag {
	return &cli.StringFlag{
		Name:  "at",
		Usage: "as it was at this `TIME`: RFC 3339, a local date and time, or an age such as 90m",
	}
}

func timeoutFlag(defaultTimeout time.Duration) cli.Flag {
	return &cli.DurationFlag{
		Name:  "timeout",
		Usage: "give up after this `DURATION`",
		Value: defaultTimeout,
		Validator: func(d time.Duration) error {
			if d <= 0 {
				return fmt.Errorf("%s leaves no time; write one such as 90s or 10m", d)
			}
			return nil
		},
	}
}

// moment returns the time that --at gives, or zero without that flag.
func (c *call) moment(ctx context.Context, db *store.Reader) (model.Time, error) {
	at, err := c.time("at")
	if err != nil || at == 0 {
		return 0, err
	}
	recorded, err := db.Recorded(ctx)
	if err != nil {
		return 0, err
	}
	if at > max(model.TimeOf(c.out.Now), recorded.Until) {
		const format = "--at: %s has not come yet; give a time in the past, or an age such as 90m"
		return 0, fmt.Errorf(format, c.out.When(at))
	}
	if at < recorded.Since {
		c.note("The history begins at %s.", c.out.When(recorded.Since))
	}
	c.out.Past = true
	return at, nil
}

// period is the range that the flags give. By default it ends now, or with --db where the history does, and has
// the default length unless the history is shorter.
func (c *call) period(ctx context.Context, db *store.Reader, defaultLength time.Duration) (model.Period, error) {
	p, err := c.timeRange()
	if err != nil {
		return p, err
	}
	recorded, err := db.Recorded(ctx)
	if err != nil {
		return p, err
	}

	end := max(model.TimeOf(c.out.Now), recorded.Until)
	if p.Until == 0 && c.IsSet("db") && recorded.Until > p.Since {
		end = recorded.Until
	}
	p.Until = min(cmp.Or(p.Until, end), end)
	if p.Since == 0 {
		p.Since = p.Until.Add(-defaultLength)
		if recorded.Since < p.Until {
			p.Since = max(p.Since, recorded.Since)
		}
	}

	if p.Since > p.Until {
		const format = "--since: %s has not come yet; give a time in the past, or an age such as 3d"
		return p, fmt.Errorf(format, c.out.When(p.Since))
	}
	return p, nil
}

const day = 24 * time.Hour
