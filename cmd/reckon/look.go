package main

import (
	"cmp"
	"context"
	"errors"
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
			Name: "status", ArgsUsage: "[APP]", Usage: "show the state of the applications, or of one with its resources", Action: reading(status),
			Flags: []cli.Flag{&cli.BoolFlag{Name: "check", Usage: "exit with 1 unless all are Synced"}, atFlag()},
		},
		{
			Name: "history", ArgsUsage: "[APP]", Usage: "list comparisons, newest first", Action: reading(history),
			Flags: append(rangeFlags(""), limitFlag(),
				&cli.StringFlag{Name: "level", Usage: "only latest or only recent comparisons"},
				&cli.StringFlag{Name: "sync", Usage: "only those with this sync `STATUS`"},
				&cli.StringFlag{Name: "health", Usage: "only those with this `HEALTH`"},
				&cli.BoolFlag{Name: "all", Usage: "list each comparison, where runs with one outcome would fold into a line"},
				&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "list oldest first, and go on as more are recorded"}),
		},
		{Name: "diff", ArgsUsage: "APP", Usage: "show how the cluster differs from git", Action: reading(diff), Flags: []cli.Flag{atFlag()}},
		{
			Name: "syncs", ArgsUsage: "[APP]", Usage: "list syncs, newest first", Action: reading(syncs),
			Flags: append(rangeFlags(""), limitFlag(), &cli.Int64Flag{Name: "id", Usage: "show this one, resource by resource", HideDefault: true}),
		},
	}
}

// statuses returns the state of the named application, or of all: now, or at --at.
func (c *call) statuses(ctx context.Context, db *store.Reader) ([]model.Status, error) {
	name := c.Args().First()
	if c.IsSet("at") {
		return c.statusesAt(ctx, db)
	}
	statuses, err := db.Statuses(ctx, name)
	if err == nil && name != "" && len(statuses) == 0 {
		err = fmt.Errorf("%s is no longer in the configuration; 'reckon history %[1]s' has its past", name)
	}
	c.noteIfStopped(len(statuses))
	return statuses, err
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
	}
	// A check of nothing has shown nothing to be Synced.
	return answer(!c.Bool("check") || len(statuses) > 0 && allSynced(statuses))
}

func diff(ctx context.Context, c *call, db *store.Reader) error {
	statuses, err := c.statuses(ctx, db)
	if err != nil {
		return err
	}
	s := statuses[0]
	differing := slices.DeleteFunc(s.Resources, func(r model.Resource) bool { return r.Difference == model.NoDifference })
	switch {
	case s.Sync != model.SyncUnknown:
	case s.LastGood != nil && s.LastGood.Sync != model.SyncUnknown:
		c.note("This compares with the last good revision, %s, since the newest cannot be loaded: %s", model.ShortSHA(s.LastGood.Revision), s.Error)
	case len(differing) > 0:
		c.note("This may not be all: %s", s.Error)
	default:
		return fmt.Errorf("the state of %s is Unknown: %s", s.Name, cmp.Or(s.Error, "it has not been compared yet; run 'reckon refresh'"))
	}
	c.out.Diff(differing)
	return answer(len(differing) == 0)
}

func history(ctx context.Context, c *call, db *store.Reader) error {
	f := store.HistoryFilter{App: c.Args().First(), Limit: c.limit(), All: c.Bool("all")}
	var errs [4]error
	f.Since, f.Until, errs[0] = c.timeRange()
	f.Level, errs[1] = choice(c, "level", model.Levels)
	f.Sync, errs[2] = choice(c, "sync", model.SyncStatuses)
	f.Health, errs[3] = choice(c, "health", model.Healths)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if c.Bool("follow") {
		return follow(ctx, c, db, f)
	}
	lines, err := db.History(ctx, f)
	if err == nil {
		c.out.History(lines, !f.All)
		c.noteIfCut(len(lines))
	}
	if err != nil || !c.out.ForPeople() {
		return err
	}
	// The events of the same time, such as an import, say where a revision came from.
	period := model.Period{Since: f.Since, Until: f.Until}
	if len(lines) > 0 && len(lines) == f.Limit {
		period.Since = lines[len(lines)-1].Since
	}
	const few = 5
	notices, err := db.Notices(ctx, period, few)
	if len(notices) > 0 {
		c.out.Line("")
		c.out.Notices(notices)
	}
	return err
}

func syncs(ctx context.Context, c *call, db *store.Reader) error {
	since, until, err := c.timeRange()
	if err != nil {
		return err
	}
	found, err := db.Syncs(ctx, store.SyncFilter{App: c.Args().First(), ID: c.Int64("id"), Since: since, Until: until, Limit: c.limit()})
	switch {
	case err != nil:
		return err
	case !c.IsSet("id"):
		c.out.Syncs(found)
		c.noteIfCut(len(found))
	case len(found) == 0 || c.Int64("id") == 0:
		return fmt.Errorf("sync %d is not among those that '%s' lists", c.Int64("id"), strings.TrimSpace("reckon syncs "+c.Args().First()))
	default:
		c.out.Sync(found[0])
	}
	return nil
}
