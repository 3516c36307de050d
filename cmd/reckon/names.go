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

// completeNodeName is completeName for the applications of this node: those with a history, and those that are only
// defined. It leaves it to the command itself to report a configuration that cannot be read.
func (c *call) completeNodeName(recorded []string) error {
	if slices.Contains(recorded, c.Args().First()) {
		// A full name means itself whatever else is defined, and a large configuration is slow to read.
		return nil
	}
	known := slices.Concat(recorded, c.definedApps())
	slices.Sort(known)
	return c.completeName(slices.Compact(known))
}

// readDefinedApps returns what can be read of the configuration's applications. They only serve to complete a name
// or to improve a message, and a reader of the history may have no access to them.
func (c *call) readDefinedApps() []string {
	defined, _, _ := engine.Validate(c.options)
	return defined
}

// onApp adapts a command that acts on the application which its first argument names, if it has one.
func onApp(body func(context.Context, *call) error) cli.ActionFunc {
	return action(func(ctx context.Context, c *call) error {
		if !c.Args().Present() {
			return body(ctx, c)
		}
		// The command itself reports a database that cannot be read.
		var recorded []string
		if db, err := store.OpenReader(ctx, c.state().Database()); err == nil {
			recorded, _ = db.Names(ctx)
			_ = db.Close()
		}
		if err := c.completeNodeName(recorded); err != nil {
			return err
		}
		return body(ctx, c)
	})
}
