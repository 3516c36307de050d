package view

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

var (
	//go:embed report.html
	reportPage string
	//go:embed report.css
	reportStyle string
	//go:embed report.js
	reportScript string
)

// Report is all that goes on the page.
type Report struct {
	model.Period
	Node, Version string
	// Limit is the most syncs, and the most drift records, that were asked for; 0 for all.
	Limit     int
	Statuses  []model.Status
	Timelines []model.Timeline
	Syncs     []model.Sync
	Drifts    []model.Drift
	Notices   []model.Notice
}

// chartCells is the chart's resolution.
const chartCells = 480

// block is a stretch of a bar with one style.
type block struct {
	stateStyle
	model.Period
	X, Width int
}

// Page renders a report as HTML that needs nothing else, and can fetch nothing.
func (p *Printer) Page(r Report) ([]byte, error) {
	page, err := template.New("report").Funcs(p.templateFuncs()).Parse(reportPage)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = page.Execute(&out, r)
	return out.Bytes(), err
}

func (p *Printer) templateFuncs() template.FuncMap {
	return template.FuncMap{
		"style":  func() template.CSS { return template.CSS(reportStyle) }, //nolint:gosec // It is reckon's own.
		"script": func() template.JS { return template.JS(reportScript) },  //nolint:gosec // It is reckon's own.
		"policy": contentSecurityPolicy,

		"now":      func() string { return p.Now.Format(time.DateTime) },
		"zone":     func() string { return p.Now.Format("MST (-07:00)") },
		"legend":   func() []stateStyle { return stateStyles[noRecord+1:] },
		"cells":    func() int { return chartCells },
		"when":     p.When,
		"clean":    Clean,
		"short":    model.ShortSHA,
		"percent":  percent,
		"outage":   longestOutage,
		"took":     took,
		"changes":  changes,
		"ending":   ending,
		"lines":    diffLines,
		"lastGood": lastGood,
		"span":     Span,
	}
}

// contentSecurityPolicy allows the page its own style and script, and nothing else.
func contentSecurityPolicy() string {
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; img-src data:; style-src " + digest(reportStyle) +
		"; script-src " + digest(reportScript)
}

// Blocks draws one timeline, with neighbouring cells of one style joined.
func (r Report) Blocks(t model.Timeline) (blocks []block) { //nolint:revive // Only the template calls it.
	for i, level := range bar(t.Spans, r.Period, chartCells) {
		cell := cellOf(r.Period, chartCells, i)
		style := stateStyles[level]
		if last := len(blocks) - 1; last >= 0 && blocks[last].stateStyle == style {
			blocks[last].Until = cell.Until
			blocks[last].Width++
			continue
		}
		blocks = append(blocks, block{stateStyle: style, Period: cell, X: i, Width: 1})
	}
	return blocks
}

// Ticks are the times on the chart's axis.
func (r Report) Ticks() []model.Time {
	return []model.Time{r.Since, cellOf(r.Period, 2, 1).Since, r.Until}
}

// Apps lists every application on the page.
func (r Report) Apps() (names []string) {
	for _, s := range r.Statuses {
		names = append(names, s.Name)
	}
	for _, t := range r.Timelines {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HasCanaries reports whether any canary has run.
func (r Report) HasCanaries() bool {
	return slices.ContainsFunc(r.Timelines, func(t model.Timeline) bool { return len(t.Canaries) > 0 })
}

// Tally is the summary's figures.
type Tally struct {
	Good, Failed, Heals, Open int
	Share                     float64
}

// Tally sums up the report.
func (r Report) Tally() (t Tally) {
	count := func(n *int, yes bool) {
		if yes {
			*n++
		}
	}
	for _, s := range r.Statuses {
		count(&t.Good, s.Good())
	}
	for _, s := range r.Syncs {
		count(&t.Failed, s.Phase == model.Failed)
		count(&t.Heals, s.Trigger == model.SelfHeal)
	}
	for _, d := range r.Drifts {
		count(&t.Open, d.ResolvedAt == 0)
	}

	var total float64
	for _, line := range r.Timelines {
		t.Share += line.GoodShare * line.Length().Seconds()
		total += line.Length().Seconds()
	}
	if total > 0 {
		t.Share /= total
	}
	return t
}
