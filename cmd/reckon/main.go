// Command reckon keeps a Kubernetes cluster matching git, and remembers every comparison.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

// The exit statuses.
const (
	exitDone = iota
	exitNo
	exitCouldNot
)

// errNo gives the exit status 1 and no message, since the command has printed its result already.
var errNo = errors.New("the answer is no")

func main() {
	engine.ServeIfWorker()
	os.Exit(run(os.Args))
}

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	err := root().Run(ctx, args)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errNo):
		return exitNo
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(os.Stderr, "reckon:", strings.TrimSpace(view.Clean(line)))
	}
	return exitCouldNot
}

func root() *cli.Command {
	command := &cli.Command{
		Name:    "reckon",
		Version: buildVersion(),
		Usage:   "keep a Kubernetes cluster matching git, and remember every comparison",
		Flags:   globalFlags(),
		Commands: slices.Concat(
			nodeCommands(), configureCommands(), lookCommands(), pastCommands(), mirrorCommands(), operateCommands(),
			[]*cli.Command{
				daemonCommand(), versionCommand(), appsetsCommand(), canariesCommand(), healthCommand(), uiCommand(),
				hubCommand(), exportCommand(),
			},
		),
		EnableShellCompletion: true,
		Writer:                os.Stdout,
		ErrWriter:             os.Stderr,
		// The exit status is decided in run alone.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
	}
	explainMisuse(command)
	addHelp(command)
	return command
}

func globalFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:        "config",
			Usage:       "the configuration `DIR`",
			Sources:     cli.EnvVars("RECKON_CONFIG"),
			DefaultText: "/etc/reckon if it exists",
		},
		&cli.StringFlag{
			Name:        "state",
			Usage:       "the state `DIR`",
			Sources:     cli.EnvVars("RECKON_STATE"),
			DefaultText: "/var/lib/reckon if it exists",
		},
		&cli.StringFlag{
			Name:        "kubeconfig",
			Usage:       "the cluster's kubeconfig `FILE`",
			DefaultText: "the setting, else found",
		},
		&cli.StringFlag{
			Name: "db", Usage: "for the commands that only read: take the history from this `FILE`, such as a backup",
		},
		&cli.StringFlag{
			Name:    "output",
			Aliases: []string{"o"},
			Usage:   "the `FORMAT`: table, wide, json, yaml or csv",
			Value:   "table",
		},
	}
}

// explainMisuse makes a wrong flag or command an error with a remedy, not a page of help.
func explainMisuse(c *cli.Command) {
	c.OnUsageError = func(_ context.Context, c *cli.Command, err error, _ bool) error {
		return fmt.Errorf("%w; see '%s --help'", err, c.FullName())
	}
	var names []string
	for _, sub := range c.Commands {
		if !sub.Hidden {
			names = append(names, sub.Name)
		}
		explainMisuse(sub)
	}
	if c.Action != nil {
		// An application may be called "help".
		c.HideHelpCommand = true
		return
	}
	c.Action = func(_ context.Context, c *cli.Command) error {
		if c.Args().Present() {
			word := c.Args().First()
			if c.Name == "app" && c.Root().Command(word) != nil {
				// Argo CD has all its commands under "app".
				return fmt.Errorf("%q is not a command of %s; did you mean 'reckon %[1]s'?", word, c.FullName())
			}
			return fmt.Errorf("%q is not a command of %s; %s", word, c.FullName(), engine.Hint(word, names))
		}
		if c == c.Root() {
			return cli.ShowRootCommandHelp(c)
		}
		return fmt.Errorf("%s needs a command; %s", c.FullName(), engine.Hint("", names))
	}
}
