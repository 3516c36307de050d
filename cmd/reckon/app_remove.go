package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

func appRemoveCommand() *cli.Command {
	return &cli.Command{
		Name:      "remove",
		ArgsUsage: "NAME",
		Usage:     "remove an application's file; its objects and history stay",
		Action:    onApp(removeApp),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "cascade", Usage: "delete its objects too"},
			&cli.BoolFlag{Name: "force", Usage: "with --cascade, delete those marked Delete=confirm too"},
			&cli.StringFlag{
				Name:  "transfer-to",
				Usage: "give its objects to another tool's field `MANAGER`, such as helm or kubectl",
			},
			timeoutFlag(engine.DefaultTimeout),
		},
	}
}

func removeApp(ctx context.Context, c *call) error {
	request := engine.Remove{
		App:     c.Args().First(),
		Cascade: c.Bool("cascade"),
		Force:   c.Bool("force"),
		Timeout: c.Duration("timeout"),

		TransferTo: c.String("transfer-to"),
	}
	if err := request.Check(); err != nil {
		return err
	}
	defined, problems, err := engine.Validate(c.options)
	if err != nil {
		return err
	}
	file, err := engine.RemoveApp(c.options.ConfigDir, request.App)
	if err != nil {
		return err
	}
	request.Defined = file != ""

	_, err = os.Stat(c.state().Database())
	neverRan := errors.Is(err, os.ErrNotExist)
	switch {
	case request.Defined:
		c.out.Line("Removed %s", file)
	case neverRan || !request.Cascade && problems.Err() != nil:
		// The application may be in a file that does not parse.
		return errors.Join(problems.Err(), engine.NoSuchApp(c.options.ConfigDir, request.App, defined))
	}
	if neverRan {
		return nil
	}
	return finishRemoval(ctx, c, request)
}

// finishRemoval tells the daemon that an application's file has gone, and shows what became of its objects.
func finishRemoval(ctx context.Context, c *call, request engine.Remove) error {
	sync, err := operate(ctx, c, engine.Operator.Remove, request)
	switch {
	case err != nil && request.Cascade && request.Defined:
		return fmt.Errorf("%w; its objects are still there, so run this command again", err)
	case err != nil && request.TransferTo != "" && request.Defined:
		return fmt.Errorf("%w; reckon still owns some of its objects, so run this command again", err)
	case err != nil:
		return err
	case request.TransferTo != "":
		c.out.Line("Its objects now belong to %s, and its history stays.", request.TransferTo)
		return nil
	case sync == nil && request.Cascade:
		return nil
	case sync == nil:
		const format = "Its objects and history stay; 'reckon app remove %s --cascade' would delete the objects."
		c.out.Line(format, request.App)
		return nil
	}
	c.out.Sync(*sync)
	return answer(sync.Phase == model.Succeeded)
}
