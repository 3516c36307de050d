package view

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

// visibility says when a column is in a table.
type visibility int

const (
	always visibility = iota
	// ifUsed leaves out a column that is empty in every row.
	ifUsed
	// ifWide shows a column only with -o wide.
	ifWide
)

type column[T any] struct {
	header string
	show   visibility
	text   func(T) string
}

// list writes rows in the printer's format. The columns are for people; the other
// formats have the rows' JSON keys.
func list[T any](p *Printer, rows []T, columns []column[T]) {
	if !p.ForPeople() {
		Data(p, rows)
		return
	}

	// A stream shows even an empty column, since a later row may need it.
	streaming := p.widths != nil
	var cells [][]string
	for _, c := range columns {
		texts := make([]string, len(rows))
		for i, row := range rows {
			texts[i] = Clean(c.text(row))
		}
		used := slices.ContainsFunc(texts, func(text string) bool { return text != "" })
		if c.show == always || c.show == ifUsed && (used || streaming) || p.Format == Wide {
			cells = append(cells, append([]string{c.header}, texts...))
		}
	}
	p.grid(cells)
}

// grid writes columns of clean text side by side. The first cell of each is its header.
func (p *Printer) grid(columns [][]string) {
	const gap = 2
	if len(columns) == 0 {
		return
	}
	firstRow := 0
	if len(p.widths) > 0 {
		// The stream has its header already.
		firstRow = 1
	}
	widths := p.columnWidths(columns)

	for row := firstRow; row < len(columns[0]); row++ {
		var line strings.Builder
		for i, cells := range columns {
			cell := cells[row]
			if i < len(columns)-1 {
				// A dash keeps the fields of a line countable.
				cell = cmp.Or(cell, "-")
			}
			c := colours[cell]
			if row == 0 {
				c = bold
			}
			line.WriteString(p.paint(c, cell))
			line.WriteString(strings.Repeat(" ", widths[i]-displayWidth(cell)+gap))
		}
		p.printf("%s\n", strings.TrimRight(line.String(), " "))
	}
}

// columnWidths measures columns. In a stream it keeps the result, and a column never becomes narrower.
func (p *Printer) columnWidths(columns [][]string) []int {
	widths := make([]int, len(columns))
	copy(widths, p.widths)
	for i, cells := range columns {
		for _, cell := range cells {
			widths[i] = max(widths[i], displayWidth(cell), 1)
		}
	}
	if p.widths != nil {
		p.widths = widths
	}
	return widths
}

// displayWidth is how many columns of a terminal some text takes.
func displayWidth(text string) (n int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
		n++
	}
	return n
}

// pairs writes labelled values, one to a line, and leaves out the empty ones.
func (p *Printer) pairs(labelsAndValues ...string) {
	longest := 0
	for pair := range slices.Chunk(labelsAndValues, 2) {
		longest = max(longest, len(pair[0]))
	}
	for pair := range slices.Chunk(labelsAndValues, 2) {
		if value := Clean(pair[1]); value != "" {
			p.printf("%-*s  %s\n", longest+1, pair[0]+":", p.paint(colours[value], value))
		}
	}
}

func number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
