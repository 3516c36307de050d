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
			Name:      "refresh",
			ArgsUsage: "[APP]",
			Usage:     "compare git with the cluster now, without waiting for the next poll",
			Action:    onApp(refresh),
			Flags: []cli.Flag{
				&cli.StringFlag{
					Name:  "level",
					Usage: "the `LEVEL`: latest asks git first; recent uses the last revision that loaded",
					Value: "latest",
				},
				&cli.BoolFlag{Name: "hard", Usage: "render and dry-run again, though nothing has changed"},
			},
		},
		{
			Name:      "sync",
			ArgsUsage: "APP",
			Usage:     "make the cluster match the latest revision",
			Action:    onApp(syncApp),
			Flags: append(syncFlags(), &cli.StringSliceFlag{
				Name:  "resource",
				Usage: "sync only this `KIND/NAME`, and run no hooks; it may be repeated",
			}, &cli.BoolFlag{
				Name:  "without-images",
				Usage: "apply a revision that waits under ImagesMissing",
			}),
		},
		{
			Name:      "rollback",
			ArgsUsage: "APP [SYNC-ID]",
			Usage:     "go back to the last Healthy revision, or an earlier sync's, until 'reckon resume'",
			Action:    onApp(syncApp),
			Flags:     syncFlags(),
		},
		{
			Name:      "suspend",
			ArgsUsage: "APP",
			Usage:     "stop syncing and healing; comparisons go on",
			Action:    onApp(suspend),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "for", Usage: "resume by itself after this `DURATION`, such as 2h or 3d"},
			},
		},
		{
			Name: "resume", ArgsUsage: "APP", Usage: "follow git again, after a suspension or a rollback",
			Action: onApp(suspend),
		},
		{
			Name:      "wait",
			ArgsUsage: "APP",
			Usage:     "wait until an application is Synced and Healthy",
			Action:    onApp(wait),
			Flags:     []cli.Flag{timeoutFlag(engine.DefaultTimeout)},
		},
		targetsCommand(),
	}
}

var errOnlyReading = errors.New("--db is for the commands that only read; this one acts on the state folder")

// operate makes one request of the daemon, or of this process if none is running.
func operate[Request, Result any](
	ctx context.Context,
	c *call,
	method func(engine.Operator, context.Context, Request) (Result, error),
	request Request,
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
	request := engine.Refresh{App: c.Args().First(), Level: level, Hard: c.Bool("hard")}
	statuses, err := operate(ctx, c, engine.Operator.Refresh, request)
	if err != nil {
		return err
	}
	c.printStatuses(statuses)
	return nil
}

func syncFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "prune", Usage: "delete the objects that the revision does not have"},
		&cli.BoolFlag{Name: "force", Usage: "with --prune, delete namespaces, CRDs, volumes and claims too"},
		&cli.BoolFlag{Name: "dry-run", Usage: "say what would be done, and have the cluster check it"},
		timeoutFlag(engine.DefaultTimeout),
	}
}

// syncApp is the action of both sync and rollback.
func syncApp(ctx context.Context, c *call) error {
	request, err := c.syncRequest()
	if err != nil {
		return err
	}
	sync, err := operate(ctx, c, engine.Operator.Sync, request)
	if err != nil {
		return err
	}
	c.out.Sync(sync)
	return answer(sync.Phase == model.Succeeded)
}

func (c *call) syncRequest() (engine.Sync, error) {
	r := engine.Sync{
		App:     c.Args().First(),
		Prune:   c.Bool("prune"),
		Force:   c.Bool("force"),
		DryRun:  c.Bool("dry-run"),
		Timeout: c.Duration("timeout"),

		WithoutImages: c.Bool("without-images"),
	}
	if r.Force && !r.Prune {
		return r, errors.New("--force only widens --prune; give both, or neither")
	}
	r.RollbackToHealthy = c.Name == "rollback" && c.NArg() == 1
	if c.NArg() > 1 {
		text := c.Args().Get(1)
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil || id <= 0 {
			return r, fmt.Errorf("%q is not a sync's id; 'reckon syncs %s' lists them", text, r.App)
		}
		r.RollbackTo = id
	}
	for _, text := range c.StringSlice("resource") {
		selector, err := model.ParseSelector(text)
		if err != nil {
			return r, fmt.Errorf("--resource: %w", err)
		}
		r.Resources = append(r.Resources, selector)
	}
	return r, nil
}

// suspend is the action of both suspend and resume.
func suspend(ctx context.Context, c *call) (err error) {
	r := engine.Suspend{App: c.Args().First(), Resume: c.Name == "resume"}
	if c.IsSet("for") {
		if r.For, err = engine.ParseDuration(c.String("for")); err != nil || r.For == 0 {
			return fmt.Errorf("--for: %q is not a length of time; write it like 90m, 2h or 3d", c.String("for"))
		}
	}
	statuses, err := operate(ctx, c, engine.Operator.Suspend, r)
	if err != nil {
		return err
	}
	c.printStatuses(statuses)
	return nil
}

func wait(ctx context.Context, c *call) error {
	request := engine.Wait{App: c.Args().First(), Timeout: c.Duration("timeout")}
	status, err := operate(ctx, c, engine.Operator.Wait, request)
	if err != nil {
		return err
	}
	c.printStatuses([]model.Status{status})
	if !status.Good() {
		c.note("%s is not Synced and Healthy after %s; see 'reckon explain %[1]s'", status.Name, request.Timeout)
	}
	return answer(status.Good())
}
