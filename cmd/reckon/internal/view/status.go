package view

import (
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Statuses lists applications, and under the table what needs attention.
func (p *Printer) Statuses(statuses []model.Status) {
	type row = model.Status
	list(p, statuses, []column[row]{
		{"NAME", always, func(s row) string { return s.Name }},
		{"TARGET", targetShowing(statuses, func(s row) string { return s.Target }), func(s row) string { return s.Target }},
		{"SYNC", always, func(s row) string { return string(s.Sync) }},
		{"HEALTH", always, func(s row) string { return string(s.Health) }},
		{"REVISION", always, func(s row) string { return p.revisions(s.Revisions) }},
		{"LAST SYNC", ifWide, func(s row) string { return model.ShortSHA(s.SyncedRevision) }},
		{"LAST GOOD", ifUsed, func(s row) string { return lastGood(s.LastGood) }},
		{"RECONCILED", always, func(s row) string { return p.Ago(s.ReconciledAt) }},
		{"OBSERVED", always, func(s row) string { return p.Ago(s.ObservedAt) }},
		{"OBJECTS", ifWide, func(s row) string { return number(len(s.Resources)) }},
	})
	if p.ForPeople() {
		p.sharedConditions(statuses)
	}
}

// sharedConditions says each thing once: one outage is the same for many applications.
func (p *Printer) sharedConditions(statuses []model.Status) {
	var order []model.Condition
	names := map[model.Condition][]string{}
	for _, s := range statuses {
		for _, c := range s.Conditions {
			if names[c] == nil {
				order = append(order, c)
			}
			names[c] = append(names[c], s.Name)
		}
	}
	for i, c := range order {
		const most = 3
		who := strings.Join(names[c][:min(len(names[c]), most)], ", ")
		if more := len(names[c]) - most; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		if i == 0 {
			p.Line("")
		}
		p.Line("%s: %s: %s", who, c.Type, c.Message)
	}
}

func lastGood(g *model.LastGood) string {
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
	moment := func(t model.Time) string {
		if t == 0 {
			return "never"
		} else if p.Past {
			return p.When(t)
		}
		return p.When(t) + " (" + p.Ago(t) + ")"
	}
	p.pairs("Name", s.Name, "Target", s.Target, "Sync", string(s.Sync), "Health", string(s.Health),
		"Revision", strings.Join(s.Revisions, ", "), "Last good", lastGood(s.LastGood), "Last sync", s.SyncedRevision,
		"Reconciled", moment(s.ReconciledAt), "Observed", moment(s.ObservedAt))
	for i, c := range s.Conditions {
		if i == 0 {
			p.Line("")
		}
		p.Line("%s: %s", c.Type, c.Message)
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
		return strings.TrimSuffix("not in git; "+r.Message, "; ")
	case len(r.Fields) > 0:
		return strings.TrimSuffix("differs in "+paths(r.Fields)+"; "+r.Message, "; ")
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
