package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/test/check"
)

// visibleCommands returns the words that lead to each command that the help shows.
func visibleCommands(parent *cli.Command, path ...string) (all [][]string) {
	for _, command := range parent.Commands {
		if !command.Hidden {
			own := append(slices.Clone(path), command.Name)
			all = append(append(all, own), visibleCommands(command, own...)...)
		}
	}
	return all
}

func helpOf(t *testing.T, path []string) string {
	var out strings.Builder
	command := root()
	command.Writer = &out
	check.OK(t, command.Run(t.Context(), slices.Concat([]string{"reckon"}, path, []string{"--help"})))
	return out.String()
}

func TestTheHelpListsEachCommandUnderOneJob(t *testing.T) {
	help := helpOf(t, nil)
	for _, path := range visibleCommands(root()) {
		check.Equal(t, "lines for "+path[0], strings.Count(help, "\n   "+path[0]+" "), 1)
	}
}

var flagInHelp = regexp.MustCompile(`(?m)^ +(--[\w-]+)`)

func TestEachHelpHasAnExampleAndNoFlagTwice(t *testing.T) {
	for _, path := range visibleCommands(root()) {
		help := helpOf(t, path)
		_, examples, _ := strings.Cut(help, "EXAMPLES:")
		check.Contains(t, examples, "reckon "+strings.Join(path, " "))
		for _, flag := range flagInHelp.FindAllString(help, -1) {
			check.Equal(t, strings.Join(path, " ")+flag, strings.Count(help, flag+" ")+strings.Count(help, flag+","), 1)
		}
	}
}

var shellWord = regexp.MustCompile(`"[^"]*"|\S+`)

func TestEachExampleIsACommandLineThatParses(t *testing.T) {
	for line := range strings.Lines(examples) {
		line, _, _ = strings.Cut(line, "#")
		_, arguments, isExample := strings.Cut(line, "reckon ")
		if !isExample {
			continue
		}
		command := root()
		replaceActions(command, func(_ context.Context, c *cli.Command) error { return checkArgumentCount(c) })
		words := append([]string{"reckon"}, shellWord.FindAllString(arguments, -1)...)
		if err := command.Run(t.Context(), words); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func replaceActions(command *cli.Command, action cli.ActionFunc) {
	command.Action = action
	for _, sub := range command.Commands {
		replaceActions(sub, action)
	}
}
