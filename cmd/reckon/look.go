package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func lookCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:      "status",
			ArgsUsage: "[APP]",
			Usage:     "show the state of the applications, or of one with its resources",
			Action:    reading(status),
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "check", Usage: "exit with 1 unless all are Synced"},
				&cli.BoolFlag{
					Name:  "strict",
					Usage: "exit with 1 unless all are Synced, Healthy and observed within three cluster intervals",
				},
				atFlag(),
			},
		},
		explainCommand(),
		historyCommand(),
		{
			Name:      "diff",
			ArgsUsage: "APP",
			Usage:     "show how the cluster differs from git; exit with 1 if it does",
			Action:    reading(diff),
			Flags:     []cli.Flag{atFlag()},
		},
		{
			Name:      "syncs",
			ArgsUsage: "[APP]",
			Usage:     "list syncs, newest first",
			Action:    reading(syncs),
			Flags: append(rangeFlags(), limitFlag(),
				&cli.Int64Flag{Name: "id", Usage: "show this one, resource by resource", HideDefault: true}),
		},
	}
}

// statuses returns the state of the named application, or of all: now, or at --at.
func (c *call) statuses(ctx context.Context, db *store.Reader) ([]model.Status, error) {
	name := c.Args().First()
	if c.IsSet("at") {
		at, err := c.moment(ctx, db)
		if err != nil {
			return nil, err
		}
		return db.StatusesAt(ctx, name, at)
	}

	statuses, err := db.Statuses(ctx, name)
	c.noteIfStopped(len(statuses))
	if err != nil {
		return nil, err
	}
	if name != "" && len(statuses) == 0 {
		return nil, fmt.Errorf("%s is no longer in the configuration; 'reckon history %[1]s' has its past", name)
	}
	return statuses, nil
}

func status(ctx context.Context, c *call, db *store.Reader) error {
	statuses, err := c.statuses(ctx, db)
	if err != nil {
		return err
	}
	if c.Args().Present() {
		c.out.Status(statuses[0])
	} else {
		c.out.Statuses(statuses)
	}
	if !c.Args().Present() && !c.IsSet("at") {
		sets, err := db.AppSets(ctx)
		if err != nil {
			return err
		}
		c.out.SetConditions(sets)
		if err := c.noteRefusedBundle(ctx, db, statuses); err != nil {
			return err
		}
	}

	if c.Bool("strict") {
		inOrder, err := c.allInOrder(ctx, db, statuses)
		return cmp.Or(err, answer(inOrder))
	}
	// With no application, --check fails, since nothing has been shown to be Synced.
	return answer(!c.Bool("check") || len(statuses) > 0 && allSynced(statuses))
}

// noteRefusedBundle is for a node that waits for its first bundle, and so has no application to show a condition.
func (c *call) noteRefusedBundle(ctx context.Context, db *store.Reader, statuses []model.Status) error {
	if len(statuses) > 0 {
		return nil
	}
	last, err := db.Notices(ctx, model.Period{}, 1)
	if len(last) > 0 && (last[0].Type == model.ImportRefused || last[0].Type == model.ImportLeftOut) {
		c.note("No application is defined, since %s.", last[0].Message)
	}
	return err
}

func diff(ctx context.Context, c *call, db *store.Reader) error {
	statuses, err := c.statuses(ctx, db)
	if err != nil {
		return err
	}
	s := statuses[0]
	differing := slices.DeleteFunc(s.Resources, func(r model.Resource) bool {
		return r.Difference == model.NoDifference
	})

	if s.Sync == model.SyncUnknown {
		switch {
		case s.LastGood != nil && s.LastGood.Sync != model.SyncUnknown:
			const format = "This compares with the last revision that loaded, %s, since the newest does not: %s"
			c.note(format, model.ShortSHA(s.LastGood.Revision), s.Error)
		case len(differing) > 0:
			c.note("This may not be all: %s", s.Error)
		default:
			reason := cmp.Or(s.Error, "it has not been compared yet; run 'reckon refresh'")
			return fmt.Errorf("the state of %s is Unknown: %s", s.Name, reason)
		}
	}
	c.out.Diff(differing)
	return answer(len(differing) == 0)
}

func syncs(ctx context.Context, c *call, db *store.Reader) error {
	period, err := c.timeRange()
	if err != nil {
		return err
	}
	filter := store.SyncFilter{
		App:   c.Args().First(),
		ID:    c.Int64("id"),
		Since: period.Since,
		Until: period.Until,
		Limit: c.limit(),
	}
	found, err := db.Syncs(ctx, filter)
	if err != nil {
		return err
	}

	if !c.IsSet("id") {
		c.out.Syncs(found)
		c.noteIfCut(len(found))
		return nil
	}
	if len(found) == 0 || filter.ID == 0 {
		listing := strings.TrimSpace("reckon syncs " + filter.App)
		return fmt.Errorf("sync %d is not among those that '%s' lists", filter.ID, listing)
	}
	c.out.Sync(found[0])
	return nil
}
