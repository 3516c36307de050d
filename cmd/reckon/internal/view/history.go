package view

import (
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// History lists comparisons, each on a line of its own.
func (p *Printer) History(lines []model.Comparison) {
	type row = model.Comparison
	// A stream keeps the columns that it began with.
	target := ifWide
	if p.widths == nil {
		target = targetVisibility(lines, func(c row) string { return c.Target })
	}
	observed := column[row]{"OBSERVED", always, func(c row) string { return p.When(c.ObservedAt) }}
	list(p, lines, p.historyColumns(observed, target,
		column[row]{"ASKED GIT", always, askedGit},
		column[row]{"COUNT", ifUsed, func(c row) string { return textIf(c.Count > 1, number(c.Count)) }},
	))
}

// FoldedHistory lists the states that applications have been in. ends says, by a line's ID, how each has ended.
func (p *Printer) FoldedHistory(lines []model.Comparison, ends map[int64]model.OutcomeEnd) {
	type row = model.Comparison
	target := targetVisibility(lines, func(c row) string { return c.Target })
	since := column[row]{"SINCE", always, func(c row) string { return p.When(c.Since) }}
	list(p, lines, p.historyColumns(since, target,
		column[row]{"FOR", always, func(c row) string { return lasted(c, ends[c.ID]) }},
		column[row]{"COMPARISONS", always, func(c row) string { return number(c.Count) }},
		column[row]{"ASKED GIT", ifWide, askedGit},
		column[row]{"OBSERVED", ifWide, func(c row) string { return p.When(c.ObservedAt) }},
	))
}

// historyColumns puts the columns that both listings have around those that only one has.
func (p *Printer) historyColumns(
	when column[model.Comparison], target visibility, own ...column[model.Comparison],
) []column[model.Comparison] {
	type row = model.Comparison
	return slices.Concat([]column[row]{
		{"ID", ifWide, func(c row) string { return number(c.ID) }},
		when,
		{"APP", always, func(c row) string { return c.App }},
		{"TARGET", target, func(c row) string { return c.Target }},
		{"SYNC", always, func(c row) string { return string(c.Sync) }},
		{"HEALTH", always, func(c row) string { return string(c.Health) }},
		{"REVISION", always, func(c row) string { return p.revisions(c.Revisions) }},
	}, own, []column[row]{
		{"RECONCILED", ifWide, func(c row) string { return p.When(c.ReconciledAt) }},
		{"LAST LOADED", ifUsed, func(c row) string { return lastLoaded(c.LastGood) }},
		{"CONDITIONS", ifUsed, conditionTypes},
		{"ERROR", ifUsed, func(c row) string { return p.shorten(c.Error) }},
	})
}

// askedGit puts a comparison's level into plain words.
func askedGit(c model.Comparison) string {
	if c.Level == model.Latest {
		return "yes"
	}
	return "no"
}

// lasted says how long a state held. It is empty for one that was seen once, by a reckon that then stopped.
func lasted(c model.Comparison, end model.OutcomeEnd) string {
	length := end.At.Sub(c.Since)
	if end.StillHolds {
		return Span(max(length, time.Second)) + " so far"
	}
	return textIf(length > 0, Span(length))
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
		p.History(lines)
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
