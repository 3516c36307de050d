package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:   "export",
		Usage:  "write this site's status and history to a file, for 'reckon hub import'",
		Action: action(export),
		Flags:  []cli.Flag{&cli.StringFlag{Name: "out", Usage: "the `FILE` to write", Required: true}},
	}
}

func export(ctx context.Context, c *call) error {
	if c.String("out") == "" || c.String("out") == "-" {
		return errors.New("--out: name a file, such as /media/stick/site.export")
	}
	db, err := c.openDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	c.stderr.show("reading " + c.databasePath())
	summary, err := engine.Export(ctx, c.options, db, c.String("out"))
	c.stderr.end()
	if err != nil {
		return err
	}
	c.out.Line("Wrote %s: %s.", c.String("out"), describeExport(summary))
	c.noteIfStopped(summary.Applications)
	return nil
}
