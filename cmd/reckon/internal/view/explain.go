package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// These keep an explanation to about a screen. The wide format has everything.
const (
	shownLogLines  = 10
	shownResources = 5
	shownChanges   = 8
)

// Explanation says why an application is as it is.
func (p *Printer) Explanation(e model.Explanation) {
	if !p.ForPeople() {
		Data(p, []model.Explanation{e})
		return
	}

	p.headline(e)
	p.problems(e)
	for _, cause := range e.Causes {
		p.cause(cause)
	}
	p.lastChange(e)

	p.Line("")
	p.pairs(
		"Revision", p.revisions(e.Revisions),
		"Last healthy", cmp.Or(p.lastHealthy(e.LastHealthy), "none"),
		"Images", strings.Join(e.Images, ", "),
	)
	if len(e.Try) > 0 {
		p.heading("Try")
	}
	for _, advice := range e.Try {
		p.Line("  %s  # %s", advice.Command, advice.Why)
	}
}

func (p *Printer) heading(format string, values ...any) {
	p.printf("\n%s\n", p.paint(bold, Clean(fmt.Sprintf(format, values...))+":"))
}

func (p *Printer) headline(e model.Explanation) {
	verb, since := "is", "It has not been Synced and Healthy since"
	if p.Past {
		verb, since = "was", "It had not been Synced and Healthy since"
	}
	if e.Good() {
		since = strings.Replace(since, "not been", "been", 1)
	}
	sync, health := string(e.Sync), string(e.Health)
	p.printf("%s %s %s and %s.", e.Name, verb, p.paint(colours[sync], sync), p.paint(colours[health], health))
	if e.Since != 0 {
		p.printf(" %s %s.", since, p.timeAndAge(e.Since))
	}
	p.printf("\n")
}

func (p *Printer) problems(e model.Explanation) {
	if len(e.Conditions)+len(e.Resources) > 0 {
		p.Line("")
	}
	for _, c := range e.Conditions {
		p.Line("%s: %s", c.Type, c.Message)
	}
	resources, more := firstOf(p, e.Resources, shownResources)
	for _, r := range resources {
		p.Line("%s %s", r.ResourceKey, DescribeResource(r))
	}
	p.andMore(more, "object")
}

// firstOf returns the items that fit in a narrow explanation, and the number of the others.
func firstOf[T any](p *Printer, items []T, limit int) (first []T, more int) {
	if p.Format == Wide || len(items) <= limit {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

func (p *Printer) andMore(n int, noun string) {
	if n > 0 {
		p.Line("  ... and %s; -o wide shows all", Count(n, "more "+noun))
	}
}

// DescribeResource says what is amiss with a resource, in words that follow its name.
func DescribeResource(r model.Resource) string {
	var parts []string
	switch r.Difference {
	case model.Absent:
		parts = append(parts, "is in git, but not in the cluster")
	case model.Extra:
		parts = append(parts, "is in the cluster, but not in git")
	case model.Changed:
		parts = append(parts, withDetail("differs from git", " in ", paths(r.Fields)))
	}
	if r.Health != model.Healthy && r.Difference != model.Absent {
		parts = append(parts, "is "+string(r.Health))
	}
	return withDetail(strings.Join(parts, ", and "), ": ", r.Message)
}

func (p *Printer) cause(c model.ExplainedCause) {
	title := "Cause"
	if c.RolledBack {
		title = "Cause of the rollback"
	}
	p.heading("%s, first seen %s", title, p.timeAndAge(c.FirstSeenAt))
	p.Line("  %s%s", textIf(c.Hook, "The hook "), c.Cause)

	lines := slices.Collect(strings.Lines(c.Log))
	if p.Format != Wide && len(lines) > shownLogLines {
		p.Line("  | ... %s; -o wide shows them", Count(len(lines)-shownLogLines, "earlier line"))
		lines = lines[len(lines)-shownLogLines:]
	}
	for _, line := range lines {
		p.Line("  | %s", strings.TrimRight(line, "\r\n"))
	}
}

func (p *Printer) lastChange(e model.Explanation) {
	change := e.LastChange
	if change == nil {
		return
	}
	const title = "Last change, sync %d (%s, %s) at %s"
	p.heading(title, change.SyncID, change.Trigger, change.Phase, p.When(change.StartedAt))
	for _, commit := range change.Commits {
		p.Line("  %s", withDetail(withDetail(p.revision(commit.SHA), " by ", commit.Author), ": ", commit.Subject))
	}

	var lines []string
	for _, object := range e.Changes {
		if len(object.Fields) == 0 {
			lines = append(lines, fmt.Sprintf("%s was %s", object.ResourceKey, pastTense[object.Action]))
		}
		for _, field := range object.Fields {
			lines = append(lines, fmt.Sprintf("%s %s", object.ResourceKey, p.fieldChange(field)))
		}
	}
	lines, more := firstOf(p, lines, shownChanges)
	for _, line := range lines {
		p.Line("  %s", line)
	}
	p.andMore(more, "change")
}

func (p *Printer) fieldChange(f model.FieldChange) string {
	value := func(v json.RawMessage) string {
		return p.cut(cmp.Or(readable(model.Present(v)), "(none)"), maxMessageWidth)
	}
	return f.Path + ": " + value(f.Before) + " -> " + value(f.After)
}

func (p *Printer) lastHealthy(last *model.LastHealthy) string {
	if last == nil {
		return ""
	}
	return p.revision(last.Revision) + ", Healthy at " + p.When(last.At)
}
