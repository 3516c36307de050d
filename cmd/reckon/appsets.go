package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func appsetsCommand() *cli.Command {
	return &cli.Command{
		Name:      "appsets",
		ArgsUsage: "[NAME]",
		Usage:     "show the ApplicationSets, or one with its steps",
		Action:    reading(appsets),
	}
}

func appsets(ctx context.Context, c *call, db *store.Reader) error {
	sets, err := db.AppSets(ctx)
	if err != nil {
		return err
	}
	if !c.Args().Present() {
		c.out.AppSets(sets)
		return nil
	}

	set, err := findSet(sets, c.Args().First())
	if err != nil {
		return err
	}
	statuses, err := db.Statuses(ctx, "")
	if err != nil {
		return err
	}
	c.out.AppSet(set, statuses)
	return nil
}

func findSet(sets []model.AppSet, name string) (model.AppSet, error) {
	if len(sets) == 0 {
		const format = "no ApplicationSet is called %q, and none has run; define one in conf.d"
		return model.AppSet{}, fmt.Errorf(format, name)
	}
	var names []string
	for _, set := range sets {
		if set.Name == name {
			return set, nil
		}
		names = append(names, set.Name)
	}
	return model.AppSet{}, fmt.Errorf("no ApplicationSet is called %q; %s", name, engine.Hint(name, names))
}
