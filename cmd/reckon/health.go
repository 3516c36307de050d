package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

func healthCommand() *cli.Command {
	return &cli.Command{
		Name:      "health",
		ArgsUsage: "FILE...",
		Usage:     "show the health that reckon gives the objects in some files; - is stdin",
		Action:    action(showHealth),
	}
}

// showHealth goes on after a file that it cannot read, so that one run reports every mistake.
func showHealth(_ context.Context, c *call) error {
	checker, problems := engine.NewHealthChecker(c.options.ConfigDir)
	if len(problems) > 0 {
		c.note("warning: the configuration has errors, so a health script may be missing; see 'reckon validate'")
	}

	var rows []model.FileHealth
	var failures []error
	for _, file := range c.Args().Slice() {
		found, err := checkFile(checker, file)
		rows = append(rows, found...)
		failures = append(failures, err)
	}

	err := errors.Join(failures...)
	if err == nil || len(rows) > 0 {
		c.out.FileHealths(rows)
	}
	return err
}

func checkFile(checker engine.HealthChecker, file string) ([]model.FileHealth, error) {
	data, err := readFileOrStdin(file)
	if err != nil {
		return nil, fmt.Errorf("%w; name a YAML or JSON file, or - for stdin", err)
	}
	return checker.Check(file, data)
}

func readFileOrStdin(file string) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(file)
}
