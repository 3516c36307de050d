package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Statuses lists applications, and under the table what needs attention.
func (p *Printer) Statuses(statuses []model.Status) {
	type row = model.Status
	target := func(s row) string { return s.Target }
	list(p, statuses, []column[row]{
		{"NAME", always, func(s row) string { return s.Name }},
		{"TARGET", targetVisibility(statuses, target), target},
		{"SYNC", always, func(s row) string { return string(s.Sync) }},
		{"HEALTH", always, func(s row) string { return string(s.Health) }},
		{"REVISION", always, func(s row) string { return p.revisions(s.Revisions) }},
		{"LAST SYNCED", ifWide, func(s row) string { return model.ShortSHA(s.SyncedRevision) }},
		{"LAST LOADED", ifUsed, func(s row) string { return lastLoaded(s.LastGood) }},
		{"RECONCILED", always, func(s row) string { return p.Ago(s.ReconciledAt) }},
		{"OBSERVED", always, func(s row) string { return p.Ago(s.ObservedAt) }},
		{"OBJECTS", ifWide, func(s row) string { return number(len(s.Resources)) }},
	})
	listConditions(p, statuses, func(s row) (string, []model.Condition) {
		return s.Name, slices.Concat(s.Conditions, mainCause(s.Causes))
	})
}

// mainCause puts the first of an application's causes, if it has any, in the form of a condition.
func mainCause(causes []model.Cause) []model.Condition {
	if len(causes) == 0 {
		return nil
	}
	return []model.Condition{{Type: "Cause", Message: causes[0].String() + model.AndMore(len(causes)-1)}}
}

// listConditions writes the conditions of a table's rows under it. Rows with the same condition share a line, since
// one outage affects many applications.
func listConditions[T any](p *Printer, rows []T, of func(T) (name string, conditions []model.Condition)) {
	const maxNames = 3
	if !p.ForPeople() {
		return
	}
	var order []model.Condition
	names := map[model.Condition][]string{}
	for _, row := range rows {
		name, conditions := of(row)
		for _, c := range conditions {
			if names[c] == nil {
				order = append(order, c)
			}
			names[c] = append(names[c], name)
		}
	}

	if len(order) > 0 {
		p.Line("")
	}
	for _, c := range order {
		who := strings.Join(names[c][:min(len(names[c]), maxNames)], ", ")
		if more := len(names[c]) - maxNames; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		p.Line("%s: %s: %s", who, c.Type, c.Message)
	}
}

// lastLoaded shows the last revision that could be loaded, and how the cluster compares with it. Its JSON key is
// lastGood, but people take that for a revision that was Healthy, which it need not have been.
func lastLoaded(g *model.LastGood) string {
	if g == nil {
		return ""
	}
	return model.ShortSHA(g.Revision) + "/" + string(g.Sync)
}

// Status shows one application with its resources.
func (p *Printer) Status(s model.Status) {
	if !p.ForPeople() {
		Data(p, []model.Status{s})
		return
	}
	p.pairs(
		"Name", s.Name,
		"Target", s.Target,
		"Sync", string(s.Sync),
		"Health", string(s.Health),
		"Revision", strings.Join(s.Revisions, ", "),
		"Last loaded", lastLoaded(s.LastGood),
		"Last synced", s.SyncedRevision,
		"Last healthy", textIf(s.Health != model.Healthy, p.lastHealthy(s.LastHealthy)),
		"Images", strings.Join(s.Images, ", "),
		"Reconciled", p.timeAndAge(s.ReconciledAt),
		"Observed", p.timeAndAge(s.ObservedAt),
	)
	if len(s.Conditions)+len(s.Causes) > 0 {
		p.Line("")
	}
	for _, c := range s.Conditions {
		p.Line("%s: %s", c.Type, c.Message)
	}
	for _, cause := range s.Causes {
		p.Line("Cause: %s", cause)
	}
	if len(s.Resources) == 0 {
		return
	}

	p.Line("")
	type row = model.Resource
	list(p, s.Resources, append(keyColumns(func(r row) model.ResourceKey { return r.ResourceKey }), []column[row]{
		{"SYNC", always, func(r row) string { return string(r.Sync) }},
		{"HEALTH", always, func(r row) string { return string(r.Health) }},
		{"NOTE", ifUsed, note},
	}...))
}

func (p *Printer) timeAndAge(t model.Time) string {
	if t == 0 {
		return "never"
	}
	if p.Past {
		return p.When(t)
	}
	return p.When(t) + " (" + p.Ago(t) + ")"
}

func keyColumns[T any](key func(T) model.ResourceKey) []column[T] {
	return []column[T]{
		{"GROUP", ifWide, func(row T) string { return key(row).Group }},
		{"KIND", always, func(row T) string { return key(row).Kind }},
		{"NAMESPACE", always, func(row T) string { return key(row).Namespace }},
		{"NAME", always, func(row T) string { return key(row).Name }},
	}
}

func note(r model.Resource) string {
	switch {
	case r.Difference == model.Extra:
		return withDetail("not in git", "; ", r.Message)
	case len(r.Fields) > 0:
		return withDetail("differs in "+paths(r.Fields), "; ", r.Message)
	}
	return r.Message
}

func paths(fields []model.FieldDiff) string {
	switch len(fields) {
	case 0:
		return ""
	case 1:
		return fields[0].Path
	}
	return fmt.Sprintf("%s and %d more", fields[0].Path, len(fields)-1)
}
