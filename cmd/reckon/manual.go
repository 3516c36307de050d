package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"
)

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "`", "")

// manual writes the man page, from the commands' own help.
func manual(_ context.Context, c *call) error {
	root := c.Root()
	c.out.Line(`.TH RECKON 1 "" "reckon %s"`, root.Version)
	c.out.Line(".SH NAME")
	c.out.Line(`reckon \- %s`, root.Usage)
	c.out.Line(".SH SYNOPSIS")
	c.out.Line(`\fBreckon\fR \fICOMMAND\fR [\fIOPTIONS\fR]`)
	entry := func(term, text string) {
		c.out.Line(".TP")
		c.out.Line(`\fB%s\fR`, roff.Replace(strings.TrimSpace(term)))
		c.out.Line(`\&%s`, roff.Replace(text))
	}
	flags := func(command *cli.Command) {
		for _, flag := range command.Flags {
			if term, text, _ := strings.Cut(flag.String(), "\t"); flag.Names()[0] != "help" {
				entry(term, text)
			}
		}
	}
	c.out.Line(".SH OPTIONS")
	flags(root)
	c.out.Line(".SH COMMANDS")
	var describe func(prefix string, commands []*cli.Command)
	describe = func(prefix string, commands []*cli.Command) {
		for _, command := range commands {
			if command.Hidden || command.Name == "help" {
				continue
			}
			entry(prefix+command.Name+" "+command.ArgsUsage, command.Usage)
			c.out.Line(".RS")
			flags(command)
			c.out.Line(".RE")
			describe(prefix+command.Name+" ", command.Commands)
		}
	}
	describe("", root.Commands)
	c.out.Line(".SH EXIT STATUS")
	c.out.Line("0 when done, 1 when the answer is no, and 2 when it could not be done.")
	c.out.Line(".SH FILES")
	entry("/etc/reckon", "the settings in reckon.yaml, and Applications in conf.d")
	entry("/var/lib/reckon", "the history in reckon.db, and what the node needs to work offline")
	return nil
}
