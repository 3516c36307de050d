package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
)

func appsetsCommand() *cli.Command {
	return &cli.Command{Name: "appsets", ArgsUsage: "[NAME]", Usage: "show the ApplicationSets, or one with its steps", Action: reading(appsets)}
}

func appsets(ctx context.Context, c *call, db *store.Reader) error {
	sets, err := db.AppSets(ctx)
	if err != nil || !c.Args().Present() {
		if err == nil {
			c.out.AppSets(sets)
		}
		return err
	}
	var names []string
	for _, set := range sets {
		if names = append(names, set.Name); set.Name == c.Args().First() {
			statuses, err := db.Statuses(ctx, "")
			c.out.AppSet(set, statuses)
			return err
		}
	}
	if len(names) == 0 {
		return fmt.Errorf("no ApplicationSet is called %q, and none has run; define one in conf.d", c.Args().First())
	}
	return fmt.Errorf("no ApplicationSet is called %q; %s", c.Args().First(), engine.Hint(c.Args().First(), names))
}
