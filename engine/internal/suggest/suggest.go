// Package suggest finds what a user probably meant to type.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// typoDistance is the number of edits that counts as a typo in a word of any length. A long word may have more.
	typoDistance = 2
	// minPrefixLength is the length from which the start of a choice counts as a typo of it.
	minPrefixLength = 3
	maxListed       = 12
)

// Nearest returns the choice closest to word, if any is close enough for word to be a typo of it. It ignores case.
func Nearest(word string, choices []string) (string, bool) {
	var best string
	shortest := max(typoDistance, len(word)/3) + 1
	for _, choice := range slices.Sorted(slices.Values(choices)) {
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); d < shortest {
			best = choice
			shortest = d
		}
	}
	return best, best != ""
}

func distance(word, choice string) int {
	edits := levenshtein.ComputeDistance(word, choice)
	if len(word) >= minPrefixLength && strings.HasPrefix(choice, word) {
		return min(edits, typoDistance)
	}
	return edits
}

// Hint returns a remedy for an unknown word. It names the nearest choice, or else lists the first few.
func Hint(word string, choices []string) string {
	if len(choices) == 0 {
		return "there are none"
	}
	if nearest, ok := Nearest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}

	sorted := slices.Sorted(slices.Values(choices))
	if len(sorted) > maxListed {
		sorted = append(sorted[:maxListed], "...")
	}
	return "choose from " + strings.Join(sorted, ", ")
}
