package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
)

func repoCommand() *cli.Command {
	return &cli.Command{Name: "repo", Usage: "give reckon access to a repository", Commands: []*cli.Command{{
		Name:      "add",
		ArgsUsage: "URL",
		Usage:     "test the access, then write a repository Secret into conf.d",
		Action:    action(addRepo),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "helm", Usage: "it is a chart repository or a registry, not git"},
			&cli.StringFlag{Name: "token-file", Usage: "a `FILE` with the token or password"},
			&cli.StringFlag{Name: "username", Usage: "the `NAME` that goes with it, if the server needs one"},
			&cli.StringFlag{Name: "ca-file", Usage: "a `FILE` with the CA of the server's certificate"},
			&cli.StringFlag{Name: "ssh-key-file", Usage: "a `FILE` with the private key"},
			&cli.StringFlag{Name: "known-hosts", Usage: "a `FILE` with the server's host key"},
			&cli.StringFlag{Name: "proxy", Usage: "the `URL` of a proxy"},
		},
	}}}
}

func addRepo(ctx context.Context, c *call) error {
	file, err := engine.AddRepo(c.showProgress(ctx), c.options, engine.NewRepo{
		URL:            c.Args().First(),
		Helm:           c.Bool("helm"),
		Username:       c.String("username"),
		Proxy:          c.String("proxy"),
		TokenFile:      c.String("token-file"),
		SSHKeyFile:     c.String("ssh-key-file"),
		KnownHostsFile: c.String("known-hosts"),
		CAFile:         c.String("ca-file"),
	})
	if err != nil {
		return err
	}
	c.out.Line("The repository answered. Wrote %s", file)
	return nil
}
