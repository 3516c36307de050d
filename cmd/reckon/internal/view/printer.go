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
	// widths is set once a stream has begun, and holds its table's.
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
	string(model.Synced): green, string(model.Healthy): green, string(model.Succeeded): green,
	string(model.OutOfSync): yellow, string(model.Progressing): yellow, string(model.Suspended): yellow,
	string(model.Running): yellow, string(model.Interrupted): yellow, string(model.Missing): yellow,
	string(model.SyncUnknown): red, string(model.Degraded): red, string(model.Failed): red, string(model.Refused): red,
}

func (p *Printer) paint(c colour, text string) string {
	if !p.Colour || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// When shows a time in the printer's zone.
func (p *Printer) When(t model.Time) string {
	if t == 0 {
		return ""
	}
	return t.Std().In(p.Now.Location()).Format(time.DateTime)
}

// Ago shows how long ago a time was.
func (p *Printer) Ago(t model.Time) string {
	switch age := p.Now.Sub(t.Std()); {
	case t == 0:
		return "never"
	case p.Past, age < -time.Second:
		// An age is negative if the clock has been set back since.
		return p.When(t)
	default:
		return Span(age.Truncate(time.Second)) + " ago"
	}
}

// Span shows a length of time in at most two units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeUnit)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d <= 0:
		return "0s"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, "m", time.Second, "s")
	case d < day:
		return two(time.Hour, "h", time.Minute, "m")
	default:
		return two(day, "d", time.Hour, "h")
	}
}

// Count reads "1 object" or "3 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// shorten cuts text for a narrow table; the wide one shows it whole.
func (p *Printer) shorten(text string) string {
	if p.Format != Wide {
		text = address.ReplaceAllString(text, "fetch: ")
	}
	return p.cut(text, 60)
}

// address matches the start of an error that would leave no room for its cause.
var address = regexp.MustCompile(`^fetch \S+: `)

func (p *Printer) cut(text string, most int) string {
	if runes := []rune(Clean(text)); p.Format != Wide && len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return text
}

// revision abbreviates a commit, except in the wide table.
func (p *Printer) revision(sha string) string {
	if p.Format == Wide {
		return sha
	}
	return model.ShortSHA(sha)
}

func (p *Printer) revisions(all []string) string {
	shown := make([]string, len(all))
	for i, revision := range all {
		shown[i] = p.revision(revision)
	}
	return strings.Join(shown, ",")
}
