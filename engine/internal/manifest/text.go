package manifest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file's content as UTF-8 with no byte-order mark.
func Text(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		if err != nil {
			return nil, &Error{1, "the file is not valid UTF-16; save it as UTF-8"}
		}
		data = decoded
	default:
		data = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		if bytes.Count(data, []byte("\r")) > bytes.Count(data, []byte("\r\n")) {
			// YAML takes a lone CR for the end of a line, and so must what splits documents.
			data = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
		}
		return data, nil
	}
	line := 1
	for text := range bytes.Lines(data) {
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			break
		}
		line++
	}
	return nil, &Error{line, "the file is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8"}
}

// Sole returns the one document of a YAML file on the lines that it had, for a parser that reads only a file's
// first, even if that is empty. Any other file is returned as it is.
func Sole(data []byte) []byte {
	docs, _ := Split("", data)
	if len(docs) != 1 {
		return data
	}
	return append(bytes.Repeat([]byte("\n"), docs[0].Line-1), docs[0].text...)
}
