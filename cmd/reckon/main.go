// Command reckon keeps a Kubernetes cluster matching git, and remembers every comparison.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

// version is set by the linker in a release.
var version string

// The exit statuses.
const (
	exitDone = iota
	exitNo
	exitCouldNot
)

// errNo is the answer "no". The command has said why already.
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
		Name: "reckon", Version: buildVersion(),
		Usage: "keep a Kubernetes cluster matching git, and remember every comparison",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "config", Usage: "the configuration `DIR`", Sources: cli.EnvVars("RECKON_CONFIG"), DefaultText: "/etc/reckon if it exists"},
			&cli.StringFlag{Name: "state", Usage: "the state `DIR`", Sources: cli.EnvVars("RECKON_STATE"), DefaultText: "/var/lib/reckon if it exists"},
			&cli.StringFlag{Name: "kubeconfig", Usage: "the cluster's kubeconfig `FILE`", DefaultText: "the setting, else found"},
			&cli.StringFlag{Name: "db", Usage: "read history from this `FILE`, such as a backup"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "the `FORMAT`: table, wide, json, yaml or csv", Value: "table"},
		},
		EnableShellCompletion: true,
		Writer:                os.Stdout, ErrWriter: os.Stderr,
		// The exit status is decided in run alone.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
	}
	for _, group := range []struct {
		name     string
		commands []*cli.Command
	}{
		{"", []*cli.Command{daemonCommand()}},
		{"Configure", configureCommands()},
		{"Look", lookCommands()},
		{"Look", pastCommands()},
		{"Look", []*cli.Command{appsetsCommand(), canariesCommand()}},
		{"Look", mirrorCommands()},
		{"Operate", operateCommands()},
		{"Look after the node", nodeCommands()},
	} {
		for _, c := range group.commands {
			c.Category = group.name
			command.Commands = append(command.Commands, c)
		}
	}
	explainMisuse(command)
	return command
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
			return fmt.Errorf("%q is not a command of %s; %s", c.Args().First(), c.FullName(), engine.Hint(c.Args().First(), names))
		}
		if c == c.Root() {
			return cli.ShowRootCommandHelp(c)
		}
		return fmt.Errorf("%s needs a command; %s", c.FullName(), engine.Hint("", names))
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return cmp.Or(version, "dev")
}
