package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func pastCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:      "drift",
			ArgsUsage: "[APP]",
			Usage:     "list the changes in the cluster that git did not bring, newest first",
			Action:    reading(drift),
			Flags: append(rangeFlags(), limitFlag(),
				&cli.StringFlag{Name: "type", Usage: "only those of a `TYPE`: changed, added or deleted"},
				&cli.BoolFlag{Name: "open", Usage: "only those that have not ended"},
				&cli.BoolFlag{Name: "diff", Usage: "show each with all its fields"}),
		},
		{
			Name:      "blame",
			ArgsUsage: "KIND/NAME",
			Usage:     "show one object's life: commits, syncs, drift and health",
			Action:    reading(blame),
			Flags: []cli.Flag{
				&cli.StringFlag{
					Name:    "namespace",
					Aliases: []string{"n"},
					Usage:   "its `NAMESPACE`, if the name is in several",
				},
				limitFlag(),
			},
		},
		{
			Name:   "events",
			Usage:  "list what else happened to the node, such as imports and rollouts",
			Action: reading(events),
			Flags:  append(rangeFlags(), limitFlag()),
		},
		{
			Name:      "timeline",
			ArgsUsage: "[APP]",
			Usage:     "chart the applications' states over time",
			Action:    reading(timeline),
			Flags:     rangeFlags(),
		},
		{
			Name:      "report",
			ArgsUsage: "[APP]",
			Usage:     "write the history as one HTML file",
			Action:    reading(report),
			Flags: append(rangeFlags(),
				&cli.StringFlag{Name: "out", Usage: "the `FILE` to write, or - for stdout", Required: true},
				&cli.IntFlag{
					Name:      "limit",
					Usage:     "at most `N` syncs, and as many drift records; 0 for all",
					Value:     1000,
					Validator: notNegative,
				},
			),
		},
		{
			Name:      "query",
			ArgsUsage: "SQL",
			Usage:     "run a read-only SQL statement",
			Action:    reading(query),
			Flags:     []cli.Flag{timeoutFlag(30 * time.Second)},
		},
	}
}

func drift(ctx context.Context, c *call, db *store.Reader) error {
	period, periodErr := c.timeRange()
	kind, kindErr := choice(c, "type", model.DriftTypes)
	if err := errors.Join(periodErr, kindErr); err != nil {
		return err
	}

	drifts, err := db.Drifts(ctx, store.DriftFilter{
		App:   c.Args().First(),
		Since: period.Since,
		Until: period.Until,
		Type:  kind,
		Open:  c.Bool("open"),
		Limit: c.limit(),
	})
	if err != nil {
		return err
	}
	c.out.Drifts(drifts, c.Bool("diff"))
	c.noteIfCut(len(drifts))
	return nil
}

func events(ctx context.Context, c *call, db *store.Reader) error {
	period, err := c.timeRange()
	if err != nil {
		return err
	}
	notices, err := db.Notices(ctx, period, c.limit())
	if err != nil {
		return err
	}
	c.out.Notices(notices)
	c.noteIfCut(len(notices))
	return nil
}

func blame(ctx context.Context, c *call, db *store.Reader) error {
	key, err := findObject(ctx, db, c.Args().First(), c.String("namespace"))
	if err != nil {
		return err
	}
	events, err := db.Blame(ctx, key, 0, c.limit())
	if err != nil {
		return err
	}
	c.out.Blame(events)
	c.noteIfCut(len(events))
	return nil
}

func query(ctx context.Context, c *call, db *store.Reader) error { return c.runQuery(ctx, db.Query) }

// runQuery passes the command's argument to a database, and shows the result.
func (c *call) runQuery(ctx context.Context, ask func(context.Context, string) (store.Table, error)) error {
	timeout := c.Duration("timeout")
	tooSlow := fmt.Errorf("the query was stopped after %s; narrow it, or allow longer with --timeout", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, tooSlow)
	defer cancel()

	table, err := ask(ctx, c.Args().First())
	if err != nil {
		return err
	}
	c.out.Result(table.Columns, table.Rows)
	return nil
}
