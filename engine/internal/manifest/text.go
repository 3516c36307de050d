package manifest

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file's content as UTF-8 with no byte-order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		const message = "the file is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8"
		return nil, errorAt(lineAt(text, len(text)), message)
	}
	return withoutLoneCarriageReturns(text), nil
}

// withoutLoneCarriageReturns is needed because YAML takes one for the end of a line, and Split must do so too.
func withoutLoneCarriageReturns(text []byte) []byte {
	if bytes.Count(text, []byte("\r")) == bytes.Count(text, []byte("\r\n")) {
		return text
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
}

// OnlyDocument prepares a YAML file for a parser that reads only the first document, even if that is empty. If the
// file has one document with content, OnlyDocument returns it alone, on the same lines as before. Any other file
// is returned as it is, and the parser reports what is wrong with it.
func OnlyDocument(data []byte) []byte {
	docs, _ := Split("", data)
	if len(docs) != 1 {
		return data
	}
	return append(bytes.Repeat([]byte("\n"), docs[0].Line-1), docs[0].text...)
}
