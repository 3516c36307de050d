package view

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// When shows a time in the printer's zone.
func (p *Printer) When(t model.Time) string {
	if t == 0 {
		return ""
	}
	return t.Std().In(p.Now.Location()).Format(time.DateTime)
}

// Ago shows how long ago a time was.
func (p *Printer) Ago(t model.Time) string {
	if t == 0 {
		return "never"
	}
	// An age is negative if the clock has been set back since.
	age := p.Now.Sub(t.Std())
	if p.Past || age < -time.Second {
		return p.When(t)
	}
	return Span(age.Truncate(time.Second)) + " ago"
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

// textIf returns text if a condition holds, and otherwise nothing.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// withDetail appends a separator and a detail to text, unless the detail is empty.
func withDetail(text, separator, detail string) string {
	return text + textIf(detail != "", separator+detail)
}

// These are the widths at which a narrow table cuts its cells.
const (
	maxMessageWidth = 60
	maxListWidth    = 40
	maxValueWidth   = 30
)

// shorten cuts text for a narrow table; the wide one shows it whole.
func (p *Printer) shorten(text string) string {
	if p.Format != Wide {
		text = fetchPrefix.ReplaceAllString(text, "fetch: ")
	}
	return p.cut(text, maxMessageWidth)
}

// fetchPrefix matches the start of an error that would leave no room for its cause.
var fetchPrefix = regexp.MustCompile(`^fetch \S+: `)

// cut limits text to a number of characters, except in the wide table.
func (p *Printer) cut(text string, limit int) string {
	const ellipsis = "..."
	if runes := []rune(Clean(text)); p.Format != Wide && len(runes) > limit {
		return string(runes[:limit-len(ellipsis)]) + ellipsis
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
