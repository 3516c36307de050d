package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
)

func bundleCommand() *cli.Command {
	return &cli.Command{
		Name:  "bundle",
		Usage: "carry sources across an air gap",
		Commands: []*cli.Command{
			{
				Name:   "create",
				Usage:  "pack all that the configured applications need",
				Action: action(createBundle),
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "out", Usage: "the `FILE` to write", Required: true},
					&cli.StringFlag{Name: "since", Usage: "pack only what is new since this earlier `BUNDLE`"},
					&cli.StringFlag{Name: "sign-key", Usage: "sign with the private SSH or OpenPGP key in this `FILE`"},
					&cli.StringFlag{Name: "passphrase-file", Usage: "a `FILE` with that key's passphrase"},
				},
			},
			{
				Name:      "import",
				ArgsUsage: "FILE",
				Usage:     "verify a bundle, and make it the newest known revision",
				Action:    action(importBundle),
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "repo", Usage: "for git's own bundle, the `URL` of its repository"},
					&cli.BoolFlag{Name: "force", Usage: "import it even if a branch goes backwards"},
					&cli.BoolFlag{
						Name:  "apps",
						Usage: "write its Applications into conf.d, as a node that has none does anyway",
					},
				},
			},
			{
				Name:      "images",
				ArgsUsage: "[FILE]",
				Usage:     "list the container images of a bundle, or of the configuration",
				Action:    action(listImages),
			},
		},
	}
}

func createBundle(ctx context.Context, c *call) error {
	out := c.String("out")
	bundle, err := engine.CreateBundle(c.showProgress(ctx), c.options, engine.NewBundle{
		Out:        out,
		Since:      c.String("since"),
		SignKey:    c.String("sign-key"),
		Passphrase: c.String("passphrase-file"),
	})
	c.stderr.end()
	if err != nil {
		return err
	}

	size := view.Bytes(store.DiskUse(out))
	c.out.Line("Wrote %s (%s) for %s.", out, size, view.Count(len(bundle.Applications), "application"))
	if images := len(bundle.Images); images > 0 {
		c.note("It holds no container image; 'reckon bundle images %s' lists the %d to carry as well.", out, images)
	}
	return nil
}

func importBundle(ctx context.Context, c *call) error {
	if c.IsSet("db") {
		return errOnlyReading
	}
	request := engine.Import{Path: c.Args().First(), Repo: c.String("repo"), Force: c.Bool("force")}
	result, err := engine.ImportBundle(c.showProgress(ctx), c.options, request, c.Bool("apps"))
	c.stderr.end()
	if err != nil {
		return err
	}

	c.out.Line("Imported %s", request.Path)
	if result.Signer != "" {
		c.out.Line("  signed by %s", result.Signer)
	}
	for _, change := range result.Changes {
		c.out.Line("  %s", change)
	}
	switch {
	case result.File != "":
		c.out.Line("Wrote its applications to %s", result.File)
	case len(result.New) > 0:
		const format = "It also defines %s, which this node does not; import it with --apps to run that."
		c.note(format, strings.Join(result.New, ", "))
	}
	if !c.state().Held() {
		c.note("No daemon is running; 'reckon daemon' will sync it.")
	}
	return nil
}

func listImages(ctx context.Context, c *call) error {
	images, err := engine.Images(c.showProgress(ctx), c.options, c.Args().First())
	c.stderr.end()
	if err != nil {
		return err
	}
	c.out.Images(images)
	return nil
}
