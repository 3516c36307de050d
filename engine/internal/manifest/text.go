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
	text, err := decodeByteOrderMark(data)
	if err != nil {
		return nil, errorAt(1, "the file is not valid UTF-16; save it as UTF-8")
	}
	if !isText(text) {
		const message = "the file is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8"
		return nil, errorAt(firstBinaryLine(text), message)
	}

	if bytes.Count(text, []byte("\r")) > bytes.Count(text, []byte("\r\n")) {
		// YAML takes a lone carriage return for the end of a line, so Split must see a line end there too.
		text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	}
	return text, nil
}

// decodeByteOrderMark removes a byte-order mark, and converts the text to UTF-8 if the mark says that it is UTF-16.
func decodeByteOrderMark(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		return decoded, err
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func firstBinaryLine(data []byte) int {
	number := 1
	for line := range bytes.Lines(data) {
		if !isText(line) {
			break
		}
		number++
	}
	return number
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
