package view

import "github.com/reckon-cd/reckon/store/model"

// FileHealths lists the health of objects that were read from files.
func (p *Printer) FileHealths(rows []model.FileHealth) {
	type row = model.FileHealth
	list(p, rows, []column[row]{
		{"FILE", always, func(r row) string { return r.File }},
		{"GROUP", ifWide, func(r row) string { return r.Group }},
		{"KIND", always, func(r row) string { return r.Kind }},
		{"NAMESPACE", ifUsed, func(r row) string { return r.Namespace }},
		{"NAME", always, func(r row) string { return r.Name }},
		{"HEALTH", always, func(r row) string { return string(r.Health) }},
		{"MESSAGE", ifUsed, func(r row) string { return p.shorten(r.Message) }},
	})
}
