package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

// call is one run of a command: its flags, and where its output goes.
type call struct {
	*cli.Command
	options engine.Options
	out     *view.Printer
	stderr  *statusLine
	// fullName, if not empty, is the application that the first argument stands for.
	fullName string
	// definedApps lists the applications of the configuration, which it reads only once, and only when asked.
	definedApps func() []string
}

// action adapts a command's body. The arguments must fit its ArgsUsage, in which
// a word in brackets is optional, and a last word that ends in dots may repeat.
func action(body func(context.Context, *call) error) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		c, err := newCall(command)
		if err != nil {
			return err
		}
		defer c.stderr.end()

		err = body(ctx, c)
		answered := err == nil || errors.Is(err, errNo)
		if answered && c.out.Err() != nil {
			return fmt.Errorf("write the result: %w", c.out.Err())
		}
		return err
	}
}

func newCall(command *cli.Command) (*call, error) {
	if err := checkArgumentCount(command); err != nil {
		return nil, err
	}
	c := &call{Command: command, stderr: newStatusLine(os.Stderr)}
	format, err := choice(c, "output", view.Formats)
	if err != nil {
		return nil, err
	}
	configDir, err := findFolder(c.String("config"), "/etc/reckon", "XDG_CONFIG_HOME", ".config")
	if err != nil {
		return nil, err
	}
	stateDir, err := findFolder(c.String("state"), "/var/lib/reckon", "XDG_STATE_HOME", ".local/state")
	if err != nil {
		return nil, err
	}

	c.out = &view.Printer{
		Out:    c.stderr.around(os.Stdout),
		Format: format,
		Now:    time.Now(),
		Colour: isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "",
	}
	c.options = engine.Options{
		ConfigDir:  configDir,
		StateDir:   stateDir,
		Kubeconfig: c.String("kubeconfig"),
		Version:    command.Root().Version,
		// A command's result says what happened; only the daemon logs changes of state.
		Log: newLogger(c.stderr.around(os.Stderr), slog.LevelError),
	}
	c.definedApps = sync.OnceValue(c.readDefinedApps)
	return c, nil
}

func checkArgumentCount(command *cli.Command) error {
	most := len(strings.Fields(command.ArgsUsage))
	least := most - strings.Count(command.ArgsUsage, "[")
	repeats := strings.HasSuffix(command.ArgsUsage, "...")
	if n := command.NArg(); least <= n && (n <= most || repeats) {
		return nil
	}
	usage := strings.TrimSpace(command.FullName() + " " + command.ArgsUsage)
	return fmt.Errorf("usage: %s; see '%s --help'", usage, command.FullName())
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// findFolder returns the folder that a flag has chosen, or else the system's if that exists, or else the user's.
func findFolder(chosen, system, xdgVariable, underHome string) (string, error) {
	if chosen != "" {
		return filepath.Abs(chosen)
	}
	// A folder that cannot be examined may exist. Whatever opens it reports the error.
	if _, err := os.Stat(system); !errors.Is(err, fs.ErrNotExist) {
		return system, nil
	}
	if base := os.Getenv(xdgVariable); filepath.IsAbs(base) {
		return filepath.Join(base, "reckon"), nil
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, underHome, "reckon"), nil
	}
	return system, nil
}

// choice reads a flag that takes one of some words, in any case, or none.
func choice[T ~string](c *call, flag string, words []T) (T, error) {
	text := c.String(flag)
	if i := slices.IndexFunc(words, func(word T) bool { return strings.EqualFold(string(word), text) }); i >= 0 {
		return words[i], nil
	}
	if text == "" && flag != "output" {
		return "", nil
	}

	names := make([]string, len(words))
	for i, word := range words {
		names[i] = string(word)
	}
	return "", fmt.Errorf("--%s: %q is not known; choose from %s", flag, text, strings.Join(names, ", "))
}

// note writes a line to stderr, where it is not part of the result.
func (c *call) note(format string, values ...any) {
	fmt.Fprintln(c.stderr.around(os.Stderr), view.Clean(fmt.Sprintf(format, values...)))
}

func (c *call) state() engine.StateDir { return engine.StateDir(c.options.StateDir) }

// showProgress makes long work under the returned context visible on a terminal.
func (c *call) showProgress(ctx context.Context) context.Context {
	return engine.WithProgress(ctx, c.stderr.show)
}

// answer turns the result of a check into the exit status 0 or 1.
func answer(yes bool) error {
	if yes {
		return nil
	}
	return errNo
}
