package view

import (
	"fmt"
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
		target = targetShowing(lines, func(c row) string { return c.Target })
	}
	whenFolded := func(c row, text string) string {
		if folded || c.Count > 1 {
			return text
		}
		return ""
	}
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

// conditionTypes leaves out the one that the error stands for.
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

// Syncs lists operations.
func (p *Printer) Syncs(syncs []model.Sync) {
	type row = model.Sync
	list(p, syncs, []column[row]{
		{"ID", always, func(s row) string { return number(s.ID) }},
		{"STARTED", always, func(s row) string { return p.When(s.StartedAt) }},
		{"APP", always, func(s row) string { return s.App }},
		{"TRIGGER", always, func(s row) string { return string(s.Trigger) }},
		{"REVISION", always, func(s row) string { return p.revision(s.Revision) }},
		{"PHASE", always, func(s row) string { return string(s.Phase) }},
		{"TOOK", always, took},
		{"CHANGES", always, changes},
		{"MESSAGE", ifUsed, func(s row) string { return p.shorten(s.Message) }},
	})
}

func took(s model.Sync) string {
	if s.FinishedAt == 0 || s.Phase == model.Interrupted {
		return ""
	}
	return Span(s.FinishedAt.Sub(s.StartedAt))
}

var pastTense = map[model.Action]string{model.Update: "updated", model.Create: "created", model.Adopt: "adopted", model.Prune: "pruned", model.RunHook: "ran"}

func changes(s model.Sync) string {
	var parts []string
	for _, action := range model.Actions {
		if n := s.Count(action); n > 0 {
			part := fmt.Sprintf("%d %s", n, pastTense[action])
			if action == model.RunHook {
				part = Count(n, "hook")
			}
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 && s.Phase != model.Running {
		return "none"
	}
	return strings.Join(parts, ", ")
}

// Sync shows one operation, resource by resource.
func (p *Printer) Sync(s model.Sync) {
	if !p.ForPeople() {
		Data(p, []model.Sync{s})
		return
	}
	id, changed := number(s.ID), changes(s)
	if s.StartedAt == 0 {
		id, changed = "dry run", ""
	} else if s.ID == 0 {
		id = ""
	}
	staged := slices.ContainsFunc(s.Resources, func(step model.Step) bool { return step.Stage != model.SyncStage || step.Wave != 0 })
	p.pairs("Sync", id, "App", s.App, "Trigger", string(s.Trigger), "Revision", s.Revision, "Phase", string(s.Phase),
		"Started", p.When(s.StartedAt), "Took", took(s), "Changes", changed, "Message", s.Message)
	if len(s.Resources) == 0 {
		return
	}
	p.Line("")
	type row = model.Step
	list(p, s.Resources, append(keyColumns(func(s row) model.ResourceKey { return s.ResourceKey }), []column[row]{
		{"WAVE", ifUsed, func(s row) string {
			if !staged {
				return ""
			}
			return string(s.Stage) + " " + number(s.Wave)
		}},
		{"ACTION", always, func(s row) string { return string(s.Action) }},
		{"RESULT", always, func(s row) string { return string(s.Result) }},
		{"MESSAGE", ifUsed, func(s row) string { return s.Message }},
	}...))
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
