package main

import (
	"context"
	"errors"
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
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "prune", Usage: "delete the objects that git no longer has"},
				&cli.BoolFlag{Name: "force", Usage: "with --prune, delete namespaces, CRDs, volumes and claims too"},
				timeoutFlag(engine.DefaultTimeout),
			},
		},
		{Name: "wait", ArgsUsage: "APP", Usage: "wait until an application is Synced and Healthy", Action: action(wait), Flags: []cli.Flag{timeoutFlag(engine.DefaultTimeout)}},
		{Name: "targets", Usage: "look after the clusters that reckon syncs to", Commands: []*cli.Command{
			{Name: "accept", ArgsUsage: "NAME", Usage: "accept that a target's kubeconfig now leads to another cluster", Action: action(accept)},
		}},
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

func syncApp(ctx context.Context, c *call) error {
	if c.Bool("force") && !c.Bool("prune") {
		return errors.New("--force only widens --prune; give both, or neither")
	}
	sync, err := operate(ctx, c, engine.Operator.Sync,
		engine.Sync{App: c.Args().First(), Prune: c.Bool("prune"), Force: c.Bool("force"), Timeout: c.Duration("timeout")})
	if err != nil {
		return err
	}
	c.out.Sync(sync)
	return answer(sync.Phase == model.Succeeded)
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

func accept(ctx context.Context, c *call) error {
	name := c.Args().First()
	changed, err := operate(ctx, c, engine.Operator.Accept, engine.Accept{Target: name})
	if changed {
		c.out.Line("%s is now the cluster that its kubeconfig leads to. Automated applications will be synced to it.", name)
	} else if err == nil {
		c.out.Line("%s still leads to the same cluster; there was nothing to accept.", name)
	}
	return err
}
