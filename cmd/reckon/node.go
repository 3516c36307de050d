package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

func nodeCommands() []*cli.Command {
	root := func() cli.Flag {
		return &cli.StringFlag{Name: "root", Usage: "work on the image in this `DIR`, and start nothing"}
	}
	return []*cli.Command{
		{
			Name:   "install",
			Usage:  "install or upgrade this binary as a systemd service",
			Action: action(install),
			Flags: []cli.Flag{
				root(),
				&cli.BoolFlag{Name: "offline", Usage: "in a new configuration, take sources from bundles only"},
			},
		},
		{
			Name:   "uninstall",
			Usage:  "remove the service and the binary",
			Action: action(install),
			Flags: []cli.Flag{
				root(),
				&cli.BoolFlag{Name: "purge", Usage: "remove the configuration and the history too"},
			},
		},
		{Name: "doctor", Usage: "check the node, and say how to fix what is wrong", Action: action(doctor)},
		bundleCommand(),
		imagesCommand(),
		registryCommand(),
		databaseCommand(),
		{Name: "share-kubeconfig", Hidden: true, Action: action(shareKubeconfig)},
		{Name: "manual", Hidden: true, Action: action(manual)},
	}
}

func install(ctx context.Context, c *call) (err error) {
	node := engine.Installation{Say: c.out.Line}
	if c.IsSet("root") {
		// A script that passes an unset variable must not change this node by mistake.
		if c.String("root") == "" {
			return errors.New("--root is empty; name the image's folder")
		}
		if node.Root, err = filepath.Abs(c.String("root")); err != nil {
			return err
		}
	}
	if c.Name == "uninstall" {
		return node.Uninstall(ctx, c.Bool("purge"))
	}
	return node.Install(ctx, c.Bool("offline"))
}

func shareKubeconfig(_ context.Context, c *call) error {
	return engine.ShareKubeconfig(c.options.ConfigDir)
}

func doctor(ctx context.Context, c *call) error {
	findings, err := engine.Doctor(c.showProgress(ctx), c.options)
	c.stderr.end()
	if err != nil {
		return err
	}
	c.printFindings(findings)
	return answer(!slices.ContainsFunc(findings, func(f engine.Finding) bool { return f.Verdict == engine.Failed }))
}

func (c *call) printFindings(findings []engine.Finding) {
	if !c.out.ForPeople() {
		view.Data(c.out, findings)
		return
	}
	for _, f := range findings {
		c.out.Line("%-7s  %-13s  %s", f.Verdict, f.Check, f.Message)
		if f.Remedy != "" {
			c.out.Line("%24s-> %s", "", f.Remedy)
		}
	}
}
