package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/disk"
)

func databaseCommand() *cli.Command {
	return &cli.Command{
		Name:  "db",
		Usage: "back up, check, restore or compact the database",
		Commands: []*cli.Command{
			{
				Name:      "backup",
				ArgsUsage: "FILE",
				Usage:     "copy the database, even while the daemon runs",
				Action:    action(backup),
			},
			{
				Name:   "check",
				Usage:  "read the whole database, and exit with 1 if it is damaged",
				Action: action(checkDatabase),
			},
			{
				Name:      "restore",
				ArgsUsage: "FILE",
				Usage:     "put a backup in the database's place, with the daemon stopped",
				Action:    action(restore),
			},
			{Name: "compact", Usage: "apply the retention now, and give all free space back", Action: action(compact)},
		},
	}
}

func (c *call) databasePath() string { return cmp.Or(c.String("db"), c.state().Database()) }

// openDatabase is like openHistory, for the commands to which a missing database is an error.
func (c *call) openDatabase(ctx context.Context) (*store.Reader, error) {
	db, err := store.OpenReader(ctx, c.databasePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the state folder with --state, or a file with --db", err)
	}
	return db, err
}

func backup(ctx context.Context, c *call) error {
	db, err := c.openDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	file := c.Args().First()
	c.stderr.show("copying " + c.databasePath())
	if err := db.Backup(ctx, file); err != nil {
		return err
	}
	c.stderr.end()
	c.out.Line("Wrote %s (%s)", file, disk.Size(store.DiskUse(file)))
	return nil
}

func checkDatabase(ctx context.Context, c *call) error {
	faults, err := c.findFaults(ctx)
	c.stderr.end()
	if err != nil {
		return err
	}
	c.out.Faults(c.databasePath(), faults)
	if len(faults) > 0 {
		c.note("%s is damaged; put a backup in its place with 'reckon db restore FILE'.", c.databasePath())
	}
	return answer(len(faults) == 0)
}

// findFaults treats damage that keeps the database from opening as a fault, and not as an error.
func (c *call) findFaults(ctx context.Context) ([]string, error) {
	db, err := c.openDatabase(ctx)
	if store.Damaged(err) {
		return []string{err.Error()}, nil
	}
	if err != nil {
		return nil, err
	}
	defer db.Close()
	c.stderr.show("reading " + c.databasePath())
	return db.Check(ctx)
}

func restore(ctx context.Context, c *call) error {
	if c.IsSet("db") {
		return errOnlyReading
	}
	aside, err := engine.Restore(c.showProgress(ctx), c.state(), c.Args().First())
	c.stderr.end()
	if err == nil {
		c.out.Line("Restored %s from %s", c.state().Database(), c.Args().First())
	}
	// The old database may have been moved even if the restore then failed.
	if aside != "" {
		c.out.Line("The database that it replaces is now %s", aside)
	}
	return err
}

func compact(ctx context.Context, c *call) error {
	sizes, err := operate(ctx, c, engine.Operator.Compact, engine.Compact{})
	if err != nil {
		return err
	}
	c.out.Line("%s went from %s to %s", c.state().Database(), disk.Size(sizes.Before), disk.Size(sizes.After))
	if sizes.Uncollected != "" {
		c.note("warning: %s", sizes.Uncollected)
	}
	return nil
}
