package view

import (
	"cmp"
	"strconv"
)

// Faults lists what a check of the database at path found.
func (p *Printer) Faults(path string, faults []string) {
	type fault struct {
		Message string `json:"message"`
	}
	plainList(p, faults, func(message string) fault { return fault{Message: message} })
	if p.ForPeople() && len(faults) == 0 {
		p.Line("%s is ok", path)
	}
}

// plainList prints texts as they are for people, and as rows for programs.
func plainList[Row any](p *Printer, texts []string, row func(string) Row) {
	if p.ForPeople() {
		for _, text := range texts {
			p.Line("%s", text)
		}
		return
	}
	rows := make([]Row, len(texts))
	for i, text := range texts {
		rows[i] = row(text)
	}
	Data(p, rows)
}

// Images lists container images. For people that is one to a line, so that it can be piped.
func (p *Printer) Images(images []string) {
	type image struct {
		Image string `json:"image"`
	}
	plainList(p, images, func(name string) image { return image{Image: name} })
}

// Plugin is an installed plugin.
type Plugin struct {
	Name      string `json:"name"`
	Socket    string `json:"socket"`
	Discovers bool   `json:"discovers"`
	Public    bool   `json:"public"`
	Problem   string `json:"problem"`
}

// Plugins lists plugins.
func (p *Printer) Plugins(plugins []Plugin) {
	list(p, plugins, []column[Plugin]{
		{"NAME", always, func(p Plugin) string { return p.Name }},
		{"FROM", always, func(p Plugin) string { return cmp.Or(p.Socket, "conf.d") }},
		{"DISCOVERS", always, func(p Plugin) string { return strconv.FormatBool(p.Discovers) }},
		{"PUBLIC", always, func(p Plugin) string { return strconv.FormatBool(p.Public) }},
		{"PROBLEM", ifUsed, func(p Plugin) string { return p.Problem }},
	})
}
