package view

import (
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// History lists comparisons. With folded set, a line says since when its outcome held.
func (p *Printer) History(lines []model.Comparison, folded bool) {
	type row = model.Comparison
	// A stream keeps the columns that it began with.
	target := ifWide
	if p.widths == nil {
		target = targetVisibility(lines, func(c row) string { return c.Target })
	}
	whenFolded := func(c row, text string) string { return textIf(folded || c.Count > 1, text) }

	list(p, lines, []column[row]{
		{"ID", ifWide, func(c row) string { return number(c.ID) }},
		{"OBSERVED", always, func(c row) string { return p.When(c.ObservedAt) }},
		{"APP", always, func(c row) string { return c.App }},
		{"TARGET", target, func(c row) string { return c.Target }},
		{"LEVEL", always, func(c row) string { return string(c.Level) }},
		{"SYNC", always, func(c row) string { return string(c.Sync) }},
		{"HEALTH", always, func(c row) string { return string(c.Health) }},
		{"REVISION", always, func(c row) string { return p.revisions(c.Revisions) }},
		{"COUNT", ifUsed, func(c row) string { return whenFolded(c, number(c.Count)) }},
		{"FOR", ifUsed, func(c row) string { return whenFolded(c, Span(c.ObservedAt.Sub(c.Since))) }},
		{"RECONCILED", ifWide, func(c row) string { return p.When(c.ReconciledAt) }},
		{"LAST GOOD", ifUsed, func(c row) string { return lastGood(c.LastGood) }},
		{"CONDITIONS", ifUsed, conditionTypes},
		{"ERROR", ifUsed, func(c row) string { return p.shorten(c.Error) }},
	})
}

// conditionTypes lists a comparison's conditions, apart from the one that repeats its error.
func conditionTypes(c model.Comparison) string {
	var types []string
	for _, condition := range c.Conditions {
		if condition.Message != c.Error && !slices.Contains(types, string(condition.Type)) {
			types = append(types, string(condition.Type))
		}
	}
	return strings.Join(types, ",")
}

// Follow adds comparisons to a stream: a table or CSV with one header, an object
// of JSON to a line, or a YAML list that never ends.
func (p *Printer) Follow(lines []model.Comparison) {
	begun := p.widths != nil
	if !begun {
		p.widths = []int{}
	}
	switch {
	case p.Format == JSON:
		for _, line := range lines {
			p.printf("%s\n", p.json(line, ""))
		}
	case p.Format == CSV:
		writeCSV(p, lines, !begun)
	case len(lines) > 0:
		p.History(lines, false)
	}
}

// Notices lists what happened to the node.
func (p *Printer) Notices(notices []model.Notice) {
	type row = model.Notice
	list(p, notices, []column[row]{
		{"TIME", always, func(n row) string { return p.When(n.At) }},
		{"EVENT", always, func(n row) string { return string(n.Type) }},
		{"SUBJECT", ifUsed, func(n row) string { return n.Subject }},
		{"MESSAGE", always, func(n row) string { return n.Message }},
	})
}
