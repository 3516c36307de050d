package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

func daemonCommand() *cli.Command {
	return &cli.Command{
		Name:  "daemon",
		Usage: "poll git and the cluster, record each comparison, and sync",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "once", Usage: "compare, run the syncs that this calls for, compare again, and exit"},
			timeoutFlag(engine.DefaultTimeout),
			logLevelFlag(),
		},
		Action: action(daemon),
	}
}

func daemon(ctx context.Context, c *call) error {
	// This comes first, since a SIGHUP ends the process until it has been asked for.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	level, err := c.logLevel()
	if err != nil {
		return err
	}
	if err := c.state().BecomeOwner(); err != nil {
		return err
	}
	c.options.Log = newLogger(c.stderr.around(os.Stderr), level)

	if c.Bool("once") {
		return runOnce(ctx, c)
	}
	return engine.Daemon(ctx, c.options, hangups)
}

func logLevelFlag() cli.Flag {
	return &cli.StringFlag{
		Name:  "log-level",
		Usage: "the least `LEVEL` logged: debug, info, warn or error",
		Value: "info",
	}
}

func (c *call) logLevel() (level slog.Level, err error) {
	name, err := choice(c, "log-level", []string{"debug", "info", "warn", "error"})
	if err != nil {
		return level, err
	}
	err = level.UnmarshalText([]byte(name))
	return level, err
}

func runOnce(ctx context.Context, c *call) error {
	report, err := engine.Once(c.showProgress(ctx), c.options, c.Duration("timeout"))
	if err != nil {
		return err
	}
	c.printStatuses(report.Statuses)
	c.out.SetConditions(report.Sets)
	setsFailed := slices.ContainsFunc(report.Sets, func(set model.AppSet) bool { return !set.OK() })
	// A sync can fail in its last hook, when every object is Synced.
	syncFailed := slices.ContainsFunc(report.Statuses, func(s model.Status) bool {
		return slices.ContainsFunc(s.Conditions, func(c model.Condition) bool { return c.Type == model.SyncError })
	})
	return answer(report.Valid && allSynced(report.Statuses) && !setsFailed && !syncFailed)
}

func allSynced(statuses []model.Status) bool {
	return !slices.ContainsFunc(statuses, func(s model.Status) bool { return s.Sync != model.Synced })
}
