package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// A guide shows its commands in blocks of the language "console". A command starts with "$ ", and may have a
// here-document up to the line END. What follows is its output, in which "..." stands for any number of lines.

const anyLines = "..."

// guideStep is one command of a guide.
type guideStep struct {
	// block counts the guide's blocks from zero.
	block   int
	command string
	output  []string
	// outputAt is the index of the output's first line in the page.
	outputAt int
}

func parseGuide(lines []string) (steps []guideStep) {
	blocks, inBlock, inDocument := 0, false, false
	for i, line := range lines {
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case inDocument:
			last := &steps[len(steps)-1]
			last.command, last.outputAt = last.command+"\n"+line, i+1
			inDocument = line != "END"
		case strings.HasPrefix(line, "```"):
			inBlock = line == "```console"
			if inBlock {
				blocks++
			}
		case inBlock && isCommand:
			steps = append(steps, guideStep{block: blocks - 1, command: command, outputAt: i + 1})
			inDocument = strings.HasSuffix(line, "<<'END'")
		case inBlock:
			last := &steps[len(steps)-1]
			last.output = append(last.output, line)
		}
	}
	return steps
}

// varying matches what differs from run to run.
var varying = regexp.MustCompile(strings.Join([]string{
	`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`,
	`\b[0-9a-f]{7,}\b`,
	`\b(\d+(ms|s|m|h|d))+\b( +\d+$)?`, // A length of time, and in the history the count of comparisons after it.
	`\b[\d.]+ [KM]iB\b`,
	`\bage1\w+`,
	`\d+ records`,
	`linux/\w+`,
}, "|"))

func sameLine(a, b string) bool {
	steady := func(line string) []string { return strings.Fields(varying.ReplaceAllString(line, "#")) }
	return slices.Equal(steady(a), steady(b))
}

// matchOutput reports whether a command has printed what a guide shows. If so, it returns the guide's lines as printed.
func matchOutput(shown, printed []string) (asPrinted []string, matches bool) {
	if len(shown) == 0 {
		return nil, len(printed) == 0
	}
	if shown[0] == anyLines {
		for skipped := range len(printed) + 1 {
			if rest, matches := matchOutput(shown[1:], printed[skipped:]); matches {
				return append([]string{anyLines}, rest...), true
			}
		}
		return nil, false
	}
	if len(printed) == 0 || !sameLine(shown[0], printed[0]) {
		return nil, false
	}
	rest, matches := matchOutput(shown[1:], printed[1:])
	return append([]string{printed[0]}, rest...), matches
}

func TestWhichOutputMatchesAGuide(t *testing.T) {
	tests := map[string]struct {
		shown, printed string
		want           bool
	}{
		"another commit and age": {"shop Synced 3f9c2ab 1s ago", "shop  Synced  91be07d  2m3s ago", true},
		"another status":         {"shop Synced", "shop OutOfSync", false},
		"another value":          {`- "2.80"`, `- "2.50"`, false},
		"one more line":          {"a", "a\nwarning", false},
		"one line fewer":         {"a\nb", "a", false},
		"lines that are elided":  {"a\n...\nd", "a\nb\nc\nd", true},
		"another after those":    {"...\nd", "d\ne", false},
	}
	for name, tt := range tests {
		_, got := matchOutput(strings.Split(tt.shown, "\n"), strings.Split(tt.printed, "\n"))
		check.Equal(t, name, got, tt.want)
	}
}
