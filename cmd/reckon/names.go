package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Args returns the arguments, with the full name of an application in the place of a short one.
func (c *call) Args() cli.Args { return arguments{Args: c.Command.Args(), fullName: c.fullName} }

type arguments struct {
	cli.Args
	fullName string
}

func (a arguments) First() string { return cmp.Or(a.fullName, a.Args.First()) }

// completeName lets the first argument be the short name of one of some applications.
func (c *call) completeName(known []string) (err error) {
	c.fullName, err = model.FullName(c.Args().First(), known)
	return err
}

// onApp adapts a command that acts on the application which its first argument names, if it has one.
func onApp(body func(context.Context, *call) error) cli.ActionFunc {
	return action(func(ctx context.Context, c *call) error {
		if !c.Args().Present() {
			return body(ctx, c)
		}
		if err := c.completeName(c.knownApps(ctx)); err != nil {
			return err
		}
		return body(ctx, c)
	})
}

// knownApps lists the applications that the first argument may mean. It leaves it to the command itself to report a
// configuration or a database that cannot be read.
func (c *call) knownApps(ctx context.Context) []string {
	var recorded []string
	if db, err := store.OpenReader(ctx, c.state().Database()); err == nil {
		recorded, _ = db.Names(ctx)
		_ = db.Close()
	}
	if slices.Contains(recorded, c.Args().First()) {
		// A full name means itself whatever else is defined, and a large configuration is slow to read.
		return recorded
	}
	defined, _, _ := engine.Validate(c.options)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, defined))))
}
