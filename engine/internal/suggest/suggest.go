// Package suggest finds what a user probably meant to type.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the choice closest to word, if any is close enough to be a slip.
func Nearest(word string, choices []string) (string, bool) {
	best, shortest := "", max(2, len(word)/3)+1
	for _, choice := range slices.Sorted(slices.Values(choices)) {
		a, b := strings.ToLower(word), strings.ToLower(choice)
		distance := levenshtein.ComputeDistance(a, b)
		if len(a) > 2 && strings.HasPrefix(b, a) {
			distance = min(distance, 2)
		}
		if distance < shortest {
			best, shortest = choice, distance
		}
	}
	return best, best != ""
}

// Hint is a remedy for an unknown word: the nearest choice, or else the first few.
func Hint(word string, choices []string) string {
	if nearest, ok := Nearest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	const most = 12
	sorted := slices.Sorted(slices.Values(choices))
	switch {
	case len(sorted) == 0:
		return "there are none"
	case len(sorted) > most:
		sorted = append(sorted[:most], "...")
	}
	return "choose from " + strings.Join(sorted, ", ")
}
