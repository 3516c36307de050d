package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// pageSize is how many lines a table has unless told. Other formats have all.
const pageSize = 50

func limitFlag() cli.Flag {
	return &cli.IntFlag{Name: "limit", Usage: "at most `N` lines; 0 for all", DefaultText: "50 in a table, else all", Validator: notNegative}
}

func notNegative(n int) error {
	if n < 0 {
		return errors.New("it is negative; write 0 for all")
	}
	return nil
}

func (c *call) limit() int {
	if !c.IsSet("limit") && c.out.ForPeople() {
		return pageSize
	}
	return c.Int("limit")
}

func (c *call) noteIfCut(lines int) {
	if !c.IsSet("limit") && lines == c.limit() && lines > 0 {
		c.note("These are the newest %d; --limit 0 lists all.", lines)
	}
}

// reading adapts a command that only reads the database, and whose first
// argument, if any, is an application.
func reading(body func(context.Context, *call, *store.Reader) error) cli.ActionFunc {
	return action(func(ctx context.Context, c *call) error {
		db, err := c.openHistory(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		if name := c.Args().First(); c.Args().Present() && strings.Contains(c.ArgsUsage, "APP") {
			names, err := db.Names(ctx)
			if err != nil {
				return err
			}
			if !slices.Contains(names, name) {
				return c.unknownApp(name, names)
			}
		}
		return body(ctx, c, db)
	})
}

func (c *call) unknownApp(name string, recorded []string) error {
	defined, _, _ := engine.Validate(c.options.ConfigDir)
	if slices.Contains(defined, name) && !c.IsSet("db") {
		return fmt.Errorf("%s has not been compared yet; start 'reckon daemon', or run 'reckon refresh %[1]s'", name)
	}
	return engine.NoSuchApp(c.options.ConfigDir, name, recorded)
}

func (c *call) openHistory(ctx context.Context) (*store.Reader, error) {
	if c.IsSet("db") {
		db, err := store.OpenReader(ctx, c.String("db"))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("--db: %w; check the path", err)
		}
		return db, err
	}
	// Root stays root here, to write a report or a backup wherever it is told.
	// SQLite gives any side file that it makes to the database's owner.
	db, err := store.OpenReader(ctx, c.state().Database())
	if errors.Is(err, fs.ErrNotExist) {
		c.note("Nothing has been recorded in %s yet; start 'reckon daemon', or name the state folder with --state.", c.state())
		if !c.Bool("follow") {
			return store.Empty(ctx)
		}
	}
	for c.Bool("follow") && errors.Is(err, fs.ErrNotExist) && pause(ctx) {
		db, err = store.OpenReader(ctx, c.state().Database())
	}
	if err == nil && c.state().Held() {
		db = db.Alive(model.TimeOf(c.out.Now))
	}
	return db, err
}

func (c *call) noteIfStopped(rows int) {
	const tight = 64 << 10
	if free, readOnly := store.FreeSpace(c.options.StateDir); !c.IsSet("db") && (readOnly || free < tight) {
		c.note("The disk of %s is full or read-only. Nothing is recorded or synced meanwhile, so this may be old.", c.state())
	}
	if rows > 0 && !c.IsSet("db") && !c.state().Held() && c.out.ForPeople() {
		c.note("The daemon is not running, so this is the last state that was recorded.")
	}
}
