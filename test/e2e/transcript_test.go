package e2e

import (
	"maps"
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

// commitSHA captures the short form of what may be a commit.
var commitSHA = regexp.MustCompile(`\b([0-9a-f]{7})(?:[0-9a-f]{33})?\b`)

// commitPairs holds, for each commit that a guide has shown, the one that was printed in its place.
type commitPairs map[string]string

// with returns the pairs after some more lines, and whether each commit there stands for the same one as before.
func (pairs commitPairs) with(shown, printed []string) (commitPairs, bool) {
	next := commitPairs{}
	maps.Copy(next, pairs)
	for i := range shown {
		onPage, actual := commitSHA.FindAllStringSubmatch(shown[i], -1), commitSHA.FindAllStringSubmatch(printed[i], -1)
		for j := range min(len(onPage), len(actual)) {
			if before, isPaired := next[onPage[j][1]]; isPaired && before != actual[j][1] {
				return pairs, false
			}
			next[onPage[j][1]] = actual[j][1]
		}
	}
	return next, true
}

func TestACommitOfAGuideStandsForOneCommitThroughout(t *testing.T) {
	pairs, _ := commitPairs{}.with([]string{"at aaaaaaa"}, []string{"at 1111111"})
	_, same := pairs.with([]string{"bbbbbbb, then aaaaaaa"}, []string{"2222222, then 1111111"})
	check.Equal(t, "the same commit", same, true)
	_, same = pairs.with([]string{"back to aaaaaaa"}, []string{"back to 2222222"})
	check.Equal(t, "another commit", same, false)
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
