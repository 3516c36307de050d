package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

func pluginCommand() *cli.Command {
	return &cli.Command{
		Name:  "plugin",
		Usage: "run a config management plugin as a sidecar, or list them",
		Commands: []*cli.Command{
			{
				Name:      "serve",
				ArgsUsage: "FILE",
				Usage:     "run one plugin in a process of its own",
				Action:    action(servePlugin),
				Flags: []cli.Flag{
					&cli.StringFlag{
						Name:     "socket",
						Usage:    "the `PATH` to listen on, in a folder of plugins.sockets",
						Required: true,
					},
				},
			},
			{
				Name:   "list",
				Usage:  "list the installed plugins, in the order in which they are tried",
				Action: action(listPlugins),
			},
		},
	}
}

func servePlugin(ctx context.Context, c *call) error {
	return engine.ServePlugin(ctx, c.String("socket"), c.Args().First(), newLogger(os.Stderr, slog.LevelInfo))
}

func listPlugins(ctx context.Context, c *call) error {
	all, err := engine.Plugins(ctx, c.options)
	if err != nil {
		return err
	}
	var rows []view.Plugin
	for _, p := range all {
		rows = append(rows, view.Plugin{
			Name:      p.Name,
			Socket:    p.Socket,
			Discovers: p.Discover.IsSet(),
			Public:    p.Public,
			Problem:   p.Problem,
		})
	}
	c.out.Plugins(rows)
	return nil
}
