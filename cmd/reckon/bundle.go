package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/disk"
)

func bundleCommand() *cli.Command {
	return &cli.Command{
		Name:  "bundle",
		Usage: "carry sources and images across an air gap",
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
					&cli.BoolFlag{Name: "images", Usage: "carry the container images too"},
					&cli.StringSliceFlag{
						Name:        "platform",
						Usage:       "the nodes' `PLATFORM`, such as linux/arm64, or all",
						DefaultText: "that of --since, else this machine's",
					},
					&cli.StringFlag{Name: "split", Usage: "write files of at most this `SIZE`; 4Gi fits a FAT stick"},
				},
			},
			{
				Name:      "import",
				ArgsUsage: "FILE",
				Usage:     "verify a bundle, and make it the newest known revision",
				Action:    action(importBundle),
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "repo", Usage: "for git's own bundle, the `URL` of its repository"},
					&cli.BoolFlag{Name: "force", Usage: "import it even if a branch or a tag goes backwards"},
					&cli.BoolFlag{
						Name:  "apps",
						Usage: "write its Applications into conf.d, as a node that has none does anyway",
					},
				},
			},
			{
				Name:      "inspect",
				ArgsUsage: "FILE",
				Usage:     "show what a bundle holds, and which one it follows",
				Action:    action(inspectBundle),
				Flags:     []cli.Flag{&cli.BoolFlag{Name: "verify", Usage: "also read every part, and check it"}},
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
	cacheDir, err := findFolder("", "/var/cache/reckon", "XDG_CACHE_HOME", ".cache")
	if err != nil {
		return err
	}
	out := c.String("out")
	bundle, err := engine.CreateBundle(c.showProgress(ctx), c.options, engine.NewBundle{
		Out:        out,
		Since:      c.String("since"),
		SignKey:    c.String("sign-key"),
		Passphrase: c.String("passphrase-file"),
		Split:      c.String("split"),
		Images:     c.Bool("images"),
		Platforms:  c.StringSlice("platform"),
		CacheDir:   cacheDir,
	})
	c.stderr.end()
	if err != nil {
		return err
	}

	contents := view.Count(len(bundle.Applications), "application")
	if len(bundle.Carried) > 0 {
		images := view.Count(len(bundle.Carried), "image")
		contents += fmt.Sprintf(", with %s for %s", images, strings.Join(bundle.Platforms, " and "))
	}
	c.out.Line("Wrote %s (%s) for %s.", out, disk.Size(bundle.Bytes), contents)
	if pieces := bundle.Pieces; len(pieces) > 1 {
		const format = "It is in %d pieces, up to %s. Copy them all, and import the first."
		c.out.Line(format, len(pieces), pieces[len(pieces)-1])
	}
	for _, warning := range bundle.Warnings {
		c.note("warning: %s", warning)
	}
	if images := len(bundle.Images); images > 0 && len(bundle.Carried) == 0 {
		const format = "It holds no image. Add --images, or carry the %d that 'reckon bundle images %s' lists."
		c.note(format, images, out)
	}
	return nil
}

func inspectBundle(ctx context.Context, c *call) error {
	summary, err := engine.InspectBundle(c.showProgress(ctx), c.options, c.Args().First(), c.Bool("verify"))
	c.stderr.end()
	if err != nil {
		return err
	}
	c.out.Bundle(summary)
	if c.Bool("verify") {
		c.note("Every part matches its checksum.")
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
	if result.File != "" {
		c.out.Line("Wrote its applications to %s", result.File)
	}
	if len(result.New) > 0 {
		const format = "It also defines %s, which this node does not; import it with --apps to run that."
		c.note(format, strings.Join(result.New, ", "))
	}
	for _, difference := range result.Changed {
		c.note("It also %s, and that was left out; import it with --apps to take that too.", difference)
	}
	for _, warning := range result.Warnings {
		c.note("warning: %s", warning)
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
