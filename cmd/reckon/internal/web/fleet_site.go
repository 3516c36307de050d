package web

import (
	"cmp"
	"context"
	"slices"

	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// siteHead is the top of each page of a site. Its Site is always that of the present.
type siteHead struct {
	model.Site
	LabelText string
	Revoked   bool
	Tabs      []menuItem
}

func (v *fleetView) siteHead(ctx context.Context) (*siteHead, error) {
	name := v.request.PathValue("site")
	sites, err := v.db.Sites(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	head := &siteHead{}
	if len(sites) > 0 {
		head.Site = sites[0]
	} else if head.Site, err = v.revokedSite(ctx, name); err != nil {
		return nil, err
	}
	head.Revoked, head.LabelText = len(sites) == 0, labelText(head.Labels)

	v.appAddress = func(app string) string { return v.siteAppLink(name, app) }
	for _, tab := range [][]string{{"Applications"}, {"Syncs", "syncs"}, {"Drift", "drift"}, {"Compare", "compare"}} {
		parts := append([]string{"sites", name}, tab[1:]...)
		item := v.menuItem(tab[0], parts...)
		item.Link = v.linkTo(parts, "app", v.param("app"))
		head.Tabs = append(head.Tabs, item)
	}
	return head, nil
}

// revokedSite finds a site of which the hub has only the history.
func (v *fleetView) revokedSite(ctx context.Context, name string) (model.Site, error) {
	all, err := v.db.SiteLabels(ctx)
	if err != nil {
		return model.Site{}, err
	}
	names := make([]string, len(all))
	for i, site := range all {
		if site.Name == name {
			return model.Site{Name: name, SiteProfile: model.SiteProfile{Labels: site.Labels}, Stale: true}, nil
		}
		names[i] = site.Name
	}
	return model.Site{}, notFound("No site is called %q; %s", name, engine.Hint(name, names))
}

func lineOf(s model.SiteStatus) appLine {
	return appLine{Stale: s.Stale, Status: model.Status{
		Name: s.Name, Outcome: s.Outcome, ObservedAt: s.ObservedAt, LastHealthy: s.LastHealthy,
		Images: s.Images, Causes: s.Causes,
	}}
}

// siteLines returns a site's applications at a time or, with zero, the present. The parameter "app" narrows them.
func (v *fleetView) siteLines(ctx context.Context, site string, at model.Time) (lines []appLine, err error) {
	var statuses []model.SiteStatus
	if at == 0 {
		statuses, err = v.db.Statuses(ctx, hubstore.Filter{Sites: []string{site}})
	} else {
		statuses, err = v.db.StatusesAt(ctx, site, at)
	}
	for _, s := range statuses {
		if app := v.param("app"); app == "" || app == s.Name {
			lines = append(lines, lineOf(s))
		}
	}
	return lines, err
}

type siteDetail struct {
	Head *siteHead
	appList
	LengthChoices []menuItem
	Pager         pager
	// SelectedApp and StateChanges are set if the address names an application.
	SelectedApp  *appLine
	StateChanges []stateChange
}

func sitePage(ctx context.Context, v *fleetView) error {
	head, err := v.siteHead(ctx)
	if err != nil {
		return err
	}
	lines, err := v.siteLines(ctx, head.Name, v.At)
	if err != nil {
		return err
	}
	offered := listStripLengths
	if v.param("app") != "" {
		offered = allStripLengths
	}
	length, choices := v.stripLength(offered)
	period := v.stripPeriod(length, model.Period{Until: model.TimeOf(v.now)})
	timelines, err := v.db.Timelines(ctx, head.Name, period)
	if err != nil {
		return err
	}
	if len(timelines) > 0 {
		// A site that is younger than the period fills the strip with what it has.
		earliest := slices.MinFunc(timelines, func(a, b model.Timeline) int { return cmp.Compare(a.Since, b.Since) })
		period.Since = max(period.Since, min(earliest.Since, v.moment()))
	}

	since, err := v.db.StateSince(ctx, head.Name, v.At)
	if err != nil {
		return err
	}

	sortByUrgency(lines)
	page := siteDetail{Head: head, LengthChoices: choices}
	lines, page.Pager = pageOf(v.pageView, lines, appsPerPage)
	for i, line := range lines {
		if !line.Good() {
			lines[i].Since = since[line.Name]
		}
	}
	page.appList = v.newAppList(lines, timelines, period, listCells)
	if app := v.param("app"); app != "" && len(lines) > 0 {
		page.SelectedApp = &lines[0]
		page.SelectedApp.Strip = v.newStrip(timelineOf(timelines, app), period, wideCells)
		page.StateChanges = v.stateChanges(timelineOf(timelines, app))
	}
	return v.show("site", head.Name, page)
}

// siteRecords is a page of a site's syncs or drift.
type siteRecords[T any] struct {
	Head  *siteHead
	Items []T
	Pager pager
}

func (v *fleetView) recordFilter(site string) hubstore.Filter {
	return hubstore.Filter{Sites: []string{site}, App: v.param("app"), Until: v.At, Limit: v.pageLimit(recordsPerPage)}
}

func siteSyncsPage(ctx context.Context, v *fleetView) error {
	head, err := v.siteHead(ctx)
	if err != nil {
		return err
	}
	syncs, err := v.db.Syncs(ctx, v.recordFilter(head.Name))
	if err != nil {
		return err
	}
	page := siteRecords[syncItem]{Head: head}
	syncs, page.Pager = pageOf(v.pageView, syncs, recordsPerPage)
	for _, s := range syncs {
		page.Items = append(page.Items, newSyncItem(s.Sync, v.At, maxListedSteps))
	}
	return v.show("site-syncs", head.Name+": Syncs", page)
}

func siteDriftPage(ctx context.Context, v *fleetView) error {
	head, err := v.siteHead(ctx)
	if err != nil {
		return err
	}
	drifts, err := v.db.Drifts(ctx, v.recordFilter(head.Name))
	if err != nil {
		return err
	}
	page := siteRecords[model.Drift]{Head: head}
	drifts, page.Pager = pageOf(v.pageView, drifts, recordsPerPage)
	for _, d := range drifts {
		page.Items = append(page.Items, d.AsOf(v.At))
	}
	return v.show("site-drift", head.Name+": Drift", page)
}

type siteComparison struct {
	Head *siteHead
	comparison
}

func siteComparePage(ctx context.Context, v *fleetView) error {
	head, err := v.siteHead(ctx)
	if err != nil {
		return err
	}
	page := siteComparison{Head: head, comparison: v.newComparison()}
	var statuses [2][]model.Status
	for i, at := range []model.Time{page.From, page.To} {
		lines, err := v.siteLines(ctx, head.Name, at)
		if err != nil {
			return err
		}
		for _, line := range lines {
			if !line.Stale {
				statuses[i] = append(statuses[i], line.Status)
			}
		}
	}
	page.Changed, page.Same = changesBetween(statuses[0], statuses[1])
	page.Changed, page.Pager = pageOf(v.pageView, page.Changed, appsPerPage)
	return v.show("site-compare", head.Name+": Compare", page)
}
