package main

import (
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func targetsCommand() *cli.Command {
	subcommand := func(name, usage string, to model.Cordon) *cli.Command {
		run := func(ctx context.Context, c *call) error { return cordon(ctx, c, to) }
		return &cli.Command{Name: name, ArgsUsage: "NAME", Usage: usage, Action: action(run)}
	}
	return &cli.Command{
		Name:   "targets",
		Usage:  "list the clusters that reckon syncs to, or look after one",
		Action: reading(targets),
		Commands: []*cli.Command{
			subcommand("cordon", "place no more applications on it", model.Cordoned),
			subcommand("drain", "cordon it, and move its placed applications to others", model.Drained),
			subcommand("uncordon", "end a cordon or a drain", model.Uncordoned),
			{
				Name:      "accept",
				ArgsUsage: "NAME",
				Usage:     "accept that a target's kubeconfig now leads to another cluster",
				Action:    action(accept),
			},
		},
	}
}

func targets(ctx context.Context, c *call, db *store.Reader) error {
	all, err := db.Targets(ctx)
	if err != nil {
		return err
	}
	c.noteIfStopped(len(all))
	c.out.Targets(all)
	return nil
}

func cordon(ctx context.Context, c *call, to model.Cordon) error {
	states, err := operate(ctx, c, engine.Operator.Cordon, engine.Cordon{Target: c.Args().First(), Cordon: to})
	if err != nil {
		return err
	}
	c.out.Now = time.Now()
	c.out.Targets(states)
	for _, t := range states {
		switch {
		case to == model.Uncordoned && t.Unschedulable:
			c.note("Its SyncTarget still has unschedulable or evictAfter; remove that in conf.d.")
		case to == model.Drained && len(t.Applications) > 0:
			c.note("What is still on it has a fixed destination, or nowhere to go; see 'reckon status'.")
		}
	}
	if to == model.Drained && !c.state().Held() {
		c.note("No daemon is running; 'reckon daemon' will see it through.")
	}
	return nil
}

func accept(ctx context.Context, c *call) error {
	name := c.Args().First()
	changed, err := operate(ctx, c, engine.Operator.Accept, engine.Accept{Target: name})
	if changed {
		// The target may have been accepted even if a later step failed.
		c.out.Line("%s is now the cluster that its kubeconfig leads to. "+
			"Automated applications will be synced to it.", name)
	} else if err == nil {
		c.out.Line("%s still leads to the same cluster; there was nothing to accept.", name)
	}
	return err
}
