package model

import (
	"fmt"
	"strings"
)

// Clip keeps the start and the end of a long message, since the API server may quote a whole object.
func Clip(message string) string {
	const head, tail = 1200, 300
	if len(message) > head+tail {
		message = message[:head] + " [...] " + message[len(message)-tail:]
	}
	return strings.ToValidUTF8(message, "")
}

// AndMore returns the end of a message that names one item and leaves out n others. It is empty if there are none.
func AndMore(n int) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}
