package secrets

import (
	"regexp"
	"slices"
	"strings"
)

var (
	word = regexp.MustCompile(`[\pL\pN]+`)
	// ordinaryWord matches what could as well be a word of a message, or a small number.
	ordinaryWord = regexp.MustCompile(`^(\pL\p{Ll}{0,11}|.{0,5})$`)
)

// Words returns the runs of letters and digits in text.
func Words(text string) []string { return word.FindAllString(text, -1) }

// IsOrdinary reports whether text is so short, or so like a plain word, that finding it somewhere proves nothing.
func IsOrdinary(text string) bool { return ordinaryWord.MatchString(text) }

// RedactWords replaces each word of text for which hide is true.
func RedactWords(text string, hide func(word string) bool) string {
	// The text may have been redacted before.
	parts := strings.Split(text, Hidden)
	for i, part := range parts {
		parts[i] = word.ReplaceAllStringFunc(part, func(w string) string {
			if hide(w) {
				return Hidden
			}
			return w
		})
	}
	return strings.Join(parts, Hidden)
}

// RedactParts is Redact for the message of a tool, which may have cut a value up or folded its lines.
// It also removes each word of the values that is not ordinary.
func RedactParts(text string, values []string) string {
	distinctive := map[string]bool{}
	values = slices.Clone(values)
	for _, value := range values {
		for _, w := range Words(value) {
			distinctive[w] = !IsOrdinary(w)
		}
		// A message is put on one line, with single spaces.
		values = append(values, strings.Join(strings.Fields(value), " "))
	}
	return RedactWords(Redact(text, values), func(w string) bool { return distinctive[w] })
}
