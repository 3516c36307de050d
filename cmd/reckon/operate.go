package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

func operateCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "refresh", ArgsUsage: "[APP]", Usage: "compare now", Action: action(refresh),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "level", Usage: "latest asks git first; recent uses the last revision that rendered", Value: "latest"},
				&cli.BoolFlag{Name: "hard", Usage: "render and dry-run again, though nothing has changed"},
			},
		},
		{
			Name: "sync", ArgsUsage: "APP", Usage: "make the cluster match the latest revision", Action: action(syncApp),
			Flags: append(syncFlags(), &cli.StringSliceFlag{Name: "resource", Usage: "sync only this `KIND/NAME`, and run no hooks; it may be repeated"}),
		},
		{Name: "rollback", ArgsUsage: "APP SYNC-ID", Usage: "apply again what an earlier sync did, and pin it there", Action: action(syncApp), Flags: syncFlags()},
		{
			Name: "suspend", ArgsUsage: "APP", Usage: "stop syncing and healing; comparisons go on", Action: action(suspend),
			Flags: []cli.Flag{&cli.StringFlag{Name: "for", Usage: "resume by itself after this `DURATION`, such as 2h or 3d"}},
		},
		{Name: "resume", ArgsUsage: "APP", Usage: "end a suspension, and a rollback's pin", Action: action(suspend)},
		{Name: "wait", ArgsUsage: "APP", Usage: "wait until an application is Synced and Healthy", Action: action(wait), Flags: []cli.Flag{timeoutFlag(engine.DefaultTimeout)}},
		targetsCommand(),
	}
}

var errOnlyReading = errors.New("--db is for the commands that only read; this one acts on the state folder")

// operate makes one request of the daemon, or of this process if none is running.
func operate[Request, Result any](
	ctx context.Context, c *call, method func(engine.Operator, context.Context, Request) (Result, error), request Request,
) (result Result, err error) {
	if c.IsSet("db") {
		return result, errOnlyReading
	}
	if err := c.state().BecomeOwner(); err != nil {
		return result, err
	}
	ctx = c.showProgress(ctx)
	err = engine.Operate(ctx, c.options, func(operator engine.Operator) (err error) {
		result, err = method(operator, ctx, request)
		return err
	})
	c.stderr.end()
	return result, err
}

func (c *call) printStatuses(statuses []model.Status) {
	c.stderr.end()
	c.out.Now = time.Now()
	c.out.Statuses(statuses)
}

func refresh(ctx context.Context, c *call) error {
	level, err := choice(c, "level", model.Levels)
	if err != nil {
		return err
	}
	statuses, err := operate(ctx, c, engine.Operator.Refresh, engine.Refresh{App: c.Args().First(), Level: level, Hard: c.Bool("hard")})
	if err == nil {
		c.printStatuses(statuses)
	}
	return err
}

func syncFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "prune", Usage: "delete the objects that the revision does not have"},
		&cli.BoolFlag{Name: "force", Usage: "with --prune, delete namespaces, CRDs, volumes and claims too"},
		&cli.BoolFlag{Name: "dry-run", Usage: "say what would be done, and have the cluster check it"},
		timeoutFlag(engine.DefaultTimeout),
	}
}

func syncApp(ctx context.Context, c *call) (err error) {
	r := engine.Sync{App: c.Args().First(), Prune: c.Bool("prune"), Force: c.Bool("force"), DryRun: c.Bool("dry-run"), Timeout: c.Duration("timeout")}
	if r.Force && !r.Prune {
		return errors.New("--force only widens --prune; give both, or neither")
	}
	if id := c.Args().Get(1); c.NArg() > 1 {
		if r.RollbackTo, err = strconv.ParseInt(id, 10, 64); err != nil || r.RollbackTo <= 0 {
			return fmt.Errorf("%q is not a sync's id; 'reckon syncs %s' lists them", id, r.App)
		}
	}
	for _, text := range c.StringSlice("resource") {
		selector, err := model.ParseSelector(text)
		if err != nil {
			return fmt.Errorf("--resource: %w", err)
		}
		r.Resources = append(r.Resources, selector)
	}
	sync, err := operate(ctx, c, engine.Operator.Sync, r)
	if err != nil {
		return err
	}
	c.out.Sync(sync)
	return answer(sync.Phase == model.Succeeded)
}

func suspend(ctx context.Context, c *call) (err error) {
	r := engine.Suspend{App: c.Args().First(), Resume: c.Name == "resume"}
	if c.IsSet("for") {
		if r.For, err = engine.ParseDuration(c.String("for")); err != nil || r.For == 0 {
			return fmt.Errorf("--for: %q is not a length of time; write it like 90m, 2h or 3d", c.String("for"))
		}
	}
	statuses, err := operate(ctx, c, engine.Operator.Suspend, r)
	if err == nil {
		c.printStatuses(statuses)
	}
	return err
}

func wait(ctx context.Context, c *call) error {
	status, err := operate(ctx, c, engine.Operator.Wait, engine.Wait{App: c.Args().First(), Timeout: c.Duration("timeout")})
	if err != nil {
		return err
	}
	if c.printStatuses([]model.Status{status}); !status.Good() {
		c.note("%s is not Synced and Healthy after %s; see 'reckon status %[1]s'", status.Name, c.Duration("timeout"))
	}
	return answer(status.Good())
}
