package view

import (
	"cmp"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Definitions lists applications with what they deploy.
func (p *Printer) Definitions(all []model.Definition) {
	type row = model.Definition
	type source = model.DefinedSource
	ofSources := func(part func(source) string) func(row) string {
		return func(d row) string {
			parts := make([]string, len(d.Sources))
			for i, s := range d.Sources {
				parts[i] = part(s)
			}
			return strings.Join(parts, ",")
		}
	}
	list(p, all, []column[row]{
		{"NAME", always, func(d row) string { return d.Name }},
		{"SYNC", always, func(d row) string { return string(d.Sync) }},
		{"HEALTH", always, func(d row) string { return string(d.Health) }},
		{"POLICY", always, syncPolicy},
		{"NAMESPACE", always, func(d row) string { return d.Namespace }},
		{"REPOSITORY", always, ofSources(func(s source) string { return s.RepoURL })},
		{"PATH OR CHART", always, ofSources(func(s source) string { return cmp.Or(s.Chart, s.Path) })},
		{"FOLLOWS", always, ofSources(func(s source) string { return cmp.Or(s.TargetRevision, "HEAD") })},
		{"FILE", ifWide, func(d row) string { return d.File }},
	})
}

func syncPolicy(d model.Definition) string {
	switch {
	case d.PausedBy != "":
		return strings.ToLower(string(d.PausedBy))
	case d.Automated == nil:
		return ""
	case *d.Automated:
		return "automated"
	}
	return "manual"
}
