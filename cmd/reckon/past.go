package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func pastCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "drift", ArgsUsage: "[APP]", Usage: "list out-of-band changes, newest first", Action: reading(drift),
			Flags: append(rangeFlags(""), limitFlag(),
				&cli.StringFlag{Name: "type", Usage: "only changed, added or deleted"},
				&cli.BoolFlag{Name: "open", Usage: "only those that have not ended"},
				&cli.BoolFlag{Name: "diff", Usage: "show each with all its fields"}),
		},
		{
			Name: "blame", ArgsUsage: "KIND/NAME", Usage: "show one object's life: commits, syncs, drift and health", Action: reading(blame),
			Flags: []cli.Flag{&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "its `NAMESPACE`, if the name is in several"}, limitFlag()},
		},
		{Name: "events", Usage: "list what else happened to the node, such as imports and rollouts", Action: reading(events), Flags: append(rangeFlags(""), limitFlag())},
		{Name: "timeline", ArgsUsage: "[APP]", Usage: "chart the applications' states over time", Action: reading(timeline), Flags: rangeFlags("")},
		{
			Name: "report", ArgsUsage: "[APP]", Usage: "write the history as one HTML file", Action: reading(report),
			Flags: append(rangeFlags(""), &cli.StringFlag{Name: "out", Usage: "the `FILE` to write, or - for stdout", Required: true},
				&cli.IntFlag{Name: "limit", Usage: "at most `N` syncs, and as many drift records; 0 for all", Value: 1000, Validator: notNegative}),
		},
		{
			Name: "query", ArgsUsage: "SQL", Usage: "run a read-only SQL statement", Action: reading(query),
			Flags: []cli.Flag{timeoutFlag(30 * time.Second)},
		},
	}
}

func (c *call) statusesAt(ctx context.Context, db *store.Reader) ([]model.Status, error) {
	at, err := c.moment(ctx, db)
	if err != nil {
		return nil, err
	}
	return db.StatusesAt(ctx, c.Args().First(), at)
}

// moment reads --at, and is zero without it.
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
		return 0, fmt.Errorf("--at: %s has not come yet; give a time in the past, or an age such as 90m", c.out.When(at))
	}
	if at < recorded.Since {
		c.note("The history begins at %s.", c.out.When(recorded.Since))
	}
	c.out.Past = true
	return at, nil
}

// pause waits before a command looks again, and reports whether it should.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(250 * time.Millisecond):
		return true
	}
}

// follow prints the newest lines, and then each comparison whose outcome is new, or with --all every one.
func follow(ctx context.Context, c *call, db *store.Reader, f store.HistoryFilter) error {
	if f.Until != 0 {
		return errors.New("--follow has no end; leave out --until")
	}
	if !c.IsSet("limit") && f.Since == 0 {
		f.Limit = 10
	}
	shown := map[string]model.Outcome{}
	for first := true; ; first = false {
		lines, err := db.History(ctx, f)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		} else if err != nil {
			return err
		}
		var news []model.Comparison
		for _, line := range slices.Backward(lines) {
			if first || c.Bool("all") || !reflect.DeepEqual(shown[line.App], line.Outcome) {
				news = append(news, line)
			}
			shown[line.App], f.After = line.Outcome, line.ID
		}
		if c.out.Follow(news); c.out.Err() != nil || !pause(ctx) {
			return nil //nolint:nilerr // The caller reports the printer's error.
		}
		f.Limit, f.All = 0, true
	}
}

func drift(ctx context.Context, c *call, db *store.Reader) error {
	f := store.DriftFilter{App: c.Args().First(), Open: c.Bool("open"), Limit: c.limit()}
	var rangeErr, typeErr error
	f.Since, f.Until, rangeErr = c.timeRange()
	f.Type, typeErr = choice(c, "type", model.DriftTypes)
	if err := errors.Join(rangeErr, typeErr); err != nil {
		return err
	}
	drifts, err := db.Drifts(ctx, f)
	if err == nil {
		c.out.Drifts(drifts, c.Bool("diff"))
		c.noteIfCut(len(drifts))
	}
	return err
}

func events(ctx context.Context, c *call, db *store.Reader) (err error) {
	var period model.Period
	if period.Since, period.Until, err = c.timeRange(); err != nil {
		return err
	}
	notices, err := db.Notices(ctx, period, c.limit())
	if err == nil {
		c.out.Notices(notices)
		c.noteIfCut(len(notices))
	}
	return err
}

func blame(ctx context.Context, c *call, db *store.Reader) error {
	key, err := findObject(ctx, db, c.Args().First(), c.String("namespace"))
	if err != nil {
		return err
	}
	events, err := db.Blame(ctx, key, c.limit())
	if err == nil {
		c.out.Blame(events)
		c.noteIfCut(len(events))
	}
	return err
}

// period is the range that the flags give. It ends now, or with --db where the
// history does, and reaches back as far as usual unless the history is shorter.
func (c *call) period(ctx context.Context, db *store.Reader, usual time.Duration) (p model.Period, err error) {
	if p.Since, p.Until, err = c.timeRange(); err != nil {
		return p, err
	}
	recorded, err := db.Recorded(ctx)
	end := max(model.TimeOf(c.out.Now), recorded.Until)
	if p.Until == 0 && c.IsSet("db") && recorded.Until > p.Since {
		end = recorded.Until
	}
	if p.Until = min(cmp.Or(p.Until, end), end); p.Since == 0 {
		if p.Since = p.Until.Add(-usual); recorded.Since < p.Until {
			p.Since = max(p.Since, recorded.Since)
		}
	}
	if p.Since > p.Until {
		return p, fmt.Errorf("--since: %s has not come yet; give a time in the past, or an age such as 3d", c.out.When(p.Since))
	}
	return p, err
}

const day = 24 * time.Hour

func timeline(ctx context.Context, c *call, db *store.Reader) error {
	period, err := c.period(ctx, db, 7*day)
	if err != nil {
		return err
	}
	timelines, err := db.Timelines(ctx, c.Args().First(), period)
	if err != nil {
		return err
	}
	width := 80
	if columns, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && columns > 0 {
		width = min(max(columns, 60), 160)
	}
	c.out.Timelines(timelines, period, width)
	if !c.out.ForPeople() {
		return nil
	}
	// A target may have no application.
	notices, err := db.Notices(ctx, period, 0)
	c.out.TargetEvents(slices.DeleteFunc(notices, func(n model.Notice) bool {
		return n.Type != model.TargetMoved && n.Type != model.AppMoved ||
			c.Args().Present() && !slices.ContainsFunc(timelines, func(t model.Timeline) bool { return slices.Contains(t.Events, n) })
	}), width)
	return err
}

func query(ctx context.Context, c *call, db *store.Reader) error {
	limit := c.Duration("timeout")
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the query was stopped after %s; narrow it, or allow longer with --timeout", limit))
	defer cancel()
	table, err := db.Query(ctx, c.Args().First())
	if err == nil {
		c.out.Result(table.Columns, table.Rows)
	}
	return err
}
