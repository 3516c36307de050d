package main

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"
)

// commandGroups sorts the commands by job for the help, in the order in which a newcomer needs them.
var commandGroups = []struct{ title, commands string }{
	{"Set up a node", "install doctor daemon db version uninstall"},
	{"Choose what to deploy", "app repo validate render plugin"},
	{"See how things are", "status explain diff ui appsets canaries targets get upsyncs health"},
	{"Act", "refresh sync wait rollback suspend resume"},
	{"Look into the past", "history syncs drift blame events timeline report query"},
	{"Cross an air gap", "bundle registry images"},
	{"Run a fleet", "hub export"},
}

// examples has a paragraph for each command. Its first line is the command's name, and the others are its examples.
//
//go:embed examples.txt
var examples string

// addHelp groups the root's commands by job, and gives each command its examples.
func addHelp(root *cli.Command) {
	root.CustomRootCommandHelpTemplate = rootHelp(root)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(examples), "\n\n") {
		name, lines, _ := strings.Cut(paragraph, "\n")
		command := root
		for word := range strings.FieldsSeq(name) {
			command = command.Command(word)
		}
		command.Description = lines
	}
	// The library's help has no place for examples, so they take that of the description.
	for _, template := range []*string{&cli.CommandHelpTemplate, &cli.SubcommandHelpTemplate} {
		*template = strings.Replace(*template, "DESCRIPTION:", "EXAMPLES:", 1)
	}
}

// rootHelp returns the template of the root's help. The library's own would sort the groups by their titles.
func rootHelp(root *cli.Command) string {
	var help strings.Builder
	help.WriteString("reckon keeps a Kubernetes cluster matching git, and remembers every comparison.\n")
	for _, group := range commandGroups {
		fmt.Fprintf(&help, "\n%s:\n", group.title)
		for name := range strings.FieldsSeq(group.commands) {
			fmt.Fprintf(&help, "   %-10s %s\n", name, root.Command(name).Usage)
		}
	}
	help.WriteString("\nOptions of every command:{{range .VisibleFlags}}\n   {{.}}{{end}}\n")
	help.WriteString("\n'reckon COMMAND --help' has a command's own options, and examples.\n")
	return help.String()
}
