package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/store/model"
)

// stale takes the place of a state that is too old to be trusted, so that a silent site is never shown as well.
const stale = "Stale"

// Sites lists a hub's sites, and under the table their problems and gaps.
func (p *Printer) Sites(sites []model.Site) {
	type row = model.Site
	list(p, sites, []column[row]{
		{"NAME", always, func(s row) string { return s.Name }},
		{"STATE", always, siteState},
		{"LAST REPORT", always, func(s row) string { return p.Ago(s.LastReportAt) + textIf(s.ByFile, ", by file") }},
		{"APPS", always, func(s row) string { return number(s.Applications) }},
		{"VERSION", always, func(s row) string { return s.Version }},
		{"LABELS", always, func(s row) string { return labels.Set(s.Labels).String() }},
	})
	listConditions(p, sites, func(s row) (name string, notes []model.Condition) {
		if s.Problem != "" {
			notes = append(notes, model.Condition{Type: "Refused", Message: s.Problem})
		}
		if s.CatchingUp {
			notes = append(notes, model.Condition{Type: "CatchingUp", Message: "some history has yet to arrive"})
		}
		for _, gap := range s.Gaps {
			message := fmt.Sprintf("the site's retention deleted history from %s to %s before the hub had it",
				cmp.Or(p.When(gap.Since), "its beginning"), p.When(gap.Until))
			notes = append(notes, model.Condition{Type: model.Gap, Message: message})
		}
		return s.Name, notes
	})
}

func siteState(s model.Site) string {
	switch {
	case s.Stale:
		return stale
	case s.Failing > 0:
		return fmt.Sprint(s.Failing, " failing")
	}
	return "Reporting"
}

// SiteStatuses lists applications at many sites. If image is set, it shows the images whose names have that in them.
func (p *Printer) SiteStatuses(statuses []model.SiteStatus, image string) {
	type row = model.SiteStatus
	unlessStale := func(s row, state string) string { return cmp.Or(textIf(s.Stale, stale), state) }
	showImages := ifWide
	if image != "" {
		showImages = always
	}
	list(p, statuses, []column[row]{
		{"SITE", always, func(s row) string { return s.Site }},
		{"NAME", always, func(s row) string { return s.Name }},
		{"TARGET", ifWide, func(s row) string { return s.Target }},
		{"SYNC", always, func(s row) string { return unlessStale(s, string(s.Sync)) }},
		{"HEALTH", always, func(s row) string { return unlessStale(s, string(s.Health)) }},
		{"REVISION", always, func(s row) string { return p.revisions(s.Revisions) }},
		{"REPORTED", always, func(s row) string { return p.Ago(s.LastReportAt) }},
		{"OBSERVED", ifWide, func(s row) string { return p.When(s.ObservedAt) }},
		{"LAST KNOWN", ifUsed, func(s row) string { return textIf(s.Stale, fmt.Sprint(s.Sync, ", ", s.Health)) }},
		{"IMAGES", showImages, func(s row) string {
			other := func(name string) bool { return !strings.Contains(name, image) }
			return strings.Join(slices.DeleteFunc(slices.Clone(s.Images), other), ",")
		}},
	})
	listConditions(p, statuses, func(s row) (string, []model.Condition) {
		conditions := slices.Concat(s.Conditions, mainCause(s.Causes))
		if s.Overdue {
			message := "the site has not compared it since " + p.When(s.ObservedAt)
			conditions = append(conditions, model.Condition{Type: stale, Message: message})
		}
		return s.Site + "/" + s.Name, conditions
	})
}

// SiteSyncs lists the syncs of many sites.
func (p *Printer) SiteSyncs(syncs []model.SiteSync) {
	list(p, syncs, withSite(p.syncColumns(), func(s model.SiteSync) (model.FromSite, model.Sync) {
		return s.FromSite, s.Sync
	}))
}

// SiteDrifts lists the out-of-band changes of many sites.
func (p *Printer) SiteDrifts(drifts []model.SiteDrift) {
	list(p, drifts, withSite(p.driftColumns(), func(d model.SiteDrift) (model.FromSite, model.Drift) {
		return d.FromSite, d.Drift
	}))
}

// withSite puts a site's name before the columns of a node's own listing.
func withSite[Row, Own any](own []column[Own], split func(Row) (model.FromSite, Own)) []column[Row] {
	columns := []column[Row]{{"SITE", always, func(row Row) string {
		from, _ := split(row)
		return from.Site + textIf(from.Stale, " (stale)")
	}}}
	for _, c := range own {
		columns = append(columns, column[Row]{c.header, c.show, func(row Row) string {
			_, inner := split(row)
			return c.text(inner)
		}})
	}
	return columns
}

// Tokens lists a hub's tokens.
func (p *Printer) Tokens(tokens []model.Token) {
	type row = model.Token
	list(p, tokens, []column[row]{
		{"ID", always, func(t row) string { return t.ID }},
		{"USE", always, func(t row) string { return string(t.Use) }},
		{"CREATED", always, func(t row) string { return p.When(t.CreatedAt) }},
		{"SITES", always, func(t row) string { return number(t.Sites) }},
		{"REVOKED", ifUsed, func(t row) string { return p.When(t.RevokedAt) }},
		{"NOTE", ifUsed, func(t row) string { return t.Note }},
	})
}

// HubSettings shows a hub's settings under the names of the flags that change them.
func (p *Printer) HubSettings(s model.HubSettings) {
	if !p.ForPeople() {
		Data(p, []model.HubSettings{s})
		return
	}
	p.pairs(
		"missed-reports", number(s.MissedReports),
		"file-stale-after", Span(time.Duration(s.FileStaleSeconds)*time.Second),
		"keep", Span(time.Duration(s.KeepSeconds)*time.Second),
	)
}
