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
	"github.com/reckon-cd/reckon/store/disk"
	"github.com/reckon-cd/reckon/store/model"
)

// pageSize is how many lines a table has without --limit. The other formats have no default limit.
const pageSize = 50

func limitFlag() cli.Flag {
	return &cli.IntFlag{
		Name:        "limit",
		Usage:       "at most `N` lines; 0 for all",
		DefaultText: "50 in a table, else all",
		Validator:   notNegative,
	}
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
func reading(body readingCommand) cli.ActionFunc {
	return action(func(ctx context.Context, c *call) error { return c.withHistory(ctx, body) })
}

type readingCommand func(context.Context, *call, *store.Reader) error

func (c *call) withHistory(ctx context.Context, body readingCommand) error {
	db, err := c.openHistory(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	if c.Args().Present() && strings.Contains(c.ArgsUsage, "APP") {
		names, err := db.Names(ctx)
		if err != nil {
			return err
		}
		complete := c.completeNodeName
		if c.IsSet("db") {
			// That history may be another node's.
			complete = c.completeName
		}
		if err := complete(names); err != nil {
			return err
		}
		if name := c.Args().First(); !slices.Contains(names, name) {
			return c.unknownApp(name, names)
		}
	}
	return body(ctx, c, db)
}

func (c *call) unknownApp(name string, recorded []string) error {
	if !c.IsSet("db") && slices.Contains(c.definedApps(), name) {
		return fmt.Errorf("%s has not been compared yet; start 'reckon daemon', or run 'reckon refresh %[1]s'", name)
	}
	return engine.NoSuchApp(c.options.ConfigDir, name, recorded)
}

// openHistory opens the database read-only. If the state folder has none yet, the history is empty, except that
// --follow waits for one.
func (c *call) openHistory(ctx context.Context) (*store.Reader, error) {
	if c.IsSet("db") {
		db, err := store.OpenReader(ctx, c.String("db"))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("--db: %w; check the path", err)
		}
		return db, err
	}

	// Root stays root here, to write a report or a backup wherever it is told.
	// SQLite gives any side file that it makes to the database's owner.
	db, err := store.OpenReader(ctx, c.state().Database())
	if errors.Is(err, fs.ErrNotExist) {
		const format = "Nothing has been recorded in %s yet; " +
			"start 'reckon daemon', or name the state folder with --state."
		c.note(format, c.state())
		if !c.Bool("follow") {
			return store.Empty(ctx)
		}
	}
	for errors.Is(err, fs.ErrNotExist) && pause(ctx) {
		db, err = store.OpenReader(ctx, c.state().Database())
	}
	if err != nil {
		return nil, err
	}

	if c.state().Held() {
		return db.Alive(model.TimeOf(c.out.Now), engine.HasStalled), nil
	}
	return db, nil
}

// noteIfStopped warns if the state that is shown may be old, because nothing is being recorded.
func (c *call) noteIfStopped(rows int) {
	const minFreeSpace = 64 << 10
	if c.IsSet("db") {
		return
	}
	if free, readOnly := disk.Free(c.options.StateDir); readOnly || free < minFreeSpace {
		c.note("The disk of %s is full or read-only. "+
			"Nothing is recorded or synced meanwhile, so this may be old.", c.state())
	}
	if rows > 0 && !c.state().Held() && c.out.ForPeople() {
		c.note("The daemon is not running, so this is the last state that was recorded.")
	}
}
