package render

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// shortestPiece is the length below which finding a text somewhere in the data proves nothing.
const shortestPiece = 4

// messageItem matches one word, name or value in a message.
var messageItem = regexp.MustCompile(`[^\s"'=]+`)

// libraryWords are those in which the functions of Helm and Jsonnet give a cause. They are shown even if the data has
// them too. A word that is missing here only makes a message vaguer.
var libraryWords = strings.Fields(`
	argument arguments array base base64 bool boolean bounds byte cannot certificate character comparison convert
	data decode decoding does element error exceeded exist expected field find float64 found frames function illegal
	incompatible index input int64 integer interface invalid json length list missing must null number object
	operator parse parsing pointer range regexp runtime secret semantic slice stack string syntax time type types
	unable unexpected unknown unmarshal untyped value variable version with zero`)

// origins tells the code that a tool was given from its data.
type origins struct {
	code strings.Builder
	data []string
	// codeWords is made from code when it is first needed.
	codeWords map[string]bool
}

// isData reports whether a word is missing from the code, and so can only have come from elsewhere.
func (o *origins) isData(word string) bool {
	if o.codeWords == nil {
		o.codeWords = map[string]bool{}
		for _, word := range wordsOfCode(o.code.String()) {
			o.codeWords[word] = true
		}
	}
	return !o.codeWords[word]
}

// maskCause hides the data in a function's complaint about its argument. The argument may have been cut, encoded or
// put in another case, and may have no quotes, so a search for the values would miss it. A word is shown only if the
// code or the library has it, or if it is a plain word that is nowhere in the data.
func (o *origins) maskCause(cause string) string {
	data := strings.ToLower(strings.Join(o.data, "\n"))
	isKnown := func(word string) bool {
		return !o.isData(word) || slices.Contains(libraryWords, strings.ToLower(word))
	}
	isInData := func(text string) bool {
		isPiece := len(text) >= shortestPiece && strings.Contains(data, strings.ToLower(text))
		return isPiece || slices.Contains(o.data, text)
	}

	return messageItem.ReplaceAllStringFunc(cause, func(item string) string {
		unknown := slices.DeleteFunc(secrets.Words(item), isKnown)
		isSuspect := func(word string) bool { return !secrets.IsOrdinary(word) || isInData(word) }
		if len(unknown) > 0 && isInData(strings.Trim(item, ".,:;()[]")) || slices.ContainsFunc(unknown, isSuspect) {
			return secrets.Hidden
		}
		return item
	})
}
