package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Drifts lists the changes in the cluster that git did not bring. With whole set, each has all its fields under it.
func (p *Printer) Drifts(drifts []model.Drift, whole bool) {
	if whole && p.ForPeople() {
		for i, d := range drifts {
			if i > 0 {
				p.Line("")
			}
			p.Line("%s %s: %s", p.When(d.DetectedAt), d.App, DescribeDrift(d))
			if len(d.Fields) > 0 {
				p.Line("  %s", gitToClusterSides)
			}
			p.fields(GitToCluster(d.Fields))
		}
		return
	}
	list(p, drifts, p.driftColumns())
}

func (p *Printer) driftColumns() []column[model.Drift] {
	type row = model.Drift
	return slices.Concat([]column[row]{
		{"ID", ifWide, func(d row) string { return number(d.ID) }},
		{"DETECTED", always, func(d row) string { return p.When(d.DetectedAt) }},
		{"APP", always, func(d row) string { return d.App }},
	}, keyColumns(func(d row) model.ResourceKey { return d.ResourceKey }), []column[row]{
		{"TYPE", always, func(d row) string { return string(d.Type) }},
		{"BY", always, func(d row) string { return d.Manager }},
		{"CHANGED", ifWide, func(d row) string { return p.When(d.ChangedAt) }},
		{"COUNT", always, func(d row) string { return number(d.Count) }},
		{"ENDED", always, Ending},
		{"FIELDS (GIT -> CLUSTER)", always, func(d row) string { return p.fieldSummary(d.Fields) }},
	})
}

// DescribeDrift says in sentences who did what to an object, how often, and how that ended.
func DescribeDrift(d model.Drift) string {
	action := string(d.Type)
	if d.Type == model.DriftAdded {
		action = "added " + Count(len(d.Fields), "field") + " to"
	}
	text := fmt.Sprintf("%s %s %s", cmp.Or(d.Manager, "Someone"), action, d.ResourceKey)
	if d.Count > 1 {
		text += fmt.Sprintf(" %d times", d.Count)
	}
	if d.ResolvedAt == 0 {
		return text + ". The change is still in effect."
	}
	return text + ". The change was " + Ending(d) + "."
}

// Ending says how and when a drift ended.
func Ending(d model.Drift) string {
	if d.ResolvedAt == 0 {
		return "open"
	}
	return string(d.Resolution) + " after " + Span(d.ResolvedAt.Sub(d.DetectedAt))
}

// fieldSummary shows the first field as git has it and as it became. The wide table shows all.
func (p *Printer) fieldSummary(fields []model.FieldDiff) string {
	var parts []string
	value := func(v json.RawMessage) string { return p.cut(cmp.Or(readable(v), "(none)"), maxValueWidth) }
	for i, f := range fields {
		if i == 1 && p.Format != Wide {
			return fmt.Sprintf("%s, and %d more", parts[0], len(fields)-1)
		}
		parts = append(parts, f.Path+": "+value(f.Desired)+" -> "+value(f.Live))
	}
	return strings.Join(parts, ", ")
}

// Blame lists the events of one object's life.
func (p *Printer) Blame(events []model.Event) {
	type row = model.Event
	list(p, events, []column[row]{
		{"TIME", always, func(e row) string { return p.When(e.At) }},
		{"APP", always, func(e row) string { return e.App }},
		{"EVENT", always, func(e row) string { return string(e.Type) }},
		{"REVISION", always, func(e row) string { return p.revision(e.Revision) }},
		{"BY", always, func(e row) string { return cmp.Or(e.Author, e.Manager, string(e.Trigger)) }},
		{"WHAT", always, p.DescribeEvent},
	})
}

// DescribeEvent says what happened to an object.
func (p *Printer) DescribeEvent(e model.Event) string {
	switch e.Type {
	case model.CommitEvent:
		return withDetail(e.Action, ": ", e.Subject)
	case model.SpecEvent:
		return e.Action + " by the Application, a remote base or the cluster's APIs"
	case model.SecretEvent:
		return e.Action + " where it is kept"
	case model.DriftEvent:
		return withDetail(e.Action, ": ", p.fieldSummary(e.Fields)) + " (" + cmp.Or(e.Result, "open") + ")"
	case model.HealthEvent:
		return withDetail(e.Action, ": ", p.shorten(e.Message))
	}

	outcome := e.Action + " " + e.Result
	if e.Result == string(model.Done) {
		outcome = pastTense[model.Action(e.Action)]
	}
	return withDetail(outcome+" in sync "+number(e.SyncID), ": ", p.shorten(e.Message))
}
