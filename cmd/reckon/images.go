package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/disk"
)

func imagesCommand() *cli.Command {
	return &cli.Command{
		Name:   "images",
		Usage:  "list the container images that bundles have brought to this node",
		Action: action(listHeldImages),
	}
}

func registryCommand() *cli.Command {
	return &cli.Command{
		Name:  "registry",
		Usage: "look after the registry that serves this node's images",
		Commands: []*cli.Command{{
			Name:   "configure",
			Usage:  "have the container runtime pull from it first",
			Action: action(configureRuntime),
			Flags: []cli.Flag{
				&cli.StringFlag{
					Name:        "hosts-dir",
					Usage:       "the `DIR` that is containerd's config_path",
					DefaultText: "found for k3s, RKE2, k0s, MicroK8s and containerd",
				},
				&cli.StringFlag{Name: "root", Usage: "look for the runtime in the image in this `DIR`", Value: "/"},
			},
		}},
	}
}

func listHeldImages(_ context.Context, c *call) error {
	if c.IsSet("db") {
		return errors.New("--db names a history, which holds no images; leave it out")
	}
	held, bytes, err := engine.HeldImages(c.options)
	if err != nil {
		return err
	}
	c.out.HeldImages(held)
	switch {
	case !c.out.ForPeople():
	case len(held) == 0:
		c.note("No bundle has brought an image; make one with 'reckon bundle create --images'.")
	default:
		c.note("%s in %s, with each shared layer counted once.", view.Count(len(held), "image"), disk.Size(bytes))
	}
	return nil
}

func configureRuntime(_ context.Context, c *call) (err error) {
	// A script that passes an unset variable must not change this node by mistake.
	for _, flag := range []string{"root", "hosts-dir"} {
		if c.IsSet(flag) && c.String(flag) == "" {
			return errors.New("--" + flag + " is empty; name a folder")
		}
	}
	var hostsDir string
	if c.IsSet("hosts-dir") {
		if hostsDir, err = filepath.Abs(c.String("hosts-dir")); err != nil {
			return err
		}
	}
	plan, err := engine.ConfigureRuntime(c.options, c.String("root"), hostsDir)
	if err != nil {
		return err
	}

	for _, edit := range plan.Edits {
		c.out.Line("Wrote %s", edit.File)
	}
	for _, warning := range plan.Warnings {
		c.note("warning: %s", warning)
	}
	switch {
	case len(plan.Edits) > 0 && plan.Restart != "":
		c.out.Line("%s reads that when it starts, so run '%s' now.", plan.Runtime, plan.Restart)
	case len(plan.Warnings) == 0:
		c.out.Line("%s pulls from reckon's registry first.", plan.Runtime)
	}
	return nil
}
