package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/advice"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		ArgsUsage: "APP",
		Usage:     "say why an application is not Synced and Healthy, what changed last, and what to try",
		Action:    reading(explain),
		Flags:     []cli.Flag{atFlag()},
	}
}

func explain(ctx context.Context, c *call, db *store.Reader) error {
	at, err := c.moment(ctx, db)
	if err != nil {
		return err
	}
	if at == 0 {
		// This refuses an application that has left the configuration, and warns of a daemon that has stopped.
		if _, err := c.statuses(ctx, db); err != nil {
			return err
		}
	}
	explanation, err := db.Explain(ctx, c.Args().First(), at)
	if err != nil {
		return err
	}

	switch err := engine.AddLogs(c.state(), explanation.Causes, at); {
	case errors.Is(err, fs.ErrPermission):
		c.note("The logs of containers are left out, since they may hold secrets; use sudo to see them.")
	case err != nil:
		c.note("A container's log cannot be read: %v", err)
	}
	explanation.Try = advice.For(explanation, at)
	c.out.Explanation(explanation)
	return nil
}
