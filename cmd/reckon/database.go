package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
)

func databaseCommand() *cli.Command {
	return &cli.Command{Name: "db", Usage: "back up, check, restore or compact the database", Commands: []*cli.Command{
		{Name: "backup", ArgsUsage: "FILE", Usage: "copy the database, even while the daemon runs", Action: action(backup)},
		{Name: "check", Usage: "read the whole database, and exit with 1 if it is damaged", Action: action(checkDatabase)},
		{Name: "restore", ArgsUsage: "FILE", Usage: "put a backup in the database's place, with the daemon stopped", Action: action(restore)},
		{Name: "compact", Usage: "apply the retention now, and give all free space back", Action: action(compact)},
	}}
}

// openDatabase is openHistory for the commands to which a missing database is an error.
func (c *call) openDatabase(ctx context.Context) (*store.Reader, string, error) {
	path := cmp.Or(c.String("db"), c.state().Database())
	db, err := store.OpenReader(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; name the state folder with --state, or a file with --db", err)
	}
	return db, path, err
}

func backup(ctx context.Context, c *call) error {
	db, path, err := c.openDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	c.stderr.show("copying " + path)
	file := c.Args().First()
	if err := db.Backup(ctx, file); err != nil {
		return err
	}
	c.stderr.end()
	c.out.Line("Wrote %s (%s)", file, view.Bytes(store.DiskUse(file)))
	return nil
}

func checkDatabase(ctx context.Context, c *call) error {
	db, path, err := c.openDatabase(ctx)
	var faults []string
	if err == nil {
		defer db.Close()
		c.stderr.show("reading " + path)
		faults, err = db.Check(ctx)
	} else if store.Damaged(err) {
		faults, err = []string{err.Error()}, nil
	}
	if c.stderr.end(); err != nil {
		return err
	}
	c.out.Faults(path, faults)
	if len(faults) > 0 {
		c.note("%s is damaged; put a backup in its place with 'reckon db restore FILE'.", path)
	}
	return answer(len(faults) == 0)
}

func restore(ctx context.Context, c *call) error {
	if c.IsSet("db") {
		return errOnlyReading
	}
	aside, err := engine.Restore(c.showProgress(ctx), c.state(), c.Args().First())
	if c.stderr.end(); err == nil {
		c.out.Line("Restored %s from %s", c.state().Database(), c.Args().First())
	}
	if aside != "" {
		c.out.Line("The database that it replaces is now %s", aside)
	}
	return err
}

func compact(ctx context.Context, c *call) error {
	sizes, err := operate(ctx, c, engine.Operator.Compact, engine.Compact{})
	if err == nil {
		c.out.Line("%s went from %s to %s", c.state().Database(), view.Bytes(sizes.Before), view.Bytes(sizes.After))
	}
	return err
}
