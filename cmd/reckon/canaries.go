package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func canariesCommand() *cli.Command {
	subcommand := func(name, usage string) *cli.Command {
		return &cli.Command{Name: name, ArgsUsage: "NAME", Usage: usage, Action: action(operateCanary)}
	}
	return &cli.Command{
		Name:      "canaries",
		ArgsUsage: "[NAME]",
		Usage:     "show the canaries, or one's run step by step",
		Action:    reading(canaries),
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:    "namespace",
				Aliases: []string{"n"},
				Usage:   "its `NAMESPACE`, if the name is in several",
			},
			&cli.StringFlag{Name: "target", Usage: "its `TARGET`, if the name is in several"},
			&cli.Int64Flag{Name: "run", Usage: "show the run with this `NUMBER`", DefaultText: "the last", Local: true},
			&cli.BoolFlag{Name: "all", Usage: "show every run", Local: true},
		},
		Commands: []*cli.Command{
			subcommand("promote", "promote the target's version now, whatever its analysis says"),
			subcommand("abort", "end a run as Failed, with all traffic on the primary"),
			subcommand("retry", "analyse a version that has failed again"),
		},
	}
}

func (c *call) canaryKey() model.CanaryKey {
	return model.CanaryKey{Name: c.Args().First(), Namespace: c.String("namespace"), Target: c.String("target")}
}

func canaries(ctx context.Context, c *call, db *store.Reader) error {
	all, err := db.Canaries(ctx)
	if err != nil {
		return err
	}
	selector := c.canaryKey()
	if !c.Args().Present() {
		c.out.Canaries(slices.DeleteFunc(all, func(one model.Canary) bool { return !selector.Selects(one.CanaryKey) }))
		return nil
	}

	var keys []model.CanaryKey
	for _, one := range all {
		keys = append(keys, one.CanaryKey)
	}
	key, err := engine.FindCanary(keys, selector)
	if err != nil {
		return err
	}
	found := all[slices.Index(keys, key)]

	const allRuns = -1
	run := found.Run
	switch {
	case c.Bool("all"):
		run = allRuns
	case c.IsSet("run"):
		run = c.Int64("run")
	}
	if found.Steps, err = db.CanarySteps(ctx, key, run); err != nil {
		return err
	}
	c.out.Canary(found)
	return nil
}

func operateCanary(ctx context.Context, c *call) error {
	state, err := operate(ctx, c, engine.Operator.Canary, engine.Canary{CanaryKey: c.canaryKey(), Command: c.Name})
	if err != nil {
		return err
	}
	c.out.Canaries([]model.Canary{state})
	if !state.Phase.Idle() && !c.state().Held() {
		c.note("No daemon is running; 'reckon daemon' will see it through.")
	}
	return nil
}
