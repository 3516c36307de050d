package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
)

// roff escapes text for a man page.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "`", "")

// manual writes the man page, from the commands' own help.
func manual(_ context.Context, c *call) error {
	root := c.Root()
	page := manPage{Printer: c.out}
	page.Line(`.TH RECKON 1 "" "reckon %s"`, root.Version)
	page.Line(".SH NAME")
	page.Line(`reckon \- %s`, root.Usage)
	page.Line(".SH SYNOPSIS")
	page.Line(`\fBreckon\fR \fICOMMAND\fR [\fIOPTIONS\fR]`)

	page.Line(".SH OPTIONS")
	page.flags(root)
	page.Line(".SH COMMANDS")
	page.commands("", root.Commands)

	page.Line(".SH EXIT STATUS")
	page.Line("0 when done, 1 when the answer is no, and 2 when it could not be done.")
	page.Line(".SH FILES")
	page.entry("/etc/reckon", "the settings in reckon.yaml, and Applications in conf.d")
	page.entry("/var/lib/reckon", "the history in reckon.db, and what the node needs to work offline")
	return nil
}

type manPage struct{ *view.Printer }

func (p manPage) entry(term, text string) {
	p.Line(".TP")
	p.Line(`\fB%s\fR`, roff.Replace(strings.TrimSpace(term)))
	p.Line(`\&%s`, roff.Replace(text))
}

func (p manPage) flags(command *cli.Command) {
	for _, flag := range command.Flags {
		if flag.Names()[0] != "help" {
			term, text, _ := strings.Cut(flag.String(), "\t")
			p.entry(term, text)
		}
	}
}

func (p manPage) examples(command *cli.Command) {
	p.Line(".PP")
	p.Line(".nf")
	for line := range strings.SplitSeq(command.Description, "\n") {
		p.Line(`\&%s`, roff.Replace(line))
	}
	p.Line(".fi")
}

func (p manPage) commands(prefix string, commands []*cli.Command) {
	for _, command := range commands {
		if command.Hidden || command.Name == "help" {
			continue
		}
		p.entry(prefix+command.Name+" "+command.ArgsUsage, command.Usage)
		p.Line(".RS")
		p.flags(command)
		p.examples(command)
		p.Line(".RE")
		p.commands(prefix+command.Name+" ", command.Commands)
	}
}
