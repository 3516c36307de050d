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
		Name: "daemon", Usage: "poll git and the cluster, record each comparison, and sync",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "once", Usage: "compare, run the syncs that this calls for, compare again, and exit"},
			timeoutFlag(engine.DefaultTimeout),
			&cli.StringFlag{Name: "log-level", Usage: "the least `LEVEL` logged: debug, info, warn or error", Value: "info"},
		},
		Action: action(daemon),
	}
}

func daemon(ctx context.Context, c *call) error {
	// Until this is asked for, a SIGHUP ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	name, err := choice(c, "log-level", []string{"debug", "info", "warn", "error"})
	var level slog.Level
	if err == nil {
		err = level.UnmarshalText([]byte(name))
	}
	if err == nil {
		err = c.state().BecomeOwner()
	}
	if err != nil {
		return err
	}
	c.options.Log = newLogger(c.stderr.around(os.Stderr), level)
	if !c.Bool("once") {
		return engine.Daemon(ctx, c.options, hangups)
	}

	report, err := engine.Once(c.showProgress(ctx), c.options, c.Duration("timeout"))
	if err != nil {
		return err
	}
	c.printStatuses(report.Statuses)
	c.out.SetConditions(report.Sets)
	setsFailed := slices.ContainsFunc(report.Sets, func(set model.AppSet) bool { return !set.Sound() })
	return answer(report.Valid && allSynced(report.Statuses) && !setsFailed)
}

func allSynced(statuses []model.Status) bool {
	return !slices.ContainsFunc(statuses, func(s model.Status) bool { return s.Sync != model.Synced })
}
