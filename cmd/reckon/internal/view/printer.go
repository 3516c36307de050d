// Package view presents what the engine and the store return.
//
// Text from git or a cluster stays text: a terminal gets no control sequence
// from it, and a spreadsheet no formula.
package view

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/reckon-cd/reckon/store/model"
)

// Format is a value of the -o flag.
type Format string

// The formats.
const (
	Table Format = "table"
	Wide  Format = "wide"
	JSON  Format = "json"
	YAML  Format = "yaml"
	CSV   Format = "csv"
)

// Formats lists every format.
var Formats = []Format{Table, Wide, JSON, YAML, CSV}

// Printer writes results. It keeps the first error of any write for Err.
type Printer struct {
	Out    io.Writer
	Format Format
	Colour bool
	// Now is what ages count back from, and its zone is that of all times shown.
	Now time.Time
	// Past is set when what is shown is of another moment, so that ages would mislead.
	Past bool
	// widths is not nil once Follow has begun a stream. It holds the widths of the stream's columns.
	widths []int
	err    error
}

// Err is the first error met in writing.
func (p *Printer) Err() error { return p.err }

func (p *Printer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// ForPeople reports whether the format is one to read rather than to parse.
func (p *Printer) ForPeople() bool { return p.Format == Table || p.Format == Wide }

// printf writes text that is clean already.
func (p *Printer) printf(format string, values ...any) {
	_, err := fmt.Fprintf(p.Out, format, values...)
	p.fail(err)
}

// Line writes one line of text.
func (p *Printer) Line(format string, values ...any) {
	p.printf("%s\n", Clean(fmt.Sprintf(format, values...)))
}

func unsafeRune(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// Clean makes text safe for one line of a terminal.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return ' '
		case unsafeRune(r):
			return -1
		}
		return r
	}, escapeSequence.ReplaceAllString(text, ""))
}

var escapeSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(\a|\x1b\\)`)

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	bold   colour = "1"
)

var colours = map[string]colour{
	string(model.Synced):    green,
	string(model.Healthy):   green,
	string(model.Succeeded): green,

	string(model.OutOfSync):   yellow,
	string(model.Progressing): yellow,
	string(model.Suspended):   yellow,
	string(model.Running):     yellow,
	string(model.Interrupted): yellow,
	string(model.Missing):     yellow,
	stale:                     yellow,

	string(model.SyncUnknown): red,
	string(model.Degraded):    red,
	string(model.Failed):      red,
	string(model.Refused):     red,
}

func (p *Printer) paint(c colour, text string) string {
	if !p.Colour || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
