package web

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/chart"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// The grid shows a part of the fleet at a time, so its size does not depend on the fleet's.
const (
	sitesPerPage   = 50
	maxColumns     = 24
	maxFailingApps = 12
)

// siteClass is a value of the parameter "state".
type siteClass string

const (
	attentionSite siteClass = "attention"
	unknownSite   siteClass = "unknown"
	staleSite     siteClass = "stale"
	emptySite     siteClass = "no-apps"
	okSite        siteClass = "ok"
)

// siteClasses is in the order of the grid.
var siteClasses = []siteClass{attentionSite, staleSite, unknownSite, emptySite, okSite}

func classOf(s model.SiteSummary) siteClass {
	switch {
	case len(s.NeedAttention) > 0:
		return attentionSite
	case s.Stale || s.StaleApps > 0:
		return staleSite
	case s.UnknownApps > 0:
		return unknownSite
	case s.Applications == 0:
		return emptySite
	}
	return okSite
}

type grid struct {
	// Total counts the fleet's sites, and Selected those that the search and the selector leave.
	Total, Selected int
	Tiles           []tile
	FailingApps     []menuItem
	Columns         []string
	// OmittedColumns counts the applications of these sites that there is no room for.
	OmittedColumns int
	Rows           []gridRow
	Pager          pager
	Legend         []stateStyle
}

// tile is a number that leads to what it counts.
type tile struct {
	menuItem
	Class  string
	Number int
}

type gridRow struct {
	model.SiteSummary
	Class     siteClass
	LabelText string
	// Cells has a zero entry where the site lacks the column's application.
	Cells []gridCell
}

type gridCell struct {
	stateStyle
	Link, Words string
}

func gridPage(ctx context.Context, v *fleetView) error {
	sites, total, err := v.selectedSites(ctx)
	if err != nil {
		return err
	}
	sites = slices.DeleteFunc(sites, func(s model.SiteSummary) bool { return !containsFold(v.param("q"), s.Name) })
	page := grid{
		Total: total, Selected: len(sites), Tiles: v.siteTiles(sites), FailingApps: v.failingApps(sites),
		Legend: append(slices.Clone(legend()), heldStyle),
	}
	// The grid never draws "Not watched", so its legend has "Stale" in that place.
	page.Legend[slices.Index(page.Legend, stateStyles[chart.NotRunning])] = staleStyle

	class, failingApp := siteClass(v.param("state")), v.param("failing")
	sites = slices.DeleteFunc(sites, func(s model.SiteSummary) bool {
		return class != "" && classOf(s) != class || failingApp != "" && !slices.Contains(s.NeedAttention, failingApp)
	})
	slices.SortStableFunc(sites, func(a, b model.SiteSummary) int {
		return cmp.Compare(slices.Index(siteClasses, classOf(a)), slices.Index(siteClasses, classOf(b)))
	})
	sites, page.Pager = pageOf(v.pageView, sites, sitesPerPage)

	names := make([]string, len(sites))
	for i, s := range sites {
		names[i] = s.Name
	}
	states, err := v.db.States(ctx, v.At, hubstore.StateFilter{Sites: names})
	if err != nil {
		return err
	}
	page.Columns, page.OmittedColumns = columnsFor(states)
	page.Rows = v.gridRows(sites, page.Columns, states)
	return v.show("grid", "Sites", page)
}

func (v *fleetView) siteTiles(sites []model.SiteSummary) (tiles []tile) {
	texts := map[siteClass]string{
		attentionSite: "in need of attention", staleSite: v.tense("stale", "not known then"),
		unknownSite: v.tense("cannot", "could not") + " compare", emptySite: "with no application", okSite: "in order",
	}
	for _, class := range siteClasses {
		number := countFunc(sites, func(s model.SiteSummary) bool { return classOf(s) == class })
		if number == 0 && (class == emptySite || class == unknownSite) {
			continue
		}
		item := menuItem{
			Text: texts[class], Link: v.linkWith("state", string(class), "failing", ""),
			Current: v.param("state") == string(class),
		}
		tiles = append(tiles, tile{menuItem: item, Class: string(class), Number: number})
	}
	return tiles
}

// failingApps leads to the sites at which each application needs attention, the commonest first.
func (v *fleetView) failingApps(sites []model.SiteSummary) (choices []menuItem) {
	counts := map[string]int{}
	for _, s := range sites {
		for _, app := range s.NeedAttention {
			counts[app]++
		}
	}
	apps, _ := firstOf(byCount(counts), maxFailingApps)
	for _, app := range apps {
		choices = append(choices, menuItem{
			Text: app + " at " + view.Count(counts[app], "site"), Link: v.linkWith("failing", app, "state", ""),
			Current: v.param("failing") == app,
		})
	}
	return choices
}

// byCount returns the keys of a map, from the highest count to the lowest.
func byCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

// columnsFor picks the applications to show: first those that need attention somewhere, then those that cannot be
// compared somewhere, then those that most sites have.
func columnsFor(states []model.SiteStatus) (columns []string, omitted int) {
	sites, fails, needsAttention := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, s := range states {
		sites[s.Name]++
		fails[s.Name] = fails[s.Name] || s.Category() != model.CategoryOK
		needsAttention[s.Name] = needsAttention[s.Name] || s.Category() == model.CategoryAttention
	}
	columns = withFirst(byCount(sites), func(app string) bool { return fails[app] })
	return firstOf(withFirst(columns, func(app string) bool { return needsAttention[app] }), maxColumns)
}

func (v *fleetView) gridRows(sites []model.SiteSummary, columns []string, states []model.SiteStatus) []gridRow {
	rows := make([]gridRow, len(sites))
	cellsOf := map[string][]gridCell{}
	for i, s := range sites {
		rows[i] = gridRow{
			SiteSummary: s, Class: classOf(s), LabelText: labelText(s.Labels), Cells: make([]gridCell, len(columns)),
		}
		cellsOf[s.Name] = rows[i].Cells
	}
	for _, s := range states {
		column := slices.Index(columns, s.Name)
		if column < 0 {
			continue
		}
		cell := gridCell{
			stateStyle: stateStyles[severityOf(s.Outcome)], Link: v.siteAppLink(s.Site, s.Name),
			Words: string(s.Sync) + ", " + string(s.Health),
		}
		if alarms := s.Summary().Alarms; s.Good() && alarms != "" {
			cell.stateStyle, cell.Words = heldStyle, cell.Words+", "+alarms
		}
		if s.Stale {
			cell.stateStyle, cell.Words = staleStyle, "Stale; last known "+cell.Words
		}
		cellsOf[s.Site][column] = cell
	}
	return rows
}

func labelText(set labels.Set) string { return strings.ReplaceAll(set.String(), ",", ", ") }
